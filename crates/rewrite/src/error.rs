//! Why a graph could not be rewritten.

use std::cmp::Reverse;

use crate::take::TakeError;

/// Why a graph could not be rewritten.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// An option names something that the graph does not have.
    #[error("the model has no {kind} `{name}`; {hint}")]
    Unknown {
        kind: &'static str,
        name: String,
        hint: String,
    },
    /// Options contradict each other, or are out of range.
    #[error("{0}")]
    Options(String),
    /// An output cannot be taken as `text` says.
    #[error("cannot take `{text}`: {cause}")]
    Take { text: String, cause: TakeError },
    /// The model cannot run with a length that an option fixes.
    #[error(transparent)]
    Unmet(#[from] tenure_graph::Unmet),
    /// The operators do not accept the given dimensions.
    #[error(transparent)]
    Graph(#[from] tenure_graph::Error),
}

impl Error {
    pub(crate) fn take(text: &str, cause: TakeError) -> Self {
        Self::Take {
            text: text.into(),
            cause,
        }
    }

    /// The error for a `name` that is not among `known`. It lists a few of those, beginning with
    /// the ones that look most like `name`.
    pub fn unknown<'a>(
        kind: &'static str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Self {
        const SHOWN: usize = 8;
        let mut known: Vec<_> = known.collect();
        known.sort_by_key(|other| Reverse((other.contains(name), common_prefix(name, other))));

        let mut listed = Vec::new();
        for other in known.iter().take(SHOWN) {
            listed.push(format!("`{other}`"));
        }
        if known.len() > SHOWN {
            listed.push(format!("and {} more", known.len() - SHOWN));
        }
        let hint = if listed.is_empty() {
            "it has none".into()
        } else {
            format!("it has {}", listed.join(", "))
        };
        Self::Unknown {
            kind,
            name: name.into(),
            hint,
        }
    }
}

/// How many bytes the two begin with alike.
fn common_prefix(a: &str, b: &str) -> usize {
    a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count()
}
