// Attention without a matrix of scores. A thread keeps one query and its weighted sum of values in registers,
// and rescales that sum whenever it meets a larger score. SLICES threads share a query, taking turns at the keys.

const QUERIES = THREADS / SLICES;

// By thread: its largest score and its sum of weights.
var<workgroup> partial_weights: array<vec2f, THREADS>;

var<workgroup> partial_sums: array<vec4f, THREADS * VALUE_QUADS>;

fn run(group: i32, thread: i32) {
    let slice = remainder(quotient(thread, QUERIES), SLICES);
    let head = quotient(group, query_tiles());
    let wanted = remainder(group, query_tiles()) * QUERIES + remainder(thread, QUERIES);
    let row = min(wanted, query_count() - 1);
    // A scale that shrinks comes before the products and one that grows after them, so neither makes them overflow.
    let shrinks = abs(scale(0)) < 1.0;
    // This power of two keeps the sum of the weights below 1, so that no weighted sum outgrows the values.
    let unit = composed(0x800000u, 127 - i32(32u - countLeadingZeros(u32(key_count()))));
    var query: array<vec4f, KEY_QUADS>;
    for (var q = 0; q < KEY_QUADS; q++) {
        query[q] = queries4(head, row, 4 * q) * select(1.0, scale(0), shrinks);
    }
    var largest = -LARGEST;
    var weights = 0.0;
    var sums: array<vec4f, VALUE_QUADS>;
    let end = span_ends(head, row);
    for (var key = span_starts(head, row) + slice; key < end; key += SLICES) {
        let key_start = keys_start(head, key);
        var products = vec4f();
        for (var q = 0; q < KEY_QUADS; q++) {
            products = fma(query[q], keys4_from(key_start, 4 * q), products);
        }
        let product = (products.x + products.y + products.z + products.w) * select(scale(0), 1.0, shrinks);
        let score = masked(product, head, row, key) + bias(head, row, key);
        let new_largest = maximum(largest, score);
        let fading = relative_weight(largest, new_largest);
        let weight = relative_weight(score, new_largest) * unit;
        largest = new_largest;
        weights = weights * fading + weight;
        let value_start = values_start(head, key);
        for (var q = 0; q < VALUE_QUADS; q++) {
            sums[q] = fma(vec4f(weight), values4_from(value_start, 4 * q), sums[q] * fading);
        }
    }
    partial_weights[thread] = vec2f(largest, weights);
    for (var q = 0; q < VALUE_QUADS; q++) {
        partial_sums[q * THREADS + thread] = sums[q];
    }
    // The result may lie over the queries, which other threads must have read by now.
    storageBarrier();
    workgroupBarrier();
    if wanted < query_count() {
        for (var q = slice; q < VALUE_QUADS; q += SLICES) {
            put4(head, row, 4 * q, merged(head, row, remainder(thread, QUERIES), q));
        }
    }
}

// One quad of a query's result, from the parts of all slices.
fn merged(head: i32, row: i32, first: i32, quad: i32) -> vec4f {
    var largest = -LARGEST;
    for (var part = first; part < THREADS; part += QUERIES) {
        largest = maximum(largest, partial_weights[part].x);
    }
    var weights = 0.0;
    var sum = vec4f();
    for (var part = first; part < THREADS; part += QUERIES) {
        let fading = relative_weight(partial_weights[part].x, largest);
        weights += partial_weights[part].y * fading;
        sum += partial_sums[quad * THREADS + part] * fading;
    }
    if !is_finite(largest) || weights == 0.0 {
        return unweighted(head, row, quad, NAN_AS_ZERO || (MASKED_AS_ZERO && is_finite(largest)));
    }
    return vec4f(divided(sum.x, weights), divided(sum.y, weights), divided(sum.z, weights), divided(sum.w, weights));
}

// The same for a query whose weights are all NaN. Even as zeros, they make NaN of a value that is not finite.
fn unweighted(head: i32, row: i32, quad: i32, are_zero: bool) -> vec4f {
    let start = span_starts(head, row);
    let end = span_ends(head, row);
    if !are_zero {
        return vec4f(select(nan(), 0.0, end <= start));
    }
    var largest = vec4u();
    for (var key = start; key < end; key++) {
        largest = max(largest, bitcast<vec4u>(values4(head, key, 4 * quad)) & vec4u(0x7fffffffu));
    }
    return select(vec4f(), vec4f(nan()), largest >= vec4u(0x7f800000u));
}
