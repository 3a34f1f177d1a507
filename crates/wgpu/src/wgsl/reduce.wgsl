fn run(group: i32, thread: i32) {
    let row = row_of(group, thread);
    var own = identity();
    for (var at = lane_of(thread); at < length_of(row); at += LANES) {
        own = combine(own, term(x(row, at)));
    }
    let total = across_lanes(thread, own);
    if lane_of(thread) == 0 && row < row_count() {
        put(row, finish(total));
    }
}
