//! Finds a table's delimiter and header row from the names that the model wants.

use super::columns::{fold, number_in};
use super::file::{Role, Wanted};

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
