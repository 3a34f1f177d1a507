//! What the builder keeps about the regions that it is building.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::dim::{Dim, Symbol};
use crate::graph::Region;
use crate::ids::{ValueId, Values};
use crate::requirement::Requirement;

/// A region that is being built.
#[derive(Debug, Default)]
pub(super) struct Scope {
    /// Never used again, so a value of a region that has ended is visible in no other.
    pub id: u32,
    /// How many loops and sides of branches were begun directly in it.
    pub begun: u32,
    pub region: Region,
    /// What has been checked in it, and so holds in the regions inside it too.
    pub required: HashSet<Requirement>,
    /// The tensors that have been read as dimensions in it.
    pub read: HashMap<ValueId, Vec<Dim>>,
    /// By tensor: how many of its elements are not zero, where that has been counted in it.
    pub counts: HashMap<ValueId, ValueId>,
    /// Only the region of a loop over tiles has one.
    pub prologue: Option<Prologue>,
}

impl Scope {
    /// The id of the graph's own region.
    pub const OUTERMOST: u32 = 0;
}

/// Tells a loop from the others, and stays the same when the loops around it are built again.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct LoopKey {
    /// Its turn in each region around it, outermost first.
    pub path: Vec<u32>,
    pub label: Option<Arc<str>>,
    pub ranks: Vec<usize>,
}

/// For each axis of each carried value in turn, whether an iteration changes its length.
pub(super) type Changes = Vec<bool>;

/// What the region of a loop over tiles under construction has asked of each iteration.
#[derive(Debug, Default)]
pub(super) struct Prologue {
    /// The roots of its operands.
    pub rooms: Values,
    /// The index of the first symbol that is its own.
    pub first_symbol: usize,
    pub definitions: Vec<(Symbol, Dim)>,
    /// By expression and bound, so that equal parts have equal shapes.
    pub known: HashMap<(Dim, i64), Dim>,
    pub requirements: Vec<(Arc<str>, Requirement)>,
}

impl Prologue {
    /// Whether `dim` is known when an iteration starts, and so needs no number that the region reads from data.
    pub fn can_evaluate(&self, dim: &Dim) -> bool {
        dim.is_known_before(self.first_symbol)
    }
}
