//! What the commands that go on from a run share.

use std::path::{Path, PathBuf};

use clap::Args;
use forge_engine::Error as Failure;
use forge_engine::predict::{Error, Fit};

use super::earlier;
use super::machine::{cores, kernels};
use super::text::printable;
use super::voice::note;

#[derive(Args)]
pub struct FitArgs {
    /// A data file of the run itself, where that has moved; may be repeated
    #[arg(long, value_name = "FILE")]
    fit_data: Vec<PathBuf>,
}

impl FitArgs {
    pub fn open_quietly(&self, folder: &Path) -> Result<Result<Fit, Error>, Failure> {
        Ok(Fit::open(folder, &self.fit_data, kernels()?, cores()))
    }

    /// Opens a run, and says what is doubtful about its draws.
    pub fn open(&self, folder: &Path) -> Result<Fit, Failure> {
        let fit = self.open_quietly(folder)?.map_err(failure);
        let fit = fit.map_err(|failure| earlier::explain(folder, failure))?;
        let (folder, summary) = (folder.display(), &fit.summary);
        if !summary.finished {
            note(format_args!("note: {folder} is unfinished, with {} draws so far", fit.draws()));
        }
        for warning in &summary.warnings {
            note(format_args!("warning: in {folder}, {}", printable(&warning.message)));
        }
        Ok(fit)
    }
}

pub fn failure(error: Error) -> Failure {
    match error {
        Error::Run(error) => Failure::of_run(&error),
        Error::Bug(bug) => bug.into(),
        Error::Model(errors, sources) => Failure::diagnosed(&errors, &sources),
        Error::Refused { message, help } => {
            Failure::with_help(printable(&message), printable(&help))
        }
    }
}
