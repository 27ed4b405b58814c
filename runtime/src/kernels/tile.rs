//! Applies a function to a tile of values.

use std::mem::MaybeUninit;

use super::TILE;
use super::elementary::Elementary;
use super::vector::{Lane, Vector};

/// # Safety
/// The arguments are those of a [`TileKernel`](super::TileKernel).
#[inline(always)]
pub unsafe fn buffers<'a>(
    input: *const f64,
    output: *mut f64,
    n: usize,
) -> (&'a [f64], &'a mut [f64]) {
    use std::slice::{from_raw_parts, from_raw_parts_mut};
    let padded = n.next_multiple_of(8);
    // SAFETY: the buffers are distinct and that long.
    unsafe { (from_raw_parts(input, padded), from_raw_parts_mut(output, padded)) }
}

/// Maps the first `n` values of buffers that are padded to a multiple of 8.
#[inline(always)]
pub fn map<F: Elementary, Group: Vector, Eight: Vector>(
    input: &[f64],
    output: &mut [f64],
    n: usize,
) {
    let mut reduced = [MaybeUninit::uninit(); TILE / 8];
    let reduced = &mut reduced[..n / Group::LANES];
    let mut is_plain = Group::splat(0.0).below(1.0);
    for (from, slot) in input.chunks_exact(Group::LANES).zip(reduced.iter_mut()) {
        let x = Group::load(from);
        is_plain = Group::both(is_plain, F::is_plain(x));
        slot.write(F::reduce(x));
    }
    // SAFETY: the first pass wrote every slot.
    let reduced = unsafe { reduced.assume_init_ref() };
    let groups = input.chunks_exact(Group::LANES).zip(output.chunks_exact_mut(Group::LANES));
    let mut covers = Group::splat(0.0).below(1.0);
    if Group::all(is_plain) {
        for ((from, to), &reduced) in groups.zip(reduced) {
            F::finish_plainly(Group::load(from), reduced).store(to);
        }
    } else {
        for ((from, to), &reduced) in groups.zip(reduced) {
            let x = Group::load(from);
            covers = Group::both(covers, F::covers(x));
            F::finish(x, reduced).store(to);
        }
    }
    let mut covered = Group::all(covers);
    let mut done = reduced.len() * Group::LANES;
    while done < n {
        // Junk could be subnormal, which is slow, or call for the second pass.
        let x = Eight::load(&input[done..]).keep_first(n - done, 1.0);
        covered &= Eight::all(F::covers(x));
        F::finish(x, F::reduce(x)).store(&mut output[done..]);
        done += 8;
    }
    if !covered {
        mend::<F>(&input[..n], output);
    }
}

#[cold]
fn mend<F: Elementary>(input: &[f64], output: &mut [f64]) {
    for (y, &x) in output.iter_mut().zip(input) {
        if !F::covers(Lane::<false>::splat(x)) {
            *y = F::FALLBACK(x);
        }
    }
}
