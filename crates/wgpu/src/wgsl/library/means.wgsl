// Means, whose sums must not overflow where the mean would not.

// A sum in two parts: that of ordinary terms, and that of huge ones in units of 2^32.
alias Sum = vec2f;

fn summand(x: f32) -> Sum {
    return select(Sum(x, 0.0), Sum(0.0, x * 0x1p-32), biased_exponent(x) > 127 + 90);
}

// NaN if `count` is 0.
fn average(sum: Sum, count: i32) -> f32 {
    const MOST = LARGEST * 0x1p-32;
    let is_huge = size_bits(sum.y) != 0u;
    let mean = divided(select(sum.x, sum.y + sum.x * 0x1p-32, is_huge), f32(max(count, 1)));
    // Rounding may have carried a mean of finite terms past the largest.
    let huge = select(mean, limited(mean, -MOST, MOST), is_finite(mean)) * 0x1p32;
    return select(select(mean, huge, is_huge), nan(), count == 0);
}

// A `Sum`, then the least and the largest of its terms.
alias Tally = vec4f;

fn empty_tally() -> Tally {
    return Tally(0.0, 0.0, LARGEST, -LARGEST);
}

fn tally_of(x: f32) -> Tally {
    return Tally(summand(x), x, x);
}

fn joined_tallies(a: Tally, b: Tally) -> Tally {
    return Tally(a.xy + b.xy, minimum(a.z, b.z), maximum(a.w, b.w));
}

// A mean lies among its terms, so that of equal ones is exact however their sum was rounded.
fn mean_of(tally: Tally, count: i32) -> f32 {
    return limited(average(tally.xy, count), tally.z, tally.w);
}
