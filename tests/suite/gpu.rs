//! The same cases, graphs and programs on wgpu.

use std::io::Write;
use std::sync::LazyLock;
use std::time::Duration;

use tenure_runtime::gpu::{Adapter, Profile, Tuning};
use tenure_runtime::{
    Builder, Cpu, DType, Error, Gpu, Model, Options, Order, Reuse, TensorView, backend,
};
use tenure_tests::graphs::{self, MAX_LENGTH, SYMBOL};
use tenure_tests::programs::Program;
use tenure_tests::{MODES, assert_close, assert_same, cases, run, run_in, tensor};

use crate::{model, seeds};

#[path = "../../crates/wgpu/tests/gpu/validation.rs"]
mod validation;

/// Without an adapter the tests pass, unless `TENURE_REQUIRE_GPU` is set.
pub(crate) fn gpu() -> Option<Gpu> {
    static GPU: LazyLock<Option<Gpu>> = LazyLock::new(|| {
        validation::install();
        let found = Adapter::find(&std::env::var("TENURE_ADAPTER").unwrap_or_default());
        if let Err(error) = &found {
            assert!(std::env::var_os("TENURE_REQUIRE_GPU").is_none(), "{error}");
            // The test harness hides what `eprintln!` prints.
            _ = writeln!(
                std::io::stderr(),
                "note: the GPU tests are left out: {error}"
            );
        }
        found.ok().map(|adapter| adapter.open().unwrap())
    });
    GPU.clone()
}

#[test]
fn every_case_is_right_in_every_mode_or_refused_by_name() {
    let Some(gpu) = gpu() else { return };
    let mut refused = Vec::new();
    for mut case in cases::all() {
        // wgpu has no kernel for quantised weights, and holds their floats.
        if case.name == "quantised/dequantised_weight" {
            case.trials[0].lift_limit("weight_bytes");
        }
        for (trial, reuse) in case
            .trials
            .iter()
            .flat_map(|trial| MODES.map(|reuse| (trial, reuse)))
        {
            for moved in [false, true] {
                // A budget may need tiling, which is a rewrite.
                let fuse = !moved || trial.options.plan.budget.is_some();
                let options = trial.options.clone().reuse(reuse).fuse(fuse);
                let options = options.arena_inputs(moved).caller_outputs(moved);
                let context = format!("{} with {options:?}", case.name);
                match case.model.compile(gpu.clone(), &options) {
                    Ok(compiled) => trial.check(&compiled, &context),
                    Err(Error::Unsupported { .. }) => refused.push(case.name.clone()),
                    Err(error) => panic!("{context}: {error}"),
                }
            }
        }
    }
    refused.dedup();
    let expected = [
        // These have counted values.
        "control/branch_yields_counted_twice",
        "control/branch_yields_outer_twice",
        "control/loop_grows",
        "control/loop_makes_strings",
        // This has products of integers.
        "optimised/quantised_bert",
    ];
    assert_eq!(refused, expected);
}

#[test]
fn random_graphs_agree_with_the_cpu_in_every_mode() {
    let Some(gpu) = gpu() else { return };
    for seed in seeds(6) {
        let gpu = gpu.clone().tuned(if seed % 3 == 0 {
            Tuning::Software
        } else {
            Tuning::Hardware
        });
        let model = graphs::model(seed, seed % 4 == 3);
        let is_bounded = seed % 5 < 2;
        let options = Options::new().fuse(seed % 2 == 1);
        let options = if is_bounded {
            options.max(SYMBOL, MAX_LENGTH as u64)
        } else {
            options.dim(SYMBOL, 5)
        };
        let lengths = if is_bounded {
            &[5, 1, MAX_LENGTH][..]
        } else {
            &[5]
        };
        let on_cpu = model.compile(Cpu::default(), &options).unwrap();
        // While they are all alive, they share pipelines.
        for compiled in &MODES.map(|reuse| {
            model
                .compile(gpu.clone(), &options.clone().reuse(reuse))
                .unwrap()
        }) {
            let plan = compiled.plan();
            let mut session = compiled.session().unwrap();
            assert!(plan.barriers() == plan.barrier_floor || plan.reuse == Reuse::Tight);
            for inputs in lengths.iter().map(|&length| graphs::inputs(&model, length)) {
                let found = run_in(&mut session, &inputs).unwrap();
                let expected = run(&on_cpu, &inputs).unwrap();
                assert_close(
                    &found,
                    &expected,
                    1e-4,
                    &format!("seed {seed} under {}", plan.reuse),
                );
            }
        }
    }
}

#[test]
fn random_programs_with_regions_match_the_interpreter() {
    let Some(gpu) = gpu() else { return };
    for seed in seeds(12) {
        let program = Program::new(seed, false);
        let model = program.model();
        let options = Options::new().fuse(seed % 2 == 0);
        for compiled in &MODES.map(|reuse| {
            model
                .compile(gpu.clone(), &options.clone().reuse(reuse))
                .unwrap()
        }) {
            let mut session = compiled.session().unwrap();
            for (inputs, expected) in [program.trial(seed), program.trial(!seed)] {
                let context = format!("seed {seed} under {}", compiled.plan().reuse);
                assert_same(&run_in(&mut session, &inputs).unwrap(), &expected, &context);
            }
        }
    }
}

fn eight_branches() -> Model {
    let mut b = Builder::new("branches");
    let x = b.input("x", DType::F32, [8, 8]).unwrap();
    for branch in 0..8 {
        let weight = b
            .weight(&format!("w{branch}"), [8, 8], vec![branch as f32; 64])
            .unwrap();
        let y = (0..3).fold(x, |y, _| b.matmul(y, weight).unwrap());
        b.output(&format!("y{branch}"), y).unwrap();
    }
    b.finish().into()
}

