//! Computing a fit's outcomes at each of its draws, a bounded number at a time.

use std::borrow::Cow;

use forge_compiler::compile::{self, Compiled, Module, Options, Purpose};
use forge_compiler::lower::Space;
use forge_front::deep_stack::in_parallel;
use forge_front::model::{DataKind, Element, Enclosing, Model, Op, Stage};
use forge_front::source::Span;
use forge_front::transform::Outcome;
use forge_inference::columns::Column;
use forge_inference::density::{Fault, Variable};
use forge_runtime::execute::ThreadPool;
use forge_runtime::random::mix;
use itertools::Itertools;

use super::Fit;
use crate::bind::BoundModel;
use crate::bind::invocation::Invocation;
use crate::data::Dataset;
use crate::environment::{Environment, LoadedModule};
use crate::{Error, Observer, diagnose};

/// About how many numbers a batch of draws holds.
const BATCH: usize = 1 << 20;

/// Fewer threads work where their draws would together hold more numbers than this.
const IN_HAND: usize = 1 << 24;

/// Outcomes and outputs, compiled.
pub struct CompiledOutcomes {
    model: Model,
    /// Those that are observed, then the outputs.
    outcomes: Vec<Outcome>,
    observed: usize,
    checks: Compiled,
    /// It gives each outcome's values, then each observed one's counts, then what was observed.
    module: Module,
    /// For new rows: it computes reductions over the fitted rows at each draw, and those are this
    /// model's last parameters.
    pub feeder: Option<Box<CompiledOutcomes>>,
}

/// An observed array or an output.
#[derive(Clone, Debug)]
pub struct OutcomeArray {
    pub variable: Variable,
    /// The row-major offsets of the elements that have a value, in order.
    pub elements: Vec<usize>,
    /// The whole array as it was observed, with 0 where it was not. An output has none.
    pub observed: Option<Vec<f64>>,
    /// What the data calls each value, where those are positions among labels.
    pub categories: Option<Vec<String>>,
    /// The offset of the quantity in what the program gives.
    start: usize,
}

/// The elements of every quantity at one draw, end to end.
pub struct Draw {
    /// From 1, like `number`.
    pub chain: usize,
    pub number: usize,
    pub values: Vec<f64>,
}

pub struct OutcomeEvaluator<'a> {
    pub quantities: Vec<OutcomeArray>,
    /// Outcomes that are left out because the model counts an element twice, with that in words.
    pub repeated: Vec<(Span, String)>,
    fit: &'a Fit,
    seed: u64,
    bound: BoundModel<'a>,
    loaded: LoadedModule<'a>,
    feeder: Option<Box<OutcomeEvaluator<'a>>>,
    /// The arrays to fetch at each draw.
    arrays: Vec<Variable>,
    /// What follows the values in those: the counts, where a parameter could change them.
    counts: Vec<f64>,
}

impl OutcomeArray {
    /// Each element's name and heading.
    pub fn columns(&self) -> impl Iterator<Item = Column<'_>> {
        self.elements.iter().map(|&slot| Column::at(&self.variable, slot))
    }
}

impl CompiledOutcomes {
    pub fn new(
        mut model: Model,
        observed: Vec<Outcome>,
        outputs: Vec<Outcome>,
    ) -> Result<Self, Error> {
        // With no row axes each draw is one thread's work, in the order of the file.
        model.observations.clear();
        model.placements.clear();
        model.outputs.clear();
        let values = observed.iter().chain(&outputs).map(|outcome| outcome.values.clone());
        let counts = observed.iter().map(Outcome::counts);
        let arrays: Vec<_> =
            values.chain(counts).chain(observed.iter().map(Outcome::observed)).collect();
        let checks = compile::compile(&model, Options::new(Purpose::Check))?;
        let module = compile::compile_derived(&model, &arrays)?;
        let (observed, outcomes) = (observed.len(), [observed, outputs].concat());
        Ok(Self { model, outcomes, observed, checks, module, feeder: None })
    }

