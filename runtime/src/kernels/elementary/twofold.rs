//! Double-double arithmetic, for the few steps whose rounding would otherwise show.

use super::Vector;

/// The sum of its parts, of which `low` is much the smaller.
#[derive(Clone, Copy)]
pub struct Twofold<V> {
    pub high: V,
    pub low: V,
}

impl<V: Vector> Twofold<V> {
    #[inline(always)]
    pub fn exactly(high: V) -> Self {
        Self { high, low: V::splat(0.0) }
    }

    /// Exact if `larger` is so, or is 0 (Dekker's fast two-sum).
    #[inline(always)]
    pub fn sum(larger: V, smaller: V) -> Self {
        let high = larger + smaller;
        Self { high, low: (larger - high) + smaller }
    }

    #[inline(always)]
    pub fn product(a: V, b: V) -> Self {
        let high = a * b;
        Self { high, low: a.residual(b, high.negated()) }
    }

    #[inline(always)]
    pub fn over(self, divisor: Self) -> Self {
        let inverse = V::splat(1.0) / divisor.high;
        let high = self.high * inverse;
        let left = high.negated().residual(divisor.high, self.high);
        Self { high, low: high.negated().mul_add(divisor.low, left + self.low) * inverse }
    }

    #[inline(always)]
    pub fn select(mask: V::Mask, yes: Self, no: Self) -> Self {
        Self { high: V::select(mask, yes.high, no.high), low: V::select(mask, yes.low, no.low) }
    }

    #[inline(always)]
    pub fn rounded(self) -> V {
        self.high + self.low
    }
}
