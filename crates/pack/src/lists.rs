//! Many short lists in one allocation.

use std::ops::Index;

/// A list of lists that grows only at its end.
#[derive(Clone, Debug)]
pub(crate) struct Lists<T> {
    starts: Vec<usize>,
    values: Vec<T>,
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Self {
            starts: vec![0],
            values: Vec::new(),
        }
    }
}

impl<T> Lists<T> {
    pub fn push(&mut self, list: impl IntoIterator<Item = T>) {
        self.values.extend(list);
        self.starts.push(self.values.len());
    }

    /// Where a list begins among [`values`](Self::values). One past the last list gives their end.
    pub fn start(&self, list: usize) -> usize {
        self.starts[list]
    }

    /// Every list's values, end to end.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// Lists of the same lengths as these, filled with `values` in order.
    pub fn with_values<U>(&self, values: Vec<U>) -> Lists<U> {
        assert_eq!(values.len(), self.values.len());
        Lists {
            starts: self.starts.clone(),
            values,
        }
    }
}

impl<T: Copy + Default> Lists<T> {
    /// Sorts `(list, value)` pairs into `count` lists, each in the order given.
    pub fn grouped(count: usize, pairs: impl Iterator<Item = (usize, T)> + Clone) -> Self {
        let mut starts = vec![0; count + 1];
        for (list, _) in pairs.clone() {
            starts[list + 1] += 1;
        }
        for list in 0..count {
            starts[list + 1] += starts[list];
        }

        let mut values = vec![T::default(); starts[count]];
        let mut next = starts.clone();
        for (list, value) in pairs {
            values[next[list]] = value;
            next[list] += 1;
        }
        Self { starts, values }
    }
}

impl<T> Index<usize> for Lists<T> {
    type Output = [T];

    fn index(&self, list: usize) -> &[T] {
        &self.values[self.starts[list]..self.starts[list + 1]]
    }
}

impl<T, L: IntoIterator<Item = T>> FromIterator<L> for Lists<T> {
    fn from_iter<I: IntoIterator<Item = L>>(lists: I) -> Self {
        let mut all = Self::default();
        for list in lists {
            all.push(list);
        }
        all
    }
}
