//! A run that a program holds in memory, with all that it takes to go on from it or to save it.

use std::path::Path;
use std::sync::Arc;

use forge_front::model::Model;

use crate::data::{DataFile, DataSource};
use crate::fit::Run;
use crate::predict::{Fit, analyse, require_same_meaning};
use crate::program::accepted;
use crate::store::{IfExists, LastDraws, PosteriorRun, Source, WalkerRun};
use crate::{Error, Job, Observer, Program, Silent};

pub enum Results {
    Posterior(Arc<PosteriorRun>),
    Walkers(Box<WalkerRun>),
}

/// It does not depend on what becomes of its folder. Data in other files is read again when needed.
pub struct HeldRun {
    pub results: Results,
    /// What messages call it.
    name: String,
    sources: Vec<Source>,
    data: DataSource,
    /// Of a run of an earlier release, to show whether its meaning has changed.
    earlier: Option<LastDraws>,
}

impl HeldRun {
    /// The result of fitting `program` to `data`.
    pub fn new(run: Run, program: &Program, data: &DataSource) -> Result<HeldRun, Error> {
        let (results, sources) = (hold(run)?, Source::copies(&program.sources));
        Ok(HeldRun {
            results,
            name: "the fit".into(),
            sources,
            data: lasting(data)?,
            earlier: None,
        })
    }

    /// The run may be unfinished.
    pub fn open(folder: &Path) -> Result<HeldRun, Error> {
        let results = hold(Run::open(folder)?)?;
        let (sources, files, earlier) = match &results {
            Results::Posterior(run) => {
                let PosteriorRun { manifest, .. } = &**run;
                (
                    manifest.read_sources(folder)?,
                    &manifest.data_files,
                    LastDraws::of(folder, manifest),
                )
            }
            Results::Walkers(run) => {
                (run.manifest.read_sources(folder)?, &run.manifest.data_files, None)
            }
        };
        let (name, data) = (folder.display().to_string(), lasting(&files.source(folder))?);
        Ok(HeldRun { results, name, sources, data, earlier })
    }

    /// Takes `data` in place of the run's own, which has moved. It must be the same.
    pub fn move_data(&mut self, data: &DataSource) -> Result<(), Error> {
        self.data = lasting(data)?;
        match self.results {
            Results::Posterior(_) => self.fit().map(drop),
            Results::Walkers(_) => Ok(()),
        }
    }

    pub fn model(&self) -> Result<Model, Error> {
        Ok(accepted(analyse(&self.sources), &Silent)?.0)
    }

    /// For prediction and cross-validation.
    pub fn fit(&self) -> Result<Fit, Error> {
        let Results::Posterior(run) = &self.results else {
            return Err(Error::usage("this is for Bayesian models, and that is a walker model"));
        };
        let (name, threads) = (self.name.clone(), Job::ALONE.cores());
        let fit = Fit::of_run(name, run.clone(), &self.sources, &self.data, threads)?;
        require_same_meaning(self.earlier.as_ref(), &fit).map(|()| fit)
    }

    /// Writes the folder that `forge run` would have, which can be extended like any other.
    pub fn save(&self, path: &Path, replace: bool, observer: &dyn Observer) -> Result<(), Error> {
        let if_exists = if replace { IfExists::Replace } else { IfExists::Refuse };
        let HeldRun { sources, data, .. } = self;
        match &self.results {
            Results::Posterior(run) => run.save(path, if_exists, sources, data, observer),
            Results::Walkers(run) => run.save(path, if_exists, sources, data, observer),
        }
    }
}

/// The same data, wherever the working directory or a run's folder goes.
fn lasting(data: &DataSource) -> Result<DataSource, Error> {
    let data = data.with_copies_read();
    let mut data = data.map_err(|error| Error::diagnosed(&[error], &Default::default()))?;
    data.files = data.files.iter().map(DataFile::absolute).collect();
    Ok(data)
}

fn hold(run: Run) -> Result<Results, Error> {
    Ok(match run {
        Run::Posterior(mut run) => run.hold().map(|()| Results::Posterior(run.into()))?,
        Run::Walkers(run) => Results::Walkers(run),
    })
}
