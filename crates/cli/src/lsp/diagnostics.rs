//! The compiler's diagnostics, as marks in one buffer.

use forge_front::diagnostic::Diagnostic;
use forge_front::source::FileId;
use forge_runtime::options::flag;
use lsp_types::{DiagnosticRelatedInformation, DiagnosticSeverity, DiagnosticTag, NumberOrString};

use super::names::used_by;
use super::workspace::{Checked, File};

pub fn of(checked: &Checked) -> Vec<lsp_types::Diagnostic> {
    let faults = checked.diagnostics.iter().map(|found| match found.is_error() {
        true => mark(checked, found, DiagnosticSeverity::ERROR),
        false => mark(checked, found, DiagnosticSeverity::WARNING),
    });
    let hints = checked.hints.iter().map(|hint| mark(checked, hint, DiagnosticSeverity::HINT));
    faults.chain(hints).collect()
}

/// It stands at the first label in this buffer, or else at the `use` that brings the fault in.
fn mark(
    checked: &Checked,
    found: &Diagnostic,
    severity: DiagnosticSeverity,
) -> lsp_types::Diagnostic {
    let (own, found) = (checked.own(), found.spelt(flag));
    let here = found.labels.iter().position(|label| label.span.file == own.id);
    let mut lines = vec![found.message.clone()];
    let bytes = if let Some(label) = here.map(|at| &found.labels[at]) {
        lines.push(label.text.clone());
        label.span.start..label.span.end
    } else {
        let elsewhere = found.labels.first().map(|label| label.span.file);
        let brings = |path: &_| {
            let used = used_by(checked, own, path);
            used.zip(elsewhere).is_some_and(|(used, id)| reaches(checked, used, id))
        };
        own.outline.uses.iter().find(|path| brings(path)).cloned().unwrap_or_default()
    };
    lines.extend(found.help.iter().map(|help| format!("help: {help}")));
    lines.retain(|line| !line.is_empty());
    let others = found.labels.iter().enumerate().filter(|&(at, _)| Some(at) != here);
    let related = others.filter_map(|(_, label)| {
        let location = checked.location(label.span)?;
        Some(DiagnosticRelatedInformation { location, message: label.text.clone() })
    });
    lsp_types::Diagnostic {
        range: own.text.range(bytes),
        severity: Some(severity),
        code: Some(NumberOrString::String(found.code.into())),
        source: Some("forge".into()),
        message: lines.join("\n"),
        related_information: Some(related.collect()),
        tags: (found.code == "lint::unused").then(|| vec![DiagnosticTag::UNNECESSARY]),
        ..Default::default()
    }
}

/// Whether `file` is `wanted` or first brings it in. Files are numbered as they are first read.
fn reaches(checked: &Checked, file: &File, wanted: FileId) -> bool {
    let mut reached = vec![file.id];
    for file in &checked.files {
        if reached.contains(&file.id) {
            let used = file.outline.uses.iter().filter_map(|path| used_by(checked, file, path));
            reached.extend(used.map(|used| used.id));
        }
    }
    reached.contains(&wanted)
}
