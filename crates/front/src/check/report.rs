//! Recording diagnostics so that they point at what the user wrote.

use super::{Checked, Checker, Reported};
use crate::diagnostic::{Diagnostic, MOST_SHOWN};
use crate::model::Call;
use crate::source::Span;

/// The most calls that one diagnostic lists.
const LONGEST_CHAIN: usize = 6;
/// The most names that a misspelt one is compared with.
const MOST_CANDIDATES: usize = 2000;

impl Checker {
    pub fn has_errors(&self) -> bool {
        self.spent.errors > 0
    }

    pub fn fail<T>(&mut self, error: Diagnostic) -> Checked<T> {
        self.report(error);
        Err(Reported)
    }

    pub fn report(&mut self, diagnostic: Diagnostic) {
        let diagnostic = self.located(diagnostic);
        // A function that is inlined twice has its faults once.
        let repeats = |earlier: &Diagnostic| {
            earlier.labels.first() == diagnostic.labels.first()
                && earlier.message == diagnostic.message
        };
        if !self.diagnostics.iter().rev().take(MOST_SHOWN).any(repeats) {
            self.spent.errors += usize::from(diagnostic.is_error());
            self.diagnostics.push(diagnostic);
        }
    }

    /// Moves a fault in the standard library to the user's call, and adds the user's call chain.
    pub fn located(&self, mut diagnostic: Diagnostic) -> Diagnostic {
        let in_library = |span: Span| self.sources.file(span.file).built_in;
        diagnostic.labels.dedup();
        let mut calls = self.written_calls().peekable();
        if let Some(call) = calls.peek()
            && diagnostic.labels.first().is_some_and(|label| in_library(label.span))
        {
            if !diagnostic.message.contains(&format!("`{}`", call.name)) {
                diagnostic.message = format!("in `{}`, {}", call.name, diagnostic.message);
            }
            diagnostic.labels.clear();
            diagnostic = diagnostic.label(call.site.span, "in this call");
        }
        if calls.peek().is_some() {
            diagnostic.labels.retain(|label| !in_library(label.span));
        }
        for call in calls.filter(|call| !call.built_in).take(LONGEST_CHAIN) {
            let site = call.site.span;
            let covers =
                |at: Span| at.file == site.file && (site.start..site.end).contains(&at.start);
            if !diagnostic.labels.iter().any(|label| covers(label.span)) {
                diagnostic = diagnostic.label(site, format!("`{}` is called here", call.name));
            }
        }
        diagnostic
    }

    /// The calls being inlined that the user wrote, innermost first.
    fn written_calls(&self) -> impl Iterator<Item = &Call> {
        self.model.calls_from(self.place.call).map(|call| &self.model[call]).filter(|call| {
            let is_helper = call.built_in && call.name.starts_with('_');
            !is_helper && !self.sources.file(call.site.span.file).built_in
        })
    }

    /// The name by which the user called the code now being checked.
    pub fn callee(&self) -> String {
        self.written_calls().next().map(|call| call.name.clone()).unwrap_or_default()
    }

    /// The text at `span`, if it is short and plain enough to stand in a message.
    pub fn excerpt(&self, span: Span) -> Option<&str> {
        let text = self.sources.text(span);
        (text.chars().count() <= 48 && !text.contains(['{', '\n'])).then_some(text)
    }

    /// The text at `span` in backticks, or else `otherwise`.
    pub fn quoted(&self, span: Span, otherwise: &str) -> String {
        self.excerpt(span).map_or_else(|| otherwise.into(), |text| format!("`{text}`"))
    }
}

/// The candidate that `name` most likely misspells.
pub fn closest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let folded = name.to_lowercase();
    let length = name.chars().count();
    let allowed = length.div_ceil(2).saturating_sub(1).min(3);
    let distance = |candidate: &str| strsim::osa_distance(&folded, &candidate.to_lowercase());
    let alike =
        candidates.into_iter().filter(|text| text.chars().count().abs_diff(length) <= allowed);
    let scored = alike.take(MOST_CANDIDATES).map(|candidate| (distance(candidate), candidate));
    scored.filter(|&(distance, _)| distance <= allowed).min().map(|(_, candidate)| candidate)
}
