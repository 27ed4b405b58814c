//! What the commands that go on from a run share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use forge_engine::Error;
use forge_engine::data::DataSource;
use forge_engine::predict::Fit;
use forge_engine::store::PosteriorRun;
use forge_runtime::options::{flag, spell};

use super::reporter::note;
use super::text::printable;

#[derive(Args)]
pub struct FitArgs {
    /// A data file of the run itself, where that has moved; may be repeated
    #[arg(long, value_name = "FILE")]
    fit_data: Vec<PathBuf>,
}

impl FitArgs {
    pub fn data(&self) -> DataSource {
        DataSource::files(&self.fit_data, Default::default())
    }

    /// Opens a run, and says what is doubtful about its draws.
    pub fn open(&self, folder: &Path) -> Result<Fit, Error> {
        let fit = Fit::open(folder, &self.data())?;
        let (folder, summary) = (folder.display(), &fit.run.summary);
        if !summary.finished {
            let draws = fit.draw_count();
            note(format_args!("note: {folder} is unfinished, with {draws} draws so far"));
        }
        for warning in &summary.warnings {
            note(format_args!("warning: in {folder}, {}", printable(&warning.message)));
        }
        Ok(fit)
    }
}

#[derive(Args)]
pub struct QuestionArgs {
    /// Add a variable, such as 'gap = b["full"] - b["junior"]'; may be repeated
    #[arg(long, value_name = "EXPRESSION", allow_hyphen_values = true)]
    pub expr: Vec<String>,

    #[command(flatten)]
    fit: FitArgs,
}

impl QuestionArgs {
    /// The fit that predicts the expressions, if there are any.
    pub fn ask(&self, folder: &Path, run: &Arc<PosteriorRun>) -> Result<Option<Fit>, Error> {
        let ask =
            || Fit::in_folder(folder, run.clone(), &self.fit.data())?.with_expressions(&self.expr);
        (!self.expr.is_empty()).then(ask).transpose()
    }
}

/// Says why `what` is not in the run's `posterior.zarr`. The command has done what it was asked.
pub fn note_if_not_stored(what: &str, stored: Result<(), Error>) {
    if let Err(Error { message, diagnostics, .. }) = stored {
        let cause = message.or_else(|| Some(diagnostics.first()?.message.clone()));
        let cause = spell(&cause.unwrap_or_default(), flag);
        note(format_args!("note: posterior.zarr does not gain {what}: {cause}"));
    }
}
