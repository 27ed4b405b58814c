//! The trial wavefunction of a walker model given its data, as variational Monte Carlo sees it.

mod batches;
mod fermions;
mod gpu_check;
mod roughness;

use std::sync::Mutex;

use batches::{Batches, LoadedGpu};
use forge_compiler::compile::{Bug, Module};
use forge_compiler::lower::{Lowering, Space};
use forge_front::diagnostic::Diagnostic;
use forge_front::model::{Model, VmcProblem};
use forge_inference::density::{Fault, Variable};
use forge_inference::vmc::audit::{AuditTarget, Defect, Fermions};
use forge_inference::vmc::{
    BLOCK, FailureCause, IDENTITIES, Quantity, WalkerEvaluator, WalkerFailure, Wavefunction, row,
};
use forge_runtime::cuda;
use forge_runtime::random::mix;

use crate::bind::BoundModel;
use crate::data::first_few;
use crate::diagnose;
use crate::gpu_check::lock;

/// How often to draw a parameter's start again, where it falls outside the bounds.
const ATTEMPTS: u64 = 100;

pub struct TrialWavefunction<'a> {
    bound: BoundModel<'a>,
    problem: &'a VmcProblem,
    pub walkers: Vec<Variable>,
    fermions: Fermions,
    is_on_cpu: bool,
    /// The GPUs that no evaluator has.
    gpus: Mutex<Vec<LoadedGpu>>,
    /// What made an evaluation end in `Fault::Device`.
    failure: Mutex<Option<cuda::Error>>,
}

impl<'a> TrialWavefunction<'a> {
    /// The model is a walker model.
    pub fn new(bound: BoundModel<'a>) -> Result<Self, Diagnostic> {
        let model = bound.env.model;
        let problem = model.vmc.as_ref().expect("it is a walker model");
        let walkers = problem.walkers.iter().map(|walker| {
            let axes = bound.axes(&walker.name, walker.span, &model[walker.value].shape, BLOCK)?;
            Ok(Variable { name: walker.name.clone(), is_parameter: true, is_int: false, axes })
        });
        let walkers: Vec<Variable> = walkers.collect::<Result<_, Diagnostic>>()?;
        let fermions = fermions::find(&bound, problem, &walkers)?;
        let (gpus, failure) = Default::default();
        Ok(Self { bound, problem, walkers, fermions, is_on_cpu: true, gpus, failure })
    }

    pub fn parameters(&self) -> &[Variable] {
        self.bound.parameters()
    }

    pub fn module(&self, quantity: Quantity, for_gpus: bool) -> Result<&'a Module, Bug> {
        self.bound.compiled.walkers(self.model(), quantity, for_gpus)
    }

    pub fn model(&self) -> &'a Model {
        self.bound.env.model
    }

    /// How many rows an evaluation gives.
    pub fn rows(&self, quantity: Quantity) -> usize {
        let outputs = &self.bound.variables[self.parameters().len()..];
        match quantity {
            Quantity::Amplitude => 2,
            Quantity::Energy => 3,
            Quantity::Force => self.bound.dimension,
            Quantity::Derivatives => 3 + self.bound.dimension,
            Quantity::Observables => {
                3 + IDENTITIES + outputs.iter().map(Variable::elements).sum::<usize>()
            }
        }
    }

    /// About how many nanoseconds one walker's evaluation takes on a core.
    pub fn nanoseconds(&self, quantity: Quantity) -> Result<f64, Bug> {
        let cost = self.bound.env.of_batch(BLOCK).cost(self.module(quantity, false)?);
        Ok(cost.axes.iter().map(|axis| axis.time).sum::<f64>() / BLOCK as f64)
    }

    /// The rows of one walker. `position` has the parameters' coordinates, then the walker's.
    pub fn at(&self, quantity: Quantity, position: &[f64]) -> Result<Vec<f64>, Fault> {
        let (parameters, walker) = position.split_at(self.bound.dimension);
        let block: Vec<f64> = walker.iter().flat_map(|&coordinate| [coordinate; BLOCK]).collect();
        let mut evaluator = self.evaluator(1)?;
        let results = evaluator.evaluate(quantity, parameters, &mut [&block[..]].into_iter())?;
        let rows: Vec<f64> = results.iter().step_by(BLOCK).copied().collect();
        if rows[row::FAILURES] == 0.0 { Ok(rows) } else { Err(Fault::Check) }
    }

    pub fn explain(&self, WalkerFailure { cause, position }: &WalkerFailure) -> Diagnostic {
        let (env, space) = (self.bound.env.at(position, 0), self.bound.compiled.options.space());
        let model = env.model;
        match *cause {
            FailureCause::Fault(Fault::Memory) => diagnose::out_of_memory(),
            FailureCause::Fault(Fault::Check) => {
                diagnose::failed_check(&env, space, 0..model.checks.len())
            }
            FailureCause::Fault(fault @ Fault::Compiler) => {
                let module = |quantity| self.module(quantity, false);
                let bug = Quantity::ALL.into_iter().find_map(|quantity| module(quantity).err());
                diagnose::caused("run::compiler", fault, bug)
            }
            FailureCause::Fault(fault) => {
                diagnose::caused("run::device", fault, lock(&self.failure).as_ref())
            }
            FailureCause::NoParameters => {
                self.bound.explain_bounds(position).unwrap_or_else(diagnose::unexplained)
            }
            FailureCause::Undefined => self.explain_undefined(position),
            FailureCause::Defect(Defect::NotSmooth(crossing)) => {
                roughness::explain(&env, self.problem, &self.walkers, crossing)
            }
            FailureCause::Defect(Defect::Pole) => roughness::pole(self.problem),
            FailureCause::Defect(Defect::NotAntisymmetric { group, pair, found }) => {
                fermions::not_antisymmetric(self.problem, group, pair, found)
            }
            FailureCause::Defect(Defect::ThirdSpin { array, electrons }) => {
                fermions::third_spin(self.problem, array, electrons)
            }
        }
    }

    /// An exponent of 0 would leave the walkers unbound, while an array is likely of coefficients.
    fn default_start(&self, param: usize) -> f64 {
        let (model, param) = (self.model(), &self.model().params[param]);
        let is_free_scalar = param.constrained == param.free && model[param.value].shape.is_empty();
        if is_free_scalar { 0.5 } else { 0.0 }
    }

    fn explain_undefined(&self, position: &[f64]) -> Diagnostic {
        let env = self.bound.env.at(position, 0);
        let VmcProblem { wavefunction, potential, .. } = *self.problem;
        let parts = [("log|ψ|", wavefunction), ("the potential", potential)];
        let broken = parts.into_iter().find_map(|(subject, (span, id))| {
            let value = env.reals(Space::Unconstrained, id).ok()?[0];
            (!value.is_finite()).then(|| (span, format!("{subject} is {value}")))
        });
        let (span, what) =
            broken.unwrap_or((wavefunction.0, "a derivative of log|ψ| is not finite".into()));
        let walker = &position[self.bound.dimension..];
        let shown = first_few(walker.iter().map(|x| format!("{x:.3}")), 6);
        Diagnostic::error("walker::undefined", "the local energy is not finite for most walkers")
            .label(span, format!("{what} for the one at ({shown})"))
            .help(
                "look for a distance between a particle and itself, a determinant with two equal \
                 rows, or a parameter that needs a start or a bound; hard walls are bounds on the walker",
            )
    }
}

