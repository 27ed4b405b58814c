//! Errors and warnings as data. The stage that finds a fault words it; this module shows it.

mod json;
mod render;

use forge_runtime::options::{Spelling, spell};
pub use json::to_json;
pub use render::render;
use serde::{Deserialize, Deserializer, Serialize};

use crate::source::Span;

/// A stage that has found more errors than this looks no further.
pub const MOST_SHOWN: usize = 100;

/// A string in forge's own code. Behind an alias, serde does not try to borrow it from the input.
pub type Literal = &'static str;

/// Deserialises a `Literal`. A process reads one built model, which has few of these.
pub fn leak<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Literal, D::Error> {
    Ok(String::deserialize(deserializer)?.leak())
}

/// Leaves the first diagnostics, and a note that there are others.
pub fn shorten(diagnostics: &mut Vec<Diagnostic>) {
    if diagnostics.len() > MOST_SHOWN {
        diagnostics.truncate(MOST_SHOWN);
        let message = format!("only the first {MOST_SHOWN} errors and warnings are shown");
        diagnostics.push(Diagnostic::warning("limit::diagnostics", message));
    }
}

/// Labels come from data, and must not move the cursor or start a line.
pub fn printable(text: &str) -> String {
    let show = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(show).collect()
}

/// Such as "1 chain" or "2 processes".
pub fn count(n: usize, noun: &str) -> String {
    match noun {
        _ if n == 1 => format!("1 {noun}"),
        "axis" => format!("{n} axes"),
        _ => format!("{n} {noun}{}", if noun.ends_with('s') { "es" } else { "s" }),
    }
}

/// Such as "`a`, `b` and `c`".
pub fn listed(names: &[&str]) -> String {
    match names {
        [] => String::new(),
        [only] => format!("`{only}`"),
        [most @ .., last] => format!("`{}` and `{last}`", most.join("`, `")),
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub span: Span,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub is_warning: bool,
    /// Stable, of the form `stage::fault`, with an entry in `docs/diagnostics.md`.
    #[serde(deserialize_with = "leak")]
    pub code: Literal,
    pub message: String,
    /// The first label is the place at fault.
    pub labels: Vec<Label>,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn error(code: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { is_warning: false, code, message, labels: Vec::new(), help: None }
    }

    pub fn warning(code: &'static str, message: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::error(code, message) }
    }

    pub fn label(mut self, span: Span, text: impl Into<String>) -> Self {
        self.labels.push(Label { span, text: text.into() });
        self
    }

    pub fn help(mut self, text: impl Into<String>) -> Self {
        self.help = Some(text.into());
        self
    }

    /// With the options that it names as a door writes them.
    pub fn spelt(&self, spelling: Spelling) -> Self {
        let mut spelt = self.clone();
        let labels = spelt.labels.iter_mut().map(|label| &mut label.text);
        for text in labels.chain(&mut spelt.help).chain([&mut spelt.message]) {
            *text = spell(text, spelling);
        }
        spelt
    }

    pub fn is_error(&self) -> bool {
        !self.is_warning
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::{File, Sources};

    fn example() -> (Diagnostic, Sources) {
        let mut sources = Sources::default();
        let mut add = |name: &str, text: &str| {
            sources.add(File { name: name.into(), text: text.into(), built_in: false })
        };
        let library = add("lib.bfm", "fn f(a) { a }\n");
        let model = add("m.bfm", "use \"lib.bfm\"\nlet σ = f(1, 2)\n");
        let diagnostic = Diagnostic::error("check::example", "`f` takes one argument")
            .label(Span { file: model, start: 23, end: 30 }, "two are given")
            .label(Span { file: library, start: 3, end: 4 }, "defined here")
            .help("remove one");
        (diagnostic, sources)
    }

    #[test]
    fn labels_in_several_files_are_all_drawn() {
        let (diagnostic, sources) = example();
        insta::assert_snapshot!(render(&diagnostic, &sources, false));
        assert!(render(&diagnostic, &sources, true).contains('\u{1b}'));
    }

    #[test]
    fn a_warning_needs_no_label() {
        let text = render(&Diagnostic::warning("a::b", "mind"), &Sources::default(), false);
        assert_eq!(text, "warning[a::b]\n\n  ⚠ mind\n");
    }

    #[test]
    fn json_counts_characters_from_one() {
        let (diagnostic, sources) = example();
        let expected = serde_json::json!({"diagnostics": [{
            "severity": "error",
            "code": "check::example",
            "message": "`f` takes one argument",
            "help": "remove one",
            "labels": [
                {"file": "m.bfm", "line": 2, "column": 9, "text": "two are given"},
                {"file": "lib.bfm", "line": 1, "column": 4, "text": "defined here"},
            ],
        }]});
        assert_eq!(to_json(&[diagnostic], &sources), expected);
    }
}
