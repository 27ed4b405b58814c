//! A compiled model joined to its data: what samplers and `forge eval` work with.

mod accelerated;
mod agreement;
mod ansatz;
mod batches;
mod bound;
mod derived;
mod evaluator;
mod explain;
mod fermions;
mod files;
mod holdings;
mod joined;
mod limits;
mod loaded;
mod meaning;
mod reference;
mod roughness;
mod tables;
mod together;

use std::path::PathBuf;
use std::sync::OnceLock;

use accelerated::Acceleration;
pub use accelerated::GpuError;
pub use ansatz::Ansatz;
pub use derived::{Derived, Deriver};
pub use files::Files;
use forge_compiler::compile::{Compiled, Module};
use forge_front::diagnostic::Diagnostic;
use forge_front::model::Model;
use forge_inference::density::{Density, Evaluator, Fault, Variable};
use forge_runtime::cuda::Gpu;
use forge_runtime::execute::Peers;
use forge_runtime::kernels::Kernels;
pub use joined::Joined;
pub use limits::{declared_sizes, demand_memory};
use loaded::Loaded;
pub use reference::Reference;
use tables::Outcome;
pub use tables::{Obstacle, Regrouping};

use crate::data::{self, Dataset, Missing};
use crate::mesh::Cost;

pub fn load_data(
    model: &Model,
    files: &[PathBuf],
    missing: Missing,
    kernels: Kernels,
) -> Result<Dataset, Vec<Diagnostic>> {
    data::load(model, files, missing, &mut declared_sizes(model, kernels))
}

pub struct Posterior<'a> {
    pub joined: Joined<'a>,
    /// Absent if the data fails the fast path's guards.
    fast_path: Option<Loaded<'a>>,
    rows: Outcome,
    fallback: OnceLock<Result<Loaded<'a>, Fault>>,
    record: Option<Loaded<'a>>,
    /// How many devices share the rows in each evaluator, and how many threads they run on.
    pool: (usize, usize),
    /// How many chains each evaluator takes through the rows together.
    lanes: usize,
    acceleration: Option<Acceleration>,
}

impl<'a> Posterior<'a> {
    /// Checks the data, and computes all that depends on it alone.
    pub fn new(
        model: &'a Model,
        compiled: &'a Compiled,
        dataset: &'a Dataset,
        kernels: Kernels,
    ) -> Result<Self, Diagnostic> {
        Self::of(Reference::new(model, dataset, kernels), compiled)
    }

    /// Like `new`, with any peers that the reference has.
    pub fn of(reference: Reference<'a>, compiled: &'a Compiled) -> Result<Self, Diagnostic> {
        let mut posterior = Self::with_no_gradient(Joined::new(reference, compiled)?)?;
        posterior.load_for_cpu()?;
        Ok(posterior)
    }

    /// Prepares the gradient for the CPU, in place of any for GPUs.
    fn load_for_cpu(&mut self) -> Result<(), Diagnostic> {
        let Joined { reference, compiled, .. } = self.joined;
        (self.fast_path, self.rows, self.fallback) = (None, Outcome::default(), OnceLock::new());
        if compiled.options.optimise {
            let (loaded, rows) = tables::load_fast_path(compiled, reference)?;
            if loaded.guard_failures().count() == 0 {
                (self.fast_path, self.rows) = (Some(loaded), rows);
            } else {
                self.rows.obstacles.push(Obstacle::Unusual);
            }
        }
        if self.fast_path.is_none() {
            self.fallback().map_err(|fault| self.explain_fault(fault, &[], None))?;
        }
        Ok(())
    }

    /// Like `of`, for one that will be accelerated: its data is not first prepared for the CPU.
    pub fn for_gpus(reference: Reference<'a>, compiled: &'a Compiled) -> Result<Self, Diagnostic> {
        let mut posterior = Self::with_no_gradient(Joined::new(reference, compiled)?)?;
        posterior.load_for_gpus(compiled.options.optimise)?;
        Ok(posterior)
    }

    fn with_no_gradient(joined: Joined<'a>) -> Result<Self, Diagnostic> {
        let Joined { reference, compiled, .. } = joined;
        let record = compiled.record.as_ref().map(|module| Loaded::new(module, reference));
        Ok(Self {
            joined,
            fast_path: None,
            rows: Outcome::default(),
            fallback: OnceLock::new(),
            record: record.transpose().map_err(explain::failed_load)?,
            pool: (1, 1),
            lanes: 1,
            acceleration: None,
        })
    }

