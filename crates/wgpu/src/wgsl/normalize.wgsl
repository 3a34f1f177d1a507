alias Total = f32;

fn combine(a: Total, b: Total) -> Total {
    return a + b;
}

// The variance is taken about the mean, in a pass of its own, so that a large mean does not swamp it.
fn run(group: i32, thread: i32) {
    let row = row_of(group, thread);
    var mean = 0.0;
    if IS_CENTERED {
        for (var at = lane_of(thread); at < length_of(row); at += LANES) {
            mean += x(row, at);
        }
        mean = across_lanes(thread, mean) / f32(row_length());
    }
    var squares = 0.0;
    for (var at = lane_of(thread); at < length_of(row); at += LANES) {
        let deviation = x(row, at) - mean;
        squares += deviation * deviation;
    }
    let factor = 1.0 / sqrt(across_lanes(thread, squares) / f32(row_length()) + epsilon());
    for (var at = lane_of(thread); at < length_of(row); at += LANES) {
        put(row, at, (x(row, at) - mean) * factor * scale(at) + bias(at));
    }
}
