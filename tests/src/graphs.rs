//! Seeded random graphs of `f32` tensors: views, broadcasts, and the patterns that fusion looks for, with their
//! inner values open to other readers.

use fastrand::Rng;
use tenure_runtime::graph::ops::{Conv, Cut, Pool, Pooling, Reduction, Window};
use tenure_runtime::graph::{Binary, Dim, Error, Shape, Unary, ValueId, shape};
use tenure_runtime::{Builder, DType, Model};

use crate::{Named, tensor};

/// The name of the one symbol, which every graph has.
pub const SYMBOL: &str = "n";

/// The most that the symbol may be.
pub const MAX_LENGTH: usize = 7;

type Built = Result<ValueId, Error>;

/// The graph for `seed`. With `extremes`, it also has NaNs, infinities and fully masked rows.
pub fn model(seed: u64, extremes: bool) -> Model {
    let mut b = Builder::new(format!("random{seed}"));
    let length = b.symbol(SYMBOL);
    let mut generator = Generator {
        b,
        rng: Rng::with_seed(seed),
        length,
        values: Vec::new(),
        leaves: 0,
        extremes,
    };
    generator.graph().expect("the generator makes valid graphs");
    generator.b.finish().into()
}

/// Inputs for a model from [`model`], with its symbol at `length`.
pub fn inputs(model: &Model, length: usize) -> Named {
    let mut rng = Rng::with_seed(length as u64);
    let mut inputs = Named::new();
    for input in model.graph().inputs() {
        let shape: Vec<_> = input
            .shape()
            .iter()
            .map(|dim| dim.eval(&[length as i64]).unwrap_or(0) as usize)
            .collect();
        let count: usize = shape.iter().product();
        let elements: Vec<_> = (0..count).map(|_| rng.f32() * 2.0 - 1.0).collect();
        inputs.push((input.name().into(), tensor(&shape, &elements)));
    }
    inputs
}

struct Generator {
    b: Builder,
    rng: Rng,
    length: Dim,
    values: Vec<ValueId>,
    leaves: usize,
    extremes: bool,
}

impl Generator {
    fn graph(&mut self) -> Result<(), Error> {
        let first = shape![self.length.clone(), self.rng.usize(1..6)];
        let first = self.input(first)?;
        self.values.push(first);
        for _ in 0..self.rng.usize(4..28) {
            let x = self.pick();
            let value = self.operation(x)?;
            // Nothing is built on a large value, so that the tests stay quick.
            let elements = self.b.value(value).tensor_type().elements();
            if elements
                .eval(&[MAX_LENGTH as i64])
                .is_some_and(|count| count < 4000)
            {
                self.values.push(value);
            }
        }

        let last = self.values.len() - 1;
        for (index, &value) in self.values.iter().enumerate() {
            if index == last || self.rng.u8(..5) == 0 {
                self.b.output(&format!("out{index}"), value)?;
            }
        }
        Ok(())
    }

    fn operation(&mut self, x: ValueId) -> Built {
        let shape = self.b.value(x).shape();
        let rank = self.b.value(x).rank();
        let axis = self.rng.usize(..rank.max(1));
        match self.rng.u8(..20) {
            0..=2 => self.activation(x),
            3..=6 => self.combine(x),
            _ if rank == 0 => self.b.broadcast(x, [2, 3]),
            7..=10 => self.view(x, shape, axis),
            11 => {
                let other = self.like(shape)?;
                self.b.concat(&[x, other], axis)
            }
            12 => self.b.reduce(Reduction::Sum, x, &[axis]),
            13 => self.b.softmax(x, axis),
            14 | 15 => self.linear(x),
            16 => self.normalise(x),
            17 => self.attention(),
            18 => self.convolution(),
            _ => {
                let shape = self.shape();
                self.input(shape)
            }
        }
    }

    fn view(&mut self, x: ValueId, mut shape: Shape, axis: usize) -> Built {
        match self.rng.u8(..5) {
            0 => {
                let mut axes: Vec<_> = (0..shape.len()).collect();
                self.rng.shuffle(&mut axes);
                self.b.transpose(x, &axes)
            }
            1 => {
                // Each is a start, an end and a step: some pass the end, one goes backward, one is empty.
                let cuts = [(1, 9, 1), (0, -1, 1), (0, 9, 2), (-1, -99, -1), (2, 2, 1)];
                let (start, end, step) = cuts[self.rng.usize(..cuts.len())];
                self.b.slice(
                    x,
                    axis,
                    Cut {
                        start: start.into(),
                        end: end.into(),
                        step: step.into(),
                    },
                )
            }
            2 if shape.len() < 4 => self.b.broadcast(x, [&[Dim::from(2)], &shape[..]].concat()),
            3 if axis > 0 => {
                let inner = shape.remove(axis);
                shape[axis - 1] = &shape[axis - 1] * inner;
                self.b.reshape(x, shape)
            }
            _ => {
                shape.reverse();
                self.b.reshape(x, shape)
            }
        }
    }

