fn run(index: i32) {
    let pixel = quotient(index, channel_count());
    let channel = remainder(index, channel_count());
    var squares = 0.0;
    for (var near = max(channel - before(), 0); near <= min(channel + after(), channel_count() - 1); near++) {
        squares += x(pixel, near) * x(pixel, near);
    }
    put(index, x(pixel, channel) / divisor(squares));
}
