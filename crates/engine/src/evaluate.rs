//! A model's values at one point.

use std::sync::Arc;

use forge_compiler::compile::{self, Options, Purpose};
use forge_front::deep_stack::on_deep_stack;
use forge_front::diagnostic::Diagnostic;
use forge_front::model::{DimensionId, Model};
use forge_front::source::Sources;
use forge_inference::density::{Density, Fault, Variable};
use forge_inference::vmc::{FailureCause, Quantity, WalkerFailure, row};

use crate::check::read_data;
use crate::data::{DataSource, Dataset, PointSource};
use crate::diagnose::not_finite;
use crate::environment::Environment;
use crate::gpu_check::GpuError;
use crate::layout::{BackendSelector, LayoutOptions};
use crate::posterior::Posterior;
use crate::{Error, Job, Observer, Program};

/// With each parameter on its declared scale, and no Jacobian.
pub struct LogDensity {
    pub value: f64,
    /// For each parameter, in row-major order. It is NaN where the value is not finite.
    pub gradient: Vec<(Variable, Vec<f64>)>,
    failed_solves: u64,
}

pub enum PointValues {
    Posterior(LogDensity),
    /// The energy is NaN where log|ψ| is not finite.
    Walker {
        log_psi: f64,
        local_energy: f64,
    },
}

/// The program was compiled for `Purpose::Evaluate`. One point never pays for a GPU, so that is used
/// only where `layout` requires it.
pub fn evaluate(
    program: &Program,
    data: &DataSource,
    point: PointSource,
    layout: LayoutOptions,
    observer: &dyn Observer,
) -> Result<PointValues, Error> {
    let (kernels, mut selector) =
        (Job::ALONE.kernels()?, BackendSelector::new(Job::ALONE, layout)?);
    let gpu = selector.choose(false, |_, _| Ok(()))?.0.into_iter().next();
    // Whether the GPU is to be used. Where it cannot be checked, a run would not take its answer either.
    let trust = |checked| match checked {
        Err(GpuError::Unchecked) => Ok(false),
        checked => selector.agree_on_outcome(program, checked).map(|_| true),
    };
    let dataset = program.load(data, kernels, observer)?;
    if program.model.vmc.is_some() {
        let mut wavefunction = program.wavefunction(program.bind(&dataset, kernels)?)?;
        let position =
            position(program, &[wavefunction.parameters(), &wavefunction.walkers].concat(), point)?;
        if let Some(gpu) = gpu {
            let loaded = wavefunction.accelerate(Quantity::Observables, vec![gpu], &[1]);
            if !trust(loaded.and_then(|()| wavefunction.check_gpus(Some(&position))))? {
                wavefunction.leave_gpus();
            }
        }
        let rows = wavefunction.at(Quantity::Observables, &position).map_err(|fault| {
            let failure = WalkerFailure { cause: FailureCause::Fault(fault), position };
            program.fail(&[wavefunction.explain(&failure)])
        })?;
        let log_psi = rows[row::LOG_PSI];
        let local_energy = if log_psi.is_finite() { rows[row::ENERGY] } else { f64::NAN };
        return Ok(PointValues::Walker { log_psi, local_energy });
    }
    let env = Environment::new(&program.model, &dataset, kernels);
    let mut posterior = program.posterior(env, gpu.is_some())?;
    let position = position(program, posterior.variables(), point)?;
    if let Some(gpu) = gpu {
        let loaded = posterior.accelerate(vec![vec![gpu]], 1);
        if !trust(loaded.and_then(|()| posterior.check_gpus(Some(&position))))? {
            posterior.leave_gpus().map_err(|error| program.fail(&[error]))?;
        }
    }
    let density = log_density(program, &posterior, &position)?;
    let warnings = posterior.explain_point(&position, density.value, density.failed_solves);
    observer.show(&warnings, &program.sources);
    Ok(PointValues::Posterior(density))
}

self_cell::self_cell!(
    struct OwnerAndPosterior {
        owner: (Arc<Program>, Dataset),
        #[not_covariant]
        dependent: Posterior,
    }
);

/// A posterior that owns its program and its data, so that it can be held for as long as is wanted,
/// as by an object of another language. Several threads may use it at once.
pub struct OwnedPosterior(OwnerAndPosterior);

impl OwnedPosterior {
    /// The program is of a Bayesian model. `log_density` needs it compiled for `Purpose::Evaluate`.
    pub fn new(
        program: Arc<Program>,
        data: &DataSource,
        observer: &dyn Observer,
    ) -> Result<Self, Error> {
        let kernels = Job::ALONE.kernels()?;
        let dataset = program.load(data, kernels, observer)?;
        let cell = OwnerAndPosterior::try_new((program, dataset), |(program, dataset)| {
            program.posterior(Environment::new(&program.model, dataset, kernels), false)
        });
        cell.map(Self)
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.0.borrow_owner().0
    }

    pub fn dataset(&self) -> &Dataset {
        &self.0.borrow_owner().1
    }

    /// The parameters, then the outputs.
    pub fn variables(&self) -> &[Variable] {
        self.0.with_dependent(|_, posterior| posterior.variables())
    }

    pub(crate) fn density(&self) -> &dyn Density {
        self.0.with_dependent(|_, posterior| posterior as &dyn Density)
    }

