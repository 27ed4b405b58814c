//! Powers, as `exp(y log x)` with the logarithm carried in two parts.
//!
//! The error is barely over half an ulp, so a power that is exactly a double, like 10³, is exact.

use std::f64::consts::LOG2_E;

use super::twofold::Twofold;
use super::{Bivariate, LN_2, ROUNDER, Vector, log};

/// 2 / 3 in two parts.
const TWO_THIRDS: [f64; 2] = [2.0 / 3.0, 3.700743415417188e-17];

/// `(2 atanh(s) - 2s - 2s³ / 3) / s⁵`, in `s²`, for `|s| ≤ 3 - 2√2`.
const LOG_CURVE: [f64; 8] = [
    0.39999999999999974,
    0.28571428571446694,
    0.2222222221721108,
    0.18181818905015118,
    0.15384554771347336,
    0.13336390183866967,
    0.11673471560320936,
    0.1199934463524945,
];

/// `(eʳ - 1 - r - r² / 2) / r³` for `|r| ≤ ln 2 / 2`.
const EXP_CURVE: [f64; 10] = [
    0.16666666666666685,
    0.041666666666666526,
    0.008333333333315969,
    0.0013888888888968043,
    0.00019841269898620266,
    2.4801587155237098e-05,
    2.7557232902697543e-06,
    2.755741758743475e-07,
    2.5112649881903777e-08,
    2.0871151225785464e-09,
];

/// The logarithm's error would show if the exponent and its product with that both passed this.
const MOST_MAGNIFIED: f64 = 64.0;

pub struct Power;

impl Bivariate for Power {
    const FALLBACK: fn(f64, f64) -> f64 = libm::pow;

    /// The logarithm of the base's size, or NaN unless that is a normal number.
    #[inline(always)]
    fn prepare<V: Vector>(base: V) -> Twofold<V> {
        let size = base.abs();
        let Twofold { high, low } = logarithm(size);
        let is_normal = V::both(size.above(f64::MIN_POSITIVE), size.below(f64::INFINITY));
        Twofold { high: high.only_where(is_normal), low }
    }

    #[inline(always)]
    fn finish<V: Vector>(base: V, log: Twofold<V>, exponent: V) -> V {
        let Twofold { high, low } = Twofold::product(exponent, log.high);
        let reach = high.abs();
        let is_covered =
            V::both(reach.below(708.0), exponent.abs().min(reach).below(MOST_MAGNIFIED));
        let mut power = exponential(high, exponent.mul_add(log.low, low)).only_where(is_covered);
        if !V::all(V::both(is_covered, base.above(0.0))) {
            power = beyond_positives(base, exponent, high, power);
        }
        // As the compiler takes a square whose exponent is written out.
        V::select(exponent.equals(V::splat(2.0)), base * base, power)
    }
}

/// Adds negative bases, a base of 0 and results that underflow. `power` is that of the base's size.
#[inline(always)]
fn beyond_positives<V: Vector>(base: V, exponent: V, log_power: V, power: V) -> V {
    let (zero, rounded) = (V::splat(0.0), exponent + V::splat(ROUNDER));
    let of_zero = V::select(exponent.above(0.0), zero, V::splat(1.0));
    let of_zero = of_zero.only_where(exponent.above(0.0_f64.next_down()));
    let size = V::select(log_power.below(-746.0), zero, power);
    let size = V::select(base.equals(zero), of_zero, size);

    let is_whole =
        V::both(exponent.abs().below(1e15), exponent.equals(rounded - V::splat(ROUNDER)));
    let is_odd = (rounded.bits_to_exponent() & V::splat_bits(1 << 52)).above(0.0);
    let signed = (size | V::select(is_odd, V::splat(-0.0), zero)).only_where(is_whole);
    V::select((base.sign_bit() | V::splat(1.0)).below(0.0), signed, size)
}

/// `k ln 2 + 2 atanh(s)`, with the first two terms of the series in two parts.
#[inline(always)]
fn logarithm<V: Vector>(x: V) -> Twofold<V> {
    let (k, bits) = log::exponent(x);
    let f = x.sub_bits(bits) - V::splat(1.0);
    let inverse = V::splat(1.0) / (f + V::splat(2.0));
    let s = f * inverse;
    let s_low = s.residual(f.negated(), f - (s + s)) * inverse;

    let square = Twofold::product(s, s);
    let cube = Twofold::product(square.high, s);
    let cubic = Twofold::product(cube.high, V::splat(TWO_THIRDS[0]));
    let q = square.high;
    let cubic_low = square.low.mul_add(s, cube.low).mul_add(V::splat(TWO_THIRDS[0]), cubic.low);
    let slope = q.mul_add(q.mul_add(V::splat(2.0), V::splat(2.0)), V::splat(2.0));
    let higher = q.mul_add(q.polynomial(&LOG_CURVE), V::splat(TWO_THIRDS[1]));
    let rest = cube.high.mul_add(higher, s_low.mul_add(slope, cubic_low));

    let linear = Twofold::sum(k * V::splat(LN_2[0]), s + s);
    let leading = Twofold::sum(linear.high, cubic.high);
    let low = k.mul_add(V::splat(LN_2[1]), linear.low) + leading.low;
    Twofold::sum(leading.high, low + rest)
}

/// `low` is within a few ulps of `high`.
#[inline(always)]
fn exponential<V: Vector>(high: V, low: V) -> V {
    const LN_2: [f64; 2] = [std::f64::consts::LN_2, 2.3190468138462996e-17];
    let rounded = high.mul_add(V::splat(LOG2_E), V::splat(ROUNDER));
    let k = rounded - V::splat(ROUNDER);
    let (r, r_low) = (k.residual(V::splat(-LN_2[0]), high), k.mul_add(V::splat(-LN_2[1]), low));

    let (linear, half) = (Twofold::sum(V::splat(1.0), r), r * V::splat(0.5));
    let quadratic = r.mul_add(half, linear.high);
    let lost = linear.low + r.residual(half, linear.high - quadratic);
    let rest = (r * r * r).mul_add(r.polynomial(&EXP_CURVE), lost);
    (quadratic + r_low.mul_add(quadratic + rest, rest)).add_bits(rounded.bits_to_exponent())
}
