//! Why a call of the engine fails.

use std::fmt::Display;
use std::path::Path;

use forge_front::diagnostic::Diagnostic;
use forge_front::source::Sources;

/// What to tell the user: any diagnostics, then any message.
///
/// Every standard error converts to this, which is why it is not one itself.
#[derive(Debug, Default)]
pub struct Error {
    /// Faults in a model or its data.
    pub diagnostics: Vec<Diagnostic>,
    /// The texts that they point into.
    pub sources: Sources,
    pub message: Option<String>,
    /// What to try.
    pub help: Option<String>,
    /// Whether the options contradict each other or the model.
    pub is_usage: bool,
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Error {
        Error::of(error)
    }
}

impl Error {
    pub fn of(message: impl Display) -> Error {
        Error { message: Some(message.to_string()), ..Error::default() }
    }

    pub fn with_help(message: impl Display, help: impl Display) -> Error {
        Error { help: Some(help.to_string()), ..Error::of(message) }
    }

    /// `action` is a verb, such as "read".
    pub fn cannot(action: &str, path: &Path, cause: impl Display) -> Error {
        Error::of(format_args!("cannot {action} {}: {cause}", path.display()))
    }

    /// For a result that could have gone to another file.
    pub fn unwritable(path: &Path, cause: impl Display) -> Error {
        let help = Some("Choose another file with ⟨out⟩.".into());
        Error { help, ..Error::cannot("write", path, cause) }
    }

    pub fn usage(message: impl Display) -> Error {
        Error { is_usage: true, ..Error::of(message) }
    }

    pub fn diagnosed(diagnostics: &[Diagnostic], sources: &Sources) -> Error {
        Error { diagnostics: diagnostics.to_vec(), sources: sources.clone(), ..Error::default() }
    }

    /// A failure with nothing to tell, since it has been told elsewhere, as by process 0.
    pub fn reported() -> Error {
        Error::default()
    }
}
