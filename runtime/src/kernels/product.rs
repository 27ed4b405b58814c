//! Products of a vector with one tile of a matrix, which is stored column by column.
//!
//! Each step reads up to four cache lines, and adds them to as many separate sums. `V` has 8 lanes.

use super::vector::{Vector, prefetch};

/// One core gets the most from memory by reading this many places at once.
const STREAMS: usize = 4;
/// A tile is small if its words, times the chains that read it, are no more than this.
const SMALL: usize = 1 << 13;

/// Which of the chains that read a tile, one after another, is reading it now. Each fetches its
/// share of the next tile meanwhile, so that memory is busy throughout.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Turn {
    pub place: usize,
    pub of: usize,
}

impl Turn {
    pub const ALONE: Turn = Turn { place: 0, of: 1 };
}

/// Part of a matrix. Column `k` starts `k * stride` values after `x`.
#[derive(Clone, Copy)]
pub struct MatrixTile {
    pub x: *const f64,
    pub stride: usize,
    pub columns: usize,
}

/// Prefetches a tile's worth of what comes next, at the pace at which this one is read.
///
/// Each stream fetches a quarter of the next tile. A quarter of a small tile is too short for the
/// processor to run ahead, so there the streams work on the next four tiles: the last quarter of the
/// first, down to the first quarter of the fourth. Each tile then comes in as one unbroken stream.
struct Prefetcher {
    address: *const f64,
    /// From one stream to the next.
    gap: usize,
    /// How many lines are read between fetches, and how many have been.
    interval: usize,
    lines: usize,
}

impl Prefetcher {
    /// The forward product takes the first half of a turn's share, and the transposed the second.
    #[inline(always)]
    fn new(tile: *const f64, words: usize, turn: Option<&Turn>, half: usize) -> Self {
        let part = words / STREAMS;
        let (start, interval) = match turn {
            Some(turn) => (part * (2 * turn.place + half) / (2 * turn.of), 2 * STREAMS * turn.of),
            None => (0, usize::MAX),
        };
        let is_small = turn.is_some_and(|turn| words * turn.of <= SMALL);
        let (first, gap) = if is_small { (words - part, words - part) } else { (0, part) };
        // Streams that are a power of two apart would compete for one set of the cache.
        let (address, gap) = (tile.wrapping_add(words + first + start), gap + 8);
        Self { address, gap, interval, lines: interval / 2 }
    }

    #[inline(always)]
    fn keep_up(&mut self, lines: usize) {
        self.lines += lines;
        if self.lines >= self.interval {
            self.lines -= self.interval;
            for stream in 0..STREAMS {
                prefetch(self.address.wrapping_add(stream * self.gap));
            }
            self.address = self.address.wrapping_add(8);
        }
    }
}

/// # Safety
/// The arguments are those of a [`TileProduct`](super::TileProduct).
#[inline(always)]
pub unsafe fn forward<V: Vector>(
    MatrixTile { x, stride, columns }: MatrixTile,
    v: *const f64,
    out: *mut f64,
    turn: Option<&Turn>,
) {
    let ahead = &mut Prefetcher::new(x, stride * columns, turn, 0);
    for row in (0..stride).step_by(32) {
        // SAFETY: each call is given no more rows than are left.
        unsafe {
            let (x, out) = (MatrixTile { x: x.add(row), stride, columns }, out.add(row));
            match stride - row {
                8 => forward_rows::<V, 1>(x, v, out, ahead),
                16 => forward_rows::<V, 2>(x, v, out, ahead),
                24 => forward_rows::<V, 3>(x, v, out, ahead),
                _ => forward_rows::<V, 4>(x, v, out, ahead),
            }
        }
    }
}

#[inline(always)]
unsafe fn forward_rows<V: Vector, const EIGHTS: usize>(
    MatrixTile { x, stride, columns }: MatrixTile,
    v: *const f64,
    out: *mut f64,
    ahead: &mut Prefetcher,
) {
    let mut sums = [V::splat(0.0); EIGHTS];
    // SAFETY: the caller vouches for that many rows, in `out` and in each column.
    unsafe {
        for (eight, sum) in sums.iter_mut().enumerate() {
            *sum = V::read(out.add(8 * eight));
        }
        for k in 0..columns {
            ahead.keep_up(EIGHTS);
            let factor = V::splat(*v.add(k));
            for (eight, sum) in sums.iter_mut().enumerate() {
                *sum = V::read(x.add(k * stride + 8 * eight)).mul_add(factor, *sum);
            }
        }
        for (eight, sum) in sums.into_iter().enumerate() {
            sum.write(out.add(8 * eight));
        }
    }
}

