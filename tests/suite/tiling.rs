//! A graph in parts gives the results of the whole one, in the bytes that it was given.

use tenure_runtime::graph::Op;
use tenure_runtime::graph::ops::Attention;
use tenure_runtime::tile::{Allowance, Front};
use tenure_runtime::{
    Backend, Builder, CheckedPlan, Compiled, Cpu, DType, Error, Model, Options, Tensor, Tiling,
    plan, rewrite,
};
use tenure_tests::networks::{BATCH, HEIGHT, Network};
use tenure_tests::{MODES, Named, assert_close, run, run_in, tensor};

use crate::{model, plain, seeds};

pub(crate) const TOLERANCE: f32 = 2e-5;
const MOST_ROWS: usize = 37;

/// Fixed or bounded lengths for a network, and the sizes to run it at.
fn sizes(seed: u64) -> (Options, Vec<(usize, usize)>) {
    let batch = if seed % 4 == 1 { 3 } else { 1 };
    if seed.is_multiple_of(2) {
        let options = Options::new().dim(BATCH, 1).max(HEIGHT, MOST_ROWS as u64);
        (options, vec![(1, 1), (1, 2), (1, 11), (1, MOST_ROWS)])
    } else if seed % 8 == 5 {
        let options = Options::new().max(BATCH, 3).max(HEIGHT, MOST_ROWS as u64);
        (options, vec![(1, 1), (2, 13), (3, MOST_ROWS)])
    } else {
        let options = Options::new()
            .dim(BATCH, batch as u64)
            .dim(HEIGHT, MOST_ROWS as u64);
        (options, vec![(batch, MOST_ROWS)])
    }
}

fn assert_same_results(
    network: &Network,
    tiled: &Compiled<impl Backend>,
    whole: &Compiled<Cpu>,
    seed: u64,
) {
    for (batch, height) in sizes(seed).1 {
        let inputs = network.inputs(batch, height);
        let context = format!("seed {seed} at {batch}x{height}:\n{}", tiled.plan().graph);
        let found = run(tiled, &inputs).unwrap_or_else(|error| panic!("{error} in {context}"));
        assert_close(&found, &run(whole, &inputs).unwrap(), TOLERANCE, &context);
    }
}

pub(crate) fn whole(model: &Model, options: &Options) -> Compiled<Cpu> {
    model
        .compile(Cpu::default(), &options.clone().tiling(Tiling::Off))
        .unwrap()
}

#[test]
fn random_networks_fit_random_budgets() {
    let mut tiled = 0;
    for seed in seeds(16) {
        let network = Network::new(seed);
        let options = sizes(seed).0;
        let cpu = Cpu::new(1 + usize::from(seed % 3 == 0));
        let plan_for = |options: Options| network.model.plan(&cpu, &options);

        let most = plan_for(options.clone()).unwrap().arena_bytes();
        let least = plan_for(options.clone().tiling(Tiling::Smallest))
            .unwrap()
            .arena_bytes();
        assert!(least <= most, "seed {seed}");
        tiled += u64::from(least < most);

        let whole = whole(&network.model, &options);
        for budget in [least, fastrand::Rng::with_seed(seed).u64(least..=most)] {
            let plan = plan_for(options.clone().budget(budget))
                .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            assert!(plan.arena_bytes() <= budget, "seed {seed}");
            assert_same_results(
                &network,
                &Compiled::new(plan, cpu.clone()).unwrap(),
                &whole,
                seed,
            );
        }

        match plan_for(options.budget(least / 2)) {
            Err(Error::Plan(plan::Error::OverBudget(over))) => {
                assert_eq!(over.needed, least, "seed {seed}")
            }
            other => panic!("seed {seed}: {other:?}"),
        }
    }
    assert!(tiled >= 12);
}

