//! `outputs += weights × inputs`, in each row.

use super::{Columns, Prefetcher, Product, TILE, Vector, add_product, are_finite, next_block};

/// The inputs of this many rows stay in the first cache while all outputs are made of them.
const SLAB: usize = 32;
const MOST_OUTPUTS: usize = 6;

/// # Safety
/// The fields are as [`Product`] documents them.
#[inline(always)]
pub unsafe fn forward<V: Vector, const HAS_ROOM: bool>(product: &Product) {
    let (rows, ahead) = (product.rows.next_multiple_of(8), &mut product.prefetcher(0));
    // SAFETY: each call is given no more rows or outputs than are left.
    unsafe {
        match (product.outputs.count, product.inputs.stride) {
            // A whole tile of data gets a copy of the code in which the stride is a constant.
            (1, TILE) => {
                let inputs = Columns { stride: TILE, ..product.inputs };
                one_output::<V>(&Product { inputs, ..*product }, rows, ahead);
            }
            (1, _) => one_output::<V>(product, rows, ahead),
            _ => {
                for row in (0..rows).step_by(SLAB) {
                    slab::<V, HAS_ROOM>(product, row, SLAB.min(rows - row), ahead);
                }
            }
        }
    }
}

/// Each step reads up to four cache lines, and adds them to as many separate sums.
#[inline(always)]
unsafe fn one_output<V: Vector>(product: &Product, rows: usize, ahead: &mut Prefetcher) {
    for row in (0..rows).step_by(SLAB) {
        // SAFETY: each call is given no more rows than are left.
        unsafe {
            match rows - row {
                8 => block::<V, 1, 1, true>(product, 0, row, ahead),
                16 => block::<V, 1, 2, true>(product, 0, row, ahead),
                24 => block::<V, 1, 3, true>(product, 0, row, ahead),
                _ => block::<V, 1, 4, true>(product, 0, row, ahead),
            }
        }
    }
}

#[inline(always)]
unsafe fn slab<V: Vector, const HAS_ROOM: bool>(
    product: &Product,
    row: usize,
    rows: usize,
    ahead: &mut Prefetcher,
) {
    let mut first = 0;
    while first < product.outputs.count {
        let outputs = next_block(product.outputs.count - first, MOST_OUTPUTS);
        // SAFETY: that many outputs are left, and the caller vouches for the rows.
        unsafe {
            match outputs {
                2 => outputs_of::<V, HAS_ROOM, 2>(product, first, row, rows, ahead),
                3 => outputs_of::<V, HAS_ROOM, 3>(product, first, row, rows, ahead),
                4 => outputs_of::<V, HAS_ROOM, 4>(product, first, row, rows, ahead),
                5 => outputs_of::<V, HAS_ROOM, 5>(product, first, row, rows, ahead),
                _ => outputs_of::<V, HAS_ROOM, 6>(product, first, row, rows, ahead),
            }
        }
        first += outputs;
    }
    // The arithmetic on a slab takes longer than its share of the next tile takes to come.
    if product.turn.is_some() {
        (0..product.inputs.count).for_each(|_| ahead.keep_up(rows / 8));
    }
}

/// Takes as many rows at once as leave the sums in registers.
#[inline(always)]
unsafe fn outputs_of<V: Vector, const HAS_ROOM: bool, const OUTPUTS: usize>(
    product: &Product,
    first: usize,
    mut row: usize,
    rows: usize,
    ahead: &mut Prefetcher,
) {
    let end = row + rows;
    // SAFETY: each call is given no more rows than are left.
    unsafe {
        if HAS_ROOM && rows == SLAB {
            return block::<V, OUTPUTS, 4, false>(product, first, row, ahead);
        }
        while (HAS_ROOM || OUTPUTS <= 3) && row + 16 <= end {
            block::<V, OUTPUTS, 2, false>(product, first, row, ahead);
            row += 16;
        }
        for row in (row..end).step_by(8) {
            block::<V, OUTPUTS, 1, false>(product, first, row, ahead);
        }
    }
}

#[inline(always)]
unsafe fn block<V: Vector, const OUTPUTS: usize, const EIGHTS: usize, const FETCHES: bool>(
    product: &Product,
    first: usize,
    row: usize,
    ahead: &mut Prefetcher,
) {
    // SAFETY: the caller vouches for these outputs and rows.
    unsafe {
        let sums = sums::<V, OUTPUTS, EIGHTS, FETCHES, false>(product, first, row, ahead);
        if product.has_strong_zeros != 0 && !are_finite(sums.as_flattened()) {
            return block_with_strong_zeros::<V>(
                product,
                first..first + OUTPUTS,
                row,
                EIGHTS,
                ahead,
            );
        }
        for (output, sums) in sums.into_iter().enumerate() {
            for (eight, sum) in sums.into_iter().enumerate() {
                sum.write(product.outputs.at(first + output, row + 8 * eight));
            }
        }
    }
}

#[inline(always)]
unsafe fn block_with_strong_zeros<V: Vector>(
    product: &Product,
    outputs: std::ops::Range<usize>,
    row: usize,
    eights: usize,
    ahead: &mut Prefetcher,
) {
    for output in outputs {
        for row in (row..row + 8 * eights).step_by(8) {
            // SAFETY: the caller vouches for these outputs and rows.
            unsafe {
                let [[sum]] = sums::<V, 1, 1, false, true>(product, output, row, ahead);
                sum.write(product.outputs.at(output, row));
            }
        }
    }
}

#[inline(always)]
unsafe fn sums<
    V: Vector,
    const OUTPUTS: usize,
    const EIGHTS: usize,
    const FETCHES: bool,
    const IS_STRONG: bool,
>(
    product: &Product,
    first: usize,
    row: usize,
    ahead: &mut Prefetcher,
) -> [[V; EIGHTS]; OUTPUTS] {
    let mut sums = [[V::splat(0.0); EIGHTS]; OUTPUTS];
    // SAFETY: the caller vouches for these outputs and rows.
    unsafe {
        if product.overwrites == 0 {
            for (output, sums) in sums.iter_mut().enumerate() {
                for (eight, sum) in sums.iter_mut().enumerate() {
                    *sum = V::read(product.outputs.at(first + output, row + 8 * eight));
                }
            }
        }
        for k in 0..product.inputs.count {
            if FETCHES {
                ahead.keep_up(EIGHTS);
            }
            let mut inputs = [V::splat(0.0); EIGHTS];
            for (eight, input) in inputs.iter_mut().enumerate() {
                *input = V::read(product.inputs.at(k, row + 8 * eight));
            }
            for (output, sums) in sums.iter_mut().enumerate() {
                let weight = V::splat(*product.weight(first + output, k));
                for (sum, &input) in sums.iter_mut().zip(&inputs) {
                    *sum = add_product::<V, IS_STRONG>(input, weight, *sum);
                }
            }
        }
    }
    sums
}
