//! Windows, whose padding is the one part of a method that may depend on a run's symbols.

use tenure_backend::Fault;
use tenure_graph::{Dim, Op, ops};
use tenure_kernels::{Method, SPATIAL_AXES, Spread, Window};

/// The value of a dimension among an operator's attributes.
pub fn evaluate(dim: &Dim, symbols: &[i64]) -> Result<i64, Fault> {
    dim.eval(symbols)
        .ok_or_else(|| Fault::Other(format!("`{dim}` overflows or divides by zero")))
}

/// The windows of a method. Padding that [`varies`] is zero until [`update`] sets it.
pub fn windows(own: &[ops::Window]) -> [Window; SPATIAL_AXES] {
    let mut windows = [Window::UNIT; SPATIAL_AXES];
    for (window, own) in last_axes(&mut windows, own) {
        *window = Window {
            size: own.size as usize,
            stride: own.stride as usize,
            dilation: own.dilation as usize,
            before: own.before.as_const().unwrap_or(0) as usize,
            after: own.after.as_const().unwrap_or(0) as usize,
        };
    }
    windows
}

/// As [`windows`], for a transposed convolution.
pub fn spreads(own: &[ops::Spread]) -> [Spread; SPATIAL_AXES] {
    let mut spreads = [Spread::UNIT; SPATIAL_AXES];
    for (spread, own) in last_axes(&mut spreads, own) {
        *spread = Spread {
            size: own.size as usize,
            stride: own.stride as usize,
            dilation: own.dilation as usize,
            before: own.before.as_const().unwrap_or(0) as isize,
        };
    }
    spreads
}

/// Whether the method of `op` needs an [`update`] before each run.
pub fn varies(op: &Op) -> bool {
    match op {
        Op::Conv(op) => {
            any_varies(&op.windows) || op.pool.iter().any(|pool| any_varies(&pool.windows))
        }
        Op::Pool(op) => any_varies(&op.windows),
        Op::IntegerConv(op) => any_varies(&op.windows),
        Op::IntegerPool(op) => any_varies(&op.pool.windows),
        Op::ConvTranspose(op) => op
            .spreads
            .iter()
            .any(|spread| spread.before.as_const().is_none()),
        _ => false,
    }
}

fn any_varies(windows: &[ops::Window]) -> bool {
    windows
        .iter()
        .any(|window| window.before.as_const().is_none() || window.after.as_const().is_none())
}

/// Gives the method of `op` its padding under these symbols. No scratch size depends on that.
pub fn update(method: &mut Method, op: &Op, symbols: &[i64]) -> Result<(), Fault> {
    fill(method, op, &mut |dim| evaluate(dim, symbols))
}

/// Sets each padding of the method of `op` to what `number` gives for it.
pub fn fill(
    method: &mut Method,
    op: &Op,
    number: &mut impl FnMut(&Dim) -> Result<i64, Fault>,
) -> Result<(), Fault> {
    match (method, op) {
        (Method::Conv(method), Op::Conv(op)) => {
            update_windows(&mut method.windows, &op.windows, number)?;
            if let Some(method) = &mut method.pool
                && let Some(op) = &op.pool
            {
                update_windows(&mut method.windows, &op.windows, number)?;
            }
        }
        (Method::Pool(method), Op::Pool(op)) => {
            update_windows(&mut method.windows, &op.windows, number)?
        }
        (Method::IntegerConv(method), Op::IntegerConv(op)) => {
            update_windows(&mut method.windows, &op.windows, number)?
        }
        (Method::IntegerDepthwise(method), Op::IntegerConv(op)) => {
            update_windows(&mut method.windows, &op.windows, number)?
        }
        (Method::IntegerPool(method), Op::IntegerPool(op)) => {
            update_windows(&mut method.pool.windows, &op.pool.windows, number)?
        }
        (Method::ConvTranspose(method), Op::ConvTranspose(op)) => {
            for (spread, own) in last_axes(&mut method.spreads, &op.spreads) {
                spread.before = number(&own.before)? as isize;
            }
        }
        _ => {}
    }
    Ok(())
}

fn update_windows(
    windows: &mut [Window],
    own: &[ops::Window],
    number: &mut impl FnMut(&Dim) -> Result<i64, Fault>,
) -> Result<(), Fault> {
    for (window, own) in last_axes(windows, own) {
        window.before = number(&own.before)? as usize;
        window.after = number(&own.after)? as usize;
    }
    Ok(())
}

/// Pairs an operator's `own` axes with the last of a method's, which always has three.
fn last_axes<'a, A, B>(
    axes: &'a mut [A],
    own: &'a [B],
) -> impl Iterator<Item = (&'a mut A, &'a B)> {
    axes[SPATIAL_AXES - own.len()..].iter_mut().zip(own)
}
