//! Weights that stay in their file give the results of resident ones, in the total that was given.

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use tenure_runtime::graph::{Op, ReadError, loading};
use tenure_runtime::plan::{self, CheckError, Mismatch};
use tenure_runtime::{
    Backend, Builder, CheckedPlan, Compiled, Cpu, DType, Error, Model, Options, backend,
};
use tenure_tests::external::Disk;
use tenure_tests::heavy::{Heavy, MAX_TOKENS, TOKENS};
use tenure_tests::networks::{BATCH, HEIGHT, Network};
use tenure_tests::{MODES, Named, assert_close, assert_same, run, run_in, tensor};

use crate::weights::stored;
use crate::{model, plain, seeds};

const TOLERANCE: f32 = 1e-4;

fn loads(plan: &CheckedPlan) -> usize {
    let nodes = plan.graph.nodes().into_iter();
    nodes
        .filter(|node| matches!(node.op(), Op::Load(_)))
        .count()
}

/// Fixed or bounded lengths, and those to run at.
fn sizes(seed: u64) -> (Options, Vec<usize>) {
    match seed % 3 {
        0 => (Options::new().dim(TOKENS, 1), vec![1]),
        1 => (Options::new().dim(TOKENS, 19), vec![19]),
        _ => (
            Options::new().max(TOKENS, MAX_TOKENS as u64),
            vec![2, MAX_TOKENS],
        ),
    }
}

/// Runs a seeded model in its least total, and in one between that and all of its weights.
fn assert_totals_are_met<B: Backend>(backend: &B, seed: u64) {
    let heavy = Heavy::new(seed);
    let (options, lengths) = sizes(seed);
    let options = options.fuse(seed % 5 != 4);
    let resident = heavy.model.compile(Cpu::default(), &options).unwrap();
    let plan_for = |options: Options| {
        let plan = heavy.model.plan(backend, &options);
        plan.unwrap_or_else(|error| panic!("seed {seed}: {error}"))
    };

    let most = resident.plan().total_bytes();
    let least = plan_for(options.clone().least_total()).total_bytes();
    assert!(least < most, "seed {seed}: {least} of {most}");
    for budget in [least, fastrand::Rng::with_seed(seed).u64(least..most)] {
        let plan = plan_for(options.clone().total_budget(budget));
        assert!(plan.total_bytes() <= budget, "seed {seed}");
        let compiled = Compiled::new(plan, backend.clone()).unwrap();
        let context = format!("seed {seed} in {budget}:\n{}", compiled.plan().graph);
        let mut bytes_read = 0;
        for &tokens in &lengths {
            let inputs = Heavy::inputs(tokens);
            heavy.disk.take_count();
            let found =
                run(&compiled, &inputs).unwrap_or_else(|error| panic!("{error} in {context}"));
            bytes_read = heavy.disk.take_count();
            assert_close(
                &found,
                &run(&resident, &inputs).unwrap(),
                TOLERANCE,
                &context,
            );
        }
        let stated = compiled.plan().streamed_bytes();
        assert!(
            bytes_read == stated || heavy.branches && bytes_read < stated,
            "{context}"
        );
    }
}

#[test]
fn random_models_fit_random_totals() {
    for seed in seeds(9) {
        assert_totals_are_met(&Cpu::new(1 + seed as usize % 2), seed);
    }
}

#[cfg(feature = "wgpu")]
#[test]
fn a_device_streams_weights_too() {
    let Some(gpu) = crate::gpu::gpu() else { return };
    for seed in seeds(3) {
        assert_totals_are_met(&gpu, seed);
    }
}

#[test]
fn weights_are_streamed_into_tiled_runs() {
    let mut both = 0;
    for seed in seeds(8) {
        let network = Network::new(seed);
        let options = Options::new().dim(BATCH, 1).max(HEIGHT, 64);
        let resident = network.model.compile(Cpu::default(), &options).unwrap();
        let streamed = network
            .model
            .compile(Cpu::default(), &options.least_total());
        let streamed = streamed.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let plan = streamed.plan();
        both += usize::from(loads(plan) > 0 && plan.graph.tiled_runs() > 0);
        for inputs in [1, 64].map(|height| network.inputs(1, height)) {
            let expected = run(&resident, &inputs).unwrap();
            let context = format!("seed {seed}:\n{}", plan.graph);
            assert_close(
                &run(&streamed, &inputs).unwrap(),
                &expected,
                TOLERANCE,
                &context,
            );
        }
    }
    assert!(both >= 3, "{both}");
}

