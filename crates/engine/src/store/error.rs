//! What can be wrong with a run's folder.

use std::fmt::Display;
use std::io;
use std::path::Path;

use super::ExistingRun;
use crate::Error;

impl Error {
    pub(super) fn reading(path: &Path) -> impl Fn(io::Error) -> Error {
        move |cause| Error::cannot("read", path, cause)
    }

    pub(super) fn writing(path: &Path) -> impl Fn(io::Error) -> Error {
        let help = "Once the folder can be written, ⟨resume⟩ goes on from the last checkpoint.";
        move |cause| Error { help: Some(help.into()), ..Error::cannot("write", path, cause) }
    }

    pub(super) fn damaged(path: &Path, reason: impl Display) -> Error {
        Error::with_help(
            format_args!("{} is damaged: {reason}", path.display()),
            "Nothing was overwritten. Restore the file, or run again with another ⟨out⟩.",
        )
    }

    pub(super) fn newer(path: &Path, reason: impl Display) -> Error {
        Error::with_help(
            format_args!("{} comes from a newer forge: {reason}", path.display()),
            "Nothing was overwritten. Use the version of forge that made the run.",
        )
    }

    pub(super) fn foreign(path: &Path) -> Error {
        Error::with_help(
            format_args!("{} is in the way, and does not belong to a forge run", path.display()),
            "Move it, or choose another ⟨out⟩.",
        )
    }

    pub(super) fn locked(folder: &Path) -> Error {
        Error::with_help(
            format_args!("another forge process is using {}", folder.display()),
            "Wait for it to end, or choose another ⟨out⟩.",
        )
    }

    pub(super) fn not_a_run(folder: &Path) -> Error {
        Error::with_help(
            format_args!("{} is not a run's folder: it has no run.json", folder.display()),
            "Name the folder that `forge run` saved in, such as runs/model-1.",
        )
    }

    pub(crate) fn cannot_resume(folder: &Path, difference: impl Display) -> Error {
        Error::with_help(
            format_args!("cannot resume the run in {}: {difference}", folder.display()),
            "Nothing was overwritten. To start again, choose another ⟨out⟩ or pass ⟨force⟩ in place of ⟨resume⟩.",
        )
    }
}

/// Adds to the faults of a model or its data, if they may be just as an earlier release had them.
pub fn explain_if_earlier(folder: &Path, mut error: Error) -> Error {
    let is_earlier = || ExistingRun::of(folder).is_some_and(|run| run.is_of_earlier_language);
    if error.message.is_none() && !error.diagnostics.is_empty() && is_earlier() {
        error.message = Some(format!(
            "an earlier release of forge made the run in {}. If its model and data are as they \
             were, they have changed their meaning, so mend them and fit again. `forge summary` and \
             `forge report` still read the run.",
            folder.display()
        ));
    }
    error
}
