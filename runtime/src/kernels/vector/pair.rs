//! Two vectors as one. Their instructions alternate, so that each hides the other's latency.

use super::Vector;

#[derive(Clone, Copy)]
pub struct Pair<V>(V, V);

operators! {
    [V: Vector] Pair<V>, |a, b|
    Add::add => Self(a.0 + b.0, a.1 + b.1),
    Sub::sub => Self(a.0 - b.0, a.1 - b.1),
    Mul::mul => Self(a.0 * b.0, a.1 * b.1),
    Div::div => Self(a.0 / b.0, a.1 / b.1),
    BitAnd::bitand => Self(a.0 & b.0, a.1 & b.1),
    BitOr::bitor => Self(a.0 | b.0, a.1 | b.1),
    BitXor::bitxor => Self(a.0 ^ b.0, a.1 ^ b.1),
}

impl<V: Vector> Vector for Pair<V> {
    const LANES: usize = 2 * V::LANES;
    const FUSED: bool = V::FUSED;
    type Mask = (V::Mask, V::Mask);

    methods! {
        fn splat(value: f64) -> Self = Self(V::splat(value), V::splat(value));
        fn mul_add(self, factor: Self, term: Self) -> Self =
            Self(self.0.mul_add(factor.0, term.0), self.1.mul_add(factor.1, term.1));
        fn sum(self) -> f64 = (self.0 + self.1).sum();
        fn sqrt(self) -> Self = Self(self.0.sqrt(), self.1.sqrt());
        fn add_bits(self, other: Self) -> Self =
            Self(self.0.add_bits(other.0), self.1.add_bits(other.1));
        fn sub_bits(self, other: Self) -> Self =
            Self(self.0.sub_bits(other.0), self.1.sub_bits(other.1));
        fn bits_to_exponent(self) -> Self =
            Self(self.0.bits_to_exponent(), self.1.bits_to_exponent());
        fn exponent_to_bits(self) -> Self =
            Self(self.0.exponent_to_bits(), self.1.exponent_to_bits());
        fn less(self, other: Self) -> Self::Mask = (self.0.less(other.0), self.1.less(other.1));
        fn equals(self, other: Self) -> Self::Mask =
            (self.0.equals(other.0), self.1.equals(other.1));
        fn select(mask: Self::Mask, yes: Self, no: Self) -> Self =
            Self(V::select(mask.0, yes.0, no.0), V::select(mask.1, yes.1, no.1));
        fn min(self, other: Self) -> Self = Self(self.0.min(other.0), self.1.min(other.1));
        fn both(a: Self::Mask, b: Self::Mask) -> Self::Mask =
            (V::both(a.0, b.0), V::both(a.1, b.1));
        fn all(mask: Self::Mask) -> bool = V::all(V::both(mask.0, mask.1));
    }

    #[inline(always)]
    unsafe fn read(from: *const f64) -> Self {
        // SAFETY: the caller vouches for the memory.
        unsafe { Self(V::read(from), V::read(from.add(V::LANES))) }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f64) {
        // SAFETY: the caller vouches for the memory.
        unsafe {
            self.0.write(to);
            self.1.write(to.add(V::LANES));
        }
    }
}
