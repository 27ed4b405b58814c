//! `weights += outputs × inputsᵀ`, summed over the rows.
//!
//! Row `i` goes to lane `i % 8` of a sum, and the lanes are added at the end.

use std::hint::black_box;
use std::mem::MaybeUninit;

use super::{Columns, Prefetcher, Product, TILE, Vector, add_product, are_finite, next_block};

const MOST_OUTPUTS: usize = 5;

/// # Safety
/// The fields are as [`Product`] documents them.
#[inline(always)]
pub unsafe fn transposed<V: Vector, const HAS_ROOM: bool>(product: &Product) {
    let ahead = &mut product.prefetcher(1);
    // SAFETY: each call is given no more inputs than are left.
    unsafe {
        match (product.outputs.count, product.inputs.stride, product.rows) {
            // A whole tile of data gets a copy of the code in which its sizes are constants.
            (1, TILE, TILE) => {
                let inputs = Columns { stride: TILE, ..product.inputs };
                one_output::<V>(&Product { inputs, rows: TILE, ..*product }, ahead);
            }
            (1, ..) => one_output::<V>(product, ahead),
            _ if HAS_ROOM => all_outputs::<V, MOST_OUTPUTS, 4>(product, ahead),
            _ => all_outputs::<V, 3, 2>(product, ahead),
        }
    }
}

/// It starts from the last inputs, which the forward product has left in the cache.
#[inline(always)]
unsafe fn one_output<V: Vector>(product: &Product, ahead: &mut Prefetcher) {
    for k in (0..product.inputs.count).step_by(4).rev() {
        // SAFETY: each call is given no more inputs than are left.
        unsafe {
            match product.inputs.count - k {
                1 => inputs_of_one_output::<V, 1>(product, k, ahead),
                2 => inputs_of_one_output::<V, 2>(product, k, ahead),
                3 => inputs_of_one_output::<V, 3>(product, k, ahead),
                _ => inputs_of_one_output::<V, 4>(product, k, ahead),
            }
        }
    }
}

#[inline(always)]
unsafe fn inputs_of_one_output<V: Vector, const INPUTS: usize>(
    product: &Product,
    k: usize,
    ahead: &mut Prefetcher,
) {
    // SAFETY: the caller vouches for these inputs.
    unsafe {
        let [sums] = sums::<V, 1, INPUTS, true, false>(product, 0, k, ahead);
        add_to_weights(product, 0, k, &sums, ahead);
    }
}

#[inline(always)]
unsafe fn all_outputs<V: Vector, const MOST: usize, const INPUTS: usize>(
    product: &Product,
    ahead: &mut Prefetcher,
) {
    let (mut first, whole) = (0, product.inputs.count / INPUTS * INPUTS);
    let mut copy = [[MaybeUninit::<V>::uninit(); TILE / 8]; MOST];
    while first < product.outputs.count {
        let count = next_block(product.outputs.count - first, MOST);
        // SAFETY: that many outputs are left, and each call is given no more inputs than are left.
        // The kernel reads only those rows of the copy that are written here.
        unsafe {
            for (output, copy) in (first..).zip(&mut copy[..count]) {
                for (row, copy) in (0..product.rows).step_by(8).zip(copy) {
                    copy.write(without_subnormals(V::read(product.outputs.at(output, row))));
                }
            }
            let outputs = Columns { start: copy.as_mut_ptr().cast(), stride: TILE, count };
            let turn = product.turn.filter(|_| first == 0);
            let block = &Product { outputs, weights: product.weight(first, 0), turn, ..*product };
            for k in (0..whole).step_by(INPUTS) {
                inputs_of::<V, MOST, INPUTS>(block, k, ahead);
            }
            for k in whole..product.inputs.count {
                inputs_of::<V, MOST, 1>(block, k, ahead);
            }
        }
        first += count;
    }
}

/// A saturated unit's adjoint may be subnormal, and each product with it then takes a hundred cycles.
#[inline(always)]
fn without_subnormals<V: Vector>(x: V) -> V {
    V::select(x.abs().below(f64::MIN_POSITIVE), V::splat(0.0), x)
}

