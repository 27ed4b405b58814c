//! Sine, cosine and tangent.

use std::f64::consts::FRAC_2_PI;

use super::twofold::Twofold;
use super::{Elementary, ROUNDER, Vector};

/// π / 2 in parts. All but the last have 33 bits, so their products with a quadrant are exact.
const QUARTER_TURN: [f64; 4] =
    [1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32];

/// Keeps the quadrant within 20 bits.
const LIMIT: f64 = 1e6;

/// `(sin r - r) / r³`, in `r²`, for `|r| ≤ π / 4`.
const SINE: [f64; 6] = [
    -0.1666666666666663,
    0.008333333333321973,
    -0.00019841269829520535,
    2.7557313606949655e-06,
    -2.5050746425385666e-08,
    1.5896187640408286e-10,
];

/// `(cos r - 1 + r² / 2) / r⁴`, likewise.
const COSINE: [f64; 6] = [
    0.041666666666666595,
    -0.0013888888888873457,
    2.480158728911521e-05,
    -2.7557314256935547e-07,
    2.087571142445913e-09,
    -1.1359080712550331e-11,
];

/// An argument written as `k π / 2 + r`.
#[derive(Clone, Copy)]
pub struct Split<V> {
    /// In the low bits.
    k: V,
    r: V,
}

#[inline(always)]
fn split<V: Vector>(x: V) -> Split<V> {
    let rounded = x.mul_add(V::splat(FRAC_2_PI), V::splat(ROUNDER));
    let k = rounded - V::splat(ROUNDER);
    let mut r = x;
    for part in QUARTER_TURN {
        r = k.mul_add(V::splat(-part), r);
    }
    Split { k: rounded, r }
}

/// The sine of the argument plus `quarter_turns π / 2`.
#[inline(always)]
fn turned_sine<V: Vector>(Split { k, r }: Split<V>, quarter_turns: u64) -> V {
    let (square, one) = (r * r, V::splat(1.0));
    let sine = (r * square).mul_add(square.polynomial(&SINE), r);
    let cosine = square.mul_add(square.mul_add(square.polynomial(&COSINE), V::splat(-0.5)), one);

    // Each bit of the quadrant becomes a double that is positive or zero.
    let quadrant = k.add_bits(V::splat_bits(quarter_turns)).bits_to_exponent();
    let odd = (quadrant & V::splat_bits(1 << 52)).above(0.0);
    let negative = (quadrant & V::splat_bits(2 << 52)).above(0.0);
    V::select(odd, cosine, sine) ^ V::select(negative, V::splat(-0.0), V::splat(0.0))
}

pub struct Sin;

impl Elementary for Sin {
    type Reduced<V: Vector> = Split<V>;
    const FALLBACK: fn(f64) -> f64 = libm::sin;

    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        x.abs().below(LIMIT)
    }

    #[inline(always)]
    fn reduce<V: Vector>(x: V) -> Split<V> {
        split(x.abs())
    }

    #[inline(always)]
    fn finish<V: Vector>(x: V, split: Split<V>) -> V {
        turned_sine(split, 0) ^ x.sign_bit()
    }
}

pub struct Cos;

impl Elementary for Cos {
    type Reduced<V: Vector> = Split<V>;
    const FALLBACK: fn(f64) -> f64 = libm::cos;

    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        x.abs().below(LIMIT)
    }

    #[inline(always)]
    fn reduce<V: Vector>(x: V) -> Split<V> {
        split(x)
    }

    #[inline(always)]
    fn finish<V: Vector>(_: V, split: Split<V>) -> V {
        turned_sine(split, 1)
    }
}

pub struct Tan;

impl Elementary for Tan {
    /// The quadrant, in the low bits, and what is left of the argument.
    type Reduced<V: Vector> = (V, Twofold<V>);
    const FALLBACK: fn(f64) -> f64 = libm::tan;

    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        x.abs().below(LIMIT)
    }

    #[inline(always)]
    fn reduce<V: Vector>(x: V) -> (V, Twofold<V>) {
        let rounded = x.abs().mul_add(V::splat(FRAC_2_PI), V::splat(ROUNDER));
        let back = V::splat(ROUNDER) - rounded;
        let rough = back.mul_add(V::splat(QUARTER_TURN[0]), x.abs());
        // Where a part is the larger term, the two cancel and their sum is exact.
        let finer = Twofold::sum(rough, back * V::splat(QUARTER_TURN[1]));
        let finest = Twofold::sum(finer.high, back * V::splat(QUARTER_TURN[2]));
        let low = back.mul_add(V::splat(QUARTER_TURN[3]), finer.low + finest.low);
        (rounded, Twofold { high: finest.high, low })
    }

    #[inline(always)]
    fn finish<V: Vector>(x: V, (k, Twofold { high: r, low }): (V, Twofold<V>)) -> V {
        let (square, half, one) = (r * r, r * V::splat(-0.5), V::splat(1.0));
        let parabola = r.mul_add(half, one);
        let sine = Twofold::sum(r, (r * square).mul_add(square.polynomial(&SINE), low * parabola));
        let lost = r.residual(half, one - parabola) - r * low;
        let cosine =
            Twofold::sum(parabola, (square * square).mul_add(square.polynomial(&COSINE), lost));

        let odd = (k.bits_to_exponent() & V::splat_bits(1 << 52)).above(0.0);
        let ratio = Twofold::select(odd, cosine, sine).over(Twofold::select(odd, sine, cosine));
        ratio.rounded() ^ V::select(odd, V::splat(-0.0), V::splat(0.0)) ^ x.sign_bit()
    }
}