    /// `key` is that of a record.
    pub(crate) fn explain(&self, fault: Fault, position: &[f64], key: Option<u64>) -> Error {
        self.0.with_dependent(|(program, _), posterior| {
            program.fail(&[posterior.explain_fault(fault, position, key)])
        })
    }

    pub fn log_density(&self, point: PointSource) -> Result<LogDensity, Error> {
        self.0.with_dependent(|(program, _), posterior| {
            log_density(program, posterior, &position(program, posterior.parameters(), point)?)
        })
    }
}

/// The free coordinates of a point, for a posterior that was compiled to be sampled. Every process
/// that shares its rows makes this call.
pub(crate) fn free_position(
    program: &Program,
    posterior: &mut Posterior,
    point: PointSource,
) -> Result<Vec<f64>, Error> {
    let values = values(program, posterior.variables(), point)?;
    posterior.bound.start_at(values.into_iter().map(Some).collect());
    let mut free = vec![0.0; posterior.dimension()];
    let started = posterior.bound.apply_starts(&mut free);
    started.map_err(|fault| program.fail(&[posterior.explain_fault(fault, &free, None)]))?;
    let Some(param) = posterior.bound.param_where(&free, not_finite) else { return Ok(free) };
    let why = format!("the value of `{}` is not strictly inside its constraint", param.name);
    Err(program.fail(&[Diagnostic::error("run::point", why).label(param.span, "declared here")]))
}

fn position(
    program: &Program,
    variables: &[Variable],
    point: PointSource,
) -> Result<Vec<f64>, Error> {
    Ok(values(program, variables, point)?.concat())
}

/// The values of the parameters and then of any walkers, with which `variables` start.
fn values(
    program: &Program,
    variables: &[Variable],
    point: PointSource,
) -> Result<Vec<Vec<f64>>, Error> {
    let (model, mut found) = (&program.model, Vec::new());
    let walkers = model.vmc.iter().flat_map(|problem| &problem.walkers);
    let spans = model.params.iter().map(|param| param.span).chain(walkers.map(|one| one.span));
    let values = point.read(variables).map_err(|error| program.fail(&[error]))?;
    for ((Variable { name, .. }, value), span) in variables.iter().zip(values).zip(spans) {
        let message = || match point {
            PointSource::File(path) => format!("{} has no value for `{name}`", path.display()),
            PointSource::Supplied(_) => format!("`{name}` has no value"),
        };
        let missing = || Diagnostic::error("data::missing", message()).label(span, "declared here");
        found.push(value.ok_or_else(|| program.fail(&[missing()]))?);
    }
    Ok(found)
}

fn log_density(
    program: &Program,
    posterior: &Posterior,
    position: &[f64],
) -> Result<LogDensity, Error> {
    let (mut evaluator, mut flat) = (posterior.evaluator(), vec![0.0; position.len()]);
    let value = evaluator.gradient(position, &mut flat).or_else(|fault| {
        // The interpreter recurses further than a caller's thread may allow.
        Err(program.fail(&[on_deep_stack(|| posterior.explain_fault(fault, position, None))?]))
    })?;
    let mut elements = flat.into_iter().map(|x| if value.is_finite() { x } else { f64::NAN });
    let gradient = posterior.parameters().iter().map(|parameter| {
        (parameter.clone(), elements.by_ref().take(parameter.elements()).collect())
    });
    Ok(LogDensity { value, gradient: gradient.collect(), failed_solves: evaluator.failed_solves() })
}

/// The value of an output that needs no fit.
pub struct Constant {
    pub variable: Variable,
    /// The bits of its elements, in row-major order.
    pub words: Vec<u64>,
    /// If there are any, the elements are positions among them.
    pub labels: Vec<String>,
}

/// The model's last output, which depends on no parameter. `seed` is for any random draws in it.
pub fn constant(
    model: &Model,
    sources: &Sources,
    data: &DataSource,
    seed: u64,
) -> Result<Constant, Error> {
    let mut model = model.clone();
    let (dimension, fail) =
        (take_positions(&mut model), |error| Error::diagnosed(&[error], sources));
    let no_data = DataSource::default();
    let dataset = read_data(&model, sources, if model.data.is_empty() { &no_data } else { data })?;
    let compiled = compile::compile(&model, Options::new(Purpose::Sample))?;
    let env = Environment::new(&model, &dataset, Job::ALONE.kernels()?);
    let posterior = Posterior::new(env, &compiled).map_err(fail)?;
    let position = vec![0.0; posterior.dimension()];
    let mut row = vec![0; posterior.variables().iter().map(Variable::elements).sum()];
    let recorded = posterior.evaluator().record(&position, seed, &mut row);
    recorded.map_err(|fault| fail(posterior.explain_fault(fault, &position, Some(seed))))?;
    let variable = posterior.variables().last().expect("the model has an output").clone();
    let labels = dimension.and_then(|id| dataset.labels(id).cloned());
    let words = row.split_off(row.len() - variable.elements());
    Ok(Constant { variable, words, labels: labels.unwrap_or_default() })
}

/// Makes the last output, if it is an index, give its positions, so that its labels can be shown
/// whatever they are. Says along which dimension.
fn take_positions(model: &mut Model) -> Option<DimensionId> {
    let (dimension, positions) = model.as_label(model.outputs.last()?.value)?;
    let output = model.outputs.last_mut()?;
    output.value = positions;
    model.dimensions[dimension.0].uses.retain(|found| found.span != output.span);
    Some(dimension)
}
