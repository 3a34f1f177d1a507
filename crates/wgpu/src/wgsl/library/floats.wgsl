// Narrow floats, and the functions that WGSL lacks or leaves undefined for some arguments.

// `bits / 2^shift`, to the nearest, ties to even.
fn shift_rounding(bits: u32, shift: u32) -> u32 {
    return (bits + (1u << (shift - 1u)) - 1u + ((bits >> shift) & 1u)) >> shift;
}

fn from_f16(bits: u32) -> f32 {
    return unpack2x16float(bits).x;
}

// `pack2x16float` may round either way, and is undefined past the largest f16.
fn to_f16(x: f32) -> u32 {
    let size = size_bits(x);
    let normal = min(shift_rounding(size - 0x38000000u, 13u), 0x7c00u);
    let finite = select(normal, u32(round(float(size) * 0x1p24)), size < 0x38800000u);
    return select(finite, 0x7e00u, is_nan(x)) | ((bitcast<u32>(x) >> 16u) & 0x8000u);
}

fn from_bf16(bits: u32) -> f32 {
    return float(bits << 16u);
}

fn to_bf16(x: f32) -> u32 {
    return select(shift_rounding(bitcast<u32>(x), 16u), 0x7fc0u, is_nan(x));
}

fn from_f32_quad(words: vec4u) -> vec4f {
    return bitcast<vec4f>(words);
}

fn to_f32_quad(x: vec4f) -> vec4u {
    return bitcast<vec4u>(x);
}

fn from_f16_quad(words: vec2u) -> vec4f {
    return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
}

fn to_f16_quad(x: vec4f) -> vec2u {
    return vec2u(to_f16(x.x) | (to_f16(x.y) << 16u), to_f16(x.z) | (to_f16(x.w) << 16u));
}

fn from_bf16_quad(words: vec2u) -> vec4f {
    return bitcast<vec4f>((words.xxyy << vec4u(16u, 0u, 16u, 0u)) & vec4u(0xffff0000u));
}

fn to_bf16_quad(x: vec4f) -> vec2u {
    return vec2u(to_bf16(x.x) | (to_bf16(x.y) << 16u), to_bf16(x.z) | (to_bf16(x.w) << 16u));
}

fn exponential(x: f32) -> f32 {
    // Past this size the result is 0 or infinite.
    let extreme = select(select(infinity(), 0.0, bitcast<i32>(x) < 0), x, is_nan(x));
    return select(exp(x), extreme, size_bits(x) >= bitcast<u32>(128.0f));
}

// A softmax's `exp(x - largest)`, for a finite `largest`. Where that is 0, the difference might not be finite.
fn relative_weight(x: f32, largest: f32) -> f32 {
    return select(exp(x - largest), 0.0, ordinal(x) < ordinal(largest - 128.0));
}

// `log(1 + x)`. The built-in is only accurate in absolute terms, which is not enough for a small `x`.
fn small_logarithm(x: f32) -> f32 {
    let s = x / (x + 2.0);
    return 2.0 * s * (1.0 + s * s * (1.0 / 3.0 + s * s * (1.0 / 5.0 + s * s * (1.0 / 7.0))));
}

fn logarithm_after_one(x: f32) -> f32 {
    return select(logarithm(1.0 + x), small_logarithm(x), abs(x) < 0.25);
}

fn logarithm(x: f32) -> f32 {
    let positive = select(x, select(log(x), small_logarithm(x - 1.0), abs(x - 1.0) < 0.25), is_finite(x));
    return select(select(positive, -infinity(), is_equal(x, 0.0)), nan(), is_less(x, 0.0));
}

// The bits of 1 / 2π after the binary point, behind a word of zeros.
const TURNS_PER_RADIAN = array(0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u, 0x7d4d3770u, 0x36d8a566u, 0x4f10e410u);

// The fraction of a turn in `abs(x)` radians, in units of 2^-32, for `abs(x) >= 2^-9`. It is exact however
// large `x` is, since only those bits of 1 / 2π are multiplied that reach the fraction.
fn turns(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    let first = extractBits(bits, 23u, 8u) - 118u;
    var table = TURNS_PER_RADIAN;
    let words = vec3u(table[first / 32u], table[first / 32u + 1u], table[first / 32u + 2u]);
    let window = (words.xy << vec2u(first % 32u)) | ((words.yz >> vec2u(1u)) >> vec2u(31u - first % 32u));
    let mantissa = extractBits(bits, 0u, 23u) | 0x800000u;
    return mantissa * window.x + full_product(mantissa, window.y).y;
}

