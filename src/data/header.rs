//! Finds a table's delimiter and header row from the names that the model wants.

use unicode_normalization::UnicodeNormalization;

use super::file::{Role, Wanted};
use super::values::quote;
use crate::diagnostic::Diagnostic;

pub struct Header {
    pub delimiter: u8,
    /// As written, with their spaces.
    pub names: Vec<String>,
    /// The offset at which the rows start.
    pub end: usize,
    /// Whether each row starts with a cell that has no name, as R's `write.table` does.
    pub row_names: bool,
}

pub fn reader<R: std::io::Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).buffer_capacity(1 << 16);
    builder.from_reader(text)
}

/// A cell without the spaces around it. A quote after a space is not one to the CSV parser.
#[inline]
pub fn trim(cell: &str) -> &str {
    let trimmed = cell.trim();
    let quoted = || trimmed.strip_prefix('"')?.strip_suffix('"');
    if cell.starts_with(' ') { quoted().map_or(trimmed, str::trim) } else { trimmed }
}

fn fold(name: &str) -> String {
    let name = trim(name).to_lowercase();
    if name.is_ascii() { name } else { name.nfc().collect() }
}

/// The row in `head` with the most wanted names, or else the first of the widest.
pub fn find(head: &[u8], usual: u8, wanted: &[Wanted]) -> Option<Header> {
    let (skip, delimiters) = match head {
        [b's', b'e', b'p', b'=', stated, b'\n', ..] => (6, vec![*stated]),
        _ => (0, vec![usual, b',', b';', b'\t', b'|']),
    };
    let folded: Vec<_> = wanted.iter().map(|wanted| fold(wanted.name)).collect();
    let mut best: Option<((usize, usize), Header)> = None;
    for delimiter in delimiters {
        let mut rows = reader(&head[skip..], delimiter);
        let mut record = csv::ByteRecord::new();
        let mut matched = false;
        while rows.read_byte_record(&mut record).unwrap_or(false) {
            let is_number =
                |cell| str::from_utf8(cell).is_ok_and(|c| c.trim().parse::<f64>().is_ok());
            // Below a possible header, a row with a number is data, whatever its labels spell.
            if matched && record.iter().any(is_number) {
                continue;
            }
            let names: Vec<_> =
                record.iter().map(|c| String::from_utf8_lossy(c).into_owned()).collect();
            let cells: Vec<_> = names.iter().map(|name| fold(name)).collect();
            let is_here = |(wanted, folded): &(&Wanted, &String)| match wanted.role {
                Role::Size => names.iter().any(|name| name == wanted.name),
                Role::Array(2) => {
                    cells.iter().any(|c| c == *folded || number_in(c, folded).is_some())
                }
                Role::Array(_) => cells.contains(folded),
            };
            let here: Vec<_> = wanted.iter().zip(&folded).filter(is_here).collect();
            let arrays = here.iter().filter(|(wanted, _)| wanted.role != Role::Size).count();
            let filled = cells.iter().filter(|cell| !cell.is_empty()).count();
            let score = (
                2 * arrays + usize::from(!here.is_empty()),
                if here.is_empty() { filled } else { 0 },
            );
            matched |= arrays > 0;
            if filled > 0 && best.as_ref().is_none_or(|(best, _)| score > *best) {
                let end = skip + rows.position().byte() as usize;
                let row_names = has_row_names(&head[end..], delimiter, names.len());
                best = Some((score, Header { delimiter, names, end, row_names }));
            }
        }
    }
    best.map(|(_, header)| header)
}

/// One cell too many may also come from a stray decimal comma, so it must look like R's doing.
fn has_row_names(rows: &[u8], delimiter: u8, width: usize) -> bool {
    let Some(Ok(first)) = reader(rows, delimiter).byte_records().next() else { return false };
    let looks_named = rows.starts_with(b"\"") || (delimiter != b',' && &first[0] == b"1");
    first.len() == width + 1 && !first[width].trim_ascii().is_empty() && looks_named
}

/// The 3 of `X.3`.
fn number_in(name: &str, stem: &str) -> Option<usize> {
    name.strip_prefix(stem)?.strip_prefix('.')?.parse().ok()
}

/// The columns that hold something wanted.
pub struct Match {
    pub exact: bool,
    pub columns: Result<Vec<usize>, Diagnostic>,
}

impl Header {
    pub fn select(&self, file: &str, wanted: &Wanted, all: &[Wanted]) -> Option<Match> {
        let is_taken = |name: &str| all.iter().any(|w| w.role != Role::Size && w.name == name);
        // A column that is another declaration's by its exact name is not this one's by a loose one.
        let loose: Vec<_> = (self.names.iter())
            .map(|name| {
                let stem = trim(name).rsplit_once('.').map_or(trim(name), |(stem, _)| stem);
                let is_free = |name| name == wanted.name || !is_taken(name);
                (is_free(trim(name)) && is_free(stem)).then(|| fold(name))
            })
            .collect();
        let exact: Vec<_> = self.names.iter().cloned().map(Some).collect();
        let folded = fold(wanted.name);
        let ways = [(true, &exact, wanted.name), (false, &loose, &folded)];
        let ways = &ways[..if wanted.role == Role::Size { 1 } else { 2 }];
        let numbered = ways.iter().filter(|_| wanted.role == Role::Array(2)).find_map(
            |&(exact, names, stem)| {
                let numbers = names
                    .iter()
                    .enumerate()
                    .filter_map(|(at, name)| Some((number_in(name.as_ref()?, stem)?, at)));
                let numbers: Vec<_> = numbers.collect();
                (!numbers.is_empty())
                    .then(|| Match { exact, columns: in_order(file, wanted.name, numbers) })
            },
        );
        numbered.or_else(|| {
            ways.iter().find_map(|&(exact, names, name)| {
                let columns: Vec<_> =
                    (0..names.len()).filter(|&at| names[at].as_deref() == Some(name)).collect();
                let columns = match columns[..] {
                    [] => return None,
                    [_] => Ok(columns),
                    [a, b, ..] => Err(self.twice(file, wanted.name, a, b)),
                };
                Some(Match { exact, columns })
            })
        })
    }

    fn twice(&self, file: &str, name: &str, a: usize, b: usize) -> Diagnostic {
        let column = |at: usize| format!("{} ({})", at + 1, quote(&self.names[at]));
        let message =
            format!("{file}: columns {} and {} could both be `{name}`", column(a), column(b));
        Diagnostic::error("data::ambiguous", message).help("rename or remove one of them")
    }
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
