//! A model and its checked data: all that posteriors, walker models and predictions have in common.

use forge_compiler::compile::{Compiled, Module};
use forge_compiler::lower::Space;
use forge_front::diagnostic::Diagnostic;
use forge_front::model::{Element, ExprId, ParamId, Size};
use forge_inference::density::{Axis, Fault, Variable};
use forge_runtime::kernels::Kernels;

use super::{Loaded, Reference, explain, limits};

pub struct Joined<'a> {
    pub(super) reference: Reference<'a>,
    pub(super) compiled: &'a Compiled,
    /// The parameters, then the outputs.
    pub(super) variables: Vec<Variable>,
    pub(super) dimension: usize,
    /// Values from `--init`, by parameter.
    starts: Vec<Option<Vec<f64>>>,
}

impl<'a> Joined<'a> {
    /// Checks the data.
    pub fn new(reference: Reference<'a>, compiled: &'a Compiled) -> Result<Self, Diagnostic> {
        limits::demand_modest_arrays(&reference)?;
        check_data(&reference, &compiled.checks)?;
        let starts = vec![None; reference.model.params.len()];
        let mut joined = Self { reference, compiled, variables: Vec::new(), dimension: 0, starts };
        joined.measure();
        Ok(joined)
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

    pub(super) fn coordinates_of(&self, param: usize) -> usize {
        let param = &self.reference.model.params[param];
        self.elements(if self.compiled.options.space() == Space::Declared {
            param.value
        } else {
            param.free
        })
    }

    /// The free coordinates of a parameter's start, if it has one, given those of the earlier ones.
    pub(super) fn start_of(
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
    pub(super) fn blank_position(&self, further: usize) -> Vec<f64> {
        let empty = self.parameters().iter().filter(|parameter| parameter.elements() == 0);
        let slack =
            empty.map(|parameter| parameter.axes.iter().map(|axis| axis.length.max(1)).product());
        vec![0.0; self.dimension + further + slack.max().unwrap_or(0) + 1]
    }

    fn elements(&self, id: ExprId) -> usize {
        self.reference.model[id].shape.iter().map(|size| self.reference.length(size)).product()
    }

    pub(super) fn axis(&self, size: &Size) -> Axis {
        let (model, dataset) = (self.reference.model, self.reference.dataset);
        let labels = model
            .dimension_of(size)
            .and_then(|id| dataset.dimensions[id.0].as_ref()?.labels.clone());
        let name = size.as_atom().map(|_| model.describe_size(size));
        let name = name.filter(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'));
        Axis { name, length: self.reference.length(size), labels }
    }

    pub fn kernels(&self) -> Kernels {
        self.reference.kernels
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
        Ok(loaded) => loaded.guard_failures().collect(),
        // Its peers have gone on, so this process cannot ask them for rows.
        Err(fault) if reference.dataset.is_shared_out() => return Err(explain::failed_load(fault)),
        // A failed check may be why memory ran out.
        Err(_) => {
            let can_fail =
                |&check: &usize| checks.graph.as_real(checks.guard_failures[check]) != Some(0.0);
            let suspects = (0..checks.guard_failures.len()).filter(can_fail);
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
