//! The values of attributes as Rust types.

use crate::syntax::{Graph, Setting, Tensor};

/// A Rust type that an attribute can be read as.
pub(crate) trait FromSetting<'a>: Sized {
    /// Completes "the attribute must be ...".
    const KIND: &'static str;

    fn convert(setting: &'a Setting<'a>) -> Option<Self>;
}

macro_rules! from_settings {
    ($($type:ty, $kind:literal: $($pattern:pat => $value:expr),+;)*) => {$(
        impl<'a> FromSetting<'a> for $type {
            const KIND: &'static str = $kind;
            fn convert(setting: &'a Setting<'a>) -> Option<Self> {
                match setting {
                    $($pattern => Some($value),)+
                    _ => None,
                }
            }
        }
    )*};
}

from_settings! {
    i64, "an integer": Setting::Int(number) => *number;
    bool, "0 or 1": Setting::Int(number @ 0..=1) => *number == 1;
    f32, "a number": number @ (Setting::Float(_) | Setting::Int(_)) => number.float()?;
    &'a str, "a string": Setting::Text(text) => text;
    &'a [i64], "a list of integers": Setting::Ints(list) => list;
    Vec<f32>, "a list of numbers":
        Setting::Floats(list) => list.clone(),
        Setting::Ints(list) => list.iter().map(|&number| number as f32).collect();
    &'a [&'a str], "a list of strings": Setting::Texts(list) => list;
    &'a Tensor<'a>, "a tensor": Setting::Tensor(tensor) => tensor;
    &'a Graph<'a>, "a graph": Setting::Graph(graph) => graph;
}
