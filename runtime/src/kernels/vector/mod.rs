//! The few vector operations that the kernels are written in.
//!
//! Everything generic over [`Vector`] is `#[inline(always)]` and free of closures, so that it is
//! compiled with the target features of its entry point in `dispatch`. Only those entry points
//! name the types that need such features, which is what makes their safe methods sound.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Sub};

/// Implements each operator, given an expression in two operands.
macro_rules! operators {
    ([$($generics:tt)*] $type:ty, |$a:ident, $b:ident|) => {};
    (
        [$($generics:tt)*] $type:ty, |$a:ident, $b:ident|
        $operator:ident::$method:ident => $body:expr, $($rest:tt)*
    ) => {
        impl<$($generics)*> std::ops::$operator for $type {
            type Output = Self;

            #[inline(always)]
            fn $method(self, $b: Self) -> Self {
                let $a = self;
                $body
            }
        }
        operators!([$($generics)*] $type, |$a, $b| $($rest)*);
    };
}

/// Likewise for methods: a table of each one's instructions.
macro_rules! methods {
    ($(fn $name:ident($($parameters:tt)*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $result {
            $body
        }
    )*};
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsic {
    ($call:expr) => {
        // SAFETY: it touches no memory, and the processor supports it (see the module's docs).
        unsafe { $call }
    };
}

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod lane;
#[cfg(target_arch = "aarch64")]
mod neon;
mod pair;

pub use lane::Lane;
#[cfg(target_arch = "aarch64")]
pub use neon::Neon;
pub use pair::Pair;
#[cfg(target_arch = "x86_64")]
pub use {avx2::Avx2, avx512::Avx512};

/// The bits of a double below its exponent.
pub const FRACTION_BITS: i32 = 52;

/// Lanes of doubles. The bit operators and the `_bits` methods treat them as 64-bit integers.
pub trait Vector:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    const LANES: usize;
    /// Whether `mul_add` rounds only once.
    const FUSED: bool = true;
    type Mask: Copy;

    fn splat(value: f64) -> Self;
    /// # Safety
    /// `LANES` values can be read at `from`.
    unsafe fn read(from: *const f64) -> Self;
    /// # Safety
    /// `LANES` values can be written at `to`.
    unsafe fn write(self, to: *mut f64);

    /// `self * factor + term`.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    fn sqrt(self) -> Self;
    /// Adds the upper half of the lanes to the lower half until one is left.
    fn sum(self) -> f64;

    fn add_bits(self, other: Self) -> Self;
    fn sub_bits(self, other: Self) -> Self;
    /// Shifts left by [`FRACTION_BITS`].
    fn bits_to_exponent(self) -> Self;
    /// Shifts right by [`FRACTION_BITS`], bringing in zeros.
    fn exponent_to_bits(self) -> Self;

    /// False if either is NaN.
    fn less(self, other: Self) -> Self::Mask;
    fn equals(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    fn both(a: Self::Mask, b: Self::Mask) -> Self::Mask;
    fn all(mask: Self::Mask) -> bool;

    #[inline(always)]
    fn load(from: &[f64]) -> Self {
        // SAFETY: the slice has `LANES` values.
        unsafe { Self::read(from[..Self::LANES].as_ptr()) }
    }

    #[inline(always)]
    fn store(self, to: &mut [f64]) {
        // SAFETY: the slice has `LANES` values.
        unsafe { self.write(to[..Self::LANES].as_mut_ptr()) }
    }

    #[inline(always)]
    fn splat_bits(bits: u64) -> Self {
        Self::splat(f64::from_bits(bits))
    }

    #[inline(always)]
    fn below(self, limit: f64) -> Self::Mask {
        self.less(Self::splat(limit))
    }

    #[inline(always)]
    fn above(self, limit: f64) -> Self::Mask {
        Self::splat(limit).less(self)
    }

    /// `other` if either is NaN.
    #[inline(always)]
    fn min(self, other: Self) -> Self {
        Self::select(self.less(other), self, other)
    }

    #[inline(always)]
    fn at_least(self, limit: f64) -> Self {
        Self::select(self.below(limit), Self::splat(limit), self)
    }

    #[inline(always)]
    fn at_most(self, limit: f64) -> Self {
        Self::splat(limit).min(self)
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self & Self::splat_bits(u64::MAX >> 1)
    }

    #[inline(always)]
    fn negated(self) -> Self {
        self ^ Self::splat(-0.0)
    }

    /// NaN elsewhere.
    #[inline(always)]
    fn only_where(self, mask: Self::Mask) -> Self {
        Self::select(mask, self, Self::splat(f64::NAN))
    }

    /// `self * factor + term` where the two nearly cancel, without rounding the product first.
    #[inline(always)]
    fn residual(self, factor: Self, term: Self) -> Self {
        if Self::FUSED {
            return self.mul_add(factor, term);
        }
        // Dekker's method: the products of half-length parts are exact.
        let leading = Self::splat_bits(u64::MAX << 27);
        let (a, b) = (self & leading, factor & leading);
        let (a_rest, b_rest) = (self - a, factor - b);
        (a * b + term) + a * b_rest + a_rest * b + a_rest * b_rest
    }

    #[inline(always)]
    fn sign_bit(self) -> Self {
        self & Self::splat(-0.0)
    }

    /// Keeps the first `count` of at most 8 lanes, and fills the others.
    #[inline(always)]
    fn keep_first(self, count: usize, filler: f64) -> Self {
        let index = Self::load(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
        Self::select(index.below(count as f64), self, Self::splat(filler))
    }

    /// Takes the coefficients from the constant term up. Horner's rule in `self²`, over pairs of
    /// terms, has half the latency of the plain rule for one more multiplication.
    #[inline(always)]
    fn polynomial<const N: usize>(self, coefficients: &[f64; N]) -> Self {
        let square = self * self;
        let mut value = Self::splat(coefficients[N - 1]);
        if N.is_multiple_of(2) {
            value = value.mul_add(self, Self::splat(coefficients[N - 2]));
        }
        for pair in (0..(N - 1) / 2).rev() {
            let (even, odd) = (coefficients[2 * pair], coefficients[2 * pair + 1]);
            value = value.mul_add(square, Self::splat(odd).mul_add(self, Self::splat(even)));
        }
        value
    }
}

/// Asks for the cache line at any address, valid or not.
#[inline(always)]
pub fn prefetch(address: *const f64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no register.
    unsafe {
        std::arch::asm!(
            "prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags)
        );
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
