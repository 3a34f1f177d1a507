// Each lane sums one stretch of the row, and then goes through it again from the sum of the earlier stretches.
fn run(group: i32, thread: i32) {
    let row = row_of(group, thread);
    let lane = lane_of(thread);
    let stretch = quotient(row_length() + LANES - 1, LANES);
    let end = min((lane + 1) * stretch, length_of(row));
    var sum = Total();
    for (var at = lane * stretch; at < end; at++) {
        sum = combine(sum, x(row, at));
    }
    totals[thread] = sum;
    workgroupBarrier();
    sum = Total();
    for (var back = lane; back > 0; back--) {
        sum = combine(sum, totals[thread - back * LANE_STEP]);
    }
    for (var at = lane * stretch; at < end; at++) {
        let next = combine(sum, x(row, at));
        put(row, at, select(next, sum, IS_EXCLUSIVE));
        sum = next;
    }
}
