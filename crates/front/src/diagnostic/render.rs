//! Diagnostics for people, drawn by miette.

use std::fmt::{Display, Write};

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteError, MietteSpanContents,
    SourceCode, SourceSpan, SpanContents,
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
    let mut report = Report {
        code: Some(format!("{word}[{}]", diagnostic.code)),
        help: diagnostic.help.as_deref(),
        ..Report::new(severity, diagnostic.message.clone())
    };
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
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Report<'a> {
    severity: miette::Severity,
    code: Option<String>,
    message: String,
    help: Option<&'a str>,
    file: Option<&'a File>,
    labels: Vec<LabeledSpan>,
    related: Vec<Report<'a>>,
}

impl<'a> Report<'a> {
    fn new(severity: miette::Severity, message: String) -> Self {
        let (labels, related) = (Vec::new(), Vec::new());
        Self { severity, code: None, message, help: None, file: None, labels, related }
    }

    fn add(&mut self, label: &Label, sources: &'a Sources) {
        let (span, file) = (label.span, sources.file(label.span.file));
        if !is_drawable(&file.text, span.start, span.end) {
            let (line, column) = sources.position(span);
            let _ = write!(self.message, "\n{}:{line}:{column}: {}", file.name, label.text);
        } else if std::ptr::eq(*self.file.get_or_insert(file), file) {
            let text = Some(label.text.clone()).filter(|text| !text.is_empty());
            self.labels.push(match self.labels.is_empty() {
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

impl miette::Diagnostic for Report<'_> {
    fn code(&self) -> Option<Box<dyn Display + '_>> {
        Some(Box::new(self.code.as_ref()?))
    }

    fn severity(&self) -> Option<miette::Severity> {
        Some(self.severity)
    }

    fn help(&self) -> Option<Box<dyn Display + '_>> {
        Some(Box::new(self.help?))
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(self.file?)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        Some(Box::new(self.labels.iter().cloned()))
    }

    fn related(&self) -> Option<Box<dyn Iterator<Item = &dyn miette::Diagnostic> + '_>> {
        let related = self.related.iter().map(|report| report as &dyn miette::Diagnostic);
        (!self.related.is_empty()).then(|| Box::new(related) as _)
    }
}

impl SourceCode for File {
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
