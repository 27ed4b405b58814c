//! Finds a table's delimiter and header row from the names that the model wants.

use std::ops::Range;

use csv::ByteRecord;

use super::columns::{fold, number_in};
use super::file::{Wanted, WantedAs};
use super::spaces::{SPACE, squeeze};
use super::values::CellType;

/// Besides spaces.
const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

pub struct Header {
    pub delimiter: u8,
    /// As written, with their spaces.
    pub names: Vec<String>,
    /// Where it stands in the text, which is first squeezed if the delimiter is a space.
    pub bytes: Range<usize>,
    /// Whether each row starts with a cell that has no name, as R's `write.table` does.
    pub row_names: bool,
}

pub fn reader<R: std::io::Read>(text: R, delimiter: u8) -> csv::Reader<R> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).buffer_capacity(1 << 16);
    builder.from_reader(text)
}

/// The row in `head` with the most wanted names, or else the first of the widest.
pub fn find(head: &[u8], usual: u8, wanted: &[Wanted]) -> Option<Header> {
    let search =
        HeaderSearch { head, wanted, folded: wanted.iter().map(|w| fold(w.name)).collect() };
    if let [b's', b'e', b'p', b'=', stated, b'\n', ..] = head {
        return search.best(*stated, 1).map(|found| found.header);
    }
    let others = DELIMITERS.into_iter().filter(|&delimiter| delimiter != usual);
    let found = [usual].into_iter().chain(others).filter_map(|one| search.best(one, 0));
    let best = found.reduce(|best, next| if next.score > best.score { next } else { best })?;
    // Names and labels may hold spaces, so those are the delimiter only if nothing else will do.
    let spaced = match (best.score.arrays, &best.header.names[..]) {
        (0, _) => search.best(SPACE, 0).filter(|spaced| spaced.score > best.score),
        (_, [_]) => search.best(SPACE, 0).filter(|spaced| spaced.header.names == best.header.names),
        _ => None,
    };
    Some(spaced.unwrap_or(best).header)
}

/// Compared field by field.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Score {
    arrays: usize,
    is_wanted: bool,
    /// The cells that are not empty, in a row with no wanted name.
    filled: usize,
    is_uncommented: bool,
}

struct ScoredHeader {
    score: Score,
    header: Header,
}

struct HeadRow {
    cells: ByteRecord,
    bytes: Range<usize>,
    /// The one on which it starts, from 0.
    line: usize,
    starts_quoted: bool,
}

struct HeaderSearch<'a> {
    head: &'a [u8],
    wanted: &'a [Wanted<'a>],
    folded: Vec<String>,
}

