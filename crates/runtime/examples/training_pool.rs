//! Drives the tensor pool without a plan, as a training loop would: fits `y = w * x` by gradient descent.
//!
//! The seed of the backward pass is the pool's shared ones, and a gradient that a sum passes through unchanged is
//! an alias. The arithmetic here stands in for a framework's own kernels.

use std::error::Error;
use std::sync::Arc;

use tenure_runtime::backend::TensorPool;
use tenure_runtime::graph::ops::Opaque;
use tenure_runtime::graph::{TensorType, ValueId};
use tenure_runtime::{Builder, Cpu, DType};

type Pool<'m> = TensorPool<'m, Cpu>;
type Outcome<T> = Result<T, Box<dyn Error>>;

fn read(pool: &Pool<'_>, value: ValueId) -> Outcome<[f32; 4]> {
    let (elements, _) = pool.host_bytes(pool.lookup(value)?)?.as_chunks();
    Ok(std::array::from_fn(|index| {
        f32::from_le_bytes(elements[index])
    }))
}

/// Writes `element(index)` to each element of `value`, which gets its storage the first time.
fn write(pool: &mut Pool<'_>, value: ValueId, element: impl Fn(usize) -> f32) -> Outcome<()> {
    let tensor = pool.materialise(value)?;
    Ok(pool.write(
        tensor,
        [0, 1, 2, 3]
            .map(|index| element(index).to_le_bytes())
            .as_flattened(),
    )?)
}

fn main() -> Outcome<()> {
    let vector = TensorType::new(DType::F32, [4]);
    let mut b = Builder::new("fit");
    let x = b.input("x", DType::F32, [4])?;
    let y = b.input("y", DType::F32, [4])?;
    let w = b.input("w", DType::F32, [4])?;
    let seed = b.input("seed", DType::F32, [4])?;
    let mut op =
        |name, operands: &[ValueId]| b.apply(Opaque::new(name, [vector.clone()]), operands);
    let error = op("Error", &[w, x, y])?;
    let error_gradient = op("HalfSquareGradient", &[seed, error])?;
    let product_gradient = op("SubGradient", &[error_gradient])?;

    let mut xs = [1.0_f32, 2.0, -1.0, 1.5];
    let mut ys = [2.0_f32, 6.0, -4.0, 7.5];
    let mut pool = Pool::new(Arc::new(b.finish()), Cpu::default());
    pool.bind_slice(x, &mut xs)?;
    pool.bind_slice(y, &mut ys)?;
    let ones = pool.ones(&vector)?;
    pool.assign(seed, ones)?;
    pool.materialise_leaves()?;
    pool.queue_fill(pool.lookup(w)?, 0.5)?;
    pool.flush_fills()?;
    pool.materialise(error_gradient)?;
    pool.alias(product_gradient, error_gradient)?;

    for _ in 0..60 {
        let weights = read(&pool, w)?;
        let inputs = read(&pool, x)?;
        let targets = read(&pool, y)?;
        write(&mut pool, error, |at| {
            weights[at] * inputs[at] - targets[at]
        })?;
        let seeds = read(&pool, seed)?;
        let errors = read(&pool, error)?;
        write(&mut pool, error_gradient, |at| seeds[at] * errors[at])?;
        let gradients = read(&pool, product_gradient)?;
        write(&mut pool, w, |at| {
            weights[at] - 0.2 * gradients[at] * inputs[at]
        })?;
    }
    println!(
        "w = {:.2?}, from {} tensors in {} bytes",
        read(&pool, w)?,
        pool.tensor_count(),
        pool.allocated_bytes()
    );
    Ok(())
}
