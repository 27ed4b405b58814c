//! A run in memory, and what follows from it.

use std::path::PathBuf;
use std::sync::OnceLock;

use forge_engine::held::{HeldRun, Results};
use forge_engine::predict::{self, Fit, Loo, PredictOptions, RATIOS_IN_MEMORY, groups};
use forge_engine::store::Verdict;
use forge_engine::store::arviz::GroupArray;
use forge_engine::{Error, Observer, summary};
use forge_inference::statistics::Warning;
use forge_inference::vmc::VmcPhase;
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::call::{Watch, call, guarded, spelt};
use crate::data::{self, Data};
use crate::groups::Collected;

#[pyclass(module = "forge._forge")]
pub struct Run {
    held: HeldRun,
    fit: OnceLock<Fit>,
}

impl Run {
    pub fn new(held: HeldRun) -> Run {
        Run { held, fit: OnceLock::new() }
    }

    fn fit(&self) -> Result<&Fit, Error> {
        match self.fit.get() {
            Some(fit) => Ok(fit),
            None => self.held.fit().map(|fit| self.fit.get_or_init(|| fit)),
        }
    }

    fn score(&self, name: Option<String>, only: &[String], watch: &Watch) -> Result<Loo, Error> {
        let fit = self.fit()?;
        let loo = predict::loo(fit, only, RATIOS_IN_MEMORY, watch)?;
        (watch as &dyn Observer).show(&loo.warnings, &fit.sources);
        Ok(Loo { name: name.unwrap_or(loo.name), ..loo })
    }
}

#[pymethods]
impl Run {
    #[staticmethod]
    fn open(py: Python, folder: PathBuf) -> PyResult<Run> {
        call(py, || HeldRun::open(&folder).map(Run::new))
    }

    fn move_data(&mut self, py: Python, data: &Data) -> PyResult<()> {
        call(py, || self.held.move_data(&data.0))
    }

    fn wanted(
        &self,
        py: Python,
        names: Vec<String>,
        is_table: bool,
        questions: Option<(String, String)>,
    ) -> PyResult<Vec<Option<bool>>> {
        call(py, || {
            let model = match questions {
                Some((name, text)) => self.fit()?.extended(&name, text)?.0,
                None => self.held.model()?,
            };
            Ok(data::wanted(&model, &names, is_table))
        })
    }

    #[getter]
    fn is_of_walkers(&self) -> bool {
        matches!(self.held.results, Results::Walkers(_))
    }

    /// As in `summary.json`.
    fn summary(&self, py: Python) -> PyResult<String> {
        call(py, || match &self.held.results {
            Results::Posterior(run) => Ok(serde_json::to_string(&run.summary)?),
            Results::Walkers(run) => Ok(run.json().to_string()),
        })
    }

    /// The `variables` of `forge summary` in JSON.
    fn rows(
        &self,
        py: Python,
        expressions: Vec<String>,
        interval: Option<f64>,
        watch: &Watch,
    ) -> PyResult<String> {
        call(py, || {
            let Results::Posterior(run) = &self.held.results else {
                return Err(Error::usage("⟨expr⟩ and ⟨interval⟩ are for posteriors"));
            };
            let asked =
                (!expressions.is_empty()).then(|| self.fit()?.with_expressions(&expressions));
            let rows = summary::rows(run, asked.transpose()?.as_ref(), interval, watch)?;
            Ok(Value::from_iter(rows.iter().map(|row| (row.element.name.clone(), row.json())))
                .to_string())
        })
    }

    /// As in `run.json`.
    fn settings(&self) -> String {
        match &self.held.results {
            Results::Posterior(run) => json!(run.manifest.settings).to_string(),
            Results::Walkers(run) => json!(run.manifest.settings).to_string(),
        }
    }

