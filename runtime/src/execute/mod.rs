//! Runs compiled programs. A program is a short list of steps, each a machine-code function:
//! serial ones, and passes over the rows, which run block by block and add up in a fixed tree.

mod blocks;
mod code;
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
pub use code::{Code, Entry};
pub use combine::Combine;
pub use instance::{Instance, Passes, run_together};
pub use memory::{Memory, Slots, Words};
pub use peers::{Peers, Shares};
pub use pool::ThreadPool;
pub use routines::Routine;
use serde::{Deserialize, Serialize};
pub use tiled::{into_tiled, tiled};

use crate::kernels::Kernels;

/// A word of the frame or the scratch.
pub type Slot = usize;

#[derive(Clone, Serialize, Deserialize)]
pub struct Program {
    pub code: Code,
    pub steps: Vec<Step>,
    /// What one evaluation keeps from step to step. Passes only read it, save for their own rows.
    pub frame: Slots,
    /// What each device needs for a pass. It starts with the addresses of the routines.
    pub scratch: Slots,
    pub tiles: Slots,
    pub solvers: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Step {
    Serial(Entry),
    Pass(Pass),
    When { condition: Slot, steps: Vec<Step> },
    Repeat { counter: Slot, extent: Slot, backward: bool, steps: Vec<Step> },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Pass {
    /// Its place among the program's passes.
    pub number: usize,
    pub entry: Entry,
    pub rows: Slot,
    /// How many rows of the data each of those holds, in a group-sorted batch.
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
        Blocks::new(rows, self.depth, widest)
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
