//! Names, labels and numbers as a model writes them.

use forge_front::syntax::fragment;
use itertools::Itertools;
use rustc_hash::FxHashSet;

pub struct Names(FxHashSet<String>);

impl Names {
    pub fn new() -> Names {
        Names(["N", "pi", "inf"].map(String::from).into_iter().collect())
    }

    /// The nearest name to `wanted` that the language allows, and that is not yet taken.
    pub fn fresh(&mut self, wanted: &str) -> String {
        let is_part = |c: char| fragment::is_name(&format!("a{c}")) && c != '_';
        let mut name = wanted.split(|c| !is_part(c)).filter(|part| !part.is_empty()).join("_");
        if !fragment::is_name(&name) {
            name.insert_str(0, "x_");
        }
        let numbered = (2..).map(|number| format!("{name}_{number}"));
        let mut all = [name.clone()].into_iter().chain(numbered);
        all.find(|name| self.0.insert(name.clone())).expect("there is no last")
    }
}

/// A label for part of a name, with words for the signs that tell it from others.
pub fn in_words(label: &str) -> String {
    let signs = [
        ("<=", " to "),
        ("≤", " to "),
        (">=", " from "),
        ("≥", " from "),
        ("<", " under "),
        (">", " over "),
        ("+", " plus "),
    ];
    let words = signs.iter().fold(label.to_owned(), |text, (sign, word)| text.replace(sign, word));
    match (words.strip_prefix('-'), words.strip_suffix('-')) {
        (Some(rest), _) => format!("minus {rest}"),
        (_, Some(rest)) => format!("{rest} minus"),
        _ => words,
    }
}

pub fn literal(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// Without the digits that are small beside `spread`.
pub fn rounded(value: f64, spread: f64) -> f64 {
    if value == 0.0 || spread.is_nan() || spread <= 0.0 {
        return value;
    }
    match value.abs().log10().floor() - spread.log10().floor() + 1.0 {
        ..0.0 => 0.0,
        decimals => format!("{value:.*e}", decimals.min(16.0) as usize).parse().unwrap_or(value),
    }
}

/// To two digits.
pub fn scale(value: f64) -> String {
    number(rounded(value, value))
}

pub fn number(value: f64) -> String {
    if value == 0.0 || (1e-5..1e15).contains(&value.abs()) {
        (value + 0.0).to_string()
    } else {
        format!("{value:e}")
    }
}

/// `- 3`, or `+ 3` for a negative number.
pub fn less(value: f64) -> String {
    format!("{} {}", if value < 0.0 { '+' } else { '-' }, number(value.abs()))
}
