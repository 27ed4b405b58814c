//! Logarithms.

use std::f64::consts::FRAC_1_SQRT_2;

use super::{Elementary, LN_2, ROUNDER, Vector};

/// `-(2 atanh(s) / s - 2) / s²`, in `s²`, for `|s| ≤ 3 - 2√2`.
const CURVE: [f64; 7] = [
    -0.6666666666666736,
    -0.3999999999940539,
    -0.28571428744097693,
    -0.22222198421269884,
    -0.1818357136433957,
    -0.15313886675602248,
    -0.14797464964876322,
];

/// The `k` that puts `x / 2ᵏ` between √½ and √2: as a number, and as bits to add to an exponent.
#[inline(always)]
pub fn exponent<V: Vector>(x: V) -> (V, V) {
    let bits = x.sub_bits(V::splat(FRAC_1_SQRT_2)) & V::splat(f64::NEG_INFINITY);
    // The shift brings in zeros, so a bias keeps negative exponents in order.
    let biased = bits.exponent_to_bits() ^ V::splat(ROUNDER + 2048.0);
    (biased - V::splat(ROUNDER + 2048.0), bits)
}

/// An argument written as `2ᵏ (1 + f)`, with `1 + f` between √½ and √2.
#[derive(Clone, Copy)]
pub struct Split<V> {
    k: V,
    f: V,
    /// `f / (2 + f)`, for which `log(1 + f) = 2 atanh(s)`.
    s: V,
}

impl<V: Vector> Split<V> {
    #[inline(always)]
    fn new(k: V, f: V) -> Self {
        Self { k, f, s: f / (f + V::splat(2.0)) }
    }

    #[inline(always)]
    fn log(self) -> V {
        // The series starts with 2s = f - sf, and f is exact.
        let Self { k, f, s } = self;
        let square = s * s;
        let slope = square.mul_add(square.polynomial(&CURVE), f);
        let correction = s.mul_add(slope, k * V::splat(-LN_2[1]));
        k.mul_add(V::splat(LN_2[0]), f - correction)
    }
}

/// A logarithm whose argument is at or below its pole. Rows that skip a branch are often there, and
/// should not hold the others up.
#[inline(always)]
fn down_to_pole<V: Vector>(log: V, x: V, pole: f64) -> V {
    let beyond = V::splat(f64::NEG_INFINITY).only_where(x.equals(V::splat(pole)));
    V::select(x.above(pole), log, beyond)
}

pub struct Log;

impl Elementary for Log {
    type Reduced<V: Vector> = Split<V>;
    const FALLBACK: fn(f64) -> f64 = libm::log;

    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        Self::is_plain(V::select(x.above(0.0), x, V::splat(1.0)))
    }

    #[inline(always)]
    fn reduce<V: Vector>(x: V) -> Split<V> {
        let (k, bits) = exponent(x);
        Split::new(k, x.sub_bits(bits) - V::splat(1.0))
    }

    #[inline(always)]
    fn finish<V: Vector>(x: V, split: Split<V>) -> V {
        down_to_pole(split.log(), x, 0.0)
    }

    #[inline(always)]
    fn is_plain<V: Vector>(x: V) -> V::Mask {
        V::both(x.above(f64::MIN_POSITIVE), x.below(f64::INFINITY))
    }

    #[inline(always)]
    fn finish_plainly<V: Vector>(_: V, split: Split<V>) -> V {
        split.log()
    }
}

pub struct Log1p;

impl Elementary for Log1p {
    type Reduced<V: Vector> = Split<V>;
    const FALLBACK: fn(f64) -> f64 = libm::log1p;

    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        Self::is_plain(V::select(x.above(-1.0), x, V::splat(1.0)))
    }

    #[inline(always)]
    fn reduce<V: Vector>(x: V) -> Split<V> {
        let one = V::splat(1.0);
        let (k, bits) = exponent(x + one);
        // The rounded sum only picks the scale: this form of (1 + x) / 2ᵏ - 1 keeps every bit of x.
        let scale = one.sub_bits(bits);
        Split::new(k, x.mul_add(scale, scale - one))
    }

    #[inline(always)]
    fn finish<V: Vector>(x: V, split: Split<V>) -> V {
        down_to_pole(Self::finish_plainly(x, split), x, -1.0)
    }

    #[inline(always)]
    fn is_plain<V: Vector>(x: V) -> V::Mask {
        V::both(x.above(-1.0), x.below(1e300))
    }

    #[inline(always)]
    fn finish_plainly<V: Vector>(x: V, split: Split<V>) -> V {
        split.log() | x.sign_bit()
    }
}
