//! The builder itself, and how it records a value.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ctx_arena::{Context, Footprint, Mode, TensorSpec};

use super::draft::Draft;
use super::scope::{Changes, LoopKey, Scope};
use crate::dim::{Derivations, Dim, Interval, Symbol, SymbolKind};
use crate::error::Error;
use crate::fingerprint::Fingerprint;
use crate::graph::Graph;
use crate::ids::ValueId;
use crate::ops::Reshape;
use crate::table::ValueEntry;
use crate::types::TensorType;
use crate::value::Value;

/// Builds a [`Graph`]. Values exist before their uses, so the nodes are in topological order.
#[derive(Debug)]
pub struct Builder {
    pub(super) graph: Graph,
    /// Whether a full context may move to a larger block.
    grows: bool,
    /// What each name of an input's length stands for: a symbol, or the length that it was fixed to.
    pub(super) input_symbols: HashMap<String, Dim>,
    pub(super) input_names: HashSet<String>,
    pub(super) output_names: HashSet<String>,
    /// The regions being built, outermost first.
    pub(super) scopes: Vec<Scope>,
    pub(super) scopes_opened: u32,
    /// By value.
    pub(super) notes: Vec<Note>,
    pub(super) label: Option<Arc<str>>,
    /// The values of loop bodies that had to be built again.
    pub(super) discarded: usize,
    /// What each loop within the loop that is being built was found to change.
    pub(super) changes: HashMap<LoopKey, Changes>,
    /// Whether nothing reads the nodes that are being added.
    pub(super) is_unread: bool,
    pub(super) folding: Folding,
}

/// When a kernel runs whose operands are all constant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Folding {
    /// Once, at compile time. Its results are constants.
    #[default]
    AtCompileTime,
    /// In each run. Its results are planned like any others.
    Deferred,
}

/// What only the builder needs to know of a value.
#[derive(Debug)]
pub(super) struct Note {
    /// The id of the scope that defines it.
    pub scope: u32,
    /// Whether its name was chosen, and so must not be replaced.
    pub named: bool,
}

impl Builder {
    /// A builder whose context grows as needed.
    pub fn new(name: impl Into<String>) -> Self {
        let mut builder = Self::in_context(name, Context::in_block(&mut [], Mode::NoAlloc));
        builder.grows = true;
        builder
    }

    /// As [`Builder::new`], with room from the start for `values` whose names take `name_bytes` in all.
    pub fn with_capacity(
        name: impl Into<String>,
        values: usize,
        name_bytes: usize,
    ) -> Result<Self, Error> {
        let typical = Footprint {
            rank: 4,
            name_bytes: 16,
            ..Footprint::default()
        };
        let mut builder = Self::new(name);
        let bytes = Context::bytes_for(values, typical).saturating_add(name_bytes);
        builder.graph.table.context.relocate(bytes)?;
        Ok(builder)
    }

    /// A builder that keeps to the caller's context, and reports when that is full.
    pub fn in_context(name: impl Into<String>, context: Context<'static>) -> Self {
        Self {
            graph: Graph::new(name.into(), context),
            grows: false,

            input_symbols: HashMap::new(),
            input_names: HashSet::new(),
            output_names: HashSet::new(),
            scopes: vec![Scope::default()],
            scopes_opened: 1,
            notes: Vec::new(),
            label: None,
            discarded: 0,
            changes: HashMap::new(),
            is_unread: false,
            folding: Folding::default(),
        }
    }

    /// The finished graph.
    pub fn finish(mut self) -> Graph {
        let outermost = self.scopes.swap_remove(0);
        self.graph.finish(outermost.region);
        let context = &mut self.graph.table.context;
        if self.grows && context.available() > context.used() / 8 {
            // If there is no memory for the smaller block, the larger one stays.
            _ = context.relocate(context.used());
        }
        self.graph
    }

