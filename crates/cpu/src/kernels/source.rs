//! Tensors made from dimensions alone.

use tenure_graph::ops::{Dims, Iota};

use super::Kernel;
use crate::Outcome;
use crate::call::{Call, evaluate};
use crate::tensor::elements_mut;

impl Kernel for Dims {
    fn run(&self, call: Call<'_>) -> Outcome {
        for (out, dim) in elements_mut(call.result.bytes).iter_mut().zip(&self.0) {
            *out = evaluate(dim, call.symbols)?;
        }
        Ok(())
    }
}

impl Kernel for Iota {
    fn run(&self, call: Call<'_>) -> Outcome {
        elements_mut(call.result.bytes)
            .iter_mut()
            .zip(0_i64..)
            .for_each(|(out, index)| *out = index);
        Ok(())
    }
}
