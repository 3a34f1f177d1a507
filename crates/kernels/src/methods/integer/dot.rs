//! The innermost step of every integer product: in each lane, four activations times four weights, added to a sum.
//!
//! Each processor's instructions are one [`Dot`]. All give the same sums, which wrap and never saturate.

use fearless_simd::{i16x32, i32x16, prelude::*, u8x64, u16x32};

use super::lanes::Sign;

/// What is known of the weights that a [`Dot`] will meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Magnitude {
    Any,
    /// Most are small, and the panel's [quick steps](super::panel::QuickSteps) say which.
    MostlySmall,
    /// Each pair of neighbours, times any unsigned bytes, adds up to an `i16`.
    Small,
    /// They are small. In most steps, which are the quick ones, so is each pair together with the pair below it.
    MostlyTiny,
}

/// A way to take sixteen dot products of four bytes. The weights are signed, and the activations have the
/// [sign](Unit::sign) of its unit.
pub trait Dot: Copy {
    type Simd: Simd;

    /// How many vectors of sums the registers hold beside the operands: 2, 3, 4 or 12.
    const ROWS: usize;

    /// Whether [`Dot::add_quick`] is quicker than two of [`Dot::add`].
    const HAS_QUICK_STEPS: bool = false;

    /// Whether the quick steps go first, and the others after them. That costs less than a branch for each step where
    /// the others are many, or need other registers.
    const SORTS_STEPS: bool = false;

    fn simd(self) -> Self::Simd;

    fn add(
        self,
        sums: i32x16<Self::Simd>,
        x: u8x64<Self::Simd>,
        weights: u8x64<Self::Simd>,
    ) -> i32x16<Self::Simd>;

    /// Adds two lines at once, which must be a [quick step](super::panel::QuickSteps).
    #[inline(always)]
    fn add_quick(
        self,
        sums: i32x16<Self::Simd>,
        x: [u8x64<Self::Simd>; 2],
        weights: [u8x64<Self::Simd>; 2],
    ) -> i32x16<Self::Simd> {
        self.add(self.add(sums, x[0], weights[0]), x[1], weights[1])
    }
}

/// A loop that is compiled once for each [`Dot`]. All that it calls must be `#[inline(always)]`.
pub trait Job: Sized {
    fn run<D: Dot>(self, dot: D);

    #[cfg(packed_arithmetic)]
    fn run_on_cortex_m(self) {
        unreachable!("only a wide unit takes this job");
    }
}

/// The instructions that multiply bytes. Holding one proves that the processor has them.
#[derive(Clone, Copy, Debug)]
pub enum Unit {
    Widening,
    #[cfg(target_arch = "x86_64")]
    Pairs(x86::Pairs<false>),
    #[cfg(target_arch = "x86_64")]
    Vnni256(x86::Vnni256),
    #[cfg(target_arch = "x86_64")]
    Vnni512(x86::Vnni512),
    #[cfg(target_arch = "aarch64")]
    SignedDot(arm::SignedDot),
}

