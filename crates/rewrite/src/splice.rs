//! Edits that other crates make: several nodes replaced by what a function builds.

use std::fmt;

use tenure_graph::{Builder, Node, NodeId, Substitution, Value, ValueId, Values};

type Build<'g> =
    dyn Fn(&mut Builder, &Substitution<'_>, &[ValueId]) -> Result<Values, tenure_graph::Error> + 'g;

/// Another way to compute some values of a graph. Ids are those of the old graph.
pub struct Splice<'g> {
    /// The node in whose place it is built.
    pub at: NodeId,
    /// The values that it reads. `build` gets their counterparts.
    pub operands: Vec<ValueId>,
    /// The values that `build` returns the counterparts of. Nothing that stays may read them before `at`.
    pub results: Vec<ValueId>,
    /// Adds the new nodes, which are all left to the run. It may be called more than once, within a loop whose shapes have yet to settle.
    pub build: Box<Build<'g>>,
}

impl<'g> Splice<'g> {
    /// Another way to compute the results of one node.
    pub fn of(
        node: Node<'_>,
        operands: Vec<ValueId>,
        build: impl Fn(
            &mut Builder,
            &Substitution<'_>,
            &[ValueId],
        ) -> Result<Values, tenure_graph::Error>
        + 'g,
    ) -> Self {
        Self {
            at: node.id(),
            operands,
            results: node.results().map(Value::id).collect(),
            build: Box::new(build),
        }
    }
}

impl fmt::Debug for Splice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Splice({:?} from {:?})", self.results, self.operands)
    }
}