/// Runs two points of a network's front. With time no object, the parts get as small as one row.
fn assert_points_are_right<B: Backend>(backend: &B, seed: u64) {
    let network = Network::new(1000 + seed);
    let options = sizes(seed).0;
    let graph = rewrite::specialise(network.model.graph(), &options.rewrite).unwrap();
    let unlimited = Allowance {
        share: 1e6,
        least: 0.0,
    };
    let front = Front::new(&rewrite::fuse(graph, backend).unwrap(), backend, unlimited).unwrap();
    let whole = whole(&network.model, &options);

    let points = front.points();
    for index in [points.len() / 2, points.len() - 1] {
        let graph = front
            .build(&points[index], backend)
            .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let options = options
            .clone()
            .reuse(MODES[(seed as usize / 2 + index) % MODES.len()]);
        let plan = plan::plan(graph, backend, &options.plan)
            .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_same_results(
            &network,
            &Compiled::new(plan, backend.clone()).unwrap(),
            &whole,
            seed,
        );
    }
}

#[test]
fn the_finest_parts_are_right_in_every_mode() {
    for seed in seeds(24) {
        assert_points_are_right(&Cpu::default(), seed);
    }
}

#[cfg(feature = "wgpu")]
#[test]
fn the_finest_parts_are_right_on_wgpu() {
    let Some(gpu) = crate::gpu::gpu() else { return };
    for seed in seeds(4) {
        assert_points_are_right(&gpu, seed);
    }
}

/// The plan of `graph` with the smallest arena, having confirmed that it gives the results of whole tensors.
pub(crate) fn smallest(graph: &str, options: Options, inputs: &Named) -> (CheckedPlan, u64) {
    let model = model(graph);
    let whole = whole(&model, &options);
    let tiled = model
        .compile(Cpu::default(), &options.tiling(Tiling::Smallest))
        .unwrap();
    assert_close(
        &run(&tiled, inputs).unwrap(),
        &run(&whole, inputs).unwrap(),
        TOLERANCE,
        graph,
    );
    (tiled.plan().clone(), whole.plan().arena_bytes())
}

pub(crate) fn seeded(name: &str, shape: &[usize]) -> (String, Tensor) {
    let mut rng = fastrand::Rng::with_seed(shape[0] as u64 + name.len() as u64);
    let elements: Vec<f32> = (0..shape.iter().product())
        .map(|_| rng.f32() - 0.5)
        .collect();
    (name.into(), tensor(shape, &elements))
}

pub(crate) const TWO_LAYERS: &str =
    "g (float[1,2,h,8] x, float[16,2,3,3] a, float[1,16,3,3] b) => (float[1,1,h,8] y) {
    wide = Conv<pads = [1,1,1,1]>(x, a)
    y = Conv<pads = [1,1,1,1]>(wide, b)
}";

#[test]
fn a_plan_does_not_grow_with_the_image() {
    let plans = [256, 65_536].map(|height| {
        let options = Options::new()
            .max("h", height)
            .caller_outputs(true)
            .budget(64 << 10);
        model(TWO_LAYERS).plan(&Cpu::default(), &options).unwrap()
    });
    assert_eq!(plans[0].commands.len(), plans[1].commands.len());
}

#[test]
fn bands_have_line_buffers_under_the_tensors_own_names() {
    let options = Options::new().dim("h", 64).budget(24 << 10);
    let plan = model(TWO_LAYERS).plan(&Cpu::default(), &options).unwrap();
    assert_eq!(plan.graph.extra_work(), 0.0);
    let explanation = tenure_report::explain(&plan, &Cpu::default(), "wide").unwrap();
    let summary = tenure_report::summary(&plan, &Cpu::default());
    insta::assert_snapshot!(plain(&format!(
        "{summary}\n{}\n{explanation}",
        tenure_report::listing(&plan)
    )));
}

#[test]
fn the_front_falls_in_memory_and_each_budget_on_it_fits() {
    let model = model(TWO_LAYERS);
    let options = Options::new().dim("h", 512);
    let front = model.tradeoffs(&Cpu::default(), &options, 6).unwrap();
    assert!(front.len() >= 4 && front.is_sorted_by(|a, b| a.budget > b.budget));
    for point in &front {
        let plan = model
            .plan(&Cpu::default(), &options.clone().budget(point.budget))
            .unwrap();
        assert!(plan.arena_bytes() <= point.budget);
    }
    let least = model
        .plan(&Cpu::default(), &options.tiling(Tiling::Smallest))
        .unwrap();
    assert_eq!(front[front.len() - 1].budget, least.arena_bytes());
    let fronts = tenure_report::Fronts {
        arena: &front,
        total: &[],
    };
    insta::assert_snapshot!(plain(&tenure_report::tradeoff_table(fronts)));
}

