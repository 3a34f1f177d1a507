//! Seeded random programs with nested regions, strings and run-time sizes, and a plain interpreter for them
//! that never frees.

mod build;
mod generate;
mod interpret;
mod syntax;

use fastrand::Rng;
use tenure_runtime::graph::{Error, shape};
use tenure_runtime::{Builder, DType, Model};

use crate::Named;
use generate::Generator;
use interpret::{Datum, interpret};
use syntax::{Block, Kind};

/// A program that starts with two fixed tensors, `a` and `b`, and with counted values also a list and a string.
#[derive(Debug)]
pub struct Program {
    counted: bool,
    body: Block,
}

impl Program {
    /// The program for `seed`. Without `counted`, it has only tensors of a fixed size.
    pub fn new(seed: u64, counted: bool) -> Self {
        let mut generator = Generator {
            rng: Rng::with_seed(seed),
            counted,
            kinds: vec![Kind::Fixed; 2],
        };
        if counted {
            generator.kinds.extend([Kind::List, Kind::Text]);
        }
        let outputs = generator.some_kinds(4);
        Self {
            counted,
            body: generator.block(&outputs, 3),
        }
    }

    /// Panics, and shows the program, if the builder refuses it.
    pub fn model(&self) -> Model {
        let mut b = Builder::new("program");
        if let Err(error) = self.build(&mut b) {
            panic!("{error} in {self:#?}");
        }
        b.finish().into()
    }

    fn build(&self, b: &mut Builder) -> Result<(), Error> {
        let mut variables = vec![
            b.input("a", DType::I64, [3])?,
            b.input("b", DType::I64, [3])?,
        ];
        if self.counted {
            variables.push(b.input("list", DType::I64, [2])?);
            variables.push(b.input("text", DType::String, shape![])?);
        }
        let outputs = build::build(b, &self.body, variables)?;
        for (index, value) in outputs.into_iter().enumerate() {
            b.output(&format!("out{index}"), value)?;
        }
        Ok(())
    }

    /// Inputs for `seed`, and the outputs that the interpreter gives.
    pub fn trial(&self, seed: u64) -> (Named, Named) {
        let mut rng = Rng::with_seed(seed);
        let mut variables: Vec<_> = [3, 3, 2]
            .map(|count| Datum::Numbers((0..count).map(|_| rng.i64(-3..4)).collect()))
            .into();
        variables.push(Datum::Text("ünï".into()));
        variables.truncate(if self.counted { 4 } else { 2 });
        let inputs = ["a", "b", "list", "text"]
            .iter()
            .zip(&variables)
            .map(|(name, datum)| (name.to_string(), datum.tensor()))
            .collect();
        let outputs = interpret(&self.body, variables).into_iter().enumerate();
        (
            inputs,
            outputs
                .map(|(index, datum)| (format!("out{index}"), datum.tensor()))
                .collect(),
        )
    }
}
