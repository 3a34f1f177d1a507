// A maximum and two sums.
alias Total = vec3f;

fn combine(a: Total, b: Total) -> Total {
    return Total(maximum(a.x, b.x), a.yz + b.yz);
}

fn run(group: i32, thread: i32) {
    let row = row_of(group, thread);
    var largest = -LARGEST;
    for (var at = lane_of(thread); at < length_of(row); at += LANES) {
        largest = maximum(largest, x(row, at));
    }
    largest = across_lanes(thread, Total(largest, 0.0, 0.0)).x;
    // The terms that are 1 are summed apart, or they would swallow a rest that the logarithm needs.
    var sums = Total();
    for (var at = lane_of(thread); at < length_of(row); at += LANES) {
        let value = x(row, at);
        let is_largest = ordinal(value) == ordinal(largest);
        sums += select(Total(0.0, 0.0, relative_weight(value, largest)), Total(0.0, 1.0, 0.0), is_largest);
    }
    sums = across_lanes(thread, sums);
    // Otherwise the row holds a NaN or plus infinity, or nothing but minus infinity.
    let is_defined = is_finite(largest) & (sums.y > 0.0);
    let log_sum = logarithm_after_one(rectified(sums.y - 1.0) + sums.z);
    for (var at = lane_of(thread); at < length_of(row); at += LANES) {
        let value = x(row, at);
        let weight = divided(relative_weight(value, largest), sums.y + sums.z);
        put(row, at, select(nan(), select(weight, value - largest - log_sum, IS_LOGARITHM), is_defined));
    }
}
