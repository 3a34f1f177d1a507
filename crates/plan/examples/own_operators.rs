//! Plans an image pipeline whose operators Tenure knows nothing about.

use tenure_graph::ops::{Aliasing, Opaque};
use tenure_graph::{Builder, DType, Node, Target, TensorType};
use tenure_plan::{BufferId, Options, plan};

/// A signal processor that wants 128-byte alignment, and three rows of scratch for a blur.
struct Dsp;

impl Target for Dsp {
    fn name(&self) -> &str {
        "dsp"
    }

    fn alignment(&self) -> u64 {
        128
    }

    fn scratch_bytes(&self, node: Node<'_>) -> u64 {
        if node.op().name() == "Blur" {
            3 * node.operand(0).dim(1).upper_bound() as u64
        } else {
            0
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut b = Builder::new("edges");
    let rows = b.bounded_symbol("rows", 480);
    let columns = b.bounded_symbol("columns", 640);
    let plane = |name: &str, dtype| Opaque::new(name, [TensorType::new(dtype, [&rows, &columns])]);

    let frame = b.input("frame", DType::U32, [&rows, &columns])?;
    let grey = b.apply(plane("Grey", DType::U8), &[frame])?;
    let smooth = b.apply(plane("Blur", DType::U8), &[grey])?;
    let slope = b.apply(plane("Sobel", DType::I16), &[smooth])?;
    let edges = b.apply(
        plane("Threshold", DType::I16).with(Aliasing::Overwrites(0)),
        &[slope],
    )?;
    b.output("edges", edges)?;

    let plan = plan(b.finish(), &Dsp, &Options::default())?;
    println!(
        "{} bytes, and {} with one allocation each",
        plan.arena_bytes(),
        plan.unpacked_bytes()
    );
    for (id, buffer) in (0..).map(BufferId).zip(&plan.buffers) {
        println!(
            "{:>7} bytes at {:>7}: {}",
            buffer.interval.size,
            buffer.offset,
            plan.buffer_name(id)
        );
    }
    Ok(())
}
