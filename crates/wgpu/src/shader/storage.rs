//! The part of a shader that depends on where the plan put things: its bindings, and access to their words.

use tenure_graph::DType;

use super::{Code, RESULT};

/// The bindings that come before those of tensors.
pub const PARAMETERS_BINDING: u32 = 0;
pub const FAULT_BINDING: u32 = 1;
pub const FIRST_TENSOR_BINDING: u32 = 2;

/// The storage of one root, as a kernel uses it.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub dtype: DType,
    /// Whether four elements are read or written at once.
    pub has_quads: bool,
}

/// Which bindings one call's slots lie in.
#[derive(Debug, Default)]
pub struct Placement {
    /// By slot: its binding, counted from [`FIRST_TENSOR_BINDING`], unless it never has elements.
    pub bindings: Vec<Option<usize>>,
    /// By binding: whether it lies in the result's buffer, and so cannot be bound read-only.
    pub writable: Vec<bool>,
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
        let cells: Vec<_> = (0..placement.writable.len())
            .map(|binding| self.cell(placement, binding))
            .collect();
        for (binding, (cell, &writable)) in cells.iter().zip(&placement.writable).enumerate() {
            source += &declaration(binding, *cell, writable);
        }
        for (index, (slot, &binding)) in self.slots.iter().zip(&placement.bindings).enumerate() {
            source += &readers(
                index,
                slot,
                binding.map(|binding| (binding, cells[binding])),
            );
        }
        let is_in_place =
            self.slots.len() > 1 && placement.bindings[1] == placement.bindings[RESULT];
        source += &format!("const FIRST_OPERAND_IS_RESULT = {is_in_place};\n");
        let dtype = self.slots[RESULT].dtype;
        source
            + &if self.writes_quads {
                quad_writer(dtype)
            } else {
                element_writer(dtype)
            }
    }

    fn cell(&self, placement: &Placement, binding: usize) -> Cell {
        if binding == RESULT {
            let bytes = self.slots[RESULT].dtype.bytes();
            return match (self.writes_quads, bytes) {
                (true, _) => Cell::Vector(bytes),
                (false, ..4) => Cell::Atomic,
                (false, _) => Cell::Word,
            };
        }
        let mut slots = self.slots.iter().zip(&placement.bindings);
        let with_quads = slots.find(|(slot, at)| slot.has_quads && **at == Some(binding));
        with_quads.map_or(Cell::Word, |(slot, _)| Cell::Vector(slot.dtype.bytes()))
    }
}

fn declaration(binding: usize, cell: Cell, writable: bool) -> String {
    let (kind, word) = match cell {
        Cell::Word => ("u32".into(), format!("tensor{binding}[at]")),
        Cell::Vector(words) => (
            format!("vec{words}u"),
            format!("tensor{binding}[at / {words}u][at % {words}u]"),
        ),
        Cell::Atomic => (
            "atomic<u32>".into(),
            format!("atomicLoad(&tensor{binding}[at])"),
        ),
    };
    let (number, access) = (
        FIRST_TENSOR_BINDING + binding as u32,
        if writable { "read_write" } else { "read" },
    );
    format!(
        "@group(0) @binding({number}) var<storage, {access}> tensor{binding}: array<{kind}>;
        fn word{binding}(at: u32) -> u32 {{ return {word}; }}\n"
    )
}

/// `read`, which gives the bits of an element, and `read_quad`, which gives four floats.
fn readers(index: usize, slot: &Slot, binding: Option<(usize, Cell)>) -> String {
    let bytes = slot.dtype.bytes();
    let (bits, words) = binding.map_or(
        ("Wide()".into(), format!("vec{bytes}u()")),
        |(binding, cell)| {
            let word = |at: &str| format!("word{binding}({at})");
            let bits = match bytes {
                8 => format!("Wide({}, {})", word("2u * at"), word("2u * at + 1u")),
                4 => format!("Wide({}, 0u)", word("at")),
                _ => {
                    let (share, width) = (4 / bytes, 8 * bytes);
                    let word = word(&format!("at / {share}u"));
                    format!("Wide(extractBits({word}, at % {share}u * {width}u, {width}u), 0u)")
                }
            };
            let parts: Vec<_> = (0..bytes)
                .map(|part| word(&format!("at * {bytes}u + {part}u")))
                .collect();
            let is_direct = cell == Cell::Vector(bytes);
            (
                bits,
                if is_direct {
                    format!("tensor{binding}[at]")
                } else {
                    format!("vec{bytes}u({})", parts.join(", "))
                },
            )
        },
    );
    let read = format!(
        "fn read{index}(position: i32) -> Wide {{ let at = u32(position); return {bits}; }}\n"
    );
    if !slot.has_quads {
        return read;
    }
    format!(
        "{read}fn read_quad{index}(position: i32) -> vec4f {{
            let at = u32(position) / 4u;
            return from_{}_quad({words});
        }}\n",
        slot.dtype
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