impl Unit {
    /// Those of this processor, the fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let candidates = [
            #[cfg(target_arch = "x86_64")]
            x86::Vnni512::detect().map(Self::Vnni512),
            #[cfg(target_arch = "x86_64")]
            x86::Vnni256::detect().map(Self::Vnni256),
            #[cfg(target_arch = "x86_64")]
            x86::Pairs::detect().map(Self::Pairs),
            #[cfg(target_arch = "aarch64")]
            arm::SignedDot::detect().map(Self::SignedDot),
            Some(Self::Widening),
        ];
        candidates.into_iter().flatten()
    }

    pub fn best() -> Self {
        Self::available().next().unwrap_or(Self::Widening)
    }

    /// `None` unless it has registers for several panels at once.
    #[inline(always)]
    pub fn wide(self) -> Option<WideUnit> {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Vnni512(_) => Some(WideUnit(self)),
            _ => cfg!(feature = "wide-tiles").then_some(WideUnit(self)),
        }
    }

    /// How it reads activations.
    pub fn sign(self) -> Sign {
        match self {
            #[cfg(target_arch = "aarch64")]
            Self::SignedDot(_) => Sign::Signed,
            _ if cfg!(packed_arithmetic) => Sign::Signed,
            _ => Sign::Unsigned,
        }
    }

    #[inline(always)]
    pub fn run(self, weights: Magnitude, job: impl Job) {
        match (self, weights) {
            #[cfg(target_arch = "x86_64")]
            (Self::Pairs(dot), Magnitude::Small) => dot.run(job),
            #[cfg(target_arch = "x86_64")]
            (Self::Pairs(dot), Magnitude::MostlySmall) => x86::Guarded(dot).run(job),
            #[cfg(target_arch = "x86_64")]
            (Self::Pairs(dot), Magnitude::MostlyTiny) => dot.joining().run(job),
            #[cfg(target_arch = "x86_64")]
            (Self::Vnni256(dot), _) => dot.run(job),
            #[cfg(target_arch = "x86_64")]
            (Self::Vnni512(dot), _) => dot.run(job),
            #[cfg(target_arch = "aarch64")]
            (Self::SignedDot(dot), _) => job.run(dot),
            #[cfg(packed_arithmetic)]
            _ => job.run_on_cortex_m(),
            #[cfg(not(packed_arithmetic))]
            _ => crate::simd::vectorize!(simd => job.run(Widening(simd))),
        }
    }
}

/// A [`Unit`] that takes several panels at once.
#[derive(Clone, Copy, Debug)]
pub struct WideUnit(Unit);

impl WideUnit {
    pub fn run(self, job: impl Job) {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Unit::Vnni512(dot) => dot.run(job),
            unit if cfg!(feature = "wide-tiles") => unit.run(Magnitude::Any, job),
            _ => unreachable!("no other unit is wide"),
        }
    }
}

/// Widens the even and the odd bytes to 16 bits where they lie, and multiplies those in pairs. It runs anywhere.
#[derive(Clone, Copy)]
struct Widening<S>(S);

impl<S: Simd> Dot for Widening<S> {
    type Simd = S;

    const ROWS: usize = if <S::i32s as SimdBase<S>>::LEN > 4 {
        4
    } else {
        2
    };

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn add(self, sums: i32x16<S>, x: u8x64<S>, weights: u8x64<S>) -> i32x16<S> {
        let x: u16x32<S> = x.bitcast();
        let weights: i16x32<S> = weights.bitcast();
        let even = ((weights << 8_u32) >> 8_u32).pairwise_dot_product((x & 0xff).cast_signed());
        let odd = (weights >> 8_u32).pairwise_dot_product((x >> 8_u32).cast_signed());
        sums + even + odd
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, reason = "the vector types lack these instructions")]
mod x86 {
    use core::arch::x86_64::*;

    use fearless_simd::{Avx2, Avx512, i16x16, i16x32, i32x16, prelude::*, u8x64};

    use super::{Dot, Job, Widening};
    use crate::simd::level;

    /// AVX2's product of bytes. It saturates, unless the weights are [small](super::Magnitude::Small).
    #[derive(Clone, Copy, Debug)]
    pub struct Pairs<const JOINS_LINES: bool>(Avx2);

    impl Pairs<false> {
        pub fn detect() -> Option<Self> {
            level().as_avx2().map(Self)
        }

        /// Widening takes a multiplier too, and joining lines first halves that.
        pub fn joining(self) -> Pairs<true> {
            Pairs(self.0)
        }
    }

    impl<const JOINS_LINES: bool> Pairs<JOINS_LINES> {
        #[inline(always)]
        pub fn run(self, job: impl Job) {
            self.0.vectorize(
                #[inline(always)]
                || job.run(self),
            );
        }

        /// The sum of each pair of products.
        #[inline(always)]
        fn pairs(self, x: u8x64<Avx2>, weights: u8x64<Avx2>) -> i16x32<Avx2> {
            let x = x.split();
            let weights = weights.split();
            // SAFETY: the token proves AVX2.
            let halves = unsafe {
                [
                    _mm256_maddubs_epi16(x.0.into(), weights.0.into()),
                    _mm256_maddubs_epi16(x.1.into(), weights.1.into()),
                ]
            };
            i16x16::simd_from(self.0, halves[0]).combine(halves[1])
        }
    }

