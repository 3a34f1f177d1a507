//! A program as a graph.

use tenure_runtime::graph::ops::{Cut, Reduction};
use tenure_runtime::graph::{Binary, Constant, Error, Next, TensorType, ValueId, Values, shape};
use tenure_runtime::{Builder, DType};

use super::{Block, Loop, Statement};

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
    let (zero, head) = (b.scalar(DType::I64, 0.0)?, first(b, fixed)?);
    b.binary(Binary::Less, zero, head)
}

fn build_statement(b: &mut Builder, statement: &Statement, v: &[ValueId]) -> Result<Values, Error> {
    let value = match *statement {
        Statement::FixedLiteral(numbers) => b.weight("literal", [3], numbers),
        Statement::TextLiteral(text) => b.constant(
            "literal",
            TensorType::new(DType::String, shape![]),
            Constant::Strings([text.into()].into()),
        ),
        Statement::Add(x, y) => b.add(v[x], v[y]),
        Statement::Reverse(x) => b.slice(
            v[x],
            0,
            Cut {
                start: (-1).into(),
                end: i64::MIN.into(),
                step: (-1).into(),
            },
        ),
        Statement::Same(x) => b.cast(v[x], b.value(v[x]).dtype()),
        Statement::AddSum(x, list) => b
            .reduce(Reduction::Sum, v[list], &[0])
            .and_then(|sum| b.add(v[x], sum)),
        Statement::Append {
            list: x,
            more: y,
            cuts,
        } => b.concat(&[v[x], v[y]], 0).and_then(|list| {
            if cuts {
                b.slice(list, 0, Cut::range(0, 9))
            } else {
                Ok(list)
            }
        }),
        Statement::Positions(x) => b
            .non_zero(v[x])
            .and_then(|found| b.reshape(found, [b.value(found).dim(1)])),
        Statement::Take(list, by) => b
            .dims_of(v[by])
            .and_then(|dims| b.slice(v[list], 0, Cut::range(0, &dims[0]))),
        Statement::Spell(x) => first(b, v[x]).and_then(|head| b.cast(head, DType::String)),
        Statement::Join(x, y) => b.binary(Binary::Join, v[x], v[y]),
        Statement::Choose {
            by,
            between: [x, y],
        } => is_positive(b, v[by]).and_then(|condition| b.select(condition, v[x], v[y])),
        Statement::If { by, ref branches } => {
            let condition = is_positive(b, v[by])?;
            return b.branch(condition, |b, taken| {
                build(b, &branches[usize::from(!taken)], v.into())
            });
        }
        Statement::Loop(ref repeat) => return build_loop(b, repeat, v),
    };
    Ok([value?].into_iter().collect())
}

fn build_loop(
    b: &mut Builder,
    &Loop {
        trips,
        stops,
        sums,
        ref first,
        ref body,
    }: &Loop,
    v: &[ValueId],
) -> Result<Values, Error> {
    let (first, count): (Vec<_>, _) = (first.iter().map(|&index| v[index]).collect(), first.len());
    let mut results = b.repeat(Some(trips.into()), None, &first, |b, step| {
        let counter = b.broadcast(step.index, [3])?;
        let yields = build(b, body, [v, &[counter], &step.carried].concat())?;
        let condition = if stops {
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
    results[count] = match sums {
        true => b
            .reduce(Reduction::Sum, results[count], &[0])
            .and_then(|sum| b.reshape(sum, [3]))?,
        false => b.reshape(results[count], [b.value(results[count]).elements()])?,
    };
    Ok(results)
}
