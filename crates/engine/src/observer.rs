//! How the engine reports to its caller, and how the caller cancels.

use std::fmt::Display;

use forge_front::diagnostic::Diagnostic;
use forge_front::source::Sources;

/// Follows a call of the engine. In a job, each process has its own.
pub trait Observer: Sync {
    fn notify(&self, _event: Event) {}

    /// Asked many times a second. A cancelled fit stops with a checkpoint.
    fn is_cancelled(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// Warnings about a model or its data, with the texts that they point into.
    Diagnostics(&'a [Diagnostic], &'a Sources),
    Message(Severity, &'a str),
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