    impl<const JOINS_LINES: bool> Dot for Pairs<JOINS_LINES> {
        type Simd = Avx2;

        const ROWS: usize = if JOINS_LINES { 3 } else { 4 };
        const HAS_QUICK_STEPS: bool = JOINS_LINES;

        #[inline(always)]
        fn simd(self) -> Avx2 {
            self.0
        }

        #[inline(always)]
        fn add(self, sums: i32x16<Avx2>, x: u8x64<Avx2>, weights: u8x64<Avx2>) -> i32x16<Avx2> {
            sums + self.pairs(x, weights).pairwise_dot_product(1)
        }

        #[inline(always)]
        fn add_quick(
            self,
            sums: i32x16<Avx2>,
            x: [u8x64<Avx2>; 2],
            weights: [u8x64<Avx2>; 2],
        ) -> i32x16<Avx2> {
            let pairs = self.pairs(x[0], weights[0]) + self.pairs(x[1], weights[1]);
            sums + pairs.pairwise_dot_product(1)
        }
    }

    /// [`Pairs`] for the steps that cannot saturate it, and [`Widening`] for the others.
    #[derive(Clone, Copy, Debug)]
    pub struct Guarded(pub Pairs<false>);

    impl Guarded {
        #[inline(always)]
        pub fn run(self, job: impl Job) {
            self.simd().vectorize(
                #[inline(always)]
                || job.run(self),
            );
        }
    }

    impl Dot for Guarded {
        type Simd = Avx2;

        const ROWS: usize = 4;
        const HAS_QUICK_STEPS: bool = true;
        const SORTS_STEPS: bool = true;

        #[inline(always)]
        fn simd(self) -> Avx2 {
            self.0.simd()
        }

        #[inline(always)]
        fn add(self, sums: i32x16<Avx2>, x: u8x64<Avx2>, weights: u8x64<Avx2>) -> i32x16<Avx2> {
            Widening(self.simd()).add(sums, x, weights)
        }

        #[inline(always)]
        fn add_quick(
            self,
            sums: i32x16<Avx2>,
            x: [u8x64<Avx2>; 2],
            weights: [u8x64<Avx2>; 2],
        ) -> i32x16<Avx2> {
            self.0
                .add(self.0.add(sums, x[0], weights[0]), x[1], weights[1])
        }
    }

    /// AVX-VNNI, which some processors have without AVX-512.
    #[derive(Clone, Copy, Debug)]
    pub struct Vnni256(Avx2);

    impl Vnni256 {
        pub fn detect() -> Option<Self> {
            #[cfg(feature = "std")]
            let is_present = std::is_x86_feature_detected!("avxvnni");
            #[cfg(not(feature = "std"))]
            let is_present = cfg!(target_feature = "avxvnni");
            level().as_avx2().filter(|_| is_present).map(Self)
        }

