//! A run that a program holds in memory, with all that it takes to go on from it or to save it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use forge_front::model::Model;

use crate::data::DataSource;
use crate::fit::Run;
use crate::predict::{Fit, analyse};
use crate::program::accepted;
use crate::store::{Copies, IfExists, PosteriorRun, Source, WalkerRun};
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
    /// What the run keeps a copy of, and the files that it read.
    data: DataSource,
    /// Stands in for all of that, where files have moved.
    pub moved_data: DataSource,
    /// The folder of a run of an earlier release, which shows whether its meaning has changed.
    earlier: Option<PathBuf>,
}

impl HeldRun {
    /// The result of fitting `program` to `data`.
    pub fn new(run: Run, program: &Program, data: &DataSource) -> Result<HeldRun, Error> {
        let mut data = data.with_copies_read().map_err(|error| program.fail(&[error]))?;
        data.files = data.files.iter().map(std::path::absolute).collect::<Result<_, _>>()?;
        let (results, sources) = (hold(run)?, Source::copies(&program.sources));
        let (name, moved_data) = ("the fit".into(), DataSource::default());
        Ok(HeldRun { results, name, sources, data, moved_data, earlier: None })
    }

    /// The run may be unfinished.
    pub fn open(folder: &Path) -> Result<HeldRun, Error> {
        let results = hold(Run::open(folder)?)?;
        let (sources, files, is_earlier) = match &results {
            Results::Posterior(run) => {
                let manifest = &run.manifest;
                (
                    manifest.read_sources(folder)?,
                    &manifest.data_files,
                    manifest.is_of_earlier_language(),
                )
            }
            Results::Walkers(run) => {
                (run.manifest.read_sources(folder)?, &run.manifest.data_files, false)
            }
        };
        let data = files.source(folder).with_copies_read();
        let data = data.map_err(|error| Error::diagnosed(&[error], &Default::default()))?;
        let earlier = is_earlier.then(|| std::path::absolute(folder)).transpose()?;
        let (name, moved_data) = (folder.display().to_string(), DataSource::default());
        Ok(HeldRun { results, name, sources, data, moved_data, earlier })
    }

    pub fn model(&self) -> Result<Model, Error> {
        Ok(accepted(analyse(&self.sources), &Silent)?.0)
    }

    /// For prediction and cross-validation.
    pub fn fit(&self) -> Result<Fit, Error> {
        let Results::Posterior(run) = &self.results else {
            return Err(Error::usage("this is for Bayesian models, and that is a walker model"));
        };
        let data = if self.moved_data.is_empty() { &self.data } else { &self.moved_data };
        match &self.earlier {
            Some(folder) => Fit::in_folder(folder, run.clone(), &self.moved_data),
            None => {
                Fit::of_run(self.name.clone(), run.clone(), &self.sources, data, Job::ALONE.cores())
            }
        }
    }

    /// Writes the folder that `forge run` would have, which can be extended like any other.
    pub fn save(&self, path: &Path, replace: bool, observer: &dyn Observer) -> Result<(), Error> {
        let if_exists = if replace { IfExists::Replace } else { IfExists::Refuse };
        let copies = Copies { sources: &self.sources, data: &self.data.supplied };
        match &self.results {
            Results::Posterior(run) => run.save(path, if_exists, copies, observer),
            Results::Walkers(run) => run.save(path, if_exists, copies, observer),
        }
    }
}

fn hold(run: Run) -> Result<Results, Error> {
    Ok(match run {
        Run::Posterior(mut run) => run.hold().map(|()| Results::Posterior(run.into()))?,
        Run::Walkers(run) => Results::Walkers(run),
    })
}
