//! Builds the WGSL of one kernel.
//!
//! A kernel is a file of plain WGSL that defines `run(group, thread)` in terms of names that it leaves open:
//! constants, lengths, and functions that read and write tensors. A [`Shader`] defines those for one node.

mod access;
mod link;
pub mod scalar;
mod storage;
pub mod view;

use std::collections::HashMap;

use tenure_graph::{Dim, Node};

pub use storage::{FAULT_BINDING, FIRST_TENSOR_BINDING, PARAMETERS_BINDING, Placement, Slot};
pub use view::{Axis, Tensor, View};

/// The slot of the result, and its binding among the tensors'.
pub const RESULT: usize = 0;

/// The most threads in a workgroup, and the most bytes that they share: what every WebGPU device offers.
pub const MAX_THREADS: i64 = 256;
pub const MAX_SHARED_BYTES: i64 = 16 << 10;

/// A thread that may loop this often confirms that the driver let it. llvmpipe stops at 65,535.
const LONG_LOOP: i64 = 1 << 14;

/// A number that the host works out for each run.
#[derive(Debug)]
pub enum Parameter {
    /// A length, a stride or an offset, which must fit an `i32`.
    Whole(Dim),
    /// The 32 bits of a number from this one up.
    Word(Dim, u32),
}

/// A kernel, complete but for its bindings.
#[derive(Debug)]
pub struct Code {
    text: String,
    writes_quads: bool,
    pub slots: Vec<Slot>,
    /// By operand.
    pub slot_of: Vec<usize>,
    pub parameters: Vec<Parameter>,
    /// How many workgroups it takes.
    pub groups: Dim,
    /// Whether it has a [`FAULT_BINDING`].
    pub can_fail: bool,
}

impl Code {
    /// Whether it has a [`PARAMETERS_BINDING`].
    pub fn has_parameters(&self) -> bool {
        !self.parameters.is_empty()
    }
}

/// A kernel that is being built.
pub struct Shader<'g> {
    node: Node<'g>,
    items: HashMap<String, String>,
    constants: HashMap<&'static str, i64>,
    parameters: Vec<Parameter>,
    slots: Vec<Slot>,
    /// By operand.
    slot_of: Vec<usize>,
    writes_quads: bool,
    is_general: bool,
    iterations: i64,
}

impl<'g> Shader<'g> {
    pub fn new(node: Node<'g>) -> Self {
        let mut slots = vec![Slot {
            dtype: node.result(0).dtype(),
            has_quads: false,
        }];
        let mut roots = HashMap::new();
        let slot_of = node.operands().map(|operand| {
            *roots.entry(operand.root().id()).or_insert_with(|| {
                slots.push(Slot {
                    dtype: operand.dtype(),
                    has_quads: false,
                });
                slots.len() - 1
            })
        });
        let (slot_of, (items, constants, parameters)) = (slot_of.collect(), Default::default());
        Self {
            node,
            items,
            constants,
            parameters,
            slots,
            slot_of,
            writes_quads: false,
            is_general: false,
            iterations: 0,
        }
    }