#[test]
fn every_reuse_mode_takes_loads() {
    let heavy = Heavy::new(1);
    let options = sizes(1).0;
    let inputs = Heavy::inputs(19);
    let expected = run(
        &heavy.model.compile(Cpu::default(), &options).unwrap(),
        &inputs,
    )
    .unwrap();
    for reuse in MODES {
        let options = options.clone().reuse(reuse).least_total();
        let compiled = heavy.model.compile(Cpu::new(2), &options).unwrap();
        assert_eq!(compiled.plan().reuse, reuse);
        assert_close(
            &run(&compiled, &inputs).unwrap(),
            &expected,
            TOLERANCE,
            &reuse.to_string(),
        );
    }
}

#[test]
fn the_floor_is_exact_and_a_total_that_holds_everything_streams_nothing() {
    let model = Heavy::new(4).model;
    let options = sizes(4).0;
    let plan_for = |options: Options| model.plan(&Cpu::default(), &options);
    let least = plan_for(options.clone().least_total())
        .unwrap()
        .total_bytes();
    match plan_for(options.clone().total_budget(least - 1)) {
        Err(Error::Plan(plan::Error::OverTotalBudget(over))) => {
            assert_eq!(over.needed, least);
            assert!(!over.alive.is_empty() && !over.lacks_file, "{over}");
        }
        other => panic!("{other:?}"),
    }

    let resident = plan_for(options.clone()).unwrap();
    let held = plan_for(options.total_budget(resident.total_bytes())).unwrap();
    assert_eq!(held.streamed_bytes(), 0);
    assert_eq!(held.saved(), resident.saved());

    let mut edited = held.into_inner();
    edited.options.total_budget = Some(resident.total_bytes() - 1);
    assert_eq!(
        plan::check(edited, &Cpu::default()).unwrap_err(),
        CheckError::from(Mismatch::OverTotalBudget)
    );
}

#[test]
fn more_memory_is_never_slower_by_estimate() {
    let model = Heavy::new(7).model;
    let rows = model
        .total_tradeoffs(&Cpu::default(), &sizes(7).0, 10)
        .unwrap();
    assert!(rows.len() > 5);
    assert_eq!(rows[0].streamed_bytes, 0);
    for pair in rows.windows(2) {
        assert!(pair[0].total_budget > pair[1].total_budget, "{rows:?}");
        assert!(pair[0].time <= pair[1].time, "{rows:?}");
    }
}

/// Looks tokens up in a table of 1 MiB, and adds them to a cache and to a sum, both of which are state.
fn with_state(disk: &std::sync::Arc<Disk>) -> Result<Model, tenure_runtime::graph::Error> {
    let mut b = Builder::new("step");
    let past = b.symbol("past");
    let id = b.input("id", DType::I64, [1])?;
    let cache = b.input("cache", DType::F32, [past, 256.into()])?;
    let sum = b.input("sum", DType::F32, [1, 256])?;
    let elements: Vec<f32> = (0..1 << 18).map(|at| (at % 7) as f32).collect();
    let table = disk.weight(&mut b, "table", [1024, 256], elements)?;
    let row = b.gather(table, id, 0)?;
    let grown = b.concat(&[cache, row], 0)?;
    let next = b.add(sum, row)?;
    let head = b.transpose(table, &[1, 0])?;
    let logits = b.matmul(next, head)?;
    b.output("grown", grown)?;
    b.output("next", next)?;
    b.output("logits", logits)?;
    Ok(b.finish().into())
}

fn id(id: i64) -> Named {
    vec![("id".into(), tensor(&[1], &[id]))]
}

#[test]
fn a_failed_read_leaves_the_state_and_the_session_as_they_were() {
    let disk = Disk::new();
    let options = Options::new().max("past", 8).total_budget(128 << 10);
    let options = options.state("cache", "grown").state("sum", "next");
    for threads in [1, 2] {
        let compiled = with_state(&disk)
            .unwrap()
            .compile(Cpu::new(threads), &options)
            .unwrap();
        // The table once as the head, and one row of it as the embedding.
        assert_eq!(compiled.plan().streamed_bytes(), (1 << 20) + 1024);
        let mut session = compiled.session().unwrap();
        let mut undisturbed = compiled.session().unwrap();
        for (token, limit) in [(3, 0), (-1, 1 << 19), (5, 1 << 20)] {
            disk.take_count();
            disk.fail_past(limit);
            let error = run_in(&mut session, &id(token)).unwrap_err();
            let is_io = matches!(
                error,
                Error::Backend(backend::Error::Weights(ReadError::Io { .. }))
            );
            assert!(is_io, "{error}");

            disk.fail_past(usize::MAX);
            let expected = run_in(&mut undisturbed, &id(token)).unwrap();
            assert_same(
                &run_in(&mut session, &id(token)).unwrap(),
                &expected,
                "after a failure",
            );
        }
        assert_eq!(session.state_shape("cache").unwrap(), [3, 256]);

        let error = run_in(&mut session, &id(1024)).unwrap_err();
        assert!(
            error.to_string().contains("index 1024 is out of range"),
            "{error}"
        );
    }
}

