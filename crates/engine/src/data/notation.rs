//! Whether the points and commas in a table's numbers are decimal marks, or may stand between
//! thousands.

use csv::ByteRecord;
use forge_front::diagnostic::Diagnostic;

use super::columns::trim;
use super::number::{Number, read_loosely};
use super::values::{CellFault, quote};

/// A cell in which a mark could be either.
#[derive(Debug)]
struct Example {
    line: u64,
    column: String,
    text: String,
}

/// What a table shows of one mark.
#[derive(Debug, Default)]
struct Evidence {
    /// Whether it can only be the decimal mark in some cell that the model uses, and in any cell.
    sure: bool,
    sure_anywhere: bool,
    /// The first, among the cells that the model uses.
    doubtful: Option<Example>,
}

impl Evidence {
    /// For a number that has this mark.
    #[inline]
    fn note(&mut self, mark: u8, text: &str, line: u64, column: &str) {
        if !is_doubtful(mark, text) {
            self.sure = true;
        } else if self.doubtful.is_none() {
            self.doubtful = Some(Example { line, column: column.into(), text: text.into() });
        }
    }

    fn look_at(&mut self, mark: u8, row: &ByteRecord) {
        if !self.sure_anywhere && row.as_slice().contains(&mark) {
            let mut cells = row.iter().filter_map(|cell| str::from_utf8(cell).ok());
            self.sure_anywhere = cells.any(|cell| is_decimal(mark, trim(cell)));
        }
    }
}

/// Whether a number is like `1.234` or `-123.456`.
fn is_doubtful(mark: u8, text: &str) -> bool {
    let digits = text.strip_prefix(['-', '+', '−']).unwrap_or(text).as_bytes();
    (5..=7).contains(&digits.len())
        && digits[digits.len() - 4] == mark
        && digits[0] != b'0'
        && digits.iter().all(|&byte| byte.is_ascii_digit() || byte == mark)
}

/// Whether some text is a number whose mark can only be the decimal one, as in `1,5` or `1.234,5`.
fn is_decimal(mark: u8, text: &str) -> bool {
    let Some((whole, fraction)) = text.split_once(char::from(mark)) else { return false };
    let other = if mark == b'.' { ',' } else { '.' };
    fraction.starts_with(|c: char| c.is_ascii_digit())
        && !fraction.contains(char::from(mark))
        && !whole.contains(|c: char| c.is_ascii_alphabetic() || c == ':')
        && !is_doubtful(mark, text)
        && whole.split(other).skip(1).all(|group| group.len() == 3)
        && read_loosely(&format!("{}.{fraction}", whole.replace(other, ""))).is_ok()
}

/// The largest magnitudes in a column of the numbers with and without a fraction.
#[derive(Clone, Copy, Debug, Default)]
struct Largest {
    bare: u64,
    real: f64,
}

/// Reads a table's numbers, taking a lone point or comma as the decimal mark, and says afterwards
/// whether the table as a whole bears that out.
#[derive(Debug)]
pub struct Notation {
    /// Absent in a table of one column.
    delimiter: Option<u8>,
    point: Evidence,
    comma: Evidence,
    /// By position in the row.
    largest: Vec<Largest>,
}

impl Notation {
    pub fn new(delimiter: u8, width: usize) -> Notation {
        let delimiter = Some(delimiter).filter(|&delimiter| width > 1 || delimiter == b';');
        let (point, comma) = Default::default();
        Notation { delimiter, point, comma, largest: vec![Largest::default(); width] }
    }

    /// For a cell that the model uses. Its column has the position `at`.
    #[inline]
    pub fn read(
        &mut self,
        text: &str,
        line: u64,
        at: usize,
        name: &str,
    ) -> Result<Number, CellFault> {
        let (number, largest) = (read_loosely(text)?, &mut self.largest[at]);
        match number {
            Number::Int(int) => largest.bare = largest.bare.max(int.unsigned_abs()),
            Number::Real(real) => {
                largest.real = largest.real.max(real.abs());
                match text.bytes().find(|byte| matches!(byte, b'.' | b',')) {
                    Some(b'.') => self.point.note(b'.', text, line, name),
                    Some(mark) => self.comma.note(mark, text, line, name),
                    None => {}
                }
            }
        }
        Ok(number)
    }

    /// For the cells that the model does not use, which matter until the others have decided.
    #[inline]
    pub fn look_at(&mut self, row: &ByteRecord) {
        if !self.point.sure && !self.comma.sure {
            self.point.look_at(b'.', row);
            self.comma.look_at(b',', row);
        }
    }

    /// An error where a number can be read two ways.
    pub fn settle(&self, file: &str) -> Result<(), Diagnostic> {
        let (point, comma) = (&self.point, &self.comma);
        let (has_points, has_commas) = match point.sure || comma.sure {
            true => (point.sure, comma.sure),
            false => (point.sure_anywhere, comma.sure_anywhere),
        };
        // In `950` and `1.234`, the second is the larger only if its point is not a decimal one.
        let looks_grouped = |column: &Largest| {
            column.real > 0.0
                && (10..1000).contains(&column.bare)
                && column.bare as f64 > column.real * if column.bare < 100 { 2.0 } else { 1.0 }
        };
        // An unused column may hold codes or dates, such as `01.2020`.
        let is_grouped = !point.sure && self.largest.iter().any(looks_grouped);
        let points_are_decimal = match self.delimiter {
            Some(b',') => !has_commas || (has_points && !comma.sure),
            Some(b';' | b'\t' | b'|') => !has_commas && has_points && !is_grouped,
            _ => !has_commas && !is_grouped,
        };
        let (Example { line, column, text }, mark) = match (&comma.doubtful, &point.doubtful) {
            (Some(example), _) if !has_commas || has_points => (example, ','),
            (_, Some(example)) if !points_are_decimal => (example, '.'),
            _ => return Ok(()),
        };
        let (small, large) = (text.replace(mark, "."), text.replace(mark, ""));
        let text = quote(text);
        let message = format!(
            "{file}, line {line}, column {column}: {text} is ambiguous: it may mean {small} or {large}"
        );
        Err(Diagnostic::error("data::ambiguous", message).help(
            "save the file with no thousands separators, with `.` as the decimal mark, and with `,` \
             between the cells; or write the number with one more decimal",
        ))
    }
}
