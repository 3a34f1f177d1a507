//! Builds the graph that results from some edits.

use std::collections::HashMap;

use tenure_graph::ops::Duplicate;
use tenure_graph::{
    Builder, Dim, Folding, Graph, Iteration, Next, Node, Op, Region, Requirement, Shape,
    TensorType, Value,
};
use tenure_graph::{Error, Origin, Substitution, ValueId, Values};

use crate::Bound;
use crate::edits::{Built, Edits, Use};

pub(crate) fn rebuild(graph: &Graph, edits: &Edits<'_>) -> Result<Graph, crate::Error> {
    Ok(rebuild_traced(graph, edits)?.0)
}

/// The new graph, and for each value of the old one its counterpart, if it has one.
pub(crate) fn rebuild_traced(
    graph: &Graph,
    edits: &Edits<'_>,
) -> Result<(Graph, Vec<Option<ValueId>>), crate::Error> {
    let mut live = vec![false; graph.values().len()];
    edits
        .outputs
        .iter()
        .chain(edits.states.iter().map(|state| &state.after))
        .for_each(|port| live[port.value.index()] = true);
    mark_live(graph, graph.body(), edits, &mut live);
    let kept = || graph.values().filter(|value| live[value.id().index()]);
    let mut rebuild = Rebuild {
        builder: Builder::with_capacity(
            graph.name(),
            kept().count(),
            kept().map(|value| 2 * value.name().len()).sum(),
        )?,
        graph,
        edits,
        values: vec![None; live.len()],
        symbols: Substitution::new(graph),
        shared: shared_detours(graph, edits),
        live,
    };
    rebuild.leaves()?;
    rebuild.region(graph.body())?;
    rebuild.ports()?;
    Ok((rebuild.builder.finish(), rebuild.values))
}

fn mark_live(graph: &Graph, region: &Region, edits: &Edits<'_>, live: &mut [bool]) {
    region
        .yields
        .iter()
        .for_each(|value| live[value.index()] = true);
    for node in region.nodes.iter().rev().map(|&id| graph.node(id)) {
        if !is_live(node, edits, live) {
            continue;
        }
        node.regions()
            .iter()
            .for_each(|inner| mark_live(graph, inner, edits, live));
        match edits.replacements.get(&node.id()) {
            Some(replacement) => replacement
                .operands
                .iter()
                .for_each(|operand| live[operand.index()] = true),
            None => node
                .operands()
                .for_each(|operand| live[operand.id().index()] = true),
        }
    }
}

/// A node that sets symbols or checks them stays, since reads of symbols are not tracked. Unread work goes
/// with all its checks, unless some of it is kept.
fn is_live(node: Node<'_>, edits: &Edits<'_>, live: &[bool]) -> bool {
    if node.is_unread() && !edits.keeps_unread {
        return false;
    }
    let sets_symbols =
        |result: Value<'_>| node.op().is_control() && result.shape().iter().any(Dim::is_run_time);
    node.results().len() == 0
        || node
            .results()
            .any(|result| live[result.id().index()] || sets_symbols(result))
}

/// The detours of constants, which are built once, beside the constant, so that weights are held once.
fn shared_detours(
    graph: &Graph,
    edits: &Edits<'_>,
) -> HashMap<ValueId, Vec<(Op, Option<ValueId>)>> {
    let mut shared: HashMap<_, Vec<_>> = HashMap::new();
    for node in graph
        .nodes()
        .into_iter()
        .filter(|node| !edits.detours.is_empty() && !node.op().is_control())
    {
        for (index, operand) in node
            .operands()
            .enumerate()
            .filter(|(_, operand)| operand.is_constant())
        {
            let Some([op]) = edits
                .detours
                .get(&Use::Operand(node.id(), index))
                .map(Vec::as_slice)
            else {
                continue;
            };
            let known = shared.entry(operand.id()).or_default();
            if known.iter().all(|(other, _)| other != op) {
                known.push((op.clone(), None));
            }
        }
    }
    shared
}

/// A new graph under construction, and how the old one maps to it.
pub(crate) struct Rebuild<'a> {
    pub builder: Builder,
    graph: &'a Graph,
    edits: &'a Edits<'a>,
    live: Vec<bool>,
    values: Vec<Option<ValueId>>,
    symbols: Substitution<'a>,
    shared: HashMap<ValueId, Vec<(Op, Option<ValueId>)>>,
}

