//! Which constants are folded, and where weights come from. `tests/loading.rs` measures the memory that takes.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tempfile::{TempDir, tempdir};
use tenure_runtime::graph::loading::{self, Method};
use tenure_runtime::graph::{Aligned, ReadError};
use tenure_runtime::{Compiled, Cpu, Error, Model, Options, Reuse, Tiling, backend, plan};
use tenure_tests::{Named, assert_same, cases, run, tensor};

use crate::model;

const MIB: u64 = 1 << 20;

fn is_over_budget(planned: Result<plan::CheckedPlan, Error>) -> bool {
    matches!(planned, Err(Error::Plan(plan::Error::OverBudget(_))))
}

#[test]
fn the_temporaries_of_a_constant_count_against_the_budget() {
    let model = cases::model("budget/constant_temporary");
    for fuse in [true, false] {
        let options = Options::new().fuse(fuse).tiling(Tiling::Off).budget(MIB);
        assert!(is_over_budget(model.plan(&Cpu::default(), &options)));
    }
    let tiled = model
        .plan(&Cpu::default(), &Options::new().budget(MIB))
        .unwrap();
    assert!(tiled.total_bytes() + tiled.weight_bytes() <= MIB);
}

#[test]
fn a_fixed_length_costs_no_more_than_a_bound() {
    let model = cases::model("budget/folded_mask");
    for fuse in [true, false] {
        for length in [100, 500, 12_000] {
            let plan = |options: Options| model.plan(&Cpu::default(), &options.fuse(fuse)).unwrap();
            let fixed = plan(Options::new().dim("seq", length));
            let bounded = plan(Options::new().max("seq", length));
            assert!(
                fixed.weight_bytes() < 512,
                "{length}: {}",
                fixed.weight_bytes()
            );
            assert!(fixed.total_bytes() <= bounded.total_bytes(), "{length}");
        }
    }
}

#[test]
fn a_deferred_mask_gives_the_same_numbers() {
    let model = cases::model("budget/folded_mask");
    let q: Vec<f32> = (0..800).map(|at| (at % 13) as f32 / 13.0).collect();
    let inputs: Named = vec![("q".into(), tensor(&[1, 100, 8], &q))];
    let outputs =
        |options| run(&model.compile(Cpu::default(), &options).unwrap(), &inputs).unwrap();
    assert_same(
        &outputs(Options::new().dim("seq", 100)),
        &outputs(Options::new().max("seq", 100)),
        "mask",
    );
}

/// A model that adds `count` tables of `length` floats to its input, each made from a few numbers.
fn tables(count: usize, length: usize) -> Model {
    let table = |at| {
        format!(
            "r{at} = Range(zero, n, one)  t{at} = Sqrt(r{at})  x{} = Add(x{at}, t{at})\n",
            at + 1
        )
    };
    let nodes: String = (0..count).map(table).collect();
    model(&format!(
        "g (float[{length}] x0) => (x{count}) <float zero = {{0}}, float one = {{1}}, float n = {{{length}}}> {{ {nodes} }}"
    ))
}

#[test]
fn small_tables_are_folded_up_to_a_limit_for_all_of_them() {
    let weight_bytes = |model: Model| {
        model
            .plan(&Cpu::default(), &Options::new())
            .unwrap()
            .weight_bytes()
    };
    assert_eq!(weight_bytes(tables(2, 1000)), 8000);
    assert!(weight_bytes(tables(50, 25_000)) <= MIB);
}

#[test]
fn what_a_deferred_mask_is_made_from_is_deferred_too() {
    let model = model(
        "g (float[2048, 2048] x) => (y) <int64[2] shape = {2048, 2048}> {
            filled = ConstantOfShape<value = float[1] {-10000}>(shape)  mask = Trilu(filled)  y = Add(x, mask)
        }",
    );
    assert!(
        model
            .plan(&Cpu::default(), &Options::new())
            .unwrap()
            .weight_bytes()
            < 512
    );
}

#[test]
fn an_output_that_repeats_one_number_is_no_weight() {
    let model = model("g () => (y) <int64[2] shape = {4096, 4096}> { y = ConstantOfShape(shape) }");
    let plan = model.plan(&Cpu::default(), &Options::new()).unwrap();
    assert_eq!((plan.weight_bytes(), plan.arena_bytes()), (4, 64 * MIB));
}

