alias Total = Tally;

fn combine(a: Total, b: Total) -> Total {
    return joined_tallies(a, b);
}

// The power of two that brings the larger of the row and epsilon's root near 1, so that no square leaves the range.
fn unit_for(tally: Tally) -> f32 {
    let exponent = max(max(biased_exponent(tally.z), biased_exponent(tally.w)), biased_exponent(epsilon_root()));
    return composed(0x800000u, 254 - min(exponent, 253));
}

// The variance is taken about the mean, in a pass of its own, so that a large mean does not swamp it.
fn run(group: i32, thread: i32) {
    let row = row_of(group, thread);
    var tally = empty_tally();
    for (var at = lane_of(thread); at < length_of(row); at += LANES) {
        tally = combine(tally, tally_of(x(row, at)));
    }
    tally = across_lanes(thread, tally);
    let unit = unit_for(tally);
    let mean = select(0.0, mean_of(tally, row_length()) * unit, IS_CENTERED);
    var sums = vec2f();
    for (var at = lane_of(thread); at < length_of(row); at += LANES) {
        let deviation = x(row, at) * unit - mean;
        sums += vec2f(deviation, deviation * deviation);
    }
    let moments = across_lanes(thread, Total(sums, 0.0, 0.0)).xy / f32(row_length());
    // What rounding took from the mean, which matters in a row that is nearly flat.
    let lost = select(0.0, moments.x, IS_CENTERED);
    let root = epsilon_root() * unit;
    var variance = rectified(moments.y - lost * lost) + root * abs(root);
    if epsilon_root() > 0.0 {
        // Beside a huge flat row, epsilon vanishes.
        variance = maximum(variance, 0x1p-126);
    }
    let factor = divided(1.0, square_root(variance));
    for (var at = lane_of(thread); at < length_of(row); at += LANES) {
        put(row, at, (settled(x(row, at) * unit - mean) - lost) * factor * scale(at) + bias(at));
    }
}
