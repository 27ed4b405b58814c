//! Products of a vector with one tile of a matrix, which is stored column by column.
//!
//! Several columns share each pass over the rows. `V` has 8 lanes.

use super::vector::{Vector, prefetch};

/// # Safety
/// The arguments are those of a [`TileProduct`](super::TileProduct).
#[inline(always)]
pub unsafe fn forward<V: Vector>(
    x: *const f64,
    stride: usize,
    columns: usize,
    v: *const f64,
    out: *mut f64,
) {
    let next = x.wrapping_add(stride * columns);
    for k in (0..columns).step_by(4) {
        let ahead = next.wrapping_add(k * stride / 2);
        // SAFETY: each call is given no more columns than are left.
        unsafe {
            let (x, v) = (x.add(k * stride), v.add(k));
            match columns - k {
                1 => forward_columns::<V, 1>(x, stride, v, out, ahead),
                2 => forward_columns::<V, 2>(x, stride, v, out, ahead),
                3 => forward_columns::<V, 3>(x, stride, v, out, ahead),
                _ => forward_columns::<V, 4>(x, stride, v, out, ahead),
            }
        }
    }
}

#[inline(always)]
unsafe fn forward_columns<V: Vector, const COLUMNS: usize>(
    x: *const f64,
    stride: usize,
    v: *const f64,
    out: *mut f64,
    ahead: *const f64,
) {
    // SAFETY: the caller vouches for that many values.
    let v = unsafe { v.cast::<[f64; COLUMNS]>().read() };
    for row in (0..stride).step_by(8) {
        prefetch_half::<COLUMNS>(ahead, row);
        // SAFETY: `stride` is a multiple of 8, so 8 rows are left in `out` and in each column.
        unsafe {
            let mut sum = V::read(out.add(row));
            for (k, &factor) in v.iter().enumerate() {
                sum = V::read(x.add(k * stride + row)).mul_add(V::splat(factor), sum);
            }
            sum.write(out.add(row));
        }
    }
}

/// # Safety
/// The arguments are those of a [`TileProductTransposed`](super::TileProductTransposed).
#[inline(always)]
pub unsafe fn transposed<V: Vector>(
    x: *const f64,
    stride: usize,
    columns: usize,
    w: *const f64,
    n: usize,
    out: *mut f64,
) {
    let last_row = stride - 8;
    // SAFETY: `w` holds `stride` values, which is at least 8.
    let last = unsafe { V::read(w.add(last_row)) }.keep_first(n - last_row, 0.0);
    let next = x.wrapping_add(stride * columns * 3 / 2);
    // The forward product read the last columns last, so they are the likeliest to be in cache.
    for (done, k) in (0..columns).step_by(4).rev().enumerate() {
        let ahead = next.wrapping_add(4 * done * stride / 2);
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
    ahead: *const f64,
) {
    let last_row = stride - 8;
    let mut sums = [V::splat(0.0); COLUMNS];
    for row in (0..last_row).step_by(8) {
        prefetch_half::<COLUMNS>(ahead, row);
        for (k, sum) in sums.iter_mut().enumerate() {
            // SAFETY: 8 rows are left in `w` and in each column.
            *sum = unsafe { V::read(x.add(k * stride + row)).mul_add(V::read(w.add(row)), *sum) };
        }
    }
    prefetch_half::<COLUMNS>(ahead, last_row);
    for (k, sum) in sums.into_iter().enumerate() {
        // SAFETY: these are the last 8 rows of a column, and `out` has a value for each column.
        unsafe { *out.add(k) += V::read(x.add(k * stride + last_row)).mul_add(last, sum).sum() };
    }
}

/// Fetches half as many cache lines as one step reads. The forward product fetches the first half
/// of the next tile and the transposed one the second, which keeps memory busy during both.
#[inline(always)]
fn prefetch_half<const COLUMNS: usize>(ahead: *const f64, row: usize) {
    for line in 0..COLUMNS.div_ceil(2) {
        prefetch(ahead.wrapping_add(row * COLUMNS / 2 + 8 * line));
    }
}

#[cfg(test)]
mod tests {
    use crate::kernels::{Isa, Kernels};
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
                    // SAFETY: every buffer has the promised length, and the padding rows are zero.
                    unsafe {
                        let (x, v, w) = (x.as_ptr(), v.as_ptr(), w.as_ptr());
                        kernels.tile_product()(x, stride, columns, v, by_row.as_mut_ptr());
                        let out = by_column.as_mut_ptr();
                        kernels.tile_product_transposed()(x, stride, columns, w, n, out);
                    }
                    for i in 0..n {
                        let sum =
                            (0..columns).fold(w[i], |s, k| mul_add(x[k * stride + i], v[k], s));
                        assert_eq!(by_row[i], sum, "{isa}, {n} by {columns}");
                    }
                    for k in 0..columns {
                        let mut lanes = [0.0; 8];
                        for i in 0..n {
                            lanes[i % 8] = mul_add(x[k * stride + i], w[i], lanes[i % 8]);
                        }
                        let [a, b, c, d, e, f, g, h] = lanes;
                        let sum = ((a + e) + (c + g)) + ((b + f) + (d + h));
                        assert_eq!(by_column[k], v[k] + sum, "{isa}, {n} by {columns}");
                    }
                }
            }
        }
    }
}
