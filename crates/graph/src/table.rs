//! What a graph records of each value. It knows no operator, so shape rules can read it.

use std::collections::HashMap;
use std::sync::Arc;

use ctx_arena::{Context, TensorHandle};
use smallvec::SmallVec;

use crate::dim::Dim;
use crate::dtype::DType;
use crate::ids::{Origin, ValueId};
use crate::types::{Layout, Shape, TensorType};

/// The values of one graph, by id.
#[derive(Debug)]
pub(crate) struct ValueTable {
    /// Holds each value's name, type, shape, layout and the index of its constant.
    pub context: Context<'static>,
    pub dims: DimTable,
    pub entries: Vec<ValueEntry>,
}

/// What the context does not hold of a value.
#[derive(Debug)]
pub(crate) struct ValueEntry {
    pub record: TensorHandle,
    pub origin: Origin,
    /// Kept here and not as a link of the record, since planning asks for it at every turn.
    pub root: ValueId,
    pub constant: bool,
    pub counted: bool,
    pub contents: Option<Arc<[Dim]>>,
}

impl ValueTable {
    pub fn new(context: Context<'static>) -> Self {
        Self {
            context,
            dims: DimTable::default(),
            entries: Vec::new(),
        }
    }

    pub fn info(&self, id: ValueId) -> ValueInfo<'_> {
        ValueInfo { table: self, id }
    }

    pub fn entry(&self, id: ValueId) -> &ValueEntry {
        &self.entries[id.index()]
    }
}

/// Lets records, which hold only numbers, hold dimensions: a constant of at least zero is its own code, and any
/// other has the complement of its place in a list.
#[derive(Debug, Default)]
pub(crate) struct DimTable {
    list: Vec<Dim>,
    codes: HashMap<Dim, i64>,
}

impl DimTable {
    pub fn encode(&mut self, dim: &Dim) -> i64 {
        if let Some(code @ 0..) = dim.as_const() {
            return code;
        }
        if let Some(&code) = self.codes.get(dim) {
            return code;
        }

        let code = !(self.list.len() as i64);
        self.list.push(dim.clone());
        self.codes.insert(dim.clone(), code);
        code
    }

    pub fn encode_all(&mut self, dims: &[Dim]) -> SmallVec<[i64; 8]> {
        dims.iter().map(|dim| self.encode(dim)).collect()
    }

    /// Frees what only encoding needs.
    pub fn finish(&mut self) {
        self.codes = HashMap::new();
    }

    fn decode(&self, code: i64) -> Dim {
        if code >= 0 {
            code.into()
        } else {
            self.list[!code as usize].clone()
        }
    }

    fn decode_all(&self, codes: &[i64]) -> Shape {
        codes.iter().map(|&code| self.decode(code)).collect()
    }
}

/// A [`Value`](crate::Value) without the graph around it. That type documents the methods.
#[derive(Clone, Copy)]
pub(crate) struct ValueInfo<'g> {
    table: &'g ValueTable,
    id: ValueId,
}

impl<'g> ValueInfo<'g> {
    pub fn id(self) -> ValueId {
        self.id
    }

    pub fn name(self) -> &'g str {
        self.record().name()
    }

    pub fn dtype(self) -> DType {
        DType::from_code(self.record().dtype)
    }

    pub fn rank(self) -> usize {
        self.record().shape.len()
    }

    pub fn shape(self) -> Shape {
        self.table.dims.decode_all(self.record().shape)
    }

    pub fn dim(self, axis: usize) -> Dim {
        self.table.dims.decode(self.record().shape[axis])
    }

    pub fn tensor_type(self) -> TensorType {
        TensorType {
            dtype: self.dtype(),
            shape: self.shape(),
        }
    }

    pub fn elements(self) -> Dim {
        self.shape().into_iter().product()
    }

    pub fn is_empty(self) -> bool {
        let mut codes = self.record().shape.iter();
        codes.any(|&code| self.table.dims.decode(code).upper_bound() <= 0)
    }

    pub fn layout(self) -> Layout {
        let record = self.record();
        Layout {
            offset: self.table.dims.decode(record.offset),
            strides: self.table.dims.decode_all(record.strides),
        }
    }

    pub fn root(self) -> ValueId {
        self.entry().root
    }

    pub fn origin(self) -> Origin {
        self.entry().origin
    }

    pub fn is_constant(self) -> bool {
        self.entry().constant
    }

    pub fn contents(self) -> Option<&'g [Dim]> {
        self.entry().contents.as_deref()
    }

    /// Its place among the graph's constants, if it is a weight.
    pub fn constant_index(self) -> Option<usize> {
        match self.record().data {
            ctx_arena::Data::External(index) => Some(index as usize),
            _ => None,
        }
    }

    fn entry(self) -> &'g ValueEntry {
        self.table.entry(self.id)
    }

    fn record(self) -> ctx_arena::Tensor<'g> {
        self.table
            .context
            .tensor(self.entry().record)
            .expect("a graph never resets its context")
    }
}