/// A text model whose weights, declared with `STORED` for their place, all read from the start of `data`.
pub(crate) fn stored(graph: &str, data: &[u8]) -> (TempDir, PathBuf) {
    let folder = tempdir().unwrap();
    let path = folder.path().join("model.onnxtxt");
    let graph = graph.replace("STORED", r#"["location": "data"]"#);
    fs::write(
        &path,
        format!("<ir_version: 10, opset_import: [\"\" : 21]>\n{graph}"),
    )
    .unwrap();
    fs::write(folder.path().join("data"), data).unwrap();
    (folder, path)
}

/// Small whole numbers, whose sums are exact in any order.
fn numbers(count: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..count).map(|_| random.i8(-4..=4).into()).collect()
}

#[test]
fn what_replaces_a_stored_weight_is_folded_and_further_copies_are_not() {
    let plan = |graph: &str| {
        let (_folder, path) = stored(graph, &vec![0; 4 << 20]);
        Model::load(path)
            .unwrap()
            .plan(&Aligned(64), &Options::new().reuse(Reuse::Tight))
            .unwrap()
    };
    let once = plan(
        "g (float[1024, 1024] x) => (y) <float[1024, 1024] w = STORED> { a = Neg(w)  y = Add(x, a) }",
    );
    assert_eq!((once.weight_bytes(), once.commands.len()), (4 * MIB, 2));

    let thrice = plan(
        "g (float[1, 1024] x) => (y) <float[1024, 1024] w = STORED> {
            a = Neg(w)  b = Abs(w)  c = Exp(w)  p = MatMul(x, a)  q = MatMul(p, b)  y = MatMul(q, c)
        }",
    );
    assert_eq!(thrice.weight_bytes(), 4 * MIB);
    assert!(thrice.total_bytes() < 9 * MIB);

    let dequantised = plan(
        "g (float[1, 1024] x) => (y) <int8[1024, 1024] w = STORED, float scale = {2}> {
            a = DequantizeLinear(w, scale)  y = MatMul(x, a)
        }",
    );
    // The bytes stay as they are, beside one scale and one zero point.
    assert_eq!(
        (dequantised.weight_bytes(), dequantised.commands.len()),
        (MIB + 5, 2)
    );
}

#[test]
fn a_large_weight_that_is_only_summed_stays_on_the_books() {
    let graph = "g (float[1, 1] x) => (y) <float[2048, 1024] w = STORED> { s = ReduceSum(w)  y = Add(x, s) }";
    let (_folder, path) = stored(graph, &vec![0; 8 << 20]);
    let plan = Model::load(path)
        .unwrap()
        .plan(&Cpu::default(), &Options::new())
        .unwrap();
    assert_eq!(plan.weight_bytes(), 8 * MIB);
}

/// Each is run with `w` stored, which is computed in pieces, and with `w` as an input.
#[test]
fn weights_that_are_made_in_pieces_are_right() {
    let graphs: [(&[usize], &[usize], &str, &str); 6] = [
        (&[1, 1100], &[1100, 1003], "", "y = MatMul(x, w)"),
        (
            &[1, 1003],
            &[1100, 1003],
            "",
            "n = Neg(w)  t = Transpose(n)  y = MatMul(x, t)",
        ),
        (
            &[1, 500, 1, 3],
            &[750, 500, 1, 3],
            "",
            "n = Abs(w)  y = Conv(x, n)",
        ),
        (
            &[1, 1100],
            &[1100, 1003],
            "float[1003] s = STORED",
            "m = Mul(w, s)  y = MatMul(x, m)",
        ),
        (
            &[1, 1],
            &[1100, 1003],
            "",
            "t = Transpose(w)  n = Neg(t)  y = Add(x, n)",
        ),
        (
            &[1, 1100],
            &[100, 11, 1003],
            "float[1100, 50] v = STORED, int64[2] shape = {1100, 1003}",
            "r = Reshape(w, shape)  c = Concat<axis = 1>(v, r)  y = MatMul(x, c)",
        ),
    ];
    let data = numbers(1_130_000);
    let filled = |shape: &[usize]| tensor(shape, &data[..shape.iter().product()]);
    for (x, w, others, nodes) in graphs {
        let compile = |graph: String| {
            let (_folder, path) = stored(&graph, bytemuck::cast_slice(&data));
            Model::load(path)
                .unwrap()
                .compile(Cpu::default(), &Options::new())
                .unwrap()
        };
        let comma = if others.is_empty() { "" } else { "," };
        let folded = compile(format!(
            "g (float{x:?} x) => (y) <float{w:?} w = STORED{comma} {others}> {{ {nodes} }}"
        ));
        let given = compile(format!(
            "g (float{x:?} x, float{w:?} w) => (y) <{others}> {{ {nodes} }}"
        ));

        let graph = &folded.plan().graph;
        let weights: Vec<_> = folded
            .plan()
            .weights
            .iter()
            .map(|&(id, _)| graph.value(id))
            .collect();
        let jobs = loading::jobs(graph, &weights, &Cpu::default());
        assert!(
            jobs.iter()
                .any(|job| matches!(job.method, Method::InPieces(_))),
            "{nodes}"
        );

        let mut inputs: Named = vec![("x".into(), filled(x))];
        let found = run(&folded, &inputs).unwrap();
        inputs.push(("w".into(), filled(w)));
        assert_same(&found, &run(&given, &inputs).unwrap(), nodes);
    }
}

