//! Inputs that a run may leave out.

use super::base::Builder;
use crate::constant::{Constant, Data};
use crate::error::Error;
use crate::graph::Graph;
use crate::ids::{Origin, ValueId};

/// What an input is in a run that leaves it out.
#[derive(Clone, Debug)]
pub struct InputDefault {
    /// The name of the input.
    pub input: String,
    /// It has the input's rank. A run checks the lengths, as it would the caller's.
    pub shape: Vec<usize>,
    /// Row-major elements of the input's type, in memory.
    pub data: Data,
}

impl Builder {
    /// Makes `input` optional: runs that leave it out take the elements of `weight`.
    pub fn default_to(&mut self, input: ValueId, weight: ValueId) -> Result<(), Error> {
        let input = self.visible(input)?;
        let weight = self.visible(weight)?;
        let is_alike = input.dtype() == weight.dtype() && input.rank() == weight.rank();
        if input.origin() == Origin::Input
            && is_alike
            && let Some(Constant::Bytes(data)) = weight.weight()
            && let Some(shape) = weight.tensor_type().fixed_shape()
        {
            let default = InputDefault {
                input: input.name().into(),
                shape: shape.to_vec(),
                data: Data::new(data.to_vec()?),
            };
            self.graph.defaults.push(default);
            return Ok(());
        }
        let reason = "its default must be a weight of numbers or bools, of its own type and rank";
        Err(Error::tensor(input.name(), &input.tensor_type(), reason))
    }

    /// Takes over the defaults of a graph that is being built again with the same inputs.
    pub fn keep_defaults(&mut self, old: &Graph) {
        self.graph.defaults.clone_from(&old.defaults);
    }
}

impl Graph {
    /// The default of the input called `name`, if it is optional.
    pub fn default_of(&self, name: &str) -> Option<&InputDefault> {
        self.defaults.iter().find(|default| default.input == name)
    }
}
