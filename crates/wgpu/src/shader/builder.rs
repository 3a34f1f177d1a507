//! Collects the definitions of one kernel, and links them with its file.

use std::collections::HashMap;

use tenure_graph::{Dim, Node};

use super::code::{Code, FAULT_BINDING, PARAMETERS_BINDING, Parameter, RESULT, Slot};
use super::view::Tensor;
use super::{link, scalar};

/// A thread that may loop this often confirms that the driver let it. llvmpipe stops at 65,535.
const LONG_LOOP: i64 = 1 << 14;

/// A kernel that is being built.
pub struct Shader<'g> {
    node: Node<'g>,
    /// WGSL declarations, by the name that they declare.
    items: HashMap<String, String>,
    constants: HashMap<&'static str, i64>,
    parameters: Vec<Parameter>,
    pub(super) slots: Vec<Slot>,
    /// By operand.
    slot_of: Vec<usize>,
    /// See [`Self::generalise`].
    is_general: bool,
    /// The most that the loops of one thread may take, in all.
    iterations: i64,
}

impl<'g> Shader<'g> {
    pub fn new(node: Node<'g>) -> Self {
        let mut slots = vec![Slot::new(node.result(0).dtype())];
        let mut slot_of_root = HashMap::new();
        let mut slot_of = Vec::new();
        for operand in node.operands() {
            let slot = *slot_of_root
                .entry(operand.root().id())
                .or_insert(slots.len());
            if slot == slots.len() {
                slots.push(Slot::new(operand.dtype()));
            }
            slot_of.push(slot);
        }

        Self {
            node,
            items: HashMap::new(),
            constants: HashMap::new(),
            parameters: Vec::new(),
            slots,
            slot_of,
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

    /// Makes parameters even of constant sizes from now on, so that nodes of other sizes can share
    /// the pipeline. Literals run faster, as the driver turns divisions by them into
    /// multiplications.
    pub fn generalise(&mut self) {
        self.is_general = true;
    }

    /// An `i32` expression for `dim`.
    pub fn dim(&mut self, dim: &Dim) -> String {
        // Even a general kernel keeps 0 and 1, with which the driver folds whole terms away.
        match dim.as_const().map(i32::try_from) {
            Some(Ok(value)) if !self.is_general || (0..=1).contains(&value) => {
                format!("i32({value})")
            }
            _ => self.parameter(Parameter::Whole(dim.clone())),
        }
    }

    /// A `Wide` expression for `dim`.
    pub fn wide(&mut self, dim: &Dim) -> String {
        if let Some(value) = dim.as_const() {
            return scalar::integer(value);
        }
        let low = self.parameter(Parameter::Word(dim.clone(), 0));
        let high = self.parameter(Parameter::Word(dim.clone(), 32));
        format!("Wide(u32({low}), u32({high}))")
    }

    /// Defines a function, from its signature without the `fn`.
    pub fn function(&mut self, signature: &str, body: &str) {
        let (name, _) = signature
            .split_once('(')
            .expect("a signature lists its parameters");
        self.declare(name, format!("fn {signature} {{ {body} }}"));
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
        self.declare(name, format!("const {name} = {value}i;"));
    }

    pub fn flag(&mut self, name: &str, value: bool) {
        self.declare(name, format!("const {name} = {value};"));
    }

    pub fn alias(&mut self, name: &str, kind: &str) {
        self.declare(name, format!("alias {name} = {kind};"));
    }

    /// Notes that the loops of one thread take about `iterations` in all.
    pub fn loops(&mut self, iterations: &Dim) {
        self.iterations = self.iterations.saturating_add(iterations.upper_bound());
    }

    /// The kernel whose `file` defines `run(index)`, with one thread for each of `count` indices.
    pub fn by_index(mut self, file: &str, count: &Dim) -> Code {
        const THREADS: i64 = 128;
        let end = self.dim(count);
        let body =
            format!("let index = group * THREADS + thread; if index < {end} {{ run(index); }}");
        self.assemble(file, &body, THREADS, count.ceil_div(THREADS))
    }

    /// The kernel whose `file` defines `run(group, thread)`.
    pub fn in_groups(self, file: &str, threads: i64, groups: Dim) -> Code {
        self.assemble(file, "run(group, thread);", threads, groups)
    }

    fn declare(&mut self, name: &str, item: String) {
        self.items.insert(name.into(), item);
    }

    /// An expression for a new parameter. They lie in vectors, since the elements of a uniform
    /// array must be 16 bytes apart.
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
        for item in link::items(file) {
            self.declare(item.name, item.text.into());
        }

        // The hidden zero is a parameter, so it comes before they are counted.
        let roots = self.roots();
        self.provide_hidden_zero(&roots);
        self.declare_globals();

        let mut text = String::new();
        let mut can_fail = false;
        for item in link::reachable(&roots, &self.items) {
            link::unroll(item.text, &self.constants, &mut text);
            can_fail |= item.name == "fault";
        }
        Code {
            text,
            slots: self.slots,
            slot_of: self.slot_of,
            parameters: self.parameters,
            groups,
            can_fail,
        }
    }

    /// Gives a kernel that needs it the zero behind which `specials.wgsl` hides floats from the
    /// compiler.
    fn provide_hidden_zero(&mut self, roots: &[String]) {
        let items = link::reachable(roots, &self.items);
        if items.iter().any(|item| item.name == "hidden") {
            let zero = self.parameter(Parameter::Whole(Dim::ZERO));
            self.define("hidden_zero() -> u32", &format!("u32({zero})"));
        }
    }

    /// Declares the bindings that are not tensors.
    fn declare_globals(&mut self) {
        let quads = self.parameters.len().div_ceil(4);
        let parameters = format!("var<uniform> parameters: array<vec4i, {quads}>");
        self.declare_binding("parameters", PARAMETERS_BINDING, &parameters);
        let fault = "var<storage, read_write> fault: array<atomic<u32>, 4>";
        self.declare_binding("fault", FAULT_BINDING, fault);
    }

    fn declare_binding(&mut self, name: &str, binding: u32, variable: &str) {
        self.declare(name, format!("@group(0) @binding({binding}) {variable};"));
    }

    /// The entry point, and what [`Code::source`] will need of the library.
    fn roots(&self) -> Vec<String> {
        let mut roots = vec!["main".into(), "Wide".into()];
        for slot in &self.slots {
            if slot.has_quads {
                roots.push(format!("from_{}_quad", slot.dtype));
            }
        }
        let result = self.slots[RESULT];
        if result.has_quads {
            roots.push(format!("to_{}_quad", result.dtype));
        }
        roots
    }
}
