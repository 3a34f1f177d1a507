//! The inputs and outputs of an export.

use tenure_graph::{DType, Value, ValueId};
use tenure_plan::{Home, Plan};

use crate::Error;

/// An input or an output. Its identifiers come from its position, and its name appears only as a string.
pub struct Port {
    /// Such as `input_0`.
    pub identifier: String,
    pub name: String,
    pub value: ValueId,
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// The arena and the offset, for an input that the plan puts there.
    pub in_arena: Option<(usize, u64)>,
}

pub struct Ports {
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
}

impl Ports {
    pub fn of(plan: &Plan) -> Result<Self, Error> {
        let mut inputs = Vec::new();
        for (index, value) in plan.graph.inputs().enumerate() {
            let mut port = Port::new(format!("input_{index}"), value.name(), value)?;
            if let Home::Arena(id) = plan.homes[value.id().index()] {
                let buffer = &plan.buffers[id.index()];
                port.in_arena = Some((buffer.arena, buffer.offset));
            }
            inputs.push(port);
        }
        let mut outputs = Vec::new();
        for (index, output) in plan.graph.outputs().iter().enumerate() {
            outputs.push(Port::new(
                format!("output_{index}"),
                &output.name,
                plan.graph.value(output.value),
            )?);
        }
        Ok(Self { inputs, outputs })
    }

    pub fn all(&self) -> impl Iterator<Item = &Port> {
        self.inputs.iter().chain(&self.outputs)
    }
}

impl Port {
    fn new(identifier: String, name: &str, value: Value<'_>) -> Result<Self, Error> {
        Ok(Self {
            identifier,
            name: name.into(),
            value: value.id(),
            dtype: value.dtype(),
            shape: fixed_shape(name, value)?,
            in_arena: None,
        })
    }

    /// The prefix of its constants.
    pub fn capitals(&self) -> String {
        self.identifier.to_ascii_uppercase()
    }

    pub fn elements(&self) -> u64 {
        self.shape.iter().product::<usize>() as u64
    }

    pub fn bytes(&self) -> u64 {
        self.elements() * self.dtype.bytes() as u64
    }

    /// Its type and shape, in which nothing is the model's own text.
    pub fn description(&self) -> String {
        format!("{}{:?}", self.dtype, self.shape)
    }

    /// The array that holds it in Rust. What `core` has no type for is an unsigned integer of its width.
    pub fn rust_type(&self) -> String {
        let element = match self.dtype {
            DType::F16 | DType::BF16 => DType::U16,
            DType::Bool | DType::U4 => DType::U8,
            DType::I4 => DType::I8,
            other => other,
        };
        format!("[{element}; {}]", self.elements())
    }
}

/// The shape of an input, an output or a state.
pub fn fixed_shape(name: &str, value: Value<'_>) -> Result<Vec<usize>, Error> {
    let tensor = value.tensor_type();
    match tensor.fixed_shape() {
        Some(shape) if tensor.dtype.is_plain() => Ok(shape.to_vec()),
        _ => Err(Error::Varying {
            name: name.into(),
            tensor: tensor.to_string(),
        }),
    }
}
