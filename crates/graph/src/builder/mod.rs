//! Builds a graph, checking each node as it is added.

mod control;
mod leaves;
mod nodes;
mod operators;
mod unread;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ctx_arena::{Context, Footprint, Mode, TensorSpec};
use smallvec::SmallVec;

pub use control::{Iteration, MAX_NESTING, Next};

use crate::dim::Derivations;
use crate::graph::ValueEntry;
use crate::ports::PortsByName;
use crate::{
    Dim, Error, Graph, Layout, MAX_RANK, Origin, Region, Requirement, Symbol, TensorType, Value,
    ValueId,
};

/// Builds a [`Graph`]. Values exist before their uses, so the nodes are in topological order.
#[derive(Debug)]
pub struct Builder {
    graph: Graph,
    /// Whether a full context may move to a larger block.
    grows: bool,
    interned: HashMap<Dim, usize>,
    input_symbols: HashMap<String, Dim>,
    input_names: HashSet<String>,
    output_names: HashSet<String>,
    /// The regions being built, outermost first.
    scopes: Vec<Scope>,
    scopes_opened: u32,
    notes: Vec<Note>,
    label: Option<Arc<str>>,
    /// The work spent on loop bodies that had to be built again.
    discarded: usize,
    /// What each loop within the loop that is being built was found to change.
    changes: HashMap<control::Place, control::Changes>,
    /// Whether nothing reads the nodes that are being added.
    is_unread: bool,
    folding: Folding,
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

#[derive(Debug, Default)]
struct Scope {
    id: u32,
    /// How many loops and sides of branches were begun directly in it.
    begun: u32,
    region: Region,
    required: HashSet<Requirement>,
    read: HashMap<ValueId, Vec<Dim>>,
}

/// What only the builder needs to know of a value.
#[derive(Debug)]
struct Note {
    scope: u32,
    named: bool,
}

/// A value on its way into the graph.
struct Draft {
    name: String,
    tensor: TensorType,
    layout: Layout,
    origin: Origin,
    view_of: Option<ValueId>,
    constant: bool,
    counted: bool,
    contents: Option<Vec<Dim>>,
}

impl Draft {
    fn owner(name: impl Into<String>, tensor: TensorType, origin: Origin) -> Self {
        let layout = Layout::dense(&tensor.shape, crate::AxisOrder::RowMajor);
        let made_by_run = matches!(origin, Origin::Node(_) | Origin::Parameter);
        let unplaceable = !tensor.dtype.is_plain() || tensor.shape.iter().any(Dim::is_run_time);
        let counted =
            made_by_run && unplaceable && tensor.shape.iter().all(|dim| dim.upper_bound() > 0);
        Self {
            name: name.into(),
            tensor,
            layout,
            origin,
            view_of: None,
            constant: false,
            counted,
            contents: None,
        }
    }

