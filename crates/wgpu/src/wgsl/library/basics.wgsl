// The entry point, index arithmetic and faults.

// A dispatch too long for one dimension of the grid is folded into three, which may leave groups over.
@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let group = i32(id.x + grid.x * (id.y + grid.y * id.z));
    if group < group_count() {
        start_thread(group, i32(thread), grid);
    }
}

// Indices are never negative, and unsigned division is the cheaper.
fn quotient(index: i32, length: i32) -> i32 {
    return i32(u32(index) / u32(length));
}

fn remainder(index: i32, length: i32) -> i32 {
    return i32(u32(index) % u32(length));
}

fn is_within(index: i32, length: i32) -> bool {
    return u32(index) < u32(length);
}

const INDEX_OUT_OF_RANGE = 1u;

const DIVISION_BY_ZERO = 2u;

const LOOP_CUT_SHORT = 3u;

// The first thread to fail fills in the record, which the host reads when the run ends.
fn fail(kind: u32, index: Wide, length: i32) {
    if atomicMax(&fault[0], kind) == 0u {
        atomicStore(&fault[1], index.x);
        atomicStore(&fault[2], index.y);
        atomicStore(&fault[3], u32(length));
    }
}

// The position that an index names, counting from the end if it is negative.
fn checked(index: Wide, length: i32) -> i32 {
    let position = select(index, add(index, widen(length)), is_negative(index));
    if unsigned_less(position, widen(length)) {
        return i32(position.x);
    }
    fail(INDEX_OUT_OF_RANGE, index, length);
    return 0;
}

fn nonzero(divisor: Wide) -> Wide {
    if all(divisor == Wide()) {
        fail(DIVISION_BY_ZERO, divisor, 0);
    }
    return divisor;
}

// llvmpipe gives each thread a budget of iterations, and silently runs every loop only once after that.
// `positive` is there to keep this loop from being folded away.
fn confirm_loops_ran(positive: u32) {
    var turns = 0u;
    for (var turn = 0u; turn <= min(positive, 2u); turn++) {
        turns++;
    }
    if turns < 2u {
        fail(LOOP_CUT_SHORT, Wide(), 0);
    }
}
