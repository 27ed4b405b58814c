//! How a command ends when it does not succeed.

use std::fmt::Display;
use std::path::Path;
use std::process::ExitCode;

use forge_engine::run;
use forge_front::diagnostic::Diagnostic;
use forge_front::source::Sources;

use super::text::printable;
use super::voice::{self, show};

/// `EX_TEMPFAIL`: there is a checkpoint to resume from.
pub const STOPPED: u8 = 75;

/// Why a command ends with status 1.
#[derive(Debug)]
pub enum Failure {
    Message(String),
    /// It has been shown already.
    Reported,
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Failure::Message(error.to_string())
    }
}

impl Failure {
    pub fn of(error: impl Display) -> Self {
        Failure::Message(error.to_string())
    }

    pub fn with_help(error: impl Display, help: impl Display) -> Self {
        Failure::Message(format!("{error}\n  help: {help}"))
    }

    /// `action` is a verb, such as "read".
    pub fn cannot(action: &str, path: &Path, cause: impl Display) -> Self {
        Failure::Message(format!("cannot {action} {}: {cause}", path.display()))
    }

    pub fn of_run(error: &run::Error) -> Self {
        let message = printable(&error.to_string());
        match error.help() {
            Some(help) => Failure::with_help(message, help),
            None => Failure::Message(message),
        }
    }

    pub fn shown(errors: &[Diagnostic], sources: &Sources) -> Self {
        show(errors, sources);
        Failure::Reported
    }

    pub fn report(self) -> ExitCode {
        if let Failure::Message(message) = self {
            voice::complain(format_args!("error: {message}"));
        }
        ExitCode::FAILURE
    }
}
