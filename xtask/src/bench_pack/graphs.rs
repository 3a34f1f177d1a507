//! Large graphs of opaque operators, in the shapes that strain a planner.

use anyhow::Result;
use fastrand::Rng;
use tenure_runtime::graph::ops::Opaque;
use tenure_runtime::graph::{Builder, DType, Graph, TensorType, ValueId};

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// Residual blocks, each with three parallel steps, that all read one early value.
    Deep,
    /// Chains of 100 steps, written level by level, and a join.
    Wide,
    /// Chains of 4 steps, and a join.
    Bushy,
    /// Each step reads two of the 1,000 before it.
    Tangled,
}

impl Shape {
    pub const ALL: [Self; 4] = [Self::Deep, Self::Wide, Self::Bushy, Self::Tangled];

    /// A graph of about `commands` commands, whose results have random sizes.
    pub fn build(self, commands: usize) -> Result<Graph> {
        let mut steps = Steps {
            builder: Builder::new("generated"),
            random: Rng::with_seed(0),
        };
        let input = steps.builder.input("x", DType::U8, [256])?;
        let first = steps.add(&[input])?;
        let last = match self {
            Self::Deep => {
                (0..commands / 6).try_fold(first, |value, _| steps.block(value, first))?
            }
            Self::Wide => steps.fan(first, commands / 100, 100)?,
            Self::Bushy => steps.fan(first, commands / 4, 4)?,
            Self::Tangled => steps.tangle(first, commands)?,
        };
        steps.builder.output("y", last)?;
        Ok(steps.builder.finish())
    }
}

struct Steps {
    builder: Builder,
    random: Rng,
}

impl Steps {
    fn add(&mut self, operands: &[ValueId]) -> Result<ValueId> {
        let result = TensorType::new(DType::U8, [256 * self.random.i64(1..=64)]);
        Ok(self
            .builder
            .apply(Opaque::new("Step", [result]), operands)?)
    }

    fn block(&mut self, input: ValueId, mask: ValueId) -> Result<ValueId> {
        let query = self.add(&[input])?;
        let key = self.add(&[input])?;
        let value = self.add(&[input])?;
        let scores = self.add(&[query, key, mask])?;
        let mixed = self.add(&[scores, value])?;
        self.add(&[mixed, input])
    }

    fn fan(&mut self, input: ValueId, branches: usize, length: usize) -> Result<ValueId> {
        let mut level = vec![input; branches];
        for _ in 0..length {
            level = level
                .into_iter()
                .map(|value| self.add(&[value]))
                .collect::<Result<_>>()?;
        }
        self.add(&level)
    }

    fn tangle(&mut self, input: ValueId, commands: usize) -> Result<ValueId> {
        let mut recent = vec![input; 1_000];
        for command in 0..commands {
            let oldest = command % recent.len();
            let any = self.random.usize(..recent.len());
            recent[oldest] = self.add(&[recent[oldest], recent[any]])?;
        }
        self.add(&recent)
    }
}
