//! A program as a graph.

use tenure_runtime::graph::ops::{Cut, Reduction};
use tenure_runtime::graph::{Binary, Constant, Error, Next, TensorType, ValueId, Values, shape};
use tenure_runtime::{Builder, DType};

use super::syntax::{Block, Loop, Statement};

pub(super) fn build(
    b: &mut Builder,
    block: &Block,
    mut variables: Vec<ValueId>,
) -> Result<Values, Error> {
    for statement in &block.statements {
        let made = build_statement(b, statement, &variables)?;
        variables.extend(made);
    }
    Ok(block.yields.iter().map(|&index| variables[index]).collect())
}

fn first(b: &mut Builder, fixed: ValueId) -> Result<ValueId, Error> {
    let head = b.slice(fixed, 0, Cut::range(0, 1))?;
    b.reshape(head, shape![])
}

fn is_positive(b: &mut Builder, fixed: ValueId) -> Result<ValueId, Error> {
    let zero = b.scalar(DType::I64, 0.0)?;
    let head = first(b, fixed)?;
    b.binary(Binary::Less, zero, head)
}

fn build_statement(b: &mut Builder, statement: &Statement, v: &[ValueId]) -> Result<Values, Error> {
    let value = match *statement {
        Statement::FixedLiteral(numbers) => b.weight("literal", [3], numbers)?,
        Statement::TextLiteral(text) => {
            let scalar = TensorType::new(DType::String, shape![]);
            b.constant("literal", scalar, Constant::Strings([text.into()].into()))?
        }
        Statement::Add(x, y) => b.add(v[x], v[y])?,
        Statement::Reverse(x) => {
            let backward = Cut {
                start: (-1).into(),
                end: i64::MIN.into(),
                step: (-1).into(),
            };
            b.slice(v[x], 0, backward)?
        }
        Statement::Same(x) => b.cast(v[x], b.value(v[x]).dtype())?,
        Statement::AddSum(x, list) => {
            let sum = b.reduce(Reduction::Sum, v[list], &[0])?;
            b.add(v[x], sum)?
        }
        Statement::Append { list, more, cuts } => {
            let joined = b.concat(&[v[list], v[more]], 0)?;
            if cuts {
                b.slice(joined, 0, Cut::range(0, 9))?
            } else {
                joined
            }
        }
        Statement::Positions(x) => {
            let found = b.non_zero(v[x])?;
            b.reshape(found, [b.value(found).dim(1)])?
        }
        Statement::Take(list, by) => {
            let dims = b.dims_of(v[by])?;
            b.slice(v[list], 0, Cut::range(0, &dims[0]))?
        }
        Statement::Spell(x) => {
            let head = first(b, v[x])?;
            b.cast(head, DType::String)?
        }
        Statement::Join(x, y) => b.binary(Binary::Join, v[x], v[y])?,
        Statement::Choose {
            by,
            between: [x, y],
        } => {
            let condition = is_positive(b, v[by])?;
            b.select(condition, v[x], v[y])?
        }
        Statement::If { by, ref branches } => {
            let condition = is_positive(b, v[by])?;
            return b.branch(condition, |b, taken| {
                build(b, &branches[usize::from(!taken)], v.into())
            });
        }
        Statement::Loop(ref repeat) => return build_loop(b, repeat, v),
    };
    Ok([value].into_iter().collect())
}

fn build_loop(b: &mut Builder, repeat: &Loop, v: &[ValueId]) -> Result<Values, Error> {
    let first: Vec<_> = repeat.first.iter().map(|&index| v[index]).collect();
    let count = first.len();
    let mut results = b.repeat(Some(repeat.trips.into()), None, &first, |b, step| {
        let counter = b.broadcast(step.index, [3])?;
        let yields = build(b, &repeat.body, [v, &[counter], &step.carried].concat())?;
        let condition = if repeat.stops {
            is_positive(b, yields[count + 1])?
        } else {
            step.condition
        };
        Ok::<_, Error>(Next {
            condition,
            carried: yields[..count].into(),
            rows: yields[count..=count].into(),
        })
    })?;

    let stack = results[count];
    results[count] = if repeat.sums {
        let sum = b.reduce(Reduction::Sum, stack, &[0])?;
        b.reshape(sum, [3])?
    } else {
        b.reshape(stack, [b.value(stack).elements()])?
    };
    Ok(results)
}
