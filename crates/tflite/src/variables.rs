//! Resource variables as states.
//!
//! A handle names a variable. `CALL_ONCE` runs a subgraph that gives each its first value, and from then on a run reads
//! and assigns them in the order of its operators.

use std::collections::{BTreeMap, HashMap};

use tenure_graph::{Builder, Data, TensorType, ValueId};

use crate::error::Result;
use crate::node::Node;
use crate::schema::Options;

#[derive(Default)]
pub struct Variables {
    /// By tensor: the variable that it is a handle to.
    handles: HashMap<usize, String>,
    first_values: HashMap<String, Data>,
    used: BTreeMap<String, Variable>,
    is_initialised: bool,
}

#[derive(Clone, Copy)]
struct Variable {
    state: ValueId,
    /// What a read gives at this point of the run.
    current: ValueId,
}

impl Variables {
    /// Makes the last value of each variable the one that the next run starts with.
    pub fn update_states(&self, b: &mut Builder) -> Result<()> {
        for (name, variable) in &self.used {
            b.update(variable.state, name, variable.current)?;
        }
        Ok(())
    }
}

fn name(options: &Options) -> String {
    match (&*options.container, &*options.variable) {
        ("", variable) => variable.into(),
        (container, variable) => format!("{container}/{variable}"),
    }
}

pub fn handle(node: &mut Node<'_, '_>) -> Result<()> {
    let tensor = node.output()?;
    node.importer
        .variables
        .handles
        .insert(tensor, name(node.options));
    Ok(())
}

pub fn read(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let tensor = node.result_type()?;
    Ok(variable(node, tensor)?.current)
}

pub fn assign(node: &mut Node<'_, '_>) -> Result<()> {
    let value = node.operand(1)?;
    let tensor = node.b().value(value).tensor_type();
    variable(node, tensor)?.current = value;
    Ok(())
}

/// The variable behind the first operand. Its first use makes it a state of the type `tensor`.
fn variable<'n>(node: &'n mut Node<'_, '_>, tensor: TensorType) -> Result<&'n mut Variable> {
    let handle = node.input(0)?;
    let Some(name) = node.importer.variables.handles.get(&handle).cloned() else {
        return Err(node.refuse("its first operand is no variable"));
    };
    let importer = &mut *node.importer;
    let variable = match importer.variables.used.get(&name) {
        Some(&variable) => variable,
        None => {
            let state = importer.b.state(&name, tensor, None)?;
            if let Some(first) = importer.variables.first_values.get(&name) {
                importer.b.start_state(state, first.clone())?;
            }
            Variable {
                state,
                current: state,
            }
        }
    };
    Ok(importer.variables.used.entry(name).or_insert(variable))
}

/// Takes the first values from a subgraph that does nothing but assign weights.
pub fn call_once(node: &mut Node<'_, '_>) -> Result<()> {
    let model = node.importer.model;
    let index = usize::try_from(node.options.subgraph).unwrap_or(usize::MAX);
    let Some(subgraph) = model.subgraphs.get(index) else {
        return Err(node.refuse("its subgraph does not exist"));
    };
    if node.importer.variables.is_initialised || !node.importer.variables.used.is_empty() {
        return Err(node.refuse("variables can be initialised only once, before their first use"));
    }
    node.importer.variables.is_initialised = true;

    let mut handles = HashMap::new();
    for operator in &subgraph.operators {
        let op = model.op_names[operator.kind].as_str();
        match (op, &operator.inputs[..], &operator.outputs[..]) {
            ("VAR_HANDLE", _, &[handle]) => _ = handles.insert(handle, name(&operator.options)),
            ("ASSIGN_VARIABLE", &[Some(handle), Some(weight)], _) => {
                let first = node
                    .importer
                    .file
                    .slice(subgraph.tensors[weight].data.clone());
                let Some((name, first)) = handles.remove(&handle).zip(first) else {
                    return Err(node.refuse("its subgraph must assign one weight to each variable"));
                };
                node.importer.variables.first_values.insert(name, first);
            }
            _ => {
                return Err(node.refuse(format!(
                    "its subgraph may only assign weights, but has {op}"
                )));
            }
        }
    }
    Ok(())
}
