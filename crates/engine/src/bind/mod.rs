//! Binds data to compiled code: all that posteriors, wavefunctions and predictions have in common.

pub(crate) mod invocation;
mod limits;
mod shard_reader;

use forge_compiler::compile::{Compiled, Module};
use forge_compiler::lower::Space;
use forge_front::diagnostic::Diagnostic;
use forge_front::model::{Element, Model, Param, ParamId, Size};
use forge_inference::density::{Axis, Fault, Variable};
use forge_runtime::kernels::Kernels;
pub use limits::{declared_sizes, require_memory};
pub use shard_reader::ShardReader;

use crate::data::{self, DataSource, Dataset};
use crate::diagnose::{self, cannot_start, not_finite};
use crate::environment::{Environment, LoadedModule};

pub fn load_data(
    model: &Model,
    source: &DataSource,
    kernels: Kernels,
) -> Result<Dataset, Vec<Diagnostic>> {
    data::load(model, source, &[], &mut declared_sizes(model, kernels))
}

/// A compiled model with data that has passed its checks.
pub struct BoundModel<'a> {
    pub(crate) env: Environment<'a>,
    pub(crate) compiled: &'a Compiled,
    /// The parameters, then the outputs.
    pub(crate) variables: Vec<Variable>,
    pub(crate) dimension: usize,
    /// Starting values that were given, by parameter.
    starts: Vec<Option<Vec<f64>>>,
}

impl<'a> BoundModel<'a> {
    /// Checks the data.
    pub fn new(env: Environment<'a>, compiled: &'a Compiled) -> Result<Self, Diagnostic> {
        env.dataset.require_named_labels(env.model)?;
        limits::require_modest_arrays(&env)?;
        check_data(&env, &compiled.checks)?;
        let model = env.model;
        let starts = vec![None; model.params.len()];
        let mut bound = Self { env, compiled, variables: Vec::new(), dimension: 0, starts };
        let params = model.params.iter().map(|param| (&param.name, param.value, true));
        let outputs = model.outputs.iter().map(|output| (&output.name, output.value, false));
        for (name, value, is_parameter) in params.chain(outputs) {
            let axes = model[value].shape.iter().map(|size| bound.axis(size)).collect();
            let is_int = model[value].element == Element::Int;
            bound.variables.push(Variable { name: name.clone(), is_parameter, is_int, axes });
        }
        bound.dimension = (0..model.params.len()).map(|param| bound.coordinates_of(param)).sum();
        Ok(bound)
    }

    pub(crate) fn coordinates_of(&self, param: usize) -> usize {
        let (model, space) = (self.env.model, self.compiled.options.space());
        let Param { value, free, .. } = model.params[param];
        let array = &model[if space == Space::Declared { value } else { free }];
        array.shape.iter().map(|size| self.env.length(size)).product()
    }

    /// Writes each parameter's start over its coordinates, if it has one. They go in order, since its
    /// bounds and start may depend on those before it.
    pub(crate) fn apply_starts(&self, position: &mut [f64]) -> Result<(), Fault> {
        let mut first = 0;
        for param in 0..self.parameters().len() {
            if let Some(free) = self.start_of(param, position, 0)? {
                position[first..][..free.len()].copy_from_slice(&free);
            }
            first += self.coordinates_of(param);
        }
        Ok(())
    }

    /// The free coordinates of a parameter's start, if it has one, given those of the earlier ones.
    pub(crate) fn start_of(
        &self,
        index: usize,
        position: &[f64],
        seed: u64,
    ) -> Result<Option<Vec<f64>>, Fault> {
        let param = &self.env.model.params[index];
        let value = match (&self.starts[index], param.start) {
            (Some(given), _) => given.clone(),
            (None, Some(start)) => {
                self.env.at(position, seed).reals(Space::Unconstrained, start)?
            }
            (None, None) => return Ok(None),
        };
        let extended = [position, &value[..]].concat();
        self.env.at(&extended, 0).reals(Space::Given(ParamId(index)), param.unconstrained).map(Some)
    }