#[test]
fn with_a_second_thread_loads_share_waves_with_the_kernels_before_them() {
    let options = Options::new().max("past", 8).total_budget(512 << 10);
    let model = with_state(&Disk::new()).unwrap();
    let plan = model.plan(&Cpu::new(2), &options).unwrap();
    let has = |wave: &[plan::Command], is_wanted: fn(&Op) -> bool| {
        let mut nodes = wave.iter().filter_map(|command| command.action.node());
        nodes.any(|id| is_wanted(plan.graph.node(id).op()))
    };
    let mut waves = plan.commands.chunk_by(|_, next| !next.starts_wave);
    assert!(waves.any(|wave| {
        has(wave, |op| matches!(op, Op::Load(_))) && has(wave, |op| matches!(op, Op::MatMul(_)))
    }));
}

/// Compiles a model of `x` whose weights are `elements` seeded bytes or floats, under `options` and with resident
/// weights, and confirms that the two agree. Returns their plans, the resident one last.
fn plans_of_stored(
    graph: &str,
    shape: &[usize],
    elements: usize,
    options: &Options,
) -> [CheckedPlan; 2] {
    let mut random = fastrand::Rng::with_seed(1);
    let mut numbers = |count| Vec::from_iter((0..count).map(|_| (random.f32() - 0.5) / 16.0));
    let (_folder, path) = stored(graph, bytemuck::cast_slice(&numbers(elements)));
    let inputs = vec![("x".into(), tensor(shape, &numbers(shape.iter().product())))];
    let model = Model::load(path).unwrap();
    let compiled = [options, &Options::new()].map(|it| model.compile(Cpu::default(), it).unwrap());
    let [found, expected] = compiled.each_ref().map(|it| run(it, &inputs).unwrap());
    assert_close(&found, &expected, TOLERANCE, graph);
    compiled.map(|it| it.plan().clone())
}

#[test]
fn large_weights_of_every_kind_of_kernel_are_cut() {
    let cases: [(&str, &[usize]); 5] = [
        (
            "g (float[1, 512, 8] x) => (y) <float[256, 256, 8] w = STORED> { y = Conv<group = 2>(x, w) }",
            &[1, 512, 8],
        ),
        (
            "g (float[1, 512, 2] x) => (y) <float[512, 256, 4] w = STORED, float[256] b = STORED> {
               y = ConvTranspose<strides = [2]>(x, w, b)
             }",
            &[1, 512, 2],
        ),
        (
            "g (float[1, 1024] x) => (y) <int8[1024, 2048] w = STORED> {
               a, s, z = DynamicQuantizeLinear(x)  i = MatMulInteger(a, w, z)  y = Cast<to = 1>(i)
             }",
            &[1, 1024],
        ),
        (
            "g (float[2, 1, 8] x) => (y) <float[1, 1536, 8] w = STORED, float[1, 1536, 384] r = STORED> {
               y = LSTM<hidden_size = 384>(x, w, r)
             }",
            &[2, 1, 8],
        ),
        (
            "g (float[12, 1, 8] x) => (y) <float[1, 1344, 8] w = STORED, float[1, 1344, 448] r = STORED> {
               y = GRU<hidden_size = 448>(x, w, r)
             }",
            &[12, 1, 8],
        ),
    ];
    for (graph, shape) in cases {
        let [least, resident] =
            plans_of_stored(graph, shape, 640 << 10, &Options::new().least_total());
        assert!(resident.weight_bytes() >= 2 << 20, "{graph}");
        assert!(
            least.total_bytes() < 1200 << 10,
            "{}: {graph}",
            least.total_bytes()
        );
    }
}

#[test]
fn large_filters_with_groups_or_transposed_are_packed_in_pieces() {
    let cases: [(&str, &[usize]); 2] = [
        (
            "g (float[1, 1536, 4] x) => (y) <float[512, 768, 4] w = STORED> { y = Conv<group = 2>(x, w) }",
            &[1, 1536, 4],
        ),
        (
            "g (float[1, 768, 1] x) => (y) <float[768, 256, 8] w = STORED> { y = ConvTranspose<strides = [4]>(x, w) }",
            &[1, 768, 1],
        ),
    ];
    for (graph, shape) in cases {
        let options = Options::new().total_budget(4 << 20);
        let [_, resident] = plans_of_stored(graph, shape, 3 << 19, &options);
        assert!(resident.arena_bytes() < 1 << 20, "{graph}");
        let weights = Vec::from_iter(
            resident
                .weights
                .iter()
                .map(|&(id, _)| resident.graph.value(id)),
        );
        let jobs = loading::jobs(&resident.graph, &weights, &Cpu::default());
        assert!(jobs.iter().all(|job| job.fits), "{graph}");
    }
}

