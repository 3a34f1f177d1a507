//! A value on its way into the graph.

use crate::dim::Dim;
use crate::error::Error;
use crate::ids::{Origin, ValueId};
use crate::types::{AxisOrder, Layout, MAX_RANK, TensorType};

/// All that will be recorded of a value.
pub(super) struct Draft {
    pub name: String,
    pub tensor: TensorType,
    pub layout: Layout,
    pub origin: Origin,
    /// Its root, unless it owns its bytes.
    pub view_of: Option<ValueId>,
    pub constant: bool,
    pub counted: bool,
    pub contents: Option<Vec<Dim>>,
}

impl Draft {
    /// A row-major value that owns its bytes.
    pub fn owner(name: impl Into<String>, tensor: TensorType, origin: Origin) -> Self {
        let unplaceable = !tensor.is_placeable();
        let may_have_elements = tensor.shape.iter().all(|dim| dim.upper_bound() > 0);
        Self {
            name: name.into(),
            layout: Layout::dense(&tensor.shape, AxisOrder::RowMajor),
            tensor,
            origin,
            view_of: None,
            constant: false,
            counted: origin.is_made_by_run() && unplaceable && may_have_elements,
            contents: None,
        }
    }

    /// Fails if no tensor can have this shape and layout.
    pub fn check(&self) -> Result<(), Error> {
        let Self {
            name,
            tensor,
            layout,
            ..
        } = self;
        let refuse = |reason: &str| Err(Error::tensor(name, tensor, reason));
        if tensor.rank() > MAX_RANK {
            return refuse(&format!("it has more than {MAX_RANK} axes"));
        }
        if tensor.shape.iter().any(|dim| dim.upper_bound() < 0) {
            return refuse("a dimension is negative");
        }
        if !tensor.shape.iter().all(Dim::is_valid) {
            return refuse("a dimension overflows, divides by zero or is too complex");
        }

        let bytes = tensor.elements() * tensor.dtype.bytes();
        if !bytes.is_valid()
            || !layout.offset.is_valid()
            || !layout.strides.iter().all(Dim::is_valid)
        {
            return refuse("its size in bytes does not fit in 64 bits");
        }
        Ok(())
    }
}
