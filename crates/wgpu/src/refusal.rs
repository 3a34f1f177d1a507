//! Why there is no kernel for a node.

use tenure_backend::Error;
use tenure_graph::{DType, Dim, Node};
use tenure_plan::Size;

use crate::limits::{MAX_BINDINGS, MAX_ELEMENTS};

/// Each message continues one that names the back end and the node.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("it has no kernel for this operator")]
    Operator,
    #[error("it has no kernel that both convolves and pools")]
    ConvWithPool,
    #[error("it has no kernel for filters of integers")]
    IntegerFilters,
    #[error("WGSL cannot compute with f64")]
    F64,
    #[error("{0} values stay on the host")]
    HostOnly(DType),
    #[error("the size of `{value}` is known only at run time")]
    RunTimeSize { value: String },
    #[error("`{value}` is packed for another back end")]
    ForeignPacking { value: String },
    #[error("`{value}` may have more elements than the limit of {MAX_ELEMENTS}")]
    TooManyElements { value: String },
    #[error("it needs {needed} storage buffers, and a kernel can bind {MAX_BINDINGS}")]
    TooManyBindings { needed: usize },
    #[error("it binds {}, but the limit is {}", Size(*bytes), Size(*limit))]
    BindingTooLarge { bytes: u64, limit: u64 },
    #[error("a head must have a fixed width from 1 to {limit}, not {width}")]
    HeadWidth { width: Dim, limit: i64 },
    #[error("it ranks at most {limit} elements of a row, not {count}")]
    TopKTooLong { count: Dim, limit: i64 },
}

impl Refusal {
    /// The error of a plan that has `node`.
    pub fn at(self, node: Node<'_>) -> Error {
        Error::unsupported("wgpu", node, self.to_string())
    }
}
