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
    /// The scale, if it is known to be exactly a fraction.
    pub ratio: Option<Ratio>,
}

impl Stretch {
    /// Whether the scale is certain to be 1.
    pub fn is_unit(&self) -> bool {
        self.ratio
            .as_ref()
            .is_some_and(|ratio| ratio.above == ratio.below)
    }
}

pub(super) struct Ratio {
    pub above: Dim,
    pub below: Dim,
}

/// The choices of `keep_aspect_ratio_policy`.
#[derive(Clone, Copy, PartialEq)]
enum Policy {
    Stretch,
    NotLarger,
    NotSmaller,
}

impl Policy {
    fn of(call: &Call<'_, '_>) -> Result<Self> {
        let policies = [
            ("stretch", Self::Stretch),
            ("not_larger", Self::NotLarger),
            ("not_smaller", Self::NotSmaller),
        ];
        call.choice("keep_aspect_ratio_policy", &policies)
    }
}

pub(super) fn by_sizes(
    b: &mut Builder,
    call: &Call<'_, '_>,
    from: &[Dim],
    sizes: ValueId,
) -> Result<Vec<Stretch>> {
    let sizes = call.lengths(b, sizes)?;
    call.ensure(sizes.len() == from.len(), "it needs one size for each axis")?;
    let mut ratios: Vec<Shape> = sizes
        .iter()
        .zip(from)
        .map(|(to, from)| [to, from].into_iter().cloned().collect())
        .collect();
    let mut lengths = sizes;
    let policy = Policy::of(call)?;
    if policy != Policy::Stretch {
        let mut best = ratios[0].clone();
        for ratio in &ratios[1..] {
            let (own, other) = (&best[0] * &ratio[1], &ratio[0] * &best[1]);
            let wins = if policy == Policy::NotSmaller {
                own.less(other)
            } else {
                other.less(own)
            };
            best = settle(
                b,
                (0..2)
                    .map(|part| wins.select(&ratio[part], &best[part]))
                    .collect(),
            )?;
        }
        let rounded =
            |from: &Dim| (from * &best[0] * 2 + &best[1]).floor_div(best[1].maximum(1) * 2);
        lengths = settle_lengths(b, from.iter().map(rounded).collect())?;
        ratios.fill(best);
    }
    let stretch = |((from, to), ratio): ((&Dim, Dim), Shape)| {
        let scale = steps!(b, ratio[0].clone().of_type(DType::F32, b)?; Div ratio[1].clone());
        let ratio = Some(Ratio {
            above: ratio[0].clone(),
            below: ratio[1].clone(),
        });
        Ok(Stretch {
            from: from.clone(),
            to,
            scale,
            ratio,
        })
    };
    from.iter().zip(lengths).zip(ratios).map(stretch).collect()
}

pub(super) fn by_scales(
    b: &mut Builder,
    call: &Call<'_, '_>,
    from: &[Dim],
    scales: ValueId,
) -> Result<Vec<Stretch>> {
    // ONNX applies the policy to sizes only, but exporters write it beside scales too.
    Policy::of(call)?;
    let expected = TensorType::new(DType::F32, [from.len()]);
    call.ensure(
        b.value(scales).tensor_type() == expected,
        "it needs one f32 scale for each axis",
    )?;
    let known = || {
        Known::all(b.value(scales))?
            .iter()
            .map(|scale| Some(scale.number()? as f32))
            .collect()
    };
    if let Some::<Vec<_>>(scales) = known() {
        call.ensure(
            scales.iter().all(|scale| scale.is_finite() && *scale > 0.0),
            "scales must be positive",
        )?;
        let stretch = |(from, scale): (&Dim, f32)| {
            let ratio = short_fraction(scale);
            // A fraction keeps `2 * h` a polynomial. Any other product is rounded to `f32`, as in ONNX Runtime.
            let to = match &ratio {
                Some(ratio) => (from * &ratio.above).floor_div(&ratio.below),
                None => from.times_f32(scale),
            };
            Ok(Stretch {
                from: from.clone(),
                to,
                scale: b.scalar(DType::F32, scale.into())?,
                ratio,
            })
        };
        return from.iter().zip(scales).map(stretch).collect();
    }
    let lengths = b.tensor_of(from, TensorType::new(DType::I64, [from.len()]))?;
    let lengths = steps!(b, b.cast(lengths, DType::F32)?; Mul scales);
    let lengths = b.cast(lengths, DType::I64)?;
    let lengths = call.lengths(b, lengths)?;
    let stretch = |(at, (from, to)): (usize, (&Dim, Dim))| {
        Ok(Stretch {
            from: from.clone(),
            to,
            scale: element(b, scales, at)?,
            ratio: None,
        })
    };
    from.iter().zip(lengths).enumerate().map(stretch).collect()
}

pub(super) fn element(b: &mut Builder, vector: ValueId, at: usize) -> Result<ValueId> {
    let part = b.slice(vector, 0, Cut::range(at, at + 1))?;
    Ok(b.reshape(part, Shape::new())?)
}

/// A whole scale, or one such as 1.5 or 1/32, which has too few digits to be the rounding of another.
fn short_fraction(scale: f32) -> Option<Ratio> {
    const MAX_ABOVE: f32 = 32.0;
    const MAX_SHIFT: u32 = 16;
    if scale.fract() == 0.0 && scale < (1 << MAX_SHIFT) as f32 {
        return Some(Ratio {
            above: (scale as i64).into(),
            below: Dim::ONE,
        });
    }
    for below in (1..=MAX_SHIFT).map(|shift| 1_i64 << shift) {
        let above = scale * below as f32;
        if above.fract() == 0.0 && above <= MAX_ABOVE {
            return Some(Ratio {
                above: (above as i64).into(),
                below: below.into(),
            });
        }
    }
    None
}
