//! Embeds a sentence with MiniLM, under one plan for every length up to 256 tokens.
//!
//!     cargo run --release --example embed -- minilm.onnx 101 7592 2088 102
//!
//! The model is `onnx/model.onnx` of `Xenova/all-MiniLM-L6-v2`, and the numbers are its tokenizer's ids.

use std::error::Error;

use tenure_runtime::{Cpu, Model, Options, Size, TensorView};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().ok_or("usage: embed MODEL ID...")?;
    let ids: Vec<i64> = arguments.map(|id| id.parse()).collect::<Result<_, _>>()?;
    if ids.is_empty() {
        return Err("give at least one token's id".into());
    }

    let options = Options::new()
        .dim("batch_size", 1)
        .max("sequence_length", 256);
    let compiled = Model::load(path)?.compile(Cpu::default(), &options)?;
    eprintln!(
        "{} of weights and an arena of {}",
        Size(compiled.plan().weight_bytes()),
        Size(compiled.plan().arena_bytes())
    );

    let shape = [1, ids.len()];
    let ones = vec![1_i64; ids.len()];
    let zeros = vec![0_i64; ids.len()];
    let mut session = compiled.session()?;
    let outputs = session.run(&[
        ("input_ids", TensorView::new(&shape, &ids)),
        ("attention_mask", TensorView::new(&shape, &ones)),
        ("token_type_ids", TensorView::new(&shape, &zeros)),
    ])?;

    // The embedding is the direction of the sum of the tokens' vectors.
    let tokens = outputs.slice::<f32>("last_hidden_state")?;
    let width = outputs.shape("last_hidden_state")?[2];
    let sum: Vec<f32> = (0..width)
        .map(|column| tokens.iter().skip(column).step_by(width).sum())
        .collect();
    let length = sum.iter().map(|x| x * x).sum::<f32>().sqrt();
    println!("{:.4?}", sum.iter().map(|x| x / length).collect::<Vec<_>>());
    Ok(())
}
