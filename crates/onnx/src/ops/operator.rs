//! One row of the table of operators.

use std::ops::RangeInclusive;

use smallvec::smallvec;
use tenure_graph::{Builder, ValueId, Values};

use crate::Result;
use crate::reader::NodeReader;

/// An operator of ONNX's default set that can be imported.
#[derive(Debug)]
pub struct Operator {
    /// Its name in ONNX.
    pub name: &'static str,
    /// The oldest opset in which it is understood. So it is in all later ones.
    pub since: i64,
    /// What the specification allows and is refused, or else nothing.
    pub refuses: &'static str,
    pub(super) operands: RangeInclusive<usize>,
    pub(super) rule: Rule,
}

/// Builds the results of a node.
#[derive(Debug)]
pub(super) enum Rule {
    One(fn(&mut Builder, &NodeReader<'_, '_>) -> Result<ValueId>),
    Several(fn(&mut Builder, &NodeReader<'_, '_>) -> Result<Values>),
}

impl Operator {
    pub(crate) fn import(&self, b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Values> {
        let opset = node.opset();
        let since = self.since;
        node.ensure(opset > 0, "the model does not say which opset it uses")?;
        if opset < since {
            return Err(node.refuse(format!(
                "it is supported from opset {since} on, but the model uses {opset}"
            )));
        }
        node.check_operands(self.operands.clone())?;
        let results = match self.rule {
            Rule::One(rule) => smallvec![rule(b, node)?],
            Rule::Several(rule) => rule(b, node)?,
        };
        node.check_all_read()?;
        Ok(results)
    }
}
