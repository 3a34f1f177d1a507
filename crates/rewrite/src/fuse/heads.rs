//! Spares an attention the copies that exporters make for it: of each key and value for every head that shares
//! them, and of a mask of bools as numbers.

use tenure_graph::ops::{Attention, Cut};
use tenure_graph::{Dim, Graph, Node, Op, Target, Term, Unary, Value, ValueId};

use super::patterns::{literal, term};
use crate::edits::Edits;
use crate::new_graph::{Built, NewGraph};

pub(super) fn edits<'g>(graph: &'g Graph, _: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    for node in graph.nodes() {
        let Op::Attention(old) = node.op() else {
            continue;
        };
        let repeats = repeated_operands(node, old);
        let bias = old.operands().bias.filter(|_| old.fill.is_none());
        let mask = bias.and_then(|at| Some((at, Mask::behind(node.operand(at))?)));
        if node.is_constant() || (repeats.is_none() && mask.is_none()) {
            continue;
        }

        let mut op = old.clone();
        let mut operands: Vec<_> = node.operands().collect();
        if let Some([keys, values]) = &repeats {
            op.group = Some(keys.group);
            operands[1] = keys.source;
            operands[2] = values.source;
        }
        // The bools take the place of the bias among the operands.
        if let Some((at, mask)) = &mask {
            op.bias = false;
            op.fill = Some(mask.fill);
            op.adds_fill = true;
            operands[*at] = mask.selection.operand(0);
        }

        edits.replace(node, operands, move |new, given| {
            let mut operands = given.to_vec();
            for (at, repeated) in (1..).zip(repeats.iter().flatten()) {
                operands[at] = repeated.once(new, given[at])?;
            }
            if let Some((at, mask)) = &mask {
                operands[*at] = mask.keep(new, given[*at])?;
            }
            new.apply(op.clone(), &operands)
        });
    }
    edits
}

/// The keys and the values, if both repeat their heads alike.
fn repeated_operands<'g>(node: Node<'g>, op: &Attention) -> Option<[Repeated<'g>; 2]> {
    let keys = Repeated::behind(node.operand(1))?;
    let values = Repeated::behind(node.operand(2))?;
    let heads = |value: Value<'_>| value.dim(value.rank() - 3);
    let all = heads(node.result(0));
    let are_alike =
        keys.group == values.group && heads(keys.value) == all && heads(values.value) == all;
    (op.group.is_none() && are_alike).then_some([keys, values])
}

/// Keys or values in which each head comes several times in a row.
struct Repeated<'g> {
    value: Value<'g>,
    /// The same elements, whose third axis from the end does the repeating, with a stride of zero.
    source: Value<'g>,
    group: usize,
}

impl<'g> Repeated<'g> {
    fn behind(value: Value<'g>) -> Option<Self> {
        let heads = value.rank().checked_sub(4)? + 1;
        let source = if value.layout().strides[heads] == 0 {
            value
        } else {
            before_joining(value, heads)?
        };
        let repeating = source.rank() - 3;
        let group = usize::try_from(source.dim(repeating).as_const()?).ok()?;
        let repeats = group > 1 && source.layout().strides[repeating] == 0;
        repeats.then_some(Self {
            value,
            source,
            group,
        })
    }

    /// A view of the source's counterpart with each head once.
    fn once(&self, new: &mut NewGraph<'_>, source: ValueId) -> Built {
        let repeating = self.source.rank() - 3;
        let first = new.builder.slice(source, repeating, Cut::range(0, 1))?;
        let mut shape = new.shape(self.value);
        let heads = shape.len() - 3;
        shape[heads] = shape[heads].floor_div(self.group);
        new.builder.reshape(first, shape)
    }
}

/// What was copied to make `value`, if that only joined two axes into the one at `heads`.
fn before_joining(value: Value<'_>, heads: usize) -> Option<Value<'_>> {
    let root = value.root();
    let copy = root.producer()?;
    let is_whole = value.shape() == root.shape() && value.layout() == root.layout();
    if !is_whole || !matches!(copy.op(), Op::Reshape(_)) {
        return None;
    }
    let source = copy.operand(0);
    let mut shape = source.shape();
    if shape.len() != value.rank() + 1 {
        return None;
    }
    let repeats: Dim = shape.remove(heads + 1);
    shape[heads] = &shape[heads] * repeats;
    (shape == value.shape()).then_some(source)
}

/// A bias that bools choose: zero or `fill`.
struct Mask<'g> {
    selection: Node<'g>,
    /// Those between it and the attention, from the last to the first.
    views: Vec<Node<'g>>,
    /// Whether the bools mark what is filled, and not what is kept.
    is_inverted: bool,
    fill: f32,
}

impl<'g> Mask<'g> {
    fn behind(bias: Value<'g>) -> Option<Self> {
        let mut views = Vec::new();
        let mut node = bias.producer()?;
        while node.is_view() && node.operands().len() == 1 {
            views.push(node);
            node = node.operand(0).producer()?;
        }
        let Term::Select(..) = term(node)? else {
            return None;
        };
        let (is_inverted, fill) = match (literal(node.operand(1))?, literal(node.operand(2))?) {
            (0.0, fill) => (false, fill),
            (fill, 0.0) => (true, fill),
            _ => return None,
        };
        Some(Self {
            selection: node,
            views,
            is_inverted,
            fill: fill as f32,
        })
    }

    /// The bools that are true where the bias is zero, in its shape.
    fn keep(&self, new: &mut NewGraph<'_>, mut bools: ValueId) -> Built {
        if self.is_inverted {
            bools = new.builder.unary(Unary::Not, bools)?;
        }
        let shape = new.shape(self.selection.result(0));
        bools = new.builder.broadcast(bools, shape)?;
        for view in self.views.iter().rev() {
            bools = new.apply(view.op().clone(), &[bools])?;
        }
        Ok(bools)
    }
}