    fn combine(&mut self, x: ValueId) -> Built {
        let mut shape = self.b.value(x).shape();
        // Now and then the other operand is broadcast: it lacks leading axes, or has some of length 1.
        if self.rng.u8(..4) == 0 {
            shape.drain(..self.rng.usize(..=shape.len()));
        }
        for dim in shape.iter_mut() {
            if self.rng.u8(..6) == 0 {
                *dim = Dim::ONE;
            }
        }

        let other = self.like(shape)?;
        let function = [
            Binary::Add,
            Binary::Add,
            Binary::Sub,
            Binary::Mul,
            Binary::Max,
        ][self.rng.usize(..5)];
        if self.rng.bool() {
            self.b.binary(function, x, other)
        } else {
            self.b.binary(function, other, x)
        }
    }

    fn activation(&mut self, x: ValueId) -> Built {
        match self.rng.u8(..6) {
            0 => {
                let scaled = self.with(Binary::Div, x, std::f64::consts::SQRT_2)?;
                let curve = self.b.unary(Unary::Erf, scaled)?;
                let sum = self.with(Binary::Add, curve, 1.0)?;
                let product = self.b.mul(x, sum)?;
                self.with(Binary::Mul, product, 0.5)
            }
            1 => {
                let gate = self.b.unary(Unary::Sigmoid, x)?;
                let gate = self.open(gate);
                self.b.mul(x, gate)
            }
            2 => self.with(Binary::Mul, x, 0.75),
            choice => self.b.unary(
                [Unary::Neg, Unary::Relu, Unary::Tanh][choice as usize - 3],
                x,
            ),
        }
    }

    fn linear(&mut self, x: ValueId) -> Built {
        let Some(depth) = self.b.value(x).shape().last().and_then(Dim::as_const) else {
            return self.activation(x);
        };
        let columns = self.rng.i64(1..20);
        let matrix = self.weight(&[depth, columns])?;
        let product = self.b.matmul(x, matrix)?;
        self.tail(product, &[columns])
    }

    fn convolution(&mut self) -> Built {
        let channels = self.rng.i64(1..4);
        let filters = self.rng.i64(1..6);
        let size = self.rng.i64(1..4);
        let image = self.like(shape![1, channels, 6, 5])?;
        let weights = self.weight(&[filters, channels, size, size])?;
        let windows = vec![Window::new(size, self.rng.i64(1..3), size / 2); 2];
        let sum = self.b.apply(Conv::new(windows), &[image, weights])?;
        let sum = self.tail(sum, &[filters, 1, 1])?;
        let pool = Pool {
            pooling: Pooling::Max,
            windows: vec![Window::new(2, 2, 0); 2],
            ceil: false,
        };
        if self.rng.bool() {
            self.b.apply(pool, &[sum])
        } else {
            Ok(sum)
        }
    }

    /// Some of what an epilogue can do, mostly in the order that it does it.
    fn tail(&mut self, mut sum: ValueId, channels: &[i64]) -> Built {
        for stage in [0, 1, 2, 1, 3, 4, 3] {
            sum = match stage {
                _ if self.rng.bool() => continue,
                0 => self.with(Binary::Div, sum, 3.0)?,
                1 | 2 => {
                    let vector = self.weight(channels)?;
                    self.b.binary(
                        if stage == 1 { Binary::Add } else { Binary::Mul },
                        sum,
                        vector,
                    )?
                }
                3 => self.combine(sum)?,
                _ => self.activation(sum)?,
            };
            self.open(sum);
        }
        Ok(sum)
    }

    fn normalise(&mut self, x: ValueId) -> Built {
        let last = self.b.value(x).rank() - 1;
        let mean = self.b.reduce(Reduction::Mean, x, &[last])?;
        let deviation = if self.rng.bool() {
            self.b.sub(x, mean)?
        } else {
            x
        };
        let deviation = self.open(deviation);
        let square = self.with(Binary::Pow, deviation, 2.0)?;
        let variance = self.b.reduce(Reduction::Mean, square, &[last])?;
        let variance = self.with(Binary::Add, variance, 0.25)?;
        let spread = self.b.sqrt(variance)?;
        let normal = self.b.div(deviation, spread)?;
        let Some(width) = self.b.value(x).dim(last).as_const() else {
            return Ok(normal);
        };
        let scale = self.weight(&[width])?;
        let bias = self.weight(&[width])?;
        let scaled = self.b.mul(normal, scale)?;
        self.b.add(scaled, bias)
    }

