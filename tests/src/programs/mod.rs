//! Seeded random programs with nested regions, strings and run-time sizes, and a plain interpreter for them
//! that never frees.

mod build;
mod generate;
mod interpret;

use fastrand::Rng;
use tenure_runtime::graph::{Error, shape};
use tenure_runtime::{Builder, DType, Model};

use crate::Named;
use generate::Generator;
use interpret::{Datum, interpret};

/// What a variable holds.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// `i64[3]`
    Fixed,
    /// `i64[?]`
    List,
    /// A string of rank 0.
    Text,
}

/// Defines the next variables. Numbers name earlier ones.
#[derive(Debug)]
enum Statement {
    FixedLiteral([i64; 3]),
    TextLiteral(&'static str),
    Add(usize, usize),
    Reverse(usize),
    /// The same value again, through a cast that does nothing.
    Same(usize),
    /// A fixed tensor plus the sum of a list.
    AddSum(usize, usize),
    /// A list and then another, or a fixed tensor. If it `cuts`, at most 9 elements of that.
    Append {
        list: usize,
        more: usize,
        cuts: bool,
    },
    Positions(usize),
    /// The first elements of a list, as many as the first element of a fixed tensor says.
    Take(usize, usize),
    Spell(usize),
    Join(usize, usize),
    Choose {
        by: usize,
        between: [usize; 2],
    },
    If {
        by: usize,
        branches: [Block; 2],
    },
    Loop(Loop),
}

/// The body gets the counter as a fixed tensor and then the carried values. It yields their next values, a fixed
/// tensor to stack, and one whose sign ends a loop that `stops`. The stack is the last result: as a list, or
/// summed to a fixed tensor.
#[derive(Debug)]
struct Loop {
    trips: i64,
    stops: bool,
    sums: bool,
    first: Vec<usize>,
    body: Block,
}

#[derive(Debug)]
struct Block {
    statements: Vec<Statement>,
    yields: Vec<usize>,
}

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
        generator.kinds.extend(
            counted
                .then_some([Kind::List, Kind::Text])
                .into_iter()
                .flatten(),
        );
        let outputs = generator.some_kinds(4);
        Self {
            counted,
            body: generator.block(&outputs, 3),
        }
    }

    /// It as a graph.
    pub fn model(&self) -> Model {
        let mut b = Builder::new("program");
        let mut build = || {
            let mut variables = vec![
                b.input("a", DType::I64, [3])?,
                b.input("b", DType::I64, [3])?,
            ];
            if self.counted {
                variables.extend([
                    b.input("list", DType::I64, [2])?,
                    b.input("text", DType::String, shape![])?,
                ]);
            }
            let outputs = build::build(&mut b, &self.body, variables)?;
            outputs
                .into_iter()
                .enumerate()
                .try_for_each(|(index, value)| b.output(&format!("out{index}"), value))
        };
        build().unwrap_or_else(|error: Error| panic!("{error} in {self:#?}"));
        b.finish().into()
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
