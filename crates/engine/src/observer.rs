//! How the engine reports to its caller, and how the caller cancels.

use std::fmt::Display;
use std::path::Path;

use forge_front::diagnostic::Diagnostic;
use forge_front::source::Sources;
use forge_inference::driver::RunEvent;

use crate::Error;

/// Follows a call of the engine. In a job, each process has its own.
pub trait Observer: Sync {
    fn notify(&self, _event: Event) {}

    /// Asked many times a second. A cancelled fit stops with a checkpoint.
    fn is_cancelled(&self) -> bool {
        false
    }

    /// Whether the caller has cancelled, and waits for nothing. A fit that has not begun never does.
    fn is_abandoned(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// Warnings about a model or its data, with the texts that they point into.
    Diagnostics(&'a [Diagnostic], &'a Sources),
    Message(Severity, &'a str),
    /// From here on, a fit that is cancelled stops soon.
    Started(FitStart<'a>),
    Run(RunEvent<'a>),
}

/// What a fit is about to do, once its data is loaded and its layout chosen.
#[derive(Clone, Copy)]
pub struct FitStart<'a> {
    /// Such as "4 chains on 2 CPU devices in 1 process".
    pub description: &'a str,
    pub folder: Option<&'a Path>,
    /// In the whole run.
    pub steps: u64,
    /// What the method calls them, such as "iterations".
    pub unit: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// What is being done.
    Status,
    Note,
    Warning,
}

/// Hears nothing, and never cancels.
pub struct Silent;

impl Observer for Silent {}

impl dyn Observer + '_ {
    pub fn require_not_cancelled(&self) -> Result<(), Error> {
        if self.is_cancelled() { Err(Error::of("cancelled")) } else { Ok(()) }
    }

    pub fn status(&self, text: impl Display) {
        self.notify(Event::Message(Severity::Status, &text.to_string()));
    }

    pub fn note(&self, text: impl Display) {
        self.notify(Event::Message(Severity::Note, &text.to_string()));
    }

    pub fn warn(&self, text: impl Display) {
        self.notify(Event::Message(Severity::Warning, &text.to_string()));
    }

    pub fn show(&self, warnings: &[Diagnostic], sources: &Sources) {
        self.notify(Event::Diagnostics(warnings, sources));
    }
}
