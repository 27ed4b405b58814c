//! Products of one matrix with a vector for each row of a tile, as in `X @ beta` or a dense layer.
//!
//! The lanes of a vector register are rows, and each kernel keeps a block of sums in registers. No sum's
//! order depends on that block, so every instruction set gives the same bits, and a row's outputs do not
//! depend on the other rows. `V` has 8 lanes.

mod forward;
mod prefetch;
#[cfg(test)]
mod tests;
mod transposed;

pub use forward::forward;
use prefetch::Prefetcher;
pub use prefetch::Turn;
pub use transposed::transposed;

use super::TILE;
use super::vector::Vector;

/// A vector for each row, as a column for each element. Column `k` starts `k * stride` values after
/// `start`, and has room for the rows rounded up to 8. That padding may hold any bits. A stride
/// wraps, so it can lead from any column to a second one.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Columns {
    pub start: *mut f64,
    pub stride: usize,
    pub count: usize,
}

/// The arguments of both kernels, which generated code fills in word by word. What a kernel writes
/// overlaps nothing that it reads.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Product<'a> {
    pub inputs: Columns,
    pub outputs: Columns,
    /// From 1 to [`TILE`].
    pub rows: usize,
    /// The weight of input `k` in output `m` lies `m * output_step + k * input_step` values from here.
    pub weights: *mut f64,
    pub output_step: usize,
    pub input_step: usize,
    /// Unless this is 0, a zero among the inputs gives 0 even against an infinity or NaN. For the
    /// transposed product, a zero among the outputs does.
    pub has_strong_zeros: usize,
    /// Unless this is 0, the forward product sets the outputs, rather than adding to them.
    pub overwrites: usize,
    /// If the inputs are a whole tile of a large matrix, whose next tile is to be fetched meanwhile.
    pub turn: Option<&'a Turn>,
}

impl Columns {
    #[inline(always)]
    fn at(self, column: usize, row: usize) -> *mut f64 {
        self.start.wrapping_add(column.wrapping_mul(self.stride).wrapping_add(row))
    }
}

impl Product<'_> {
    pub const WORDS: usize = size_of::<Self>() / size_of::<u64>();

    #[inline(always)]
    fn weight(&self, output: usize, input: usize) -> *mut f64 {
        let row = self.weights.wrapping_add(output.wrapping_mul(self.output_step));
        row.wrapping_add(input * self.input_step)
    }

    #[inline(always)]
    fn prefetcher(&self, half: usize) -> Prefetcher {
        Prefetcher::new(self.inputs.start, self.inputs.stride * self.inputs.count, self.turn, half)
    }
}

/// `strong * other + sum`, where a zero in `strong` counts as such only if `IS_STRONG`. Wherever
/// `other` is finite, both ways give the same bits.
#[inline(always)]
fn add_product<V: Vector, const IS_STRONG: bool>(strong: V, other: V, sum: V) -> V {
    let other =
        if IS_STRONG { V::select(strong.abs().above(0.0), other, V::splat(0.0)) } else { other };
    strong.mul_add(other, sum)
}

#[inline(always)]
fn are_finite<V: Vector>(sums: &[V]) -> bool {
    let mut probe = V::splat(0.0);
    for &sum in sums {
        probe = sum.mul_add(V::splat(0.0), probe);
    }
    V::all(probe.below(1.0))
}

/// The first of as few blocks as possible, of nearly one size and no larger than `most`.
#[inline(always)]
fn next_block(left: usize, most: usize) -> usize {
    match left {
        _ if left <= most => left,
        _ if left < 2 * most => left.div_ceil(2),
        _ => most,
    }
}