/// There are at most `MOST` outputs.
#[inline(always)]
unsafe fn inputs_of<V: Vector, const MOST: usize, const INPUTS: usize>(
    product: &Product,
    k: usize,
    ahead: &mut Prefetcher,
) {
    // The sums go through memory. Adding their lanes takes the first 16 registers of AVX-512, and
    // would keep them out of the others.
    let mut block = [[V::splat(0.0); INPUTS]; MOST_OUTPUTS];
    // SAFETY: there are that many outputs, and the caller vouches for the inputs.
    unsafe {
        match product.outputs.count {
            5 if MOST >= 5 => fill::<V, 5, INPUTS>(&mut block, product, k, ahead),
            4 if MOST >= 4 => fill::<V, 4, INPUTS>(&mut block, product, k, ahead),
            3 => fill::<V, 3, INPUTS>(&mut block, product, k, ahead),
            2 => fill::<V, 2, INPUTS>(&mut block, product, k, ahead),
            _ => fill::<V, 1, INPUTS>(&mut block, product, k, ahead),
        }
        for (output, sums) in black_box(&block)[..product.outputs.count].iter().enumerate() {
            add_to_weights(product, output, k, sums, ahead);
        }
    }
    if product.turn.is_some() {
        (0..product.rows.div_ceil(8)).for_each(|_| ahead.keep_up(INPUTS));
    }
}

#[inline(always)]
unsafe fn fill<V: Vector, const OUTPUTS: usize, const INPUTS: usize>(
    block: &mut [[V; INPUTS]],
    product: &Product,
    k: usize,
    ahead: &mut Prefetcher,
) {
    // SAFETY: the caller vouches for these outputs and inputs.
    let sums = unsafe { sums::<V, OUTPUTS, INPUTS, false, false>(product, 0, k, ahead) };
    block[..OUTPUTS].copy_from_slice(&sums);
}

/// Takes one output's sums, for the inputs from `k` on.
#[inline(always)]
unsafe fn add_to_weights<V: Vector, const INPUTS: usize>(
    product: &Product,
    output: usize,
    k: usize,
    lanes: &[V; INPUTS],
    ahead: &mut Prefetcher,
) {
    // SAFETY: the caller vouches for this output and these inputs.
    unsafe {
        if product.has_strong_zeros != 0 && !are_finite(lanes) {
            for input in k..k + INPUTS {
                let [[sum]] = sums::<V, 1, 1, false, true>(product, output, input, ahead);
                *product.weight(output, input) += sum.sum();
            }
            return;
        }
        for (input, sum) in (k..).zip(lanes) {
            *product.weight(output, input) += sum.sum();
        }
    }
}

#[inline(always)]
unsafe fn sums<
    V: Vector,
    const OUTPUTS: usize,
    const INPUTS: usize,
    const FETCHES: bool,
    const IS_STRONG: bool,
>(
    product: &Product,
    first: usize,
    k: usize,
    ahead: &mut Prefetcher,
) -> [[V; INPUTS]; OUTPUTS] {
    let (mut sums, whole) = ([[V::splat(0.0); INPUTS]; OUTPUTS], product.rows / 8 * 8);
    // SAFETY: every column has 8 values from each of these rows on.
    unsafe {
        for row in (0..whole).step_by(8) {
            if FETCHES {
                ahead.keep_up(INPUTS);
            }
            add_rows::<V, OUTPUTS, INPUTS, IS_STRONG, false>(&mut sums, product, first, k, row);
        }
        if whole < product.rows {
            add_rows::<V, OUTPUTS, INPUTS, IS_STRONG, true>(&mut sums, product, first, k, whole);
        }
    }
    sums
}

/// Takes in 8 rows, of which some are padding if `IS_LAST`.
#[inline(always)]
unsafe fn add_rows<
    V: Vector,
    const OUTPUTS: usize,
    const INPUTS: usize,
    const IS_STRONG: bool,
    const IS_LAST: bool,
>(
    sums: &mut [[V; INPUTS]; OUTPUTS],
    product: &Product,
    first: usize,
    k: usize,
    row: usize,
) {
    let left = product.rows - row;
    for (output, sums) in sums.iter_mut().enumerate() {
        // SAFETY: the caller vouches for these columns and rows.
        let mut factor = unsafe { V::read(product.outputs.at(first + output, row)) };
        if IS_LAST {
            factor = factor.keep_first(left, 0.0);
        }
        for (input, sum) in sums.iter_mut().enumerate() {
            // SAFETY: likewise.
            let mut input = unsafe { V::read(product.inputs.at(k + input, row)) };
            if IS_LAST {
                input = input.keep_first(left, 0.0);
            }
            *sum = add_product::<V, IS_STRONG>(factor, input, *sum);
        }
    }
}
