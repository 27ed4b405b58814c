//! Fitting the model, and what follows from a fit. These take the flags of the commands that they
//! stand for.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use forge_engine::Error;
use forge_engine::store::MANIFEST;
use forge_runtime::temporary::Scratch;

use super::Repl;
use super::draft::Draft;
use crate::failure::STOPPED;
use crate::reporter::note;
use crate::signals::{self, Response};
use crate::{output, parser};

pub struct Fitted {
    pub folder: PathBuf,
    draft: Draft,
    has_same_data: bool,
}

pub struct Fits {
    scratch: Scratch,
    /// The last fit that finished.
    last: Option<Fitted>,
    /// Where the last one was written, finished or not, for `--resume`.
    attempted: Option<PathBuf>,
    count: usize,
}

impl Fits {
    pub fn new() -> Result<Fits, Error> {
        let scratch = Scratch::folder_in(&std::env::temp_dir()).map_err(|error| {
            Error::of(format!("cannot make a temporary folder for fits: {error}"))
        })?;
        Ok(Fits { scratch, last: None, attempted: None, count: 0 })
    }

    /// Takes a saved run of `draft` as the last fit. Later fits leave its folder alone.
    pub fn adopt(&mut self, folder: PathBuf, draft: Draft) {
        self.last = Some(Fitted { folder, draft, has_same_data: true });
    }

    pub fn data_changed(&mut self) {
        self.last.iter_mut().for_each(|last| last.has_same_data = false);
    }

    /// Frees the temporary folders that nothing refers to.
    fn tidy(&self) {
        let kept = [self.attempted.as_ref(), self.last.as_ref().map(|last| &last.folder)];
        for folder in (1..=self.count).map(|number| self.temporary(number)) {
            if !kept.contains(&Some(&folder)) {
                // The whole of the scratch folder goes at the end.
                let _ = std::fs::remove_dir_all(folder);
            }
        }
    }

    fn temporary(&self, number: usize) -> PathBuf {
        self.scratch.path().join(format!("fit-{number}"))
    }
}

/// Does a command, which Ctrl-C stops without ending the REPL.
fn forge(arguments: impl IntoIterator<Item = OsString>) -> Result<ExitCode, Error> {
    let earlier = signals::respond(Response::CancelCommand);
    let status = crate::execute(arguments.into_iter().collect());
    signals::respond(earlier);
    status
}

/// The value of `--out` among the flags of a command that has one.
fn out_of(command: &str, flags: &[String]) -> Option<PathBuf> {
    let parser = parser().find_subcommand(command)?.clone().no_binary_name(true);
    parser.ignore_errors(true).try_get_matches_from(flags).ok()?.remove_one("out")
}

impl Repl {
    pub(super) fn fit(&mut self, flags: &[String]) -> Result<(), Error> {
        let mut arguments = self.on_model("run", flags)?;
        arguments.extend(self.data_flags());
        let fits = &mut self.fits;
        let folder = out_of("run", flags).unwrap_or_else(|| {
            let resumed = fits.attempted.clone().filter(|_| flags.contains(&"--resume".into()));
            fits.count += usize::from(resumed.is_none());
            let folder = resumed.unwrap_or_else(|| fits.temporary(fits.count));
            arguments.extend(["--out".into(), folder.clone().into()]);
            folder
        });
        let manifest = || output::modified(&folder.join(MANIFEST));
        let before = manifest();
        let status = forge(arguments);
        let is_help = flags.iter().any(|flag| flag == "--help" || flag == "-h");
        if manifest() != before {
            fits.last.take_if(|last| last.folder == folder);
            fits.attempted = Some(folder.clone());
        }
        if status.as_ref().is_ok_and(|&status| status == ExitCode::SUCCESS) && !is_help {
            fits.attempted = Some(folder.clone());
            fits.last = Some(Fitted { folder, draft: self.draft.clone(), has_same_data: true });
        }
        fits.tidy();
        outcome(status?)
    }

    /// Runs `forge explain` on the model.
    pub(super) fn explain(&self) -> Result<(), Error> {
        outcome(forge(self.on_model("explain", &[])?)?)
    }

    /// Runs a command, such as `summary`, on the last fit.
    pub(super) fn review(&self, command: &str, flags: &[String]) -> Result<(), Error> {
        let folder = &self.last_fit()?.folder;
        if ["report", "predict"].contains(&command)
            && out_of(command, flags).is_none()
            && folder.starts_with(self.fits.scratch.path())
        {
            note(
                "note: this file goes with the next `:fit`, or when the REPL ends; `--out FILE` keeps it",
            );
        }
        let mut start = vec![command.into(), folder.clone().into()];
        let has_new_definitions = self.current_fit().is_ok_and(|fit| fit.draft != self.draft);
        if has_new_definitions && command == "predict" {
            start.extend(["--outputs-of".into(), self.model_file()?.into()]);
        } else if has_new_definitions && command != "loo" {
            note("note: this has the outputs as they were at the fit; `:predict` has the new ones");
        }
        outcome(forge(start.into_iter().chain(flags.iter().map(OsString::from)))?)
    }

    /// The last fit, with a note if the model or the data has moved on.
    pub(super) fn last_fit(&self) -> Result<&Fitted, Error> {
        let last = self.fits.last.as_ref();
        let last =
            last.ok_or_else(|| Error::with_help("there is no fit yet", "Try `:fit` or `:prior`."))?;
        if self.current_fit().is_err() {
            note("note: the model or its data has changed since this fit");
        }
        Ok(last)
    }

    /// The last fit if its draws are of the present model, and otherwise what to do.
    pub(super) fn current_fit(&self) -> Result<&Fitted, &'static str> {
        match &self.fits.last {
            None => Err("it depends on parameters; `:fit` the model to see it"),
            Some(last) if last.has_same_data && last.draft.has_density_of(&self.draft) => Ok(last),
            Some(_) => Err("the model or its data has changed; `:fit` it again to see this"),
        }
    }

    pub(super) fn data_flags(&self) -> Vec<OsString> {
        let files = self.data.files.iter().flat_map(|file| ["--data".into(), file.into()]);
        files.chain(self.data.drop_missing.then(|| "--drop-missing".into())).collect()
    }

    fn on_model(&self, command: &str, flags: &[String]) -> Result<Vec<OsString>, Error> {
        if self.draft.entries.is_empty() {
            let help = "Type its statements, or `:load FILE`.";
            return Err(Error::with_help("there is no model yet", help));
        }
        let start = [command.into(), self.model_file()?.into()];
        Ok(start.into_iter().chain(flags.iter().map(OsString::from)).collect())
    }

    /// Writes the model as it stands, for a command to read.
    fn model_file(&self) -> Result<PathBuf, Error> {
        let folder = self.fits.scratch.path();
        let file = folder.join("model.bfm");
        std::fs::write(&file, self.draft.text(folder))
            .map_err(|error| Error::cannot("write", &file, error))?;
        Ok(file)
    }
}

/// A command that gives a bad status has said why.
fn outcome(status: ExitCode) -> Result<(), Error> {
    let is_fine = [ExitCode::SUCCESS, STOPPED.into()].contains(&status);
    if is_fine { Ok(()) } else { Err(Error::reported()) }
}
