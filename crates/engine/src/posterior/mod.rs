//! The density of a Bayesian model given its data, as samplers see it.

mod accelerated;
mod evaluator;
mod faults;
mod gpu_check;
mod guides;
mod lockstep;
mod meaning;
mod regrouping;
mod waivers;

use std::sync::OnceLock;

use accelerated::Acceleration;
use forge_compiler::compile::{Compiled, Module, Waivers};
use forge_compiler::ir::Origin;
use forge_compiler::lengths::Lengths;
use forge_front::diagnostic::Diagnostic;
use forge_front::model::DataId;
use forge_front::shard;
use forge_inference::density::{Density, Evaluator, Fault, Variable};
use forge_runtime::cluster::OwnedRange;
use forge_runtime::cuda::Gpu;
use forge_runtime::execute::Peers;
use forge_runtime::random::mix;
use regrouping::RegroupingReport;
pub(crate) use regrouping::lengths as chosen_lengths;
pub use regrouping::{Obstacle, Regrouping};
pub(crate) use waivers::waive_failed_guards;

use crate::bind::BoundModel;
use crate::diagnose;
use crate::environment::{Environment, LoadedModule};
use crate::gpu_check::GpuError;
use crate::mesh::Cost;

pub struct Posterior<'a> {
    pub bound: BoundModel<'a>,
    /// Absent without optimisation, or on GPUs if the data fails its guards.
    fast_path: Option<LoadedModule<'a>>,
    waivers: Waivers,
    unusual: Vec<Origin>,
    rows: RegroupingReport,
    fallback: OnceLock<Result<LoadedModule<'a>, Fault>>,
    record: Option<LoadedModule<'a>>,
    guides: guides::Guides<'a>,
    /// How many devices share the rows in each evaluator, and how many threads they run on.
    devices: usize,
    threads: usize,
    /// How many chains each evaluator takes through the rows together.
    lanes: usize,
    acceleration: Option<Acceleration>,
}

impl<'a> Posterior<'a> {
    /// Checks the data, and computes all that depends on it alone.
    pub fn new(env: Environment<'a>, compiled: &'a Compiled) -> Result<Self, Diagnostic> {
        let mut posterior = Self::with_no_gradient(BoundModel::new(env, compiled)?)?;
        posterior.load_for_cpu()?;
        Ok(posterior)
    }

    /// Prepares the gradient for the CPU, in place of any for GPUs.
    fn load_for_cpu(&mut self) -> Result<(), Diagnostic> {
        (self.fast_path, self.rows, self.fallback) =
            (None, RegroupingReport::default(), OnceLock::new());
        if self.bound.compiled.options.optimise {
            let waivers::FastPath { loaded, rows, waivers, unusual } = waivers::load(&self.bound)?;
            (self.fast_path, self.rows, self.waivers) = (Some(loaded), rows, waivers);
            self.unusual = unusual;
        } else {
            self.fallback().map_err(|fault| self.explain_fault(fault, &[], None))?;
        }
        Ok(())
    }

    /// Like `new`, for one that will be accelerated: its data is not first prepared for the CPU.
    pub fn for_gpus(env: Environment<'a>, compiled: &'a Compiled) -> Result<Self, Diagnostic> {
        let mut posterior = Self::with_no_gradient(BoundModel::new(env, compiled)?)?;
        posterior.load_for_gpus(compiled.options.optimise)?;
        Ok(posterior)
    }

    fn with_no_gradient(bound: BoundModel<'a>) -> Result<Self, Diagnostic> {
        let BoundModel { env, compiled, .. } = bound;
        let record = compiled.record.as_ref().map(|module| LoadedModule::new(module, env));
        Ok(Self {
            bound,
            fast_path: None,
            waivers: Waivers::default(),
            unusual: Vec::new(),
            rows: RegroupingReport::default(),
            fallback: OnceLock::new(),
            record: record.transpose().map_err(diagnose::failed_load)?,
            guides: guides::Guides::default(),
            devices: 1,
            threads: 1,
            lanes: 1,
            acceleration: None,
        })
    }

    /// Replaces the gradient by one with kernels. GPUs take the rows as they are.
    fn load_for_gpus(&mut self, tries_fast_path: bool) -> Result<(), Diagnostic> {
        let BoundModel { env, compiled, .. } = self.bound;
        let load = |is_fast_path| {
            let module = compiled.for_gpus(env.model, is_fast_path).map_err(diagnose::bug)?;
            LoadedModule::new(module, env).map_err(diagnose::failed_load)
        };
        (self.fast_path, self.rows, self.fallback) =
            (None, RegroupingReport::default(), OnceLock::new());
        (self.waivers, self.unusual) = Default::default();
        let fast_path = tries_fast_path.then(|| load(true)).transpose()?;
        self.fast_path = fast_path.filter(|loaded| loaded.guard_failures().count() == 0);
        if self.fast_path.is_none() {
            self.fallback = Ok(load(false)?).into();
        }
        Ok(())
    }

