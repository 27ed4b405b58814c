//! Bounds on a model's text and on what is said of it, which keep checking quick whatever it is.

use super::{Checked, Checker};
use crate::diagnostic::Diagnostic;
use crate::source::{FileId, MOST_BYTES, Span};
use crate::syntax::{self, ast::Statement};

/// Finding a name takes time in proportion to the number declared.
const MOST_LINES: usize = 50_000;
const DEEPEST_USE: usize = 64;
pub(super) const MOST_DIAGNOSTICS: usize = 100;

impl Checker {
    /// Parses a file, unless it makes the model's text too long. That is blamed on `cause`.
    pub(super) fn parse(&mut self, file: FileId, cause: Option<Span>) -> Checked<Vec<Statement>> {
        let text = &self.sources.file(file).text;
        let (bytes, lines) = &mut self.imports.length;
        *bytes += text.len();
        *lines += text.lines().count().max(text.matches('\r').count());
        if *bytes > MOST_BYTES || *lines > MOST_LINES {
            let mut error = Diagnostic::error("limit::source", "the model's text is too long").help(format!(
                "with the files that it uses, it may have {MOST_LINES} lines and {} MiB; numbers \
                 belong in a data file, and a loop or an array does the work of many statements",
                MOST_BYTES >> 20
            ));
            if let Some(cause) = cause {
                error = error.label(cause, "this file takes it past the limit");
            }
            return self.fail(error);
        }
        let (statements, diagnostics) = syntax::parse(file, text);
        self.diagnostics.extend(diagnostics);
        Ok(statements)
    }

    pub(super) fn demand_shallow_use(&mut self, span: Span) -> Checked<()> {
        if self.place.depth <= DEEPEST_USE {
            return Ok(());
        }
        let error = Diagnostic::error("limit::depth", "files use each other too deeply");
        let help =
            format!("the limit is {DEEPEST_USE} levels; look for a link that leads in a circle");
        self.fail(error.label(span, "the limit is reached here").help(help))
    }
}

/// Leaves the first diagnostics, and a count of the others.
pub(super) fn shorten(diagnostics: &mut Vec<Diagnostic>) {
    if diagnostics.len() > MOST_DIAGNOSTICS + 1 {
        let more = diagnostics.drain(MOST_DIAGNOSTICS..).count();
        let message = format!("{more} more errors and warnings are not shown");
        diagnostics.push(Diagnostic::warning("limit::diagnostics", message));
    }
}