/// # Safety
/// The arguments are those of a [`TileProductTransposed`](super::TileProductTransposed).
#[inline(always)]
pub unsafe fn transposed<V: Vector>(
    MatrixTile { x, stride, columns }: MatrixTile,
    w: *const f64,
    n: usize,
    out: *mut f64,
    turn: Option<&Turn>,
) {
    let last_row = stride - 8;
    // SAFETY: `w` holds `stride` values, which is at least 8.
    let last = unsafe { V::read(w.add(last_row)) }.keep_first(n - last_row, 0.0);
    let ahead = &mut Prefetcher::new(x, stride * columns, turn, 1);
    for k in (0..columns).step_by(4).rev() {
        // SAFETY: each call is given no more columns than are left.
        unsafe {
            let (x, out) = (x.add(k * stride), out.add(k));
            match columns - k {
                1 => transposed_columns::<V, 1>(x, stride, w, last, out, ahead),
                2 => transposed_columns::<V, 2>(x, stride, w, last, out, ahead),
                3 => transposed_columns::<V, 3>(x, stride, w, last, out, ahead),
                _ => transposed_columns::<V, 4>(x, stride, w, last, out, ahead),
            }
        }
    }
}

/// `last` stands in for the last 8 values of `w`.
#[inline(always)]
unsafe fn transposed_columns<V: Vector, const COLUMNS: usize>(
    x: *const f64,
    stride: usize,
    w: *const f64,
    last: V,
    out: *mut f64,
    ahead: &mut Prefetcher,
) {
    let last_row = stride - 8;
    let mut sums = [V::splat(0.0); COLUMNS];
    for row in (0..last_row).step_by(8) {
        ahead.keep_up(COLUMNS);
        for (k, sum) in sums.iter_mut().enumerate() {
            // SAFETY: 8 rows are left in `w` and in each column.
            *sum = unsafe { V::read(x.add(k * stride + row)).mul_add(V::read(w.add(row)), *sum) };
        }
    }
    ahead.keep_up(COLUMNS);
    for (k, sum) in sums.into_iter().enumerate() {
        // SAFETY: these are the last 8 rows of a column, and `out` has a value for each column.
        unsafe { *out.add(k) += V::read(x.add(k * stride + last_row)).mul_add(last, sum).sum() };
    }
}

#[cfg(test)]
mod tests {
    use crate::kernels::{Isa, Kernels, Turn};
    use crate::random::Stream;

    /// The reference follows the promised order of operations, so it must match bit for bit.
    #[test]
    fn products_add_in_the_promised_order() {
        let mut stream = Stream::new(2, 0, 0, 0);
        let mut normals = |count| (0..count).map(|_| stream.normal()).collect::<Vec<_>>();
        for isa in Isa::supported() {
            let kernels = Kernels::new(isa).unwrap();
            let fused = isa != Isa::Portable;
            let mul_add = |a, b, c| if fused { libm::fma(a, b, c) } else { a * b + c };
            for n in [1usize, 7, 8, 9, 31, 32, 33, 54, 127, 128] {
                for columns in (0..20).chain([32, 1536]) {
                    let stride = n.next_multiple_of(8);
                    let mut x = normals(1 + stride * columns);
                    let x = &mut x[1..];
                    x.chunks_mut(stride).for_each(|column| column[n..].fill(0.0));
                    let (v, mut w) = (normals(columns), normals(stride));
                    w[n..].fill(f64::NAN);

                    let (mut by_row, mut by_column) = (w.clone(), v.clone());
                    let turn = (n % 2 == 0).then_some(&Turn { place: 1, of: 3 });
                    // SAFETY: every buffer has the promised length, and the padding rows are zero.
                    unsafe {
                        let (x, v, w) = (x.as_ptr(), v.as_ptr(), w.as_ptr());
                        kernels.tile_product()(x, stride, columns, v, by_row.as_mut_ptr(), turn);
                        let out = by_column.as_mut_ptr();
                        kernels.tile_product_transposed()(x, stride, columns, w, n, out, turn);
                    }
                    for i in 0..n {
                        let sum =
                            (0..columns).fold(w[i], |s, k| mul_add(x[k * stride + i], v[k], s));
                        assert_eq!(by_row[i], sum, "{isa:?}, {n} by {columns}");
                    }
                    for k in 0..columns {
                        let mut lanes = [0.0; 8];
                        for i in 0..n {
                            lanes[i % 8] = mul_add(x[k * stride + i], w[i], lanes[i % 8]);
                        }
                        let [a, b, c, d, e, f, g, h] = lanes;
                        let sum = ((a + e) + (c + g)) + ((b + f) + (d + h));
                        assert_eq!(by_column[k], v[k] + sum, "{isa:?}, {n} by {columns}");
                    }
                }
            }
        }
    }
}