impl HeaderSearch<'_> {
    /// The best header for one delimiter, after the first `skip` rows.
    fn best(&self, delimiter: u8, skip: usize) -> Option<ScoredHeader> {
        let mut squeezed = Vec::new();
        if delimiter == SPACE {
            squeeze()(self.head, &mut squeezed);
        }
        let text = if delimiter == SPACE { &squeezed } else { self.head };
        let rows = rows(text, delimiter);
        let mut best: Option<ScoredHeader> = None;
        for (at, row) in rows.iter().enumerate().skip(skip) {
            // Below a possible header, a row with a number is data, whatever its labels spell.
            if best.as_ref().is_some_and(|best| best.score.arrays > 0) && has_number(row) {
                continue;
            }
            let below = &rows[at + 1..];
            let (names, is_uncommented) = self.names(row, delimiter, below);
            let score = self.score(&names, is_uncommented);
            // Of two lines of words that have the same names, the first is a title.
            let wins_ties = delimiter == SPACE && score.is_wanted;
            if best.as_ref().is_some_and(|b| score < b.score || (score == b.score && !wins_ties)) {
                continue;
            }
            let row_names = self.has_row_names(&names, delimiter, below);
            let header = Header { delimiter, names, bytes: row.bytes.clone(), row_names };
            let is_first_of_numbers = at == 0 && below.first().is_some_and(has_number);
            if delimiter != SPACE
                || skip > 0
                || ((score.is_wanted || is_first_of_numbers) && self.is_spaced(&header, row, below))
            {
                best = Some(ScoredHeader { score, header });
            }
        }
        best
    }

    /// A row's cells, and whether they lack the `#` that NumPy puts before a header.
    fn names(&self, row: &HeadRow, delimiter: u8, below: &[HeadRow]) -> (Vec<String>, bool) {
        let mut names = texts(row);
        let Some(rest) = names[0].strip_prefix('#').map(str::trim_start) else {
            return (names, true);
        };
        let is_comment = below.first().is_none_or(|next| next.cells.len() < names.len());
        if rest.is_empty() && delimiter == SPACE && is_comment && names.len() > 1 {
            return (names.split_off(1), false);
        }
        let mut bare = names.clone();
        bare[0] = rest.into();
        let finds_more = self.found(&bare).len() > self.found(&names).len();
        if finds_more { (bare, false) } else { (names, true) }
    }

    /// What is wanted among these names.
    fn found(&self, names: &[String]) -> Vec<&Wanted<'_>> {
        let cells: Vec<_> = names.iter().map(|name| fold(name)).collect();
        let is_here = |(wanted, folded): &(&Wanted, &String)| match wanted.role {
            WantedAs::Size => names.iter().any(|name| name == wanted.name),
            WantedAs::Array(2) if cells.iter().any(|c| number_in(c, folded).is_some()) => true,
            WantedAs::Array(_) => cells.contains(folded),
        };
        self.wanted.iter().zip(&self.folded).filter(is_here).map(|(wanted, _)| wanted).collect()
    }

    fn score(&self, names: &[String], is_uncommented: bool) -> Score {
        let found = self.found(names);
        let arrays = found.iter().filter(|wanted| wanted.role != WantedAs::Size).count();
        let filled = names.iter().filter(|name| found.is_empty() && !name.trim().is_empty());
        Score { arrays, is_wanted: !found.is_empty(), filled: filled.count(), is_uncommented }
    }

    /// Whether a row's words head columns, and are not a title or parts of longer names.
    fn is_spaced(&self, header: &Header, row: &HeadRow, below: &[HeadRow]) -> bool {
        let width = header.names.len();
        let line = self.head.split(|&byte| byte == b'\n').nth(row.line).unwrap_or_default();
        let mut unquoted = line.trim_ascii().split(|&byte| byte == b'"').step_by(2).flatten();
        if unquoted.any(|byte| DELIMITERS.contains(byte)) {
            return false;
        }
        let Some(next) = below.first() else { return width > 1 };
        match width {
            1 => header.row_names && below.iter().all(|row| row.cells.len() == 2),
            _ => {
                let fits = |row: &HeadRow| (width..=width + 1).contains(&row.cells.len());
                let is_header = !has_number(next) && self.score(&texts(next), true).arrays > 0;
                next.cells.len() > 1 && !is_header && below.iter().any(fits)
            }
        }
    }

    /// One cell too many may also come from a stray decimal comma, or from a space in a label or
    /// between thousands, so it must look like R's doing.
    fn has_row_names(&self, names: &[String], delimiter: u8, below: &[HeadRow]) -> bool {
        let width = names.len();
        let is_wider =
            |row: &&HeadRow| row.cells.len() == width + 1 && !is_blank(&row.cells[width]);
        let Some(first) = below.first().filter(is_wider) else { return false };
        let counts_from = |start: usize| {
            below.iter().zip(start..).all(|(row, n)| &row.cells[0] == n.to_string().as_bytes())
        };
        let may_be_one_cell = || {
            let is_thousands = |row: &HeadRow| row.cells.get(1).is_some_and(is_group_of_digits);
            self.found(names).iter().any(|wanted| wanted.kind == CellType::Index)
                || below.iter().all(is_thousands)
        };
        match delimiter {
            _ if first.starts_quoted => true,
            b',' => false,
            SPACE => (counts_from(0) || counts_from(1)) && (width > 1 || !may_be_one_cell()),
            _ => &first.cells[0] == b"1",
        }
    }
}

/// Those that are not blank.
fn rows(text: &[u8], delimiter: u8) -> Vec<HeadRow> {
    let (mut reader, mut rows) = (reader(text, delimiter), Vec::new());
    let mut cells = ByteRecord::new();
    while reader.read_byte_record(&mut cells).unwrap_or(false) {
        let (from, end) =
            (cells.position().map_or(0, csv::Position::byte), reader.position().byte());
        let skipped = text[from as usize..].iter().take_while(|&&byte| byte == b'\n').count();
        let bytes = from as usize + skipped..end as usize;
        let line = cells.position().map_or(0, csv::Position::line) as usize - 1 + skipped;
        if !cells.iter().all(is_blank) {
            let starts_quoted = text[bytes.start] == b'"';
            rows.push(HeadRow { cells: cells.clone(), bytes, line, starts_quoted });
        }
    }
    rows
}

fn texts(row: &HeadRow) -> Vec<String> {
    row.cells.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect()
}

fn has_number(row: &HeadRow) -> bool {
    row.cells.iter().any(|cell| str::from_utf8(cell).is_ok_and(|c| c.trim().parse::<f64>().is_ok()))
}

/// Whether a cell starts with exactly three digits.
fn is_group_of_digits(cell: &[u8]) -> bool {
    cell.iter().take_while(|byte| byte.is_ascii_digit()).count() == 3
}

pub fn is_blank(cell: &[u8]) -> bool {
    cell.trim_ascii().is_empty()
}
