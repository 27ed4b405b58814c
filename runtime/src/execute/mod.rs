//! Runs compiled programs. A program is a short list of steps, each a machine-code function:
//! serial ones, and passes over the rows, which run block by block and add up in a fixed tree.

mod blocks;
mod combine;
mod device;
mod memory;
mod routines;
mod team;
mod tiled;

pub use blocks::Blocks;
pub use combine::Combine;
pub use memory::{Layout, Memory};
pub use routines::Routine;
pub use team::Team;
pub use tiled::tiled;

use crate::kernels::Kernels;
use crate::target::Fault;
use blocks::Tree;
use device::Device;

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

pub struct Program {
    pub steps: Vec<Step>,
    /// What one evaluation keeps from step to step. Passes only read it, save for their own rows.
    pub frame: Layout,
    /// What each device needs for a pass. It starts with the addresses of the routines.
    pub scratch: Layout,
    pub tiles: Layout,
    pub solvers: usize,
}

pub enum Step {
    Serial(Entry),
    Pass(Pass),
    When { condition: Slot, steps: Vec<Step> },
    Repeat { counter: Slot, extent: Slot, backward: bool, steps: Vec<Step> },
}

pub struct Pass {
    pub entry: Entry,
    pub rows: Slot,
    /// How many words any pass along this axis reduces, at most.
    pub widest: Slot,
    pub reductions: Vec<Reduction>,
}

/// Something that all the rows of a pass add to.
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

/// A program with the memory to evaluate it at one position at a time.
pub struct Instance<'p> {
    program: &'p Program,
    pub frame: Memory,
    kernels: Kernels,
    /// The first also does the serial steps.
    devices: Vec<Device>,
    /// Where the devices' results meet.
    total: Tree,
}

impl<'p> Instance<'p> {
    pub fn new(program: &'p Program, kernels: Kernels) -> Self {
        let (frame, devices) = (Memory::new(&program.frame), vec![Device::new(program, kernels)]);
        Self { program, frame, kernels, devices, total: Tree::default() }
    }

    /// # Safety
    /// The program's entries are live code that keeps to its layouts, and each slot that it imports
    /// holds a value, or the address of an array, of the shape that it was compiled for.
    pub unsafe fn run(&mut self, team: &mut Team) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe { self.run_steps(&self.program.steps, team) }
    }

    pub fn failed_solves(&self) -> u64 {
        self.devices.iter().map(|device| device.helpers.failed_solves).sum()
    }

    /// # Safety
    /// As for `run`.
    unsafe fn run_steps(&mut self, steps: &[Step], team: &mut Team) -> Result<(), Fault> {
        for step in steps {
            // SAFETY: the caller's promise, with the steps taken in their order.
            unsafe {
                match *step {
                    Step::Serial(entry) => self.devices[0].call(entry, &self.frame, 0..0)?,
                    Step::Pass(ref pass) => self.run_pass(pass, team)?,
                    Step::When { condition, ref steps } if self.frame.get(condition) != 0 => {
                        self.run_steps(steps, team)?;
                    }
                    Step::When { .. } => {}
                    Step::Repeat { counter, extent, backward, ref steps } => {
                        let extent = self.frame.get(extent);
                        for index in 0..extent {
                            self.frame
                                .set(counter, if backward { extent - 1 - index } else { index });
                            self.run_steps(steps, team)?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for `run`, with the steps before this one done.
    unsafe fn run_pass(&mut self, pass: &Pass, team: &mut Team) -> Result<(), Fault> {
        let (frame, kernels, shards) = (&self.frame, self.kernels, team.devices());
        let blocks = Blocks::new(frame.get(pass.rows) as usize, frame.get(pass.widest) as usize);
        if blocks.is_single() {
            let device = &mut self.devices[0];
            for reduction in &pass.reductions {
                device.scratch.set(reduction.partial, reduction.address(frame) as u64);
            }
            // SAFETY: the caller's promise.
            return unsafe { device.call(pass.entry, frame, 0..blocks.rows) };
        }
        self.devices.resize_with(shards, || Device::new(self.program, kernels));
        team.each(&mut self.devices, |place, device| {
            // SAFETY: the caller's promise, and the shares do not overlap.
            device.outcome = unsafe {
                device.run_blocks(pass, frame, kernels, (blocks, blocks.share(place, shards)))
            };
        });
        let add = |into: &mut [u64], from: &[u64]| pass.combine(frame, kernels, into, from);
        self.total.clear();
        for device in &self.devices {
            device.outcome?;
            self.total.absorb(&device.tree, add);
        }
        let mut sum = self.total.finish(add);
        for reduction in &pass.reductions {
            let share;
            (share, sum) = sum.split_at(reduction.length(frame));
            // SAFETY: the total has that many words, and nothing else refers to them now.
            let total =
                unsafe { std::slice::from_raw_parts_mut(reduction.address(frame), share.len()) };
            reduction.combine.fold(reduction.is_int, kernels, total, share);
        }
        Ok(())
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
    /// Adds one partial result, which holds each reduction in turn, to another.
    fn combine(&self, frame: &Memory, kernels: Kernels, into: &mut [u64], from: &[u64]) {
        let mut start = 0;
        for reduction in &self.reductions {
            let share = start..start + reduction.length(frame);
            start = share.end;
            reduction.combine.fold(
                reduction.is_int,
                kernels,
                &mut into[share.clone()],
                &from[share],
            );
        }
    }
}
