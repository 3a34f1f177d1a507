// The result is `[outer, pick, inner]`. `picked` says how far into the data the slice of a pick lies.
fn run(index: i32) {
    let slices = quotient(index, inner_count());
    let outer = quotient(slices, pick_count());
    let start = data_start(outer) + picked(outer, remainder(slices, pick_count()));
    put(index, data_from(start, remainder(index, inner_count())));
}
