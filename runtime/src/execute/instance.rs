//! Evaluating a program: for one chain, or for several in lockstep, so that they can share each pass.

use std::ops::Range;

use super::blocks::Tree;
use super::device::{self, ChainDevice, Device};
use super::{Fault, Memory, Pass, Program, Share, Shares, Step, ThreadPool};
use crate::kernels::Kernels;

/// A program with the memory to evaluate it at one position at a time.
pub struct Instance<'p> {
    pub(crate) program: &'p Program,
    pub frame: Memory,
    kernels: Kernels,
    /// The first also does the serial steps.
    devices: Vec<Device>,
    /// Where the devices' results meet.
    total: Tree,
    /// The solves that have failed in this process's rows since it last sent results to its peers.
    pub(super) unsent_failures: u64,
}

/// Whatever runs the passes over the rows.
pub trait Passes {
    /// # Safety
    /// As for `run_together`, with the steps before this pass done. There is at least one instance.
    unsafe fn run(&mut self, pass: &Pass, instances: &mut [&mut Instance]) -> Result<(), Fault>;
}

/// Runs instances of one program. They may be left in another order.
///
/// # Safety
/// The program's entries are live code that keeps to its slots, and each slot that it imports
/// holds a value, or the address of an array, of the shape that it was compiled for.
pub unsafe fn run_together(
    instances: &mut [&mut Instance],
    passes: &mut impl Passes,
) -> Result<(), Fault> {
    let Some(program) = instances.first().map(|instance| instance.program) else { return Ok(()) };
    // SAFETY: the caller's promise.
    unsafe { run_steps(&program.steps, instances, passes) }
}

/// # Safety
/// As for `run_together`, with the steps before these done.
unsafe fn run_steps(
    steps: &[Step],
    instances: &mut [&mut Instance],
    passes: &mut impl Passes,
) -> Result<(), Fault> {
    if instances.is_empty() {
        return Ok(());
    }
    for step in steps {
        // SAFETY: the caller's promise, with the steps taken in their order.
        unsafe {
            match *step {
                Step::Serial(entry) => {
                    for one in &mut *instances {
                        one.devices[0].call(entry, &one.frame, 0..0)?;
                    }
                }
                Step::Pass(ref pass) => passes.run(pass, instances)?,
                Step::When { condition, ref steps } => {
                    run_steps(steps, those(instances, |frame| frame.get(condition) != 0), passes)?;
                }
                Step::Repeat { counter, extent, backward, ref steps } => {
                    let longest = instances.iter().map(|one| one.frame.get(extent)).max();
                    for index in 0..longest.unwrap_or(0) {
                        let going = those(instances, |frame| index < frame.get(extent));
                        for Instance { frame, .. } in going.iter_mut().map(|one| &mut **one) {
                            let last = frame.get(extent) - 1;
                            frame.set(counter, if backward { last - index } else { index });
                        }
                        run_steps(steps, going, passes)?;
                    }
                }
            }
        }
    }
    Ok(())
}

/// Moves the instances that pass a test to the front, and gives those.
fn those<'s, 'i, 'p>(
    instances: &'s mut [&'i mut Instance<'p>],
    test: impl Fn(&Memory) -> bool,
) -> &'s mut [&'i mut Instance<'p>] {
    let mut count = 0;
    for place in 0..instances.len() {
        if test(&instances[place].frame) {
            instances.swap(count, place);
            count += 1;
        }
    }
    &mut instances[..count]
}

impl<'p> Instance<'p> {
    pub fn new(program: &'p Program, kernels: Kernels) -> Self {
        let (frame, devices) = (Memory::new(&program.frame), vec![Device::new(program, kernels)]);
        Self { program, frame, kernels, devices, total: Tree::default(), unsent_failures: 0 }
    }

