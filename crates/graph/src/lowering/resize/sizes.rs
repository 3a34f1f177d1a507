//! How long each axis becomes.

use super::options::AspectRatio;
use crate::lowering::error::LoweringError;
use crate::lowering::known;
use crate::ops::Cut;
use crate::{Builder, DType, Dim, Error, Shape, TensorType, Value, ValueId, chain, shape};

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
        matches!(&self.ratio, Some(ratio) if ratio.numerator == ratio.denominator)
    }
}

#[derive(Clone)]
pub(super) struct Ratio {
    pub numerator: Dim,
    pub denominator: Dim,
}

impl Ratio {
    pub fn new(numerator: impl Into<Dim>, denominator: impl Into<Dim>) -> Self {
        Self {
            numerator: numerator.into(),
            denominator: denominator.into(),
        }
    }

    /// `length` times this, to the nearest integer, with halves going up.
    fn times_rounded(&self, length: &Dim) -> Dim {
        (length * &self.numerator * 2 + &self.denominator)
            .floor_div(self.denominator.maximum(1) * 2)
    }
}

pub(super) fn by_lengths(
    b: &mut Builder,
    from: &[Dim],
    to: &[Dim],
    aspect: AspectRatio,
) -> Result<Vec<Stretch>, LoweringError> {
    if to.len() != from.len() {
        return Err(LoweringError::NotOnePerAxis("size"));
    }
    let mut ratios: Vec<_> = to
        .iter()
        .zip(from)
        .map(|(to, from)| Ratio::new(to, from))
        .collect();
    let mut lengths = Shape::from(to);
    if aspect != AspectRatio::Stretch && !ratios.is_empty() {
        let common = common_ratio(b, &ratios, aspect)?;
        let scaled = from.iter().map(|from| common.times_rounded(from)).collect();
        lengths = b.symbolize_lengths(scaled)?;
        ratios.fill(common);
    }

    let mut stretches = Vec::new();
    for ((from, to), ratio) in from.iter().zip(lengths).zip(ratios) {
        let numerator = b.scalar_of(ratio.numerator.clone(), DType::F32)?;
        let scale = chain!(b, numerator; Div ratio.denominator.clone());
        stretches.push(Stretch {
            from: from.clone(),
            to,
            scale,
            ratio: Some(ratio),
        });
    }
    Ok(stretches)
}

/// The largest or the smallest of `ratios`, of which there is at least one.
fn common_ratio(b: &mut Builder, ratios: &[Ratio], aspect: AspectRatio) -> Result<Ratio, Error> {
    let mut best = ratios[0].clone();
    for ratio in &ratios[1..] {
        // Over a common denominator, the two compare without a division.
        let held = &best.numerator * &ratio.denominator;
        let offered = &ratio.numerator * &best.denominator;
        let wins = if aspect == AspectRatio::NotSmaller {
            held.less(offered)
        } else {
            offered.less(held)
        };
        let numerator = wins.select(&ratio.numerator, &best.numerator);
        let denominator = wins.select(&ratio.denominator, &best.denominator);
        let parts = b.symbolize(shape![numerator, denominator])?;
        best = Ratio::new(&parts[0], &parts[1]);
    }
    Ok(best)
}

pub(super) fn by_scales(
    b: &mut Builder,
    from: &[Dim],
    scales: ValueId,
) -> Result<Vec<Stretch>, LoweringError> {
    if b.visible(scales)?.tensor_type() != TensorType::new(DType::F32, [from.len()]) {
        return Err(LoweringError::NotOnePerAxis("f32 scale"));
    }
    match known_scales(b.value(scales)) {
        Some(known) => by_known_scales(b, from, &known),
        None => by_run_time_scales(b, from, scales),
    }
}

fn known_scales(scales: Value<'_>) -> Option<Vec<f32>> {
    known::elements(scales)?
        .iter()
        .map(|scale| Some(scale.number()? as f32))
        .collect()
}

fn by_known_scales(
    b: &mut Builder,
    from: &[Dim],
    scales: &[f32],
) -> Result<Vec<Stretch>, LoweringError> {
    if !scales.iter().all(|scale| scale.is_finite() && *scale > 0.0) {
        return Err(LoweringError::ScaleNotPositive);
    }
    let mut stretches = Vec::new();
    for (from, &scale) in from.iter().zip(scales) {
        let ratio = short_fraction(scale);
        // A fraction keeps `2 * h` a polynomial. Any other product is rounded to `f32`, as in ONNX Runtime.
        let to = match &ratio {
            Some(ratio) => (from * &ratio.numerator).floor_div(&ratio.denominator),
            None => from.times_f32(scale),
        };
        let scale = b.scalar(DType::F32, scale.into())?;
        stretches.push(Stretch {
            from: from.clone(),
            to,
            scale,
            ratio,
        });
    }
    Ok(stretches)
}

fn by_run_time_scales(
    b: &mut Builder,
    from: &[Dim],
    scales: ValueId,
) -> Result<Vec<Stretch>, LoweringError> {
    let lengths = b.tensor_of(from, TensorType::new(DType::I64, [from.len()]))?;
    let products = chain!(b, b.cast(lengths, DType::F32)?; Mul scales);
    let truncated = b.cast(products, DType::I64)?;
    let lengths = b.lengths_of(truncated)?;

    let mut stretches = Vec::new();
    for (nth, (from, to)) in from.iter().zip(lengths).enumerate() {
        let scale = element(b, scales, nth)?;
        stretches.push(Stretch {
            from: from.clone(),
            to,
            scale,
            ratio: None,
        });
    }
    Ok(stretches)
}

/// One element of a vector, as a view of rank 0.
pub(super) fn element(b: &mut Builder, vector: ValueId, index: usize) -> Result<ValueId, Error> {
    let part = b.slice(vector, 0, Cut::range(index, index + 1))?;
    b.reshape(part, Shape::new())
}

/// A whole scale, or one such as 1.5 or 1/32, which has too few digits to be the rounding of another.
fn short_fraction(scale: f32) -> Option<Ratio> {
    const MAX_NUMERATOR: f32 = 32.0;
    const MAX_SHIFT: u32 = 16;
    if scale.fract() == 0.0 && scale < (1 << MAX_SHIFT) as f32 {
        return Some(Ratio::new(scale as i64, 1));
    }
    for shift in 1..=MAX_SHIFT {
        let denominator = 1_i64 << shift;
        let numerator = scale * denominator as f32;
        if numerator.fract() == 0.0 && numerator <= MAX_NUMERATOR {
            return Some(Ratio::new(numerator as i64, denominator));
        }
    }
    None
}
