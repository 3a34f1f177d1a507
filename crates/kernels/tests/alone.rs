//! The crate as a program without a graph uses it. `tenure-cpu` tests each method against a plain one.

use std::thread;

use tenure_kernels::{Arguments, Buffers, DType, Epilogue, Error, Gather, Kernel, MatMul};
use tenure_kernels::{OneThread, Output, Team, Tensor, Threads};

/// Starts three threads for each job.
#[derive(Debug)]
struct Scoped;

impl Threads for Scoped {
    fn count(&self) -> usize {
        3
    }

    fn run(&self, job: &(dyn Fn() -> Result<(), Error> + Sync)) -> Result<(), Error> {
        thread::scope(|scope| {
            let handles = [scope.spawn(job), scope.spawn(job), scope.spawn(job)];
            for handle in handles {
                handle.join().unwrap()?;
            }
            Ok(())
        })
    }
}

#[test]
fn one_method_serves_every_size_within_its_bounds_in_its_own_scratch() {
    const DEPTH: usize = 70;
    const COLUMNS: usize = 50;
    let method = MatMul {
        packed: false,
        epilogue: Epilogue::NONE,
        buffers: Buffers::for_product(100, DEPTH, COLUMNS),
    };
    let right: Vec<f32> = (0..DEPTH * COLUMNS).map(|at| (at % 5) as f32).collect();

    for threads in [&OneThread as &dyn Threads, &Scoped] {
        for rows in [1, 3, 4, 100] {
            // Stored by columns, so that its rows go through the scratch.
            let left: Vec<f32> = (0..DEPTH * rows).map(|at| (at % 7) as f32).collect();
            let mut result = vec![f32::NAN; rows * COLUMNS];
            let mut scratch = vec![0xFF; method.scratch().bytes(threads.count()) + 1];
            let outcome = method.run(Arguments {
                operands: &[
                    Tensor::new(
                        DType::F32,
                        bytemuck::cast_slice(&left),
                        &[rows, DEPTH],
                        &[1, rows as isize],
                    ),
                    Tensor::new(
                        DType::F32,
                        bytemuck::cast_slice(&right),
                        &[DEPTH, COLUMNS],
                        &[COLUMNS as isize, 1],
                    ),
                ],
                result: Output {
                    dtype: DType::F32,
                    shape: &[rows, COLUMNS],
                    strides: &[COLUMNS as isize, 1],
                    bytes: bytemuck::cast_slice_mut(&mut result),
                },
                team: Team::new(threads, &mut scratch[1..]),
            });
            assert_eq!(outcome, Ok(()));

            for (at, &found) in result.iter().enumerate() {
                let term = |k| left[k * rows + at / COLUMNS] * right[k * COLUMNS + at % COLUMNS];
                assert_eq!(found, (0..DEPTH).map(term).sum::<f32>());
            }
        }
    }
}

#[test]
fn an_index_out_of_range_is_an_error() {
    let outcome = Gather { axis: 0 }.run(Arguments {
        operands: &[
            Tensor::new(DType::U8, &[10, 20], &[2], &[1]),
            Tensor::new(DType::U8, &[2], &[1], &[1]),
        ],
        result: Output {
            dtype: DType::U8,
            shape: &[1],
            strides: &[1],
            bytes: &mut [0],
        },
        team: Team::new(&OneThread, &mut []),
    });
    assert_eq!(
        outcome,
        Err(Error::IndexOutOfRange {
            index: 2,
            length: 2
        })
    );
}
