// A maximum and two sums.
alias Total = vec3f;

fn combine(a: Total, b: Total) -> Total {
    return Total(max(a.x, b.x), a.yz + b.yz);
}

fn run(group: i32, thread: i32) {
    let row = row_of(group, thread);
    var largest = -infinity();
    for (var at = lane_of(thread); at < length_of(row); at += LANES) {
        largest = max(largest, x(row, at));
    }
    largest = across_lanes(thread, Total(largest, 0.0, 0.0)).x;
    // The terms that are 1 are summed apart, or they would swallow a rest that the logarithm needs.
    var sums = Total();
    for (var at = lane_of(thread); at < length_of(row); at += LANES) {
        let shifted = x(row, at) - largest;
        sums += select(Total(0.0, 0.0, exponential(shifted)), Total(0.0, 1.0, 0.0), shifted == 0.0);
    }
    sums = across_lanes(thread, sums);
    let log_sum = logarithm_after_one(max(sums.y - 1.0, 0.0) + sums.z);
    for (var at = lane_of(thread); at < length_of(row); at += LANES) {
        let shifted = x(row, at) - largest;
        put(row, at, select(exponential(shifted) / (sums.y + sums.z), shifted - log_sum, IS_LOGARITHM));
    }
}
