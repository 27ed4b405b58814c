//! What generated code may call. It finds each address in its scratch, so it needs no linking.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::{Slot, memory};
use crate::kernels::ode::{Answer, Problem, Query, Solver, Status};
use crate::kernels::{
    BinaryFunction, Function, Isa, Kernels, Matrix, MatrixScratch, Product, Variate,
};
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
    Power => kernels.binary_scalar(BinaryFunction::Power),
    Atan2 => kernels.binary_scalar(BinaryFunction::Atan2),
    TilePower => kernels.binary_tile(BinaryFunction::Power),
    TileAtan2 => kernels.binary_tile(BinaryFunction::Atan2),
    Mix => mix,
    Random => draw,
    Grow => memory::grow,
    Fill => fill,
    Matrix => matrix,
    BeginSolve => begin_solve,
    AdvanceSolve => advance_solve_for(kernels.isa()),
});

impl Routine {
    /// Holds the first argument of `Matrix`, `BeginSolve` and `AdvanceSolve`.
    pub const STATE: Slot = FAMILIES.len() * Function::ALL.len() + SINGLES.len();
    /// Holds a [`Turn`](crate::kernels::Turn), in two words.
    pub const TURN: Slot = Self::STATE + 1;
    /// Holds the [`Product`](kernels::Product) that is about to be taken.
    pub const PRODUCT: Slot = Self::TURN + 2;
    /// How many words at the start of the scratch are taken.
    pub const WORDS: usize = Self::PRODUCT + Product::WORDS;

    pub(super) fn all() -> impl Iterator<Item = Routine> {
        let of = |&function| FAMILIES.iter().map(move |family| family(function));
        Function::ALL.iter().flat_map(of).chain(SINGLES.iter().copied())
    }

    pub fn slot(self) -> Slot {
        Self::all().position(|routine| routine == self).expect("every routine is listed")
    }
}

/// What the routines keep between calls, so as not to allocate.
pub struct RoutineState {
    matrices: MatrixScratch,
    /// One for each ODE in the program.
    solves: Vec<Solve>,
    pub failed_solves: u64,
}

#[derive(Clone, Default)]
struct Solve {
    solver: Solver,
    /// For a copy of a slope that is the state itself.
    slope: Vec<f64>,
    times: usize,
    states: usize,
}

impl RoutineState {
    pub fn new(solvers: usize, kernels: Kernels) -> Self {
        let solves = vec![Solve::default(); solvers];
        Self { matrices: MatrixScratch::new(kernels), solves, failed_solves: 0 }
    }

    /// 1 if the solver wants another evaluation.
    fn goes_on(&mut self, status: Status) -> u64 {
        self.failed_solves += u64::from(status == Status::Failed);
        u64::from(status == Status::Evaluate)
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

/// `a` is `[n, k]`, `b` is `[k, m]` or the transposes of those, and `out` has `length` words.
unsafe extern "C" fn matrix(
    state: &mut RoutineState,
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
    Matrix::ALL[op].apply([n, k, m], a, b, out, &mut state.matrices);
}

/// Gives 1 if the equations are to be evaluated at `point`, which holds a `Query` and the state.
unsafe extern "C" fn begin_solve(
    state: &mut RoutineState,
    solve: usize,
    point: *mut f64,
    out: *mut f64,
    start: *const f64,
    size: usize,
    times: *const f64,
    count: usize,
    states: usize,
    is_needed: u64,
    start_time: f64,
    rtol: f64,
    atol: f64,
) -> u64 {
    // SAFETY: generated code passes arrays of these sizes, and the last two are new ones.
    let (start, times, point, out) = unsafe {
        (
            from_raw_parts(start, size),
            from_raw_parts(times, count),
            from_raw_parts_mut(point, Query::WORDS + size),
            from_raw_parts_mut(out, count * size),
        )
    };
    if is_needed == 0 {
        out.fill(0.0);
        return 0;
    }
    let solve = &mut state.solves[solve];
    solve.slope.resize(size, 0.0);
    (solve.times, solve.states) = (count, states);
    let problem = Problem { start, states, start_time, times, rtol, atol };
    let status = solve.solver.begin(&problem, point, out);
    state.goes_on(status)
}

/// The solver fuses no multiplications, so every version gives the same bits.
fn advance_solve_for(isa: Isa) -> *const () {
    macro_rules! version {
        ($(#[$features:meta])?) => {{
            $(#[$features])?
            unsafe extern "C" fn entry(
                state: &mut RoutineState,
                solve: usize,
                point: *mut f64,
                out: *mut f64,
                slope: *const f64,
                switches: *const f64,
                switch_words: usize,
                rounding: *const f64,
                gradient: *const f64,
            ) -> u64 {
                let answer = RawAnswer { slope, switches, switch_words, rounding, gradient };
                // SAFETY: generated code passes what it needs.
                unsafe { advance_solve(state, solve, point, out, answer) }
            }
            entry as *const ()
        }};
    }
    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2 | Isa::Avx512 => version!(#[target_feature(enable = "avx2")]),
        _ => version!(),
    }
}

/// The fields of an `Answer`, as generated code passes them.
struct RawAnswer {
    slope: *const f64,
    switches: *const f64,
    switch_words: usize,
    rounding: *const f64,
    gradient: *const f64,
}

/// Gives what `begin_solve` does.
///
/// # Safety
/// The solve has begun, with the same `point` and `out`, and the answer is the one to `point`.
#[inline(always)]
unsafe fn advance_solve(
    state: &mut RoutineState,
    solve: usize,
    point: *mut f64,
    out: *mut f64,
    RawAnswer { slope, switches, switch_words, rounding, gradient }: RawAnswer,
) -> u64 {
    let solve = &mut state.solves[solve];
    let (size, states) = (solve.slope.len(), solve.states);
    // SAFETY: it has the size given to `begin_solve`.
    let mut slope = unsafe { from_raw_parts(slope, size) };
    if slope.as_ptr() == point.wrapping_add(Query::WORDS) {
        solve.slope.copy_from_slice(slope);
        slope = &solve.slope;
    }
    // SAFETY: so have these, and all are now distinct.
    let (point, out, switches) = unsafe {
        (
            from_raw_parts_mut(point, Query::WORDS + size),
            from_raw_parts_mut(out, solve.times * size),
            from_raw_parts(switches, switch_words),
        )
    };
    let mut answer = Answer { slope, switches, ..Answer::default() };
    if point[Query::Rounding as usize] > 0.0 {
        // SAFETY: it was asked for, so it has been filled, with a word for each component.
        answer.rounding = unsafe { from_raw_parts(rounding, size) };
    }
    if point[Query::Gradient as usize] >= 0.0 {
        // SAFETY: likewise, with a word for the time, each state and each copy after the first.
        answer.gradient = unsafe { from_raw_parts(gradient, states + size / states) };
    }
    let status = solve.solver.advance(point, &answer, out);
    state.goes_on(status)
}
