//! The ways in which a reduction combines values.

use serde::{Deserialize, Serialize};

use crate::kernels::Kernels;

/// The CUDA prelude numbers these in the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Combine {
    Sum,
    Product,
    /// Passes over NaN.
    Max,
    Min,
}

impl Combine {
    /// The word that a reduction starts from.
    pub fn identity(self, is_int: bool) -> u64 {
        let (int, real) = match self {
            Combine::Sum => (0, 0.0),
            Combine::Product => (1, 1.0),
            Combine::Max => (i64::MIN, f64::NEG_INFINITY),
            Combine::Min => (i64::MAX, f64::INFINITY),
        };
        if is_int { int as u64 } else { f64::to_bits(real) }
    }

    pub(super) fn fold(self, is_int: bool, kernels: Kernels, into: &mut [u64], from: &[u64]) {
        if self == Combine::Sum && !is_int && into.len() > 1 {
            return kernels.add(bytemuck::cast_slice_mut(into), bytemuck::cast_slice(from));
        }
        for (total, &word) in into.iter_mut().zip(from) {
            let (m, n) = (*total as i64, word as i64);
            let (x, y) = (f64::from_bits(*total), f64::from_bits(word));
            *total = match self {
                Combine::Sum if is_int => m.wrapping_add(n) as u64,
                Combine::Product if is_int => m.wrapping_mul(n) as u64,
                Combine::Max if is_int => m.max(n) as u64,
                Combine::Min if is_int => m.min(n) as u64,
                Combine::Sum => (x + y).to_bits(),
                Combine::Product => (x * y).to_bits(),
                Combine::Max if x < y => word,
                Combine::Min if y < x => word,
                Combine::Max | Combine::Min => *total,
            };
        }
    }
}