    /// Checks the data, and finds which elements have values.
    pub fn start<'a>(
        &'a self,
        fit: &'a Fit,
        dataset: &'a Dataset,
        seed: u64,
    ) -> Result<OutcomeEvaluator<'a>, Error> {
        let fail = |error| fit.fail([error]);
        let env = Environment::new(&self.model, dataset, fit.kernels);
        let mut bound = BoundModel::new(env, &self.checks).map_err(fail)?;
        // A draw has the parameters on their declared scale.
        bound.dimension = bound.parameters().iter().map(Variable::elements).sum();
        require_parameters(fit, &bound.parameters()[..fit.model.params.len()])?;
        let feeder = self.feeder.as_ref().map(|feeder| feeder.start(fit, &fit.dataset, seed));
        let variables = self.outcomes.iter().map(|Outcome { name, span, values }| {
            let axes = bound.axes(name, *span, &values.shape, 1)?;
            let is_int =
                values.parts.iter().all(|part| self.model[part.value].element == Element::Int);
            Ok(Variable { name: name.clone(), is_parameter: false, is_int, axes })
        });
        let variables: Vec<_> = variables.try_collect().map_err(fail)?;
        let observed = &variables[..self.observed];
        let mut evaluator = OutcomeEvaluator {
            quantities: Vec::new(),
            repeated: Vec::new(),
            fit,
            seed,
            bound,
            loaded: LoadedModule::new(&self.module, env)
                .map_err(diagnose::failed_load)
                .map_err(fail)?,
            feeder: feeder.transpose()?.map(Box::new),
            arrays: [&variables, observed, observed].concat(),
            counts: Vec::new(),
        };

        let first = evaluator.first_draw()?;
        let size = |variables: &[Variable]| variables.iter().map(Variable::elements).sum();
        let (counts, data) = first[size(&variables)..].split_at(size(observed));
        let mut end = 0;
        for (index, (variable, outcome)) in variables.iter().zip(&self.outcomes).enumerate() {
            let (start, is_output) = (end, index >= self.observed);
            end += variable.elements();
            if !is_output && counts[start..end].iter().any(|&count| count > 1.0) {
                let reason = format!("an element of `{}` is observed more than once", outcome.name);
                evaluator.repeated.push((outcome.span, reason));
                continue;
            }
            let elements = (0..end - start).filter(|slot| is_output || counts[start + slot] > 0.0);
            evaluator.quantities.push(OutcomeArray {
                variable: variable.clone(),
                elements: elements.collect(),
                observed: (!is_output).then(|| data[start..end].to_vec()),
                categories: categories(outcome, &self.model, dataset),
                start,
            });
        }
        let counted = if self.branches_on_parameters() { self.observed } else { 0 };
        evaluator.arrays.truncate(variables.len() + counted);
        evaluator.counts = counts[..size(&observed[..counted])].to_vec();
        Ok(evaluator)
    }

    fn branches_on_parameters(&self) -> bool {
        let parts = self.outcomes.iter().flat_map(|outcome| &outcome.values.parts);
        parts.flat_map(|part| &part.within).any(|level| {
            matches!(level, Enclosing::Branch(test, _) if self.model[*test].stage > Stage::Data)
        })
    }
}

/// The labels of the `index` array that an outcome is, or is picked from.
fn categories(outcome: &Outcome, model: &Model, dataset: &Dataset) -> Option<Vec<String>> {
    let whole = outcome.values.parts[0].base;
    if let Some((dimension, _)) = model.as_label(whole) {
        let dimension = dataset.dimensions[dimension.0].as_ref()?;
        return dimension.labels.clone().filter(|_| !dimension.has_values(Element::Int));
    }
    let Op::Data(data) = model[model.without_subscripts(whole)].op else { return None };
    let DataKind::Index(size) = &model[data].kind else { return None };
    dataset.labels(model.dimension_of(size)?).cloned()
}

fn require_parameters(fit: &Fit, parameters: &[Variable]) -> Result<(), Error> {
    let shape = |variable: &Variable| {
        (variable.name.clone(), variable.axes.iter().map(|axis| axis.length).collect::<Vec<_>>())
    };
    let sampled = fit.run.manifest.variables.iter().filter(|variable| variable.is_parameter);
    if sampled.map(shape).eq(parameters.iter().map(shape)) {
        return Ok(());
    }
    let message = format!("{} has parameters of other shapes than the model's", fit.name);
    Err(Error::with_help(message, "Run the model again, on this data."))
}