#[test]
fn guarded_plans_have_only_the_barriers_of_the_floor() {
    let barriers = |model: &Model, reuse, order| {
        let options = Options::new().fuse(false).reuse(reuse).order(order);
        let plan = model.plan(&Profile::default(), &options).unwrap();
        (plan.barriers(), plan.barrier_floor)
    };
    let chains = cases::model("reuse/two_chains");
    let branches = eight_branches();
    assert_eq!(barriers(&chains, Reuse::Guarded, Order::Barriers), (1, 1));
    assert_eq!(barriers(&branches, Reuse::Guarded, Order::Barriers), (2, 2));
    for &order in Order::ALL {
        let (guarded, floor) = barriers(&branches, Reuse::Guarded, order);
        assert!(
            guarded == floor && guarded < barriers(&branches, Reuse::Tight, order).0,
            "{order}"
        );
    }
}

#[test]
fn state_stays_on_the_device_and_survives_a_failed_run() {
    let Some(gpu) = gpu() else { return };
    let cache = model(
        "g (float[2,past] cache, float[1] total, float[2,1] column, int64 at)
        => (float[2,?] grown, float[1] more, float[2] picked) <float[1] one = {1}> {
          grown = Concat<axis = 1>(cache, column)  more = Add(total, one)
          scaled = Mul(grown, more)  picked = Gather<axis = 1>(scaled, at)
        }",
    );
    for reuse in MODES {
        let options = Options::new()
            .max("past", 2)
            .state("cache", "grown")
            .state("total", "more")
            .keep("scaled");
        let mut session = cache
            .compile(gpu.clone(), &options.reuse(reuse))
            .unwrap()
            .session()
            .unwrap();
        session
            .set_state("total", &TensorView::new(&[1], &[1_f32]))
            .unwrap();
        let mut step = |column: [f32; 2], at: [i64; 1]| {
            let inputs = [
                ("column", TensorView::new(&[2, 1], &column)),
                ("at", TensorView::new(&[], &at)),
            ];
            session
                .run(&inputs)
                .map(|outputs| outputs.slice::<f32>("scaled").unwrap().to_vec())
        };
        assert_eq!(step([1.0, 2.0], [0]).unwrap(), [2.0, 4.0]);
        assert!(matches!(
            step([7.0, 7.0], [2]),
            Err(Error::Backend(backend::Error::Kernel { .. }))
        ));
        assert_eq!(step([3.0, 4.0], [1]).unwrap(), [3.0, 9.0, 6.0, 12.0]);
        assert_eq!(
            session.state("cache").unwrap().view().slice(),
            Some(&[1_f32, 3.0, 2.0, 4.0][..])
        );
        session.reset_state().unwrap();
        assert_eq!(
            session.state("total").unwrap().view().slice(),
            Some(&[0_f32][..])
        );
    }
}

#[test]
fn a_loop_outlasts_a_batch_and_can_be_cancelled() {
    let Some(gpu) = gpu() else { return };
    let sum = model(
        r#"g (int64 n, int64 zero) => (int64 total) {
          total = Loop(n, "", zero) <body = b (int64 i, bool go, int64 sum) => (bool again, int64 next) {
            again = Identity(go)  next = Add(sum, i)
          }>
        }"#,
    );
    let mut session = sum
        .compile(gpu, &Options::new())
        .unwrap()
        .session()
        .unwrap();
    let inputs = |trips: i64| {
        vec![
            ("n".into(), tensor(&[], &[trips])),
            ("zero".into(), tensor(&[], &[0_i64])),
        ]
    };
    let canceller = session.canceller();
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(50));
        canceller.cancel();
    });
    assert!(matches!(
        run_in(&mut session, &inputs(i64::MAX)),
        Err(Error::Backend(backend::Error::Cancelled))
    ));
    let expected = vec![("total".into(), tensor(&[], &[1100 * 1099 / 2_i64]))];
    assert_same(
        &run_in(&mut session, &inputs(1100)).unwrap(),
        &expected,
        "after cancelling",
    );
}

#[test]
fn what_the_device_cannot_hold_is_refused_with_the_limit() {
    let error = cases::model("sizes/sixteen_gib")
        .plan(&Profile::default(), &Options::new())
        .unwrap_err();
    assert!(error.to_string().contains("128 MiB"), "{error}");
}

#[test]
fn a_bounded_length_that_is_data_agrees_with_the_cpu() {
    let Some(gpu) = gpu() else { return };
    let model = model(
        "g (int64 n) => (y) <int64 zero = {0}, int64 one = {1}, int64[3] row = {1, 1, -1},
            float[2, 1, 3] w = {1, -2, 3, 0.5, 0, -1}, float[2] scale = {2, 3}, float[2] bias = {-1, 1}> {
            r = Range(zero, n, one)  f = Cast<to = 1>(r)  s = Sin(f)  x = Reshape(s, row)
            c = Conv<pads = [1, 1]>(x, w)  y = InstanceNormalization(c, scale, bias)
        }",
    );
    let options = Options::new().max("y:2", 300);
    let on_cpu = model.compile(Cpu::default(), &options).unwrap();
    let on_gpu = model.compile(gpu, &options).unwrap();
    let mut session = on_gpu.session().unwrap();
    let inputs = |n: i64| vec![("n".into(), tensor(&[], &[n]))];
    for n in [300, 7, 65] {
        let found = run_in(&mut session, &inputs(n)).unwrap();
        assert_close(&found, &run(&on_cpu, &inputs(n)).unwrap(), 1e-3, "data");
        let error = run_in(&mut session, &inputs(n + 300)).unwrap_err();
        assert!(error.to_string().contains("bound of 300"), "{error}");
    }
}
