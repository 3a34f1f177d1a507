//! The part of a shader that depends on where the plan put things: its bindings, and access to their words.

use tenure_graph::DType;

use super::code::{Code, FIRST_TENSOR_BINDING, Placement, RESULT, Slot};

/// One of the bindings that hold tensors.
#[derive(Clone, Copy)]
struct Binding {
    /// Counted from [`FIRST_TENSOR_BINDING`].
    index: usize,
    cell: Cell,
    is_writable: bool,
}

/// What a binding is an array of.
#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Word,
    /// This many words, which one instruction loads.
    Vector(usize),
    /// A word that holds the results of several threads.
    Atomic,
}

impl Code {
    /// The whole module.
    pub fn source(&self, placement: &Placement) -> String {
        let mut source = self.text.clone();
        let mut bindings = Vec::new();
        for (index, &is_writable) in placement.writable.iter().enumerate() {
            let binding = Binding {
                index,
                cell: self.cell(placement, index),
                is_writable,
            };
            source += &binding.declaration();
            bindings.push(binding);
        }

        for (index, slot) in self.slots.iter().enumerate() {
            let binding = placement.bindings[index].map(|at| bindings[at]);
            source += &element_reader(index, slot, binding);
            if slot.has_quads {
                source += &quad_reader(index, slot, binding);
            }
        }

        let is_in_place =
            self.slots.len() > 1 && placement.bindings[1] == placement.bindings[RESULT];
        source += &format!("const FIRST_OPERAND_IS_RESULT = {is_in_place};\n");

        let result = self.slots[RESULT];
        if result.has_quads {
            source += &quad_writer(result.dtype);
        } else {
            source += &element_writer(result.dtype);
        }
        source
    }

    fn cell(&self, placement: &Placement, binding: usize) -> Cell {
        // Four elements take as many words as one takes bytes.
        if binding == RESULT {
            let result = self.slots[RESULT];
            return match result.dtype.bytes() {
                bytes if result.has_quads => Cell::Vector(bytes),
                ..4 => Cell::Atomic,
                _ => Cell::Word,
            };
        }
        for (slot, &at) in self.slots.iter().zip(&placement.bindings) {
            if slot.has_quads && at == Some(binding) {
                return Cell::Vector(slot.dtype.bytes());
            }
        }
        Cell::Word
    }
}

impl Binding {
    /// The variable, and a function that reads any one of its words.
    fn declaration(self) -> String {
        let index = self.index;
        let number = FIRST_TENSOR_BINDING + index as u32;
        let access = if self.is_writable {
            "read_write"
        } else {
            "read"
        };
        let kind = match self.cell {
            Cell::Word => "u32".into(),
            Cell::Vector(words) => format!("vec{words}u"),
            Cell::Atomic => "atomic<u32>".into(),
        };
        let word = match self.cell {
            Cell::Word => format!("tensor{index}[at]"),
            Cell::Vector(words) => format!("tensor{index}[at / {words}u][at % {words}u]"),
            Cell::Atomic => format!("atomicLoad(&tensor{index}[at])"),
        };
        format!(
            "@group(0) @binding({number}) var<storage, {access}> tensor{index}: array<{kind}>;
        fn word{index}(at: u32) -> u32 {{ return {word}; }}\n"
        )
    }

    /// A `Wide` expression for the bits of the element `at`, which is `bytes` wide.
    fn element(self, bytes: usize) -> String {
        let word = format!("word{}", self.index);
        match bytes {
            8 => format!("Wide({word}(2u * at), {word}(2u * at + 1u))"),
            4 => format!("Wide({word}(at), 0u)"),
            _ => {
                let share = 4 / bytes;
                let width = 8 * bytes;
                let shared = format!("{word}(at / {share}u)");
                format!("Wide(extractBits({shared}, at % {share}u * {width}u, {width}u), 0u)")
            }
        }
    }

    /// An expression for the vector `at`, which has this many `words`.
    fn vector(self, words: usize) -> String {
        let index = self.index;
        if self.cell == Cell::Vector(words) {
            return format!("tensor{index}[at]");
        }
        let mut parts = Vec::new();
        for part in 0..words {
            parts.push(format!("word{index}(at * {words}u + {part}u)"));
        }
        format!("vec{words}u({})", parts.join(", "))
    }
}

/// `read`, which gives the bits of an element. A slot without a binding has no elements to read.
fn element_reader(index: usize, slot: &Slot, binding: Option<Binding>) -> String {
    let bits = match binding {
        Some(binding) => binding.element(slot.dtype.bytes()),
        None => "Wide()".into(),
    };
    format!("fn read{index}(position: i32) -> Wide {{ let at = u32(position); return {bits}; }}\n")
}

/// `read_quad`, which gives four floats.
fn quad_reader(index: usize, slot: &Slot, binding: Option<Binding>) -> String {
    let dtype = slot.dtype;
    let words = match binding {
        Some(binding) => binding.vector(dtype.bytes()),
        None => format!("vec{}u()", dtype.bytes()),
    };
    format!(
        "fn read_quad{index}(position: i32) -> vec4f {{
            let at = u32(position) / 4u;
            return from_{dtype}_quad({words});
        }}\n"
    )
}

fn element_writer(dtype: DType) -> String {
    let body = match dtype.bytes() {
        8 => "tensor0[2u * at] = bits.x; tensor0[2u * at + 1u] = bits.y;".into(),
        4 => "tensor0[at] = bits.x;".into(),
        // Flipping only its own bits lets each thread write its part of a word without a retry loop.
        bytes => format!(
            "let old = word0(at / {share}u);
            atomicXor(&tensor0[at / {share}u], old ^ insertBits(old, bits.x, at % {share}u * {width}u, {width}u));",
            share = 4 / bytes,
            width = 8 * bytes,
        ),
    };
    format!("fn write_element(position: i32, bits: Wide) {{ let at = u32(position); {body} }}\n")
}

fn quad_writer(dtype: DType) -> String {
    format!(
        "fn write_quad(position: i32, value: vec4f) {{ tensor0[u32(position) / 4u] = to_{dtype}_quad(value); }}\n"
    )
}
