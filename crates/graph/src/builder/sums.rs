//! Sums of the lengths of inputs.

use super::base::Builder;
use crate::dim::{Dim, SumLimit, Symbol};

impl Builder {
    /// As [`Builder::bounded_symbol`], for a length that also shares each of `sums` with the others that list it.
    pub fn summed_symbol(&mut self, name: &str, limit: i64, sums: &[SumLimit]) -> Dim {
        if !self.input_symbols.contains_key(name) {
            let symbol = Symbol::in_sums(self.graph.symbols.len(), name.into(), limit, sums);
            self.graph.symbols.push(symbol.clone());
            self.input_symbols.insert(name.into(), symbol.into());
        }
        self.input_symbols[name].clone()
    }

    /// Records that the file calls an output's axis of this `length` by a sum, for
    /// [`Graph::sum_named`](crate::Graph::sum_named). A rewrite does not carry that over.
    pub fn note_output_sum(&mut self, name: &str, length: Dim) {
        let entry = (name.to_owned(), length);
        if !self.graph.output_sums.contains(&entry) {
            self.graph.output_sums.push(entry);
        }
    }
}
