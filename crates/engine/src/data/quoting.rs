//! Which cells of a row stood in quotes, which the CSV parser does not say.

use std::io::{self, Read};
use std::ops::Range;

use csv::ByteRecord;

/// A reader that keeps the text of the row that is being parsed.
pub struct Recorded<R> {
    inner: R,
    text: Vec<u8>,
    /// The offsets in the file of `text`, and of the last row that was asked for.
    start: u64,
    row: u64,
    /// Whether it has been asked for more than it has.
    pub is_exhausted: bool,
}

impl<R> Recorded<R> {
    pub fn new(inner: R) -> Self {
        Self { inner, text: Vec::new(), start: 0, row: 0, is_exhausted: false }
    }

    /// The text between two offsets in the file. All before it may be forgotten.
    pub fn row(&mut self, bytes: Range<u64>) -> &[u8] {
        self.row = bytes.start;
        &self.text[(bytes.start - self.start) as usize..(bytes.end - self.start) as usize]
    }
}

impl<R: Read> Read for Recorded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.text.drain(..(self.row - self.start) as usize);
        self.start = self.row;
        let length = self.inner.read(buffer)?;
        self.text.extend(&buffer[..length]);
        self.is_exhausted = length == 0;
        Ok(length)
    }
}

/// How a cell was written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quoting {
    Bare,
    /// In quotes, where other cells have none, so it is surely text.
    Chosen,
    /// In quotes like every cell of its row, so it may be anything.
    General,
}

/// `text` is what `record` was parsed from.
pub fn of_cell(record: &ByteRecord, text: &[u8], at: usize) -> Quoting {
    let mut offset = text.iter().take_while(|&&byte| byte == b'\n').count();
    let quoted = record.iter().map(|cell| {
        let is_quoted = text.get(offset) == Some(&b'"');
        let quotes = || 2 + cell.iter().filter(|&&byte| byte == b'"').count();
        offset += cell.len() + 1 + if is_quoted { quotes() } else { 0 };
        // A quote after a space is not one to the parser.
        is_quoted || cell.trim_ascii().starts_with(b"\"")
    });
    let quoted: Vec<bool> = quoted.collect();
    match quoted.get(at) {
        Some(true) if quoted.contains(&false) => Quoting::Chosen,
        Some(true) => Quoting::General,
        _ => Quoting::Bare,
    }
}