        #[inline(always)]
        pub fn run(self, job: impl Job) {
            // With all features of the token, or its operations would not be inlined.
            #[target_feature(
                enable = "avxvnni,avx2,bmi1,bmi2,cmpxchg16b,f16c,fma,fxsr,lzcnt,movbe,popcnt,xsave"
            )]
            fn compiled(dot: Vnni256, job: impl Job) {
                job.run(dot);
            }
            // SAFETY: the token proves the others, and `detect` found AVX-VNNI.
            unsafe { compiled(self, job) }
        }
    }

    impl Dot for Vnni256 {
        type Simd = Avx2;

        const ROWS: usize = 4;

        #[inline(always)]
        fn simd(self) -> Avx2 {
            self.0
        }

        #[inline(always)]
        fn add(self, sums: i32x16<Avx2>, x: u8x64<Avx2>, weights: u8x64<Avx2>) -> i32x16<Avx2> {
            let mut sums = sums.split();
            let x = x.split();
            let weights = weights.split();
            // SAFETY: `detect` found AVX-VNNI.
            unsafe {
                sums.0 = _mm256_dpbusd_avx_epi32(sums.0.into(), x.0.into(), weights.0.into())
                    .simd_into(self.0);
                sums.1 = _mm256_dpbusd_avx_epi32(sums.1.into(), x.1.into(), weights.1.into())
                    .simd_into(self.0);
            }
            sums.0.combine(sums.1)
        }
    }

    /// The VNNI of AVX-512.
    #[derive(Clone, Copy, Debug)]
    pub struct Vnni512(Avx512);

    impl Vnni512 {
        pub fn detect() -> Option<Self> {
            level().as_avx512().map(Self)
        }

        #[inline(always)]
        pub fn run(self, job: impl Job) {
            self.0.vectorize(
                #[inline(always)]
                || job.run(self),
            );
        }
    }

    impl Dot for Vnni512 {
        type Simd = Avx512;

        const ROWS: usize = 12;

        #[inline(always)]
        fn simd(self) -> Avx512 {
            self.0
        }

        #[inline(always)]
        fn add(
            self,
            sums: i32x16<Avx512>,
            x: u8x64<Avx512>,
            weights: u8x64<Avx512>,
        ) -> i32x16<Avx512> {
            // SAFETY: VNNI is among the features that the token proves.
            unsafe { _mm512_dpbusd_epi32(sums.into(), x.into(), weights.into()) }.simd_into(self.0)
        }
    }
}

#[cfg(target_arch = "aarch64")]
#[allow(unsafe_code, reason = "the intrinsic is not stable")]
mod arm {
    use core::arch::aarch64::{int32x4_t, uint8x16_t};

    use fearless_simd::{Neon, i32x4, i32x8, i32x16, prelude::*, u8x16, u8x32, u8x64};

    use super::Dot;
    use crate::simd::level;

    /// The `sdot` of Armv8.2, whose operands are both signed.
    #[derive(Clone, Copy, Debug)]
    pub struct SignedDot(Neon);

    impl SignedDot {
        pub fn detect() -> Option<Self> {
            #[cfg(feature = "std")]
            let is_present = std::arch::is_aarch64_feature_detected!("dotprod");
            #[cfg(not(feature = "std"))]
            let is_present = cfg!(target_feature = "dotprod");
            level().as_neon().filter(|_| is_present).map(Self)
        }

        #[inline(always)]
        fn half(self, sums: i32x8<Neon>, x: u8x32<Neon>, weights: u8x32<Neon>) -> i32x8<Neon> {
            let sums = sums.split();
            let x = x.split();
            let weights = weights.split();
            let low = self.quarter(sums.0, x.0, weights.0);
            low.combine(self.quarter(sums.1, x.1, weights.1))
        }

        #[inline(always)]
        fn quarter(self, sums: i32x4<Neon>, x: u8x16<Neon>, weights: u8x16<Neon>) -> i32x4<Neon> {
            let mut sums = int32x4_t::from(sums);
            // SAFETY: `detect` found the instruction, which touches only these registers.
            unsafe {
                core::arch::asm!(
                    ".arch_extension dotprod",
                    "sdot {sums:v}.4s, {x:v}.16b, {weights:v}.16b",
                    sums = inout(vreg) sums,
                    x = in(vreg) uint8x16_t::from(x),
                    weights = in(vreg) uint8x16_t::from(weights),
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sums.simd_into(self.0)
        }
    }

    impl Dot for SignedDot {
        type Simd = Neon;

        const ROWS: usize = 4;

        #[inline(always)]
        fn simd(self) -> Neon {
            self.0
        }

        #[inline(always)]
        fn add(self, sums: i32x16<Neon>, x: u8x64<Neon>, weights: u8x64<Neon>) -> i32x16<Neon> {
            let sums = sums.split();
            let x = x.split();
            let weights = weights.split();
            let low = self.half(sums.0, x.0, weights.0);
            low.combine(self.half(sums.1, x.1, weights.1))
        }
    }
}
