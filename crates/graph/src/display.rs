//! A graph as text, a line for each node, and the digest of that text.

use std::fmt::{self, Display, Formatter, Write};

use crate::fingerprint::Fingerprint;
use crate::graph::{Graph, Region};
use crate::ids::ValueId;
use crate::text::joined;
use crate::value::Value;

impl Display for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let states = self.states.iter().map(|state| self.value(state.before));
        writeln!(
            f,
            "{}({})",
            self.name,
            joined(self.inputs().chain(states).map(typed))
        )?;
        self.write_region(f, &self.body, 1)?;
        writeln!(f, "  return {}", joined(self.results().map(Value::name)))
    }
}

impl Graph {
    /// A digest of the structure, without the values of weights: that of the file, if it was imported.
    pub fn fingerprint(&self) -> Fingerprint {
        if let Some(source) = self.source {
            return source;
        }

        // Writing to a digest cannot fail. The text leaves out the operators' attributes, so they follow it.
        let mut digest = Fingerprint::default();
        _ = write!(digest, "{self}");
        for node in self.nodes() {
            _ = write!(digest, "{:?}", node.op());
        }
        digest
    }

    fn write_region(&self, f: &mut Formatter<'_>, region: &Region, depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        let names = |values: &[ValueId]| joined(values.iter().map(|&id| self.value(id).name()));
        for node in region.nodes.iter().map(|&id| self.node(id)) {
            let results = joined(node.results().map(typed));
            let operands = joined(node.operands().map(Value::name));
            let assign = if results.is_empty() { "" } else { " = " };
            write!(
                f,
                "{indent}{results}{assign}{}({operands})",
                node.op().name()
            )?;
            match node.window() {
                Some(window) => writeln!(f, " into {}", window.root().name())?,
                None => writeln!(f)?,
            }
            for inner in node.regions() {
                writeln!(f, "{indent}  region({})", names(&inner.parameters))?;
                self.write_region(f, inner, depth + 2)?;
                writeln!(f, "{indent}    yield {}", names(&inner.yields))?;
            }
        }
        Ok(())
    }
}

fn typed(value: Value<'_>) -> String {
    format!("{}: {}", value.name(), value.tensor_type())
}
