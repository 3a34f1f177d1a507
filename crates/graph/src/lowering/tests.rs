//! The lowerings as a front end calls them. Their results are tested where they can run.

use super::{
    AspectRatio, Interpolation, LoweringError, NewSize, PadMode, Padding, Resize, Rounding,
    Transform, TransposedConv,
};
use crate::ops::Window;
use crate::{Builder, DType, Dim, ValueId, chain, shape};

/// A builder with the input `f32[1, 4, h, 6]`.
fn with_image() -> (Builder, ValueId) {
    let mut b = Builder::new("image");
    let height = b.symbol("h");
    let image = b.input("x", DType::F32, shape![1, 4, height, 6]).unwrap();
    (b, image)
}

fn nearest(axes: &[usize], size: NewSize) -> Resize {
    Resize {
        axes: axes.into(),
        size,
        transform: Transform::Asymmetric,
        interpolation: Interpolation::Nearest(Rounding::Down),
    }
}

#[test]
fn padding_needs_a_margin_that_fits_each_axis() {
    let (mut b, x) = with_image();
    let shape = b.value(x).shape();
    let mut margins = Vec::new();
    for length in &shape {
        margins.push(b.margin(length, Dim::ONE, Dim::from(2)).unwrap());
    }
    let y = b.pad(x, &margins, PadMode::Edge).unwrap();
    assert_eq!(b.value(y).shape(), shape![4, 7, &shape[2] + 3, 9]);

    let too_few = b.pad(x, &margins[1..], PadMode::Edge);
    assert_eq!(too_few, Err(LoweringError::NotOnePerAxis("margin")));
    let too_deep = b.margin(&shape[3], Dim::from(-7), Dim::ZERO);
    assert!(matches!(too_deep, Err(LoweringError::Unmet { .. })));
}

#[test]
fn resizing_follows_the_order_of_its_axes() {
    let (mut b, x) = with_image();
    let height = b.value(x).dim(2);
    let scales = b.weight("scales", [2], [0.5_f32, 2.0]).unwrap();
    let y = b
        .resize(x, &nearest(&[3, 2], NewSize::Scales(scales)))
        .unwrap();
    assert_eq!(b.value(y).shape(), shape![1, 4, height * 2, 3]);

    let size = NewSize::Lengths(shape![5], AspectRatio::Stretch);
    let outside = b.resize(x, &nearest(&[4], size));
    assert_eq!(outside, Err(LoweringError::NoAxis { rank: 4, axis: 4 }));
}

#[test]
fn a_transposed_convolution_with_same_padding_multiplies_lengths_by_the_stride() {
    let (mut b, x) = with_image();
    let height = b.value(x).dim(2);
    let filters = b.weight("w", [4, 5, 3, 3], vec![0.0_f32; 180]).unwrap();
    let mut options = TransposedConv {
        windows: vec![Window::new(3, 2, 0); 2],
        groups: 1,
        padding: Padding::SameUpper,
        output_padding: vec![0, 0],
        output_lengths: None,
    };
    let y = b.conv_transpose(x, filters, None, &options).unwrap();
    assert_eq!(b.value(y).shape(), shape![1, 5, height * 2, 12]);

    options.output_lengths = Some(vec![Dim::ONE]);
    let too_few = b.conv_transpose(x, filters, None, &options);
    assert_eq!(too_few, Err(LoweringError::NotOnePerAxis("length")));
}

#[test]
fn a_length_that_is_halved_in_floating_point_stays_known() -> Result<(), crate::Error> {
    let (mut b, x) = with_image();
    let height = b.value(x).dim(2);
    let half = chain!(b, b.scalar_of(height.clone(), DType::F32)?; Div 2.0);
    let length = b.cast_known(half, DType::I64)?;
    assert_eq!(b.value(length).contents(), Some(&[height.floor_div(2)][..]));
    Ok(())
}
