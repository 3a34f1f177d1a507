//! Formulas that take one running `f32` through arithmetic with other tensors, as a batch normalisation, a gate or a
//! residual does. That value stays in registers, where the interpreter would make a pass over memory for each step.

use arrayvec::ArrayVec;
use fearless_simd::prelude::*;

use crate::dtype::DType;
use crate::formula::{Binary, Formula, Term, Unary};
use crate::runs::Runs;
use crate::simd::{
    Vector, WIDTH, array_of, at_least, load, load_leading, store_leading, vectorize,
};
use crate::slices::elements;
use crate::tensor::{Reader, Tensor};

/// The most links, and the vectors that go through them at once.
const LINKS: usize = 6;
const VECTORS: usize = 4;

/// What is done to the running value. A number is that of an operand, which comes second.
#[derive(Clone, Copy)]
enum Link {
    Add(usize),
    Sub(usize),
    Mul(usize),
    Relu,
}

/// A formula as a chain, with its operands.
pub struct Chain<'a> {
    readers: &'a [Reader<'a>],
    /// The operand that the value starts as, unless that lies in the result.
    first: Option<usize>,
    links: ArrayVec<Link, LINKS>,
    /// The elements of a row, which are adjacent in every operand.
    length: usize,
}

/// Evenly spaced rows of an operand.
#[derive(Clone, Copy)]
struct Rows<'a> {
    values: &'a [f32],
    start: isize,
    step: isize,
}

impl<'a> Chain<'a> {
    /// `None` unless `formula` is a chain, and the `readers` of its operands have rows of at least a vector.
    pub fn new(
        formula: &Formula,
        operands: &[Tensor<'_>],
        readers: &'a [Reader<'a>],
    ) -> Option<Self> {
        let (first, links) = links_of(formula, operands)?;
        let mut length = usize::MAX;
        for (index, (operand, reader)) in operands.iter().zip(readers).enumerate() {
            let inner = reader.walk.inner();
            if inner.stride != 1 || (operand.in_result && index != first) {
                return None;
            }
            length = length.min(inner.length);
        }
        let reads_first_again = links.iter().any(|link| matches!(*link, Link::Add(other) | Link::Sub(other) | Link::Mul(other) if other == first));
        if length < WIDTH || reads_first_again || readers.len() > LINKS {
            return None;
        }
        Some(Self {
            readers,
            first: (!operands[first].in_result).then_some(first),
            links,
            length,
        })
    }

    /// Fills `out` with the elements from `first` on.
    pub fn compute(&self, first: usize, out: &mut [f32]) {
        let mut done = 0;
        while done < out.len() {
            // As many whole rows as are evenly spaced in all operands, or a part of one at either end.
            let left = out.len() - done;
            let length = left.min(self.length - (first + done) % self.length);
            let mut count = if length == self.length {
                left / length
            } else {
                1
            };
            let mut operands = ArrayVec::<Rows<'_>, LINKS>::new();
            for reader in self.readers {
                let runs = reader.walk.even_rows(first + done, length, count);
                let Runs {
                    start,
                    step,
                    count: even,
                    ..
                } = runs.expect("a row lies within a run");
                let values = elements(reader.source.bytes);
                operands.push(Rows {
                    values,
                    start,
                    step,
                });
                count = even;
            }

            let out = &mut out[done..][..count * length];
            vectorize!(simd => for out in out.chunks_exact_mut(length) {
                let mut column = 0;
                while column + VECTORS * WIDTH <= length {
                    self.compute_vectors::<_, VECTORS>(simd, &operands, column, &mut out[column..]);
                    column += VECTORS * WIDTH;
                }
                while column < length {
                    self.compute_vectors::<_, 1>(simd, &operands, column, &mut out[column..]);
                    column += WIDTH;
                }
                for rows in &mut operands {
                    rows.start += rows.step;
                }
            });
            done += count * length;
        }
    }

    /// Fills the start of `out` from `column` of the first row of each operand. One vector may be cut short.
    #[inline(always)]
    fn compute_vectors<S: Simd, const N: usize>(
        &self,
        simd: S,
        operands: &[Rows<'_>],
        column: usize,
        out: &mut [f32],
    ) {
        let mut values = match self.first {
            Some(first) => operands[first].load::<S, N>(simd, column),
            None => load_vectors::<S, N>(simd, out),
        };
        for &link in &self.links {
            macro_rules! combine {
                ($operand:expr, $operator:tt) => {{
                    let others = operands[$operand].load::<S, N>(simd, column);
                    array_of(#[inline(always)] |index| values[index] $operator others[index])
                }};
            }
            values = match link {
                Link::Add(operand) => combine!(operand, +),
                Link::Sub(operand) => combine!(operand, -),
                Link::Mul(operand) => combine!(operand, *),
                Link::Relu => array_of(
                    #[inline(always)]
                    |index| at_least(values[index], 0.0),
                ),
            };
        }
        if N == 1 {
            return store_leading(values[0], out);
        }
        let lines = &mut out.as_chunks_mut().0[..N];
        for (index, line) in lines.iter_mut().enumerate() {
            values[index].store_array(line);
        }
    }
}

impl Rows<'_> {
    #[inline(always)]
    fn load<S: Simd, const N: usize>(&self, simd: S, column: usize) -> [Vector<S>; N] {
        load_vectors(simd, &self.values[self.start as usize + column..])
    }
}

#[inline(always)]
fn load_vectors<S: Simd, const N: usize>(simd: S, values: &[f32]) -> [Vector<S>; N] {
    if N == 1 {
        return [load_leading(simd, values); N];
    }
    let lines = &values.as_chunks().0[..N];
    array_of(
        #[inline(always)]
        |index| load(simd, &lines[index]),
    )
}

/// The operand that the running value starts as, and what is done to it.
fn links_of(formula: &Formula, operands: &[Tensor<'_>]) -> Option<(usize, ArrayVec<Link, LINKS>)> {
    let steps = formula.steps();
    if steps.iter().any(|step| step.dtype != DType::F32) {
        return None;
    }
    let operand = |step: u8| match steps[usize::from(step)].term {
        Term::Operand(index) => Some(usize::from(index)),
        _ => None,
    };

    // From the result back to its start.
    let mut links = ArrayVec::new();
    let mut running = steps.len() as u8 - 1;
    while operand(running).is_none() {
        let link;
        (running, link) = match steps[usize::from(running)].term {
            Term::Unary(Unary::Relu, x) => (x, Link::Relu),
            Term::Binary(Binary::Sub, a, b) => (a, Link::Sub(operand(b)?)),
            Term::Binary(function @ (Binary::Add | Binary::Mul), a, b) => {
                // Either side may run on, and one that lies in the result must.
                let (x, other) = match operand(b) {
                    Some(other) if !operands[other].in_result => (a, other),
                    _ => (b, operand(a)?),
                };
                (
                    x,
                    if function == Binary::Add {
                        Link::Add(other)
                    } else {
                        Link::Mul(other)
                    },
                )
            }
            _ => return None,
        };
        links.try_push(link).ok()?;
    }
    links.reverse();
    Some((operand(running)?, links))
}
