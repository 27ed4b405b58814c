//! What every kind of table shares: which columns hold what is wanted, and the arrays they make.

use forge_front::diagnostic::Diagnostic;
use itertools::Itertools;
use rustc_hash::FxHashSet;
use unicode_normalization::UnicodeNormalization;

use super::file::{Located, Lookup, Wanted, WantedAs};
use super::values::{CellType, RawArray, quote};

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
        let declared = wanted.iter().filter(|w| w.role != WantedAs::Size).map(|w| w.name).collect();
        let loose: Vec<_> = names.iter().map(|name| Loose::new(name, &declared)).collect();
        let mut matches: Vec<_> = wanted.iter().map(|w| select(file, names, &loose, w)).collect();
        // A column is a dimension's size only in a table of single values.
        let has_arrays = (wanted.iter().zip(&matches))
            .any(|(w, m)| matches!((w.role, m), (WantedAs::Array(1..), Some(_))));
        for (wanted, matched) in wanted.iter().zip(&mut matches) {
            matched.take_if(|_| has_arrays && wanted.role == WantedAs::Size);
        }
        Self { file, wanted, matches }
    }

    /// How many `columns` there are.
    pub fn count(&self) -> usize {
        self.matches.iter().flatten().flat_map(|matched| &matched.columns).map(Vec::len).sum()
    }

    /// Each column's position in the table, what to read it as, and where its values go.
    pub fn columns(&self) -> impl Iterator<Item = (usize, CellType, RawArray)> {
        self.wanted.iter().zip(&self.matches).flat_map(|(wanted, matched)| {
            let positions = matched.iter().flat_map(|matched| matched.columns.iter().flatten());
            let is_one = positions.clone().count() == 1;
            let window = wanted.window.map(|w| if is_one { w.clone() } else { w.on_column() });
            positions.map(move |&at| (at, wanted.kind, RawArray::new(wanted.kind, window.clone())))
        })
    }

    /// Each thing wanted, given the values of `columns` in their order.
    pub fn assemble(
        self,
        mut read: impl Iterator<Item = Result<Located, Diagnostic>>,
    ) -> Vec<Option<Lookup>> {
        let found = self.wanted.iter().zip(self.matches).map(|(wanted, matched)| {
            let Match { exact, columns } = matched?;
            let source = columns.and_then(|positions| {
                let own: Vec<_> = read.by_ref().take(positions.len()).collect();
                array(own.into_iter().collect::<Result<_, _>>()?, wanted.role)
            });
            Some(Lookup { exact, file: self.file.into(), source })
        });
        found.collect()
    }
}

fn array(mut columns: Vec<Located>, role: WantedAs) -> Result<Located, Diagnostic> {
    if let Some(lists) = columns.iter().find(|column| column.values.shape.len() > 1) {
        if columns.len() == 1 {
            return Ok(columns.remove(0));
        }
        let message = format!("{} holds lists, not one column of a matrix", lists.place.at(&[]));
        return Err(Diagnostic::error("data::shape", message));
    }
    if role == WantedAs::Array(2) {
        return Ok(Located::side_by_side(columns));
    }
    let Located { mut values, place } = columns.remove(0);
    // A table can hold a single value only by repeating it down a column.
    if role == WantedAs::Array(0) && values.words.windows(2).all(|pair| pair[0] == pair[1]) {
        values.words.to_mut().truncate(1);
        values.shape = vec![values.words.len()];
    }
    Ok(Located { values, place })
}

/// A column's name without its case and spaces.
struct Loose<'a> {
    folded: String,
    /// The declarations whose column it is by its exact name, and so no other's by this one.
    owners: Vec<&'a str>,
}

impl<'a> Loose<'a> {
    fn new(name: &'a str, declared: &FxHashSet<&str>) -> Self {
        let stem = trim(name).rsplit_once('.').map(|(stem, _)| stem);
        let owners = stem.into_iter().chain([trim(name)]).filter(|name| declared.contains(name));
        Loose { folded: fold(name), owners: owners.collect() }
    }
}

fn select(file: &str, names: &[String], loose: &[Loose], wanted: &Wanted) -> Option<Match> {
    let folded = fold(wanted.name);
    let ways = if wanted.role == WantedAs::Size { &[true][..] } else { &[true, false] };
    // The wanted name, and each column that may be its own, spelt in the same way.
    let spelt = |exact| if exact { wanted.name } else { &folded };
    let candidates = |exact: bool| {
        let is_free = |loose: &Loose| loose.owners.iter().all(|&owner| owner == wanted.name);
        names.iter().zip(loose).enumerate().filter_map(move |(at, (name, loose))| match exact {
            true => Some((at, name)),
            false => is_free(loose).then_some((at, &loose.folded)),
        })
    };
    let numbered = ways.iter().filter(|_| wanted.role == WantedAs::Array(2)).find_map(|&exact| {
        let number = |(at, name): (usize, &String)| Some((number_in(name, spelt(exact))?, at));
        let numbers = candidates(exact).filter_map(number).sorted().collect_vec();
        (!numbers.is_empty())
            .then(|| Match { exact, columns: in_order(file, wanted.name, &numbers) })
    });
    let single = |&exact: &bool| {
        let mut same = candidates(exact).filter(|(_, name)| *name == spelt(exact));
        let columns = match (same.next()?.0, same.next()) {
            (only, None) => Ok(vec![only]),
            (first, Some((second, _))) => Err(twice(file, names, wanted.name, [first, second])),
        };
        Some(Match { exact, columns })
    };
    numbered.or_else(|| ways.iter().find_map(single))
}

fn twice(file: &str, names: &[String], name: &str, columns: [usize; 2]) -> Diagnostic {
    let [a, b] = columns.map(|at| format!("{} ({})", at + 1, quote(&names[at])));
    let message = format!("{file}: columns {a} and {b} could both be `{name}`");
    Diagnostic::error("data::ambiguous", message).help("rename or remove one of them")
}

/// The positions of the columns `X.1`, `X.2`, …, given their sorted numbers and positions.
fn in_order(file: &str, stem: &str, numbers: &[(usize, usize)]) -> Result<Vec<usize>, Diagnostic> {
    let Some((due, &(number, _))) = (1..).zip(numbers).find(|(due, found)| found.0 != *due) else {
        return Ok(numbers.iter().map(|&(_, at)| at).collect());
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
