//! Why a model was refused.

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// The file changed, or could not be read.
    #[error(transparent)]
    Read(#[from] tenure_graph::ReadError),
    /// The file lacks the format's identifier.
    #[error("this is not a TensorFlow Lite model: it does not start with the identifier TFL3")]
    OtherFormat,
    /// The bytes do not decode.
    #[error("the TensorFlow Lite model is truncated or damaged: {0}")]
    Damaged(String),
    /// Every operator of the model that is not read.
    #[error("unknown operators: {}", .0.join(", "))]
    UnknownOperators(Vec<String>),
    /// An operator is wrong, or asks for something that is not handled.
    #[error("operator {index} ({op}): {reason}")]
    Operator {
        index: usize,
        op: String,
        reason: String,
    },
    /// A tensor is wrong, or of a kind that is not handled.
    #[error("tensor `{name}`: {reason}")]
    Tensor { name: String, reason: String },
    /// The builder refused a node.
    #[error(transparent)]
    Graph(#[from] tenure_graph::Error),
}

impl From<flatbuffers::InvalidFlatbuffer> for Error {
    fn from(error: flatbuffers::InvalidFlatbuffer) -> Self {
        Self::Damaged(error.to_string().trim_end().to_lowercase())
    }
}
