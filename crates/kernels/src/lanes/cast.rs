//! Conversion from the lanes of one element type to those of another.

use super::integer::wrap;
use super::lane::{Lane, map, with_lane};
use crate::dtype::DType;
use crate::slices::{elements, elements_mut};

/// Converts the lanes in `x` to as many in `out`. Each is then exactly a value of `to`.
pub fn cast(from: DType, x: &[u8], to: DType, out: &mut [u8]) {
    macro_rules! to_float {
        ($float:ty) => {
            match from {
                DType::U64 => map(elements::<u64>(x), elements_mut(out), |x| x as $float),
                _ => with_lane!(from, L => map(elements::<L>(x), elements_mut(out), |x| x as $float)),
            }
        };
    }
    match to {
        DType::Bool => {
            with_lane!(from, L => map(elements::<L>(x), elements_mut(out), |x| i64::from(x != L::default())));
        }
        DType::F64 => to_float!(f64),
        DType::F32 => to_float!(f32),
        DType::F16 | DType::BF16 => {
            to_float!(f32);
            round(to, elements_mut(out));
        }
        _ => {
            match from {
                DType::F64 => map(elements(x), elements_mut(out), |x| truncate(x, to)),
                _ if from.is_float() => map(elements::<f32>(x), elements_mut(out), |x| {
                    truncate(x.into(), to)
                }),
                _ => out.copy_from_slice(x),
            }
            wrap(to, elements_mut(out));
        }
    }
}

#[inline(always)]
fn truncate(x: f64, to: DType) -> i64 {
    // The upper half of `u64` would saturate an `i64`.
    if to == DType::U64 && x > 0.0 {
        x as u64 as i64
    } else {
        x as i64
    }
}

/// Rounds lanes to the nearest values of a 16-bit type.
fn round(dtype: DType, lanes: &mut [f32]) {
    let mut halves = [0_u16; 64];
    for lanes in lanes.chunks_mut(halves.len()) {
        let bytes = bytemuck::cast_slice_mut(&mut halves[..lanes.len()]);
        f32::narrow(dtype, lanes, bytes);
        f32::widen(dtype, bytes, lanes);
    }
}
