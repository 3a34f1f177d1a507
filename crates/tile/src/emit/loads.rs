//! Builds the nodes that bring a kernel its streamed operands.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use tenure_graph::ops::{Duplicate, Load, LoadAxis, Pack, Positions};
use tenure_graph::{
    Builder, Constant, Dim, Error, Node, NodeId, Substitution, Target, Value, ValueId, Values,
};
use tenure_rewrite::Splice;

use super::blocks::Blocker;
use crate::loads::division::{Supply, Timing};
use crate::loads::source::{Finder, Part, Source, Streamable, Way, whole};

/// What the splices of one graph share.
pub(crate) struct Loader<'a> {
    pub target: &'a dyn Target,
    pub streamable: Streamable,
    /// The roots that are not resident.
    pub streamed: HashSet<ValueId>,
    pub timing: Timing,
}

impl Loader<'_> {
    /// The edits for one kernel, whose blocks are for its operand `largest`. There are none if its weights are resident.
    pub fn splices<'g>(
        &'g self,
        node: Node<'g>,
        largest: usize,
        supply: Supply,
    ) -> Vec<Splice<'g>> {
        if !node.operands().any(|operand| self.streams(operand)) {
            return Vec::new();
        }
        let given = self.given(node, node.operands());
        match supply {
            Supply::Before(head) => self.hoisted(node, head),
            Supply::InBlocks(blocks) if self.streams(node.operand(largest)) => {
                vec![self.splice(node, given, move |supplier, builder| {
                    let result = Blocker::new(supplier, builder, blocks)?.emit(builder)?;
                    supplier.deliver(builder, result)
                })]
            }
            _ => vec![self.splice(node, given, |supplier, builder| supplier.uncut(builder))],
        }
    }

    pub fn streams(&self, operand: Value<'_>) -> bool {
        self.streamable.has(operand) && self.streamed.contains(&operand.root().id())
    }

    /// The window of `node`, and the values in memory that these `operands` of it are made from.
    fn given<'g>(&self, node: Node<'g>, operands: impl Iterator<Item = Value<'g>>) -> Vec<ValueId> {
        let finder = Finder::new(&self.streamable, self.target, None);
        let mut given = Vec::from_iter(node.window());
        for operand in operands {
            if self.streams(operand) {
                finder.find(operand, whole(operand)).list_given(&mut given);
            } else {
                given.push(operand);
            }
        }
        given.into_iter().map(Value::id).collect()
    }

    /// One edit that makes the streamed operands in front of the loop `head`, and one that has `node` read those.
    fn hoisted<'g>(&'g self, node: Node<'g>, head: NodeId) -> Vec<Splice<'g>> {
        let made = Rc::new(RefCell::new(HashMap::new()));
        let streamed = node.operands().filter(|&operand| self.streams(operand));
        let mut given = self.given(node, streamed);
        given.retain(|&id| Some(id) != node.window().map(Value::id));
        let kept = Rc::clone(&made);
        let mut prelude = self.splice(node, given, move |supplier, builder| {
            for (index, operand) in node.operands().enumerate() {
                if self.streams(operand) {
                    let value = supplier.operand(builder, index, whole(operand))?;
                    let packed = supplier.packed(builder, index, value)?;
                    kept.borrow_mut().insert(index, packed);
                }
            }
            Ok(Values::new())
        });
        prelude.at = head;
        prelude.results.clear();

        let others = node.operands().filter(|&operand| !self.streams(operand));
        let reader = self.splice(node, self.given(node, others), move |supplier, builder| {
            let mut operands = Values::new();
            for index in 0..node.operands().len() {
                operands.push(match made.borrow().get(&index) {
                    Some(&value) => value,
                    None => supplier.shared(builder, index)?,
                });
            }
            supplier.apply(builder, &operands)
        });
        vec![prelude, reader]
    }

    fn splice<'g>(
        &'g self,
        node: Node<'g>,
        given: Vec<ValueId>,
        build: impl Fn(&Supplier<'_>, &mut Builder) -> Result<Values, Error> + 'g,
    ) -> Splice<'g> {
        let old = given.clone();
        Splice::of(node, given, move |builder, symbols, new| {
            let supplier = Supplier {
                loader: self,
                node,
                symbols,
                finder: Finder::new(&self.streamable, self.target, Some(symbols)),
                given: old.iter().copied().zip(new.iter().copied()).collect(),
            };
            builder.label(node.name());
            build(&supplier, builder)
        })
    }
}

/// Builds the operands of one kernel.
pub(super) struct Supplier<'a> {
    pub loader: &'a Loader<'a>,
    pub node: Node<'a>,
    pub symbols: &'a Substitution<'a>,
    pub finder: Finder<'a>,
    /// The new graph's value for each that is in memory.
    given: HashMap<ValueId, ValueId>,
}

