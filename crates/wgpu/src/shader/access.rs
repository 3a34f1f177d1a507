//! The functions through which a kernel reads and writes its views.

use tenure_graph::{Binary, DType, Dim};

use super::builder::Shader;
use super::scalar;
use super::view::{Axis, View};

impl Shader<'_> {
    /// An expression for how far into `axes` the row-major `index` lies.
    pub fn locate(&mut self, index: &str, axes: &[Axis]) -> String {
        let mut terms = Vec::new();
        // How many positions the axes after this one have together.
        let mut inner = Dim::ONE;
        for (at, axis) in axes.iter().enumerate().rev() {
            if axis.stride != 0 {
                let mut term = index.to_owned();
                if inner != 1 {
                    term = format!("quotient({term}, {})", self.dim(&inner));
                }
                if at > 0 {
                    term = format!("remainder({term}, {})", self.dim(&axis.length));
                }
                terms.push(format!("{term} * {}", self.dim(&axis.stride)));
            }
            inner = inner * &axis.length;
        }
        if terms.is_empty() {
            "0i".into()
        } else {
            format!("({})", terms.join(" + "))
        }
    }

    /// Defines `name(i, ..., last)`, which reads an element. It is also defined in two halves, so that a loop
    /// can keep the first: `name_from(name_start(i, ...), last)`.
    pub fn input(&mut self, name: &str, view: &View) {
        let at = self.position(name, view);
        let value = scalar::decode(view.dtype, &format!("read{}({at})", view.slot));
        self.define_reader(name, "", view, scalar::type_name(view.dtype), &value);
    }

    /// As [`Shader::input`], and also `name4` and `name4_from`, which read four floats from a multiple of
    /// four in the last index. Past its end they find zeros.
    pub fn input_quads(&mut self, name: &str, view: &View) {
        self.input(name, view);
        let value = if view.has_quads() {
            self.slots[view.slot].has_quads = true;
            format!("read_quad{}({})", view.slot, self.position(name, view))
        } else {
            let length = self.dim(&view.length(view.last_index()));
            let mut elements = Vec::new();
            for at in 0..4 {
                // `select` evaluates both sides, so the read itself must stay within the view.
                let value = format!("{name}_from(start, min(last + {at}, {length} - 1))");
                elements.push(format!("select(0.0, {value}, last + {at} < {length})"));
            }
            format!("vec4f({})", elements.join(", "))
        };
        self.define_reader(name, "4", view, "vec4f", &value);
    }

    /// Defines the two forms of a reader, given its `value` in terms of `start` and `last`.
    fn define_reader(&mut self, name: &str, suffix: &str, view: &View, kind: &str, value: &str) {
        let from = format!("{name}{suffix}_from");
        self.define(&format!("{from}(start: i32, last: i32) -> {kind}"), value);

        let parameters = outer_parameters(view);
        let arguments = outer_arguments(view);
        self.define(
            &format!("{name}{suffix}({parameters}last: i32) -> {kind}"),
            &format!("{from}({name}_start({arguments}), last)"),
        );
    }

    /// As [`Shader::input`]. Without a view, `name` takes as many `indices` and gives the identity of
    /// `function`, which the driver then folds away.
    pub fn optional_input(
        &mut self,
        name: &str,
        view: Option<&View>,
        indices: usize,
        function: Binary,
    ) {
        if let Some(view) = view {
            self.input(name, view);
            return;
        }
        let dtype = self.result().dtype;
        let parameters = index_parameters(indices);
        let signature = format!("{name}({parameters}) -> {}", scalar::type_name(dtype));
        self.define(&signature, &scalar::identity(function, dtype));
        self.define(&format!("{name}4({parameters}) -> vec4f"), "vec4f()");
    }

    /// Defines `put(i, ..., last, value)`, which writes an element of the result.
    pub fn output(&mut self, view: &View) {
        let signature = writer("put", view, scalar::type_name(view.dtype));
        let start = start_of(view);
        let at = self.position("put", view);
        let bits = scalar::encode(view.dtype, "value");
        self.function(&signature, &format!("{start} write_element({at}, {bits});"));
    }

    /// Defines `put4`, the reverse of [`Shader::input_quads`].
    pub fn output_quads(&mut self, view: &View) {
        let body = if view.has_quads() {
            self.slots[view.slot].has_quads = true;
            let at = self.position("put", view);
            format!("{} write_quad({at}, value);", start_of(view))
        } else {
            self.output(view);
            let length = self.dim(&view.length(view.last_index()));
            let outer = outer_arguments(view);
            let mut writes = Vec::new();
            for at in 0..4 {
                let write = format!("put({outer}last + {at}, value[{at}]);");
                writes.push(format!("if last + {at} < {length} {{ {write} }}"));
            }
            writes.join(" ")
        };
        self.function(&writer("put4", view, "vec4f"), &body);
    }

    /// Defines the type `Element`.
    pub fn element(&mut self, dtype: DType) {
        self.alias("Element", scalar::type_name(dtype));
    }

    /// Defines `name_start`, and returns the position of an element in terms of `start` and `last`.
    fn position(&mut self, name: &str, view: &View) -> String {
        let (last, outer) = view.indices.split_last().expect("a view has an index");
        let mut start = self.dim(&view.offset);
        for (at, axes) in outer.iter().enumerate() {
            start = format!("{start} + {}", self.locate(&format!("index{at}"), axes));
        }
        self.define(
            &format!("{name}_start({}) -> i32", outer_parameters(view)),
            &start,
        );
        format!("start + {}", self.locate("last", last))
    }
}

fn writer(name: &str, view: &View, kind: &str) -> String {
    format!("{name}({}last: i32, value: {kind})", outer_parameters(view))
}

fn start_of(view: &View) -> String {
    format!("let start = put_start({});", outer_arguments(view))
}

/// All indices but the last, each with a comma after it.
fn outer_arguments(view: &View) -> String {
    (0..view.last_index())
        .map(|at| format!("index{at}, "))
        .collect()
}

fn outer_parameters(view: &View) -> String {
    index_parameters(view.last_index())
}

/// The declarations of `count` indices, each with a comma after it.
fn index_parameters(count: usize) -> String {
    (0..count).map(|at| format!("index{at}: i32, ")).collect()
}
