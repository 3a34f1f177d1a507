//! What branches and loops share.

use super::base::Builder;
use super::draft::Draft;
use super::scope::Scope;
use crate::dim::{Dim, Interval, SymbolKind};
use crate::dtype::DType;
use crate::error::Error;
use crate::graph::Region;
use crate::ids::{Origin, ValueId, Values};
use crate::ops::Op;
use crate::refusal::Refusal;
use crate::types::{Shape, TensorType};

/// The deepest that regions may nest.
pub const MAX_NESTING: usize = 32;

impl Builder {
    /// A new region with the nodes that `build` adds, which yields the values that it returns.
    pub(super) fn in_region<E: From<Error>>(
        &mut self,
        build: impl FnOnce(&mut Self) -> Result<Values, E>,
    ) -> Result<Region, E> {
        if self.scopes.len() > MAX_NESTING {
            return Err(Error::TooDeep.into());
        }
        let label = self.label.clone();
        self.scopes.push(Scope {
            id: self.scopes_opened,
            ..Scope::default()
        });
        self.scopes_opened += 1;

        // The scope ends after a failure too, since the caller may go on without this region.
        let region = build(self).and_then(|yields| Ok(self.take_region(yields)?));
        self.scopes.pop();
        self.label = label;
        region
    }

    fn take_region(&mut self, yields: Values) -> Result<Region, Error> {
        for &id in &yields {
            self.visible(id)?;
        }
        let region = std::mem::take(&mut self.scope().region);
        Ok(Region { yields, ..region })
    }

    /// Adds a loop, whose results have these types.
    pub(super) fn add_control(
        &mut self,
        op: Op,
        operands: &[ValueId],
        types: Vec<TensorType>,
        regions: Vec<Region>,
    ) -> Result<Values, Error> {
        let name = self.node_name(&op);
        let mut drafts = Vec::with_capacity(types.len());
        for (at, tensor) in types.into_iter().enumerate() {
            drafts.push(Draft::owner(
                format!("{name}.{at}"),
                tensor,
                Origin::Parameter,
            ));
        }
        self.add_node(op, operands, drafts, regions)
    }

    /// A new symbol, which a run sets when it hands a value over.
    pub(super) fn unknown_length(&mut self) -> Dim {
        self.length_up_to(i64::MAX)
    }

    /// The same, where no value that is handed over is longer than `most`.
    pub(super) fn length_up_to(&mut self, most: i64) -> Dim {
        let name = format!("?{}", self.graph.symbols.len());
        self.new_symbol(name, Interval::new(0, most), SymbolKind::RunTime)
            .into()
    }

    /// `condition` as a scalar. `op` is what an error names.
    pub(super) fn scalar_condition(
        &mut self,
        op: &str,
        condition: ValueId,
    ) -> Result<ValueId, Error> {
        if self.visible(condition)?.dtype() != DType::Bool {
            return Err(self.refuse(op, &[condition], Refusal::ConditionType));
        }
        self.reshape(condition, Shape::new())
    }

    /// The value of a scalar condition, if it can be said in symbols.
    pub(super) fn condition_as_dim(&self, condition: ValueId) -> Option<Dim> {
        self.value(condition).contents()?.first().cloned()
    }
}
