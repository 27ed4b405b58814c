//! A compiled model joined to its data: what samplers and `forge eval` work with.

mod accelerated;
mod ansatz;
mod batches;
mod bound;
mod derived;
mod evaluator;
mod explain;
mod holdings;
mod limits;
mod loaded;
mod reference;
mod tables;
mod together;

use std::path::PathBuf;
use std::sync::OnceLock;

use forge_runtime::cuda::Gpu;
use forge_runtime::execute::Peers;
use forge_runtime::kernels::Kernels;
use forge_runtime::target::{Axis, Evaluator, Fault, Target, Variable};

use crate::compile::{Compiled, Module, Purpose};
use crate::data::{self, Dataset, Missing};
use crate::diagnostic::Diagnostic;
use crate::lower::Space;
use crate::mesh::Cost;
use crate::model::{Element, ExprId, Model, ParamId, Size};
use accelerated::Acceleration;
pub use ansatz::Ansatz;
pub use derived::{Derived, Deriver};
pub use holdings::Files;
pub use limits::demand_memory;
use loaded::Loaded;
pub use reference::Reference;
pub use tables::Regrouping;

pub fn load_data(
    model: &Model,
    files: &[PathBuf],
    missing: Missing,
    kernels: Kernels,
) -> Result<Dataset, Vec<Diagnostic>> {
    data::load(model, files, missing, &mut |dataset, size| {
        Reference::new(model, dataset, kernels).size(size)
    })
}