#[cfg(feature = "wgpu")]
#[test]
fn a_device_takes_a_weight_in_pieces_too() {
    let Some(gpu) = crate::gpu::gpu() else { return };
    let graph = "g (float x) => (y) <float[1100, 1003] w = STORED> { t = Transpose(w)  n = Neg(t)  y = Add(x, n) }";
    let (_folder, path) = stored(graph, bytemuck::cast_slice(&numbers(1100 * 1003)));
    let model = Model::load(path).unwrap();
    let inputs: Named = vec![("x".into(), tensor(&[], &[9.0_f32]))];
    let found = run(&model.compile(gpu, &Options::new()).unwrap(), &inputs).unwrap();
    let expected = run(
        &model.compile(Cpu::default(), &Options::new()).unwrap(),
        &inputs,
    )
    .unwrap();
    assert_same(&found, &expected, graph);
}

/// A model whose output is a weight of 1 MiB, all of whose bytes are 1, and the path of that weight's file.
fn of_ones() -> (TempDir, Model, PathBuf) {
    let graph = "g (uint8 x) => (y) <uint8[1048576] w = STORED> { y = Add(x, w) }";
    let (folder, path) = stored(graph, &[1; 1 << 20]);
    (
        folder,
        Model::load(&path).unwrap(),
        path.with_file_name("data"),
    )
}

fn gives_ones(compiled: &Compiled<Cpu>) -> bool {
    let outputs = run(compiled, &vec![("x".into(), tensor(&[], &[0_u8]))]).unwrap();
    outputs[0].1.view().as_bytes() == Some(&[1; 1 << 20])
}

/// What a program may do to a file in place.
const WRITES: [fn(&Path); 3] = [
    |path| fs::write(path, [2; 1 << 20]).unwrap(),
    |path| fs::write(path, []).unwrap(),
    |path| {
        let modified = fs::metadata(path).unwrap().modified().unwrap();
        fs::write(path, [2; 1 << 20]).unwrap();
        if cfg!(unix) {
            File::options()
                .write(true)
                .open(path)
                .unwrap()
                .set_modified(modified)
                .unwrap();
        }
    },
];

#[test]
fn a_compiled_model_does_not_depend_on_its_files() {
    for write in WRITES {
        let (_folder, model, data) = of_ones();
        let compiled = model.compile(Cpu::default(), &Options::new()).unwrap();
        write(&data);
        assert!(gives_ones(&compiled));
    }
}

#[test]
fn a_file_that_is_written_to_before_compiling_is_refused_but_can_be_planned() {
    for write in WRITES {
        let (_folder, model, data) = of_ones();
        write(&data);
        assert_eq!(
            model
                .plan(&Cpu::default(), &Options::new())
                .unwrap()
                .weight_bytes(),
            MIB
        );
        let error = model.compile(Cpu::default(), &Options::new()).unwrap_err();
        assert!(
            matches!(
                error,
                Error::Backend(backend::Error::Weights(ReadError::Changed { .. }))
            ),
            "{error}"
        );
    }
}

#[cfg(unix)]
#[test]
fn a_file_may_be_replaced_moved_or_removed() {
    let changes: [fn(&Path); 3] = [
        |path| {
            fs::write(path.with_extension("new"), [2; 1 << 20]).unwrap();
            fs::rename(path.with_extension("new"), path).unwrap();
        },
        |path| fs::rename(path, path.with_extension("old")).unwrap(),
        |path| fs::remove_file(path).unwrap(),
    ];
    for change in changes {
        let (_folder, model, data) = of_ones();
        change(&data);
        assert!(gives_ones(
            &model.compile(Cpu::default(), &Options::new()).unwrap()
        ));
    }
}

#[test]
#[allow(unsafe_code, reason = "mapping is an unsafe choice")]
fn a_mapped_model_gives_the_same() {
    let (_folder, model, _) = of_ones();
    // SAFETY: nothing writes to the files.
    let file = unsafe { tenure_runtime::onnx::ModelFile::map(&model.files()[0]) }.unwrap();
    assert!(gives_ones(
        &Model::from_file(file)
            .unwrap()
            .compile(Cpu::default(), &Options::new())
            .unwrap()
    ));
}
