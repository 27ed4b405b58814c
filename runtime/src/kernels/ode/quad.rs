//! Four components side by side, which the compiler keeps in vector registers.

use std::array::from_fn;
use std::ops::{Add, Mul, Sub};

pub const LANES: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(32))]
pub struct Quad(pub [f64; LANES]);

impl Quad {
    /// The values from `first` on, with zeros for any that are lacking.
    #[inline(always)]
    pub fn read(values: &[f64], first: usize) -> Self {
        let rest = &values[first..];
        match *rest {
            [a, b, c, d, ..] => Self([a, b, c, d]),
            [a, b, c] => Self([a, b, c, 0.0]),
            [a, b] => Self([a, b, 0.0, 0.0]),
            [a] => Self([a, 0.0, 0.0, 0.0]),
            [] => Self::default(),
        }
    }

    /// As many as there is room for.
    #[inline(always)]
    pub fn write(self, values: &mut [f64], first: usize) {
        match &mut values[first..] {
            [a, b, c, d, ..] => [*a, *b, *c, *d] = self.0,
            [a, b, c] => [*a, *b, *c, _] = self.0,
            [a, b] => [*a, *b, ..] = self.0,
            [a] => *a = self.0[0],
            [] => {}
        }
    }

    #[inline(always)]
    pub fn map(self, operation: impl Fn(f64) -> f64) -> Self {
        Self(from_fn(|lane| operation(self.0[lane])))
    }

    #[inline(always)]
    pub fn zip(self, other: Self, operation: impl Fn(f64, f64) -> f64) -> Self {
        Self(from_fn(|lane| operation(self.0[lane], other.0[lane])))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.map(f64::abs)
    }

    /// `self` if either is NaN.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.zip(other, larger)
    }

    /// Of lanes that are not NaN.
    #[inline(always)]
    pub fn largest(self) -> f64 {
        let [a, b, c, d] = self.0;
        larger(larger(a, c), larger(b, d))
    }
}

#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    if b > a { b } else { a }
}

impl Add for Quad {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.zip(other, f64::add)
    }
}

impl Sub for Quad {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.zip(other, f64::sub)
    }
}

impl Mul<Quad> for f64 {
    type Output = Quad;

    #[inline(always)]
    fn mul(self, quad: Quad) -> Quad {
        quad.map(|value| self * value)
    }
}
