//! Simulation-based calibration (Talts and others, 2018): data is simulated from the prior and
//! fitted, and each true value should then rank anywhere among its draws with equal chance.

use std::sync::Arc;

use forge_compiler::compile::Purpose;
use forge_front::diagnostic::Diagnostic;
use forge_front::model::{Data, DataId, DataKind, Element, From, Model, Op};
use forge_front::role::Roles;
use forge_front::transform::{self, Outcome, Outcomes, make_outcomes_optional};
use forge_inference::columns::Column;
use forge_inference::statistics::{WarningCode, json_number};
use forge_runtime::options::escape;
use forge_runtime::random::mix;
use serde_json::{Value, json};

use crate::data::{DataSource, first_few};
use crate::fit::{self, FitOptions, FitOutcome, Overrides, Run};
use crate::predict::{self, Fit, PredictOptions, Predicted};
use crate::store::{PosteriorRun, Source};
use crate::{Error, Job, Observer, Program, Silent};

/// Each fit has so many chains, and keeps so many of each one's draws, this far apart.
const CHAINS: usize = 2;
const KEPT: usize = 50;
const THINNING: usize = 10;
/// The most that the chance of a false alarm may be, over all the parameters.
const ALARM: f64 = 0.01;

pub struct Calibration {
    pub simulations: usize,
    pub seed: u64,
    /// How many of the fits had a divergence.
    pub divergent: usize,
    pub elements: Vec<Ranks>,
}

pub struct Ranks {
    pub name: String,
    /// In each simulation, how many draws are below the true value.
    pub ranks: Vec<usize>,
}

impl Ranks {
    pub const DRAWS: usize = CHAINS * KEPT;

    fn shares(&self) -> impl Iterator<Item = f64> {
        self.ranks.iter().map(|&rank| (rank as f64 + 0.5) / (Self::DRAWS + 1) as f64)
    }

    /// How often the central interval with this probability held the true value.
    pub fn coverage(&self, width: f64) -> f64 {
        self.shares().filter(|share| (share - 0.5).abs() < width / 2.0).count() as f64
            / self.ranks.len() as f64
    }

    /// A bound on the chance of ranks as uneven as these, by Dvoretzky, Kiefer and Wolfowitz's
    /// inequality. It tests the ranks for a bias, and their distances from the middle for a wrong width.
    pub fn p_value(&self) -> f64 {
        let count = self.ranks.len() as f64;
        let gap = |size: fn(usize) -> usize| {
            let at = |limit: usize| {
                let found = self.ranks.iter().filter(|&&rank| size(rank) <= limit).count() as f64;
                let due = (0..=Self::DRAWS).filter(|&rank| size(rank) <= limit).count() as f64;
                (found / count - due / (Self::DRAWS + 1) as f64).abs()
            };
            (0..=Self::DRAWS).map(at).fold(0.0, f64::max)
        };
        let largest = gap(|rank| rank).max(gap(|rank| rank.abs_diff(Self::DRAWS / 2)));
        (4.0 * (-2.0 * count * largest * largest).exp()).min(1.0)
    }
}

impl Calibration {
    pub fn is_suspect(&self, element: &Ranks) -> bool {
        element.p_value() < ALARM / self.elements.len() as f64
    }

    /// Says what the ranks show.
    pub fn advise(&self, observer: &dyn Observer) {
        if self.divergent > 0 {
            observer.note(format_args!(
                "{} of {} fits had divergences",
                self.divergent, self.simulations
            ));
        }
        let suspects = Vec::from_iter(self.elements.iter().filter(|one| self.is_suspect(one)));
        match first_few(suspects.iter().map(|one| escape(&one.name).to_string()), 5) {
            _ if suspects.is_empty() => {
                observer.note(format_args!("the ranks show no fault in the fits"))
            }
            names => observer.warn(format_args!(
                "the ranks of {names} are uneven, so the fits do not recover the simulated values"
            )),
        }
    }