    /// # Safety
    /// As for `run_together`.
    pub unsafe fn run(&mut self, pool: &mut ThreadPool) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe { run_together(&mut [self], pool) }
    }

    pub fn failed_solves(&self) -> u64 {
        self.devices.iter().map(|device| device.state.failed_solves).sum()
    }

    /// Takes on solves that failed in other processes' rows.
    pub(super) fn count_failed_solves(&mut self, failed: u64) {
        self.devices[0].state.failed_solves += failed;
    }

    /// Runs a pass on some rows for what they fill, and drops what they add up to.
    ///
    /// # Safety
    /// As for `Passes::run`, and the rows start a tile and have not been run.
    pub(super) unsafe fn fill_rows(
        &mut self,
        pass: &Pass,
        rows: Range<usize>,
    ) -> Result<(), Fault> {
        if rows.is_empty() {
            return Ok(());
        }
        self.devices[0].begin_block(pass, &self.frame);
        // SAFETY: the caller's promise; each partial is as long as its total.
        unsafe { self.devices[0].call(pass.entry, &self.frame, rows) }
    }

    /// Appends the result of each of the `Blocks::nodes` of a run of blocks, given those of its parts.
    pub fn merge_results<'r>(
        &mut self,
        pass: &Pass,
        results: impl Iterator<Item = (Range<usize>, &'r [u64])>,
        merged: &mut Vec<u64>,
    ) {
        self.total.merge(results, |into, from| pass.combine(&self.frame, self.kernels, into, from));
        self.total.results().for_each(|(_, partial)| merged.extend(partial));
    }

    /// Adds to a pass's totals the results of all of its blocks, given in order as runs of them.
    ///
    /// # Safety
    /// As for `Passes::run`.
    pub unsafe fn add_results<'r>(
        &mut self,
        pass: &Pass,
        results: impl Iterator<Item = (Range<usize>, &'r [u64])>,
    ) {
        let (frame, kernels) = (&self.frame, self.kernels);
        let add = |into: &mut [u64], from: &[u64]| pass.combine(frame, kernels, into, from);
        let Some(mut sum) = self.total.total(results, add) else { return };
        for reduction in &pass.reductions {
            let share;
            (share, sum) = sum.split_at(reduction.length(frame));
            // SAFETY: the total has that many words, and nothing else refers to them now.
            let total =
                unsafe { std::slice::from_raw_parts_mut(reduction.address(frame), share.len()) };
            reduction.combine.fold(reduction.is_int, kernels, total, share);
        }
    }

    /// Runs a pass that has one block, which adds straight to the totals.
    ///
    /// # Safety
    /// As for `Passes::run`.
    #[inline]
    unsafe fn run_whole(&mut self, pass: &Pass, rows: usize) -> Result<(), Fault> {
        let (device, frame) = (&mut self.devices[0], &self.frame);
        for reduction in &pass.reductions {
            device.scratch.set(reduction.partial, reduction.address(frame) as u64);
        }
        // SAFETY: the caller's promise.
        unsafe { device.call(pass.entry, frame, 0..rows) }
    }
}

/// Leaves the results of a share of the blocks with each instance's devices.
///
/// # Safety
/// As for `Passes::run`.
unsafe fn run_blocks(
    instances: &mut [&mut Instance],
    pass: &Pass,
    pool: &mut ThreadPool,
    share: Share,
) -> Result<(), Fault> {
    let (kernels, shards) = (instances[0].kernels, pool.devices);
    let run = |place, lanes: &mut [ChainDevice]| {
        let share = share.part(place, shards);
        // SAFETY: the caller's promise, and the shares do not overlap.
        lanes[0].0.result = unsafe { device::run_blocks(lanes, pass, kernels, share) };
    };
    for sharers in instances.chunks_mut(pool.lanes) {
        for one in &mut *sharers {
            one.devices.resize_with(shards, || Device::new(one.program, kernels));
        }
        if let [Instance { devices, frame, .. }] = sharers {
            pool.each(devices, |place, device| run(place, &mut [(device, frame)]));
        } else {
            let mut places: Vec<Vec<ChainDevice>> = (0..shards).map(|_| Vec::new()).collect();
            for Instance { devices, frame, .. } in sharers.iter_mut().map(|one| &mut **one) {
                places.iter_mut().zip(devices).for_each(|(lanes, one)| lanes.push((one, frame)));
            }
            pool.each(&mut places, |place, lanes| run(place, lanes));
        }
        sharers[0].devices.iter().try_for_each(|device| device.result)?;
    }
    Ok(())
}

impl Passes for ThreadPool {
    unsafe fn run(&mut self, pass: &Pass, instances: &mut [&mut Instance]) -> Result<(), Fault> {
        let blocks = pass.blocks(&instances[0].frame);
        // SAFETY: the caller's promise.
        unsafe {
            if blocks.is_single() {
                return instances.iter_mut().try_for_each(|one| one.run_whole(pass, blocks.rows));
            }
            run_blocks(instances, pass, self, Share::ALL)?;
            for instance in instances {
                let devices = std::mem::take(&mut instance.devices);
                instance.add_results(pass, devices.iter().flat_map(|device| device.tree.results()));
                instance.devices = devices;
            }
        }
        Ok(())
    }
}

impl Shares for ThreadPool {
    unsafe fn run_share(
        &mut self,
        pass: &Pass,
        instances: &mut [&mut Instance],
        share: Share,
        results: &mut Vec<u64>,
    ) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe { run_blocks(instances, pass, self, share) }?;
        for instance in instances {
            let devices = std::mem::take(&mut instance.devices);
            instance.merge_results(pass, devices.iter().flat_map(|d| d.tree.results()), results);
            instance.devices = devices;
        }
        Ok(())
    }
}