impl Supplier<'_> {
    /// `part` of an operand, whether it is streamed or not.
    pub fn operand(
        &self,
        builder: &mut Builder,
        index: usize,
        part: Part,
    ) -> Result<ValueId, Error> {
        let operand = self.node.operand(index);
        let source = if self.loader.streams(operand) {
            self.finder.find(operand, part)
        } else {
            self.finder.given(operand, part)
        };
        self.source(builder, &source, None)
    }

    /// All of an operand that is in memory, for a kernel that reads it again and again. Lowering would pack an
    /// activation each time, or, beside packed weights, not at all.
    pub fn shared(&self, builder: &mut Builder, index: usize) -> Result<ValueId, Error> {
        let operand = self.node.operand(index);
        let value = self.given[&operand.id()];
        if operand.is_constant() {
            return Ok(value);
        }
        self.packed(builder, index, value)
    }

    /// `value`, which is all of an operand, in the arrangement that the kernel needs.
    fn packed(
        &self,
        builder: &mut Builder,
        index: usize,
        value: ValueId,
    ) -> Result<ValueId, Error> {
        let packing = self.loader.target.packing(self.node, index);
        let Some(packing) = packing.filter(|packing| packing.required) else {
            return Ok(value);
        };
        let packed = builder.apply(Pack(packing), &[value])?;
        let name = format!("{}/Pack", builder.value(value).name());
        builder.suggest_name(packed, &name)?;
        Ok(packed)
    }

    /// The kernel, once.
    fn uncut(&self, builder: &mut Builder) -> Result<Values, Error> {
        let node = self.node;
        if let Some(axis) = self.finder.lookup_axis(node)
            && self.loader.streams(node.operand(0))
        {
            let indices = self.operand(builder, 1, whole(node.operand(1)))?;
            let lookup = self.finder.lookup(node, axis, whole(node.result(0)));
            let Way::Lookup { table, shape, .. } = &lookup.way else {
                unreachable!("that is the way of a lookup")
            };
            let rows = self.rows(builder, table, indices)?;
            let result = builder.reshape(rows, shape)?;
            return self.deliver(builder, result);
        }

        let mut operands = Values::new();
        for (index, operand) in node.operands().enumerate() {
            operands.push(self.operand(builder, index, whole(operand))?);
        }
        self.apply(builder, &operands)
    }

    fn apply(&self, builder: &mut Builder, operands: &[ValueId]) -> Result<Values, Error> {
        let op = self.symbols.op(self.node.op());
        let Some(window) = self.node.window() else {
            return builder.apply_all(op, operands);
        };
        let result = builder.apply_into(op, operands, self.given[&window.id()])?;
        Ok(Values::from_iter([result]))
    }

    /// Copies `result` to the kernel's window, if that has one.
    fn deliver(&self, builder: &mut Builder, mut result: ValueId) -> Result<Values, Error> {
        if let Some(window) = self.node.window() {
            result = builder.apply_into(Duplicate::Dense, &[result], self.given[&window.id()])?;
        }
        Ok(Values::from_iter([result]))
    }

    /// Builds `source`. Within a lookup, `listed` is the vector of its indices.
    fn source(
        &self,
        builder: &mut Builder,
        source: &Source<'_>,
        listed: Option<ValueId>,
    ) -> Result<ValueId, Error> {
        let mut value = match &source.way {
            Way::Given => self.given[&source.value.id()],
            Way::Load(part) => {
                let load = load(source.value, part);
                let operands = Vec::from_iter(listed.filter(|_| load.is_lookup()));
                builder.apply(load, &operands)?
            }
            Way::Compute { pieces, operands } => {
                let mut values = Values::new();
                for operand in operands {
                    values.push(self.source(builder, operand, listed)?);
                }
                let node = source.value.producer().expect("it is computed");
                let mut op = self.symbols.op(node.op());
                for piece in pieces {
                    op = builder.restricted(op, piece, &values);
                }
                builder.apply(op, &values)?
            }
            Way::Lookup {
                indices,
                table,
                shape,
            } => {
                let indices = self.source(builder, indices, None)?;
                let rows = self.rows(builder, table, indices)?;
                builder.reshape(rows, shape)?
            }
        };
        builder.suggest_name(value, source.value.name())?;

        for (axis, positions) in source.rest.iter().enumerate() {
            value = match (positions, listed) {
                (Some(Positions::Range { start, length }), _) => {
                    builder.narrow(value, axis, start, length)?
                }
                (Some(Positions::Listed), Some(indices)) => builder.gather(value, indices, axis)?,
                _ => value,
            };
        }
        Ok(value)
    }

    /// The rows of `table` that `indices` lists, along one axis.
    fn rows(
        &self,
        builder: &mut Builder,
        table: &Source<'_>,
        indices: ValueId,
    ) -> Result<ValueId, Error> {
        let count = builder.value(indices).elements();
        let listed = builder.reshape(indices, [count])?;
        self.source(builder, table, Some(listed))
    }
}

fn load(weight: Value<'_>, part: &Part) -> Load {
    let Some(Constant::Bytes(data)) = weight.weight() else {
        unreachable!("only stored bytes are loaded")
    };
    let mut axes = Vec::new();
    for (length, positions) in weight.shape().into_iter().zip(part) {
        axes.push(LoadAxis {
            stored: length.upper_bound() as usize,
            positions: positions.clone().unwrap_or(Positions::Range {
                start: Dim::ZERO,
                length,
            }),
        });
    }
    Load {
        data: data.clone(),
        dtype: weight.dtype(),
        axes,
    }
}
