//! Memory for the outputs that a plan leaves to its caller.

use std::collections::HashMap;

use tenure_runtime::plan::Home;
use tenure_runtime::{CheckedPlan, Error, OutputBuffer, Outputs, Tensor, TensorView};

/// A buffer for each output that lies outside the arena, by name.
pub(crate) struct OutsideBuffers(HashMap<String, Tensor>);

impl OutsideBuffers {
    pub fn new(plan: &CheckedPlan) -> Result<Self, Error> {
        let mut buffers = HashMap::new();
        for output in plan.graph.outputs() {
            if let Home::Output(_) = plan.homes[output.value.index()] {
                let buffer = Tensor::with_room_for(plan.graph.value(output.value))?;
                buffers.insert(output.name.to_string(), buffer);
            }
        }
        Ok(Self(buffers))
    }

    /// What `Session::run_into` takes.
    pub fn lend(&mut self) -> Vec<(&str, OutputBuffer<'_>)> {
        let buffers = self.0.iter_mut();
        buffers
            .map(|(name, buffer)| (name.as_str(), buffer.as_buffer()))
            .collect()
    }

    /// An output of the run that these were lent to, wherever it was written.
    pub fn output<'a>(
        &'a self,
        outputs: &'a Outputs<'_>,
        name: &str,
    ) -> Result<TensorView<'a>, Error> {
        match self.0.get(name) {
            Some(buffer) => Ok(buffer.view().start(outputs.shape(name)?)),
            None => outputs.get(name),
        }
    }
}
