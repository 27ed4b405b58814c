//! Diagnostics for editors and scripts.

use serde_json::{Value, json};

use super::{Diagnostic, Label};
use crate::source::Sources;

/// `{"diagnostics": [...]}`, with lines and columns counted from 1.
pub fn to_json(diagnostics: &[Diagnostic], sources: &Sources) -> Value {
    let label = |label: &Label| {
        let (line, column) = sources.position(label.span);
        let file = &sources.file(label.span.file).name;
        json!({ "file": file, "line": line, "column": column, "text": label.text })
    };
    let diagnostic = |diagnostic: &Diagnostic| {
        json!({
            "severity": if diagnostic.is_error() { "error" } else { "warning" },
            "code": diagnostic.code,
            "message": diagnostic.message,
            "help": diagnostic.help,
            "labels": diagnostic.labels.iter().map(label).collect::<Vec<_>>(),
        })
    };
    json!({ "diagnostics": diagnostics.iter().map(diagnostic).collect::<Vec<_>>() })
}
