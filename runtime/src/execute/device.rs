//! One device: its working memory, and its share of a pass.

use std::ops::Range;

use super::blocks::Tree;
use super::routines::RoutineState;
use super::{Code, Entry, Fault, Memory, Pass, Program, Routine, Share};
use crate::kernels::{Kernels, TILE, Turn};

/// Aligned so that no two devices write to one cache line.
#[repr(align(128))]
pub struct Device {
    code: Code,
    pub scratch: Memory,
    tiles: Memory,
    pub state: RoutineState,
    /// The results of its blocks.
    pub tree: Tree,
    /// That of the block at hand.
    partial: Vec<u64>,
    pub result: Result<(), Fault>,
}

/// One chain's device and frame.
pub type ChainDevice<'a> = (&'a mut Device, &'a Memory);

impl Device {
    pub fn new(program: &Program, kernels: Kernels) -> Self {
        let mut scratch = Memory::new(&program.scratch);
        for (slot, routine) in Routine::all().enumerate() {
            scratch.set(slot, routine.address(kernels) as u64);
        }
        let (tiles, state) =
            (Memory::new(&program.tiles), RoutineState::new(program.solvers, kernels));
        let (tree, partial) = Default::default();
        let code = program.code.clone();
        let mut device = Self { code, scratch, tiles, state, tree, partial, result: Ok(()) };
        device.take_turn(Turn::ALONE);
        device
    }

    /// # Safety
    /// As for `Instance::run`, with the steps before this one done.
    pub unsafe fn call(
        &mut self,
        entry: Entry,
        frame: &Memory,
        rows: Range<usize>,
    ) -> Result<(), Fault> {
        let function = self.code.function(entry).ok_or(Fault::Compiler)?;
        self.scratch.set(Routine::STATE, &raw mut self.state as u64);
        let (scratch, tiles) = (self.scratch.address(), self.tiles.address());
        // SAFETY: the caller's promise.
        match unsafe { function(frame.address(), scratch, tiles, rows.start, rows.end) } {
            0 => Ok(()),
            _ => Err(Fault::Memory),
        }
    }

    fn take_turn(&mut self, Turn { place, of }: Turn) {
        self.scratch.set(Routine::TURN, place as u64);
        self.scratch.set(Routine::TURN + 1, of as u64);
    }

    /// Has a pass add to a fresh partial result.
    pub fn begin_block(&mut self, pass: &Pass, frame: &Memory) {
        let partial = &mut self.partial;
        partial.clear();
        for reduction in &pass.reductions {
            let identity = reduction.combine.identity(reduction.is_int);
            partial.resize(partial.len() + reduction.length(frame), identity);
        }
        let mut address = partial.as_mut_ptr();
        for reduction in &pass.reductions {
            self.scratch.set(reduction.partial, address as u64);
            address = address.wrapping_add(reduction.length(frame));
        }
    }
}

/// Leaves the results of a share of the blocks in each lane's tree. Several lanes take turns at each
/// tile, so that it comes from memory once. A pass adds up tile by tile anyway, so no bit changes.
///
/// # Safety
/// As for `Device::call`, and no other device has any of these blocks.
pub unsafe fn run_blocks(
    lanes: &mut [ChainDevice],
    pass: &Pass,
    kernels: Kernels,
    share: Share,
) -> Result<(), Fault> {
    let blocks = pass.blocks(lanes[0].1);
    let of = lanes.len();
    let step = if of == 1 { blocks.size } else { TILE };
    for (place, (device, _)) in lanes.iter_mut().enumerate() {
        device.tree.clear();
        device.take_turn(Turn { place, of });
    }
    for block in blocks.share(share.place, share.of) {
        let rows = blocks.rows_of(block..block + 1);
        lanes.iter_mut().for_each(|(device, frame)| device.begin_block(pass, frame));
        for first in rows.clone().step_by(step) {
            for (device, frame) in &mut *lanes {
                // SAFETY: the caller's promise; each partial is as long as its total.
                unsafe { device.call(pass.entry, frame, first..rows.end.min(first + step)) }?;
            }
        }
        for (device, frame) in &mut *lanes {
            let partial = std::mem::replace(&mut device.partial, device.tree.spare());
            device.tree.push(block..block + 1, partial, |into, from| {
                pass.combine(frame, kernels, into, from)
            });
        }
    }
    Ok(())
}
