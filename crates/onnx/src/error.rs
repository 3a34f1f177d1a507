//! Why a model was refused.

use std::path::PathBuf;

use crate::opset::NEWEST_OPSET;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// The model's file cannot be read.
    #[error("cannot read `{}`", path.display())]
    Io {
        path: PathBuf,
        source: std::io::Error,
    },
    /// A file changed, or could not be read, while the model was imported.
    #[error(transparent)]
    Read(#[from] tenure_graph::ReadError),
    /// The file is something else.
    #[error("this is not an ONNX model: it is {0}")]
    OtherFormat(&'static str),
    /// The bytes do not decode.
    #[error("the file is truncated, damaged or not an ONNX model: {0}")]
    Damaged(String),
    /// A text model is not UTF-8.
    #[error("a model in the text syntax must be UTF-8")]
    Encoding(#[from] std::str::Utf8Error),
    /// A text model does not parse. Lines and columns count from 1.
    #[error("line {line}, column {column}: {reason}")]
    Syntax {
        line: usize,
        column: usize,
        reason: String,
    },
    /// The model is for a later version of ONNX.
    #[error("the model uses opset {0}, and the newest that is understood is {NEWEST_OPSET}")]
    Opset(i64),
    /// All unknown operators of a model in which at least one cannot even be planned.
    #[error("unknown operators: {} (the model could be planned if it gave the shapes of their results)", .0.join(", "))]
    UnknownOperators(Vec<String>),
    /// A node is wrong, or asks for something that is not handled.
    #[error("node `{node}`: {op}: {reason}")]
    Node {
        node: String,
        op: String,
        reason: String,
    },
    /// A tensor is wrong, missing, or of a kind that is not handled.
    #[error("tensor `{name}`: {reason}")]
    Tensor { name: String, reason: String },
    /// A weight's data lies in a file that cannot or may not be read.
    #[error("tensor `{tensor}`: its data file `{location}` {reason}")]
    External {
        tensor: String,
        location: String,
        reason: String,
    },
    /// The model is past one of the [limits](crate::limits).
    #[error("the model is past a limit: more than {limit} {what}")]
    Limit { what: &'static str, limit: usize },
    /// The nodes do not fit together.
    #[error(transparent)]
    Graph(#[from] tenure_graph::Error),
}

impl Error {
    pub(crate) fn tensor(name: &str, reason: impl ToString) -> Self {
        Self::Tensor {
            name: name.into(),
            reason: reason.to_string(),
        }
    }

    /// Refuses a `count` above `limit`. `what` completes "more than `limit` ...".
    pub(crate) fn unless_within(
        count: usize,
        limit: usize,
        what: &'static str,
    ) -> Result<(), Self> {
        if count <= limit {
            Ok(())
        } else {
            Err(Self::Limit { what, limit })
        }
    }
}
