// Whether the position that a table gives names an element.
fn is_listed(position: Wide, length: i32) -> bool {
    return unsigned_less(position, widen(length));
}

fn clamped(position: Wide, length: i32) -> i32 {
    return select(select(length - 1, 0, is_negative(position)), i32(position.x), is_listed(position, length));
}

// A tap without weight must not let an infinity in.
fn with_tap(total: f32, value: f32, weight: f32) -> f32 {
    return select(total + value * weight, total, weight == 0.0);
}

fn run(index: i32) {
    var total = Element();
    var is_filled = false;
    for (var tap = 0; tap < tap_count(); tap++) {
        total = accumulate(total, x_from(x_start(index) + moved(index, tap), 0), index, tap);
        is_filled |= !is_inside(index, tap);
    }
    put(index, select(total, fill(0), is_filled));
}
