//! Loading and compiling take no more memory than the plan's total, and a small constant.

#![cfg(target_os = "linux")]

#[allow(dead_code, reason = "it also serves the importer's tests")]
#[path = "../crates/onnx/tests/onnx/wire.rs"]
mod wire;

use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use tenure_runtime::{Compiled, Cpu, Model, Options};
use wire::{field, number, tensor};

/// The code that runs, the graphs, and what loading may hold beyond the weights.
const SLACK_BYTES: u64 = 16 << 20;

/// Tells a process that it is the one to be measured, and which file to load.
const MODEL: &str = "TENURE_MEASURED_MODEL";

const FLOAT: i64 = 1;
const FLOAT16: i64 = 10;

/// A figure of this process's, in bytes.
fn status(key: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(key))
        .unwrap();
    1024 * line
        .split_whitespace()
        .next()
        .unwrap()
        .parse::<u64>()
        .unwrap()
}

/// Writes a model, and runs the current test again in a process of its own, which does nothing but `compile` it.
fn check_peak(graph: impl FnOnce() -> Vec<u8>, compile: fn(&Path) -> Compiled<Cpu>) {
    if let Some(path) = env::var_os(MODEL) {
        let before = status("VmRSS:");
        let total = compile(path.as_ref()).plan().total_bytes();
        let peak = status("VmHWM:") - before;
        assert!(total > SLACK_BYTES, "a second copy would go unnoticed");
        assert!(
            peak <= total + SLACK_BYTES,
            "{peak} bytes were held for a total of {total}"
        );
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    fs::write(&path, wire::model(&graph())).unwrap();
    let mut child = Command::new(env::current_exe().unwrap());
    let output = child
        .args(["--exact", thread::current().name().unwrap()])
        .env(MODEL, &path)
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
}

fn load(path: &Path) -> Compiled<Cpu> {
    Model::load(path)
        .unwrap()
        .compile(Cpu::default(), &Options::new())
        .unwrap()
}

fn node(op: &str, inputs: &[&str], output: &str) -> Vec<u8> {
    let inputs: Vec<u8> = inputs.iter().flat_map(|input| field(1, input)).collect();
    field(1, [inputs, field(2, output), field(4, op)].concat())
}

/// The input `x` and the output `y`.
fn ports(element_type: i64, shape: &[i64]) -> Vec<u8> {
    let dims: Vec<u8> = shape
        .iter()
        .flat_map(|&length| field(1, number(1, length)))
        .collect();
    let declared = field(
        2,
        field(1, [number(1, element_type), field(2, dims)].concat()),
    );
    [
        field(11, [field(1, "x"), declared].concat()),
        field(12, field(1, "y")),
    ]
    .concat()
}

/// An initializer of ones, as bytes in the field with this tag.
fn ones(name: &str, shape: &[i64], tag: u64) -> Vec<u8> {
    let bytes = 1.0_f32
        .to_le_bytes()
        .repeat(shape.iter().product::<i64>() as usize);
    field(5, tensor(name, FLOAT, shape, &field(tag, bytes)))
}

/// One product, whose weight is in the field with this tag.
fn product(tag: u64) -> Vec<u8> {
    [
        ports(FLOAT, &[1, 2048]),
        ones("w", &[2048, 3072], tag),
        node("MatMul", &["x", "w"], "y"),
    ]
    .concat()
}

#[test]
fn one_large_weight_is_packed() {
    check_peak(|| product(9), load);
}

#[test]
fn a_weight_in_float_data_is_packed() {
    check_peak(|| product(4), load);
}

#[test]
fn a_weight_in_int32_data_is_packed() {
    let graph = || {
        let weight = field(
            5,
            tensor(
                "w",
                FLOAT16,
                &[256, 36_000],
                &field(5, vec![1; 256 * 36_000]),
            ),
        );
        [
            ports(FLOAT16, &[1, 256]),
            weight,
            node("MatMul", &["x", "w"], "y"),
        ]
        .concat()
    };
    check_peak(graph, load);
}

#[test]
fn batch_normalisation_is_folded_into_one_large_weight() {
    let graph = || {
        let weights = [ones("w", &[2048, 3072, 1, 1], 9), ones("v", &[2048], 9)].concat();
        let nodes = [
            node("Conv", &["x", "w"], "c"),
            node("BatchNormalization", &["c", "v", "v", "v", "v"], "y"),
        ];
        [ports(FLOAT, &[1, 3072, 2, 2]), weights, nodes.concat()].concat()
    };
    check_peak(graph, load);
}

/// Products in a row, each with a weight of 2 MiB. The last weight is the first again.
fn layers() -> Vec<u8> {
    let mut graph = [ports(FLOAT, &[1, 724]), node("Identity", &["x"], "x0")].concat();
    for at in 0..12 {
        let weight = format!("w{at}");
        graph.extend(ones(&weight, &[724, 724], 9));
        graph.extend(node(
            "MatMul",
            &[&format!("x{at}"), &weight],
            &format!("x{}", at + 1),
        ));
    }
    [graph, node("MatMul", &["x12", "w0"], "y")].concat()
}

#[test]
fn bytes_are_freed_as_they_are_compiled() {
    check_peak(layers, |path| {
        let model = Model::from_bytes(fs::read(path).unwrap()).unwrap();
        model
            .into_compiled(Cpu::default(), &Options::new())
            .unwrap()
    });
}
