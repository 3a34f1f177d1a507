fn run(index: i32) {
    let place = remainder(quotient(index, inner_count()), place_count());
    var total = identity();
    var counted = 0;
    for (var tap = 0; tap < tap_count(); tap++) {
        if is_inside(place, tap) {
            total = combine(total, term(image(index, tap)));
        }
        counted += i32(counts(place, tap));
    }
    put(index, finish(total, counted));
}
