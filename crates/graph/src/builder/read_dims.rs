//! Dimensions that are read from data.

use super::base::Builder;
use super::contents::MAX_CONTENTS;
use crate::dim::{Dim, Interval, SymbolKind};
use crate::error::Error;
use crate::ids::ValueId;
use crate::node::Node;
use crate::ops::{Duplicate, Op, ReadDims, Reduction};
use crate::refusal::Refusal;
use crate::value::Value;

impl Builder {
    /// The elements of a small integer or bool tensor. Unless shapes determine them, they are new symbols
    /// that each run reads from the data, and whatever takes its size from them is counted, not planned.
    pub fn dims_of(&mut self, tensor: ValueId) -> Result<Vec<Dim>, Error> {
        let value = self.visible(tensor)?;
        if let Some(contents) = value.contents() {
            return Ok(contents.into());
        }
        if let Some(dims) = self.scopes.iter().find_map(|scope| scope.read.get(&tensor)) {
            return Ok(dims.clone());
        }

        if let Some(count) = value.elements().as_const()
            && count <= MAX_CONTENTS as i64
            && let Some(bounds) = element_bounds(value)
        {
            return self.read_dims(tensor, count, bounds);
        }
        Err(self.refuse(
            "ReadDims",
            &[tensor],
            Refusal::NotDims { most: MAX_CONTENTS },
        ))
    }

    fn read_dims(
        &mut self,
        tensor: ValueId,
        count: i64,
        bounds: Interval,
    ) -> Result<Vec<Dim>, Error> {
        let value = self.value(tensor);
        let name = value.name().to_owned();
        let dense = if value.is_dense() {
            tensor
        } else {
            self.apply(Duplicate::Dense, &[tensor])?
        };

        let mut symbols = Vec::new();
        for at in 0..count {
            symbols.push(self.new_symbol(format!("{name}[{at}]"), bounds, SymbolKind::RunTime));
        }
        let dims: Vec<Dim> = symbols.iter().cloned().map(Dim::from).collect();
        self.add_node(ReadDims(symbols).into(), &[dense], Vec::new(), Vec::new())?;
        self.scope().read.insert(tensor, dims.clone());
        Ok(dims)
    }
}

/// What each element of an integer or bool tensor lies within.
fn element_bounds(value: Value<'_>) -> Option<Interval> {
    let (least, most) = value.dtype().integer_range()?;
    if let Some(Op::Reduce(reduce)) = value.producer().map(Node::op)
        && reduce.reduction == Reduction::Count
    {
        return Some(Interval::new(0, most));
    }
    Some(Interval::new(least, most))
}
