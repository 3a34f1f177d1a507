//! Sets of bytes.

/// A half-open range of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Extent {
    pub start: u64,
    pub end: u64,
}

/// Sorted extents that neither overlap nor touch.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extents(pub Vec<Extent>);

impl Extents {
    pub fn insert(&mut self, new: Extent) {
        match self.0.last_mut() {
            Some(last) if last.end < new.start => self.0.push(new),
            Some(last) if last.start <= new.start => last.end = last.end.max(new.end),
            _ => self.insert_within(new),
        }
    }

    fn insert_within(&mut self, new: Extent) {
        let first = self.0.partition_point(|extent| extent.end < new.start);
        let touched = self.0[first..]
            .iter()
            .take_while(|extent| extent.start <= new.end)
            .count();
        if touched == 0 {
            self.0.insert(first, new);
            return;
        }
        let old = self.0[first];
        self.0[first] = Extent {
            start: old.start.min(new.start),
            end: self.0[first + touched - 1].end.max(new.end),
        };
        self.0.drain(first + 1..first + touched);
    }
}