#[test]
fn runs_inside_a_branch_are_tiled() {
    let graph = "g (bool c, float[256,4] x, float[4,256] w) => (float[256,1] y) <int64[1] last = {1}> {
        y = If(c) <
            then_branch = t () => (float[256,1] a) { p = MatMul(x, w)  q = Tanh(p)  a = ReduceMax(q, last) },
            else_branch = e () => (float[256,1] b) { r = MatMul(x, w)  s = Exp(r)  b = ReduceMean(s, last) }>
    }";
    for condition in [true, false] {
        let inputs = vec![
            ("c".into(), tensor(&[], &[condition])),
            seeded("x", &[256, 4]),
            seeded("w", &[4, 256]),
        ];
        let (plan, whole) = smallest(graph, Options::new(), &inputs);
        assert!(plan.arena_bytes() < whole / 8);
    }
}

#[test]
fn a_growing_state_is_read_in_parts() {
    let graph =
        "g (float[p,4] past, float[8,4] k, float[4,512] w) => (float[?,4] present, float[1,512] y)
        <int64[1] first = {0}> {
        present = Concat<axis = 0>(past, k)
        wide = MatMul(present, w)
        bent = Tanh(wide)
        y = ReduceMean(bent, first)
    }";
    let options = Options::new().state("past", "present").max("p", 120);
    let whole = whole(&model(graph), &options);
    let tiled = model(graph)
        .compile(Cpu::default(), &options.tiling(Tiling::Smallest))
        .unwrap();
    assert!(tiled.plan().arena_bytes() < whole.plan().arena_bytes() / 4);

    let mut sessions = [&tiled, &whole].map(|compiled| compiled.session().unwrap());
    let inputs = vec![seeded("k", &[8, 4]), seeded("w", &[4, 512])];
    for step in 0..16 {
        let [found, expected] = sessions
            .each_mut()
            .map(|session| run_in(session, &inputs).unwrap());
        assert_close(&found, &expected, TOLERANCE, &format!("step {step}"));
    }
}

#[test]
fn a_mask_is_made_again_for_each_reader_and_never_held() {
    let graph =
        "g (float[256,4] x) => (float[256,4] y) <int64[2] square = {256, 256}, int64 above = {1}> {
        one = ReduceMax<keepdims = 0>(x)
        filled = Expand(one, square)
        mask = Trilu(filled, above)
        a = MatMul(mask, x)
        turned = Tanh(a)
        y = MatMul(mask, turned)
    }";
    let (plan, whole) = smallest(graph, Options::new(), &vec![seeded("x", &[256, 4])]);
    assert!(plan.arena_bytes() < whole / 4);
}

#[test]
fn a_tensor_is_computed_again_after_its_global_pooling() {
    let graph =
        "g (float[1,1,64,16] x, float[32,1,1,1] a, float[1,32,3,3] b) => (float[1,1,64,16] y) {
        wide = Conv(x, a)
        pooled = GlobalAveragePool(wide)
        gate = Sigmoid(pooled)
        scaled = Mul(wide, gate)
        y = Conv<pads = [1,1,1,1]>(scaled, b)
    }";
    let inputs = vec![
        seeded("x", &[1, 1, 64, 16]),
        seeded("a", &[32, 1, 1, 1]),
        seeded("b", &[1, 32, 3, 3]),
    ];
    let (plan, whole) = smallest(graph, Options::new(), &inputs);
    assert!(plan.arena_bytes() < whole / 3);
    assert_eq!(plan.graph.extra_work(), 0.1);
}

#[test]
fn a_small_model_does_not_do_its_work_many_times_over() {
    let graph = "g (float[1,8,32,16] x, float[32,8,3,3] a) => (y) {
        wide = Conv<pads = [1,1,1,1]>(x, a)
        first = GlobalAveragePool(wide)  once = Mul(wide, first)
        second = GlobalAveragePool(once)  twice = Mul(once, second)
        y = GlobalMaxPool(twice)
    }";
    let inputs = vec![seeded("x", &[1, 8, 32, 16]), seeded("a", &[32, 8, 3, 3])];
    let extra_work = smallest(graph, Options::new(), &inputs)
        .0
        .graph
        .extra_work();
    assert!(extra_work <= 1.0, "{extra_work}");
}

