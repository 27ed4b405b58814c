//! One device: its working memory, and its share of a pass.

use std::ops::Range;

use super::blocks::Tree;
use super::routines::Helpers;
use super::{Blocks, Entry, Memory, Pass, Program, Routine};
use crate::kernels::Kernels;
use crate::target::Fault;

/// Aligned so that no two devices write to one cache line.
#[repr(align(128))]
pub struct Device {
    pub scratch: Memory,
    tiles: Memory,
    pub helpers: Helpers,
    /// The results of its blocks.
    pub tree: Tree,
    pub outcome: Result<(), Fault>,
}

impl Device {
    pub fn new(program: &Program, kernels: Kernels) -> Self {
        let mut scratch = Memory::new(&program.scratch);
        for (slot, routine) in Routine::all().enumerate() {
            scratch.set(slot, routine.address(kernels) as u64);
        }
        let (tiles, helpers) = (Memory::new(&program.tiles), Helpers::new(program.solvers));
        Self { scratch, tiles, helpers, tree: Tree::default(), outcome: Ok(()) }
    }

    /// # Safety
    /// As for `Instance::run`, with the steps before this one done.
    pub unsafe fn call(
        &mut self,
        entry: Entry,
        frame: &Memory,
        rows: Range<usize>,
    ) -> Result<(), Fault> {
        self.scratch.set(Routine::HELPERS, &raw mut self.helpers as u64);
        let (scratch, tiles) = (self.scratch.address(), self.tiles.address());
        // SAFETY: the caller's promise.
        match unsafe { entry(frame.address(), scratch, tiles, rows.start, rows.end) } {
            0 => Ok(()),
            _ => Err(Fault::Memory),
        }
    }

    /// Leaves the results of a run of blocks in the tree.
    ///
    /// # Safety
    /// As for `call`, and no other device has any of these blocks.
    pub unsafe fn run_blocks(
        &mut self,
        pass: &Pass,
        frame: &Memory,
        kernels: Kernels,
        (blocks, run): (Blocks, Range<usize>),
    ) -> Result<(), Fault> {
        self.tree.clear();
        for block in run {
            // SAFETY: the caller's promise.
            let partial = unsafe { self.run_rows(pass, frame, blocks.rows_of(block..block + 1)) }?;
            self.tree.push(block..block + 1, partial, |into, from| {
                pass.combine(frame, kernels, into, from)
            });
        }
        Ok(())
    }

    /// Gives what the rows add up to.
    ///
    /// # Safety
    /// As for `run_blocks`.
    #[inline]
    pub unsafe fn run_rows(
        &mut self,
        pass: &Pass,
        frame: &Memory,
        rows: Range<usize>,
    ) -> Result<Vec<u64>, Fault> {
        let mut partial = self.tree.spare();
        for reduction in &pass.reductions {
            let identity = reduction.combine.identity(reduction.is_int);
            partial.resize(partial.len() + reduction.length(frame), identity);
        }
        let mut address = partial.as_mut_ptr();
        for reduction in &pass.reductions {
            self.scratch.set(reduction.partial, address as u64);
            address = address.wrapping_add(reduction.length(frame));
        }
        // SAFETY: the caller's promise; each partial is as long as its total.
        unsafe { self.call(pass.entry, frame, rows) }?;
        Ok(partial)
    }
}
