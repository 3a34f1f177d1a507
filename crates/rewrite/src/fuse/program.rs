//! Joins elementwise nodes into one formula.

use tenure_graph::{Formula, Node, Op, Step, Term, Value};

use super::patterns::literal;

/// A formula under construction, and the tensors that it reads.
#[derive(Clone, Default)]
pub(super) struct Program<'g> {
    pub formula: Formula,
    pub operands: Vec<Value<'g>>,
    /// The values that have a step.
    known: Vec<(Value<'g>, usize)>,
}

impl<'g> Program<'g> {
    /// Appends the formula of `node`, whose result is then the last step. `None` if it does not fit.
    pub fn push(&mut self, node: Node<'g>) -> Option<()> {
        let Op::Map(map) = node.op() else { return None };
        let mut steps = Vec::new();
        for step in map.0.steps() {
            steps.push(match step.term {
                Term::Operand(index) => self.load(node.operand(index))?,
                term => self.formula.push(Step {
                    term: term.renumbered(|earlier| steps[earlier]),
                    ..*step
                })?,
            });
        }
        self.known.push((
            node.result(0),
            *steps
                .last()
                .filter(|&&last| last + 1 == self.formula.steps().len())?,
        ));
        Some(())
    }

    fn load(&mut self, value: Value<'g>) -> Option<usize> {
        if let Some(&(_, step)) = self.known.iter().find(|(known, _)| *known == value) {
            return Some(step);
        }
        let term = literal(value).map(Term::Literal).unwrap_or_else(|| {
            self.operands.push(value);
            Term::Operand(self.operands.len() - 1)
        });
        let step = self.formula.push(Step {
            term,
            dtype: value.dtype(),
        })?;
        self.known.push((value, step));
        Some(step)
    }
}
