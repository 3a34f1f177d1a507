// Quotients, roots and powers that are exact wherever a float can hold them.
//
// A device's own may be a few units off in the last place, which a cast or a comparison turns into a wrong answer.
// So they only give an estimate here, which integers correct: fast math would undo a correction in floats.

// The 24 bits of a normal float, with its leading one.
fn significand(x: f32) -> u32 {
    return (bitcast<u32>(x) & 0x7fffffu) | 0x800000u;
}

fn biased_exponent(x: f32) -> i32 {
    return i32(size_bits(x) >> 23u);
}

// The reverse of those two. Digits that were rounded up to 2^24 carry into the exponent.
fn composed(digits: u32, exponent: i32) -> f32 {
    return float((u32(exponent - 1) << 23u) + digits);
}

// Rounded to the nearest, if the operands and the result are normal.
fn divided(a: f32, b: f32) -> f32 {
    let above = significand(a);
    let below = significand(b);
    let is_smaller = above < below;
    let shift = 23u + u32(is_smaller);
    var digits = u32(f32(above) / f32(below) * f32(1u << shift));
    // Both terms wrap, but their difference is small.
    var rest = i32((above << shift) - digits * below);
    digits += u32(i32(round(f32(rest) / f32(below))));
    rest = i32((above << shift) - digits * below);
    digits = digits + u32(2 * rest > i32(below)) - u32(2 * rest < -i32(below));
    let exponent = biased_exponent(a) - biased_exponent(b) + 127 - i32(is_smaller);
    let exact = with_sign_of(composed(digits, exponent), float(bitcast<u32>(a) ^ bitcast<u32>(b)));
    return select(a / b, exact, is_normal(a) & is_normal(b) & is_within(exponent - 1, 254));
}

// Rounded to the nearest, if `x` is normal.
fn square_root(x: f32) -> f32 {
    // It leaves an even power of two, and a root of 24 bits.
    let shift = 24u - u32(biased_exponent(x) & 1);
    let square = significand(x) << shift;
    var digits = u32(sqrt(f32(significand(x)) * f32(1u << shift)));
    // Both terms wrap, but their difference is small.
    var rest = i32(square - digits * digits);
    digits += u32(i32(round(f32(rest) / f32(2u * digits))));
    rest = i32(square - digits * digits);
    digits = digits + u32(rest > i32(digits)) - u32(rest <= -i32(digits));
    let exact = composed(digits, (biased_exponent(x) + 150 - i32(shift)) / 2);
    return select(select(select(x, sqrt(x), is_finite(x)), exact, is_normal(x)), nan(), is_less(x, 0.0));
}

// `2^fraction - 1` by Taylor's series, with both in units of 2^-32. Every step rounds down, so it cannot wrap.
fn fixed_exp2(fraction: u32) -> u32 {
    var sum = 0x1u;
    sum = 0x1eu + full_product(sum, fraction).y;
    sum = 0x1b5u + full_product(sum, fraction).y;
    sum = 0x162cu + full_product(sum, fraction).y;
    sum = 0xffe5u + full_product(sum, fraction).y;
    sum = 0xa1848u + full_product(sum, fraction).y;
    sum = 0x5761ffu + full_product(sum, fraction).y;
    sum = 0x276556du + full_product(sum, fraction).y;
    sum = 0xe35846bu + full_product(sum, fraction).y;
    sum = 0x3d7f7bffu + full_product(sum, fraction).y;
    sum = 0xb17217f7u + full_product(sum, fraction).y;
    return full_product(sum, fraction).y;
}

// The binary logarithm of a normal `abs(x)` in units of 2^-32: one step of Newton's from the built-in.
fn fixed_log2(x: f32) -> Wide {
    let scaled = composed(significand(x), 127);
    let estimate = u32(limited(log2(scaled), 0.0, 0x1.fffffep-1) * 0x1p32);
    let shortfall = i32((significand(x) << 9u) - fixed_exp2(estimate));
    let correction = i32(round(f32(shortfall) * 1.4426950408889634 / scaled));
    let fraction = select(add(Wide(estimate, 0u), widen(correction)), Wide(), significand(x) == 0x800000u);
    return add(Wide(0u, u32(biased_exponent(x) - 127)), fraction);
}

// `abs(x)^y` for a normal `x` and `abs(y) <= 2^16`. Before it is rounded, its relative error is about `y * 2^-30`.
// That makes it exact where it can be: `y` is then below 16, or `x` is a power of two, whose logarithm has no error.
fn fixed_power(x: f32, y: f32) -> f32 {
    let log_x = fixed_log2(x);
    let size = shifted_right(multiply(magnitude(log_x), Wide(significand(y), 0u)), u32(150 - biased_exponent(y)));
    let log_result = select(size, negate(size), is_negative(log_x) != (y < 0.0));
    let digits = 0x800000u + (((fixed_exp2(log_result.x) >> 8u) + 1u) >> 1u);
    let exponent = i32(log_result.y) + 127;
    let subnormal = composed(digits, max(exponent + 64, 1)) * 0x1p-64;
    return select(select(composed(digits, exponent), subnormal, exponent < 1), infinity(), exponent > 254);
}

// `abs(x)^y` for numbers, of which `y` is not zero.
fn size_of_power(x: f32, y: f32) -> f32 {
    if !is_normal(x) {
        return select(0.0, infinity(), is_finite(x) == is_less(y, 0.0));
    }
    // So near 1, the logarithm has more digits as a float than in fixed point.
    if (abs(abs(x) - 1.0) < 0x1p-8) & is_less(16.0, abs(y)) {
        return exponential(limited(y, -0x1p40, 0x1p40) * small_logarithm(abs(x) - 1.0));
    }
    // Any other number overflows or vanishes before this exponent.
    return fixed_power(x, limited(y, -0x1p16, 0x1p16));
}

fn power(x: f32, y: f32) -> f32 {
    if is_equal(y, 2.0) {
        return x * x;
    }
    if is_equal(y, 3.0) {
        return x * x * x;
    }
    let size = size_of_power(x, y);
    // Every float from this size on is even.
    let parity = fract(minimum(abs(y), 0x1p24) * 0.5);
    let is_odd = parity == 0.5;
    let is_complex = is_less(x, 0.0) & is_finite(x) & !is_odd & (parity != 0.0);
    let result = select(select(size, with_sign_of(size, x), is_odd), nan(), is_complex | !are_numbers(x, y));
    return select(result, 1.0, is_equal(y, 0.0) | is_equal(x, 1.0));
}
