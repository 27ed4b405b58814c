//! A single double as a vector.

use super::{FRACTION_BITS, Vector};

#[derive(Clone, Copy)]
pub struct Lane<const FUSED: bool>(f64);

operators! {
    [const FUSED: bool] Lane<FUSED>, |a, b|
    Add::add => Self(a.0 + b.0),
    Sub::sub => Self(a.0 - b.0),
    Mul::mul => Self(a.0 * b.0),
    Div::div => Self(a.0 / b.0),
    BitAnd::bitand => Self::splat_bits(a.0.to_bits() & b.0.to_bits()),
    BitOr::bitor => Self::splat_bits(a.0.to_bits() | b.0.to_bits()),
    BitXor::bitxor => Self::splat_bits(a.0.to_bits() ^ b.0.to_bits()),
}

impl<const FUSED: bool> Vector for Lane<FUSED> {
    const LANES: usize = 1;
    const FUSED: bool = FUSED;
    type Mask = bool;

    methods! {
        fn splat(value: f64) -> Self = Self(value);
        fn mul_add(self, factor: Self, term: Self) -> Self =
            if FUSED { Self(self.0.mul_add(factor.0, term.0)) } else { self * factor + term };
        fn sum(self) -> f64 = self.0;
        fn sqrt(self) -> Self = Self(self.0.sqrt());
        fn add_bits(self, other: Self) -> Self =
            Self::splat_bits(self.0.to_bits().wrapping_add(other.0.to_bits()));
        fn sub_bits(self, other: Self) -> Self =
            Self::splat_bits(self.0.to_bits().wrapping_sub(other.0.to_bits()));
        fn bits_to_exponent(self) -> Self = Self::splat_bits(self.0.to_bits() << FRACTION_BITS);
        fn exponent_to_bits(self) -> Self = Self::splat_bits(self.0.to_bits() >> FRACTION_BITS);
        fn less(self, other: Self) -> Self::Mask = self.0 < other.0;
        fn equals(self, other: Self) -> Self::Mask = self.0 == other.0;
        fn select(mask: Self::Mask, yes: Self, no: Self) -> Self = if mask { yes } else { no };
        fn both(a: Self::Mask, b: Self::Mask) -> Self::Mask = a & b;
        fn all(mask: Self::Mask) -> bool = mask;
    }

    #[inline(always)]
    unsafe fn read(from: *const f64) -> Self {
        // SAFETY: the caller vouches for the memory.
        unsafe { Self(from.read()) }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f64) {
        // SAFETY: the caller vouches for the memory.
        unsafe { to.write(self.0) }
    }
}
