//! What a graph's caller sees of it, and how that is found by name.

use crate::constant::Data;
use crate::ids::ValueId;

/// A value that the caller reads after a run.
#[derive(Clone, Debug)]
pub struct Output {
    /// The name that the caller uses.
    pub name: String,
    /// It is defined outside any region, and may be a view, an input or a weight.
    pub value: ValueId,
}

/// A value that survives between runs.
#[derive(Clone, Debug)]
pub struct State {
    /// The value as a run finds it.
    pub before: ValueId,
    /// The value as a run leaves it.
    pub after: Output,
    /// The shape that it is laid out as a corner of, if it has room to grow in place.
    pub room: Option<Vec<i64>>,
    /// The most elements that its storage must hold.
    pub capacity: u64,
    /// What a new session has in it, in row-major order, unless that is zeros or nothing.
    pub first: Option<Data>,
}

/// The places of some ports in the order of their names, to find one in logarithmic time and without allocating.
#[derive(Debug, Default)]
pub(crate) struct NameIndex(Vec<usize>);

impl NameIndex {
    pub fn new<'g>(count: usize, name_of: impl Fn(usize) -> &'g str) -> Self {
        let mut places: Vec<usize> = (0..count).collect();
        places.sort_by_cached_key(|&place| name_of(place));
        Self(places)
    }

    /// The first place with this name. `name_of` must give what it gave to [`NameIndex::new`].
    pub fn find<'g>(&self, name: &str, name_of: impl Fn(usize) -> &'g str) -> Option<usize> {
        let first = self.0.partition_point(|&place| name_of(place) < name);
        let place = *self.0.get(first)?;
        (name_of(place) == name).then_some(place)
    }
}

#[derive(Debug, Default)]
pub(crate) struct PortsByName {
    pub inputs: NameIndex,
    pub outputs: NameIndex,
    pub states_before: NameIndex,
    pub states_after: NameIndex,
}
