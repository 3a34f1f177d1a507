//! Functions of one element that are made of several simpler ones.

use std::f64::consts::LN_2;

use super::arithmetic::widened;
use crate::{Binary, Builder, Error, Unary, ValueId, chain};

type Built = Result<ValueId, Error>;

/// A function of one float. [`Builder::function`] spells it in steps, which fusion joins into one pass.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "named after the functions, and in their formulas"
)]
pub enum Function {
    /// One that is a single step.
    Plain(Unary),
    Tan,
    Asin,
    Acos,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    /// `log(1 + exp(x))`.
    Softplus,
    /// `x / (1 + |x|)`.
    Softsign,
    /// `x * tanh(softplus(x))`.
    Mish,
    /// `slope * x + offset`.
    Affine {
        slope: f64,
        offset: f64,
    },
    /// `slope * x + offset`, kept between 0 and 1.
    Ramp {
        slope: f64,
        offset: f64,
    },
    /// `slope * x` where `x` is negative, and else `x`.
    LeakyRelu {
        slope: f64,
    },
    /// `x` where it is above `threshold`, and else 0.
    ThresholdedRelu {
        threshold: f64,
    },
    /// `height * tanh(slope * x)`.
    ScaledTanh {
        height: f64,
        slope: f64,
    },
    /// `depth * (exp(x) - 1)` where `x` is negative, and else `x`.
    Elu {
        depth: f64,
    },
    /// `scale * elu(x)`.
    Selu {
        depth: f64,
        scale: f64,
    },
    /// `depth * elu(x / depth)`, of an ELU whose own depth is 1.
    Celu {
        depth: f64,
    },
}

impl Builder {
    /// `function` of each element.
    pub fn function(&mut self, function: Function, x: ValueId) -> Built {
        match function {
            Function::Plain(function) => self.unary(function, x),
            Function::Tan => self.in_wide_type(x, tangent),
            Function::Asin => self.in_wide_type(x, arcsine),
            Function::Acos => self.in_wide_type(x, arccosine),
            Function::Sinh => self.in_wide_type(x, hyperbolic_sine),
            Function::Cosh => self.in_wide_type(x, hyperbolic_cosine),
            Function::Asinh => self.in_wide_type(x, area_sine),
            Function::Acosh => self.in_wide_type(x, area_cosine),
            Function::Atanh => self.in_wide_type(x, area_tangent),
            Function::Softplus => self.in_wide_type(x, softplus),
            Function::Softsign => self.in_wide_type(x, softsign),
            Function::Mish => self.in_wide_type(x, mish),
            Function::Affine { slope, offset } => Ok(chain!(self, x; Mul slope, Add offset)),
            Function::Ramp { slope, offset } => {
                Ok(chain!(self, x; Mul slope, Add offset, Max 0.0, Min 1.0))
            }
            Function::LeakyRelu { slope } => leaky_relu(self, x, slope),
            Function::ThresholdedRelu { threshold } => thresholded_relu(self, x, threshold),
            Function::ScaledTanh { height, slope } => {
                let scaled = chain!(self, x; Mul slope);
                Ok(chain!(self, self.unary(Unary::Tanh, scaled)?; Mul height))
            }
            Function::Elu { depth } => elu(self, x, depth),
            Function::Selu { depth, scale } => {
                self.in_wide_type(x, |b, x| selu(b, x, depth, scale))
            }
            Function::Celu { depth } => self.in_wide_type(x, |b, x| celu(b, x, depth)),
        }
    }

    /// `instead` where `x` is negative, and else `x`.
    pub fn where_negative(&mut self, x: ValueId, instead: ValueId) -> Built {
        let is_negative = chain!(self, x; Less 0.0);
        self.select(is_negative, instead, x)
    }

    /// What `build` makes of `x` in its [`widened`] type, rounded once to the type of `x`.
    pub fn in_wide_type<E: From<Error>>(
        &mut self,
        x: ValueId,
        build: impl FnOnce(&mut Self, ValueId) -> Result<ValueId, E>,
    ) -> Result<ValueId, E> {
        let dtype = self.visible(x)?.dtype();
        let wide = self.cast(x, widened(dtype))?;
        let result = build(self, wide)?;
        Ok(self.cast(result, dtype)?)
    }
}

fn tangent(b: &mut Builder, x: ValueId) -> Built {
    Ok(chain!(b, b.unary(Unary::Sin, x)?; Div b.unary(Unary::Cos, x)?))
}

fn arcsine(b: &mut Builder, x: ValueId) -> Built {
    // `1 - x²` would lose its digits near the ends, and its two factors do not.
    let square = chain!(b, b.neg(x)?; Add 1.0, Mul chain!(b, x; Add 1.0));
    let tangent = chain!(b, x; Div b.sqrt(square)?);
    b.unary(Unary::Atan, tangent)
}

fn arccosine(b: &mut Builder, x: ValueId) -> Built {
    let square = chain!(b, b.neg(x)?; Add 1.0, Div chain!(b, x; Add 1.0));
    let tangent_of_half = b.sqrt(square)?;
    Ok(chain!(b, b.unary(Unary::Atan, tangent_of_half)?; Mul 2.0))
}