    fn check(&self) -> Result<(), Error> {
        let (tensor, layout) = (&self.tensor, &self.layout);
        let bytes = tensor.elements() * tensor.dtype.bytes();
        let reason = if tensor.rank() > MAX_RANK {
            format!("it has more than {MAX_RANK} axes")
        } else if tensor.shape.iter().any(|dim| dim.upper_bound() < 0) {
            "a dimension is negative".into()
        } else if !tensor.shape.iter().all(Dim::is_valid) {
            "a dimension overflows, divides by zero or is too complex".into()
        } else if !layout
            .strides
            .iter()
            .chain([&layout.offset, &bytes])
            .all(Dim::is_valid)
        {
            "its size in bytes does not fit in 64 bits".into()
        } else {
            return Ok(());
        };
        Err(Error::Tensor {
            name: self.name.clone(),
            tensor: Box::new(tensor.clone()),
            reason,
        })
    }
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
            links: 1,
            name_bytes: 16,
            data_bytes: 0,
        };
        let mut builder = Self::new(name);
        builder
            .graph
            .context
            .relocate(Context::bytes_for(values, typical).saturating_add(name_bytes))?;
        Ok(builder)
    }

    /// A builder that keeps to the caller's context, and reports when that is full.
    pub fn in_context(name: impl Into<String>, context: Context<'static>) -> Self {
        let graph = Graph {
            name: name.into(),
            source: None,
            is_guessed: false,
            context,
            dims: Vec::new(),
            constants: Vec::new(),
            values: Vec::new(),
            nodes: Vec::new(),
            body: Region::default(),
            symbols: Vec::new(),
            derivations: Derivations::default(),
            requirements: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            states: Vec::new(),
            ports_by_name: PortsByName::default(),
        };
        Self {
            graph,
            grows: false,
            interned: HashMap::new(),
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
        self.graph.body = self.scopes.swap_remove(0).region;
        self.graph.ports_by_name = PortsByName::of(&self.graph);
        self.graph.derivations.finish(self.graph.symbols.len());
        self.graph
    }

    /// Looks up a value of this builder.
    pub fn value(&self, id: ValueId) -> Value<'_> {
        self.graph.value(id)
    }

    /// Makes [`Graph::fingerprint`] that of the file that is being imported.
    pub fn set_source(&mut self, fingerprint: crate::Fingerprint) {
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
            self.apply(crate::ops::Reshape { shape }, &[value])?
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
            let record = self.graph.values[value.index()].record;
            self.with_room(|context| context.rename(record, name))?;
            self.notes[value.index()].named = true;
        }
        Ok(())
    }

    /// The value, if the region being built may use it.
    fn visible(&self, id: ValueId) -> Result<Value<'_>, Error> {
        let note = self.notes.get(id.index()).ok_or(Error::OutOfScope)?;
        self.scopes
            .iter()
            .find(|scope| scope.id == note.scope)
            .ok_or(Error::OutOfScope)?;
        Ok(self.graph.value(id))
    }

    fn scope(&mut self) -> &mut Scope {
        self.scopes
            .last_mut()
            .expect("the outermost scope never closes")
    }

    pub(crate) fn derivations(&mut self) -> &mut Derivations {
        &mut self.graph.derivations
    }

    fn new_symbol(&mut self, name: String, bounds: (i64, i64), run_time: bool) -> Symbol {
        let symbol = Symbol::new(self.graph.symbols.len(), name, bounds, run_time);
        self.graph.symbols.push(symbol.clone());
        symbol
    }

    fn add_value(&mut self, draft: Draft) -> Result<ValueId, Error> {
        draft.check()?;
        let Draft {
            name,
            tensor,
            layout,
            origin,
            view_of,
            constant,
            counted,
            contents,
        } = draft;
        let id = ValueId(self.graph.values.len() as u32);
        let [shape, strides] = [&tensor.shape, &layout.strides].map(|dims| {
            dims.iter()
                .map(|dim| self.intern(dim))
                .collect::<SmallVec<[i64; 8]>>()
        });
        let link = view_of.map(|root| self.graph.values[root.index()].record);
        let spec = TensorSpec {
            name: &name,
            dtype: tensor.dtype.code(),
            shape: &shape,
            strides: &strides,
            offset: self.intern(&layout.offset),
            links: link.as_slice(),
            data_bytes: 0,
        };
        let record = self.with_room(|context| context.new_tensor(&spec))?;
        let (root, contents) = (view_of.unwrap_or(id), contents.map(Arc::from));
        self.graph.values.push(ValueEntry {
            record,
            origin,
            root,
            constant,
            counted,
            contents,
        });
        let is_leaf = !matches!(origin, Origin::Node(_) | Origin::Parameter);
        let scope = if is_leaf { 0 } else { self.scope().id };
        self.notes.push(Note {
            scope,
            named: is_leaf,
        });
        Ok(id)
    }

    fn intern(&mut self, dim: &Dim) -> i64 {
        dim.as_const().filter(|&word| word >= 0).unwrap_or_else(|| {
            !(*self.interned.entry(dim.clone()).or_insert_with(|| {
                self.graph.dims.push(dim.clone());
                self.graph.dims.len() - 1
            }) as i64)
        })
    }

    fn with_room<T>(
        &mut self,
        write: impl Fn(&mut Context<'static>) -> Result<T, ctx_arena::Error>,
    ) -> Result<T, Error> {
        let context = &mut self.graph.context;
        match write(context) {
            Err(ctx_arena::Error::Full { needed, .. }) if self.grows => {
                context.relocate(context.capacity().saturating_add(needed).saturating_mul(2))?;
                Ok(write(context)?)
            }
            result => Ok(result?),
        }
    }
}
