//! The functions through which a kernel reads and writes its views.

use tenure_graph::{DType, Dim};

use super::{Axis, Shader, View, scalar};

impl Shader<'_> {
    /// An expression for how far into `axes` the row-major `index` lies.
    pub fn locate(&mut self, index: &str, axes: &[Axis]) -> String {
        let (mut terms, mut inner) = (Vec::new(), Dim::ONE);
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
        let (at, kind) = (self.position(name, view), scalar::type_name(view.dtype));
        let value = scalar::decode(view.dtype, &format!("read{}({at})", view.slot));
        self.define(
            &format!("{name}_from(start: i32, last: i32) -> {kind}"),
            &value,
        );
        let (parameters, arguments) = outer_indices(view);
        let value = format!("{name}_from({name}_start({arguments}), last)");
        self.define(&format!("{name}({parameters}last: i32) -> {kind}"), &value);
    }

    /// As [`Shader::input`], and also `name4` and `name4_from`, which read four floats from a multiple of
    /// four in the last index. Past its end they find zeros.
    pub fn input_quads(&mut self, name: &str, view: &View) {
        self.input(name, view);
        let value = if view.has_quads() {
            self.slots[view.slot].has_quads = true;
            format!("read_quad{}({})", view.slot, self.position(name, view))
        } else {
            let length = self.dim(&view.length(view.indices.len() - 1));
            let element = |at| {
                let value = format!("{name}_from(start, min(last + {at}, {length} - 1))");
                format!("select(0.0, {value}, last + {at} < {length})")
            };
            format!("vec4f({})", [0, 1, 2, 3].map(element).join(", "))
        };
        self.define(
            &format!("{name}4_from(start: i32, last: i32) -> vec4f"),
            &value,
        );
        let (parameters, arguments) = outer_indices(view);
        let value = format!("{name}4_from({name}_start({arguments}), last)");
        self.define(&format!("{name}4({parameters}last: i32) -> vec4f"), &value);
    }

    /// Defines `put(i, ..., last, value)`, which writes an element of the result.
    pub fn output(&mut self, view: &View) {
        let (signature, start) = (
            writer("put", view, scalar::type_name(view.dtype)),
            start_of(view),
        );
        let (at, bits) = (
            self.position("put", view),
            scalar::encode(view.dtype, "value"),
        );
        self.function(&signature, &format!("{start} write_element({at}, {bits});"));
    }

    /// Defines `put4`, the reverse of [`Shader::input_quads`].
    pub fn output_quads(&mut self, view: &View) {
        let body = if view.has_quads() {
            (self.slots[view.slot].has_quads, self.writes_quads) = (true, true);
            format!(
                "{} write_quad({}, value);",
                start_of(view),
                self.position("put", view)
            )
        } else {
            self.output(view);
            let (length, (_, outer)) = (
                self.dim(&view.length(view.indices.len() - 1)),
                outer_indices(view),
            );
            let element = |at| {
                format!("if last + {at} < {length} {{ put({outer}last + {at}, value[{at}]); }}")
            };
            [0, 1, 2, 3].map(element).join(" ")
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
            &format!("{name}_start({}) -> i32", outer_indices(view).0),
            &start,
        );
        format!("start + {}", self.locate("last", last))
    }
}

fn writer(name: &str, view: &View, kind: &str) -> String {
    format!("{name}({}last: i32, value: {kind})", outer_indices(view).0)
}

fn start_of(view: &View) -> String {
    format!("let start = put_start({});", outer_indices(view).1)
}

/// All indices but the last, as parameters and as arguments, each with a comma after it.
fn outer_indices(view: &View) -> (String, String) {
    (0..view.indices.len() - 1)
        .map(|at| (format!("index{at}: i32, "), format!("index{at}, ")))
        .unzip()
}
