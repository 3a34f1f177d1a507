//! Builds a kernel that goes through its streamed operands a block at a time.
//!
//! Every block has a constant size, so that kernels keep their fastest methods. A shorter last one follows the loop.

use std::ops::Range;

use tenure_graph::ops::{Combine, Duplicate, Need, Piece, Room};
use tenure_graph::{Builder, Dim, Error, ValueId, Values};

use super::combine::Reducer;
use super::loads::Supplier;
use super::room_holding;
use super::rows::Rows;
use crate::loads::blocks::{Blocks, MAX_UNROLLED_BLOCKS, operand_parts};
use crate::loads::division::Timing;
use crate::run::Direction;
use crate::span::ceil_div;

pub(super) struct Blocker<'a> {
    supplier: &'a Supplier<'a>,
    direction: Direction,
    length: i64,
    step: i64,
    /// By operand: its value, if it is in memory and every block reads all of it.
    shared: Vec<Option<ValueId>>,
}

impl<'a> Blocker<'a> {
    pub fn new(
        supplier: &'a Supplier<'a>,
        builder: &mut Builder,
        blocks: Blocks,
    ) -> Result<Self, Error> {
        let node = supplier.node;
        let direction = Direction::all(node).swap_remove(blocks.direction);
        let mut shared = vec![None; direction.needs.len()];
        for (index, (operand, need)) in node.operands().zip(&direction.needs).enumerate() {
            if *need == Need::Whole && !supplier.loader.streams(operand) {
                shared[index] = Some(supplier.shared(builder, index)?);
            }
        }
        Ok(Self {
            supplier,
            length: direction.length(node).upper_bound(),
            direction,
            step: blocks.step,
            shared,
        })
    }

    /// Returns the kernel's whole result.
    pub fn emit(&self, builder: &mut Builder) -> Result<ValueId, Error> {
        match self.direction.combine {
            Some(combine) => self.sum(builder, combine),
            None => self.side_by_side(builder),
        }
    }

    /// Each block gives some rows of the result.
    fn side_by_side(&self, builder: &mut Builder) -> Result<ValueId, Error> {
        let axis = self.direction.axis;
        let room = builder.apply(self.room(axis), &[])?;
        builder.suggest_name(room, self.name())?;

        let mut parts = Values::new();
        let looped = self.looped(0..self.length / self.step);
        if !looped.is_empty() {
            let filled = self.repeat(builder, room, &looped, |builder, blocks| {
                let writes = blocks.iter().map(|rows| self.write(builder, room, rows));
                writes.collect()
            })?;
            parts.push(builder.narrow(filled, axis, 0, looped.end * self.step)?);
        }
        for number in looped.end..self.count() {
            parts.push(self.write(builder, room, &self.block(number))?);
        }
        builder.join(room, &parts)
    }

    fn write(&self, builder: &mut Builder, room: ValueId, rows: &Rows) -> Result<ValueId, Error> {
        let piece = Piece {
            axis: self.direction.axis,
            start: rows.start.clone(),
            length: rows.count.clone(),
            origin: Dim::ZERO,
            padding: None,
        };
        let operands = self.operands(builder, rows)?;
        let op = self.supplier.symbols.op(self.supplier.node.op());
        let op = builder.restricted(op, &piece, &operands);
        let window = builder.narrow(room, piece.axis, piece.start, piece.length)?;
        let part = builder.apply_into(op, &operands, window)?;
        builder.suggest_name(part, self.name())?;
        Ok(part)
    }

    /// Each block adds to all of the result. The first and the last have epilogues of their own.
    fn sum(&self, builder: &mut Builder, combine: Combine) -> Result<ValueId, Error> {
        let Supplier { node, symbols, .. } = *self.supplier;
        let reducer = Reducer {
            op: symbols.op(node.op()),
            combine,
            axis: self.direction.axis,
            length: self.length.into(),
            operand: symbols.tensor_type(node.operand(0)),
        };
        let add = |builder: &mut Builder, so_far: Option<ValueId>, rows: &Rows| {
            let operands = self.operands(builder, rows)?;
            let sum = reducer.add(builder, so_far, &operands, rows)?;
            builder.suggest_name(sum, self.name())?;
            Ok::<_, Error>(sum)
        };

        let mut so_far = add(builder, None, &self.block(0))?;
        let looped = self.looped(1..self.count() - 1);
        if !looped.is_empty() {
            let total = room_holding(builder, self.room(0), self.name(), so_far)?;
            so_far = self.repeat(builder, total, &looped, |builder, blocks| {
                let mut sum = total;
                for rows in blocks {
                    sum = add(builder, Some(sum), rows)?;
                }
                let copy = builder.apply_into(Duplicate::Dense, &[sum], total)?;
                Ok(Values::from_iter([copy]))
            })?;
        }
        for number in looped.end..self.count() {
            so_far = add(builder, Some(so_far), &self.block(number))?;
        }
        Ok(so_far)
    }

    /// How many blocks one iteration takes. No load moves to an earlier iteration, so reading ahead takes several.
    fn blocks_per_trip(&self) -> i64 {
        match self.supplier.loader.timing {
            Timing::InTurn => 1,
            Timing::Ahead => MAX_UNROLLED_BLOCKS,
        }
    }

    /// The first of these blocks, as many as a loop should take.
    fn looped(&self, blocks: Range<i64>) -> Range<i64> {
        let trips = (blocks.end - blocks.start) / self.blocks_per_trip();
        if self.count() <= MAX_UNROLLED_BLOCKS || trips < 2 {
            return blocks.start..blocks.start;
        }
        blocks.start..blocks.start + trips * self.blocks_per_trip()
    }

    /// A loop over these blocks, in which `body` writes `room`.
    fn repeat(
        &self,
        builder: &mut Builder,
        room: ValueId,
        blocks: &Range<i64>,
        body: impl FnOnce(&mut Builder, &[Rows]) -> Result<Values, Error>,
    ) -> Result<ValueId, Error> {
        let per_trip = self.blocks_per_trip();
        let trips = (blocks.end - blocks.start) / per_trip;
        let filled = builder.tiles(trips.into(), &[room], |builder, trip| {
            let block = |within: i64| Rows {
                start: (&trip * per_trip + (blocks.start + within)) * self.step,
                count: self.step.into(),
            };
            body(builder, &Vec::from_iter((0..per_trip).map(block)))
        })?;
        Ok(filled[0])
    }

    fn operands(&self, builder: &mut Builder, rows: &Rows) -> Result<Values, Error> {
        let Supplier { finder, node, .. } = *self.supplier;
        let parts = operand_parts(finder, node, &self.direction, &rows.start, &rows.count)
            .expect("the survey chose a step whose blocks are plain ranges");
        let mut operands = Values::new();
        for (index, part) in parts.into_iter().enumerate() {
            operands.push(match self.shared[index] {
                Some(value) => value,
                None => self.supplier.operand(builder, index, part)?,
            });
        }
        Ok(operands)
    }

    fn count(&self) -> i64 {
        ceil_div(self.length, self.step)
    }

    fn block(&self, number: i64) -> Rows {
        let start = number * self.step;
        Rows {
            start: start.into(),
            count: self.step.min(self.length - start).into(),
        }
    }

    fn room(&self, axis: usize) -> Room {
        let result = self.supplier.node.result(0);
        Room {
            tensor: self.supplier.symbols.tensor_type(result),
            axis,
            order: result.axis_order(),
        }
    }

    fn name(&self) -> &str {
        self.supplier.node.result(0).name()
    }
}
