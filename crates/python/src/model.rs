//! A compiled model, and fitting it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use forge_engine::calibrate::calibrate;
use forge_engine::fit::{self, FitOutcome, Overrides, Stop};
use forge_engine::formula::{self, Family};
use forge_engine::held::HeldRun;
use forge_engine::store::Source;
use forge_engine::{self as engine, Purpose};
use forge_front::{check, source};
use pyo3::prelude::*;

use crate::call::{Watch, call, raised, spelt};
use crate::data::{self, Data};
use crate::options::Options;
use crate::run::Run;

#[pyclass(frozen, module = "forge._forge")]
pub struct Program(pub Arc<engine::Program>);

#[pymethods]
impl Program {
    #[staticmethod]
    fn open(py: Python, path: PathBuf, watch: &Watch) -> PyResult<Program> {
        call(py, || Ok(Program(engine::Program::open(&path, Purpose::Sample, watch)?.into())))
    }

    /// `sources` has the model's name and text, and then those of any files that it uses. If it has
    /// none of those, they are read from the disk.
    #[staticmethod]
    fn compile(py: Python, sources: Vec<(String, String)>, watch: &Watch) -> PyResult<Program> {
        call(py, || {
            let mut read = |path: &Path| match &sources[1..] {
                [] => source::read(path),
                used => (used.iter().find(|(name, _)| Path::new(name) == path))
                    .map(|(_, text)| text.clone())
                    .ok_or(ErrorKind::NotFound.into()),
            };
            let (name, text) = &sources[0];
            let analysis = check::analyse(name, source::read_from(text.as_bytes())?, &mut read);
            Ok(Program(engine::Program::compile(analysis, Purpose::Sample, watch)?.into()))
        })
    }

    fn sources(&self) -> Vec<(String, String)> {
        Source::copies(&self.0.sources).into_iter().map(|one| (one.name, one.text)).collect()
    }

    fn wanted(&self, names: Vec<String>, is_table: bool) -> Vec<Option<bool>> {
        data::wanted(&self.0.model, &names, is_table)
    }

    /// As `forge calibrate` gives it in JSON.
    fn calibrate(
        &self,
        py: Python,
        data: &Data,
        plan: (usize, Option<u64>),
        tuning: (Option<u64>, Option<f64>),
        watch: &Watch,
    ) -> PyResult<String> {
        let ((simulations, seed), (warmup, target_accept)) = (plan, tuning);
        let tuning =
            Overrides::default().with("warmup", warmup).with("target_accept", target_accept);
        call(py, || {
            let found = calibrate(&self.0, &data.0, simulations, seed, &tuning, watch)?;
            found.advise(watch);
            Ok(found.json().to_string())
        })
    }

    fn sample(&self, py: Python, data: &Data, options: Options, watch: &Watch) -> PyResult<Run> {
        let (data, init) = (&data.0, options.init(py));
        let outcome = call(py, || {
            match fit::fit(&self.0, data, &options.for_engine(init.as_ref())?, watch)? {
                FitOutcome::Finished(run) => {
                    Ok(Ok(HeldRun::new(run.expect("this is process 0"), &self.0, data)?))
                }
                FitOutcome::Stopped { reason, steps } => Ok(Err((reason, steps))),
            }
        });
        outcome?.map(Run::new).map_err(|(reason, steps)| {
            let reason = match reason {
                Stop::Cancelled | Stop::CancelledBeforeStart => "an interrupt",
                Stop::Deadline => "⟨time-limit⟩",
                Stop::StopAfter => "⟨stop-after⟩",
            };
            let help = match options.out.is_some() {
                true => "To go on, call `sample` again with the same ⟨out⟩, and ⟨resume⟩.",
                false => "Only a fit that is given ⟨out⟩ can be resumed.",
            };
            let text = format!("{reason} stopped the fit after {steps} steps\n  help: {help}");
            raised::Stopped::new_err((spelt(&text), "stopped"))
        })
    }
}

#[pyfunction]
pub fn formula_reads(py: Python, formula: &str, names: Vec<String>) -> PyResult<Vec<bool>> {
    call(py, || names.iter().map(|name| formula::may_read(formula, name)).collect())
}

#[pyfunction]
pub fn write_formula(
    py: Python,
    formula: &str,
    family: &str,
    data: &Data,
    watch: &Watch,
) -> PyResult<String> {
    call(py, || Ok(formula::write(formula, Family::named(family)?, &data.0, watch)?.text))
}