    pub fn json(&self) -> Value {
        let variables = self.elements.iter().map(|one| {
            let [p_value, half, most] = [one.p_value(), one.coverage(0.5), one.coverage(0.9)].map(json_number);
            let fields = json!({ "coverage_50": half, "coverage_90": most, "p_value": p_value, "suspect": self.is_suspect(one), "ranks": one.ranks });
            (one.name.clone(), fields)
        });
        let Calibration { simulations, seed, divergent, .. } = self;
        json!({ "simulations": simulations, "seed": seed, "draws": Ranks::DRAWS, "divergent": divergent, "variables": Value::from_iter(variables) })
    }
}

/// The data need not have the outcome. `tuning` is for each fit's sampler.
pub fn calibrate(
    program: &Program,
    data: &DataSource,
    simulations: usize,
    seed: Option<u64>,
    tuning: &Overrides,
    observer: &dyn Observer,
) -> Result<Calibration, Error> {
    if program.model.vmc.is_some() {
        return Err(Error::usage("calibration is for Bayesian models, and this is a walker model"));
    }
    if !(1..=100_000).contains(&simulations) {
        return Err(Error::usage("⟨simulations⟩ must be from 1 to 100000"));
    }
    let seed = seed.unwrap_or_else(fit::random_seed);
    let settings = |seed: u64, kept: usize| {
        let settings = tuning.clone().with("seed", Some(seed)).with("chains", Some(CHAINS));
        settings.with("draws", Some(kept * THINNING)).with("thin", Some(THINNING))
    };
    // Enough for the usual checks of the prior's own chains.
    let of_prior = FitOptions {
        settings: settings(seed, simulations.max(1000)),
        prior: true,
        ..Default::default()
    };
    let prior = Arc::new(sample(program, data, &of_prior, observer)?);
    if let Some(warning) =
        prior.summary.warnings.iter().find(|one| one.code != WarningCode::TreeDepth)
    {
        observer.warn(format_args!(
            "the prior is hard to sample, which may make the ranks uneven: {}",
            warning.message
        ));
    }
    let fit = Fit::of_run(
        "the prior".into(),
        prior,
        &Source::copies(&program.sources),
        data,
        Job::ALONE.cores(),
    )?;
    observer.show(&fit.dataset.warnings, &fit.sources);
    let (model, outcomes) = simulated(program)?;
    let program = program.recompile(model, Purpose::Sample)?;
    let predicted = predict::predict(&fit, &PredictOptions::default(), &Silent)?.variables;

    let parameters =
        fit.run.manifest.columns()?.into_iter().take_while(|column| column.variable.is_parameter);
    let mut elements = Vec::from_iter(
        parameters.map(|column: Column| Ranks { name: column.name(), ranks: Vec::new() }),
    );
    let (places, mut divergent) = (Vec::from_iter(0..elements.len()), 0);
    let truths = fit.run.traces(&places)?.elements;
    for number in 0..simulations {
        let draw = number * fit.draw_count() / simulations;
        let replaced = outcomes
            .iter()
            .zip(&predicted)
            .map(|(&id, own)| (id, words(&program.model[id], own, draw).into()));
        let data = DataSource { replaced: replaced.collect(), ..data.clone() };
        let options =
            FitOptions { settings: settings(mix(seed, number as u64), KEPT), ..Default::default() };
        let run = sample(&program, &data, &options, observer).map_err(|mut error| {
            error.help = Some(format!(
                "This was simulation {}. Look for a prior that allows absurd data.",
                number + 1
            ));
            error
        })?;
        divergent += usize::from(run.summary.totals.divergences > 0);
        for ((element, draws), truth) in
            elements.iter_mut().zip(run.traces(&places)?.elements).zip(&truths)
        {
            element.ranks.push(draws.iter().filter(|&&value| value < truth[draw]).count());
        }
        observer.status(format_args!("fitted {} of {simulations} simulations", number + 1));
    }
    // A constraint fixes some elements, as it does the corner of a correlation's factor.
    let mut truths = truths.iter();
    elements.retain(|_| truths.next().is_some_and(|all| all.iter().any(|value| *value != all[0])));
    Ok(Calibration { simulations, seed, divergent, elements })
}

