// One axis of a transposed convolution.
//
// Every `stride`th element of the result is reached by the same taps, which lie `period` apart. Those elements are
// one *phase*, in which they have a `rank`. The phases below `period` are numbered by their first taps; the others
// lie between dilated taps, and no tap reaches them.

struct Spread {
    size: i32,
    stride: i32,
    dilation: i32,
    period: i32,
    before: i32,
    image_length: i32,
    result_length: i32,
}

fn spread_place(spread: Spread, phase: i32, rank: i32) -> i32 {
    let first = remainder(phase, spread.period) * spread.dilation + quotient(phase, spread.period) - spread.before;
    // A multiple of the stride that makes it positive.
    let lift = (quotient(abs(spread.before), spread.stride) + 1) * spread.stride;
    return remainder(first + lift, spread.stride) + rank * spread.stride;
}

// An index into several axes, from that into the outer ones and that into the last. It is -1 if either is outside.
fn nested(outer: i32, inner: i32, length: i32) -> i32 {
    return select(-1, outer * length + inner, (outer >= 0) & is_within(inner, length));
}

fn spread_result(outer: i32, spread: Spread, phase: i32, rank: i32) -> i32 {
    return nested(outer, spread_place(spread, phase, rank), spread.result_length);
}

// The tap that a phase takes in this turn. If it has no more, any that may be read.
fn spread_tap(outer: i32, spread: Spread, phase: i32, turn: i32) -> i32 {
    return nested(outer, min(phase + turn * spread.period, spread.size - 1), spread.size);
}

// The element of the image that this tap takes to the result's.
fn spread_source(outer: i32, spread: Spread, phase: i32, rank: i32, turn: i32) -> i32 {
    let tap = phase + turn * spread.period;
    let distance = spread_place(spread, phase, rank) + spread.before - tap * spread.dilation;
    let lands = (phase < spread.period) & (tap < spread.size) & (distance >= 0);
    return nested(outer, select(-1, quotient(distance, spread.stride), lands), spread.image_length);
}
