// A matrix product or a convolution: `left[batch, row, tap, k] * right[batch, tap, k, column]`, summed over the
// taps and k.
//
// A thread keeps ROWS rows by QUADS quads of columns in registers. A workgroup is ACROSS by DOWN such tiles,
// each shared by SLICES threads that take turns along k, which keeps a large device busy on a small product.

var<workgroup> partial_sums: array<vec4f, PARTIAL_SUMS>;

// The next STEP rows of a quad of columns.
fn right_block(batch: i32, tap: i32, k: i32, column: i32) -> mat4x4f {
    var block = mat4x4f();
    for (var at = 0; at < STEP; at++) {
        if RIGHT_IS_TRANSPOSED {
            block[at] = right4(batch, tap, min(column + at, column_count() - 1), k);
        } else {
            block[at] = right4(batch, tap, k + at, column);
        }
    }
    if RIGHT_IS_TRANSPOSED {
        return transpose(block);
    }
    return block;
}

fn finish(batch: i32, row: i32, column: i32, sum: vec4f) {
    let stored = result_row(batch, row);
    if row < row_count() && stored >= 0 && column < column_count() {
        let x = sum * scale(0) + bias4(batch, column) + residual4(batch, stored, column);
        put4(batch, stored, column, vec4f(activate(x.x), activate(x.y), activate(x.z), activate(x.w)));
    }
}

fn run(group: i32, thread: i32) {
    let slice = remainder(quotient(thread, ACROSS * DOWN), SLICES);
    let strip = quotient(group, row_tiles());
    let batch = quotient(strip, column_tiles());
    let first_row = (remainder(group, row_tiles()) * DOWN + remainder(quotient(thread, ACROSS), DOWN)) * ROWS;
    let first_column = (remainder(strip, column_tiles()) * ACROSS * QUADS + remainder(thread, ACROSS)) * 4;
    let last_column = (column_count() - 1) & ~3;
    var sums: array<vec4f, ROWS * QUADS>;
    for (var tap = 0; tap < select(0, tap_count(), first_row < row_count()); tap++) {
        // Tiles that hang over an edge repeat the last row or column, so that the inner loop has no branch.
        var starts: array<i32, ROWS>;
        var inside: array<bool, ROWS>;
        for (var r = 0; r < ROWS; r++) {
            let row = min(first_row + r, row_count() - 1);
            inside[r] = has_tap(batch, row, tap);
            starts[r] = select(0, left_start(batch, left_row(batch, row, tap), tap), inside[r]);
        }
        let filter_tap = right_tap(batch, tap);
        for (var k = slice * STEP; k < depth(); k += SLICES * STEP) {
            var blocks: array<mat4x4f, QUADS>;
            for (var q = 0; q < QUADS; q++) {
                blocks[q] = right_block(batch, filter_tap, k, min(first_column + q * ACROSS * 4, last_column));
            }
            for (var r = 0; r < ROWS; r++) {
                let factors = select(vec4f(), left4_from(starts[r], k), inside[r]);
                for (var q = 0; q < QUADS; q++) {
                    var sum = sums[r * QUADS + q];
                    for (var at = 0; at < STEP; at++) {
                        sum = fma(vec4f(factors[at]), blocks[q][at], sum);
                    }
                    // Zero times a weight that is not finite would be NaN.
                    sums[r * QUADS + q] = select(sums[r * QUADS + q], sum, PADS_WITH_ZEROS || inside[r]);
                }
            }
        }
    }
    // The rest is a real loop, so that the epilogue is compiled once and not for each sum.
    if SLICES > 1 {
        for (var sum = 0; sum < SHARED_SUMS; sum++) {
            partial_sums[sum * THREADS + thread] = sums[sum];
        }
        workgroupBarrier();
    }
    var own = sums;
    for (var sum = slice; sum < ROWS * QUADS; sum += SLICES) {
        var total = vec4f();
        if SLICES == 1 {
            total = own[sum];
        } else {
            for (var part = 0; part < SLICES; part++) {
                total += partial_sums[sum * THREADS + part * ACROSS * DOWN + remainder(thread, ACROSS * DOWN)];
            }
        }
        finish(batch, first_row + quotient(sum, QUADS), first_column + remainder(sum, QUADS) * ACROSS * 4, total);
    }
}