#[test]
fn one_row_times_streamed_bytes_agrees_with_packed_ones() {
    for (weights, zero) in [("int8", -3), ("uint8", 131)] {
        let graph = format!(
            "g (float[1, 131] x) => (y) <{weights}[131, 901] w = STORED, {weights} zero = {{{zero}}}> {{
               a, s, z = DynamicQuantizeLinear(x)  i = MatMulInteger(a, w, z, zero)  y = Cast<to = 1>(i)
             }}"
        );
        let options = Options::new().total_budget(100 << 10);
        let [plan, _] = plans_of_stored(&graph, &[1, 131], 32 << 10, &options);
        assert!(plan.streamed_bytes() > 0);
    }
}

/// Its grouped transposed convolution takes its filters whole, so streaming those makes the arena much larger.
const MIXED: &str =
    "g (float[1, 64, 4] x) => (y) <float[64, 32, 8] t = STORED, float[704, 128] w = STORED> {
    u = ConvTranspose<group = 2>(x, t)  f = Flatten(u)  y = MatMul(f, w)
}";

#[test]
fn a_limit_on_the_arena_keeps_resident_what_would_break_it() {
    const ARENA: u64 = 48 << 10;
    let by_budget = Options::new().budget(ARENA);
    let by_memories = Options::new().memory(ARENA - 4096).memory(4096);
    for options in [by_budget, by_memories] {
        for total in [120 << 10, 200 << 10, 400 << 10] {
            let options = options.clone().total_budget(total);
            let [plan, _] = plans_of_stored(MIXED, &[1, 64, 4], 704 * 128, &options);
            assert!(plan.arena_bytes() <= ARENA && plan.total_bytes() <= total);
            assert!(plan.weight_bytes() >= 64 << 10 && plan.streamed_bytes() > 0);
        }
    }
}

/// A compiled product whose weights are all ones and are streamed, and the path of their file.
fn of_ones() -> (TempDir, Compiled<Cpu>, PathBuf) {
    let graph = "g (float[1, 256] x) => (y) <float[256, 256] w = STORED> { y = MatMul(x, w) }";
    let (folder, path) = stored(graph, bytemuck::cast_slice(&vec![1_f32; 1 << 16]));
    let options = Options::new().total_budget(80 << 10);
    let compiled = Model::load(&path)
        .unwrap()
        .compile(Cpu::default(), &options)
        .unwrap();
    (folder, compiled, path.with_file_name("data"))
}

fn first_sum(compiled: &Compiled<Cpu>) -> Result<f32, Error> {
    let outputs = run(
        compiled,
        &vec![("x".into(), tensor(&[1, 256], &[1_f32; 256]))],
    )?;
    Ok(outputs[0].1.view().slice::<f32>().unwrap()[0])
}

#[test]
fn a_file_that_is_changed_or_cut_short_fails_the_run() {
    for length in [1 << 18, 1 << 17, 0] {
        let (_folder, compiled, data) = of_ones();
        assert_eq!(first_sum(&compiled).unwrap(), 256.0);
        fs::write(data, vec![0; length]).unwrap();
        let error = first_sum(&compiled).unwrap_err();
        let has_changed = matches!(
            error,
            Error::Backend(backend::Error::Weights(ReadError::Changed { .. }))
        );
        assert!(has_changed, "{error}");
    }
}

#[cfg(unix)]
#[test]
fn a_file_that_is_replaced_by_a_rename_does_no_harm() {
    let (_folder, compiled, data) = of_ones();
    fs::write(data.with_extension("new"), vec![0; 1 << 18]).unwrap();
    fs::rename(data.with_extension("new"), data).unwrap();
    assert_eq!(first_sum(&compiled).unwrap(), 256.0);
}

#[test]
fn a_model_in_memory_says_that_it_has_no_file() {
    let numbers = vec!["1"; 1024].join(", ");
    let model = model(&format!(
        "g (float[1, 32] x) => (y) <float[32, 32] w = {{{numbers}}}> {{ y = MatMul(x, w) }}"
    ));
    let least = model.plan(&Cpu::default(), &Options::new().least_total());
    assert_eq!(least.unwrap().weight_bytes(), 4096);
    let refused = model.plan(&Cpu::default(), &Options::new().total_budget(4096));
    let message = refused.unwrap_err().to_string();
    assert!(message.contains("no file to stream"), "{message}");
}

#[test]
fn reports_show_the_loads() {
    let options = Options::new().max("past", 8).total_budget(128 << 10);
    let model = with_state(&Disk::new()).unwrap();
    let plan = model.plan(&Cpu::default(), &options).unwrap();
    let summary = plain(&tenure_report::summary(&plan, &Cpu::default()));
    assert!(summary.contains("streamed  1.00 MiB"), "{summary}");
    let listing = plain(&tenure_report::listing(&plan));
    assert!(listing.contains("table = Load[id, :]"), "{listing}");
}
