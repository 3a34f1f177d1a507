//! Grids of positions, and sampling at them.

use tenure_graph::lowering::{Beyond, Ends, GridSample, Sampling};
use tenure_graph::{Builder, Dim, ValueId, Values, chain, shape};

use crate::Result;
use crate::reader::NodeReader;

pub(super) fn grid_sample(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    // Opset 20 renamed two of them, and converters have not always followed.
    let samplings = [
        ("linear", Sampling::Linear),
        ("bilinear", Sampling::Linear),
        ("nearest", Sampling::Nearest),
        ("cubic", Sampling::Cubic),
        ("bicubic", Sampling::Cubic),
    ];
    let paddings = [
        ("zeros", Beyond::Zeros),
        ("border", Beyond::Edge),
        ("reflection", Beyond::Reflection),
    ];
    let options = GridSample {
        sampling: node.choice("mode", &samplings)?,
        beyond: node.choice("padding_mode", &paddings)?,
        ends: ends(node)?,
    };
    node.lowered(b.grid_sample(node.operand(0)?, node.operand(1)?, options))
}

fn ends(node: &NodeReader<'_, '_>) -> Result<Ends> {
    Ok(if node.flag("align_corners")? {
        Ends::Centres
    } else {
        Ends::Borders
    })
}

/// The last column of each matrix, plus each other column times the coordinates along its axis.
pub(super) fn affine_grid(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let matrices = node.float_operand(b, 0)?;
    let size = node.lengths(b, node.operand(1)?)?;
    let [batch, _, sides @ ..] = &size[..] else {
        return Err(node.refuse("its size must begin with the batch and the channels"));
    };
    let count = sides.len();
    node.require_shape(b, matrices, &shape![batch, count, count + 1])?;
    let ends = ends(node)?;

    b.in_wide_type(matrices, |b, matrices| {
        let dtype = b.value(matrices).dtype();
        let mut column_shape = vec![Dim::ONE; count + 2];
        column_shape[0] = batch.clone();
        column_shape[count + 1] = count.into();
        let mut columns = Values::new();
        for at in 0..=count {
            let column = b.item(matrices, 2, at)?;
            columns.push(b.reshape(column, &column_shape)?);
        }

        let mut grid = columns[count];
        for (axis, side) in sides.iter().enumerate() {
            let pixels = b.positions(side, axis + 1, count + 2)?;
            let pixels = b.cast(pixels, dtype)?;
            let shares = match ends {
                Ends::Centres => chain!(b, pixels; Div (side - 1).maximum(1)),
                Ends::Borders => chain!(b, pixels; Add 0.5, Div side.clone()),
            };
            // Coordinates go from the last axis to the first.
            grid = chain!(b, shares; Mul 2.0, Sub 1.0, Mul columns[count - 1 - axis], Add grid);
        }
        Ok(grid)
    })
}