    /// With `further` coordinates, and room past its end for clamped reads of an empty parameter.
    pub(crate) fn blank_position(&self, further: usize) -> Vec<f64> {
        let empty = self.parameters().iter().filter(|parameter| parameter.elements() == 0);
        let slack =
            empty.map(|parameter| parameter.axes.iter().map(|axis| axis.length.max(1)).product());
        vec![0.0; self.dimension + further + slack.max().unwrap_or(0) + 1]
    }

    pub(crate) fn axis(&self, size: &Size) -> Axis {
        let (model, dataset) = (self.env.model, self.env.dataset);
        let labels = model.dimension_of(size).and_then(|id| dataset.labels(id)).cloned();
        let name = size.as_atom().map(|_| model.describe_size(size));
        let name = name.filter(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'));
        Axis { name, length: self.env.length(size), labels }
    }

    pub fn kernels(&self) -> Kernels {
        self.env.kernels
    }

    pub fn parameters(&self) -> &[Variable] {
        &self.variables[..self.env.model.params.len()]
    }

    /// Gives starting values, by parameter, that take the place of the model's own.
    pub fn start_at(&mut self, values: Vec<Option<Vec<f64>>>) {
        self.starts = values;
    }

    /// `Dataset::hash` of all the rows. Every peer must ask at once.
    pub fn data_hash(&self) -> [u8; 32] {
        let fetch = |data, offset| self.env.fetch(data, offset).expect("peers hold the rest");
        self.env.dataset.hash_with(fetch)
    }

    /// Why a start at `position` leaves some parameter without a value, if it does.
    pub(crate) fn explain_bounds(&self, position: &[f64]) -> Option<Diagnostic> {
        let (env, model) = (self.env.at(position, 0), self.env.model);
        let failure = |param: &Param, why| cannot_start(why).label(param.span, "declared here");
        if let Some(param @ Param { name, .. }) = self.param_where(position, not_finite) {
            let why = format!("the starting value of `{name}` is not inside its constraint");
            return Some(failure(param, why).help("start it strictly between its bounds"));
        }
        let is_broken = |id| env.reals(Space::Unconstrained, id).is_ok_and(|all| not_finite(&all));
        let has_no_value = |p: &&Param| [p.value].into_iter().chain(p.log_jacobian).any(is_broken);
        let param = model.params.iter().find(has_no_value)?;
        Some(failure(param, format!("the bounds of `{}` leave it no value", param.name)))
    }

    /// The first parameter whose share of `coordinates` passes a test.
    pub(crate) fn param_where(
        &self,
        mut coordinates: &[f64],
        test: impl Fn(&[f64]) -> bool,
    ) -> Option<&Param> {
        self.env.model.params.iter().enumerate().find_map(|(index, param)| {
            let share;
            (share, coordinates) = coordinates.split_at(self.coordinates_of(index));
            test(share).then_some(param)
        })
    }
}

fn check_data(env: &Environment, checks: &Module) -> Result<(), Diagnostic> {
    let failed: Vec<usize> = match LoadedModule::new(checks, *env) {
        Ok(loaded) => loaded.guard_failures().collect(),
        // Its peers have gone on, so this process cannot ask them for rows.
        Err(fault) if env.dataset.is_shared_out() => return Err(diagnose::failed_load(fault)),
        // A failed check may be why memory ran out.
        Err(_) => {
            let can_fail =
                |&check: &usize| checks.graph.as_real(checks.guard_failures[check]) != Some(0.0);
            let suspects = (0..checks.guard_failures.len()).filter(can_fail);
            let error = diagnose::first_failure(env, Space::Declared, suspects);
            return Err(error.unwrap_or_else(diagnose::out_of_memory));
        }
    };
    if failed.is_empty() {
        return Ok(());
    }
    Err(diagnose::failed_check(env, Space::Declared, failed.into_iter()))
}
