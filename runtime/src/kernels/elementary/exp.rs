//! The exponential and the functions built on it.

use std::f64::consts::LOG2_E;

use super::{Elementary, LN_2, ROUNDER, Vector};

/// `(eʳ - 1 - r) / r²` for `|r| ≤ ln 2 / 2`.
const CURVE: [f64; 10] = [
    0.5000000000000006,
    0.166666666666666,
    0.04166666666657383,
    0.008333333333383496,
    0.001388888893229466,
    0.00019841269731655684,
    2.4801504549722086e-05,
    2.755739658799069e-06,
    2.762628680209329e-07,
    2.505715370578561e-08,
];

/// `(sinh x - x) / x³`, in `x²`, for `|x| ≤ 1`.
const SINH: [f64; 7] = [
    0.16666666666666669,
    0.00833333333333297,
    0.00019841269841531202,
    2.755731913037927e-06,
    2.5052126856094766e-08,
    1.605700052085293e-10,
    7.765897596002476e-13,
];

/// The greatest double whose exponential is subnormal.
const LAST_SUBNORMAL: f64 = (-708.3964185322641_f64).next_down();

/// An argument written as `k ln 2 + r`.
#[derive(Clone, Copy)]
pub struct Split<V> {
    /// As bits to add to an exponent.
    k: V,
    r: V,
}

impl<V: Vector> Split<V> {
    #[inline(always)]
    pub fn new(x: V) -> Self {
        let rounded = x.mul_add(V::splat(LOG2_E), V::splat(ROUNDER));
        let k = rounded - V::splat(ROUNDER);
        let r = k.mul_add(V::splat(-LN_2[1]), k.mul_add(V::splat(-LN_2[0]), x));
        Self { k: rounded.bits_to_exponent(), r }
    }

    /// Right wherever the result is a normal number. Elsewhere its exponent wraps around.
    #[inline(always)]
    pub fn exp(self) -> V {
        let Self { k, r } = self;
        ((r * r).mul_add(r.polynomial(&CURVE), r) + V::splat(1.0)).add_bits(k)
    }

    /// Right for arguments within ±708, but for the sign of zero.
    #[inline(always)]
    fn expm1(self) -> V {
        let Self { k, r } = self;
        let scale = V::splat(1.0).add_bits(k);
        let linear = r.mul_add(scale, scale - V::splat(1.0));
        (r * r * scale).mul_add(r.polynomial(&CURVE), linear)
    }
}

pub struct Exp;

impl Elementary for Exp {
    type Reduced<V: Vector> = Split<V>;
    const FALLBACK: fn(f64) -> f64 = libm::exp;

    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        x.below(709.0)
    }

    #[inline(always)]
    fn reduce<V: Vector>(x: V) -> Split<V> {
        Split::new(x)
    }

    #[inline(always)]
    fn finish<V: Vector>(x: V, split: Split<V>) -> V {
        let y = split.exp();
        if V::all(x.above(LAST_SUBNORMAL)) {
            return y;
        }
        // Multiplying into the subnormal range is slow on some processors. Adding 1 to the result
        // times 2¹⁰²² rounds it in the same way, and leaves its bits in the fraction.
        let lifted = y.add_bits(V::splat_bits(1022 << 52)) + V::splat(1.0);
        let tiny = V::select(x.above(-746.0), lifted.sub_bits(V::splat(1.0)), V::splat(0.0));
        V::select(x.above(LAST_SUBNORMAL), y, tiny)
    }

    #[inline(always)]
    fn is_plain<V: Vector>(x: V) -> V::Mask {
        x.abs().below(708.0)
    }

    #[inline(always)]
    fn finish_plainly<V: Vector>(_: V, split: Split<V>) -> V {
        split.exp()
    }
}

pub struct Expm1;

impl Elementary for Expm1 {
    type Reduced<V: Vector> = Split<V>;
    const FALLBACK: fn(f64) -> f64 = libm::expm1;

    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        x.below(708.0)
    }

    #[inline(always)]
    fn reduce<V: Vector>(x: V) -> Split<V> {
        Split::new(x.at_least(-40.0))
    }

    #[inline(always)]
    fn finish<V: Vector>(x: V, split: Split<V>) -> V {
        split.expm1() | x.sign_bit()
    }
}

pub struct Tanh;

impl Elementary for Tanh {
    type Reduced<V: Vector> = Split<V>;
    const FALLBACK: fn(f64) -> f64 = libm::tanh;

    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        x.below(f64::INFINITY)
    }

    #[inline(always)]
    fn reduce<V: Vector>(x: V) -> Split<V> {
        let size = x.abs().at_most(20.0);
        Split::new(size + size)
    }

    #[inline(always)]
    fn finish<V: Vector>(x: V, split: Split<V>) -> V {
        let growth = split.expm1();
        (growth / (growth + V::splat(2.0))) | x.sign_bit()
    }
}

pub struct Sinh;

impl Elementary for Sinh {
    type Reduced<V: Vector> = Split<V>;
    const FALLBACK: fn(f64) -> f64 = libm::sinh;

    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        Cosh::covers(x)
    }

    #[inline(always)]
    fn reduce<V: Vector>(x: V) -> Split<V> {
        Cosh::reduce(x)
    }

    #[inline(always)]
    fn finish<V: Vector>(x: V, split: Split<V>) -> V {
        let (size, square, growth) = (x.abs(), x * x, split.exp());
        let near = (size * square).mul_add(square.polynomial(&SINH), size);
        let far = growth.mul_add(V::splat(0.5), V::splat(-0.5) / growth);
        V::select(size.below(1.0), near, far) | x.sign_bit()
    }
}

pub struct Cosh;

impl Elementary for Cosh {
    type Reduced<V: Vector> = Split<V>;
    const FALLBACK: fn(f64) -> f64 = libm::cosh;

    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        x.abs().below(700.0)
    }

    #[inline(always)]
    fn reduce<V: Vector>(x: V) -> Split<V> {
        Split::new(x.abs())
    }

    #[inline(always)]
    fn finish<V: Vector>(_: V, split: Split<V>) -> V {
        let growth = split.exp();
        growth.mul_add(V::splat(0.5), V::splat(0.5) / growth)
    }
}
