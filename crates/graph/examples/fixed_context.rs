//! Builds a graph whose tensor metadata lies in a block that is sized beforehand.

use ctx_arena::{Context, Footprint, Mode};
use tenure_graph::{Builder, DType};

const LAYERS: usize = 3;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // The input, and for each layer a weight, a product and an activation.
    let each = Footprint {
        rank: 2,
        name_bytes: 16,
        ..Footprint::default()
    };
    let block = vec![0; Context::bytes_for(1 + 3 * LAYERS, each)].leak();
    let mut b = Builder::in_context("perceptron", Context::in_block(block, Mode::NoAlloc));

    let mut x = b.input("x", DType::F32, [1, 8])?;
    for layer in 0..LAYERS {
        let weight = b.weight(&format!("w{layer}"), [8, 8], [0.125_f32; 64])?;
        let product = b.matmul(x, weight)?;
        x = b.relu(product)?;
    }
    if let Err(full) = b.relu(x) {
        println!("one tensor more: {full}");
    }

    let graph = b.finish();
    println!(
        "{graph}{} of {} bytes are used",
        graph.context().used(),
        graph.context().capacity()
    );
    Ok(())
}
