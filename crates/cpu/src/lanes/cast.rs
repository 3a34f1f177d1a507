//! Conversion from the lanes of one element type to those of another.

use tenure_graph::DType;

use super::integer::wrap;
use super::{Lane, map, with_lane};
use crate::tensor::{elements, elements_mut};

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
            let is_unsigned = to == DType::U64;
            let integer = |x: f64| {
                if is_unsigned && x > 0.0 {
                    x as u64 as i64
                } else {
                    x as i64
                }
            };
            match from {
                DType::F64 => map(elements(x), elements_mut(out), integer),
                _ if from.is_float() => {
                    map(elements::<f32>(x), elements_mut(out), |x| integer(x.into()))
                }
                _ => out.copy_from_slice(x),
            }
            wrap(to, elements_mut(out));
        }
    }
}

fn round(dtype: DType, lanes: &mut [f32]) {
    let mut halves = [0_u16; 64];
    for lanes in lanes.chunks_mut(halves.len()) {
        let bytes = bytemuck::cast_slice_mut(&mut halves[..lanes.len()]);
        f32::narrow(dtype, lanes, bytes);
        f32::widen(dtype, bytes, lanes);
    }
}
