//! How long each axis becomes.

use tenure_graph::ops::Cut;
use tenure_graph::{Builder, DType, Dim, Shape, TensorType, ValueId};

use crate::Result;
use crate::import::Call;
use crate::ops::dims::{settle, settle_lengths};
use crate::ops::known::Known;
use crate::ops::steps::{Argument, steps};

/// What happens to one axis.
pub(super) struct Stretch {
    pub from: Dim,
    pub to: Dim,
    /// An `f32` scalar. `to` is `from` times this, rounded.
    pub scale: ValueId,
    /// Whether the scale is certain to be 1.
    pub is_unit: bool,
}

pub(super) fn by_sizes(
    b: &mut Builder,
    call: &Call<'_, '_>,
    from: &[Dim],
    sizes: ValueId,
) -> Result<Vec<Stretch>> {
    let sizes = call.lengths(b, sizes)?;
    call.ensure(sizes.len() == from.len(), "it needs one size for each axis")?;
    let mut ratios: Vec<Shape> =
        sizes.iter().zip(from).map(|(to, from)| [to, from].into_iter().cloned().collect()).collect();
    let mut lengths = sizes;
    let policies = [("stretch", None), ("not_larger", Some(false)), ("not_smaller", Some(true))];
    if let Some(takes_largest) = call.choice("keep_aspect_ratio_policy", &policies)? {
        let mut best = ratios[0].clone();
        for ratio in &ratios[1..] {
            let (own, other) = (&best[0] * &ratio[1], &ratio[0] * &best[1]);
            let wins = if takes_largest { own.less(other) } else { other.less(own) };
            best = settle(b, (0..2).map(|part| wins.select(&ratio[part], &best[part])).collect())?;
        }
        let rounded = |from: &Dim| (from * &best[0] * 2 + &best[1]).floor_div(best[1].maximum(1) * 2);
        lengths = settle_lengths(b, from.iter().map(rounded).collect())?;
        ratios.fill(best);
    }
    let stretch = |((from, to), ratio): ((&Dim, Dim), Shape)| {
        let scale = steps!(b, ratio[0].clone().of_type(DType::F32, b)?; Div ratio[1].clone());
        Ok(Stretch { from: from.clone(), to, scale, is_unit: ratio[0] == ratio[1] })
    };
    from.iter().zip(lengths).zip(ratios).map(stretch).collect()
}

pub(super) fn by_scales(
    b: &mut Builder,
    call: &Call<'_, '_>,
    from: &[Dim],
    scales: ValueId,
) -> Result<Vec<Stretch>> {
    let expected = TensorType::new(DType::F32, [from.len()]);
    call.ensure(b.value(scales).tensor_type() == expected, "it needs one f32 scale for each axis")?;
    let known = || Known::all(b.value(scales))?.iter().map(|scale| Some(scale.number()? as f32)).collect();
    if let Some::<Vec<_>>(scales) = known() {
        call.ensure(scales.iter().all(|scale| scale.is_finite() && *scale > 0.0), "scales must be positive")?;
        let stretch = |(from, scale): (&Dim, f32)| {
            let (to, is_unit) = (scaled(from, scale), scale == 1.0);
            Ok(Stretch { from: from.clone(), to, scale: b.scalar(DType::F32, scale.into())?, is_unit })
        };
        return from.iter().zip(scales).map(stretch).collect();
    }
    let lengths = b.tensor_of(from, TensorType::new(DType::I64, [from.len()]))?;
    let lengths = steps!(b, b.cast(lengths, DType::F32)?; Mul scales);
    let lengths = b.cast(lengths, DType::I64)?;
    let lengths = call.lengths(b, lengths)?;
    let stretch = |(at, (from, to)): (usize, (&Dim, Dim))| {
        Ok(Stretch { from: from.clone(), to, scale: element(b, scales, at)?, is_unit: false })
    };
    from.iter().zip(lengths).enumerate().map(stretch).collect()
}

pub(super) fn element(b: &mut Builder, vector: ValueId, at: usize) -> Result<ValueId> {
    let part = b.slice(vector, 0, Cut::range(at, at + 1))?;
    Ok(b.reshape(part, Shape::new())?)
}

/// `floor(length * scale)`. A symbolic length takes the simplest fraction that rounds to the scale, so that
/// 0.7, which is stored as slightly less, makes 7 of 10 as it does in `f32`.
fn scaled(length: &Dim, scale: f32) -> Dim {
    if let Some(length) = length.as_const().filter(|&length| length < 1 << f32::MANTISSA_DIGITS) {
        return Dim::from((length as f32 * scale) as i64);
    }
    let fraction = |below: i64| ((f64::from(scale) * below as f64).round() as i64, below);
    let simplest = (1..=1024).map(fraction).find(|&(above, below)| above as f32 / below as f32 == scale);
    let (above, below) = simplest.unwrap_or_else(|| fraction(1 << 32));
    (length * above).floor_div(below)
}
