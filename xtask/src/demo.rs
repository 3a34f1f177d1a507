//! `cargo xtask demo`: a small transformer encoder with seeded weights.

use std::io::Write;
use std::time::Instant;

use anyhow::Result;
use tenure_runtime::graph::ops::Normalize;
use tenure_runtime::graph::{Dim, Graph, ValueId, shape};
use tenure_runtime::{Builder, Cpu, DType, Model, Options, Size, TensorView};

const VOCABULARY: usize = 1000;
const LAYERS: usize = 4;
const HEADS: usize = 4;
const WIDTH: usize = 128;
const MAX_TOKENS: usize = 128;

pub fn run() -> Result<()> {
    let model = Model::from(encoder()?);
    let cpu = Cpu::default();
    let options = Options::new().max("tokens", MAX_TOKENS as u64);
    let as_written = model
        .plan(&cpu, &options.clone().fuse(false))?
        .arena_bytes();
    let compiled = model.compile(cpu.clone(), &options)?;
    let mut out = anstream::stdout();
    writeln!(out, "{}", tenure_report::summary(compiled.plan(), &cpu))?;
    writeln!(
        out,
        "Without fusion the arena would be {}. Running in {}:\n",
        Size(as_written),
        Size(compiled.plan().arena_bytes())
    )?;

    let mut session = compiled.session()?;
    let ids: Vec<i64> = (0..MAX_TOKENS)
        .map(|position| (position * 37 % VOCABULARY) as i64)
        .collect();
    for tokens in [MAX_TOKENS, 32, 5] {
        let start = Instant::now();
        let outputs = session.run(&[("ids", TensorView::new(&[tokens], &ids[..tokens]))])?;
        let time = start.elapsed();
        let hidden = outputs.slice::<f32>("hidden")?;
        writeln!(
            out,
            "{tokens:>5} tokens in {time:>7.2?}: hidden{:?} = {:.3?} ...",
            outputs.shape("hidden")?,
            &hidden[..3]
        )?;
    }
    Ok(())
}

fn encoder() -> Result<Graph> {
    let mut b = Builder::new("encoder");
    let tokens = b.symbol("tokens");
    let mut layers = Layers {
        b,
        random: fastrand::Rng::with_seed(7),
        tokens,
    };
    let ids = layers.b.input("ids", DType::I64, [&layers.tokens])?;
    let table = layers.weight("table", &[VOCABULARY, WIDTH], 1.0)?;
    let embedded = layers.b.gather(table, ids, 0)?;
    let mut x = layers.b.name(embedded, "embedded")?;
    for layer in 0..LAYERS {
        let attended = layers.attention(&format!("layer{layer}.attention"), x)?;
        x = layers.add_and_normalise(&format!("layer{layer}.attended"), x, attended)?;
        let wide = layers.linear(&format!("layer{layer}.up"), x, WIDTH, 4 * WIDTH)?;
        let wide = layers.b.gelu(wide)?;
        let wide = layers.b.name(wide, &format!("layer{layer}.wide"))?;
        let narrow = layers.linear(&format!("layer{layer}.down"), wide, 4 * WIDTH, WIDTH)?;
        x = layers.add_and_normalise(&format!("layer{layer}.out"), x, narrow)?;
    }
    layers.b.output("hidden", x)?;
    Ok(layers.b.finish())
}

struct Layers {
    b: Builder,
    random: fastrand::Rng,
    tokens: Dim,
}

impl Layers {
    fn weight(&mut self, name: &str, shape: &[usize], spread: f32) -> Result<ValueId> {
        let elements: Vec<f32> = (0..shape.iter().product())
            .map(|_: usize| (self.random.f32() * 2.0 - 1.0) * spread)
            .collect();
        Ok(self.b.weight(name, shape.iter().copied(), elements)?)
    }

    fn linear(&mut self, name: &str, x: ValueId, inputs: usize, outputs: usize) -> Result<ValueId> {
        self.b.label(name);
        let matrix = self.weight(
            &format!("{name}.weight"),
            &[inputs, outputs],
            (inputs as f32).sqrt().recip(),
        )?;
        let bias = self.weight(&format!("{name}.bias"), &[outputs], 0.1)?;
        let product = self.b.matmul(x, matrix)?;
        let sum = self.b.add(product, bias)?;
        Ok(self.b.name(sum, name)?)
    }

    fn heads(&mut self, name: &str, x: ValueId, axes: &[usize]) -> Result<ValueId> {
        let projected = self.linear(name, x, WIDTH, WIDTH)?;
        let split = self
            .b
            .reshape(projected, shape![1, &self.tokens, HEADS, WIDTH / HEADS])?;
        Ok(self.b.transpose(split, axes)?)
    }

    fn attention(&mut self, name: &str, x: ValueId) -> Result<ValueId> {
        let queries = self.heads(&format!("{name}.queries"), x, &[0, 2, 1, 3])?;
        let keys = self.heads(&format!("{name}.keys"), x, &[0, 2, 3, 1])?;
        let values = self.heads(&format!("{name}.values"), x, &[0, 2, 1, 3])?;
        self.b.label(name);
        let scale = self.b.scalar(DType::F32, ((WIDTH / HEADS) as f64).sqrt())?;
        let scores = self.b.matmul(queries, keys)?;
        let scores = self.b.div(scores, scale)?;
        let weights = self.b.softmax(scores, 3)?;
        let mixed = self.b.matmul(weights, values)?;
        let mixed = self.b.transpose(mixed, &[0, 2, 1, 3])?;
        let joined = self.b.reshape(mixed, shape![&self.tokens, WIDTH])?;
        self.linear(&format!("{name}.output"), joined, WIDTH, WIDTH)
    }

    fn add_and_normalise(&mut self, name: &str, x: ValueId, change: ValueId) -> Result<ValueId> {
        self.b.label(name);
        let sum = self.b.add(x, change)?;
        let normal = self.b.apply(
            Normalize {
                centered: true,
                epsilon: 1e-5,
            },
            &[sum],
        )?;
        Ok(self.b.name(normal, name)?)
    }
}
