//! Joins elementwise nodes into one formula.

use tenure_graph::{Formula, Node, Op, Step, Term, Value};

use super::patterns::literal;

/// A formula under construction, and the tensors that it reads.
#[derive(Clone, Default)]
pub(super) struct Joined<'g> {
    pub formula: Formula,
    pub operands: Vec<Value<'g>>,
    /// The values that have a step.
    known: Vec<(Value<'g>, usize)>,
}

impl<'g> Joined<'g> {
    /// Appends the formula of `node`, whose result is then the last step. `None` if it does not fit.
    pub fn push(&mut self, node: Node<'g>) -> Option<()> {
        let Op::Map(map) = node.op() else { return None };

        // For each step of the node's formula, its number in this one.
        let mut steps = Vec::new();
        for step in map.0.steps() {
            let number = match step.term {
                Term::Operand(index) => self.load(node.operand(index))?,
                term => {
                    let term = term.renumbered(|earlier| steps[earlier]);
                    self.formula.push(Step { term, ..*step })?
                }
            };
            steps.push(number);
        }

        // A formula's result is its last step, which an operand that was loaded earlier is not.
        let last = *steps.last()?;
        if last + 1 != self.formula.steps().len() {
            return None;
        }
        self.known.push((node.result(0), last));
        Some(())
    }

    fn load(&mut self, value: Value<'g>) -> Option<usize> {
        if let Some(&(_, step)) = self.known.iter().find(|(known, _)| *known == value) {
            return Some(step);
        }
        let term = match literal(value) {
            Some(number) => Term::Literal(number),
            None => {
                self.operands.push(value);
                Term::Operand(self.operands.len() - 1)
            }
        };
        let step = self.formula.push(Step {
            term,
            dtype: value.dtype(),
        })?;
        self.known.push((value, step));
        Some(step)
    }
}
