//! Relations between dimensions that a graph implies but that only a run can confirm.

use std::fmt;

use crate::Dim;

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
    /// The left side.
    pub left: Dim,
    /// How the sides relate.
    pub relation: Relation,
    /// The right side.
    pub right: Dim,
}

impl Requirement {
    /// Whether it holds, if that does not depend on the symbols.
    pub fn verdict(&self) -> Option<bool> {
        let (left, right) = (&self.left, &self.right);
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

    /// Whether it holds for these values of the symbols.
    pub fn holds(&self, symbols: &[i64]) -> bool {
        let sides = self.left.eval(symbols).zip(self.right.eval(symbols));
        sides.is_some_and(|(left, right)| match self.relation {
            Relation::Equal => left == right,
            Relation::AtMost => left <= right,
            Relation::BroadcastsTo => left == 1 || left == right,
        })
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
