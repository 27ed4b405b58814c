//! An expression's value and shape, as text.

use forge_inference::columns::Column;
use forge_inference::density::{Axis, Variable};
use itertools::Itertools;

use crate::table::aligned;
use crate::text::printable;

/// A longer axis shows only its ends.
const LONGEST_LIST: usize = 10;
const MOST_ROWS: usize = 16;
const MOST_COLUMNS: usize = 8;

/// `words` are the bits of the elements, in row-major order. If they are positions among
/// `labels`, those are shown.
pub fn describe(variable: &Variable, words: &[u64], labels: &[String]) -> String {
    let digits = if variable.axes.is_empty() { 10 } else { 5 };
    let cell = |at: Option<usize>| match at.map(|at| words[at]) {
        None => "…".into(),
        Some(word) if let Some(label) = labels.get((word as usize).wrapping_sub(1)) => {
            printable(label)
        }
        Some(word) if variable.is_int => (word as i64).to_string(),
        Some(word) => significant(f64::from_bits(word), digits),
    };
    let kind = type_of(variable);
    let table = match &variable.axes[..] {
        [] => return format!("{}: {kind}", cell(Some(0))),
        _ if words.is_empty() => return format!("[]: {kind}"),
        [Axis { labels: None, length, .. }] => {
            return format!("[{}]: {kind}", ends(*length, LONGEST_LIST).map(cell).join(", "));
        }
        [down, across] => {
            let columns = || ends(across.length, MOST_COLUMNS);
            let headings: Vec<_> = columns().map(|column| label(across, column)).collect();
            let rows = ends(down.length, MOST_ROWS).map(|row| {
                let cells = columns()
                    .map(|column| cell(row.zip(column).map(|(r, c)| r * across.length + c)));
                [label(down, row)].into_iter().chain(cells).collect()
            });
            aligned([""].into_iter().chain(headings.iter().map(String::as_str)), rows)
        }
        axes => {
            let name = |at: Option<usize>| match (axes, at) {
                ([_, _, ..], Some(at)) => {
                    Column::at(variable, at).name()[variable.name.len()..].into()
                }
                _ => label(&axes[0], at),
            };
            aligned(["", ""], ends(words.len(), MOST_ROWS).map(|at| vec![name(at), cell(at)]))
        }
    };
    let lines = table.lines().filter(|line| !line.trim().is_empty());
    lines.fold(kind, |text, line| format!("{text}\n  {line}"))
}

/// Such as `real[N = 333, 2]`.
fn type_of(variable: &Variable) -> String {
    let kind = if variable.is_int { "int" } else { "real" };
    let mut sizes = variable.axes.iter().map(|Axis { name, length, .. }| match name {
        Some(name) => format!("{name} = {length}"),
        None => length.to_string(),
    });
    if variable.axes.is_empty() { kind.into() } else { format!("{kind}[{}]", sizes.join(", ")) }
}

/// The positions to show, with `None` for those in between.
fn ends(length: usize, most: usize) -> impl Iterator<Item = Option<usize>> {
    let (head, tail) = if length > most { (most - 3, length - 2) } else { (length, length) };
    (0..head).map(Some).chain((head < tail).then_some(None)).chain((tail..length).map(Some))
}

fn label(axis: &Axis, at: Option<usize>) -> String {
    match (at, &axis.labels) {
        (None, _) => "…".into(),
        (Some(at), Some(labels)) => labels[at].clone(),
        (Some(at), None) => (at + 1).to_string(),
    }
}

fn significant(value: f64, digits: usize) -> String {
    let rounded = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    // Digits before the point are never rounded away.
    let whole = 10_f64.powi(digits as i32)..1e15;
    let value = if whole.contains(&value.abs()) { value.round() } else { rounded };
    format!("{value:?}").trim_end_matches(".0").to_lowercase()
}
