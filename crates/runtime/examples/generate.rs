//! Generates 100 tokens greedily with distilgpt2. One plan takes the prompt and another decodes. They share their
//! weights and the key-value cache, which is held once and grows in place.
//!
//!     cargo run --release --example generate -- distilgpt2.onnx 464 3139 286 4881 318
//!
//! With `--total-budget 64MiB` in front of the model, the weights that do not fit in that are read from the file for
//! each token.
//!
//! `xtask/python/make_models.py` exports the model, and the numbers are GPT-2's ids for a prompt.

use std::error::Error;
use std::process::ExitCode;

use tenure_runtime::{Cpu, Model, Options, Session, Size, TensorView};

const USAGE: &str = "usage: generate [--total-budget SIZE|min] MODEL ID...";
const CONTEXT: usize = 512;
const NEW_TOKENS: usize = 100;

fn main() -> ExitCode {
    // An error that `main` returned would be printed as its fields, and not as its message.
    if let Err(error) = generate() {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn generate() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1).peekable();
    let mut options = Options::new();
    let has_budget = arguments.next_if_eq("--total-budget").is_some();
    if has_budget {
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

    // The same bound on the context gives the cache the same room under both plans.
    let options = options
        .state("past.*", "present.*")
        .max("past + seq", CONTEXT as u64)
        .max("total", CONTEXT as u64);
    let model = Model::load(path)?;
    let decoding = model.compile(Cpu::default(), &options.clone().dim("seq", 1))?;
    eprintln!(
        "{} of weights, {} of state and an arena of {}",
        Size(decoding.plan().weight_bytes()),
        Size(decoding.plan().state_bytes()),
        Size(decoding.plan().arena_bytes())
    );

    let mut session;
    let mut best = 0;
    if has_budget {
        // A budget is for one plan, so the prompt goes through that a token at a time.
        session = decoding.session()?;
        for end in 1..=tokens.len() {
            best = next_token(&mut session, &tokens[..end], 1)?;
        }
    } else {
        let prompt = model.compile(Cpu::default(), &options.dim("seq", tokens.len() as u64))?;
        eprintln!(
            "the prompt's plan has an arena of {}, and shares {} of weights",
            Size(prompt.plan().arena_bytes()),
            Size(prompt.shared_weight_bytes())
        );
        session = prompt.session()?;
        best = next_token(&mut session, &tokens, tokens.len())?;
        decoding.take_over(&mut session)?;
    }

    println!("{best}");
    for _ in 1..NEW_TOKENS {
        tokens.push(best);
        best = next_token(&mut session, &tokens, 1)?;
        println!("{best}");
    }
    Ok(())
}

/// The likeliest token after `tokens`, of which the cache holds all but the last `new`.
fn next_token(
    session: &mut Session<'_, Cpu>,
    tokens: &[i64],
    new: usize,
) -> Result<i64, Box<dyn Error>> {
    let mask = [1_i64; CONTEXT];
    let total = tokens.len();
    let outputs = session.run(&[
        (
            "input_ids",
            TensorView::new(&[1, new], &tokens[total - new..]),
        ),
        (
            "attention_mask",
            TensorView::new(&[1, total], &mask[..total]),
        ),
    ])?;
    let logits = outputs.slice::<f32>("logits")?;
    let last = &logits[logits.len() / new * (new - 1)..];
    let (best, _) = (0..)
        .zip(last)
        .min_by(|a, b| b.1.total_cmp(a.1))
        .ok_or("the model gave no logits")?;
    Ok(best)
}
