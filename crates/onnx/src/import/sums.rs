//! The axes of outputs that the file names as sums.

use tenure_graph::{Builder, ValueId};

use crate::syntax::{Declaration, Declared, Length};

/// Tells the builder what the graph computes for each such axis of `output`.
pub(super) fn note(b: &mut Builder, output: &Declaration<'_>, value: ValueId) {
    let Declared::Tensor {
        shape: Some(stated),
        ..
    } = &output.declared
    else {
        return;
    };
    for (stated, computed) in stated.iter().zip(b.value(value).shape()) {
        if let Length::Named(name) = *stated
            && name.contains('+')
        {
            b.note_output_sum(name, computed);
        }
    }
}
