//! Walks a subgraph's operators in their order, and keeps the value of each tensor.

use std::collections::{BTreeSet, HashMap, HashSet};

use tenure_graph::{Builder, Constant, Data, Fingerprint, Graph, MAX_RANK, TensorType, ValueId};

use crate::error::{Error, Result};
use crate::node::Node;
use crate::ops::{self, Padded};
use crate::schema::{Model, Subgraph, Tensor};
use crate::variables::Variables;

/// The format's own limit on a tensor.
const MAX_TENSOR_BYTES: u64 = 1 << 31;

/// Operators may share weights, and each makes a factor for every channel of its own. This many for each byte of the
/// file is far more than that takes in any model, and keeps a damaged one from filling the memory.
const FACTORS_PER_BYTE: usize = 8;

pub struct Importer<'m> {
    pub b: Builder,
    pub model: &'m Model,
    pub file: &'m Data,
    pub variables: Variables,
    /// By tensor: those that are an image with zeros around it.
    pub padded: HashMap<usize, Padded>,
    pub factors_left: usize,
    /// By tensor. They are distinct.
    names: Vec<String>,
    values: Vec<Option<ValueId>>,
}

pub fn import(model: &Model, file: &Data) -> Result<Graph> {
    let subgraph = &model.subgraphs[0];
    require_known_operators(model, subgraph)?;
    let name = if subgraph.name.is_empty() {
        "main"
    } else {
        &subgraph.name
    };
    let mut importer = Importer {
        b: Builder::new(name),
        model,
        file,
        variables: Variables::default(),
        padded: HashMap::new(),
        factors_left: file.len().saturating_mul(FACTORS_PER_BYTE),
        names: distinct_names(subgraph),
        values: vec![None; subgraph.tensors.len()],
    };
    importer.b.set_source(fingerprint(model, subgraph));

    for &input in &subgraph.inputs {
        let tensor = importer.tensor_type(input)?;
        let value = importer
            .b
            .input(&importer.names[input], tensor.dtype, tensor.shape)?;
        importer.values[input] = Some(value);
    }
    for (index, operator) in subgraph.operators.iter().enumerate() {
        let op = &model.op_names[operator.kind];
        let label = match operator.outputs.first() {
            Some(&output) => &importer.names[output],
            None => op,
        };
        importer.b.label(label);
        Node::new(&mut importer, index, operator).lower()?;
    }

    importer.variables.update_states(&mut importer.b)?;
    let mut listed = HashSet::new();
    for &output in &subgraph.outputs {
        if listed.insert(output) {
            let value = importer.value(output)?;
            importer.b.output(&importer.names[output], value)?;
        }
    }
    Ok(importer.b.finish())
}

impl<'m> Importer<'m> {
    pub fn tensor(&self, index: usize) -> &'m Tensor {
        &self.model.subgraphs[0].tensors[index]
    }

    /// The type that the file declares. Where it allows other lengths, these are the ones that it was saved with.
    pub fn tensor_type(&self, index: usize) -> Result<TensorType> {
        let tensor = self.tensor(index);
        let dtype = tensor
            .dtype
            .map_err(|kind| self.refuse(index, format!("{kind} tensors are not supported")))?;
        if tensor.shape.len() > MAX_RANK {
            return Err(self.refuse(index, format!("it has more than {MAX_RANK} axes")));
        }
        let mut bytes = dtype.bytes() as u64;
        for &length in &tensor.shape {
            // An empty axis must not hide the size of the others.
            bytes = bytes.saturating_mul(length.max(1) as u64);
            if length < 0 || bytes > MAX_TENSOR_BYTES {
                let reason = format!(
                    "the shape {:?} is negative, or takes more than 2 GiB",
                    tensor.shape
                );
                return Err(self.refuse(index, reason));
            }
        }
        Ok(TensorType::new(
            dtype,
            tensor.shape.iter().map(|&length| i64::from(length)),
        ))
    }

    /// The value of a weight, an input, or a result of an earlier operator.
    pub fn value(&mut self, index: usize) -> Result<ValueId> {
        if let Some(value) = self.values[index] {
            return Ok(value);
        }
        let tensor = self.tensor_type(index)?;
        let range = self.tensor(index).data.clone();
        if range.is_empty() && tensor.max_elements() != Some(0) {
            return Err(self.refuse(index, "it is read before anything writes it"));
        }
        let Some(data) = self.file.slice(range) else {
            return Err(self.refuse(index, "its elements lie past the end of the file"));
        };
        let value = self
            .b
            .constant(&self.names[index], tensor, Constant::Bytes(data))?;
        self.values[index] = Some(value);
        Ok(value)
    }

    /// Makes `value` a tensor's, which must have declared that type.
    pub fn define(&mut self, index: usize, value: ValueId) -> Result<()> {
        let declared = self.tensor_type(index)?;
        let found = self.b.value(value).tensor_type();
        if found != declared {
            let reason = format!("it is declared as {declared}, but its operator gives {found}");
            return Err(self.refuse(index, reason));
        }
        if self.values[index].is_some() {
            return Err(self.refuse(index, "it is written twice"));
        }
        self.values[index] = Some(self.b.name(value, &self.names[index])?);
        Ok(())
    }

    pub fn refuse(&self, index: usize, reason: impl Into<String>) -> Error {
        Error::Tensor {
            name: self.names[index].clone(),
            reason: reason.into(),
        }
    }
}

fn require_known_operators(model: &Model, subgraph: &Subgraph) -> Result<()> {
    let kinds: BTreeSet<usize> = subgraph
        .operators
        .iter()
        .map(|operator| operator.kind)
        .collect();
    let names = kinds.into_iter().map(|kind| &model.op_names[kind]);
    let unknown: BTreeSet<&String> = names.filter(|name| ops::find(name).is_none()).collect();
    if unknown.is_empty() {
        Ok(())
    } else {
        Err(Error::UnknownOperators(
            unknown.into_iter().cloned().collect(),
        ))
    }
}

/// A name for each tensor: the file's, unless that is empty or taken. Inputs and outputs choose first.
fn distinct_names(subgraph: &Subgraph) -> Vec<String> {
    let mut names = vec![String::new(); subgraph.tensors.len()];
    let mut taken = HashSet::new();
    let ports = subgraph.inputs.iter().chain(&subgraph.outputs).copied();
    for index in ports.chain(0..subgraph.tensors.len()) {
        if !names[index].is_empty() {
            continue;
        }
        let mut name = subgraph.tensors[index].name.clone();
        if name.is_empty() {
            name = format!("tensor_{index}");
        }
        while !taken.insert(name.clone()) {
            name += &format!("_{index}");
        }
        names[index] = name;
    }
    names
}

/// Of the structure alone, so that a saved plan outlasts retraining. It must stay the same in every release.
fn fingerprint(model: &Model, subgraph: &Subgraph) -> Fingerprint {
    let mut digest = Fingerprint::default();
    for tensor in &subgraph.tensors {
        digest.add(&tensor.name);
        digest.add_number(tensor.shape.len() as i64);
        for &length in &tensor.shape {
            digest.add_number(length.into());
        }
    }
    for operator in &subgraph.operators {
        digest.add(&model.op_names[operator.kind]);
        for &tensor in operator.inputs.iter().flatten().chain(&operator.outputs) {
            digest.add_number(tensor as i64);
        }
    }
    digest
}
