//! Runs a program by copying everything.

use tenure_runtime::Tensor;

use super::syntax::{Block, Loop, Statement};
use crate::tensor;

#[derive(Clone, Debug)]
pub(super) enum Datum {
    Numbers(Vec<i64>),
    Text(String),
}

impl Datum {
    fn numbers(&self) -> &[i64] {
        if let Self::Numbers(numbers) = self {
            numbers
        } else {
            &[]
        }
    }

    fn text(&self) -> &str {
        if let Self::Text(text) = self {
            text
        } else {
            ""
        }
    }

    pub fn tensor(&self) -> Tensor {
        match self {
            Self::Numbers(numbers) => tensor(&[numbers.len()], numbers),
            Self::Text(text) => Tensor::from_strings(&[], vec![text.clone()]),
        }
    }
}

pub(super) fn interpret(block: &Block, mut variables: Vec<Datum>) -> Vec<Datum> {
    for statement in &block.statements {
        let made = evaluate(statement, &variables);
        variables.extend(made);
    }
    block
        .yields
        .iter()
        .map(|&index| variables[index].clone())
        .collect()
}

fn evaluate(statement: &Statement, v: &[Datum]) -> Vec<Datum> {
    let n = |index: usize| v[index].numbers().iter().copied();
    let numbers = |numbers: &mut dyn Iterator<Item = i64>| Datum::Numbers(numbers.collect());
    vec![match *statement {
        Statement::FixedLiteral(literal) => Datum::Numbers(literal.into()),
        Statement::TextLiteral(text) => Datum::Text(text.into()),
        Statement::Add(x, y) => numbers(&mut n(x).zip(n(y)).map(|(x, y)| x.wrapping_add(y))),
        Statement::Reverse(x) => numbers(&mut n(x).rev()),
        Statement::Same(x) => v[x].clone(),
        Statement::AddSum(x, list) => {
            numbers(&mut n(x).map(|x| n(list).fold(x, i64::wrapping_add)))
        }
        Statement::Append {
            list: x,
            more: y,
            cuts,
        } => numbers(&mut n(x).chain(n(y)).take(if cuts { 9 } else { usize::MAX })),
        Statement::Positions(x) => {
            numbers(&mut (0..).zip(n(x)).filter(|(_, x)| *x != 0).map(|(at, _)| at))
        }
        Statement::Take(list, by) => {
            let end = v[by].numbers()[0];
            // A negative end counts from the back, as in a slice.
            let count = if end < 0 {
                n(list).len() as i64 + end
            } else {
                end
            };
            numbers(&mut n(list).take(count.max(0) as usize))
        }
        Statement::Spell(x) => Datum::Text(v[x].numbers()[0].to_string()),
        Statement::Join(x, y) => Datum::Text([v[x].text(), v[y].text()].concat()),
        Statement::Choose { by, between } => {
            v[between[usize::from(v[by].numbers()[0] <= 0)]].clone()
        }
        Statement::If { by, ref branches } => {
            return interpret(&branches[usize::from(v[by].numbers()[0] <= 0)], v.into());
        }
        Statement::Loop(ref repeat) => return evaluate_loop(repeat, v),
    }]
}

fn evaluate_loop(repeat: &Loop, v: &[Datum]) -> Vec<Datum> {
    let mut carried: Vec<_> = repeat.first.iter().map(|&index| v[index].clone()).collect();
    let mut stack: Vec<i64> = Vec::new();
    for trip in 0..repeat.trips {
        let counter = Datum::Numbers(vec![trip; 3]);
        carried = interpret(&repeat.body, [v, &[counter], &carried].concat());
        let rest = carried.split_off(repeat.first.len());
        stack.extend(rest[0].numbers());
        if repeat.stops && rest[1].numbers()[0] <= 0 {
            break;
        }
    }

    if repeat.sums {
        let mut sums = vec![0_i64; 3];
        for (at, &number) in stack.iter().enumerate() {
            sums[at % 3] = sums[at % 3].wrapping_add(number);
        }
        stack = sums;
    }
    carried.push(Datum::Numbers(stack));
    carried
}
