//! The inputs of a model.

use tenure_graph::{Builder, ValueId};

use crate::syntax::{Declaration, Declared, Length};
use crate::{Result, leaves};

/// Adds an input. An axis whose name is a placeholder is taken as one without a name.
pub(super) fn input(b: &mut Builder, input: &Declaration<'_>) -> Result<ValueId> {
    let tensor = if let Declared::Tensor {
        element,
        shape: Some(stated),
    } = &input.declared
    {
        let shape = Some(without_placeholders(b, input.name, stated));
        let declared = Declared::Tensor {
            element: *element,
            shape,
        };
        leaves::stated_type(b, input.name, &declared)?
    } else {
        leaves::stated_type(b, input.name, &input.declared)?
    };
    Ok(b.input(input.name, tensor.dtype, tensor.shape)?)
}

/// Each axis with a placeholder gets a symbol of its own, which still answers to the placeholder.
fn without_placeholders<'a>(
    b: &mut Builder,
    input: &str,
    stated: &[Length<'a>],
) -> Vec<Length<'a>> {
    let mut shape = stated.to_vec();
    for (axis, length) in shape.iter_mut().enumerate() {
        if let Length::Named(name) = *length
            && is_placeholder(name)
        {
            b.symbol_in_family(&leaves::axis_name(input, axis), name);
            *length = Length::Unknown;
        }
    }
    shape
}

/// Whether exporters write `name` for any length that they do not know, and not for one in particular.
fn is_placeholder(name: &str) -> bool {
    const WORDS: [&str; 6] = ["none", "null", "unk", "unknown", "dynamic", "any"];
    let name = name.trim();
    !name.chars().any(char::is_alphanumeric)
        || name.parse::<i64>().is_ok_and(|number| number < 0)
        || WORDS.iter().any(|word| word.eq_ignore_ascii_case(name))
}
