//! Runs compiled programs. A program is a short list of steps, each a machine-code function:
//! serial ones, and passes over the rows, which run block by block and add up in a fixed tree.

mod blocks;
mod combine;
mod device;
mod instance;
mod memory;
mod peers;
mod pool;
mod routines;
mod tiled;
pub mod walkers;

pub use blocks::{Blocks, Share, Tree};
pub use combine::Combine;
pub use instance::{Instance, Passes, run_together};
pub use memory::{Memory, Slots, Words};
pub use peers::{Peers, Shares};
pub use pool::ThreadPool;
pub use routines::Routine;
use serde::{Deserialize, Serialize};
pub use tiled::tiled;

use crate::kernels::Kernels;

/// Takes the frame, the device's scratch and tiles, and for a pass the rows `first..last`. Gives 0,
/// or 1 if memory ran out.
pub type Entry = unsafe extern "C" fn(
    frame: *mut u64,
    scratch: *mut u64,
    tiles: *mut u64,
    first: usize,
    last: usize,
) -> u64;

/// A word of the frame or the scratch.
pub type Slot = usize;

/// `F` is a function, or before linking, whatever the compiler names one by.
#[derive(Clone, Serialize, Deserialize)]
pub struct Program<F = Entry> {
    pub steps: Vec<Step<F>>,
    /// What one evaluation keeps from step to step. Passes only read it, save for their own rows.
    pub frame: Slots,
    /// What each device needs for a pass. It starts with the addresses of the routines.
    pub scratch: Slots,
    pub tiles: Slots,
    pub solvers: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Step<F = Entry> {
    Serial(F),
    Pass(Pass<F>),
    When { condition: Slot, steps: Vec<Step<F>> },
    Repeat { counter: Slot, extent: Slot, backward: bool, steps: Vec<Step<F>> },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Pass<F = Entry> {
    /// Its place among the program's passes.
    pub number: usize,
    pub entry: F,
    pub rows: Slot,
    /// How many rows of the data each of those bundles together.
    pub depth: usize,
    /// How many words any pass along this axis reduces, at most.
    pub widest: Slot,
    pub reductions: Vec<Reduction>,
    /// What it fills that processes need one another's rows of. `None` if each must run all rows.
    pub exchange: Option<Vec<Filled>>,
}

/// An array that a pass fills row by row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Filled {
    pub address: Slot,
    pub shape: Vec<Slot>,
    /// The one along which the rows lie.
    pub axis: usize,
}

/// Something that all the rows of a pass add to.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reduction {
    /// Holds a scalar itself, or an array's address.
    pub total: Slot,
    /// Holds an array's length.
    pub length: Option<Slot>,
    /// Where in the scratch the pass finds the address to add to.
    pub partial: Slot,
    pub combine: Combine,
    pub is_int: bool,
}

impl<F> Program<F> {
    /// Fails if `entry` lacks one of the functions.
    pub fn link(self, entry: &impl Fn(F) -> Option<Entry>) -> Option<Program> {
        fn link<F>(steps: Vec<Step<F>>, entry: &impl Fn(F) -> Option<Entry>) -> Option<Vec<Step>> {
            let linked = steps.into_iter().map(|step| {
                Some(match step {
                    Step::Serial(function) => Step::Serial(entry(function)?),
                    Step::Pass(Pass {
                        number,
                        entry: function,
                        rows,
                        depth,
                        widest,
                        reductions,
                        exchange,
                    }) => Step::Pass(Pass {
                        number,
                        entry: entry(function)?,
                        rows,
                        depth,
                        widest,
                        reductions,
                        exchange,
                    }),
                    Step::When { condition, steps } => {
                        Step::When { condition, steps: link(steps, entry)? }
                    }
                    Step::Repeat { counter, extent, backward, steps } => {
                        Step::Repeat { counter, extent, backward, steps: link(steps, entry)? }
                    }
                })
            });
            linked.collect()
        }
        let Program { steps, frame, scratch, tiles, solvers } = self;
        Some(Program { steps: link(steps, entry)?, frame, scratch, tiles, solvers })
    }
}

impl Program {
    /// By their numbers.
    pub fn passes(&self) -> Vec<&Pass> {
        fn within(steps: &[Step]) -> Vec<&Pass> {
            let passes = steps.iter().flat_map(|step| match step {
                Step::Serial(_) => Vec::new(),
                Step::Pass(pass) => vec![pass],
                Step::When { steps, .. } | Step::Repeat { steps, .. } => within(steps),
            });
            passes.collect()
        }
        within(&self.steps)
    }
}

impl Reduction {
    fn length(&self, frame: &Memory) -> usize {
        self.length.map_or(1, |slot| frame.get(slot) as usize)
    }

    fn address(&self, frame: &Memory) -> *mut u64 {
        match self.length {
            Some(_) => frame.get(self.total) as *mut u64,
            None => frame.address().wrapping_add(self.total),
        }
    }
}

impl Pass {
    pub fn blocks(&self, frame: &Memory) -> Blocks {
        let [rows, widest] = [self.rows, self.widest].map(|slot| frame.get(slot) as usize);
        Blocks::of_bundles(rows, self.depth, widest)
    }

    /// The length of a partial result.
    fn words(&self, frame: &Memory) -> usize {
        self.reductions.iter().map(|reduction| reduction.length(frame)).sum()
    }

    /// Adds one partial result, which holds each reduction in turn, to another.
    fn combine(&self, frame: &Memory, kernels: Kernels, into: &mut [u64], from: &[u64]) {
        let mut start = 0;
        // Neighbours of one kind go in one call, since most reductions are a single word.
        for alike in self.reductions.chunk_by(|a, b| (a.combine, a.is_int) == (b.combine, b.is_int))
        {
            let share = start..start + alike.iter().map(|one| one.length(frame)).sum::<usize>();
            start = share.end;
            alike[0].combine.fold(alike[0].is_int, kernels, &mut into[share.clone()], &from[share]);
        }
    }
}

/// Why a run cannot go on. The compiler can say more, given the position and key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    #[error("the model failed a run-time check")]
    Check,
    #[error("the model needs an array that does not fit in memory")]
    Memory,
    #[error("the compiler failed")]
    Compiler,
    #[error("a GPU failed")]
    Device,
    #[error("processes that share a chain have computed different numbers")]
    Astray,
}
