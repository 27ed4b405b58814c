//! One caller's use of a loaded module: its scratch memory, and the position that it reads.

use forge_compiler::compile::{Import, Module, Results};
use forge_compiler::ir::{Input, Node};
use forge_inference::density::Fault;
use forge_runtime::execute::{Instance, Peers, Shares, Slot, ThreadPool, run_together};

use super::BoundModel;
use crate::environment::LoadedModule;

pub struct Invocation<'a> {
    pub instance: Instance<'a>,
    /// The instance points into it, so it is never reallocated.
    position: Vec<f64>,
    dimension: usize,
    results: &'a Results,
    seed: Option<Slot>,
    peers: Option<&'a Peers>,
}

/// Runs the passes on `local` devices, and shares them with any peers.
///
/// # Safety
/// As for `run_together`.
#[inline]
pub unsafe fn run(
    instances: &mut [&mut Instance],
    local: &mut impl Shares,
    peers: Option<&Peers>,
) -> Result<(), Fault> {
    // SAFETY: the caller's promise.
    unsafe {
        match peers {
            None => run_together(instances, local),
            Some(peers) => peers.run(instances, local),
        }
    }
}

impl<'a> Invocation<'a> {
    pub fn new(loaded: &'a LoadedModule<'a>, bound: &BoundModel) -> Self {
        Self::with_further(loaded, bound, 0)
    }

    /// For a program that reads `further` numbers after the position.
    pub fn with_further(loaded: &'a LoadedModule<'a>, bound: &BoundModel, further: usize) -> Self {
        let Module { graph, main, results, .. } = loaded.module;
        let position = bound.blank_position(further);
        let is_seed = |id| matches!(graph[id], Node::Input { input: Input::Seed, .. });
        let seed = main.imports.iter().find(|one| matches!(one.0, Import::Node(id) if is_seed(id)));
        let (instance, seed) = (loaded.instance(&position), seed.map(|import| import.1));
        Self {
            instance,
            position,
            dimension: bound.dimension,
            results,
            seed,
            peers: loaded.env.peers,
        }
    }

    pub fn move_to(&mut self, position: &[f64]) {
        self.position[..self.dimension].copy_from_slice(position);
    }

    pub fn set_further(&mut self, numbers: &[f64]) {
        self.position[self.dimension..][..numbers.len()].copy_from_slice(numbers);
    }

    fn run(&mut self, position: &[f64], pool: &mut ThreadPool) -> Result<(), Fault> {
        self.move_to(position);
        // SAFETY: `new` set every import, and what they point to lives as long as `self`.
        unsafe { run(&mut [&mut self.instance], pool, self.peers) }
    }

    fn real(&self, slot: Slot) -> f64 {
        f64::from_bits(self.instance.frame.get(slot))
    }

    fn require_no_failures(&self, check_failures: Slot) -> Result<(), Fault> {
        if self.real(check_failures) == 0.0 { Ok(()) } else { Err(Fault::Check) }
    }

    /// # Safety
    /// The program has run, and left an array of `into.len()` words in the slot.
    unsafe fn copy(&self, slot: Slot, into: &mut [u64]) {
        let start = self.instance.frame.get(slot) as *const u64;
        // SAFETY: the caller's promise.
        into.copy_from_slice(unsafe { std::slice::from_raw_parts(start, into.len()) });
    }

    /// The log density, and whether a fast path that gave it can be trusted.
    ///
    /// # Safety
    /// The program has run.
    pub unsafe fn result(&self, gradient: &mut [f64]) -> Result<(f64, bool), Fault> {
        let Results::Gradient(results) = self.results else { return Err(Fault::Compiler) };
        self.require_no_failures(results.check_failures)?;
        let words = bytemuck::cast_slice_mut(&mut gradient[..self.dimension]);
        // SAFETY: its gradient is as long as the position.
        unsafe { self.copy(results.gradient, words) };
        let density = Some(self.real(results.log_density))
            .filter(|density| !density.is_nan())
            .unwrap_or(f64::NEG_INFINITY);
        let has_nan = || gradient.iter().fold(false, |found, x| found | x.is_nan());
        let is_sure = density == f64::NEG_INFINITY || (density.is_finite() && !has_nan());
        Ok((density, is_sure && self.real(results.guard_failures) == 0.0))
    }

    /// Runs a gradient program, and gives its `result`.
    pub fn gradient(
        &mut self,
        position: &[f64],
        pool: &mut ThreadPool,
        gradient: &mut [f64],
    ) -> Result<(f64, bool), Fault> {
        self.run(position, pool)?;
        // SAFETY: it has just run.
        unsafe { self.result(gradient) }
    }

    /// Runs a program that gives values. `key` seeds any random numbers in it.
    ///
    /// # Safety
    /// Its values are arrays of these `lengths`, or scalars where there is none.
    pub unsafe fn record(
        &mut self,
        position: &[f64],
        key: u64,
        pool: &mut ThreadPool,
        lengths: impl Iterator<Item = Option<usize>>,
        mut row: &mut [u64],
    ) -> Result<(), Fault> {
        let Results::Values(results) = self.results else { return Err(Fault::Compiler) };
        if let Some(slot) = self.seed {
            self.instance.frame.set(slot, key);
        }
        self.run(position, pool)?;
        self.require_no_failures(results.check_failures)?;
        for (&slot, length) in results.values.iter().zip(lengths) {
            let share;
            (share, row) = row.split_at_mut(length.unwrap_or(1));
            if length.is_none() {
                share[0] = self.instance.frame.get(slot);
            } else {
                // SAFETY: the caller's promise.
                unsafe { self.copy(slot, share) };
            }
        }
        Ok(())
    }
}