    /// Replaces the gradient by one with kernels. GPUs take the rows as they are.
    fn load_for_gpus(&mut self, tries_fast_path: bool) -> Result<(), Diagnostic> {
        let Joined { reference, compiled, .. } = self.joined;
        let load = |is_fast_path| {
            let module = compiled.for_gpus(reference.model, is_fast_path).map_err(explain::bug)?;
            Loaded::new(module, reference).map_err(explain::failed_load)
        };
        (self.fast_path, self.rows, self.fallback) = (None, Outcome::default(), OnceLock::new());
        let fast_path = tries_fast_path.then(|| load(true)).transpose()?;
        self.fast_path = fast_path.filter(|loaded| loaded.guard_failures().count() == 0);
        if self.fast_path.is_none() {
            self.fallback = Ok(load(false)?).into();
        }
        Ok(())
    }

    fn fallback(&self) -> Result<&Loaded<'a>, Fault> {
        let load = || {
            let module = self
                .joined
                .compiled
                .fallback(self.joined.reference.model)
                .map_err(|_| Fault::Compiler)?;
            Loaded::new(module, self.joined.reference)
        };
        self.fallback.get_or_init(load).as_ref().map_err(|fault| *fault)
    }

    pub fn parameters(&self) -> &[Variable] {
        self.joined.parameters()
    }

    /// Uses the fallback everywhere, so that it can be tested.
    pub fn use_fallback(&mut self) {
        (self.fast_path, self.rows, self.acceleration) = (None, Outcome::default(), None);
        // Any fault is met again at the first gradient.
        let _ = self.fallback();
    }

    pub fn peers(&self) -> Option<&'a Peers> {
        self.joined.reference.peers
    }

    /// The gradient that is tried first.
    fn usual(&self) -> &Loaded<'a> {
        let loaded = self.fast_path.as_ref().or_else(|| self.fallback.get()?.as_ref().ok());
        loaded.expect("the model was compiled to be evaluated")
    }

    /// The program that gives the gradient, as the data has chosen it.
    pub fn module(&self) -> &'a Module {
        self.usual().module
    }

    /// What that program's tables make of the rows.
    pub fn regroupings(&self) -> &[Regrouping] {
        &self.rows.regroupings
    }

    /// Why any rows are neither merged nor collapsed.
    pub fn obstacles(&self) -> &[Obstacle] {
        &self.rows.obstacles
    }

    /// What a gradient takes.
    pub fn cost(&self) -> Cost {
        self.usual().reference.cost(self.module())
    }

    /// What it would take with another module, on the rows as they are.
    pub fn cost_with(&self, module: &Module) -> Cost {
        self.joined.reference.cost(module)
    }

    /// Has each evaluator share the rows among `devices` devices, which run on `threads` threads.
    pub fn shard(&mut self, devices: usize, threads: usize) {
        self.pool = (devices, threads);
    }

    /// Whether the data lets the fast path be used.
    pub fn has_fast_path(&self) -> bool {
        self.fast_path.is_some()
    }

    /// Moves the passes over the rows to GPUs. Each group of them shares out the rows and serves one
    /// evaluator; together they run `chains` chains.
    pub fn accelerate(
        &mut self,
        groups: Vec<Vec<Box<dyn Gpu>>>,
        chains: usize,
    ) -> Result<(), GpuError> {
        if self.module().kernels.is_none() {
            self.load_for_gpus(self.has_fast_path())?;
        }
        self.acceleration = Some(Acceleration::new(self.usual(), groups, chains)?);
        Ok(())
    }

    /// Undoes `accelerate`, whether or not that succeeded.
    pub fn leave_gpus(&mut self) -> Result<(), Diagnostic> {
        self.acceleration = None;
        self.load_for_cpu()
    }
}

impl Density for Posterior<'_> {
    fn dimension(&self) -> usize {
        self.joined.dimension
    }

    fn variables(&self) -> &[Variable] {
        &self.joined.variables
    }

    fn evaluator(&self) -> Box<dyn Evaluator + '_> {
        match (&self.acceleration, self.peers()) {
            (None, None) if self.lanes == 1 => Box::new(evaluator::Native::new(self)),
            _ => Box::new(together::Together::new(self)),
        }
    }
}