/// It passes on nothing but a request to cancel.
struct Quiet<'a>(&'a dyn Observer);

impl Observer for Quiet<'_> {
    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

fn sample(
    program: &Program,
    data: &DataSource,
    options: &FitOptions,
    observer: &dyn Observer,
) -> Result<PosteriorRun, Error> {
    match fit::fit(program, data, options, &Quiet(observer))? {
        FitOutcome::Finished(Some(Run::Posterior(run))) => Ok(*run),
        _ => Err(Error::of("cancelled")),
    }
}

/// The model in which each observed array is data of its own, and those arrays.
fn simulated(program: &Program) -> Result<(Model, Vec<DataId>), Error> {
    let drawn = transform::with_replicas(program.model.clone(), &program.sources);
    let drawn = drawn.map_err(|errors| program.fail(&errors))?;
    let roles = Roles::new(&drawn);
    let refuse = |span, reason: &str| {
        program
            .fail(&[Diagnostic::error("calibrate::unclear", "this cannot be simulated")
                .label(span, reason)])
    };
    let Outcomes { found, warnings } = transform::predictive(&roles, &program.sources);
    if let Some(label) = warnings.iter().flat_map(|warning| &warning.labels).next() {
        return Err(refuse(label.span, &label.text));
    }
    if let Some(taken) = roles.likelihoods().find(|taken| {
        taken.distribution.weight().is_some() || !taken.distribution.flags().is_empty()
    }) {
        return Err(refuse(
            taken.distribution.span,
            "the model does not say how its weights or flags come about",
        ));
    }
    let given = drawn.observations.iter().flat_map(|taken| taken.distribution.all_arguments());
    let within = drawn.terms.iter().flat_map(|term| drawn.controls(&term.within));
    let given = drawn
        .dependencies(given.chain(within).chain(drawn.params.iter().map(|one| one.constrained)));
    // The replicas were added after the model's own expressions, which keep their ids.
    let mut model = program.model.clone();
    make_outcomes_optional(&mut model);
    model.outputs.clear();
    model.checks.retain(|check| !check.in_output);
    let mut ids = Vec::new();
    for Outcome { name, span, values } in found {
        let base = values.parts[0].base;
        if given.contains(base)
            || values.parts.iter().any(|part| part.base != base || !part.loops.is_empty())
        {
            return Err(refuse(
                span,
                "its value must be one array, on which no distribution depends",
            ));
        }
        let kind = match (&model[base].op, model[base].element) {
            (Op::Data(data), _) => model[*data].kind.clone(),
            (_, Element::Int) => DataKind::Int,
            (_, Element::Real) => DataKind::Real,
        };
        let (from, shape) = (From::Name("\0".into()), model[base].shape.clone());
        ids.push(DataId(model.data.len()));
        model.data.push(Data { name, span, kind, shape, from, table: None, is_optional: true });
        model.redefine(base, Op::Data(DataId(model.data.len() - 1)));
    }
    if ids.is_empty() {
        return Err(Error::of("the model observes no data, so there is nothing to calibrate"));
    }
    Ok((model, ids))
}

/// One draw of an outcome, as its data array holds it.
fn words(data: &Data, predicted: &Predicted, draw: usize) -> Vec<u64> {
    let mut words =
        vec![u64::from(matches!(data.kind, DataKind::Index(_))); predicted.variable.elements()];
    for element in &predicted.elements {
        let value = element.draws[draw];
        words[element.offset] = if matches!(data.kind, DataKind::Real) {
            value.to_bits()
        } else {
            (value as i64).cast_unsigned()
        };
    }
    words
}
