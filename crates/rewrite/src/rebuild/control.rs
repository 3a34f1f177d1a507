//! Rebuilds branches and loops, with their regions.

use std::mem;

use tenure_graph::ops::{Duplicate, Tiles};
use tenure_graph::{
    Builder, Dim, Error, Iteration, Next, Node, Origin, Shape, TensorType, Value, ValueId, Values,
};

use super::rebuilder::Rebuilder;
use crate::edits::{StateYield, Use};
use crate::new_graph::Built;

impl Rebuilder<'_> {
    pub fn branch(&mut self, node: Node<'_>, condition: ValueId) -> Result<Values, Error> {
        let mut builder = self.take_builder();
        let results = builder.branch(condition, |builder, taken| {
            let region = if taken { 0 } else { 1 };
            self.with_builder(builder, |this| this.region(node, region))
        });
        self.new.builder = builder;
        let results = results?;

        for region in 0..2 {
            for ((from, to), &new) in node.yields(region).zip(&results) {
                self.adopt_symbols(from, to, new);
            }
        }
        Ok(results)
    }

    /// `operands` are the first condition, and then the first value of all that is carried.
    pub fn repeat(
        &mut self,
        node: Node<'_>,
        trips: Option<&Dim>,
        operands: &[ValueId],
    ) -> Result<Values, Error> {
        let trips = trips.map(|trips| self.new.dim(trips));
        let condition = Some(operands[0]);

        let mut builder = self.take_builder();
        let results = builder.repeat(trips, condition, &operands[1..], |builder, iteration| {
            self.with_builder(builder, |this| this.loop_body(node, iteration))
        });
        self.new.builder = builder;
        results
    }

    fn loop_body(&mut self, node: Node<'_>, iteration: Iteration) -> Result<Next, Error> {
        let mut parameters = Values::from_iter([iteration.condition]);
        parameters.extend(iteration.carried);
        for ((from, to), &new) in node.entries().zip(&parameters) {
            self.adopt_symbols(from, to, new);
        }

        if let Some(counter) = node.counter() {
            self.define(counter, iteration.index)?;
        }
        for (old, new) in node.carried().zip(parameters) {
            self.define(old, new)?;
        }

        let yields = self.region(node, 0)?;
        Ok(Next {
            condition: yields[0],
            carried: yields[1..].into(),
            rows: Values::new(),
        })
    }

    pub fn tiles(
        &mut self,
        node: Node<'_>,
        tiles: &Tiles,
        rooms: &[ValueId],
    ) -> Result<Values, Error> {
        let trips = self.new.dim(&tiles.trips);
        let mut builder = self.take_builder();
        let results = builder.tiles(trips, rooms, |builder, index| {
            self.with_builder(builder, |this| this.tile_body(node, tiles, index))
        });
        self.new.builder = builder;
        results
    }

    /// The requirements of the old body are not carried over, since its nodes state them again.
    fn tile_body(&mut self, node: Node<'_>, tiles: &Tiles, index: Dim) -> Result<Values, Error> {
        self.new.substitute(&tiles.index, index);
        for (symbol, definition) in &tiles.definitions {
            let value = self.new.dim(definition);
            let defined = self
                .new
                .builder
                .define(value, symbol.limit().unwrap_or(i64::MAX));
            self.new.substitute(symbol, defined);
        }
        self.nodes(&node.regions()[0])?;
        self.yields(node, 0)
    }

    /// Builds one of a node's regions, and returns what it yields.
    fn region(&mut self, node: Node<'_>, region: usize) -> Result<Values, Error> {
        match self.nodes(&node.regions()[region]) {
            Ok(()) => self.yields(node, region),
            // The region does not suit the new dimensions, which is a fault only in a run that
            // reaches it. A splice changes no dimension, so its fault is its own.
            Err(error @ (Error::Operands { .. } | Error::Tensor { .. }))
                if self.edits.splices.is_empty() =>
            {
                self.new.builder.fail(&error.to_string())?;
                node.yields(region)
                    .map(|(_, to)| self.stand_in(to))
                    .collect()
            }
            Err(error) => Err(error),
        }
    }

    fn yields(&mut self, node: Node<'_>, region: usize) -> Result<Values, Error> {
        self.new.builder.label(node.name());

        // A planned copy that is yielded may overwrite a parameter, so those copies come after
        // all the conversions that read one.
        let mut pending = Vec::new();
        for (index, &old) in node.regions()[region].yields.iter().enumerate() {
            let place = Use::Yield {
                node: node.id(),
                region,
                index,
            };
            let ops = self.edits.conversions_at(place);
            let overwrites = ops.last() == Some(&Duplicate::Fresh.into());
            let (early, late) = ops.split_at(ops.len() - usize::from(overwrites));
            let value = self.yielded(old, place)?;
            pending.push((self.convert(value, early, None)?, late));
        }

        let mut yields = Values::new();
        for (value, late) in pending {
            yields.push(self.convert(value, late, None)?);
        }
        Ok(yields)
    }

    /// What is yielded at `place` for `old`, before any conversions.
    fn yielded(&mut self, old: ValueId, place: Use) -> Built {
        let value = self.counterpart(old);
        match self.edits.state_yields.get(&place) {
            None => Ok(value),
            Some(&StateYield::Kept(state)) => Ok(self.counterpart(state)),
            Some(&StateYield::Overwritten(state)) => {
                let state = self.counterpart(state);
                self.new.builder.overwrite(state, value)
            }
        }
    }

    /// What a region that always fails yields for `to`. No run reads it.
    fn stand_in(&mut self, to: Value<'_>) -> Built {
        if to.origin() == Origin::Parameter {
            return Ok(self.counterpart(to.id()));
        }
        if to.root().origin() == Origin::State {
            return Ok(self.counterpart(to.root().id()));
        }
        let mut shape = Shape::new();
        for old in to.shape().iter() {
            let new = self.new.dim(old);
            let is_usable = !old.is_run_time() && new.lower_bound() >= 0;
            shape.push(if is_usable { new } else { Dim::default() });
        }
        self.new.builder.zeros(TensorType::new(to.dtype(), shape))
    }

    /// Maps the symbols that a hand-over from `from` to `to` sets to the dimensions of `new`.
    fn adopt_symbols(&mut self, from: Value<'_>, to: Value<'_>, new: ValueId) {
        for axis in 0..to.rank() {
            let dim = to.dim(axis);
            if from.dim(axis) != dim
                && let Some(symbol) = dim.as_symbol()
            {
                let length = self.new.builder.value(new).dim(axis);
                self.new.substitute(symbol, length);
            }
        }
    }

    /// The builder hands itself to its callbacks, which need `self` too. So it moves out of `self`
    /// for such a call, and [`Self::with_builder`] moves it back in for each callback.
    fn take_builder(&mut self) -> Builder {
        mem::replace(&mut self.new.builder, Builder::new(""))
    }

    fn with_builder<T>(&mut self, builder: &mut Builder, build: impl FnOnce(&mut Self) -> T) -> T {
        mem::swap(&mut self.new.builder, builder);
        let result = build(self);
        mem::swap(&mut self.new.builder, builder);
        result
    }
}