fn hyperbolic_cosine(b: &mut Builder, x: ValueId) -> Built {
    // `exp(x)` itself overflows before half of it does.
    let half = chain!(b, b.unary(Unary::Abs, x)?; Mul 0.5);
    let root = b.unary(Unary::Exp, half)?;
    let rising = chain!(b, root; Mul 0.5, Mul root);
    Ok(chain!(b, b.unary(Unary::Reciprocal, rising)?; Mul 0.25, Add rising))
}

/// A difference of exponentials would lose its digits near zero.
fn hyperbolic_sine(b: &mut Builder, x: ValueId) -> Built {
    Ok(chain!(b, hyperbolic_cosine(b, x)?; Mul b.unary(Unary::Tanh, x)?))
}

fn area_sine(b: &mut Builder, x: ValueId) -> Built {
    // Past this size the result is `log(2x)` in any type, and squares may overflow.
    const LARGE: f64 = 1e9;
    let size = b.unary(Unary::Abs, x)?;
    let square = b.mul(x, x)?;
    let hypotenuse = chain!(b, square; Add 1.0);
    let hypotenuse = b.sqrt(hypotenuse)?;
    let near = chain!(b, square; Div chain!(b, hypotenuse; Add 1.0), Add size);
    let near = b.unary(Unary::Log1p, near)?;
    let far = chain!(b, b.unary(Unary::Log, size)?; Add LN_2);

    let is_near = chain!(b, size; Less LARGE);
    let area = b.select(is_near, near, far)?;
    let is_negative = chain!(b, x; Less 0.0);
    let negated = b.neg(area)?;
    b.select(is_negative, negated, area)
}

fn area_cosine(b: &mut Builder, x: ValueId) -> Built {
    let square = chain!(b, x; Sub 1.0, Mul 0.5);
    let sine_of_half = b.sqrt(square)?;
    Ok(chain!(b, area_sine(b, sine_of_half)?; Mul 2.0))
}

fn area_tangent(b: &mut Builder, x: ValueId) -> Built {
    let negated = b.neg(x)?;
    Ok(chain!(b, b.unary(Unary::Log1p, x)?; Sub b.unary(Unary::Log1p, negated)?, Mul 0.5))
}

fn softplus(b: &mut Builder, x: ValueId) -> Built {
    // By symmetry only `exp(-|x|)` is needed, which cannot overflow.
    let size = b.unary(Unary::Abs, x)?;
    let negated = b.neg(size)?;
    let small = b.unary(Unary::Exp, negated)?;
    Ok(chain!(b, b.unary(Unary::Log1p, small)?; Add b.relu(x)?))
}

fn softsign(b: &mut Builder, x: ValueId) -> Built {
    Ok(chain!(b, x; Div chain!(b, b.unary(Unary::Abs, x)?; Add 1.0)))
}

fn mish(b: &mut Builder, x: ValueId) -> Built {
    // `tanh(log(1 + e))` is `n / (n + 2)` for `n = e (e + 2)`. That is 1 long before `n` overflows.
    let limited = chain!(b, x; Min 40.0);
    let e = b.unary(Unary::Exp, limited)?;
    let n = chain!(b, e; Add 2.0, Mul e);
    Ok(chain!(b, n; Div chain!(b, n; Add 2.0), Mul x))
}

fn leaky_relu(b: &mut Builder, x: ValueId, slope: f64) -> Built {
    let scaled = chain!(b, x; Mul slope);
    // Without a comparison every step has one type, so that it can join a convolution's epilogue.
    if 0.0 < slope && slope <= 1.0 {
        b.binary(Binary::Max, x, scaled)
    } else {
        b.where_negative(x, scaled)
    }
}

fn thresholded_relu(b: &mut Builder, x: ValueId, threshold: f64) -> Built {
    let dtype = b.visible(x)?.dtype();
    let is_above = chain!(b, b.scalar(dtype, threshold)?; Less x);
    let zero = b.zero(dtype)?;
    b.select(is_above, x, zero)
}

fn elu(b: &mut Builder, x: ValueId, depth: f64) -> Built {
    // `exp(x) - 1` would lose its digits near zero, and `2t / (1 - t)` for `t = tanh(x / 2)` does not.
    let half = chain!(b, x; Min 0.0, Mul 0.5);
    let tangent = b.unary(Unary::Tanh, half)?;
    Ok(chain!(b, tangent; Div chain!(b, tangent; Sub 1.0), Mul -2.0 * depth, Add b.relu(x)?))
}

fn selu(b: &mut Builder, x: ValueId, depth: f64, scale: f64) -> Built {
    Ok(chain!(b, elu(b, x, depth)?; Mul scale))
}

fn celu(b: &mut Builder, x: ValueId, depth: f64) -> Built {
    let scaled = chain!(b, x; Div depth);
    let curve = chain!(b, b.unary(Unary::Expm1, scaled)?; Mul depth);
    b.where_negative(x, curve)
}
