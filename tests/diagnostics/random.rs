//! Random programs, mostly ill-typed. None may panic or send the user into the library.

use forge_front::check::{Entry, reference};
use forge_front::source::FileId;
use forge_runtime::random::mix;

use crate::{analyse_text, rendered};

const PROGRAMS: u64 = 6_000;

const DECLARATIONS: &str = "data x: real[N]\ndata g: index(J)[N]\ndata S: real[J, J]\n\
                            data X: real[N, J]\nparam a\nparam v: real[J]\n\
                            fn f(t, y) { -a * y }\n";
const LEAVES: &[&str] =
    &["0", "1", "2", "0.5", "N", "J", "a", "a", "x", "g", "S", "X", "v", "v", "[1]", "f"];
/// Each `E` is an expression, `D` a distribution and `F` a call.
const FORMS: &[&str] = &[
    "F",
    "F",
    "F",
    "(E + E)",
    "(E // E)",
    "(E && E)",
    "(E @ E)",
    "E[E]",
    "E[E:E]",
    "E[:, E]",
    "[E, E]",
    "[E * i for i in 1:E]",
    "(if E { E } else { E })",
    "(scan i in 1:E from s = E { s + E })",
    "logpdf(D, E)",
    "log_ccdf(D, E)",
    "draw(D)",
    "draw(D, E)",
];
const STATEMENTS: &[&str] = &[
    "output o = E",
    "output o = E",
    "E ~ D",
    "param p ~ D",
    "param p: real[E] ~ D",
    "param p: real(lower = E)[E, E] = E ~ D",
];

struct Writer {
    state: u64,
    entries: Vec<Entry>,
}

impl Writer {
    fn below(&mut self, count: usize) -> usize {
        self.state = mix(self.state, 1);
        (self.state % count as u64) as usize
    }

    fn one_of(&mut self, forms: &[&str], depth: usize) -> String {
        let form = forms[self.below(forms.len())];
        let pieces = form.chars().map(|letter| match letter {
            'E' => self.expression(depth),
            'D' | 'F' => self.call(letter == 'D', depth),
            other => other.into(),
        });
        pieces.collect()
    }

    fn expression(&mut self, depth: usize) -> String {
        if self.below(3) >= depth { self.one_of(LEAVES, 0) } else { self.one_of(FORMS, depth - 1) }
    }

    fn call(&mut self, is_distribution: bool, depth: usize) -> String {
        let entry = loop {
            // Combinators are few, but have the most ways to go wrong.
            let (at, any) = (self.below(self.entries.len()), self.below(8) == 0);
            let entry = &self.entries[at];
            let is_wanted = any || !is_distribution || entry.group == "combinators";
            if entry.is_distribution == is_distribution && is_wanted {
                break entry.clone();
            }
        };
        let formals = entry.signature.rsplit('|').next().unwrap();
        let formals = formals.strip_prefix(entry.name).unwrap_or(formals);
        let mut arguments = Vec::new();
        for formal in top_level_items(formals.strip_prefix('(').unwrap_or(formals)) {
            let name = formal.trim().split([' ', ':', ')']).next().unwrap();
            if name == "distribution" {
                arguments.push(self.call(true, depth));
            } else if formal.contains(':') || !formal.contains('=') {
                arguments.push(self.expression(depth));
            } else if self.below(2) == 0 {
                arguments.push(format!("{name} = {}", self.expression(depth)));
            }
        }
        format!("{}({})", entry.name, arguments.join(", "))
    }
}

fn top_level_items(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let is_separator = |letter: char| {
        depth += i32::from("([".contains(letter)) - i32::from(")]".contains(letter));
        letter == ',' && depth == 0
    };
    list.split(is_separator).collect()
}

#[test]
fn every_program_gets_a_model_or_errors_in_its_own_file() {
    let mut writer = Writer { state: 0, entries: reference() };
    let mut accepted = 0;
    for _ in 0..PROGRAMS {
        let statement = writer.one_of(STATEMENTS, 2);
        let outcome =
            std::panic::catch_unwind(|| analyse_text(&format!("{DECLARATIONS}{statement}")));
        let analysis = outcome.unwrap_or_else(|_| panic!("{statement}"));
        let checks = analysis.model.iter().flat_map(|model| &model.checks);
        for fault in analysis.diagnostics.iter().chain(checks.map(|check| &check.error)) {
            let is_own = fault.labels.iter().all(|label| label.span.file == FileId(0));
            let is_plain = !fault.message.contains("`_") && !fault.message.contains("``");
            assert!(is_own && is_plain, "{statement}\n{fault:?}\n{}", rendered(&analysis));
        }
        accepted += u64::from(analysis.model.is_some());
    }
    assert!(accepted > PROGRAMS / 10, "only {accepted} programs were well typed");
}
