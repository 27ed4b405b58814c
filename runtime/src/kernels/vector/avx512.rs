//! Eight lanes, with AVX-512F.

use std::arch::x86_64::*;

use super::{Avx2, FRACTION_BITS, Vector};

#[derive(Clone, Copy)]
pub struct Avx512(__m512d);

impl Avx512 {
    methods! {
        fn bits(self) -> __m512i = intrinsic!(_mm512_castpd_si512(self.0));
        fn from_bits(bits: __m512i) -> Self = Self(intrinsic!(_mm512_castsi512_pd(bits)));
    }
}

operators! {
    [] Avx512, |a, b|
    Add::add => Self(intrinsic!(_mm512_add_pd(a.0, b.0))),
    Sub::sub => Self(intrinsic!(_mm512_sub_pd(a.0, b.0))),
    Mul::mul => Self(intrinsic!(_mm512_mul_pd(a.0, b.0))),
    Div::div => Self(intrinsic!(_mm512_div_pd(a.0, b.0))),
    BitAnd::bitand => Self::from_bits(intrinsic!(_mm512_and_si512(a.bits(), b.bits()))),
    BitOr::bitor => Self::from_bits(intrinsic!(_mm512_or_si512(a.bits(), b.bits()))),
    BitXor::bitxor => Self::from_bits(intrinsic!(_mm512_xor_si512(a.bits(), b.bits()))),
}

impl Vector for Avx512 {
    const LANES: usize = 8;
    type Mask = __mmask8;

    methods! {
        fn splat(value: f64) -> Self = Self(intrinsic!(_mm512_set1_pd(value)));
        fn mul_add(self, factor: Self, term: Self) -> Self =
            Self(intrinsic!(_mm512_fmadd_pd(self.0, factor.0, term.0)));
        fn sqrt(self) -> Self = Self(intrinsic!(_mm512_sqrt_pd(self.0)));
        fn add_bits(self, other: Self) -> Self =
            Self::from_bits(intrinsic!(_mm512_add_epi64(self.bits(), other.bits())));
        fn sub_bits(self, other: Self) -> Self =
            Self::from_bits(intrinsic!(_mm512_sub_epi64(self.bits(), other.bits())));
        fn bits_to_exponent(self) -> Self =
            Self::from_bits(intrinsic!(_mm512_slli_epi64::<{ FRACTION_BITS as u32 }>(self.bits())));
        fn exponent_to_bits(self) -> Self =
            Self::from_bits(intrinsic!(_mm512_srli_epi64::<{ FRACTION_BITS as u32 }>(self.bits())));
        fn less(self, other: Self) -> Self::Mask =
            intrinsic!(_mm512_cmp_pd_mask::<_CMP_LT_OQ>(self.0, other.0));
        fn equals(self, other: Self) -> Self::Mask =
            intrinsic!(_mm512_cmp_pd_mask::<_CMP_EQ_OQ>(self.0, other.0));
        fn select(mask: Self::Mask, yes: Self, no: Self) -> Self =
            Self(intrinsic!(_mm512_mask_blend_pd(mask, no.0, yes.0)));
        fn min(self, other: Self) -> Self = Self(intrinsic!(_mm512_min_pd(self.0, other.0)));
        fn both(a: Self::Mask, b: Self::Mask) -> Self::Mask = a & b;
        fn all(mask: Self::Mask) -> bool = mask == u8::MAX;
    }

    #[inline(always)]
    unsafe fn read(from: *const f64) -> Self {
        // SAFETY: the caller vouches for the memory.
        unsafe { Self(_mm512_loadu_pd(from)) }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f64) {
        // SAFETY: the caller vouches for the memory.
        unsafe { _mm512_storeu_pd(to, self.0) }
    }

    #[inline(always)]
    fn sum(self) -> f64 {
        let lower = Avx2(intrinsic!(_mm512_castpd512_pd256(self.0)));
        let upper = Avx2(intrinsic!(_mm512_extractf64x4_pd::<1>(self.0)));
        (lower + upper).sum()
    }
}
