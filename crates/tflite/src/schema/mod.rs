//! The tables of a model that are read, as plain data. Fields go by their numbers in TensorFlow Lite's `schema.fbs`.

mod codes;
mod options;

use std::ops::Range;

use tenure_graph::DType;

use crate::error::{Error, Result};
use crate::flat::{self, Reader, Table};

pub use options::{Activation, Options, SliceMasks};

const SCHEMA_VERSION: u32 = 3;

pub struct Model {
    /// There is at least one, and the first is the one that runs.
    pub subgraphs: Vec<Subgraph>,
    /// The name of each kind of operator. A custom one's starts with `custom `.
    pub op_names: Vec<String>,
}

/// Every index of a tensor in it is in range.
pub struct Subgraph {
    pub name: String,
    pub tensors: Vec<Tensor>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    pub operators: Vec<Operator>,
}

pub struct Tensor {
    /// It may be empty, or another tensor's too.
    pub name: String,
    /// `Err` tells what it is, if it is no dense tensor of numbers.
    pub dtype: Result<DType, &'static str>,
    pub shape: Vec<i32>,
    /// Where its elements lie in the file. It is empty unless it is a weight.
    pub data: Range<usize>,
    /// None, one, or one for each position of `quantized_axis`.
    pub scales: Vec<f32>,
    pub zeros: Vec<i64>,
    /// It may be out of range where nothing needs it, as in the biases of old files.
    pub quantized_axis: i32,
}

pub struct Operator {
    /// An index into [`Model::op_names`].
    pub kind: usize,
    /// An optional one may be left out.
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<usize>,
    pub options: Options,
}

pub fn decode(bytes: &[u8]) -> Result<Model> {
    let limits = flat::limits(bytes.len());
    let file = &mut Reader::new(bytes, &limits);
    let model = file.root()?;
    let version: u32 = file.number(model, 0)?;
    if version != SCHEMA_VERSION {
        return Err(Error::Damaged(format!(
            "its schema has version {version}, and not {SCHEMA_VERSION}"
        )));
    }

    let mut op_names = Vec::new();
    for code in file.tables(model, 1)? {
        op_names.push(op_name(file, code)?);
    }
    let mut buffers = Vec::new();
    for table in file.tables(model, 4)? {
        buffers.push(buffer(file, table)?);
    }
    let mut subgraphs = Vec::new();
    for table in file.tables(model, 2)? {
        subgraphs.push(subgraph(file, table, &buffers, op_names.len())?);
    }
    if subgraphs.is_empty() {
        return Err(Error::Damaged("it has no subgraph".into()));
    }
    Ok(Model {
        subgraphs,
        op_names,
    })
}

fn op_name(file: &mut Reader<'_>, table: Table) -> Result<String> {
    // Old files have only the narrow code, and in new ones that stops at 127.
    let narrow: i8 = file.number(table, 0)?;
    let wide: i32 = file.number(table, 3)?;
    let code = wide.max(narrow.into());
    Ok(match codes::operator(code) {
        Some("CUSTOM") => format!("custom {}", file.text(table, 1)?),
        Some(name) => name.into(),
        None => format!("number {code}"),
    })
}

fn buffer(file: &mut Reader<'_>, table: Table) -> Result<Range<usize>> {
    // A large model keeps its weights behind the tables. Offsets of 0 and 1 mean that this one is not there.
    let offset: u64 = file.number(table, 1)?;
    if offset <= 1 {
        return file.vector(table, 0, 1);
    }
    let end = offset.saturating_add(file.number(table, 2)?);
    let position = |number| usize::try_from(number).unwrap_or(usize::MAX);
    Ok(position(offset)..position(end))
}

fn subgraph(
    file: &mut Reader<'_>,
    table: Table,
    buffers: &[Range<usize>],
    kinds: usize,
) -> Result<Subgraph> {
    let mut tensors = Vec::new();
    for table in file.tables(table, 0)? {
        tensors.push(tensor(file, table, buffers)?);
    }
    let mut operators = Vec::new();
    for table in file.tables(table, 3)? {
        operators.push(operator(file, table, tensors.len(), kinds)?);
    }
    Ok(Subgraph {
        name: file.text(table, 4)?,
        inputs: tensor_indices(&file.numbers(table, 1)?, tensors.len())?,
        outputs: tensor_indices(&file.numbers(table, 2)?, tensors.len())?,
        tensors,
        operators,
    })
}

fn tensor(file: &mut Reader<'_>, table: Table, buffers: &[Range<usize>]) -> Result<Tensor> {
    let data = match file.number::<u32>(table, 2)? {
        0 => 0..0,
        number => buffers[index("buffer", number.into(), buffers.len())?].clone(),
    };
    let mut tensor = Tensor {
        name: file.text(table, 3)?,
        dtype: codes::dtype(file.number(table, 1)?),
        shape: file.numbers(table, 0)?,
        data,
        scales: Vec::new(),
        zeros: Vec::new(),
        quantized_axis: 0,
    };
    if file.table(table, 6)?.is_some() {
        tensor.dtype = Err("sparse");
    }
    if file.number::<u32>(table, 10)? != 0 {
        tensor.dtype = Err("external");
    }
    if let Some(quantization) = file.table(table, 4)? {
        tensor.scales = file.numbers(quantization, 2)?;
        tensor.zeros = file.numbers(quantization, 3)?;
        tensor.quantized_axis = file.number(quantization, 6)?;
        if file.number::<u8>(quantization, 4)? != 0 {
            tensor.dtype = Err("block-quantised or custom");
        }
    }
    Ok(tensor)
}

fn operator(file: &mut Reader<'_>, table: Table, tensors: usize, kinds: usize) -> Result<Operator> {
    let mut inputs = Vec::new();
    for number in file.numbers::<i32>(table, 1)? {
        inputs.push(match number {
            -1 => None,
            _ => Some(index("tensor", number.into(), tensors)?),
        });
    }
    let options = match file.table(table, 4)? {
        Some(options) => {
            let kind = file.number(table, 3)?;
            Options::decode(file, kind, options)?
        }
        None => Options::default(),
    };
    Ok(Operator {
        kind: index("operator code", file.number::<u32>(table, 0)?.into(), kinds)?,
        inputs,
        outputs: tensor_indices(&file.numbers(table, 2)?, tensors)?,
        options,
    })
}

fn tensor_indices(numbers: &[i32], count: usize) -> Result<Vec<usize>> {
    numbers
        .iter()
        .map(|&number| index("tensor", number.into(), count))
        .collect()
}

fn index(what: &str, number: i64, count: usize) -> Result<usize> {
    match usize::try_from(number) {
        Ok(index) if index < count => Ok(index),
        _ => Err(Error::Damaged(format!(
            "it refers to {what} {number}, of {count}"
        ))),
    }
}
