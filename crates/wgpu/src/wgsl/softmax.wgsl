// A maximum and a sum.
alias Total = vec2f;

fn combine(a: Total, b: Total) -> Total {
    return Total(max(a.x, b.x), a.y + b.y);
}

fn run(group: i32, thread: i32) {
    let row = row_of(group, thread);
    var largest = -infinity();
    for (var at = lane_of(thread); at < length_of(row); at += LANES) {
        largest = max(largest, x(row, at));
    }
    largest = across_lanes(thread, Total(largest, 0.0)).x;
    var sum = 0.0;
    for (var at = lane_of(thread); at < length_of(row); at += LANES) {
        sum += exponential(x(row, at) - largest);
    }
    sum = across_lanes(thread, Total(0.0, sum)).y;
    for (var at = lane_of(thread); at < length_of(row); at += LANES) {
        let shifted = x(row, at) - largest;
        put(row, at, select(exponential(shifted) / sum, shifted - logarithm(sum), IS_LOGARITHM));
    }
}
