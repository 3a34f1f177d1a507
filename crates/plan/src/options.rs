//! What the caller asks of a plan.

use std::fmt;
use std::str::FromStr;

use tenure_pack::Effort;

use crate::{Ownership, ParseError};

macro_rules! choices {
    ($(#[$doc:meta])* $name:ident, $expected:literal { $($(#[$each:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $name {
            $($(#[$each])* $variant,)*
        }

        impl $name {
            /// Every choice.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $text,)*
                })
            }
        }

        impl FromStr for $name {
            type Err = ParseError;

            fn from_str(text: &str) -> Result<Self, ParseError> {
                match text.trim().to_ascii_lowercase().as_str() {
                    $($text => Ok(Self::$variant),)*
                    _ => Err(ParseError { text: text.into(), expected: $expected }),
                }
            }
        }
    };
}

choices! {
    /// When one buffer may take the bytes of another.
    Reuse, "one of auto, none, guarded, waves and tight" {
        /// `Guarded` while that is cheap, as [`AutoReuse`] says; else `Waves` if that is free; else `Tight`.
        #[default]
        Auto = "auto",
        /// Never, and nothing runs in place. For finding faults.
        None = "none",
        /// When all that touches the old is an ancestor of the first command of the new. The plan is then
        /// right in any order that respects data dependencies, and needs no extra barrier.
        Guarded = "guarded",
        /// When all that touches the old is in an earlier wave. It needs no extra barrier.
        Waves = "waves",
        /// As soon as the old is dead. The smallest arena.
        Tight = "tight",
    }
}

choices! {
    /// The order of commands.
    Order, "one of auto, source, memory and barriers" {
        /// The lowest peak, then the fewest barriers that keep it. Never a larger arena than `Source`.
        #[default]
        Auto = "auto",
        /// As the graph lists its nodes.
        Source = "source",
        /// The lowest peak.
        Memory = "memory",
        /// The fewest waves.
        Barriers = "barriers",
    }
}

/// What [`Reuse::Auto`] will pay for the guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AutoReuse {
    /// The largest tight arena for which it tries.
    pub max_tight_bytes: u64,
    /// The guarded arena may be this many times the tight one...
    pub factor: u64,
    /// ...plus this many bytes.
    pub slack_bytes: u64,
}

impl Default for AutoReuse {
    fn default() -> Self {
        Self {
            max_tight_bytes: 16 << 20,
            factor: 2,
            slack_bytes: 8 << 20,
        }
    }
}

/// How to plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// When bytes may be reused.
    pub reuse: Reuse,
    /// The thresholds of [`Reuse::Auto`].
    pub auto: AutoReuse,
    /// The order of commands.
    pub order: Order,
    /// Which of the caller's tensors lie in the arena.
    pub ownership: Ownership,
    /// The most that arenas and state may take. Counted values get what is left.
    pub budget: Option<u64>,
    /// The most that arenas, state and resident weights may take. Counted values are not among them.
    pub total_budget: Option<u64>,
    /// How long the packer searches for each layout. It searches longer to meet a budget.
    pub effort: Effort,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            reuse: Reuse::default(),
            auto: AutoReuse::default(),
            order: Order::default(),
            ownership: Ownership::default(),
            budget: None,
            total_budget: None,
            effort: Effort::QUICK,
        }
    }
}
