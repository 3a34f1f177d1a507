//! Reading a tensor through tables of positions, which is what padding and resizing come down to.

use crate::ops::{Locality, Resample};
use crate::{Builder, Dim, Error, ValueId, Values, chain};

/// Where the result's elements come from along one axis.
#[derive(Clone)]
pub(super) struct Table {
    pub axis: usize,
    /// `i64[length, taps]`. Without weights there is one tap.
    pub positions: ValueId,
    /// `f32[length, taps]`.
    pub weights: Option<ValueId>,
    pub locality: Option<Locality>,
}

impl Builder {
    /// `x` read through `tables`, whose axes rise, and of which all or none have weights. A position out of
    /// range reads `fill`, or without one the nearest end.
    pub(super) fn resample(
        &mut self,
        mut x: ValueId,
        tables: &[Table],
        fill: Option<ValueId>,
    ) -> Result<ValueId, Error> {
        if tables.is_empty() {
            return Ok(x);
        }
        if !self.value(x).dtype().is_plain() {
            for table in tables {
                x = gather_strings(self, x, table, fill)?;
            }
            return Ok(x);
        }

        let op = Resample {
            axes: tables.iter().map(|table| table.axis).collect(),
            weighted: tables[0].weights.is_some(),
            fill: fill.is_some(),
            localities: tables.iter().map(|table| table.locality.clone()).collect(),
        };
        let mut operands = Values::from_elem(x, 1);
        operands.extend(fill);
        for table in tables {
            operands.push(table.positions);
            operands.extend(table.weights);
        }
        self.apply(op, &operands)
    }
}

/// One axis of a resampling of strings, which are too rare to be worth a kernel.
fn gather_strings(
    b: &mut Builder,
    mut x: ValueId,
    table: &Table,
    fill: Option<ValueId>,
) -> Result<ValueId, Error> {
    let axis = table.axis;
    let mut positions = b.reshape(table.positions, [b.value(table.positions).dim(0)])?;
    if let Some(fill) = fill {
        // With a border of the fill at each end, clamping a position finds it.
        let mut shape = b.value(x).shape();
        shape[axis] = Dim::ONE;
        let border = b.broadcast(fill, shape)?;
        x = b.concat(&[border, x, border], axis)?;
        positions = chain!(b, positions; Add 1.0);
    }
    let last = b.value(x).dim(axis) - 1;
    let positions = chain!(b, positions; Max 0.0, Min last);
    b.gather(x, positions, axis)
}
