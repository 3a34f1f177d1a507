//! What the nodes of a model, and those of one call of a function, have in common.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashMap;

use tenure_graph::ValueId;

use crate::external::Folder;
use crate::limits::MAX_EXPANSION;
use crate::syntax::{Functions, Setting};
use crate::{Error, Result};

/// What holds for the whole model.
pub(crate) struct Shared<'a> {
    pub functions: Functions<'a>,
    /// `None` for a model that has no path, and so no external data.
    pub folder: Option<&'a Folder>,
    /// The [cost](crate::cost) of the file's own nodes.
    pub written: usize,
    /// Whether the outputs depend on a product or a convolution.
    pub is_network: bool,
    /// Whether the caller has fixed some lengths of the inputs.
    pub has_fixed_lengths: bool,
    /// How many runs came before, if the outputs depend on random numbers.
    pub runs: Option<ValueId>,
    /// The cost that the import may still incur.
    pub budget: Cell<usize>,
}

impl Shared<'_> {
    pub fn spend(&self, cost: usize) -> Result<()> {
        let Some(left) = self.budget.get().checked_sub(cost) else {
            return Err(Error::Limit {
                what: "nodes from calls of functions and bodies of loops",
                limit: MAX_EXPANSION,
            });
        };
        self.budget.set(left);
        Ok(())
    }
}

/// The main graph, or one call of a function.
pub(crate) struct Frame<'s, 'a> {
    pub shared: &'s Shared<'a>,
    pub opset: Option<i64>,
    /// What tells the names of this call from those of another. It is empty in the main graph.
    pub prefix: String,
    /// The attributes that the function was called with, and the defaults of the others.
    pub settings: HashMap<&'a str, &'a Setting<'a>>,
}

impl Frame<'_, '_> {
    pub fn is_function(&self) -> bool {
        !self.prefix.is_empty()
    }

    /// `name` as the imported graph has it.
    pub fn qualify<'n>(&self, name: &'n str) -> Cow<'n, str> {
        if self.is_function() {
            format!("{}{name}", self.prefix).into()
        } else {
            name.into()
        }
    }
}
