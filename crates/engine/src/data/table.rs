//! Text tables as people save them, streamed a row at a time.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use csv::ByteRecord;
use forge_front::diagnostic::{Diagnostic, count};

use super::columns::{self, Selection, trim};
use super::file::{FileContents, Located, Rewritten, Wanted, unreadable};
use super::header::{self, Header, is_blank};
use super::notation::Notation;
use super::number::Number;
use super::place::{Lines, Location};
use super::quoting::{self, Recorded};
use super::spaces::{self, SPACE};
use super::stray::RowPattern;
use super::totals::{self, EndRows, Excerpt};
use super::values::{CellFault, CellType, RawArray, quote};

/// The header is looked for in this many lines.
const HEAD_LINES: usize = 100;

/// `usual` is the delimiter that the file's name suggests.
pub fn read(
    file: String,
    text: impl BufRead,
    usual: u8,
    wanted: &[Wanted],
) -> Result<FileContents, Diagnostic> {
    let mut text = BufReader::new(Rewritten::new(text, unify_line_ends()));
    let start = text.fill_buf().map_err(|error| unreadable(&file, &error))?;
    if start.iter().take(2).any(|&byte| byte == 0) || start.starts_with(b"PK\x03") {
        return Err(unreadable(&file, "it is not UTF-8 text").help("save the data as CSV in UTF-8"));
    }
    let mut head = Vec::new();
    for _ in 0..HEAD_LINES {
        text.read_until(b'\n', &mut head).map_err(|error| unreadable(&file, &error))?;
    }
    let Some(header) = header::find(&head, usual, wanted) else {
        return Err(Diagnostic::error("data::format", format!("{file} is empty")));
    };
    let selection = Selection::new(&file, &header.names, wanted);
    let width = header.names.len() + usize::from(header.row_names);
    let columns = selection.columns().map(|(at, kind, values)| {
        let (name, at) = (trim(&header.names[at]), at + usize::from(header.row_names));
        TextColumn { at, name, kind, values: Ok(values), excerpt: Excerpt::new(width) }
    });
    let mut table = TableReader {
        file: &file,
        header: &header,
        columns: columns.collect(),
        lines: Lines::default(),
        notation: Notation::new(header.delimiter, width),
    };
    if !table.columns.is_empty() {
        let text = head.chain(text);
        match header.delimiter {
            SPACE => table.read_from(Box::new(Rewritten::new(text, spaces::squeeze())))?,
            _ => table.read_from(Box::new(text))?,
        }
    }
    table.notation.settle(&file)?;
    let lines = Arc::new(table.lines);
    let found = selection.assemble(table.columns.into_iter().map(|column| {
        let (file, name, lines) = (file.clone(), column.name.into(), lines.clone());
        let mut values = column.values?;
        values.shape = vec![values.count()];
        Ok(Located { values, place: Location::Column { file, name, lines } })
    }));
    Ok(FileContents::new(file, columns::listed(&header.names), found))
}

/// Ends every line with `\n`, the last one too, so that the CSV parser's count of lines is right.
fn unify_line_ends() -> impl FnMut(&[u8], &mut Vec<u8>) {
    let mut last = b'\n';
    move |bytes, out| {
        if bytes.is_empty() && !matches!(last, b'\r' | b'\n') {
            out.push(b'\n');
        } else if last != b'\r' && !bytes.contains(&b'\r') {
            out.extend_from_slice(bytes);
            last = bytes.last().copied().unwrap_or(last);
        } else {
            for &byte in bytes {
                if (last, byte) != (b'\r', b'\n') {
                    out.push(if byte == b'\r' { b'\n' } else { byte });
                }
                last = byte;
            }
        }
    }
}

struct TextColumn<'a> {
    /// Its position in a row.
    at: usize,
    name: &'a str,
    kind: CellType,
    values: Result<RawArray, Diagnostic>,
    excerpt: Excerpt,
}

struct TableReader<'a> {
    file: &'a str,
    header: &'a Header,
    columns: Vec<TextColumn<'a>>,
    lines: Lines,
    notation: Notation,
}

