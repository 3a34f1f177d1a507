// Infinities, NaNs and the order of floats, all by their bits.
//
// WGSL lets a compiler assume that no float is infinite or NaN, and Metal's does. So no kernel shows it such a
// constant, or gives a float that may be one to `min` or `max`.

fn float(bits: u32) -> f32 {
    return bitcast<f32>(bits);
}

// A float that the compiler knows nothing of, since the zero comes from a buffer.
fn hidden(bits: u32) -> f32 {
    return float(bits | hidden_zero());
}

// `x` as it stands: the compiler cannot regroup the arithmetic before it with that after it.
fn settled(x: f32) -> f32 {
    return hidden(bitcast<u32>(x));
}

fn infinity() -> f32 {
    return hidden(0x7f800000u);
}

fn nan() -> f32 {
    return hidden(0x7fc00000u);
}

const LARGEST = 0x1.fffffep127f;

fn size_bits(x: f32) -> u32 {
    return bitcast<u32>(x) & 0x7fffffffu;
}

fn is_nan(x: f32) -> bool {
    return size_bits(x) > 0x7f800000u;
}

fn is_finite(x: f32) -> bool {
    return size_bits(x) < 0x7f800000u;
}

// Neither zero, subnormal, infinite nor NaN.
fn is_normal(x: f32) -> bool {
    return size_bits(x) - 0x800000u < 0x7f000000u;
}

fn with_sign_of(size: f32, x: f32) -> f32 {
    return float(bitcast<u32>(size) | (bitcast<u32>(x) & 0x80000000u));
}

// Integers in the order of the floats, with both zeros alike. NaNs lie beyond the infinities.
fn ordinal(x: f32) -> i32 {
    let size = i32(size_bits(x));
    return select(size, -size, bitcast<i32>(x) < 0);
}

fn are_numbers(a: f32, b: f32) -> bool {
    return max(size_bits(a), size_bits(b)) <= 0x7f800000u;
}

fn is_equal(a: f32, b: f32) -> bool {
    return are_numbers(a, b) & (ordinal(a) == ordinal(b));
}

fn is_less(a: f32, b: f32) -> bool {
    return are_numbers(a, b) & (ordinal(a) < ordinal(b));
}

fn is_at_most(a: f32, b: f32) -> bool {
    return are_numbers(a, b) & (ordinal(a) <= ordinal(b));
}

// NaN if either is.
fn minimum(a: f32, b: f32) -> f32 {
    return float(select(bitcast<u32>(a), bitcast<u32>(b), is_nan(b) | is_less(b, a)));
}

// NaN if either is.
fn maximum(a: f32, b: f32) -> f32 {
    return float(select(bitcast<u32>(a), bitcast<u32>(b), is_nan(b) | is_less(a, b)));
}

fn limited(x: f32, least: f32, most: f32) -> f32 {
    return minimum(maximum(x, least), most);
}

// `maximum(x, 0)`, more cheaply.
fn rectified(x: f32) -> f32 {
    let bits = bitcast<u32>(x);
    return float(select(bits, 0u, bits - 0x80000001u < 0x7f800000u));
}