pub struct Posterior<'a> {
    reference: Reference<'a>,
    compiled: &'a Compiled,
    variables: Vec<Variable>,
    dimension: usize,
    /// Absent if the data is not ordinary.
    ordinary: Option<Loaded<'a>>,
    regroupings: Vec<Regrouping>,
    careful: OnceLock<Result<Loaded<'a>, Fault>>,
    record: Option<Loaded<'a>>,
    /// How many devices share the rows in each evaluator, and how many threads they run on.
    team: (usize, usize),
    /// How many chains each evaluator takes through the rows together.
    lanes: usize,
    acceleration: Option<Acceleration<'a>>,
    /// Values from `--init`, by parameter.
    starts: Vec<Option<Vec<f64>>>,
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
        let model = reference.model;
        limits::demand_modest_arrays(&reference)?;
        check_data(&reference, &compiled.checks)?;
        let mut posterior = Self {
            reference,
            compiled,
            variables: Vec::new(),
            dimension: 0,
            ordinary: None,
            regroupings: Vec::new(),
            careful: OnceLock::new(),
            record: None,
            team: (1, 1),
            lanes: 1,
            acceleration: None,
            starts: vec![None; model.params.len()],
        };
        posterior.measure();
        let record = compiled.record.as_ref().map(|module| Loaded::new(module, reference));
        posterior.record = record.transpose().map_err(explain::failed_load)?;
        let has_density = model.variational.is_none() && compiled.options.purpose != Purpose::Check;
        if has_density && compiled.options.optimise {
            let (loaded, regroupings) = tables::load_ordinary(compiled, reference)?;
            if loaded.objections().count() == 0 {
                (posterior.ordinary, posterior.regroupings) = (Some(loaded), regroupings);
            }
        }
        if posterior.ordinary.is_none() && has_density {
            posterior.careful().map_err(|fault| posterior.explain_fault(fault, &[], None))?;
        }
        Ok(posterior)
    }

    fn careful(&self) -> Result<&Loaded<'a>, Fault> {
        let load = || {
            let module =
                self.compiled.careful(self.reference.model).map_err(|_| Fault::Compiler)?;
            Loaded::new(module, self.reference)
        };
        self.careful.get_or_init(load).as_ref().map_err(|fault| *fault)
    }

    /// Finds the shape of each variable.
    fn measure(&mut self) {
        let model = self.reference.model;
        let params = model.params.iter().map(|param| (&param.name, param.value, true));
        let outputs = model.outputs.iter().map(|output| (&output.name, output.value, false));
        for (name, value, is_parameter) in params.chain(outputs) {
            let axes: Vec<Axis> = model[value].shape.iter().map(|size| self.axis(size)).collect();
            let is_int = model[value].element == Element::Int;
            self.variables.push(Variable { name: name.clone(), is_parameter, is_int, axes });
        }
        self.dimension = (0..model.params.len()).map(|param| self.coordinates_of(param)).sum();
    }

    fn coordinates_of(&self, param: usize) -> usize {
        let param = &self.reference.model.params[param];
        self.elements(if self.compiled.options.space() == Space::Declared {
            param.value
        } else {
            param.free
        })
    }

    /// The free coordinates of a parameter's start, if it has one, given those of the earlier ones.
    fn start_of(
        &self,
        index: usize,
        position: &[f64],
        seed: u64,
    ) -> Result<Option<Vec<f64>>, Fault> {
        let param = &self.reference.model.params[index];
        let value = match (&self.starts[index], param.start) {
            (Some(given), _) => given.clone(),
            (None, Some(start)) => {
                self.reference.at(position, seed).reals(Space::Unconstrained, start)?
            }
            (None, None) => return Ok(None),
        };
        let extended = [position, &value[..]].concat();
        self.reference
            .at(&extended, 0)
            .reals(Space::Given(ParamId(index)), param.unconstrained)
            .map(Some)
    }

    /// With `further` coordinates, and room past its end for clamped reads of an empty parameter.
    fn blank_position(&self, further: usize) -> Vec<f64> {
        let empty = self.parameters().iter().filter(|parameter| parameter.elements() == 0);
        let slack =
            empty.map(|parameter| parameter.axes.iter().map(|axis| axis.length.max(1)).product());
        vec![0.0; self.dimension + further + slack.max().unwrap_or(0) + 1]
    }

    fn elements(&self, id: ExprId) -> usize {
        self.reference.model[id].shape.iter().map(|size| self.reference.length(size)).product()
    }

    fn axis(&self, size: &Size) -> Axis {
        let (model, dataset) = (self.reference.model, self.reference.dataset);
        let labels = model
            .dimension_of(size)
            .and_then(|id| dataset.dimensions[id.0].as_ref()?.labels.clone());
        let name = size.as_atom().map(|_| model.describe_size(size));
        let name = name.filter(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'));
        Axis { name, length: self.reference.length(size), labels }
    }

    /// Uses the careful gradient everywhere, so that it can be tested and timed.
    pub fn be_careful(&mut self) {
        (self.ordinary, self.regroupings) = (None, Vec::new());
        // Any fault is met again at the first gradient.
        let _ = self.careful();
    }

    pub fn kernels(&self) -> Kernels {
        self.reference.kernels
    }

    pub fn peers(&self) -> Option<&'a Peers> {
        self.reference.peers
    }

    /// The gradient that is tried first.
    fn usual(&self) -> &Loaded<'a> {
        let loaded = self.ordinary.as_ref().or_else(|| self.careful.get()?.as_ref().ok());
        loaded.expect("the model was compiled to be evaluated")
    }

    /// The program that gives the gradient on the CPU, as the data has chosen it.
    pub fn module(&self) -> &'a Module {
        self.usual().module
    }

    /// What that program's tables make of the rows.
    pub fn regroupings(&self) -> &[Regrouping] {
        &self.regroupings
    }

    /// What a gradient takes.
    pub fn cost(&self) -> Cost {
        self.usual().reference.cost(self.module())
    }

    /// Has each evaluator share the rows among `devices` devices, which run on `threads` threads.
    pub fn shard(&mut self, devices: usize, threads: usize) {
        self.team = (devices, threads);
    }

    /// Whether the data lets the ordinary gradient be used.
    pub fn is_ordinary(&self) -> bool {
        self.ordinary.is_some()
    }

    /// Moves the passes over the rows to GPUs. Each group of them shares out the rows and serves one
    /// evaluator; together they run `chains` chains.
    pub fn accelerate(
        &mut self,
        groups: Vec<Vec<Box<dyn Gpu>>>,
        chains: usize,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let module = self.compiled.for_gpus(self.reference.model, self.is_ordinary())?;
        self.acceleration =
            Some(Acceleration::new(Loaded::new(module, self.reference)?, groups, chains)?);
        Ok(())
    }

    pub fn parameters(&self) -> &[Variable] {
        &self.variables[..self.reference.model.params.len()]
    }

    /// Gives starting values, by parameter, that take the place of the model's own.
    pub fn start_at(&mut self, values: Vec<Option<Vec<f64>>>) {
        self.starts = values;
    }
}

fn check_data(reference: &Reference, checks: &Module) -> Result<(), Diagnostic> {
    let failed: Vec<usize> = match Loaded::new(checks, *reference) {
        Ok(loaded) => loaded.objections().collect(),
        // Its peers have gone on, so this process cannot ask them for rows.
        Err(fault) if reference.dataset.is_shared_out() => return Err(explain::failed_load(fault)),
        // A failed check may be why memory ran out.
        Err(_) => {
            let can_fail =
                |&check: &usize| checks.graph.as_real(checks.objections[check]) != Some(0.0);
            let suspects = (0..checks.objections.len()).filter(can_fail);
            let error = explain::first_failure(reference, Space::Declared, suspects);
            return Err(error.unwrap_or_else(explain::out_of_memory));
        }
    };
    if failed.is_empty() {
        return Ok(());
    }
    let error = explain::first_failure(reference, Space::Declared, failed.into_iter());
    Err(error.unwrap_or_else(explain::unexplained))
}

impl Target for Posterior<'_> {
    fn dimension(&self) -> usize {
        self.dimension
    }

    fn variables(&self) -> &[Variable] {
        &self.variables
    }

    fn evaluator(&self) -> Box<dyn Evaluator + '_> {
        match (&self.acceleration, self.peers()) {
            (None, None) if self.lanes == 1 => Box::new(evaluator::Native::new(self)),
            _ => Box::new(together::Together::new(self)),
        }
    }
}
