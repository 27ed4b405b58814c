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

/// The logarithm of the least normal number.
const SUBNORMAL_BELOW: f64 = -708.3964185322641;

/// Writes `x` as `k ln 2 + r`. Gives `k`, as bits to add to an exponent, and `r`.
#[inline(always)]
fn reduce<V: Vector>(x: V) -> (V, V) {
    let rounded = x.mul_add(V::splat(LOG2_E), V::splat(ROUNDER));
    let k = rounded - V::splat(ROUNDER);
    let r = k.mul_add(V::splat(-LN_2[1]), k.mul_add(V::splat(-LN_2[0]), x));
    (rounded.bits_to_exponent(), r)
}

/// Right wherever the result is a normal number. Elsewhere its exponent wraps around.
#[inline(always)]
pub fn normal_exp<V: Vector>(x: V) -> V {
    let (k, r) = reduce(x);
    ((r * r).mul_add(r.polynomial(&CURVE), r) + V::splat(1.0)).add_bits(k)
}

pub struct Exp;

impl Elementary for Exp {
    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        x.below(709.0)
    }

    #[inline(always)]
    fn evaluate<V: Vector>(x: V) -> V {
        if V::all(x.above(SUBNORMAL_BELOW)) {
            return normal_exp(x);
        }
        // Multiplying into the subnormal range is slow on some processors. Adding 1 to the result
        // times 2¹⁰²² rounds it in the same way, and leaves its bits in the fraction.
        let y = normal_exp(x.at_least(-746.0));
        let lifted = y.add_bits(V::splat_bits(1022 << 52)) + V::splat(1.0);
        V::select(x.below(SUBNORMAL_BELOW), lifted.sub_bits(V::splat(1.0)), y)
    }

    fn rare(x: f64) -> f64 {
        libm::exp(x)
    }
}

/// Right for `|x| < 708`, but for the sign of zero.
#[inline(always)]
fn moderate_expm1<V: Vector>(x: V) -> V {
    let (k, r) = reduce(x);
    let scale = V::splat(1.0).add_bits(k);
    let linear = r.mul_add(scale, scale - V::splat(1.0));
    (r * r * scale).mul_add(r.polynomial(&CURVE), linear)
}

pub struct Expm1;

impl Elementary for Expm1 {
    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        x.below(708.0)
    }

    #[inline(always)]
    fn evaluate<V: Vector>(x: V) -> V {
        moderate_expm1(x.at_least(-40.0)) | x.sign_bit()
    }

    fn rare(x: f64) -> f64 {
        libm::expm1(x)
    }
}

pub struct Tanh;

impl Elementary for Tanh {
    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        x.below(f64::INFINITY)
    }

    #[inline(always)]
    fn evaluate<V: Vector>(x: V) -> V {
        let size = x.abs().at_most(20.0);
        let growth = moderate_expm1(size + size);
        (growth / (growth + V::splat(2.0))) | x.sign_bit()
    }

    fn rare(x: f64) -> f64 {
        libm::tanh(x)
    }
}
