fn run(index: i32) {
    let rows = quotient(index, inner_count());
    put(index, element(quotient(rows, axis_length()), remainder(rows, axis_length()), remainder(index, inner_count())));
}
