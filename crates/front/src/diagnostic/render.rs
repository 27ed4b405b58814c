//! Diagnostics for people, drawn by miette.

use std::fmt::Write;

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, MietteError,
    MietteSpanContents, SourceCode, SourceSpan, SpanContents,
};

use super::{Diagnostic, Label};
use crate::source::{File, Sources};

/// A label on or beside a line of more bytes than this is given by its position alone.
const LONGEST_LINE: usize = 1000;

/// The message, the labelled source and the help, ending in a line break.
pub fn render(diagnostic: &Diagnostic, sources: &Sources, colour: bool) -> String {
    let (severity, word) = match diagnostic.is_error() {
        true => (miette::Severity::Error, "error"),
        false => (miette::Severity::Warning, "warning"),
    };
    let mut report = Report::new(severity, diagnostic.message.clone());
    report.text.code = Some(format!("{word}[{}]", diagnostic.code));
    report.text.help = diagnostic.help.clone();
    for label in &diagnostic.labels {
        report.add(label, sources);
    }
    let theme = if colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    // Messages hold paths and values that people search for and copy, so they are not wrapped.
    let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false);
    let mut text = String::new();
    match handler.with_links(false).render_report(&mut text, &report) {
        Ok(()) => text,
        Err(_) => format!("{word}[{}]: {}\n", diagnostic.code, diagnostic.message),
    }
}

/// miette draws one file for each report, so labels in further files go in related reports.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{text}")]
#[diagnostic(forward(text))]
struct Report<'s> {
    text: MietteDiagnostic,
    #[source_code]
    file: Option<&'s File>,
    #[related]
    related: Vec<Report<'s>>,
}

impl<'s> Report<'s> {
    fn new(severity: miette::Severity, message: String) -> Self {
        let text = MietteDiagnostic::new(message).with_severity(severity);
        Self { text, file: None, related: Vec::new() }
    }

    fn add(&mut self, label: &Label, sources: &'s Sources) {
        let (span, file) = (label.span, sources.file(label.span.file));
        if !is_drawable(&file.text, span.start, span.end) {
            let (line, column) = sources.position(span);
            let _ = write!(self.text.message, "\n{}:{line}:{column}: {}", file.name, label.text);
        } else if std::ptr::eq(*self.file.get_or_insert(file), file) {
            let text = Some(label.text.clone()).filter(|text| !text.is_empty());
            let labels = self.text.labels.get_or_insert_default();
            labels.push(match labels.is_empty() {
                true => LabeledSpan::new_primary_with_span(text, span.start..span.end),
                false => LabeledSpan::new_with_span(text, span.start..span.end),
            });
        } else {
            if self.related.is_empty() {
                let message = format!("see also {}", file.name);
                self.related.push(Report::new(miette::Severity::Advice, message));
            }
            self.related[0].add(label, sources);
        }
    }
}

fn is_drawable(text: &str, start: usize, end: usize) -> bool {
    let from = text[..start].rmatch_indices('\n').nth(1).map_or(0, |(at, _)| at);
    let to = text[end..].match_indices('\n').nth(1).map_or(text.len(), |(at, _)| end + at);
    text[from..to].lines().all(|line| line.len() <= LONGEST_LINE)
}

impl SourceCode for &File {
    /// As for any text, but named, and with columns that count characters instead of bytes.
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        before: usize,
        after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let found = self.text.read_span(span, before, after)?;
        let start = found.span().offset();
        let lead = self.text.get(start.saturating_sub(found.column())..start);
        Ok(Box::new(MietteSpanContents::new_named(
            self.name.clone(),
            found.data(),
            *found.span(),
            found.line(),
            lead.map_or(found.column(), |lead| lead.chars().count()),
            found.line_count(),
        )))
    }
}
