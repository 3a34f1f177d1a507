//! Runs a program by copying everything.

use tenure_runtime::Tensor;

use super::{Block, Loop, Statement};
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
            numbers(&mut n(list).take(if end < 0 {
                (n(list).len() as i64 + end).max(0)
            } else {
                end
            } as usize))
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

fn evaluate_loop(
    &Loop {
        trips,
        stops,
        sums,
        ref first,
        ref body,
    }: &Loop,
    v: &[Datum],
) -> Vec<Datum> {
    let (mut carried, mut stack): (Vec<_>, Vec<i64>) = (
        first.iter().map(|&index| v[index].clone()).collect(),
        Vec::new(),
    );
    for trip in 0..trips {
        carried = interpret(
            body,
            [v, &[Datum::Numbers(vec![trip; 3])], &carried].concat(),
        );
        let rest = carried.split_off(first.len());
        stack.extend(rest[0].numbers());
        if stops && rest[1].numbers()[0] <= 0 {
            break;
        }
    }
    if sums {
        stack = (0..3)
            .map(|column| {
                stack
                    .iter()
                    .skip(column)
                    .step_by(3)
                    .fold(0, |sum: i64, x| sum.wrapping_add(*x))
            })
            .collect();
    }
    carried.push(Datum::Numbers(stack));
    carried
}