// The sine of `abs(x)` plus some quarter turns. The built-in is only good to 2^-11, and only up to π.
fn shifted_sine(x: f32, quarters: u32) -> f32 {
    var angle = abs(x);
    var quadrant = quarters;
    if angle > 0.75 {
        let fraction = turns(x);
        quadrant += (fraction + 0x20000000u) >> 30u;
        angle = f32(i32(fraction << 2u)) * (1.5707963267948966 * 0x1p-32);
    }
    let s = angle * angle;
    let odd = angle * (1.0 - s * (1.0 / 6.0 - s * (1.0 / 120.0 - s * (1.0 / 5040.0 - s * (1.0 / 362880.0)))));
    let even = 1.0 - s * (0.5 - s * (1.0 / 24.0 - s * (1.0 / 720.0 - s * (1.0 / 40320.0))));
    let size = select(odd, even, (quadrant & 1u) == 1u);
    return select(select(size, -size, (quadrant & 2u) == 2u), nan(), !is_finite(x));
}

fn sine(x: f32) -> f32 {
    let size = shifted_sine(x, 0u);
    return select(size, -size, x < 0.0);
}

fn cosine(x: f32) -> f32 {
    return shifted_sine(x, 1u);
}

// `1 - erf(x)` for `x >= 0`, within 1.5e-7: formula 7.1.26 of Abramowitz and Stegun.
fn erf_tail(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.3275911 * x);
    let series = 0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
    // Past this it is 0, and the square might overflow.
    let near = minimum(x, 16.0);
    return t * series * exp(-near * near);
}

fn erf(x: f32) -> f32 {
    let s = x * x;
    let series = 1.1283791670955126 * x * (1.0 - s * (1.0 / 3.0 - s * (0.1 - s * (1.0 / 42.0))));
    return select(with_sign_of(1.0 - erf_tail(abs(x)), x), series, abs(x) < 0.25);
}

fn gelu(x: f32) -> f32 {
    let tail = 0.5 * erf_tail(abs(x) * 0.7071067811865476);
    return x * select(1.0 - tail, tail, x < 0.0);
}

fn sigmoid(x: f32) -> f32 {
    let small = exponential(-abs(x));
    return select(1.0, small, x < 0.0) / (1.0 + small);
}

// The built-in overflows to NaN on some drivers.
fn hyperbolic_tangent(x: f32) -> f32 {
    let s = x * x;
    let series = x * (1.0 - s * (1.0 / 3.0 - s * (2.0 / 15.0 - s * (17.0 / 315.0))));
    let small = exponential(-2.0 * minimum(abs(x), 64.0));
    return select(with_sign_of((1.0 - small) / (1.0 + small), x), series, abs(x) < 0.2);
}

fn gelu_tanh(x: f32) -> f32 {
    // Past this the sigmoid is 0 or 1, and the cube might overflow.
    let near = limited(x, -32.0, 32.0);
    return x * sigmoid(1.5957691216057308 * (near + 0.044715 * near * near * near));
}

fn exponential_less_one(x: f32) -> f32 {
    let tail = 1.0 / 24.0 + x * (1.0 / 120.0 + x * (1.0 / 720.0 + x * (1.0 / 5040.0)));
    let series = x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * tail)));
    return select(exponential(x) - 1.0, series, size_bits(x) < bitcast<u32>(0.35f));
}

// The built-in is only good to 4,096 units in the last place.
fn arctangent(x: f32) -> f32 {
    // Past this the result is a quarter turn. Less an eighth or a quarter turn, the tangent is below 0.42.
    let size = minimum(abs(x), 0x1p30);
    var t = size;
    var base = 0.0;
    if size > 2.414 {
        t = -1.0 / size;
        base = 1.5707963267948966;
    } else if size > 0.414 {
        t = (size - 1.0) / (size + 1.0);
        base = 0.7853981633974483;
    }
    let s = t * t;
    let tail = 1.0 / 9.0 - s * (1.0 / 11.0 - s * (1.0 / 13.0 - s * (1.0 / 15.0)));
    let series = t * (1.0 - s * (1.0 / 3.0 - s * (0.2 - s * (1.0 / 7.0 - s * tail))));
    return select(with_sign_of(base + series, x), x, is_nan(x));
}

// A finite size is `x * 2^(y - 150)`.
fn mantissa_and_exponent(size: u32) -> vec2u {
    let exponent = max(size >> 23u, 1u);
    return vec2u(size - ((exponent - 1u) << 23u), exponent);
}

// Long division of the mantissas, since `%` rounds the quotient.
fn float_remainder(a: f32, b: f32) -> f32 {
    if !is_finite(a) || is_nan(b) || size_bits(b) == 0u {
        return nan();
    }
    if size_bits(a) < size_bits(b) {
        return a;
    }
    let dividend = mantissa_and_exponent(size_bits(a));
    let divisor = mantissa_and_exponent(size_bits(b));
    var rest = dividend.x % divisor.x;
    for (var left = dividend.y - divisor.y; left > 0u; left -= min(left, 8u)) {
        rest = (rest << min(left, 8u)) % divisor.x;
    }
    let shift = min(countLeadingZeros(rest) - 8u, divisor.y - 1u);
    let size = (rest << shift) + ((divisor.y - 1u - shift) << 23u);
    return with_sign_of(float(select(size, 0u, rest == 0u)), a);
}
