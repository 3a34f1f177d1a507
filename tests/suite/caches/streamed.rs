//! Caches that are written over in place, in runs that read their weights from a file that can fail.

use std::sync::Arc;

use tenure_runtime::graph::ops::ScatterNd;
use tenure_runtime::graph::{Error, Values};
use tenure_runtime::{Backend, Builder, Cpu, DType, Model, Options};
use tenure_tests::external::Disk;
use tenure_tests::{Named, assert_close, assert_same, run_in, tensor};

use super::{numbers, states_of};

const WIDTH: usize = 256;
const WEIGHT_BYTES: usize = 4 * WIDTH * WIDTH;

/// `own` is written at an index, and a first step replaces `cross`. A product with a weight follows each write.
fn decoder(disk: &Arc<Disk>) -> Result<Model, Error> {
    let mut b = Builder::new("decoder");
    let x = b.input("x", DType::F32, [1, WIDTH])?;
    let at = b.input("at", DType::I64, [1, 1])?;
    let is_first = b.input("is_first", DType::Bool, [1])?;
    let own = b.input("own", DType::F32, [16, WIDTH])?;
    let cross = b.input("cross", DType::F32, [16, WIDTH])?;
    let mut weights = Vec::new();
    for seed in 0..3 {
        let (_, elements) = numbers("w", &[WIDTH, WIDTH], seed);
        let elements = elements.view().slice::<f32>().unwrap().to_vec();
        weights.push(disk.weight(&mut b, "w", [WIDTH, WIDTH], elements)?);
    }

    let row = b.matmul(x, weights[0])?;
    let next_own = b.apply(ScatterNd { combine: None }, &[own, at, row])?;
    let results = b.branch(is_first, |b, is_first| {
        let next = if is_first {
            b.matmul(next_own, weights[1])?
        } else {
            cross
        };
        Ok::<_, Error>(Values::from_elem(next, 1))
    })?;
    let y = b.matmul(results[0], weights[2])?;
    b.output("next_own", next_own)?;
    b.output("next_cross", results[0])?;
    b.output("y", y)?;
    Ok(b.finish().into())
}

fn step(is_first: bool, at: i64) -> Named {
    vec![
        numbers("x", &[1, WIDTH], at as u64),
        ("at".into(), tensor(&[1, 1], &[at])),
        ("is_first".into(), tensor(&[1], &[is_first])),
    ]
}

fn assert_failed_reads_change_nothing<B: Backend>(backend: B) {
    let disk = Disk::new();
    let model = decoder(&disk).unwrap();
    let options = Options::new().state("own", "next_own");
    let options = options.state("cross", "next_cross");
    let pairs = options.rewrite.states.clone();
    let resident = model.compile(Cpu::default(), &options).unwrap();
    let streamed = model.compile(backend, &options.least_total()).unwrap();
    assert_eq!(streamed.plan().state_bytes(), 2 * 16 * 4 * WIDTH as u64);
    assert_eq!(streamed.plan().streamed_bytes(), 3 * WEIGHT_BYTES as u64);

    let mut expected = resident.session().unwrap();
    let mut session = streamed.session().unwrap();
    for (is_first, at) in [(true, 0), (false, 1), (true, 2), (false, 1)] {
        let inputs = step(is_first, at);
        let before = states_of(&session, &pairs);
        let weights = if is_first { 3 } else { 2 };
        for weight in 1..=weights {
            disk.take_count();
            disk.fail_past(weight * WEIGHT_BYTES - 1);
            run_in(&mut session, &inputs).unwrap_err();
            assert_same(&states_of(&session, &pairs), &before, "after a failure");
        }

        disk.fail_past(usize::MAX);
        let found = run_in(&mut session, &inputs).unwrap();
        let wanted = run_in(&mut expected, &inputs).unwrap();
        assert_close(&found, &wanted, 1e-4, "with streamed weights");
    }
}

#[test]
fn a_failed_read_restores_what_was_written_in_place() {
    assert_failed_reads_change_nothing(Cpu::new(1));
    assert_failed_reads_change_nothing(Cpu::new(2));
    #[cfg(feature = "wgpu")]
    if let Some(gpu) = crate::gpu::gpu() {
        assert_failed_reads_change_nothing(gpu);
    }
}