    /// Looks up a value of this builder.
    pub fn value(&self, id: ValueId) -> Value<'_> {
        self.graph.value(id)
    }

    /// Makes [`Graph::fingerprint`] that of the file that is being imported.
    pub fn set_source(&mut self, fingerprint: Fingerprint) {
        self.graph.source = Some(fingerprint);
    }

    /// Names the nodes that are added from now on.
    pub fn label(&mut self, name: &str) {
        self.label = Some(name.into());
    }

    /// Applies to the nodes that are added from now on.
    pub fn set_folding(&mut self, folding: Folding) {
        self.folding = folding;
    }

    /// Gives `value` a name. If it has one already, the result is a view of it under the new name.
    pub fn name(&mut self, value: ValueId, name: &str) -> Result<ValueId, Error> {
        let shape = self.visible(value)?.shape();
        let value = if self.notes[value.index()].named {
            self.apply(Reshape { shape }, &[value])?
        } else {
            value
        };
        self.suggest_name(value, name)?;
        Ok(value)
    }

    /// Gives `value` a name, unless it has one already.
    pub fn suggest_name(&mut self, value: ValueId, name: &str) -> Result<(), Error> {
        self.visible(value)?;
        if !self.notes[value.index()].named {
            let record = self.graph.table.entry(value).record;
            self.with_room(|context| context.rename(record, name))?;
            self.notes[value.index()].named = true;
        }
        Ok(())
    }

    /// The value, if the region being built may use it.
    pub(crate) fn visible(&self, id: ValueId) -> Result<Value<'_>, Error> {
        let note = self.notes.get(id.index()).ok_or(Error::OutOfScope)?;
        if !self.scopes.iter().any(|scope| scope.id == note.scope) {
            return Err(Error::OutOfScope);
        }
        Ok(self.graph.value(id))
    }

    /// The types of values that are known to be of this builder.
    pub(super) fn types_of(&self, values: &[ValueId]) -> Vec<TensorType> {
        values
            .iter()
            .map(|&id| self.value(id).tensor_type())
            .collect()
    }

    /// Whether the region being built is the graph's own.
    pub(super) fn is_outermost(&self) -> bool {
        self.scopes.len() == 1
    }

    /// The region being built.
    pub(super) fn scope(&mut self) -> &mut Scope {
        self.scopes
            .last_mut()
            .expect("the outermost scope never closes")
    }

    pub(crate) fn derivations(&mut self) -> &mut Derivations {
        &mut self.graph.derivations
    }

    pub(super) fn new_symbol(
        &mut self,
        name: String,
        bounds: Interval,
        kind: SymbolKind,
    ) -> Symbol {
        let symbol = Symbol::new(self.graph.symbols.len(), name, bounds, kind);
        self.graph.symbols.push(symbol.clone());
        symbol
    }

    pub(super) fn add_value(&mut self, draft: Draft) -> Result<ValueId, Error> {
        draft.check()?;

        let dims = &mut self.graph.table.dims;
        let shape = dims.encode_all(&draft.tensor.shape);
        let strides = dims.encode_all(&draft.layout.strides);
        let spec = TensorSpec {
            name: &draft.name,
            dtype: draft.tensor.dtype.code(),
            shape: &shape,
            strides: &strides,
            offset: dims.encode(&draft.layout.offset),
            ..TensorSpec::default()
        };
        let record = self.with_room(|context| context.new_tensor(&spec))?;

        let id = ValueId(self.notes.len() as u32);
        self.graph.table.entries.push(ValueEntry {
            record,
            origin: draft.origin,
            root: draft.view_of.unwrap_or(id),
            constant: draft.constant,
            counted: draft.counted,
            contents: draft.contents.map(Arc::from),
        });

        // Inputs, weights and states exist throughout a run, in whichever region they were declared.
        let note = if draft.origin.is_made_by_run() {
            Note {
                scope: self.scope().id,
                named: false,
            }
        } else {
            Note {
                scope: Scope::OUTERMOST,
                named: true,
            }
        };
        self.notes.push(note);
        Ok(id)
    }

    /// Runs `write` on the context, which first moves to a larger block if it is full and may grow.
    fn with_room<T>(
        &mut self,
        write: impl Fn(&mut Context<'static>) -> Result<T, ctx_arena::Error>,
    ) -> Result<T, Error> {
        let context = &mut self.graph.table.context;
        match write(context) {
            Err(ctx_arena::Error::Full { needed, .. }) if self.grows => {
                context.relocate(context.capacity().saturating_add(needed).saturating_mul(2))?;
                Ok(write(context)?)
            }
            result => Ok(result?),
        }
    }
}
