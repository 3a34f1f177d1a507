//! Convolutions of random sizes, which end their tiles of pixels and of channels everywhere.

use fastrand::Rng;
use tenure_graph::DType::{F32, I8, U8};
use tenure_graph::ops::{Requantizing, Window};

use super::case::Lay;
use super::quantized::check_integer_convolution;
use super::windows::{check_convolution, window};

/// A window of a usual size, and a length that holds it once it is padded.
fn axis(random: &mut Rng, most: usize) -> (Window, usize) {
    let size = random.choice([1, 3, 3, 5, 7]).unwrap();
    let dilation = if random.u8(..8) == 0 { 2 } else { 1 };
    let before = random.i64(0..=size);
    let after = random.i64(0..=size / 2);
    let least = ((size - 1) * dilation + 1 - before - after).max(1) as usize;
    let window = window(size, random.i64(1..=2), dilation, before, after);
    (window, random.usize(least..least + most))
}

/// An image with `channels`, and its windows. Few images are wide, to keep the plain version quick.
fn image(random: &mut Rng, channels: usize) -> (Vec<usize>, Vec<Window>) {
    if random.u8(..4) == 0 {
        let (across, width) = axis(random, 80);
        return (vec![1, channels, width], vec![across]);
    }
    let (down, height) = axis(random, 2);
    let (across, width) = axis(random, 14);
    (vec![1, channels, height, width], vec![down, across])
}

#[test]
fn depthwise_convolutions_match() {
    let mut random = Rng::with_seed(1);
    for _ in 0..40 {
        let channels = random.choice([8, 16, 21, 48, 72, 115]).unwrap();
        let (shape, windows) = image(&mut random, channels);
        check_convolution(
            &shape,
            channels,
            channels,
            &windows,
            F32,
            Lay::ChannelsLast,
            random.u8(..3) == 0,
        );
        let dtype = random.choice([U8, I8]).unwrap();
        let form = (dtype, I8, Lay::ChannelsLast, Some(Requantizing::Real));
        check_integer_convolution(&shape, channels, channels, &windows, form);
    }
}

#[test]
fn first_layers_match() {
    let mut random = Rng::with_seed(2);
    for outputs in [5, 7, 16, 22, 32, 41, 48, 52, 64, 100, 132] {
        let (shape, windows) = image(&mut random, 1 + outputs % 5);
        check_convolution(&shape, outputs, 1, &windows, F32, Lay::Dense, random.bool());
        let dtype = random.choice([U8, I8]).unwrap();
        let form = (dtype, I8, Lay::Dense, Some(Requantizing::Real));
        check_integer_convolution(&shape, outputs, 1, &windows, form);
    }
}

#[test]
fn windows_of_bytes_are_read_where_they_lie() {
    let mut random = Rng::with_seed(3);
    for (inputs, outputs, groups) in [(16, 70, 1), (20, 9, 1), (16, 17, 2), (18, 5, 1), (24, 3, 3)]
    {
        for _ in 0..2 {
            let (shape, windows) = image(&mut random, inputs * groups);
            let form = (U8, I8, Lay::ChannelsLast, Some(Requantizing::Real));
            check_integer_convolution(&shape, outputs * groups, groups, &windows, form);
        }
    }
}