impl Rebuild<'_> {
    /// A dimension of the old graph, in the new one's symbols.
    pub fn dim(&self, dim: &Dim) -> Dim {
        self.symbols.apply(dim)
    }

    /// The shape of a value of the old graph, in the new one's symbols.
    pub fn shape(&self, value: Value<'_>) -> Shape {
        value.shape().iter().map(|dim| self.dim(dim)).collect()
    }

    /// Adds a node whose attributes are in the old graph's symbols.
    pub fn apply(&mut self, op: impl Into<Op>, operands: &[ValueId]) -> Built {
        Ok(self.apply_all(op.into(), operands)?[0])
    }

    fn apply_all(&mut self, mut op: Op, operands: &[ValueId]) -> Result<Values, Error> {
        op.dims_mut()
            .into_iter()
            .for_each(|dim| *dim = self.dim(dim));
        self.builder.apply_all(op, operands)
    }

    fn leaves(&mut self) -> Result<(), Error> {
        let (graph, edits) = (self.graph, self.edits);
        for symbol in graph
            .symbols()
            .iter()
            .filter(|symbol| !symbol.is_run_time())
        {
            let limit = symbol.limit().unwrap_or(i64::MAX);
            let length = match edits.bounds.get(&symbol.index()) {
                Some(&Bound::Exactly(value)) => (value as i64).into(),
                Some(&Bound::AtMost(most)) => self
                    .builder
                    .bounded_symbol(symbol.name(), limit.min(most as i64)),
                None => self.builder.bounded_symbol(symbol.name(), limit),
            };
            self.symbols.set(&mut self.builder, symbol, length);
        }
        for state in &edits.states {
            let old = graph.value(state.before);
            let tensor = TensorType::new(old.dtype(), self.shape(old));
            self.values[state.before.index()] = Some(self.builder.state(
                old.name(),
                tensor,
                state.room.as_deref(),
            )?);
        }
        for old in graph.inputs() {
            if self.values[old.id().index()].is_none() {
                self.values[old.id().index()] = Some(self.builder.input(
                    old.name(),
                    old.dtype(),
                    self.shape(old),
                )?);
            }
        }
        for old in graph.values() {
            if let Some(constant) = old.weight().filter(|_| self.live[old.id().index()]) {
                let new = self
                    .builder
                    .constant(old.name(), old.tensor_type(), constant.clone())?;
                self.define(old, new)?;
            }
        }
        graph.requirements().try_for_each(|(node, requirement)| {
            self.builder.label(node);
            self.require(requirement)
        })
    }

    fn ports(&mut self) -> Result<(), Error> {
        for (index, output) in self.edits.outputs.iter().enumerate() {
            self.builder.label(&output.name);
            let value = self.arrive(output.value, Use::Output(index))?;
            self.builder.output(&output.name, value)?;
        }
        for (index, state) in self.edits.states.iter().enumerate() {
            self.builder.label(&state.after.name);
            let after = self.arrive(state.after.value, Use::State(index))?;
            self.builder
                .update(self.value(state.before), &state.after.name, after)?;
        }
        Ok(())
    }

    fn region(&mut self, region: &Region) -> Result<(), Error> {
        for node in region.nodes.iter().map(|&id| self.graph.node(id)) {
            if is_live(node, self.edits, &self.live) {
                self.builder.label(node.name());
                let results = self.node(node)?;
                let results = node
                    .results()
                    .skip(node.results().len() - results.len())
                    .zip(results);
                results
                    .into_iter()
                    .try_for_each(|(old, new)| self.define(old, new))?;
            }
        }
        Ok(())
    }

    fn node(&mut self, node: Node<'_>) -> Result<Values, Error> {
        if let Some(replacement) = self.edits.replacements.get(&node.id()) {
            let operands: Values = replacement
                .operands
                .iter()
                .map(|&operand| self.value(operand))
                .collect();
            let result = self.with_folding_of(node, |this| (replacement.build)(this, &operands))?;
            return Ok([result].into_iter().collect());
        }
        let operands = node
            .operands()
            .enumerate()
            .map(|(index, old)| self.arrive(old.id(), Use::Operand(node.id(), index)));
        let operands: Values = operands.collect::<Result<_, _>>()?;
        match node.op() {
            Op::If(_) => self.branch(node, operands[0]),
            Op::Loop(op) => self.repeat(
                node,
                op.trips.as_ref().map(|trips| self.dim(trips)),
                &operands,
            ),
            Op::ReadDims(read) => {
                let dims = self.builder.dims_of(operands[0])?;
                for (symbol, dim) in read.0.iter().zip(dims) {
                    self.symbols.set(&mut self.builder, symbol, dim);
                }
                Ok(Values::new())
            }
            Op::Require(require) => self.require(&require.0).map(|()| Values::new()),
            Op::Fail(fail) => self.builder.fail(&fail.0).map(|()| Values::new()),
            op => self.with_folding_of(node, |this| this.apply_all(op.clone(), &operands)),
        }
    }

    /// Builds what stands for `node`, which is left to the run if the edits say so or if it was before.
    fn with_folding_of<T>(&mut self, node: Node<'_>, build: impl FnOnce(&mut Self) -> T) -> T {
        let reads_constants = match self.edits.replacements.get(&node.id()) {
            Some(replacement) => replacement
                .operands
                .iter()
                .all(|&id| self.graph.value(id).is_constant()),
            None => node.operands().all(Value::is_constant),
        };
        // With new bounds it may be the lengths that kept it from being constant.
        let was_deferred = reads_constants && !node.is_constant() && self.edits.bounds.is_empty();
        if was_deferred || self.edits.deferred.contains(&node.id()) {
            self.builder.set_folding(Folding::Deferred);
        }
        let built = build(self);
        self.builder.set_folding(Folding::AtCompileTime);
        built
    }

    fn branch(&mut self, node: Node<'_>, condition: ValueId) -> Result<Values, Error> {
        let results = self.lending_builder(|this, builder| {
            builder.branch(condition, |builder, taken| {
                this.with_builder(builder, |this| this.inner(node, usize::from(!taken)))
            })
        })?;
        node.yields(0)
            .zip(&results)
            .for_each(|((from, to), &new)| self.adopt_symbols(from, to, new));
        node.yields(1)
            .zip(&results)
            .for_each(|((from, to), &new)| self.adopt_symbols(from, to, new));
        Ok(results)
    }

    fn repeat(
        &mut self,
        node: Node<'_>,
        trips: Option<Dim>,
        operands: &[ValueId],
    ) -> Result<Values, Error> {
        let body = |this: &mut Self,
                    Iteration {
                        index,
                        condition,
                        carried,
                    }| {
            let parameters: Values = [condition].into_iter().chain(carried).collect();
            node.entries()
                .zip(&parameters)
                .for_each(|((from, to), &new)| this.adopt_symbols(from, to, new));
            let olds = node.counter().into_iter().chain(node.carried());
            olds.zip([index].into_iter().chain(parameters))
                .try_for_each(|(old, new)| this.define(old, new))?;
            let yields = this.inner(node, 0)?;
            Ok::<_, Error>(Next {
                condition: yields[0],
                carried: yields[1..].into(),
                rows: Values::new(),
            })
        };
        self.lending_builder(|this, builder| {
            builder.repeat(trips, Some(operands[0]), &operands[1..], |builder, step| {
                this.with_builder(builder, |this| body(this, step))
            })
        })
    }

    /// Builds one of a node's regions, and returns what it yields.
    fn inner(&mut self, node: Node<'_>, index: usize) -> Result<Values, Error> {
        let region = &node.regions()[index];
        match self.region(region) {
            Err(error @ (Error::Operands { .. } | Error::Tensor { .. })) => {
                return self.unworkable(node, index, &error);
            }
            built => built?,
        }
        self.builder.label(node.name());
        let mut yields: Values = region.yields.iter().map(|&old| self.value(old)).collect();
        let detour = |at| {
            self.edits
                .detours
                .get(&Use::Yield(node.id(), index, at))
                .map_or(&[][..], Vec::as_slice)
        };
        let detours: Vec<_> = (0..yields.len()).map(detour).collect();
        // A planned copy that is yielded may overwrite a parameter, so those come after all that read one.
        for is_last in [false, true] {
            for (value, ops) in yields.iter_mut().zip(&detours) {
                let overwrites = ops.last() == Some(&Duplicate::Fresh.into());
                let (early, last) = ops.split_at(ops.len() - usize::from(overwrites));
                *value = self.through(*value, if is_last { last } else { early }, None)?;
            }
        }
        Ok(yields)
    }

    /// Ends a region that does not suit the new dimensions. That is a fault only in a run that reaches it, so it
    /// fails then, and yields stand-ins.
    fn unworkable(&mut self, node: Node<'_>, index: usize, error: &Error) -> Result<Values, Error> {
        self.builder.fail(&error.to_string())?;
        let stand_in = |(_, to): (Value<'_>, Value<'_>)| {
            if to.origin() == Origin::Parameter {
                return Ok(self.value(to.id()));
            }
            let length = |dim: &Dim| {
                Some(self.dim(dim)).filter(|new| !dim.is_run_time() && new.lower_bound() >= 0)
            };
            let shape: Shape = to
                .shape()
                .iter()
                .map(|dim| length(dim).unwrap_or_default())
                .collect();
            self.builder.zeros(TensorType::new(to.dtype(), shape))
        };
        node.yields(index).map(stand_in).collect()
    }

    /// The builder's callbacks hand it back as an argument, so it moves out of `self` for as long as they run.
    fn lending_builder<T>(&mut self, lend: impl FnOnce(&mut Self, &mut Builder) -> T) -> T {
        let mut builder = std::mem::replace(&mut self.builder, Builder::new(""));
        let result = lend(self, &mut builder);
        self.builder = builder;
        result
    }

    fn with_builder<T>(&mut self, builder: &mut Builder, build: impl FnOnce(&mut Self) -> T) -> T {
        std::mem::swap(&mut self.builder, builder);
        let result = build(self);
        std::mem::swap(&mut self.builder, builder);
        result
    }

    /// Maps the symbols that a hand-over from `from` to `to` sets to the dimensions of `new`.
    fn adopt_symbols(&mut self, from: Value<'_>, to: Value<'_>, new: ValueId) {
        for axis in (0..to.rank()).filter(|&axis| from.dim(axis) != to.dim(axis)) {
            if let Some(symbol) = to.dim(axis).as_symbol() {
                let length = self.builder.value(new).dim(axis);
                self.symbols.set(&mut self.builder, symbol, length);
            }
        }
    }

    fn require(&mut self, old: &Requirement) -> Result<(), Error> {
        let new = Requirement {
            left: self.dim(&old.left),
            relation: old.relation,
            right: self.dim(&old.right),
        };
        if new.verdict() == Some(false) {
            return Err(self.builder.refusal(
                "the shapes do not suit it",
                &[],
                format!("{old}, but they are {} and {}", new.left, new.right),
            ));
        }
        self.builder.require(new)
    }

    fn define(&mut self, old: Value<'_>, new: ValueId) -> Result<(), Error> {
        self.values[old.id().index()] = Some(new);
        self.builder.suggest_name(new, old.name())?;
        self.builder
            .suggest_name(self.builder.value(new).root().id(), old.name())?;
        for (op, built) in self.shared.get_mut(&old.id()).into_iter().flatten() {
            self.builder.label(old.name());
            *built = Some(self.builder.apply(op.clone(), &[new])?);
        }
        Ok(())
    }

    /// The counterpart of `old` as it reaches `place`.
    fn arrive(&mut self, old: ValueId, place: Use) -> Built {
        let ops = self
            .edits
            .detours
            .get(&place)
            .map_or(&[][..], Vec::as_slice);
        let shared = self
            .shared
            .get(&old)
            .into_iter()
            .flatten()
            .find(|(op, _)| ops == std::slice::from_ref(op));
        let name = match place {
            Use::Output(index) => Some(&*self.edits.outputs[index].name),
            Use::State(index) => Some(&*self.edits.states[index].after.name),
            Use::Operand(..) | Use::Yield(..) => None,
        };
        shared
            .and_then(|(_, built)| *built)
            .map_or_else(|| self.through(self.value(old), ops, name), Ok)
    }

    /// Applies `ops` in turn. The results are named after their operands, unless they are given a `name`.
    fn through(&mut self, value: ValueId, ops: &[Op], name: Option<&str>) -> Built {
        ops.iter().try_fold(value, |value, op| {
            let result = self.builder.apply(op.clone(), &[value])?;
            let name = name.map_or_else(
                || format!("{}/{}", self.builder.value(value).name(), op.name()),
                String::from,
            );
            self.builder.suggest_name(result, &name).map(|()| result)
        })
    }

    fn value(&self, old: ValueId) -> ValueId {
        self.values[old.index()].expect("what a live node reads is live, and comes earlier")
    }
}
