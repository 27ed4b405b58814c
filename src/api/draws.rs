//! A fit's draws, and what follows from them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use forge_engine::data::DataSource;
use forge_engine::predict::{self, Fit, PredictOptions, RATIOS_IN_MEMORY};
use forge_engine::store::{PosteriorRun, Source};
use forge_engine::{Event, Job, Observer, Silent};
use forge_inference::density::Variable;
use forge_inference::nuts::SAMPLER_COLUMNS;
use forge_runtime::options::spell;
use ndarray::{ArrayD, ArrayViewD};

use super::{Error, Model, Posterior, Values, Warnings, deeply, field, shaped};

/// The draws of every parameter and output.
#[derive(Clone)]
pub struct Draws {
    variables: BTreeMap<String, ArrayD<f64>>,
    statistics: BTreeMap<String, ArrayD<f64>>,
    warnings: Vec<String>,
    run: Arc<PosteriorRun>,
    model: Model,
    data: DataSource,
}

impl fmt::Debug for Draws {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_map().entries(&self.variables).finish()
    }
}

impl Draws {
    pub(super) fn new(mut run: PosteriorRun, posterior: &Posterior) -> Result<Draws, Error> {
        run.hold()?;
        let [variables, statistics] = run.groups()?.map(|group| {
            let arrays = group.arrays.iter().map(|array| &array.variable).zip(group.collect()?);
            let each = |(one, values): (&Variable, _)| {
                (one.name.clone(), shaped(&run.samples(), one, values))
            };
            Ok::<_, Error>(Vec::from_iter(arrays.map(each)))
        });
        let variables = variables?.into_iter().collect();
        let statistics = SAMPLER_COLUMNS.iter().zip(statistics?);
        let statistics = statistics.map(|(column, (_, array))| (column.0.into(), array)).collect();
        let summary = &run.summary;
        let warnings =
            summary.warnings.iter().map(|warning| spell(&warning.message, field)).collect();
        let (model, data) = (posterior.model.clone(), posterior.data.clone());
        Ok(Draws { variables, statistics, warnings, run: run.into(), model, data })
    }

    /// One variable's draws. The axes are the chain, the draw and then its own. Ints become reals.
    pub fn get(&self, variable: &str) -> Option<ArrayViewD<'_, f64>> {
        Some(self.variables.get(variable)?.view())
    }

    /// What the sampler recorded at each draw, by chain and draw. The names are Stan's: `lp__`,
    /// `accept_stat__`, `stepsize__`, `treedepth__`, `n_leapfrog__`, `divergent__` and `energy__`.
    pub fn statistic(&self, name: &str) -> Option<ArrayViewD<'_, f64>> {
        Some(self.statistics.get(name)?.view())
    }

    /// How many draws ended in a divergence. With any, the draws may be biased.
    pub fn divergences(&self) -> usize {
        self.run.summary.totals.divergences as usize
    }

    /// The reasons to doubt these draws that `forge run` would give, the gravest first: divergences,
    /// chains that disagree, too few effective draws and the like.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Draws whatever the model observes, and computes its outputs, as `forge predict` does. It is
    /// for `new_rows`, which need not have the outcome, or else for the fit's own rows.
    ///
    /// ```
    /// use forge::ndarray::array;
    /// use forge::{Model, Sampler, Values};
    ///
    /// let model = Model::compile(
    ///     "data x: real[N]
    ///      data y: real[N]
    ///      param b ~ normal(0, 10)
    ///      y ~ normal(b * x, 0.1)",
    /// )?;
    /// let data = Values::new().array("x", &array![1.0, 2.0]).array("y", &array![3.0, 6.0]);
    /// let draws = model.bind(&data)?.sample(&Sampler::new(1))?;
    /// let predicted = draws.predict(Some(&Values::new().array("x", &array![10.0])))?;
    /// assert!((predicted.get("y").unwrap().mean().unwrap() - 30.0).abs() < 0.1);
    /// # Ok::<(), forge::Error>(())
    /// ```
    pub fn predict(&self, new_rows: Option<&Values>) -> Result<Predictions, Error> {
        let warnings = Warnings::default();
        let predicted = deeply(|| {
            let new_rows = new_rows.map(|rows| DataSource::supplied(&rows.0)).unwrap_or_default();
            let options = PredictOptions { new_rows, ..PredictOptions::default() };
            Ok(predict::predict(&self.fit()?, &options, &warnings)?)
        })?;
        let variables = predicted.variables.iter().map(|one| {
            let array = shaped(&[predicted.draws], &one.variable, one.to_array(predicted.draws));
            (one.variable.name.clone(), array)
        });
        Ok(Predictions { variables: variables.collect(), warnings: warnings.into_texts() })
    }

    /// Estimates how well the model predicts each observation, had it been left out, as `forge loo`
    /// does.
    pub fn loo(&self) -> Result<Loo, Error> {
        deeply(|| {
            let fit = self.fit()?;
            let loo = predict::loo(&fit, &[], RATIOS_IN_MEMORY, &Silent)?;
            let warnings = Warnings::default();
            warnings.notify(Event::Diagnostics(&loo.warnings, &fit.sources));
            loo.advise(&warnings);
            Ok(Loo {
                elpd_loo: loo.elpd_loo().value,
                se: loo.elpd_loo().se,
                p_loo: loo.p_loo().value,
                pointwise: loo.points().map(|point| point.elpd_loo).collect(),
                pareto_k: loo.points().map(|point| point.pareto_k).collect(),
                unreliable: loo.unreliable(),
                warnings: warnings.into_texts(),
            })
        })
    }

    fn fit(&self) -> Result<Fit, forge_engine::Error> {
        let copies = Source::copies(&self.model.0.for_sampling.sources);
        Fit::of_run("the fit".into(), self.run.clone(), &copies, &self.data, Job::ALONE.cores())
    }
}

/// Draws of what a model observes, and its outputs.
#[derive(Clone, Debug)]
pub struct Predictions {
    variables: BTreeMap<String, ArrayD<f64>>,
    warnings: Vec<String>,
}

impl Predictions {
    /// The first axis is the draw, chain after chain. An element that the model does not give is NaN,
    /// and a category is its position among the labels, from 1.
    pub fn get(&self, variable: &str) -> Option<ArrayViewD<'_, f64>> {
        Some(self.variables.get(variable)?.view())
    }

    /// What could not be predicted, or may not mean what was intended.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// Leave-one-out cross-validation, by Pareto-smoothed importance sampling.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loo {
    /// The expected log predictive density, summed over the observations. Higher is better.
    pub elpd_loo: f64,
    /// Its standard error.
    pub se: f64,
    /// The effective number of parameters.
    pub p_loo: f64,
    /// Each observation's share of `elpd_loo`, in the order of the data.
    pub pointwise: Vec<f64>,
    /// Each observation's Pareto k.
    pub pareto_k: Vec<f64>,
    /// For how many observations that is too high for the estimate to be trusted.
    pub unreliable: usize,
    /// The reasons to doubt these figures that `forge loo` would give.
    pub warnings: Vec<String>,
}
