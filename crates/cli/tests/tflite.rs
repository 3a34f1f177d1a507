//! TensorFlow Lite models. `cargo xtask tflite --write-fixtures tests/tflite` makes the files, with the outputs of
//! TensorFlow Lite Micro's second run.

use std::path::{Path, PathBuf};

use tenure_runtime::{Cpu, DType, Error, Model, Options, Tensor, TensorView, Tiling, plan, tflite};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests/tflite")
        .join(name)
}

fn numbers(tensor: &TensorView<'_>) -> Vec<f64> {
    let dtype = tensor.dtype();
    let number = |element| {
        dtype
            .read_float(element)
            .or(dtype.read_integer(element).map(|n| n as f64))
    };
    tensor
        .as_bytes()
        .unwrap()
        .chunks(dtype.bytes())
        .map(|element| number(element).unwrap())
        .collect()
}

fn assert_agrees(name: &str, found: &TensorView<'_>, expected: &Tensor) {
    let expected = expected.view();
    assert_eq!(
        (found.dtype(), found.shape()),
        (expected.dtype(), expected.shape()),
        "{name}"
    );
    let tolerance = match found.dtype() {
        DType::F32 => {
            1e-5 * numbers(&expected)
                .iter()
                .fold(1.0, |most, x| x.abs().max(most))
        }
        _ if name.starts_with("near") => 1.0,
        _ => 0.0,
    };
    for (found, expected) in numbers(found).into_iter().zip(numbers(&expected)) {
        assert!(
            (found - expected).abs() <= tolerance,
            "{name}: {found}, and not {expected}"
        );
    }
}

#[test]
fn every_operator_agrees_with_tensorflow_lite_micro() {
    for dtype in ["int8", "float32"] {
        let model = Model::load(fixture(&format!("{dtype}.tflite"))).unwrap();
        let tensors = tenure::npz::read(&fixture(&format!("{dtype}.npz"))).unwrap();
        let (inputs, expected): (Vec<_>, Vec<_>) =
            tensors.iter().partition(|(name, _)| name.starts_with("x_"));
        let inputs: Vec<_> = inputs
            .iter()
            .map(|(name, tensor)| (&**name, tensor.view()))
            .collect();

        for options in [
            Options::new().fuse(false),
            Options::new().tiling(Tiling::Smallest),
        ] {
            let mut session = model
                .compile(Cpu::default(), &options)
                .unwrap()
                .session()
                .unwrap();
            // The second time shows that a reset restores the variable's first value.
            for _ in 0..2 {
                session.run(&inputs).unwrap();
                let outputs = session.run(&inputs).unwrap();
                assert_eq!(outputs.names().len(), expected.len());
                for (name, tensor) in &expected {
                    assert_agrees(name, &outputs.get(name).unwrap(), tensor);
                }
                drop(outputs);
                session.reset_state().unwrap();
            }
        }
    }
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let bytes = std::fs::read(fixture("int8.tflite")).unwrap();
    for length in (8..bytes.len() - 64).step_by(199) {
        let error = Model::from_bytes(bytes[..length].into()).unwrap_err();
        assert!(
            matches!(error, Error::Tflite(tflite::Error::Damaged(_))),
            "{length}: {error}"
        );
    }
}

#[test]
fn a_damaged_file_is_planned_or_refused() {
    let seeds = std::env::var("TENURE_SEEDS").map_or(150, |count| count.parse().unwrap());
    let files = ["int8.tflite", "float32.tflite"].map(|name| std::fs::read(fixture(name)).unwrap());
    let mut refused = 0;
    for seed in 0..seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = files[seed as usize % 2].clone();
        // Most fields are aligned words, and small or extreme values get furthest.
        let word = 4 * random.usize(2..bytes.len() / 4);
        let value = [
            0,
            1,
            2,
            3,
            -1,
            -2,
            i32::MAX,
            i32::MIN,
            1 << 16,
            random.i32(0..300),
        ][random.usize(..10)];
        bytes[word..word + 4].copy_from_slice(&value.to_le_bytes());

        let options = Options::new()
            .tiling(Tiling::Off)
            .order(plan::Order::Source);
        match Model::from_bytes(bytes).and_then(|model| model.plan(&Cpu::default(), &options)) {
            Err(Error::Plan(plan::Error::Check(fault))) => panic!("seed {seed}: {fault}"),
            Err(_) => refused += 1,
            Ok(plan) => assert!(plan.total_bytes() < 1 << 20, "seed {seed}"),
        }
    }
    assert!(
        refused > seeds / 4 && refused < seeds,
        "{refused} were refused"
    );
}

#[test]
fn a_file_is_taken_for_what_its_name_says() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.TFLITE");
    std::fs::write(&path, "<html>").unwrap();
    let error = Model::load(path).unwrap_err();
    assert!(
        matches!(error, Error::Tflite(tflite::Error::OtherFormat)),
        "{error}"
    );
}
