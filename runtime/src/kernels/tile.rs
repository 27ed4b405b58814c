//! Applies a function to a tile of values.

use std::mem::MaybeUninit;

use super::TILE;
use super::elementary::{Bivariate, Elementary, Twofold};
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
        mend::<F, Eight>(input, output, n);
    }
}

/// Finds the rows that the algorithm does not cover, eight at a time.
#[inline(always)]
fn mend<F: Elementary, Eight: Vector>(input: &[f64], output: &mut [f64], n: usize) {
    for first in (0..n).step_by(8) {
        if !Eight::all(F::covers(Eight::load(&input[first..]))) {
            mend_rows::<F>(&input[first..n.min(first + 8)], &mut output[first..]);
        }
    }
}

#[cold]
fn mend_rows<F: Elementary>(input: &[f64], output: &mut [f64]) {
    for (y, &x) in output.iter_mut().zip(input) {
        if !F::covers(Lane::<false>::splat(x)) {
            *y = F::FALLBACK(x);
        }
    }
}

/// Which argument of a function of two reals is the same in every row, and so is given only once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum Shared {
    Neither,
    First,
    Second,
}

/// One argument for each row, in a buffer that is padded to a multiple of 8, or one for all.
#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Each(&'a [f64]),
    All(f64),
}

impl Argument<'_> {
    /// # Safety
    /// It is an argument of a [`BinaryTileKernel`](super::BinaryTileKernel).
    #[inline(always)]
    pub unsafe fn new(words: *const f64, n: usize, is_shared: bool) -> Self {
        // SAFETY: it holds that many words.
        unsafe {
            match is_shared {
                true => Self::All(words.read()),
                false => Self::Each(std::slice::from_raw_parts(words, n.next_multiple_of(8))),
            }
        }
    }

    #[inline(always)]
    fn at<V: Vector>(self, row: usize) -> V {
        match self {
            Self::Each(values) => V::load(&values[row..]),
            Self::All(value) => V::splat(value),
        }
    }
}

/// Like [`map`], for a function of two reals.
#[inline(always)]
pub fn map_two<F: Bivariate, Group: Vector, Eight: Vector, One: Vector>(
    [first, second]: [Argument; 2],
    output: &mut [f64],
    n: usize,
) {
    let whole = n - n % Group::LANES;
    let mut parts = [[MaybeUninit::uninit(); TILE]; 2];
    let prepared = match first {
        Argument::All(value) => {
            let Twofold { high, low } = F::prepare(One::splat(value));
            [Argument::All(high.sum()), Argument::All(low.sum())]
        }
        Argument::Each(_) => {
            for row in (0..whole).step_by(Group::LANES) {
                prepare::<F, Group>(first.at(row), &mut parts, row);
            }
            for row in (whole..n).step_by(8) {
                prepare::<F, Eight>(
                    first.at::<Eight>(row).keep_first(n - row, 1.0),
                    &mut parts,
                    row,
                );
            }
            let [high, low] = &parts;
            let (high, low) = (&high[..n.next_multiple_of(8)], &low[..n.next_multiple_of(8)]);
            // SAFETY: the loops wrote that many of each.
            unsafe {
                [Argument::Each(high.assume_init_ref()), Argument::Each(low.assume_init_ref())]
            }
        }
    };
    let mut covers = Group::splat(0.0).below(1.0);
    for row in (0..whole).step_by(Group::LANES) {
        let prepared = Twofold { high: prepared[0].at(row), low: prepared[1].at(row) };
        let result: Group = F::finish(first.at(row), prepared, second.at(row));
        covers = Group::both(covers, result.equals(result));
        result.store(&mut output[row..]);
    }
    let mut covered = Group::all(covers);
    for row in (whole..n).step_by(8) {
        let prepared = Twofold { high: prepared[0].at(row), low: prepared[1].at(row) };
        let a = first.at::<Eight>(row).keep_first(n - row, 1.0);
        let result = F::finish(a, prepared, second.at::<Eight>(row).keep_first(n - row, 1.0));
        covered &= Eight::all(result.equals(result));
        result.store(&mut output[row..]);
    }
    if !covered {
        mend_two::<F>([first, second], &mut output[..n]);
    }
}

#[inline(always)]
fn prepare<F: Bivariate, V: Vector>(
    first: V,
    [highs, lows]: &mut [[MaybeUninit<f64>; TILE]; 2],
    row: usize,
) {
    let Twofold { high, low } = F::prepare(first);
    // SAFETY: the slices have `LANES` words.
    unsafe {
        high.write(highs[row..][..V::LANES].as_mut_ptr().cast());
        low.write(lows[row..][..V::LANES].as_mut_ptr().cast());
    }
}

#[cold]
fn mend_two<F: Bivariate>(arguments: [Argument; 2], output: &mut [f64]) {
    for (row, y) in output.iter_mut().enumerate().filter(|(_, y)| y.is_nan()) {
        let [first, second] = arguments.map(|argument| argument.at::<Lane<false>>(row).sum());
        *y = F::FALLBACK(first, second);
    }
}