    fn attention(&mut self) -> Built {
        let rows = self.length.clone();
        let keys = self.rng.i64(1..10);
        let width = self.rng.i64(1..6);
        let queries = self.like(shape![1, 2, &rows, width])?;
        let transposed = self.like(shape![1, 2, width, keys])?;
        let values = self.like(shape![1, 2, keys, width])?;
        let queries = if self.rng.bool() {
            self.with(Binary::Mul, queries, 0.5)?
        } else {
            queries
        };
        let mut scores = self.b.matmul(queries, transposed)?;
        if self.rng.bool() {
            scores = self.with(Binary::Div, scores, 2.0)?;
        }
        let masked = self.b.scalar(
            DType::F32,
            if self.extremes {
                f64::NEG_INFINITY
            } else {
                -9.0
            },
        )?;
        let columns = if self.rng.bool() { keys } else { 1 };
        let zero = self.b.scalar(DType::F32, 0.0)?;
        let noise = self.input(shape![rows, columns])?;
        let keep = self.b.binary(Binary::Less, zero, noise)?;
        scores = match self.rng.u8(..4) {
            0 => self.b.select(keep, scores, masked)?,
            1 => self.b.select(keep, masked, scores)?,
            2 => {
                let bias = self.b.select(keep, zero, masked)?;
                self.b.add(bias, scores)?
            }
            _ => scores,
        };
        let scores = self.open(scores);
        let mut weights = self.b.softmax(scores, 3)?;
        if self.rng.bool() {
            let is_nan = self.b.unary(Unary::IsNan, weights)?;
            weights = self.b.select(is_nan, zero, weights)?;
        }
        self.b.matmul(weights, values)
    }

    fn with(&mut self, function: Binary, x: ValueId, number: f64) -> Built {
        let scalar = self.b.scalar(DType::F32, number)?;
        self.b.binary(function, x, scalar)
    }

    /// Now and then lets others read a value from inside a pattern.
    fn open(&mut self, value: ValueId) -> ValueId {
        if self.rng.u8(..6) == 0 {
            self.values.push(value);
        }
        value
    }

    /// A value, mostly a recent one.
    fn pick(&mut self) -> ValueId {
        let window = if self.rng.bool() { 2 } else { usize::MAX };
        self.values[self.values.len() - 1 - self.rng.usize(..self.values.len().min(window))]
    }

    /// A value of this shape: an earlier one, a new input, or a transposed view of one.
    fn like(&mut self, shape: Shape) -> Built {
        let known: Vec<_> = self
            .values
            .iter()
            .copied()
            .filter(|&value| self.b.value(value).shape() == shape)
            .collect();
        match self.rng.choice(known) {
            Some(value) if self.rng.u8(..4) > 0 => Ok(value),
            _ if self.rng.bool() => self.input(shape),
            _ => {
                let reversed = self.input(shape.iter().rev().cloned().collect())?;
                let negated = self.b.neg(reversed)?;
                self.b
                    .transpose(negated, &(0..shape.len()).rev().collect::<Vec<_>>())
            }
        }
    }

    fn shape(&mut self) -> Shape {
        let mut shape = Shape::new();
        for _ in 0..3 {
            if self.rng.u8(..3) == 0 {
                shape.push(self.length.clone());
            } else {
                shape.push(self.rng.usize(1..5).into());
            }
        }
        shape
    }

    fn input(&mut self, shape: Shape) -> Built {
        self.leaves += 1;
        let input = self
            .b
            .input(&format!("in{}", self.leaves), DType::F32, shape)?;
        if self.extremes && self.rng.u8(..12) == 0 {
            self.b.sqrt(input)
        } else {
            Ok(input)
        }
    }

    fn weight(&mut self, shape: &[i64]) -> Built {
        self.leaves += 1;
        let elements: Vec<_> = (0..shape.iter().product())
            .map(|_: i64| self.rng.f32() - 0.5)
            .collect();
        let weight = self.b.weight(
            &format!("w{}", self.leaves),
            shape.iter().copied(),
            elements,
        )?;
        // Some weights are stored narrower than they are used, as in a half-precision export.
        let stored = self.b.cast(
            weight,
            [DType::F16, DType::F32, DType::BF16, DType::F32, DType::F32][self.leaves % 5],
        )?;
        self.b.cast(stored, DType::F32)
    }
}