impl TableReader<'_> {
    /// `text` is all of the file.
    fn read_from(&mut self, mut text: Box<dyn Read + '_>) -> Result<(), Diagnostic> {
        let Header { bytes, delimiter, names, row_names } = self.header;
        let mut head = vec![0; bytes.end];
        text.read_exact(&mut head).map_err(|error| unreadable(self.file, &error))?;
        let named =
            names.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1);
        let numbers = self.columns.iter().filter(|column| column.kind != CellType::Index);
        let pattern = RowPattern {
            delimiter: *delimiter,
            width: named + usize::from(*row_names),
            numbers: numbers.map(|column| column.at).collect(),
        };
        let (first, last) = (breaks(&head[..bytes.start]) + 1, breaks(&head));
        let cells = row_names.then_some("").into_iter().chain(names.iter().map(String::as_str));
        if pattern.has_swallowed_rows(&cells.collect(), &head[bytes.start..], true) {
            return Err(self.stray_quote(first, last));
        }
        self.read_rows(text, &pattern, last)
    }

    fn read_rows(
        &mut self,
        text: impl Read,
        pattern: &RowPattern,
        header_line: u64,
    ) -> Result<(), Diagnostic> {
        let names = &self.header.names;
        let mut reader = header::reader(Recorded::new(text), self.header.delimiter);
        let mut kept = EndRows::new(names.len() + usize::from(self.header.row_names));
        let mut record = ByteRecord::new();
        // The line on which the last row ended.
        let (mut rows, mut last_end) = (0, header_line);
        while reader.read_byte_record(&mut record).map_err(|error| unreadable(self.file, &error))? {
            let end = header_line + reader.position().line() - 1;
            let breaks = || breaks(record.as_slice());
            // Every line is ended, so only an open quote makes the parser look beyond the last.
            if reader.get_ref().is_exhausted {
                let help = "a quote within a quoted cell is written twice";
                return Err(self.malformed(end + 1 - breaks(), "a quote is never closed", help));
            }
            // pandas writes the empty cell of a one-column table as `""`.
            let is_empty_cell = names.len() == 1 && record.len() == 1 && record[0].is_empty();
            if record.iter().all(is_blank) && !is_empty_cell {
                continue;
            }
            let line = if end == last_end + 1 { end } else { end - breaks() };
            // In a table of one column, an empty line is an empty cell.
            for empty in (last_end + 1..line).filter(|_| names.len() == 1) {
                self.lines.push(rows, empty);
                self.push_row(&ByteRecord::new(), &[], empty);
                kept.push(&mut ByteRecord::new());
                rows += 1;
            }
            let bytes = record.position().map_or(0, csv::Position::byte)..reader.position().byte();
            let text = reader.get_mut().row(bytes);
            if line < end && pattern.has_swallowed_rows(&record, text, false) {
                return Err(self.stray_quote(line, end));
            }
            self.check_width(&record, pattern.width, line)?;
            if names.len() > 1 && record.iter().eq(names.iter().map(String::as_bytes)) {
                let help = "remove this line, if the rows below it belong to the same table";
                return Err(self.malformed(line, "the header is repeated", help));
            }
            self.lines.push(rows, line);
            self.push_row(&record, text, line);
            self.notation.look_at(&record);
            kept.push(&mut record);
            (rows, last_end) = (rows + 1, end);
        }
        self.check_not_totals(kept)
    }

    fn stray_quote(&self, first: u64, last: u64) -> Diagnostic {
        let fault = format!("a stray quote makes one cell of the rows down to line {last}");
        let help = "remove the quote, or close it on its own line; if those lines are the text of \
                    one cell after all, join them";
        self.malformed(first, &fault, help)
    }

    fn malformed(&self, line: u64, fault: &str, help: &str) -> Diagnostic {
        Diagnostic::error("data::format", format!("{}, line {line}: {fault}", self.file)).help(help)
    }

    fn check_width(&self, record: &ByteRecord, least: usize, line: u64) -> Result<(), Diagnostic> {
        let Header { names, row_names, delimiter, .. } = self.header;
        let extra = usize::from(*row_names);
        let width = names.len() + extra;
        let overflows = record.len() > width && !record.iter().skip(width).all(is_blank);
        if record.len() >= least && !overflows {
            return Ok(());
        }
        let cells = count(record.len(), "cell");
        let start = quote(&String::from_utf8_lossy(&record[0]));
        let fault =
            format!("the row that starts with {start} has {cells}, where {width} are expected");
        let help = match names.get(record.len().saturating_sub(extra)).map(|name| trim(name)) {
            _ if *delimiter == SPACE => {
                "between spaces, a cell cannot be empty or hold a space: write `NA` for a missing \
                 value, and put labels and row names in quotes"
            }
            Some(name) => &format!("it ends before column {name}; remove any notes from the table"),
            None => {
                "name every column, and quote text that holds the delimiter; with decimal commas, \
                 separate the cells with `;` or start the file with the line `sep=;`"
            }
        };
        Err(self.malformed(line, &fault, help))
    }

    fn push_row(&mut self, record: &ByteRecord, text: &[u8], line: u64) {
        // One check of the whole row is cheaper than one for each cell.
        let row = str::from_utf8(record.as_slice()).ok();
        for TextColumn { at, name, kind, values: reading, excerpt } in &mut self.columns {
            let Ok(values) = reading else { continue };
            let bytes = record.get(*at).unwrap_or_default();
            let cell = row.zip(record.range(*at)).and_then(|(row, range)| row.get(range));
            let pushed = match cell.or_else(|| str::from_utf8(bytes).ok()).map(trim) {
                None => Err(CellFault::NotText),
                Some(cell) if *kind == CellType::Index => {
                    values.push_label(cell, || quoting::of_cell(record, text, *at))
                }
                Some(cell) => {
                    let number = self.notation.read(cell, line, *at, name);
                    excerpt.push(number.map_or(f64::NAN, Number::real));
                    match number {
                        Ok(number) => values.push_number(*kind, number),
                        Err(flaw) => values.push_date(*kind, cell, flaw),
                    }
                }
            };
            let Err(flaw) = pushed else { continue };
            let cell = String::from_utf8_lossy(bytes);
            if flaw == CellFault::Missing {
                values.push_gap(trim(&cell));
            } else {
                let place = format!("{}, line {line}, column {name}", self.file);
                *reading = Err(flaw.error(&place, trim(&cell)));
            }
        }
    }

    fn check_not_totals(&self, kept: EndRows) -> Result<(), Diagnostic> {
        let numbers = self.columns.iter().filter(|c| c.kind != CellType::Index && c.values.is_ok());
        let excerpts = Vec::from_iter(numbers.map(|column| &column.excerpt));
        let Some(summary) = kept.find(&excerpts) else { return Ok(()) };
        let line = self.lines.of(summary.row).unwrap_or_default();
        Err(summary.error(&format!("{}, line {line}", self.file), totals::JSON))
    }
}

fn breaks(text: &[u8]) -> u64 {
    text.iter().filter(|&&byte| byte == b'\n').count() as u64
}
