//! Rebuilds the nodes of a region, each as it was or as its replacement.

use tenure_graph::ops::Commit;
use tenure_graph::{
    Error, Folding, Node, NodeId, Op, Region, Symbol, Term, Value, ValueId, Values,
};

use super::rebuilder::Rebuilder;
use crate::edits::{Replacement, Use};
use crate::new_graph::NewGraph;
use crate::splice::Splice;

impl Rebuilder<'_> {
    /// Rebuilds the live nodes of `region`, in order, where the builder now stands.
    pub fn nodes(&mut self, region: &Region) -> Result<(), Error> {
        for &id in &region.nodes {
            let node = self.old.node(id);
            if self.edits.commits.contains(&id) {
                self.new.builder.label(node.name());
                self.new.apply_all(Commit.into(), &[])?;
            }
            for prelude in self.edits.preludes.get(&id).into_iter().flatten() {
                self.splice(prelude)?;
            }
            if let Some(splice) = self.edits.splices.get(&id) {
                self.new.builder.label(node.name());
                self.splice(splice)?;
                continue;
            }
            if !self.live.has_node(node) {
                continue;
            }

            self.new.builder.label(node.name());
            let results = match self.edits.replacements.get(&id) {
                Some(replacement) => self.replace(node, replacement)?,
                None => self.copy(node)?,
            };

            // The builder does not return a loop's first result, its final condition.
            let hidden = node.results().len() - results.len();
            for (old, new) in node.results().skip(hidden).zip(results) {
                self.define(old, new)?;
            }
            self.checks(Some(id))?;
        }
        Ok(())
    }

    /// Adds the checks that the edits put after a node, or before all nodes.
    pub fn checks(&mut self, after: Option<NodeId>) -> Result<(), Error> {
        for check in self.edits.checks.get(&after).into_iter().flatten() {
            self.new.builder.label(&check.name);
            self.require(&check.requirement)?;
        }
        Ok(())
    }

    fn read_dims(&mut self, tensor: ValueId, old: &[Symbol]) -> Result<(), Error> {
        let mut known = Vec::new();
        for symbol in old {
            let limited = self.edits.limited.get(&symbol.index());
            known.push(limited.unwrap_or(symbol).clone());
        }
        let dims = self.new.builder.dims_like(tensor, &known)?;
        for (symbol, dim) in old.iter().zip(dims) {
            self.new.substitute(symbol, dim);
        }
        Ok(())
    }

    fn splice(&mut self, splice: &Splice<'_>) -> Result<(), Error> {
        let operands: Values = splice
            .operands
            .iter()
            .map(|&old| self.counterpart(old))
            .collect();
        let results = self.with_folding(Folding::Deferred, |new| new.splice(splice, &operands))?;
        for (&old, new) in splice.results.iter().zip(results) {
            self.define(self.old.value(old), new)?;
        }
        Ok(())
    }

    fn replace(&mut self, node: Node<'_>, replacement: &Replacement<'_>) -> Result<Values, Error> {
        let olds = &replacement.operands;
        let operands: Values = olds.iter().map(|&old| self.counterpart(old)).collect();
        let folding = self.folding(node, olds.iter().map(|&old| self.old.value(old)));
        let result = self.with_folding(folding, |new| (replacement.build)(new, &operands))?;
        Ok(Values::from_iter([result]))
    }

    fn copy(&mut self, node: Node<'_>) -> Result<Values, Error> {
        let mut operands = Values::new();
        for (index, old) in node.operands().enumerate() {
            operands.push(self.read(old.id(), Use::Operand(node.id(), index))?);
        }

        if let Some(window) = node.window() {
            let window = self.counterpart(window.id());
            return Ok(Values::from_iter([self.new.apply_into(
                node.op(),
                &operands,
                window,
            )?]));
        }
        match node.op() {
            Op::Tiles(tiles) => self.tiles(node, tiles, &operands),
            Op::If(_) => self.branch(node, operands[0]),
            Op::Loop(op) => self.repeat(node, op.trips.as_ref(), &operands),
            Op::ReadDims(read) => {
                self.read_dims(operands[0], &read.0)?;
                Ok(Values::new())
            }
            Op::Require(require) => {
                self.require(&require.0)?;
                Ok(Values::new())
            }
            Op::Fail(fail) => {
                self.new.builder.fail(&fail.0)?;
                Ok(Values::new())
            }
            // With new bounds, a length that is computed in floats may have become known.
            Op::Map(map)
                if map.0.as_single() == Some(Term::Cast(0)) && !self.edits.bounds.is_empty() =>
            {
                let dtype = node.result(0).dtype();
                let folding = self.folding(node, node.operands());
                let cast = |new: &mut NewGraph<'_>| new.builder.cast_known(operands[0], dtype);
                Ok(Values::from_iter([self.with_folding(folding, cast)?]))
            }
            op => {
                let folding = self.folding(node, node.operands());
                self.with_folding(folding, |new| new.apply_all(op.clone(), &operands))
            }
        }
    }

    /// What stands for `node` is left to the run if the edits say so, or if it was before.
    fn folding<'v>(
        &self,
        node: Node<'_>,
        mut operands: impl Iterator<Item = Value<'v>>,
    ) -> Folding {
        // With new bounds it may be the lengths that kept it from being constant.
        let was_deferred =
            operands.all(Value::is_constant) && !node.is_constant() && self.edits.bounds.is_empty();
        if was_deferred || self.edits.deferred.contains(&node.id()) {
            Folding::Deferred
        } else {
            Folding::AtCompileTime
        }
    }

    fn with_folding<T>(
        &mut self,
        folding: Folding,
        build: impl FnOnce(&mut NewGraph<'_>) -> T,
    ) -> T {
        self.new.builder.set_folding(folding);
        let built = build(&mut self.new);
        self.new.builder.set_folding(Folding::AtCompileTime);
        built
    }
}
