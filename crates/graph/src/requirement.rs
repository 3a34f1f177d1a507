//! Relations between dimensions that a graph implies but that only a run can confirm.

use std::fmt;

use crate::dim::Dim;

/// How the two sides of a [`Requirement`] must relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    /// They are equal.
    Equal,
    /// The left is at most the right.
    AtMost,
    /// The left is 1 or equals the right.
    BroadcastsTo,
}

/// A relation that must hold between two dimensions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    /// The dimension that a message names first, as the one at fault.
    pub left: Dim,
    /// How the sides relate.
    pub relation: Relation,
    /// What the left side is held against.
    pub right: Dim,
}

impl Requirement {
    pub(crate) fn new(left: Dim, relation: Relation, right: Dim) -> Self {
        Self {
            left,
            relation,
            right,
        }
    }

    /// Whether it holds, if that does not depend on the symbols.
    pub fn verdict(&self) -> Option<bool> {
        let Self { left, right, .. } = self;
        let holds = match self.relation {
            _ if left == right => return Some(left.is_valid()),
            Relation::Equal => left.equals(right),
            Relation::AtMost => Dim::ONE - right.less(left),
            Relation::BroadcastsTo => left.equals(1).maximum(left.equals(right)),
        };
        if holds.is_valid() {
            holds.as_const().map(|holds| holds != 0)
        } else {
            Some(false)
        }
    }

    /// Whether it holds for these values of the symbols. It does not if a side overflows or divides by zero.
    pub fn holds(&self, symbols: &[i64]) -> bool {
        let Some(left) = self.left.eval(symbols) else {
            return false;
        };
        let Some(right) = self.right.eval(symbols) else {
            return false;
        };
        match self.relation {
            Relation::Equal => left == right,
            Relation::AtMost => left <= right,
            Relation::BroadcastsTo => left == 1 || left == right,
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let relation = match self.relation {
            Relation::Equal => "must equal",
            Relation::AtMost => "must be at most",
            Relation::BroadcastsTo => "must be 1 or equal",
        };
        write!(f, "{} {relation} {}", self.left, self.right)
    }
}
