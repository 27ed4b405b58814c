//! What every kind of table shares: which columns hold what is wanted, and the arrays they make.

use unicode_normalization::UnicodeNormalization;

use super::file::{Found, Role, Wanted};
use super::place::Place;
use super::values::{Kind, Values, quote};
use crate::diagnostic::Diagnostic;

/// A cell without the spaces around it. A quote after a space is not one to the CSV parser.
#[inline]
pub fn trim(cell: &str) -> &str {
    let trimmed = cell.trim();
    let quoted = || trimmed.strip_prefix('"')?.strip_suffix('"');
    if cell.starts_with(' ') { quoted().map_or(trimmed, str::trim) } else { trimmed }
}

pub fn fold(name: &str) -> String {
    let name = trim(name).to_lowercase();
    if name.is_ascii() { name } else { name.nfc().collect() }
}

/// The 3 of `X.3`.
pub fn number_in(name: &str, stem: &str) -> Option<usize> {
    name.strip_prefix(stem)?.strip_prefix('.')?.parse().ok()
}

/// The names as messages list them.
pub fn listed(names: &[String]) -> Vec<String> {
    names.iter().map(|name| trim(name).to_owned()).filter(|name| !name.is_empty()).collect()
}

/// The columns that hold something wanted.
struct Match {
    exact: bool,
    columns: Result<Vec<usize>, Diagnostic>,
}

/// The columns of one table that are to be read.
pub struct Selection<'a> {
    file: &'a str,
    wanted: &'a [Wanted<'a>],
    /// For each thing wanted.
    matches: Vec<Option<Match>>,
}

impl<'a> Selection<'a> {
    pub fn new(file: &'a str, names: &[String], wanted: &'a [Wanted]) -> Self {
        let mut matches: Vec<_> = wanted.iter().map(|w| select(file, names, w, wanted)).collect();
        // A column is a dimension's size only in a table of single values.
        let has_arrays = (wanted.iter().zip(&matches))
            .any(|(w, m)| matches!((w.role, m), (Role::Array(1..), Some(_))));
        for (wanted, matched) in wanted.iter().zip(&mut matches) {
            matched.take_if(|_| has_arrays && wanted.role == Role::Size);
        }
        Self { file, wanted, matches }
    }

    /// Each column's position in the table, what to read it as, and where its values go.
    pub fn columns(&self) -> impl Iterator<Item = (usize, Kind, Values)> {
        self.wanted.iter().zip(&self.matches).flat_map(|(wanted, matched)| {
            let positions = matched.iter().flat_map(|matched| matched.columns.iter().flatten());
            let is_one = positions.clone().count() == 1;
            let window = wanted.window.map(|w| if is_one { w.clone() } else { w.on_column() });
            positions.map(move |&at| (at, wanted.kind, Values::new(wanted.kind, window.clone())))
        })
    }

    /// Each thing wanted, given the values of `columns` in their order.
    pub fn assemble(
        self,
        mut read: impl Iterator<Item = Result<(Values, Place), Diagnostic>>,
    ) -> Vec<Option<Found>> {
        let found = self.wanted.iter().zip(self.matches).map(|(wanted, matched)| {
            let Match { exact, columns } = matched?;
            let values = columns.and_then(|positions| {
                let own: Vec<_> = read.by_ref().take(positions.len()).collect();
                array(own.into_iter().collect::<Result<_, _>>()?, wanted.role)
            });
            Some(Found { exact, file: self.file.into(), values })
        });
        found.collect()
    }
}

fn array(mut columns: Vec<(Values, Place)>, role: Role) -> Result<(Values, Place), Diagnostic> {
    if let Some(at) = columns.iter().position(|(values, _)| values.shape.len() > 1) {
        if columns.len() == 1 {
            return Ok(columns.remove(0));
        }
        let message = format!("{} holds lists, not one column of a matrix", columns[at].1.at(&[]));
        return Err(Diagnostic::error("data::shape", message));
    }
    if role == Role::Array(2) {
        let (values, places) = columns.into_iter().unzip();
        return Ok((Values::side_by_side(values), Place::Matrix(places)));
    }
    let (mut values, place) = columns.remove(0);
    // A table can hold a single value only by repeating it down a column.
    if role == Role::Array(0) && values.words.windows(2).all(|pair| pair[0] == pair[1]) {
        values.words.truncate(1);
        values.shape = vec![values.words.len()];
    }
    Ok((values, place))
}

fn select(file: &str, names: &[String], wanted: &Wanted, all: &[Wanted]) -> Option<Match> {
    let is_taken = |name: &str| all.iter().any(|w| w.role != Role::Size && w.name == name);
    // A column that is another declaration's by its exact name is not this one's by a loose one.
    let loose: Vec<_> = (names.iter())
        .map(|name| {
            let stem = trim(name).rsplit_once('.').map_or(trim(name), |(stem, _)| stem);
            let is_free = |name| name == wanted.name || !is_taken(name);
            (is_free(trim(name)) && is_free(stem)).then(|| fold(name))
        })
        .collect();
    let exact: Vec<_> = names.iter().cloned().map(Some).collect();
    let folded = fold(wanted.name);
    let ways = [(true, &exact, wanted.name), (false, &loose, &folded)];
    let ways = &ways[..if wanted.role == Role::Size { 1 } else { 2 }];
    let numbered =
        ways.iter().filter(|_| wanted.role == Role::Array(2)).find_map(|&(exact, names, stem)| {
            let numbers = names
                .iter()
                .enumerate()
                .filter_map(|(at, name)| Some((number_in(name.as_ref()?, stem)?, at)));
            let numbers: Vec<_> = numbers.collect();
            (!numbers.is_empty())
                .then(|| Match { exact, columns: in_order(file, wanted.name, numbers) })
        });
    numbered.or_else(|| {
        ways.iter().find_map(|&(exact, spellings, name)| {
            let columns: Vec<_> =
                (0..names.len()).filter(|&at| spellings[at].as_deref() == Some(name)).collect();
            let columns = match columns[..] {
                [] => return None,
                [_] => Ok(columns),
                [a, b, ..] => Err(twice(file, names, wanted.name, [a, b])),
            };
            Some(Match { exact, columns })
        })
    })
}

fn twice(file: &str, names: &[String], name: &str, columns: [usize; 2]) -> Diagnostic {
    let [a, b] = columns.map(|at| format!("{} ({})", at + 1, quote(&names[at])));
    let message = format!("{file}: columns {a} and {b} could both be `{name}`");
    Diagnostic::error("data::ambiguous", message).help("rename or remove one of them")
}

/// The positions of the columns `X.1`, `X.2`, …, given each one's number and position.
fn in_order(
    file: &str,
    stem: &str,
    mut numbers: Vec<(usize, usize)>,
) -> Result<Vec<usize>, Diagnostic> {
    numbers.sort_unstable();
    let Some((due, &(number, _))) = (1..).zip(&numbers).find(|(due, found)| found.0 != *due) else {
        return Ok(numbers.into_iter().map(|(_, at)| at).collect());
    };
    let fault = match number {
        0 => format!("has a column `{stem}.0`, but a matrix's columns count from 1"),
        _ if number < due => format!("has two columns `{stem}.{number}`"),
        _ => format!("has a column `{stem}.{number}` but no `{stem}.{due}`"),
    };
    Err(Diagnostic::error("data::format", format!("{file} {fault}")).help(
        "number the columns 1, 2, 3, …, or list them in the declaration: `from [\"a\", \"b\"]`",
    ))
}
