// A product with one thread for each element, for integers and for groups too narrow to tile.
fn run(index: i32) {
    let column = remainder(index, column_count());
    let batch = remainder(quotient(index, column_count()), batch_count());
    let row = quotient(index, column_count() * batch_count());
    let stored = result_row(batch, row);
    if stored < 0 {
        return;
    }
    var sum = Element();
    for (var tap = 0; tap < tap_count(); tap++) {
        if has_tap(batch, row, tap) {
            let source = left_row(batch, row, tap);
            for (var k = 0; k < depth(); k++) {
                sum = plus(sum, times(left(batch, source, tap, k), right(batch, right_tap(batch, tap), k, column)));
            }
        }
    }
    sum = plus(plus(times(sum, scale(0)), bias(batch, column)), residual(batch, stored, column));
    put(batch, stored, column, activate(sum));
}
