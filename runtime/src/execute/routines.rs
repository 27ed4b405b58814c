//! What generated code may call. It finds each address in its scratch, so it needs no linking.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::{Slot, memory};
use crate::kernels::ode::{Solver, Status};
use crate::kernels::{self, Function, Kernels, Matrix, MatrixScratch, Variate};
use crate::random;

/// Lists each routine once, with its address. The first group has one for every `Function`.
macro_rules! routines {
    (|$kernels:ident| { $($family:ident => $method:ident,)* } { $($single:ident => $address:expr,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Routine {
            $($family(Function),)*
            $($single,)*
        }

        const FAMILIES: &[fn(Function) -> Routine] = &[$(Routine::$family),*];
        const SINGLES: &[Routine] = &[$(Routine::$single),*];

        impl Routine {
            pub(super) fn address(self, $kernels: Kernels) -> *const () {
                match self {
                    $(Routine::$family(function) => $kernels.$method(function) as *const (),)*
                    $(Routine::$single => $address as *const (),)*
                }
            }
        }
    };
}

routines!(|kernels| {
    Scalar => scalar,
    Tile => tile,
    TileSummed => tile_summed,
} {
    TileProduct => kernels.tile_product(),
    TileProductTransposed => kernels.tile_product_transposed(),
    Power => kernels::pow,
    Atan2 => kernels::atan2,
    Mix => mix,
    Random => draw,
    Grow => memory::grow,
    Fill => fill,
    Matrix => matrix,
    BeginSolve => begin_solve,
    AdvanceSolve => advance_solve,
});

impl Routine {
    /// Holds the first argument of `Matrix`, `BeginSolve` and `AdvanceSolve`.
    pub const HELPERS: Slot = FAMILIES.len() * Function::ALL.len() + SINGLES.len();
    /// Holds a [`Turn`](kernels::Turn), in two words.
    pub const TURN: Slot = Self::HELPERS + 1;
    /// How many words at the start of the scratch are taken.
    pub const WORDS: usize = Self::TURN + 2;

    pub(super) fn all() -> impl Iterator<Item = Routine> {
        let of = |&function| FAMILIES.iter().map(move |family| family(function));
        Function::ALL.iter().flat_map(of).chain(SINGLES.iter().copied())
    }

    pub fn slot(self) -> Slot {
        Self::all().position(|routine| routine == self).expect("every routine is listed")
    }
}

/// What the routines keep between calls, so as not to allocate.
pub struct Helpers {
    matrices: MatrixScratch,
    /// One for each ODE in the program.
    solves: Vec<Solve>,
    pub failed_solves: u64,
}

#[derive(Clone, Default)]
struct Solve {
    solver: Solver,
    /// A copy, since the slope that the model gives may be the state itself.
    slope: Vec<f64>,
    times: usize,
}

impl Helpers {
    pub fn new(solvers: usize) -> Self {
        Self {
            matrices: MatrixScratch::default(),
            solves: vec![Solve::default(); solvers],
            failed_solves: 0,
        }
    }
}

extern "C" fn mix(a: u64, b: u64) -> u64 {
    random::mix(a, b)
}

extern "C" fn draw(variate: usize, seed: u64, key: u64, a: f64, b: f64) -> f64 {
    Variate::ALL[variate].draw(seed, key, a, b)
}

unsafe extern "C" fn fill(address: *mut u64, length: usize, word: u64) {
    // SAFETY: generated code passes an array of its own, with its length.
    let words = unsafe { from_raw_parts_mut(address, length) };
    if word == 0 { memory::clear(words) } else { words.fill(word) }
}

/// `a` is `[n, k]`, `b` is `[k, m]` and `out` has `length` words.
unsafe extern "C" fn matrix(
    helpers: &mut Helpers,
    op: usize,
    n: usize,
    k: usize,
    m: usize,
    a: *const f64,
    b: *const f64,
    out: *mut f64,
    length: usize,
) {
    // SAFETY: generated code passes arrays of these sizes, and `out` is a new one.
    let (a, b, out) = unsafe {
        (from_raw_parts(a, n * k), from_raw_parts(b, k * m), from_raw_parts_mut(out, length))
    };
    Matrix::ALL[op].apply([n, k, m], a, b, out, &mut helpers.matrices);
}

unsafe extern "C" fn begin_solve(
    helpers: &mut Helpers,
    solve: usize,
    start: *const f64,
    size: usize,
    times: *const f64,
    count: usize,
    start_time: f64,
    relative: f64,
    absolute: f64,
) {
    // SAFETY: generated code passes arrays of these sizes.
    let (start, times) = unsafe { (from_raw_parts(start, size), from_raw_parts(times, count)) };
    let solve = &mut helpers.solves[solve];
    solve.solver.begin(start, start_time, times, relative, absolute);
    solve.slope.resize(size, 0.0);
    solve.times = count;
}

/// Gives 1 if the slope is wanted at `point`, which holds the time and then the state.
unsafe extern "C" fn advance_solve(
    helpers: &mut Helpers,
    solve: usize,
    point: *mut f64,
    slope: *const f64,
    out: *mut f64,
) -> u64 {
    let solve = &mut helpers.solves[solve];
    let size = solve.slope.len();
    // SAFETY: the arrays have the sizes given to `begin_solve`, and `slope` is copied before the
    // others, which are distinct, are borrowed.
    let (point, out) = unsafe {
        solve.slope.copy_from_slice(from_raw_parts(slope, size));
        (from_raw_parts_mut(point, size + 1), from_raw_parts_mut(out, solve.times * size))
    };
    let status = solve.solver.advance(point, &solve.slope, out);
    helpers.failed_solves += u64::from(status == Status::Failed);
    u64::from(status == Status::Evaluate)
}
