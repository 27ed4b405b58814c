//! Four lanes, with AVX2 and FMA.

use std::arch::x86_64::*;

use super::{FRACTION_BITS, Vector};

#[derive(Clone, Copy)]
pub struct Avx2(pub(super) __m256d);

impl Avx2 {
    methods! {
        fn bits(self) -> __m256i = intrinsic!(_mm256_castpd_si256(self.0));
        fn from_bits(bits: __m256i) -> Self = Self(intrinsic!(_mm256_castsi256_pd(bits)));
    }
}

operators! {
    [] Avx2, |a, b|
    Add::add => Self(intrinsic!(_mm256_add_pd(a.0, b.0))),
    Sub::sub => Self(intrinsic!(_mm256_sub_pd(a.0, b.0))),
    Mul::mul => Self(intrinsic!(_mm256_mul_pd(a.0, b.0))),
    Div::div => Self(intrinsic!(_mm256_div_pd(a.0, b.0))),
    BitAnd::bitand => Self(intrinsic!(_mm256_and_pd(a.0, b.0))),
    BitOr::bitor => Self(intrinsic!(_mm256_or_pd(a.0, b.0))),
    BitXor::bitxor => Self(intrinsic!(_mm256_xor_pd(a.0, b.0))),
}

impl Vector for Avx2 {
    const LANES: usize = 4;
    type Mask = Self;

    methods! {
        fn splat(value: f64) -> Self = Self(intrinsic!(_mm256_set1_pd(value)));
        fn mul_add(self, factor: Self, term: Self) -> Self =
            Self(intrinsic!(_mm256_fmadd_pd(self.0, factor.0, term.0)));
        fn sqrt(self) -> Self = Self(intrinsic!(_mm256_sqrt_pd(self.0)));
        fn add_bits(self, other: Self) -> Self =
            Self::from_bits(intrinsic!(_mm256_add_epi64(self.bits(), other.bits())));
        fn sub_bits(self, other: Self) -> Self =
            Self::from_bits(intrinsic!(_mm256_sub_epi64(self.bits(), other.bits())));
        fn bits_to_exponent(self) -> Self =
            Self::from_bits(intrinsic!(_mm256_slli_epi64::<FRACTION_BITS>(self.bits())));
        fn exponent_to_bits(self) -> Self =
            Self::from_bits(intrinsic!(_mm256_srli_epi64::<FRACTION_BITS>(self.bits())));
        fn less(self, other: Self) -> Self::Mask =
            Self(intrinsic!(_mm256_cmp_pd::<_CMP_LT_OQ>(self.0, other.0)));
        fn equals(self, other: Self) -> Self::Mask =
            Self(intrinsic!(_mm256_cmp_pd::<_CMP_EQ_OQ>(self.0, other.0)));
        fn select(mask: Self::Mask, yes: Self, no: Self) -> Self =
            Self(intrinsic!(_mm256_blendv_pd(no.0, yes.0, mask.0)));
        fn min(self, other: Self) -> Self = Self(intrinsic!(_mm256_min_pd(self.0, other.0)));
        fn both(a: Self::Mask, b: Self::Mask) -> Self::Mask = a & b;
        fn all(mask: Self::Mask) -> bool = intrinsic!(_mm256_movemask_pd(mask.0)) == 0b1111;
    }

    #[inline(always)]
    unsafe fn read(from: *const f64) -> Self {
        // SAFETY: the caller vouches for the memory.
        unsafe { Self(_mm256_loadu_pd(from)) }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f64) {
        // SAFETY: the caller vouches for the memory.
        unsafe { _mm256_storeu_pd(to, self.0) }
    }

    #[inline(always)]
    fn sum(self) -> f64 {
        let upper = intrinsic!(_mm256_extractf128_pd::<1>(self.0));
        let two = intrinsic!(_mm_add_pd(_mm256_castpd256_pd128(self.0), upper));
        intrinsic!(_mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two))))
    }
}