impl Wavefunction for TrialWavefunction<'_> {
    fn coordinates(&self) -> usize {
        self.walkers.iter().map(Variable::elements).sum()
    }

    fn dimension(&self) -> usize {
        self.bound.dimension
    }

    fn variables(&self) -> &[Variable] {
        &self.bound.variables
    }

    fn first_parameters(&self, seed: u64) -> Result<Vec<f64>, Fault> {
        let (mut position, mut first) = (vec![0.0; self.bound.dimension], 0);
        for param in 0..self.parameters().len() {
            let mut free = vec![f64::NAN; self.bound.coordinates_of(param)];
            for attempt in 0..ATTEMPTS {
                let drawn = self.bound.start_of(param, &position, mix(!seed, attempt))?;
                let drawn = drawn.unwrap_or_else(|| vec![self.default_start(param); free.len()]);
                let undrawn = free.iter_mut().zip(drawn).filter(|(old, _)| !old.is_finite());
                undrawn.for_each(|(old, new)| *old = new);
                if free.iter().all(|coordinate| coordinate.is_finite()) {
                    break;
                }
            }
            position[first..][..free.len()].copy_from_slice(&free);
            first += free.len();
        }
        Ok(position)
    }

    fn first_walkers(&self, keys: &[u64]) -> Result<Vec<f64>, Fault> {
        let mut lowering = Lowering::new(self.bound.env.model, Space::Unconstrained);
        let starts: Vec<_> =
            self.problem.walkers.iter().map(|walker| lowering.reals(walker.start)).collect();
        let mut all = Vec::new();
        for &key in keys {
            let env = self.bound.env.at(&[], key);
            let mut interpreter = env.interpreter(&lowering.graph);
            for &start in &starts {
                all.extend(interpreter.value(start)?.reals());
            }
        }
        Ok(all)
    }

    fn declared(&self, parameters: &[f64]) -> Result<Vec<f64>, Fault> {
        let env = self.bound.env.at(parameters, 0);
        let values =
            env.model.params.iter().map(|param| env.reals(Space::Unconstrained, param.value));
        Ok(values.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn is_on_cpu(&self) -> bool {
        self.is_on_cpu
    }

    fn evaluator(&self, blocks: usize) -> Result<Box<dyn WalkerEvaluator + '_>, Fault> {
        Ok(Box::new(Batches::for_blocks(self, blocks)))
    }

    fn audit_target(&self) -> Result<AuditTarget<'_>, Fault> {
        Ok(AuditTarget {
            evaluator: Box::new(Batches::on_cpu(self)),
            nanoseconds: self.nanoseconds(Quantity::Amplitude).map_err(|_| Fault::Compiler)?,
            fermions: &self.fermions,
        })
    }
}
