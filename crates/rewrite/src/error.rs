//! Why a graph could not be rewritten.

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
    /// The operators do not accept the given dimensions.
    #[error(transparent)]
    Graph(#[from] tenure_graph::Error),
}

impl Error {
    /// The error for a `name` that is not among `known`. It lists the first few of those, those that look most like `name` first.
    pub fn unknown<'a>(
        kind: &'static str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Self {
        const SHOWN: usize = 8;
        let mut known: Vec<_> = known.collect();
        let shared = |other: &str| {
            name.bytes()
                .zip(other.bytes())
                .take_while(|(a, b)| a == b)
                .count()
        };
        known.sort_by_key(|other| std::cmp::Reverse((other.contains(name), shared(other))));
        let mut listed: Vec<_> = known
            .iter()
            .take(SHOWN)
            .map(|name| format!("`{name}`"))
            .collect();
        listed.extend((known.len() > SHOWN).then(|| format!("and {} more", known.len() - SHOWN)));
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
