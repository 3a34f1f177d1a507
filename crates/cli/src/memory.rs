//! `--memory NAME=SIZE`

use std::collections::HashSet;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use tenure_report::{Table, printable};
use tenure_runtime::Size;
use tenure_runtime::plan::ParseError;

use crate::failure::WrongCall;

/// One of a chip's memories.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Memory {
    pub name: String,
    pub capacity_bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum BadMemory {
    #[error("expected NAME=SIZE")]
    Form,
    #[error(transparent)]
    Size(#[from] ParseError),
}

impl FromStr for Memory {
    type Err = BadMemory;

    fn from_str(text: &str) -> Result<Self, BadMemory> {
        let (name, size) = text.rsplit_once('=').ok_or(BadMemory::Form)?;
        if name.trim().is_empty() {
            return Err(BadMemory::Form);
        }
        Ok(Self {
            name: name.trim().into(),
            capacity_bytes: size.parse::<Size>()?.0,
        })
    }
}

pub(crate) fn capacities(memories: &[Memory]) -> Vec<u64> {
    memories
        .iter()
        .map(|memory| memory.capacity_bytes)
        .collect()
}

pub(crate) fn require_distinct(memories: &[Memory]) -> Result<(), WrongCall> {
    let mut names = HashSet::new();
    match memories.iter().find(|memory| !names.insert(&memory.name)) {
        Some(memory) => Err(WrongCall(format!(
            "two memories are called `{}`",
            memory.name
        ))),
        None => Ok(()),
    }
}

/// How full each memory is with its arena. It is empty if there are no memories.
pub(crate) fn usage(memories: &[Memory], arenas: &[u64]) -> String {
    if memories.is_empty() {
        return String::new();
    }
    let mut table = Table::new("<<><");
    for (memory, &bytes) in memories.iter().zip(arenas) {
        let capacity = format!("of {}", Size(memory.capacity_bytes));
        table.row(&[&"memory", &printable(&memory.name), &Size(bytes), &capacity]);
    }
    format!("\n{table}")
}
