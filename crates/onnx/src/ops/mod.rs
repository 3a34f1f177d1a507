//! ONNX's operators, each spelled in those of the IR.

mod control;
mod dims;
mod elementwise;
mod indexing;
mod normalization;
mod pad;
mod products;
mod quantization;
mod reductions;
mod reshape;
mod resize;
mod sequences;
mod sources;
mod table;
mod views;
mod windows;

use std::ops::RangeInclusive;

use smallvec::smallvec;
use tenure_graph::{Builder, ValueId, Values};

use crate::Result;
use crate::import::Call;
use crate::syntax::OperatorName;

/// An operator of ONNX's default set that can be imported.
#[derive(Debug)]
pub struct Operator {
    /// Its name in ONNX.
    pub name: &'static str,
    /// The oldest opset in which it is understood. So it is in all later ones.
    pub since: i64,
    /// What the specification allows and is refused, or else nothing.
    pub refuses: &'static str,
    operands: RangeInclusive<usize>,
    rule: Rule,
}

#[derive(Debug)]
enum Rule {
    One(fn(&mut Builder, &Call<'_, '_>) -> Result<ValueId>),
    Several(fn(&mut Builder, &Call<'_, '_>) -> Result<Values>),
}

/// Every operator that can be imported, by name.
pub fn operators() -> &'static [Operator] {
    table::OPERATORS
}

pub(crate) fn find(op: OperatorName<'_>) -> Option<&'static Operator> {
    let at = operators()
        .binary_search_by_key(&op.name, |operator| operator.name)
        .ok()?;
    (op.domain.is_empty() && op.overload.is_empty()).then(|| &operators()[at])
}

impl Operator {
    pub(crate) fn import(&self, b: &mut Builder, call: &Call<'_, '_>) -> Result<Values> {
        let (opset, since) = (call.opset(), self.since);
        call.ensure(opset > 0, "the model does not say which opset it uses")?;
        if opset < since {
            return Err(call.refuse(format!(
                "it is supported from opset {since} on, but the model uses {opset}"
            )));
        }
        call.check_operands(self.operands.clone())?;
        let results = match self.rule {
            Rule::One(rule) => smallvec![rule(b, call)?],
            Rule::Several(rule) => rule(b, call)?,
        };
        call.check_all_read().map(|()| results)
    }
}