    /// Each one's code and text.
    fn warnings(&self) -> Vec<(String, String)> {
        let warnings = match &self.held.results {
            Results::Posterior(run) => &run.summary.warnings,
            Results::Walkers(run) => &run.summary.warnings,
        };
        let each = |Warning { code, message, help }: &Warning| {
            let code = json!(code).as_str().unwrap_or_default().into();
            (code, format!("{message}\n  help: {}", spelt(help)))
        };
        warnings.iter().map(each).collect()
    }

    fn verdict(&self) -> (&'static str, &'static str, String) {
        let Verdict { level, headline, text } = match &self.held.results {
            Results::Posterior(run) => run.verdict(),
            Results::Walkers(run) => run.verdict(),
        };
        (level, headline, spelt(&text))
    }

    /// The draws and the sampler's statistics, or a walker model's parameters.
    fn groups(&self, py: Python) -> PyResult<Vec<Collected>> {
        call(py, || match &self.held.results {
            Results::Posterior(run) => Collected::all(&run.groups()?),
            Results::Walkers(run) => {
                let each =
                    |(variable, values): &(_, Vec<_>)| (GroupArray::of(variable), values.clone());
                Ok(vec![Collected::plain("parameters", run.parameters.iter().map(each).collect())])
            }
        })
    }

    /// The columns of a walker run's `trace.csv` after the first.
    fn trace(&self) -> Vec<(&'static str, f64, f64, f64, f64, u64)> {
        let Results::Walkers(run) = &self.held.results else { return Vec::new() };
        let rows = run.history.iter().map(|row| {
            let phase = if row.phase == VmcPhase::Optimise { "optimise" } else { "measure" };
            (phase, row.energy, row.variance, row.acceptance, row.width, row.rejected)
        });
        rows.collect()
    }

    fn predict(
        &self,
        py: Python,
        data: &Data,
        plan: (Option<usize>, Option<u64>),
        questions: Option<(String, String)>,
        is_expected: bool,
        watch: &Watch,
    ) -> PyResult<Vec<Collected>> {
        call(py, || {
            let questions = questions.as_ref().map(|(name, text)| (&name[..], text.clone()));
            let (fit, new_rows) = self.fit()?.ask(questions, is_expected, data.0.clone(), watch)?;
            let (draws, seed) = plan;
            let options = PredictOptions { new_rows, draws, seed, ..Default::default() };
            groups::predictions(&fit, &options, watch, Collected::all)
        })
    }

    fn predictive_check(&self, py: Python, watch: &Watch) -> PyResult<Vec<Collected>> {
        call(py, || groups::predictive_check(self.fit()?, None, watch, watch, Collected::all))
    }

    fn log_likelihood(&self, py: Python, watch: &Watch) -> PyResult<Vec<Collected>> {
        call(py, || groups::log_likelihood(self.fit()?, &[], watch, Collected::all))
    }

    /// As `forge loo` gives it in JSON.
    fn loo(&self, py: Python, only: Vec<String>, watch: &Watch) -> PyResult<String> {
        call(py, || {
            let loo = self.score(None, &only, watch)?;
            loo.advise(watch);
            Ok(loo.json(true).to_string())
        })
    }

    fn save(&self, py: Python, folder: PathBuf, force: bool, watch: &Watch) -> PyResult<()> {
        call(py, || self.held.save(&folder, force, watch))
    }
}

/// As `forge compare` gives it in JSON.
#[pyfunction]
pub fn compare(
    py: Python,
    runs: Vec<(String, PyRef<Run>)>,
    only: Vec<String>,
    watch: &Watch,
) -> PyResult<String> {
    let runs = Vec::from_iter(runs.iter().map(|(name, run)| (name.clone(), &**run)));
    let models: Vec<Loo> = call(py, || {
        runs.into_iter().map(|(name, run)| run.score(Some(name), &only, watch)).collect()
    })?;
    guarded(|| {
        let ranking = predict::compare(&models)?;
        predict::advise_on_comparison(&models, watch);
        Ok(Value::from_iter(ranking.iter().map(|ranked| ranked.json(&models))).to_string())
    })
}
