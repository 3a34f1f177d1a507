//! The methods of `f32` and `f64` that only the standard library has, from `libm`.

#![allow(
    dead_code,
    reason = "if any other crate links the standard library, its methods win"
)]

macro_rules! float_methods {
    ($($method:ident = $function:ident),*) => {
        pub trait Float {
            $(fn $method(self) -> Self;)*
            fn powf(self, exponent: Self) -> Self;
        }
        float_methods!(f32: $($method = $function),*);
        float_methods!(f64: $($method = $function),*);
    };
    ($float:ty: $($method:ident = $function:ident),*) => {
        impl Float for $float {
            $(fn $method(self) -> Self {
                libm::Libm::<$float>::$function(self)
            })*
            fn powf(self, exponent: Self) -> Self {
                libm::Libm::<$float>::pow(self, exponent)
            }
        }
    };
}

float_methods!(
    ceil = ceil,
    floor = floor,
    round_ties_even = rint,
    sqrt = sqrt,
    exp = exp,
    exp_m1 = expm1,
    ln = log,
    ln_1p = log1p,
    sin = sin,
    cos = cos,
    atan = atan,
    tanh = tanh
);