#[test]
fn resizing_and_padding_go_in_bands() {
    let layers = [
        r#"Resize<mode = "nearest">(wide, "", double)"#,
        r#"Resize<mode = "linear">(wide, "", double)"#,
        r#"Resize<mode = "cubic">(wide, "", half)"#,
        r#"Resize<mode = "linear", antialias = 1>(wide, "", half)"#,
        r#"Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(wide, "", double)"#,
        r#"Resize<mode = "nearest", coordinate_transformation_mode = "asymmetric", nearest_mode = "ceil">(wide, "", half)"#,
        r#"Pad(wide, pads)"#,
        r#"Pad<mode = "edge">(wide, pads)"#,
        r#"Pad<mode = "reflect">(wide, pads)"#,
    ];
    for layer in layers {
        let graph = format!(
            "g (float[1,1,h,4] x, float[32,1,1,1] a, float[1,32,3,3] b) => (float[1,1,?,?] y)
            <float[4] double = {{1,1,2,2}}, float[4] half = {{1,1,0.5,1}}, int64[8] pads = {{0,0,5,1,0,0,7,1}}> {{
                wide = Conv(x, a)
                moved = {layer}
                y = Conv<pads = [1,1,1,1]>(moved, b)
            }}"
        );
        for (options, height) in [
            (Options::new().dim("h", 200), 200),
            (Options::new().max("h", 200), 31),
        ] {
            let inputs = vec![
                seeded("x", &[1, 1, height, 4]),
                seeded("a", &[32, 1, 1, 1]),
                seeded("b", &[1, 32, 3, 3]),
            ];
            let (plan, whole) = smallest(&graph, options, &inputs);
            assert!(plan.arena_bytes() < whole / 3, "{layer} at {height}");

            // A part's table counts from its own start, so an inner run would read the wrong rows.
            let nodes = plan.graph.nodes();
            let part = nodes
                .iter()
                .find(|node| matches!(node.op(), Op::Resample(_)));
            assert!(part.unwrap().needs(2).is_none(), "{layer} at {height}");
        }
    }
}

#[test]
fn heads_and_hidden_channels_are_cut_and_summed() {
    let mut b = Builder::new("block");
    let weight = |b: &mut Builder, name: &str, rows: usize, columns: usize| {
        let (_, elements) = seeded(name, &[rows, columns]);
        b.weight(
            name,
            [rows, columns],
            elements.view().slice::<f32>().unwrap(),
        )
        .unwrap()
    };
    let x = b.input("x", DType::F32, [24, 8]).unwrap();
    let [q, k, v] = ["q", "ke", "val"].map(|name| {
        let w = weight(&mut b, name, 8, 128);
        let wide = b.matmul(x, w).unwrap();
        let heads = b.reshape(wide, [1, 24, 8, 16]).unwrap();
        b.transpose(heads, &[0, 2, 1, 3]).unwrap()
    });
    let mixed = b.apply(Attention::default(), &[q, k, v]).unwrap();
    let mixed = b.transpose(mixed, &[0, 2, 1, 3]).unwrap();
    let mixed = b.reshape(mixed, [24, 128]).unwrap();
    let w = weight(&mut b, "back", 128, 8);
    let back = b.matmul(mixed, w).unwrap();
    let y = b.add(back, x).unwrap();
    let y = b.relu(y).unwrap();
    b.output("y", y).unwrap();

    let model = Model::from(b.finish());
    let whole = whole(&model, &Options::new());
    let tiled = model
        .compile(Cpu::default(), &Options::new().tiling(Tiling::Smallest))
        .unwrap();
    assert!(tiled.plan().arena_bytes() < whole.plan().arena_bytes() / 2);
    assert_eq!(tiled.plan().weight_bytes(), whole.plan().weight_bytes());
    let inputs = vec![seeded("x", &[24, 8])];
    assert_close(
        &run(&tiled, &inputs).unwrap(),
        &run(&whole, &inputs).unwrap(),
        TOLERANCE,
        "a block",
    );
}