    fn fallback(&self) -> Result<&LoadedModule<'a>, Fault> {
        let load = || {
            let module =
                self.bound.compiled.fallback(self.bound.env.model).map_err(|_| Fault::Compiler)?;
            LoadedModule::new(module, self.bound.env)
        };
        self.fallback.get_or_init(load).as_ref().map_err(|fault| *fault)
    }

    pub fn parameters(&self) -> &[Variable] {
        self.bound.parameters()
    }

    /// Uses the fallback everywhere, so that it can be tested.
    pub fn use_fallback(&mut self) {
        (self.fast_path, self.rows, self.acceleration) = (None, RegroupingReport::default(), None);
        // Any fault is met again at the first gradient.
        let _ = self.fallback();
    }

    pub fn peers(&self) -> Option<&'a Peers> {
        self.bound.env.peers
    }

    /// The gradient that is tried first.
    fn usual(&self) -> &LoadedModule<'a> {
        let loaded = self.fast_path.as_ref().or_else(|| self.fallback.get()?.as_ref().ok());
        loaded.expect("the model was compiled to be evaluated")
    }

    /// The program that gives the gradient, as the data has chosen it.
    pub fn module(&self) -> &'a Module {
        self.usual().module
    }

    /// What that program takes the lengths of its short loops to be.
    pub fn lengths(&self) -> Lengths {
        self.rows.lengths
    }

    /// What that program runs in, with the lengths of its tables.
    pub(crate) fn environment(&self) -> Environment<'a> {
        self.usual().env
    }

    /// What that program's tables make of the rows.
    pub fn regroupings(&self) -> &[Regrouping] {
        &self.rows.regroupings
    }

    /// Why any rows are neither merged nor reduced.
    pub fn obstacles(&self) -> &[Obstacle] {
        &self.rows.obstacles
    }

    /// What a gradient takes.
    pub fn cost(&self) -> Cost {
        self.usual().env.cost(self.module())
    }

    /// What it would take with another module, on the rows as they are.
    pub fn cost_with(&self, module: &Module) -> Cost {
        self.bound.env.cost(module)
    }

    /// Has each evaluator share the rows among `devices` devices, which run on `threads` threads.
    pub fn shard(&mut self, devices: usize, threads: usize) {
        (self.devices, self.threads) = (devices, threads);
    }

    /// What the data keeps the fast path from assuming.
    pub fn waivers(&self) -> &Waivers {
        &self.waivers
    }

    /// Where the data fails a guard of the model as it is written.
    pub fn unusual_data(&self) -> &[Origin] {
        &self.unusual
    }

    /// They take the lengths as written and have no waivers, so the data must pass every guard.
    pub fn gpus_take_fast_path(&self) -> bool {
        self.fast_path.is_some() && self.unusual.is_empty()
    }

    /// Moves the passes over the rows to GPUs. Each group of them shares out the rows and serves one
    /// evaluator; together they run `chains` chains.
    pub fn accelerate(
        &mut self,
        groups: Vec<Vec<Box<dyn Gpu>>>,
        chains: usize,
    ) -> Result<(), GpuError> {
        if self.module().kernels.is_none() {
            self.load_for_gpus(self.gpus_take_fast_path())?;
        }
        self.acceleration = Some(Acceleration::new(self.usual(), groups, chains)?);
        Ok(())
    }

    /// For each row axis, the rows that this process owns, with a checksum of their data.
    pub fn owned_ranges(&self) -> Vec<OwnedRange> {
        let Environment { model, dataset, .. } = self.bound.env;
        let axes = shard::row_axes(model).into_iter().zip(self.cost().axes);
        let ranges = axes.map(|(size, axis)| {
            let (length, rows) = (axis.blocks.rows, axis.blocks.rows_in(self.bound.env.share()));
            let along =
                (0..model.data.len()).filter(|&at| model.data[at].shape.first() == Some(&size));
            let terms = along.flat_map(|at| {
                let (width, (first, words)) =
                    (dataset.width(DataId(at)), dataset.words(DataId(at)));
                let term =
                    move |offset: usize| mix(mix(at as u64, offset as u64), words[offset - first]);
                (rows.start * width..rows.end * width).map(term)
            });
            let checksum = terms.fold(0, u64::wrapping_add);
            OwnedRange { axis: model.describe_size(&size), length, rows, checksum }
        });
        ranges.collect()
    }

    /// Undoes `accelerate`, whether or not that succeeded.
    pub fn leave_gpus(&mut self) -> Result<(), Diagnostic> {
        self.acceleration = None;
        self.load_for_cpu()
    }
}

impl Density for Posterior<'_> {
    fn dimension(&self) -> usize {
        self.bound.dimension
    }

    fn variables(&self) -> &[Variable] {
        &self.bound.variables
    }

    fn evaluator(&self) -> Box<dyn Evaluator + '_> {
        match (&self.acceleration, self.peers()) {
            (None, None) if self.lanes == 1 => Box::new(evaluator::CpuEvaluator::new(self)),
            _ => Box::new(lockstep::LockstepEvaluator::new(self)),
        }
    }
}