    pub fn node(&self) -> Node<'g> {
        self.node
    }

    pub fn operand(&self, index: usize) -> Tensor {
        Tensor::new(self.slot_of[index], self.node.operand(index))
    }

    pub fn result(&self) -> Tensor {
        Tensor::new(RESULT, self.node.result(0))
    }

    /// Makes parameters even of constant sizes from now on, so that nodes of other sizes can share the pipeline.
    /// Literals run faster, as the driver turns divisions by them into multiplications.
    pub fn generalise(&mut self) {
        self.is_general = true;
    }

    /// An `i32` expression for `dim`.
    pub fn dim(&mut self, dim: &Dim) -> String {
        match dim.as_const().and_then(|value| i32::try_from(value).ok()) {
            Some(value) if !self.is_general || (0..=1).contains(&value) => format!("i32({value})"),
            _ => self.parameter(Parameter::Whole(dim.clone())),
        }
    }

    /// A `Wide` expression for `dim`.
    pub fn wide(&mut self, dim: &Dim) -> String {
        dim.as_const().map(scalar::integer).unwrap_or_else(|| {
            let [low, high] =
                [0, 32].map(|shift| self.parameter(Parameter::Word(dim.clone(), shift)));
            format!("Wide(u32({low}), u32({high}))")
        })
    }

    /// Defines a function, from its signature without the `fn`.
    pub fn function(&mut self, signature: &str, body: &str) {
        let name = signature
            .split_once('(')
            .map_or(signature, |(name, _)| name);
        self.items
            .insert(name.into(), format!("fn {signature} {{ {body} }}"));
    }

    /// Defines a function that returns one expression.
    pub fn define(&mut self, signature: &str, value: &str) {
        self.function(signature, &format!("return {value};"));
    }

    /// Defines `name()`, which returns `dim`.
    pub fn length(&mut self, name: &str, dim: &Dim) {
        let value = self.dim(dim);
        self.define(&format!("{name}() -> i32"), &value);
    }

    /// Defines a constant. A loop that counts up to it is unrolled.
    pub fn constant(&mut self, name: &'static str, value: i64) {
        self.constants.insert(name, value);
        self.items
            .insert(name.into(), format!("const {name} = {value}i;"));
    }

    pub fn flag(&mut self, name: &str, value: bool) {
        self.items
            .insert(name.into(), format!("const {name} = {value};"));
    }

    pub fn alias(&mut self, name: &str, kind: &str) {
        self.items
            .insert(name.into(), format!("alias {name} = {kind};"));
    }

    /// Notes that the loops of one thread take about `iterations` in all.
    pub fn loops(&mut self, iterations: &Dim) {
        self.iterations = self.iterations.saturating_add(iterations.upper_bound());
    }

    /// The kernel whose `file` defines `run(index)`, with one thread for each of `count` indices.
    pub fn for_each(mut self, file: &str, count: &Dim) -> Code {
        const THREADS: i64 = 128;
        let body = format!(
            "let index = group * THREADS + thread; if index < {} {{ run(index); }}",
            self.dim(count)
        );
        self.assemble(file, &body, THREADS, count.ceil_div(THREADS))
    }

    /// The kernel whose `file` defines `run(group, thread)`.
    pub fn in_groups(self, file: &str, threads: i64, groups: Dim) -> Code {
        self.assemble(file, "run(group, thread);", threads, groups)
    }

    fn parameter(&mut self, parameter: Parameter) -> String {
        let at = self.parameters.len();
        self.parameters.push(parameter);
        format!("parameters[{}][{}]", at / 4, at % 4)
    }

    fn assemble(mut self, file: &str, body: &str, threads: i64, groups: Dim) -> Code {
        self.constant("THREADS", threads);
        self.length("group_count", &groups);
        let check = if self.iterations >= LONG_LOOP {
            "confirm_loops_ran(grid.z);"
        } else {
            ""
        };
        self.function(
            "start_thread(group: i32, thread: i32, grid: vec3u)",
            &format!("{body} {check}"),
        );
        self.items
            .extend(link::items(file).map(|(name, item)| (name.into(), item.into())));
        let roots = self.roots();
        self.provide_hidden_zero(&roots);
        self.declare_globals();

        let (items, mut text) = (link::reachable(&roots, &self.items), String::new());
        items
            .iter()
            .for_each(|(_, item)| link::unroll(item, &self.constants, &mut text));
        let can_fail = items.iter().any(|&(name, _)| name == "fault");
        let Self {
            writes_quads,
            slots,
            slot_of,
            parameters,
            ..
        } = self;
        Code {
            text,
            writes_quads,
            slots,
            slot_of,
            parameters,
            groups,
            can_fail,
        }
    }

    /// Gives a kernel that needs it the zero behind which `specials.wgsl` hides floats from the compiler.
    fn provide_hidden_zero(&mut self, roots: &[String]) {
        if link::reachable(roots, &self.items)
            .iter()
            .any(|&(name, _)| name == "hidden")
        {
            let zero = self.parameter(Parameter::Whole(Dim::ZERO));
            self.define("hidden_zero() -> u32", &format!("u32({zero})"));
        }
    }

    /// Declares the bindings that are not tensors.
    fn declare_globals(&mut self) {
        let quads = self.parameters.len().div_ceil(4);
        let parameters = format!(
            "@binding({PARAMETERS_BINDING}) var<uniform> parameters: array<vec4i, {quads}>;"
        );
        let fault = format!(
            "@binding({FAULT_BINDING}) var<storage, read_write> fault: array<atomic<u32>, 4>;"
        );
        self.items
            .insert("parameters".into(), format!("@group(0) {parameters}"));
        self.items
            .insert("fault".into(), format!("@group(0) {fault}"));
    }

    /// The entry point, and what [`Code::source`] will need of the library.
    fn roots(&self) -> Vec<String> {
        let quads = self
            .slots
            .iter()
            .filter(|slot| slot.has_quads)
            .map(|slot| format!("from_{}_quad", slot.dtype));
        let writer = self
            .writes_quads
            .then(|| format!("to_{}_quad", self.slots[RESULT].dtype));
        ["main".into(), "Wide".into()]
            .into_iter()
            .chain(quads)
            .chain(writer)
            .collect()
    }
}
