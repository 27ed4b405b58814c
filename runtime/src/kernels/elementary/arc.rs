//! The inverse trigonometric functions.

use std::f64::consts::FRAC_PI_4;

use super::twofold::Twofold;
use super::{Bivariate, Elementary, Vector};

/// π / 4 in two parts. The first ends in three zero bits, so its small multiples are exact.
const EIGHTH_TURN: [f64; 2] = [FRAC_PI_4, 3.061616997868383e-17];

/// `(atan t - t) / t³`, in `t²`, for `|t| ≤ ½`.
const ARCTANGENT: [f64; 12] = [
    -0.33333333333332965,
    0.19999999999899837,
    -0.14285714276147204,
    0.11111110650649564,
    -0.09090896044018675,
    0.0769207105567104,
    -0.06663783733818834,
    0.05858129587129462,
    -0.05121299440515165,
    0.041846317706642516,
    -0.02740638413294665,
    0.010097756773709155,
];

/// `(asin s - s) / s³`, likewise.
const ARCSINE: [f64; 13] = [
    0.1666666666666676,
    0.07499999999971095,
    0.044642857174224136,
    0.03038194272950777,
    0.022372214318213676,
    0.017351624732641444,
    0.013980662389073067,
    0.011400238094136402,
    0.01077270078341017,
    0.0037352343200085705,
    0.021636856974466507,
    -0.020898809490814328,
    0.03256583927490458,
];

/// Sizes between this and its reciprocal have a quotient that is a normal number.
const LIMIT: f64 = 1e140;

/// An angle written as `eighths π / 4 + rest`, where the rest is less than an eighth of a turn or
/// than the first term.
#[derive(Clone, Copy)]
pub struct Angle<V> {
    eighths: V,
    rest: Twofold<V>,
}

impl<V: Vector> Angle<V> {
    /// So many eighths of a turn less this angle where a mask holds, and this angle elsewhere.
    #[inline(always)]
    fn reflected(self, mask: V::Mask, eighths: f64) -> Self {
        let sign = V::select(mask, V::splat(-0.0), V::splat(0.0));
        Self {
            eighths: V::select(mask, V::splat(eighths) - self.eighths, self.eighths),
            rest: Twofold { high: self.rest.high ^ sign, low: self.rest.low ^ sign },
        }
    }

    #[inline(always)]
    fn radians(self) -> V {
        let sum = Twofold::sum(self.eighths * V::splat(EIGHTH_TURN[0]), self.rest.high);
        sum.high + (sum.low + self.eighths.mul_add(V::splat(EIGHTH_TURN[1]), self.rest.low))
    }

    /// That of a point whose coordinates are not negative, with the rest still as its tangent.
    #[inline(always)]
    fn of_point(y: V, x: V) -> Self {
        let is_steep = x.less(y);
        let (small, large) = (V::select(is_steep, x, y), V::select(is_steep, y, x));
        // The difference is then exact.
        let is_diagonal = large.less(small + small);
        let top = Twofold::exactly(V::select(is_diagonal, small - large, small));
        let bottom = Twofold::sum(large, V::select(is_diagonal, small, V::splat(0.0)));
        let eighths = V::select(is_diagonal, V::splat(1.0), V::splat(0.0));
        Self { eighths, rest: top.over(bottom) }.reflected(is_steep, 2.0)
    }

    /// Replaces a tangent by its angle.
    #[inline(always)]
    fn arctangent(self) -> Self {
        let Twofold { high, low } = self.rest;
        let square = high * high;
        let low = square.mul_add(high.mul_add(square.polynomial(&ARCTANGENT), low.negated()), low);
        Self { rest: Twofold { high, low }, ..self }
    }

    /// The arcsine of a size. Above ½ it is `π / 2 - 2 asin √((1 - size) / 2)`.
    #[inline(always)]
    fn arcsine(size: V) -> Self {
        let (half, is_far) = (V::splat(0.5), size.above(0.5));
        let square = V::select(is_far, half - half * size, size * size);
        let curve = square * square.polynomial(&ARCSINE);
        let root = square.sqrt();
        let (twice, left) = (root + root, root.residual(root.negated(), square));
        let far = Twofold { high: twice, low: twice.mul_add(curve, left / root.at_least(1e-100)) };
        let rest = Twofold::select(is_far, far, Twofold { high: size, low: size * curve });
        Self { eighths: V::splat(0.0), rest }.reflected(is_far, 2.0)
    }
}

pub struct Atan;

impl Elementary for Atan {
    type Reduced<V: Vector> = Angle<V>;
    const FALLBACK: fn(f64) -> f64 = libm::atan;

    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        x.abs().below(LIMIT)
    }

    #[inline(always)]
    fn reduce<V: Vector>(x: V) -> Angle<V> {
        Angle::of_point(x.abs(), V::splat(1.0))
    }

    #[inline(always)]
    fn finish<V: Vector>(x: V, angle: Angle<V>) -> V {
        angle.arctangent().radians() | x.sign_bit()
    }
}

pub struct Atan2;

impl Bivariate for Atan2 {
    const FALLBACK: fn(f64, f64) -> f64 = libm::atan2;

    /// The size of `y`, or NaN if it is too small and not 0.
    #[inline(always)]
    fn prepare<V: Vector>(y: V) -> Twofold<V> {
        let size = y.abs();
        Twofold::exactly(V::select(size.above(0.0), size.only_where(size.above(1.0 / LIMIT)), size))
    }

    #[inline(always)]
    fn finish<V: Vector>(y: V, Twofold { high: height, .. }: Twofold<V>, x: V) -> V {
        let span = height + x.abs();
        let angle = Angle::of_point(height, x.abs()).arctangent().reflected(x.below(0.0), 4.0);
        let is_covered = V::both(span.above(1.0 / LIMIT), span.below(LIMIT));
        (angle.radians() | y.sign_bit()).only_where(is_covered)
    }
}

pub struct Asin;

impl Elementary for Asin {
    type Reduced<V: Vector> = Angle<V>;
    const FALLBACK: fn(f64) -> f64 = libm::asin;

    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        x.abs().below(1.0_f64.next_up())
    }

    #[inline(always)]
    fn reduce<V: Vector>(x: V) -> Angle<V> {
        Angle::arcsine(x.abs())
    }

    #[inline(always)]
    fn finish<V: Vector>(x: V, angle: Angle<V>) -> V {
        angle.radians() | x.sign_bit()
    }
}

pub struct Acos;

impl Elementary for Acos {
    type Reduced<V: Vector> = Angle<V>;
    const FALLBACK: fn(f64) -> f64 = libm::acos;

    #[inline(always)]
    fn covers<V: Vector>(x: V) -> V::Mask {
        Asin::covers(x)
    }

    #[inline(always)]
    fn reduce<V: Vector>(x: V) -> Angle<V> {
        Asin::reduce(x)
    }

    #[inline(always)]
    fn finish<V: Vector>(x: V, angle: Angle<V>) -> V {
        angle.reflected(Self::covers(x), 2.0).reflected(x.below(0.0), 4.0).radians()
    }
}
