//! Two lanes, with NEON.
//!
//! Not yet run on an Arm processor: its tests have passed only under QEMU.

use std::arch::aarch64::*;

use super::{FRACTION_BITS, Vector};

#[derive(Clone, Copy)]
pub struct Neon(float64x2_t);

impl Neon {
    methods! {
        fn bits(self) -> uint64x2_t = intrinsic!(vreinterpretq_u64_f64(self.0));
        fn from_bits(bits: uint64x2_t) -> Self = Self(intrinsic!(vreinterpretq_f64_u64(bits)));
    }
}

operators! {
    [] Neon, |a, b|
    Add::add => Self(intrinsic!(vaddq_f64(a.0, b.0))),
    Sub::sub => Self(intrinsic!(vsubq_f64(a.0, b.0))),
    Mul::mul => Self(intrinsic!(vmulq_f64(a.0, b.0))),
    Div::div => Self(intrinsic!(vdivq_f64(a.0, b.0))),
    BitAnd::bitand => Self::from_bits(intrinsic!(vandq_u64(a.bits(), b.bits()))),
    BitOr::bitor => Self::from_bits(intrinsic!(vorrq_u64(a.bits(), b.bits()))),
    BitXor::bitxor => Self::from_bits(intrinsic!(veorq_u64(a.bits(), b.bits()))),
}

impl Vector for Neon {
    const LANES: usize = 2;
    type Mask = uint64x2_t;

    methods! {
        fn splat(value: f64) -> Self = Self(intrinsic!(vdupq_n_f64(value)));
        fn mul_add(self, factor: Self, term: Self) -> Self =
            Self(intrinsic!(vfmaq_f64(term.0, self.0, factor.0)));
        fn sum(self) -> f64 = intrinsic!(vaddvq_f64(self.0));
        fn sqrt(self) -> Self = Self(intrinsic!(vsqrtq_f64(self.0)));
        fn add_bits(self, other: Self) -> Self =
            Self::from_bits(intrinsic!(vaddq_u64(self.bits(), other.bits())));
        fn sub_bits(self, other: Self) -> Self =
            Self::from_bits(intrinsic!(vsubq_u64(self.bits(), other.bits())));
        fn bits_to_exponent(self) -> Self =
            Self::from_bits(intrinsic!(vshlq_n_u64::<FRACTION_BITS>(self.bits())));
        fn exponent_to_bits(self) -> Self =
            Self::from_bits(intrinsic!(vshrq_n_u64::<FRACTION_BITS>(self.bits())));
        fn less(self, other: Self) -> Self::Mask = intrinsic!(vcltq_f64(self.0, other.0));
        fn equals(self, other: Self) -> Self::Mask = intrinsic!(vceqq_f64(self.0, other.0));
        fn select(mask: Self::Mask, yes: Self, no: Self) -> Self =
            Self(intrinsic!(vbslq_f64(mask, yes.0, no.0)));
        fn both(a: Self::Mask, b: Self::Mask) -> Self::Mask = intrinsic!(vandq_u64(a, b));
        fn all(mask: Self::Mask) -> bool = intrinsic!(vminvq_u32(vreinterpretq_u32_u64(mask))) != 0;
    }

    #[inline(always)]
    unsafe fn read(from: *const f64) -> Self {
        // SAFETY: the caller vouches for the memory.
        unsafe { Self(vld1q_f64(from)) }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f64) {
        // SAFETY: the caller vouches for the memory.
        unsafe { vst1q_f64(to, self.0) }
    }
}