impl OutcomeEvaluator<'_> {
    /// How many values a draw has.
    pub fn width(&self) -> usize {
        self.quantities.iter().map(|quantity| quantity.elements.len()).sum()
    }

    /// Hands over up to `most` draws, evenly spaced and in order, some at a time. A draw's values
    /// depend on the seed, and on its own chain and number, alone.
    pub fn each_batch(
        &self,
        most: usize,
        observer: &dyn Observer,
        mut take: impl FnMut(&[Draw]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let variables = self.arrays.iter().chain(&self.fit.run.manifest.variables);
        let (all, numbers) =
            (self.fit.draw_count(), variables.map(Variable::elements).sum::<usize>().max(1));
        let threads = self.fit.threads.min(IN_HAND / numbers).max(1);
        let size = (BATCH / numbers).max(threads);
        let mut scratch: Vec<_> = (0..threads).map(|_| self.scratch()).collect();
        let (mut batch, mut seen) = (Vec::new(), 0);
        let run = &self.fit.run;
        for chain in run.summary.chains.iter().map(|chain| chain.chain) {
            let mut number = 0;
            run.each_draw(chain - 1, run.summary.draws_per_chain, |position| {
                number += 1;
                if seen * most.min(all) % all < most {
                    batch.push(Draw { chain, number, values: position.to_vec() });
                }
                seen += 1;
                if batch.len() == size || (seen == all && !batch.is_empty()) {
                    self.generate_all(&mut scratch, &mut batch, observer)?;
                    take(&batch)?;
                    batch.clear();
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Replaces the parameters in each draw by the quantities.
    fn generate_all(
        &self,
        scratch: &mut [Vec<Invocation>],
        batch: &mut [Draw],
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let shares = batch.chunks_mut(batch.len().div_ceil(scratch.len())).zip(scratch);
        let results = in_parallel(shares, |(share, scratch)| {
            share.iter_mut().try_for_each(|draw| {
                observer.require_not_cancelled()?;
                let all = self.generate(scratch, draw)?;
                if !all.ends_with(&self.counts) {
                    return Err(Error::with_help(
                        "which values the model observes changes with its parameters",
                        "Observe the same elements in every branch of an `if` on a parameter.",
                    ));
                }
                draw.values = Vec::with_capacity(self.width());
                for OutcomeArray { elements, start, .. } in &self.quantities {
                    draw.values.extend(elements.iter().map(|slot| all[start + slot]));
                }
                Ok(())
            })
        });
        results?.into_iter().collect()
    }

    /// One thread's scratch space for this program, and then for its feeder.
    fn scratch(&self) -> Vec<Invocation<'_>> {
        let programs = std::iter::successors(Some(self), |program| program.feeder.as_deref());
        programs.map(|program| Invocation::new(&program.loaded, &program.bound)).collect()
    }

    fn generate(&self, scratch: &mut [Invocation], draw: &Draw) -> Result<Vec<f64>, Error> {
        let mut position = Cow::from(&draw.values);
        if let Some(feeder) = &self.feeder {
            position.to_mut().extend(feeder.generate(&mut scratch[1..], draw)?);
        }
        let key = mix(mix(self.seed, draw.chain as u64), draw.number as u64);
        let mut row = vec![0.0; self.arrays.iter().map(Variable::elements).sum()];
        let lengths = self.arrays.iter().map(|array| Some(array.elements()));
        let (pool, words) = (&mut ThreadPool::serial(), bytemuck::cast_slice_mut(&mut row));
        let env = self.bound.env.at(&position, key);
        // SAFETY: `arrays` has the shapes of the program's first arrays, on the program's own data.
        let mut error = match unsafe { scratch[0].record(&position, key, pool, lengths, words) } {
            Ok(()) => return Ok(row),
            Err(Fault::Memory) => diagnose::out_of_memory(),
            Err(_) => diagnose::failed_check(&env, Space::Declared, 0..env.model.checks.len()),
        };
        error.message += &format!(", at draw {} of chain {}", draw.number, draw.chain);
        Err(self.fit.fail([error]))
    }

    fn first_draw(&self) -> Result<Vec<f64>, Error> {
        let (chain, mut values) = (self.fit.run.summary.chains[0].chain, Vec::new());
        self.fit.run.each_draw(chain - 1, 1, |position| {
            values = position.to_vec();
            Ok(())
        })?;
        self.generate(&mut self.scratch(), &Draw { chain, number: 1, values })
    }
}
