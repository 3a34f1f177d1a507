// For kernels in which LANES threads share each row. Neighbouring lanes are LANE_STEP threads apart.

var<workgroup> totals: array<Total, THREADS>;

fn lane_of(thread: i32) -> i32 {
    return remainder(quotient(thread, LANE_STEP), LANES);
}

// The last group may have rows over, which must still reach its barriers. They get no elements.
fn row_of(group: i32, thread: i32) -> i32 {
    const ROWS = THREADS / LANES;
    return group * ROWS + select(remainder(thread, ROWS), quotient(thread, LANES), LANE_STEP == 1);
}

fn length_of(row: i32) -> i32 {
    return select(0, row_length(), row < row_count());
}

// What all lanes of a row hold, combined in a tree.
fn across_lanes(thread: i32, own: Total) -> Total {
    let lane = lane_of(thread);
    totals[thread] = own;
    for (var level = 0; level < LEVELS; level++) {
        const REACH = LANES >> u32(level + 1);
        workgroupBarrier();
        if lane < REACH {
            totals[thread] = combine(totals[thread], totals[thread + REACH * LANE_STEP]);
        }
    }
    workgroupBarrier();
    let total = totals[thread - lane * LANE_STEP];
    workgroupBarrier();
    return total;
}
