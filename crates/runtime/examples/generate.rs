//! Generates 100 tokens greedily with distilgpt2. The key-value cache is state: it is held once, and grows in
//! place.
//!
//!     cargo run --release --example generate -- distilgpt2.onnx 464 3139 286 4881 318
//!
//! With `--total-budget 64MiB` in front of the model, the weights that do not fit in that are read from the file for
//! each token.
//!
//! `xtask/python/make_models.py` exports the model, and the numbers are GPT-2's ids for a prompt.

use std::error::Error;

use tenure_runtime::{Cpu, Model, Options, Size, TensorView};

const USAGE: &str = "usage: generate [--total-budget SIZE|min] MODEL ID...";
const CONTEXT: usize = 512;
const NEW_TOKENS: usize = 100;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1).peekable();
    let mut options = Options::new();
    if arguments.next_if_eq("--total-budget").is_some() {
        options = match arguments.next().ok_or(USAGE)?.as_str() {
            "min" => options.least_total(),
            size => options.total_budget(size.parse::<Size>()?.0),
        };
    }
    let path = arguments.next().ok_or(USAGE)?;
    let mut tokens: Vec<i64> = arguments.map(|id| id.parse()).collect::<Result<_, _>>()?;
    if !(1..=CONTEXT - NEW_TOKENS).contains(&tokens.len()) {
        return Err(format!("give from 1 to {} token ids", CONTEXT - NEW_TOKENS).into());
    }

    let options = options.state("past.*", "present.*").dim("seq", 1);
    let options = options
        .max("past", CONTEXT as u64 - 1)
        .max("total", CONTEXT as u64);
    let compiled = Model::load(path)?.compile(Cpu::default(), &options)?;
    eprintln!(
        "{} of weights, {} of state and an arena of {}",
        Size(compiled.plan().weight_bytes()),
        Size(compiled.plan().state_bytes()),
        Size(compiled.plan().arena_bytes())
    );

    let mut session = compiled.session()?;
    let mask = [1_i64; CONTEXT];
    for position in 0..tokens.len() + NEW_TOKENS - 1 {
        let outputs = session.run(&[
            (
                "input_ids",
                TensorView::new(&[1, 1], &tokens[position..=position]),
            ),
            (
                "attention_mask",
                TensorView::new(&[1, position + 1], &mask[..=position]),
            ),
        ])?;
        if position + 1 == tokens.len() {
            let logits = (0..).zip(outputs.slice::<f32>("logits")?);
            let (best, _) = logits
                .min_by(|a, b| b.1.total_cmp(a.1))
                .ok_or("the model gave no logits")?;
            println!("{best}");
            tokens.push(best);
        }
    }
    Ok(())
}
