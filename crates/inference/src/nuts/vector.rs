//! Vectors padded with zeros to whole groups of eight, so that loops have no remainder and sums have
//! one order whatever the width of the processor's registers.

use std::array::from_fn;
use std::ops::{Add, AddAssign, Deref, DerefMut, Mul, Sub};

use serde::{Deserialize, Serialize};

const WIDTH: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C, align(64))]
pub struct F64x8([f64; WIDTH]);

impl F64x8 {
    pub const ZERO: F64x8 = F64x8([0.0; WIDTH]);

    #[inline(always)]
    pub fn sum(self) -> f64 {
        let [a, b, c, d, e, f, g, h] = self.0;
        ((a + e) + (c + g)) + ((b + f) + (d + h))
    }
}

/// Stops the optimiser from vectorising a loop across its iterations, which shuffles every operand.
/// It then puts each `F64x8` in registers as it is.
#[inline(always)]
fn keep_lanes_together() {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("", options(nomem, nostack, preserves_flags)) }
}

macro_rules! lane_by_lane {
    ($($name:ident $method:ident),*) => {$(
        impl $name for F64x8 {
            type Output = F64x8;

            #[inline(always)]
            fn $method(self, other: F64x8) -> F64x8 {
                keep_lanes_together();
                let (F64x8([a, b, c, d, e, f, g, h]), F64x8([i, j, k, l, m, n, o, p])) = (self, other);
                F64x8([
                    a.$method(i), b.$method(j), c.$method(k), d.$method(l),
                    e.$method(m), f.$method(n), g.$method(o), h.$method(p),
                ])
            }
        }
    )*};
}
lane_by_lane!(Add add, Sub sub, Mul mul);

impl Mul<f64> for F64x8 {
    type Output = F64x8;

    #[inline(always)]
    fn mul(self, factor: f64) -> F64x8 {
        self * F64x8([factor; WIDTH])
    }
}

impl AddAssign for F64x8 {
    #[inline(always)]
    fn add_assign(&mut self, other: F64x8) {
        *self = *self + other;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<f64>", into = "Vec<f64>")]
pub struct Vector {
    lanes: Box<[F64x8]>,
    dimension: usize,
}

impl Vector {
    pub fn zeros(dimension: usize) -> Vector {
        Vector { lanes: vec![F64x8::ZERO; dimension.div_ceil(WIDTH)].into(), dimension }
    }

    pub fn from_fn(dimension: usize, mut element: impl FnMut(usize) -> f64) -> Vector {
        let mut vector = Vector::zeros(dimension);
        for (index, value) in vector.values_mut().iter_mut().enumerate() {
            *value = element(index);
        }
        vector
    }

    /// Most vectors are too short to be worth a call to `memcpy`.
    #[inline(always)]
    pub fn copy_from(&mut self, other: &[F64x8]) {
        for (lanes, &other) in self.iter_mut().zip(other) {
            keep_lanes_together();
            *lanes = other;
        }
    }

    #[inline(always)]
    pub fn dimension(&self) -> usize {
        self.dimension
    }

    #[inline(always)]
    pub fn values(&self) -> &[f64] {
        // SAFETY: `F64x8` is eight `f64`s without padding, and the lanes cover `dimension` of them.
        unsafe { std::slice::from_raw_parts(self.lanes.as_ptr().cast(), self.dimension) }
    }

    #[inline(always)]
    pub fn values_mut(&mut self) -> &mut [f64] {
        // SAFETY: as in `values`, and the borrow is exclusive.
        unsafe { std::slice::from_raw_parts_mut(self.lanes.as_mut_ptr().cast(), self.dimension) }
    }
}

impl Deref for Vector {
    type Target = [F64x8];

    #[inline(always)]
    fn deref(&self) -> &[F64x8] {
        &self.lanes
    }
}

impl DerefMut for Vector {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [F64x8] {
        &mut self.lanes
    }
}

impl From<Vec<f64>> for Vector {
    fn from(values: Vec<f64>) -> Vector {
        Vector::from_fn(values.len(), |index| values[index])
    }
}

impl From<Vector> for Vec<f64> {
    fn from(vector: Vector) -> Vec<f64> {
        vector.values().to_vec()
    }
}

/// Evaluates an expression, and whatever is inlined into it, with the processor's widest registers.
/// Rust neither fuses nor reorders arithmetic, so the results are the same with any.
macro_rules! simd {
    ($work:expr) => {
        $crate::nuts::vector::dispatch(
            #[inline(always)]
            || $work,
        )
    };
}
pub(super) use simd;

#[inline(always)]
pub fn dispatch<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx512f") {
        #[target_feature(enable = "avx512f")]
        fn with_avx512<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has AVX-512.
        return unsafe { with_avx512(work) };
    } else if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(work) };
    }
    work()
}

#[inline(always)]
pub fn dot(a: &[F64x8], b: &[F64x8]) -> f64 {
    let mut total = F64x8::ZERO;
    for (&a, &b) in a.iter().zip(b) {
        total += a * b;
    }
    total.sum()
}

#[inline(always)]
pub fn add_scaled(total: &mut [F64x8], factor: f64, term: &[F64x8]) {
    for (total, &term) in total.iter_mut().zip(term) {
        *total += term * factor;
    }
}

/// Adds a weighted sum of rows to `total`.
#[inline(always)]
pub fn add_rows(total: &mut [F64x8], weights: &[f64], rows: &[Vector]) {
    let length = total.len();
    let (row_groups, last_rows) = rows.as_chunks::<4>();
    let (weight_groups, last_weights) = weights[..rows.len()].as_chunks::<4>();
    for (rows, w) in row_groups.iter().zip(weight_groups) {
        let [a, b, c, d] = from_fn(|row| &rows[row][..length]);
        for (i, total) in total.iter_mut().enumerate() {
            *total += (a[i] * w[0] + b[i] * w[1]) + (c[i] * w[2] + d[i] * w[3]);
        }
    }
    for (row, &weight) in last_rows.iter().zip(last_weights) {
        add_scaled(total, weight, row);
    }
}

/// The product of each row with `vector`.
#[inline(always)]
pub fn dot_rows(products: &mut [f64], rows: &[Vector], vector: &[F64x8]) {
    let (row_groups, last_rows) = rows.as_chunks::<4>();
    let (product_groups, last_products) = products[..rows.len()].as_chunks_mut::<4>();
    for (rows, products) in row_groups.iter().zip(product_groups) {
        let rows: [_; 4] = from_fn(|row| &rows[row][..vector.len()]);
        let mut totals = [F64x8::ZERO; 4];
        for (i, &lanes) in vector.iter().enumerate() {
            for (total, row) in totals.iter_mut().zip(rows) {
                *total += row[i] * lanes;
            }
        }
        // Opaque, or the optimiser spreads the four sums across a register and shuffles in the loop.
        *products = std::hint::black_box(totals).map(F64x8::sum);
    }
    for (row, product) in last_rows.iter().zip(last_products) {
        *product = dot(row, vector);
    }
}
