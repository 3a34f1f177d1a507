//! The inputs of a model.

use tenure_graph::{Builder, ValueId};

use super::leaves;
use crate::Result;
use crate::syntax::{Declaration, Declared, Length};

/// Adds an input. An axis whose name is a placeholder is taken as one without a name.
pub(super) fn input(b: &mut Builder, input: &Declaration<'_>) -> Result<ValueId> {
    let tensor = match &input.declared {
        Declared::Tensor {
            element,
            shape: Some(stated),
        } => {
            let mut shape = stated.clone();
            for (axis, length) in shape.iter_mut().enumerate() {
                if let Length::Named(name) = *length
                    && is_placeholder(name)
                {
                    b.symbol_in_family(&leaves::axis_name(input.name, axis), name);
                    *length = Length::Unknown;
                }
            }
            leaves::stated_type(
                b,
                input.name,
                &Declared::Tensor {
                    element: *element,
                    shape: Some(shape),
                },
            )?
        }
        other => leaves::stated_type(b, input.name, other)?,
    };
    Ok(b.input(input.name, tensor.dtype, tensor.shape)?)
}

/// Whether exporters write `name` for any length that they do not know, and not for one in particular.
fn is_placeholder(name: &str) -> bool {
    const WORDS: [&str; 6] = ["none", "null", "unk", "unknown", "dynamic", "any"];
    let name = name.trim();
    !name.chars().any(char::is_alphanumeric)
        || name.parse::<i64>().is_ok_and(|number| number < 0)
        || WORDS.iter().any(|word| word.eq_ignore_ascii_case(name))
}
