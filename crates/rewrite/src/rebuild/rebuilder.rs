//! Maps the old graph's values to the new one's, through the conversions on the way to each use.

use std::collections::HashMap;
use std::slice;

use tenure_graph::{Builder, Error, Graph, Op, Requirement, Substitution, Value, ValueId};

use super::live::Live;
use crate::edits::{Edits, Use};
use crate::new_graph::{Built, NewGraph};

/// A new graph under construction, and how the old one maps to it.
pub(super) struct Rebuilder<'g> {
    pub old: &'g Graph,
    pub edits: &'g Edits<'g>,
    pub live: Live,
    pub new: NewGraph<'g>,
    /// By old value: the new one, once it is built.
    pub counterparts: Vec<Option<ValueId>>,
    /// By old constant.
    shared: HashMap<ValueId, Vec<SharedConversion>>,
}

/// A conversion of a constant. It is built once, beside the constant, so that a weight is held
/// once however many nodes read it.
struct SharedConversion {
    op: Op,
    result: Option<ValueId>,
}

impl<'g> Rebuilder<'g> {
    pub fn new(old: &'g Graph, edits: &'g Edits<'g>) -> Result<Self, Error> {
        let live = Live::new(old, edits);
        let mut values = 0;
        let mut name_bytes = 0;
        for value in old.values().filter(|&value| live.has_value(value)) {
            values += 1;
            name_bytes += value.name().len();
        }
        // Nodes have names too, about as long as those of their results.
        let builder = Builder::with_capacity(old.name(), values, 2 * name_bytes)?;

        Ok(Self {
            old,
            edits,
            live,
            new: NewGraph::new(builder, Substitution::new(old)),
            counterparts: vec![None; old.values().len()],
            shared: shared_conversions(old, edits),
        })
    }

    pub fn finish(self) -> (Graph, Vec<Option<ValueId>>) {
        (self.new.builder.finish(), self.counterparts)
    }

    pub fn counterpart(&self, old: ValueId) -> ValueId {
        self.counterparts[old.index()].expect("what a live node reads is live, and comes earlier")
    }

    /// Makes `new` the counterpart of `old`, under its name if it has none yet.
    pub fn define(&mut self, old: Value<'_>, new: ValueId) -> Result<(), Error> {
        self.counterparts[old.id().index()] = Some(new);

        let builder = &mut self.new.builder;
        builder.suggest_name(new, old.name())?;
        let root = builder.value(new).root().id();
        builder.suggest_name(root, old.name())?;

        if let Some(conversions) = self.shared.get_mut(&old.id()) {
            for conversion in conversions {
                builder.label(old.name());
                conversion.result = Some(builder.apply(conversion.op.clone(), &[new])?);
            }
        }
        Ok(())
    }

    /// The counterpart of `old`, after the conversions on its way to `place`.
    pub fn read(&mut self, old: ValueId, place: Use) -> Built {
        let edits = self.edits;
        let ops = edits.conversions_at(place);
        if let Some(result) = self.shared_result(old, ops) {
            return Ok(result);
        }

        let name = match place {
            Use::Output(index) => Some(&*edits.outputs[index].name),
            Use::State(index) => Some(&*edits.states[index].after.name),
            Use::Operand(..) | Use::Yield { .. } => None,
        };
        self.convert(self.counterpart(old), ops, name)
    }

    fn shared_result(&self, old: ValueId, ops: &[Op]) -> Option<ValueId> {
        let shared = self.shared.get(&old)?;
        shared
            .iter()
            .find(|it| ops == slice::from_ref(&it.op))?
            .result
    }

    /// Applies `ops` in turn to a new value. The results are named after their operands, unless
    /// they are given a `name`.
    pub fn convert(&mut self, mut value: ValueId, ops: &[Op], name: Option<&str>) -> Built {
        let builder = &mut self.new.builder;
        for op in ops {
            let result = builder.apply(op.clone(), &[value])?;
            let name = match name {
                Some(name) => name.to_owned(),
                None => format!("{}/{}", builder.value(value).name(), op.name()),
            };
            builder.suggest_name(result, &name)?;
            value = result;
        }
        Ok(value)
    }

    /// Carries a requirement over. Fails if the new dimensions can never meet it.
    pub fn require(&mut self, old: &Requirement) -> Result<(), Error> {
        let new = Requirement {
            left: self.new.dim(&old.left),
            relation: old.relation,
            right: self.new.dim(&old.right),
        };
        let builder = &mut self.new.builder;
        if new.verdict() == Some(false) {
            let reason = format!("{old}, but they are {} and {}", new.left, new.right);
            return Err(builder.refusal("the shapes do not suit it", &[], reason));
        }
        builder.require(new)
    }
}

fn shared_conversions(graph: &Graph, edits: &Edits<'_>) -> HashMap<ValueId, Vec<SharedConversion>> {
    let mut shared: HashMap<_, Vec<SharedConversion>> = HashMap::new();
    if edits.conversions.is_empty() {
        return shared;
    }
    for node in graph.nodes() {
        // A loop overwrites the copies that it is given, so each must be its own.
        if node.op().is_control() {
            continue;
        }
        for (index, operand) in node.operands().enumerate() {
            if operand.is_constant()
                && let [op] = edits.conversions_at(Use::Operand(node.id(), index))
            {
                let known = shared.entry(operand.id()).or_default();
                if known.iter().all(|other| other.op != *op) {
                    known.push(SharedConversion {
                        op: op.clone(),
                        result: None,
                    });
                }
            }
        }
    }
    shared
}
