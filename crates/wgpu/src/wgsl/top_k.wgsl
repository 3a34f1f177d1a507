// An element's key, then its position inverted, so that the larger of two is the better and none is zero.
alias Total = vec3u;

fn is_worse(a: Total, b: Total) -> bool {
    return select(unsigned_less(a.xy, b.xy), a.z < b.z, all(a.xy == b.xy));
}

fn combine(a: Total, b: Total) -> Total {
    return select(a, b, is_worse(a, b));
}

// Unsigned integers in the order of the floats, with NaN the largest and both zeros alike.
fn float_key(value: f32) -> Wide {
    return Wide(select(u32(ordinal(value)) + 0x80000000u, 0xffffffffu, is_nan(value)), 0u);
}

// Each round finds the best of those that are worse than the last round's.
fn run(group: i32, thread: i32) {
    let row = row_of(group, thread);
    var previous = Total();
    for (var place = 0; place < place_count(); place++) {
        var best = Total();
        for (var at = lane_of(thread); at < length_of(row); at += LANES) {
            let candidate = Total(key_of(x(row, at)), ~u32(at));
            if place == 0 || is_worse(candidate, previous) {
                best = combine(best, candidate);
            }
        }
        previous = across_lanes(thread, best);
        if lane_of(thread) == 0 && row < row_count() {
            put(row, place, Wide(~previous.z, 0u));
        }
    }
}
