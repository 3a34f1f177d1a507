// Exact 64-bit arithmetic, which core WGSL lacks.

// The low word, then the high one, in two's complement.
alias Wide = vec2u;

fn widen(x: i32) -> Wide {
    return Wide(u32(x), u32(x >> 31u));
}

fn truth(holds: bool) -> Wide {
    return Wide(u32(holds), 0u);
}

fn sign_extend(x: Wide, bits: u32) -> Wide {
    return widen(i32(x.x << (32u - bits)) >> (32u - bits));
}

fn zero_extend(x: Wide, bits: u32) -> Wide {
    return Wide((x.x << (32u - bits)) >> (32u - bits), 0u);
}

fn is_negative(x: Wide) -> bool {
    return i32(x.y) < 0;
}

fn add(a: Wide, b: Wide) -> Wide {
    let low = a.x + b.x;
    return Wide(low, a.y + b.y + u32(low < a.x));
}

fn negate(x: Wide) -> Wide {
    return add(~x, widen(1));
}

fn magnitude(x: Wide) -> Wide {
    return select(x, negate(x), is_negative(x));
}

fn full_product(a: u32, b: u32) -> Wide {
    let low = (a & 0xffffu) * (b & 0xffffu);
    let first = (a >> 16u) * (b & 0xffffu) + (low >> 16u);
    let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
    return Wide(a * b, (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u));
}

fn multiply(a: Wide, b: Wide) -> Wide {
    return full_product(a.x, b.x) + Wide(0u, a.x * b.y + a.y * b.x);
}

fn unsigned_less(a: Wide, b: Wide) -> bool {
    return select(a.y < b.y, a.x < b.x, a.y == b.y);
}

fn signed_less(a: Wide, b: Wide) -> bool {
    return select(i32(a.y) < i32(b.y), a.x < b.x, a.y == b.y);
}

fn doubled(x: Wide, low_bit: bool) -> Wide {
    return Wide((x.x << 1u) | u32(low_bit), (x.y << 1u) | (x.x >> 31u));
}

// Of an unsigned number, by any count but 0.
fn shifted_right(x: Wide, count: u32) -> Wide {
    let near = Wide((x.x >> count) | (x.y << (32u - count)), x.y >> count);
    return select(select(near, Wide(x.y >> (count - 32u), 0u), count >= 32u), Wide(), count >= 64u);
}

fn unsigned_divide(a: Wide, b: Wide) -> Wide {
    if (a.y | b.y) == 0u {
        return Wide(a.x / b.x, 0u);
    }
    // Long division: the bits of the result enter `bits` as those of the dividend leave it.
    var bits = a;
    var rest = Wide();
    for (var bit = 0; bit < 64; bit++) {
        rest = doubled(rest, is_negative(bits));
        let fits = !unsigned_less(rest, b);
        rest = select(rest, add(rest, negate(b)), fits);
        bits = doubled(bits, fits);
    }
    return bits;
}

fn signed_divide(a: Wide, b: Wide) -> Wide {
    let size = unsigned_divide(magnitude(a), magnitude(b));
    return select(size, negate(size), is_negative(a ^ b));
}

fn unsigned_power(base: Wide, exponent: Wide) -> Wide {
    var result = widen(1);
    var square = base;
    for (var bits = exponent; any(bits != Wide()); bits = Wide((bits.x >> 1u) | (bits.y << 31u), bits.y >> 1u)) {
        result = select(result, multiply(result, square), (bits.x & 1u) == 1u);
        square = multiply(square, square);
    }
    return result;
}

// A negative exponent gives the reciprocal, rounded toward zero.
fn signed_power(base: Wide, exponent: Wide) -> Wide {
    let vanishes = is_negative(exponent) && any(magnitude(base) != widen(1));
    return select(unsigned_power(base, magnitude(exponent)), Wide(), vanishes);
}

fn unsigned_to_float(x: Wide) -> f32 {
    if x.y == 0u {
        return f32(x.x);
    }
    // The top 32 bits, the last of which stands for all below it, round as the whole would.
    let shift = countLeadingZeros(x.y);
    let top = (x.y << shift) | ((x.x >> 1u) >> (31u - shift)) | u32((x.x << shift) != 0u);
    return f32(top) * float((127u + 32u - shift) << 23u);
}

fn signed_to_float(x: Wide) -> f32 {
    let size = unsigned_to_float(magnitude(x));
    return select(size, -size, is_negative(x));
}

// The whole part of a number from 0 up to, but not including, 2^64.
fn whole_part(x: f32) -> Wide {
    let high = floor(x * 0x1p-32);
    return Wide(u32(x - high * 0x1p32), u32(high));
}

// Saturates, and makes 0 of NaN.
fn float_to_signed(x: f32) -> Wide {
    let size = whole_part(abs(x));
    let extreme = select(Wide(0xffffffffu, 0x7fffffffu), Wide(0u, 0x80000000u), x < 0.0);
    return select(select(select(size, negate(size), x < 0.0), extreme, abs(x) >= 0x1p63), Wide(), is_nan(x));
}

fn float_to_unsigned(x: f32) -> Wide {
    return select(float_to_signed(x), select(whole_part(x), widen(-1), x >= 0x1p64), x >= 0x1p63);
}

// A count that is negative or larger shifts as far as 64.
fn shift_count(count: Wide) -> u32 {
    return select(64u, min(count.x, 64u), count.y == 0u);
}

fn unsigned_shift_right(x: Wide, count: Wide) -> Wide {
    return select(shifted_right(x, shift_count(count)), x, shift_count(count) == 0u);
}

fn signed_shift_right(x: Wide, count: Wide) -> Wide {
    let sign = select(Wide(), widen(-1), is_negative(x));
    return unsigned_shift_right(x ^ sign, count) ^ sign;
}

fn shift_left(x: Wide, count: Wide) -> Wide {
    return reverseBits(unsigned_shift_right(reverseBits(x).yx, count)).yx;
}

fn scramble(x: Wide) -> Wide {
    let once = multiply(x ^ shifted_right(x, 30u), Wide(0x1ce4e5b9u, 0xbf58476du));
    let twice = multiply(once ^ shifted_right(once, 27u), Wide(0x133111ebu, 0x94d049bbu));
    return twice ^ shifted_right(twice, 31u);
}
