//! Seeded models over tokens that are mostly weights, in every form that a file may hold those.

use std::sync::Arc;

use fastrand::Rng;
use tenure_runtime::graph::ops::{Conv, Cut, Reduction, Window};
use tenure_runtime::graph::{Binary, Dim, Error, Next, Unary, ValueId, Values, shape};
use tenure_runtime::{Builder, DType, Model};

use crate::external::Disk;
use crate::{Named, tensor};

/// The name of the number of tokens.
pub const TOKENS: &str = "tokens";
/// The most tokens that a model takes.
pub const MAX_TOKENS: usize = 24;
const VOCABULARY: i64 = 211;

/// A model, and what its weights lie on.
#[derive(Debug)]
pub struct Heavy {
    /// It takes `ids`, of shape `[1, tokens]`.
    pub model: Model,
    /// All of its weights.
    pub disk: Arc<Disk>,
    /// Whether it has a branch, so that a run may read less than its plan allows for.
    pub branches: bool,
}

impl Heavy {
    /// The same model for the same seed.
    pub fn new(seed: u64) -> Self {
        let mut generator = Generator {
            builder: Builder::new("heavy"),
            rng: Rng::with_seed(seed),
            disk: Disk::new(),
            branches: false,
        };
        generator.model().expect("the layers suit each other");
        Self {
            model: generator.builder.finish().into(),
            disk: generator.disk,
            branches: generator.branches,
        }
    }

    /// Seeded ids, some of which count from the end.
    pub fn inputs(tokens: usize) -> Named {
        let mut rng = Rng::with_seed(tokens as u64);
        let ids: Vec<i64> = (0..tokens)
            .map(|_| rng.i64(-VOCABULARY..VOCABULARY))
            .collect();
        vec![("ids".into(), tensor(&[1, tokens], &ids))]
    }
}

struct Generator {
    builder: Builder,
    rng: Rng,
    disk: Arc<Disk>,
    branches: bool,
}

type Built = Result<ValueId, Error>;

impl Generator {
    fn model(&mut self) -> Result<(), Error> {
        let tokens = self.builder.symbol(TOKENS);
        let ids = self.builder.input("ids", DType::I64, shape![1, &tokens])?;
        let width = self.width();
        let table = self.matrix(VOCABULARY, width)?;
        let mut x = self.builder.gather(table, ids, 0)?;
        if self.rng.bool() {
            let positions = self.floats(&[2 * MAX_TOKENS as i64, width])?;
            let first = self.builder.slice(positions, 0, Cut::range(0, &tokens))?;
            x = self.builder.add(x, first)?;
        }
        for _ in 0..self.rng.usize(2..=3) {
            x = self.layer(x, width)?;
        }
        if self.rng.bool() {
            let head = self.builder.transpose(table, &[1, 0])?;
            x = self.builder.matmul(x, head)?;
        }
        self.builder.output("y", x)
    }

    fn width(&mut self) -> i64 {
        [48, 75, 128, 161][self.rng.usize(..4)]
    }

    fn layer(&mut self, x: ValueId, width: i64) -> Built {
        match self.rng.u8(0..7) {
            0 | 1 => self.convolutions(x, width),
            2 => self.repeated(x, width),
            3 => self.branch(x, width),
            _ => self.perceptron(x, width),
        }
    }

    fn perceptron(&mut self, x: ValueId, width: i64) -> Built {
        let hidden = 2 * self.width();
        let up = self.linear(x, width, hidden)?;
        let up = self.builder.relu(up)?;
        let down = self.linear(up, hidden, width)?;
        let sum = self.builder.add(down, x)?;
        self.builder.unary(Unary::Tanh, sum)
    }

    fn linear(&mut self, x: ValueId, inputs: i64, outputs: i64) -> Built {
        let matrix = self.matrix(inputs, outputs)?;
        let product = self.builder.matmul(x, matrix)?;
        let bias = self.floats(&[outputs])?;
        self.builder.add(product, bias)
    }

    /// A full and a depthwise convolution along the tokens, with a scale for each channel between them.
    fn convolutions(&mut self, x: ValueId, width: i64) -> Built {
        let image = self.builder.transpose(x, &[0, 2, 1])?;
        let mut conv = Conv::new(vec![Window::new(3, 1, 1)]);
        let filters = self.floats(&[width, width, 3])?;
        let sums = self.builder.apply(conv.clone(), &[image, filters])?;
        let scale = self.floats(&[width, 1])?;
        let scaled = self.builder.mul(sums, scale)?;
        let between = self.builder.relu(scaled)?;

        conv.groups = width;
        let filters = self.floats(&[width, 1, 3])?;
        let sums = self.builder.apply(conv, &[between, filters])?;
        let sum = self.builder.add(sums, image)?;
        self.builder.transpose(sum, &[0, 2, 1])
    }

    fn repeated(&mut self, x: ValueId, width: i64) -> Built {
        let matrix = self.matrix(width, width)?;
        let trips = Some(Dim::from(3));
        let results = self
            .builder
            .repeat(trips, None, &[x], |builder, iteration| {
                let product = builder.matmul(iteration.carried[0], matrix)?;
                Ok::<_, Error>(Next {
                    condition: iteration.condition,
                    carried: Values::from_iter([builder.unary(Unary::Tanh, product)?]),
                    rows: Values::new(),
                })
            })?;
        Ok(results[0])
    }

    fn branch(&mut self, x: ValueId, width: i64) -> Built {
        self.branches = true;
        let matrices = [self.matrix(width, width)?, self.matrix(width, width)?];
        let sum = self.builder.reduce(Reduction::Sum, x, &[0, 1, 2])?;
        let zero = self.builder.scalar(DType::F32, 0.0)?;
        let condition = self.builder.binary(Binary::Less, sum, zero)?;
        let results = self.builder.branch(condition, |builder, taken| {
            let product = builder.matmul(x, matrices[usize::from(taken)])?;
            Ok::<_, Error>(Values::from_iter([product]))
        })?;
        Ok(results[0])
    }

    fn matrix(&mut self, rows: i64, columns: i64) -> Built {
        match self.rng.u8(0..7) {
            0 => {
                let stored = self.floats(&[columns, rows])?;
                self.builder.transpose(stored, &[1, 0])
            }
            1 => {
                let wider = self.floats(&[rows, columns + 9])?;
                self.builder.slice(wider, 1, Cut::range(5, columns + 5))
            }
            2 => {
                let flat = self.floats(&[rows * columns])?;
                self.builder.reshape(flat, [rows, columns])
            }
            3 => {
                let upper = self.floats(&[16, columns])?;
                let lower = self.floats(&[rows - 16, columns])?;
                self.builder.concat(&[upper, lower], 0)
            }
            4 => self.quantised(rows, columns),
            _ => self.floats(&[rows, columns]),
        }
    }

    fn quantised(&mut self, rows: i64, columns: i64) -> Built {
        let elements: Vec<i8> = (0..rows * columns).map(|_| self.rng.i8(-4..=4)).collect();
        let bytes = self
            .disk
            .weight(&mut self.builder, "q", [rows, columns], elements)?;
        let floats = self.builder.cast(bytes, DType::F32)?;
        let scales = self.floats(&[columns])?;
        self.builder.mul(floats, scales)
    }

    fn floats(&mut self, shape: &[i64]) -> Built {
        let count = shape.iter().product();
        let elements: Vec<f32> = (0..count).map(|_| (self.rng.f32() - 0.5) / 4.0).collect();
        self.disk
            .weight(&mut self.builder, "w", shape.iter().copied(), elements)
    }
}
