//! A loaded program with a position of its own to read.

use forge_compiler::cpu::Import;
use forge_compiler::ir::{Input, Node};
use forge_inference::density::{Fault, Variable};
use forge_runtime::execute::{Instance, Peers, Shares, Slot, ThreadPool, run_together};

use super::{BoundModel, LoadedModule};

// The exports of a gradient program. Those of the record program follow the first.
const FAILURES: usize = 0;
const DENSITY: usize = 1;
const GRADIENT: usize = 2;
const GUARD_FAILURES: usize = 3;

pub struct Invocation<'a> {
    pub instance: Instance<'a>,
    /// It never moves.
    position: Vec<f64>,
    dimension: usize,
    exports: &'a [Slot],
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
        let (dimension, main) = (bound.dimension, &loaded.module.main);
        let position = bound.blank_position(0);
        let is_seed =
            |id| matches!(loaded.module.graph[id], Node::Input { input: Input::Seed, .. });
        let seed = main
            .imports
            .iter()
            .find(|(import, _)| matches!(*import, Import::Node(id) if is_seed(id)));
        Self {
            instance: loaded.instance(&position),
            position,
            dimension,
            exports: &main.exports,
            seed: seed.map(|import| import.1),
            peers: loaded.env.peers,
        }
    }

    pub fn move_to(&mut self, position: &[f64]) {
        self.position[..self.dimension].copy_from_slice(position);
    }

    fn run(&mut self, position: &[f64], pool: &mut ThreadPool) -> Result<(), Fault> {
        self.move_to(position);
        // SAFETY: `new` set every import, and what they point to lives as long as `self`.
        unsafe { run(&mut [&mut self.instance], pool, self.peers) }
    }

    fn word(&self, export: usize) -> u64 {
        self.instance.frame.get(self.exports[export])
    }

    fn real(&self, export: usize) -> f64 {
        f64::from_bits(self.word(export))
    }

    fn passed_checks(&self) -> Result<(), Fault> {
        if self.real(FAILURES) == 0.0 { Ok(()) } else { Err(Fault::Check) }
    }

    /// # Safety
    /// The program has run, and the export is an array of `into.len()` words.
    unsafe fn copy(&self, export: usize, into: &mut [u64]) {
        // SAFETY: the caller's promise.
        into.copy_from_slice(unsafe {
            std::slice::from_raw_parts(self.word(export) as *const u64, into.len())
        });
    }

    /// The log density, and whether a fast path that gave it can be trusted.
    ///
    /// # Safety
    /// This is a gradient program, and has run.
    pub unsafe fn result(&self, gradient: &mut [f64]) -> Result<(f64, bool), Fault> {
        self.passed_checks()?;
        // SAFETY: its gradient is as long as the position.
        unsafe { self.copy(GRADIENT, bytemuck::cast_slice_mut(&mut gradient[..self.dimension])) };
        let density = Some(self.real(DENSITY))
            .filter(|density| !density.is_nan())
            .unwrap_or(f64::NEG_INFINITY);
        let has_nan = || gradient.iter().fold(false, |found, x| found | x.is_nan());
        let is_sure = density == f64::NEG_INFINITY || (density.is_finite() && !has_nan());
        Ok((density, is_sure && self.real(GUARD_FAILURES) == 0.0))
    }

    /// Runs a gradient program, and gives its `result`.
    ///
    /// # Safety
    /// This is one.
    pub unsafe fn gradient(
        &mut self,
        position: &[f64],
        pool: &mut ThreadPool,
        gradient: &mut [f64],
    ) -> Result<(f64, bool), Fault> {
        self.run(position, pool)?;
        // SAFETY: the caller's promise, and it has just run.
        unsafe { self.result(gradient) }
    }

    /// Runs a program that gives variables.
    ///
    /// # Safety
    /// Its exports after the first have the shapes of `variables`.
    pub unsafe fn record(
        &mut self,
        (position, key): (&[f64], u64),
        pool: &mut ThreadPool,
        variables: &[Variable],
        mut row: &mut [u64],
    ) -> Result<(), Fault> {
        if let Some(slot) = self.seed {
            self.instance.frame.set(slot, key);
        }
        self.run(position, pool)?;
        self.passed_checks()?;
        for (export, variable) in (FAILURES + 1..).zip(variables) {
            let share;
            (share, row) = row.split_at_mut(variable.elements());
            if variable.axes.is_empty() {
                share[0] = self.word(export);
            } else {
                // SAFETY: the caller's promise.
                unsafe { self.copy(export, share) };
            }
        }
        Ok(())
    }
}
