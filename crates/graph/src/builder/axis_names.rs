//! The names that a model's file gives to the axes of its outputs.

use super::base::Builder;
use crate::graph::Graph;

/// An axis of an output that has a name of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AxisName {
    /// Several axes may have one name.
    pub name: String,
    /// A place in [`Graph::outputs`].
    pub output: usize,
    /// It is less than that output's rank.
    pub axis: usize,
}

impl Builder {
    /// Lets options call an axis of the latest [output](Builder::output) `name`, if data decides its length. Any
    /// other length is bounded through the inputs.
    pub fn name_output_axis(&mut self, axis: usize, name: &str) {
        let Some(output) = self.graph.outputs.len().checked_sub(1) else {
            return;
        };
        let value = self.value(self.graph.outputs[output].value);
        if axis < value.rank() && value.dim(axis).is_run_time() {
            self.graph.axis_names.push(AxisName {
                name: name.into(),
                output,
                axis,
            });
        }
    }
}

impl Graph {
    /// What [`Builder::name_output_axis`] recorded. A rewrite does not carry it over.
    pub fn axis_names(&self) -> &[AxisName] {
        &self.axis_names
    }

    /// What options call an axis of the output at this place: by its own name, or else `OUTPUT:AXIS`.
    pub fn output_axis_name(&self, output: usize, axis: usize) -> String {
        let mut names = self.axis_names.iter();
        match names.find(|named| named.output == output && named.axis == axis) {
            Some(named) => named.name.clone(),
            None => format!("{}:{axis}", self.outputs[output].name),
        }
    }
}
