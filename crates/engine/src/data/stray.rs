//! Tells a quoted cell of several lines from two stray quotes with rows between them.

use csv::ByteRecord;

use super::number;
use super::values::CellFault;

/// What a row of some table looks like.
pub struct RowPattern {
    pub delimiter: u8,
    /// The fewest cells.
    pub width: usize,
    /// The positions of the cells that must be numbers.
    pub numbers: Vec<usize>,
}

impl RowPattern {
    /// Whether the lines of a record would each be a row if it had no quotes. `text` is the record
    /// as the file has it.
    pub fn has_swallowed_rows(&self, record: &ByteRecord, text: &[u8], is_header: bool) -> bool {
        let lines = self.lines(record);
        let [first, later @ ..] = &lines[..] else { return false };
        let is_wide = |line: &[&[u8]]| line.len() >= self.width;
        let are_most = |is_row: &dyn Fn(&[&[u8]]) -> bool| {
            2 * later.iter().filter(|line| is_row(line)).count() >= later.len().max(1)
        };
        if !is_wide(first) || !are_most(&is_wide) {
            return false;
        }
        let mut numbers = self.numbers.clone();
        if numbers.is_empty() && !is_header {
            numbers.extend((0..self.width).filter(|&at| read(first[at]).is_ok()));
        }
        let is_row = |line: &[&[u8]]| {
            let is_number =
                |&at: &usize| matches!(read(line[at]), Ok(()) | Err(CellFault::Missing));
            is_wide(line) && numbers.iter().all(is_number)
        };
        let are_rows = match numbers[..] {
            // Any text is a row of labels, so it takes more lines, of just the right width.
            [] => self.width > 1 && later.len() > 1 && lines.iter().all(|l| l.len() == self.width),
            // The last line of an honest cell may well complete a row.
            _ => {
                let are_several = later.iter().filter(|line| is_row(line)).count() > 1;
                (is_header || are_several || is_row(first)) && are_most(&is_row)
            }
        };
        are_rows || record.iter().any(|cell| cell.contains(&b'\n') && !is_well_quoted(cell, text))
    }

    /// The cells of each line that is not blank.
    fn lines<'a>(&self, record: &'a ByteRecord) -> Vec<Vec<&'a [u8]>> {
        let (mut lines, mut line) = (Vec::new(), Vec::new());
        for cell in record {
            if !cell.contains(&b'\n') {
                line.push(cell);
                continue;
            }
            for (at, part) in cell.split(|&byte| byte == b'\n').enumerate() {
                lines.extend((at > 0).then(|| std::mem::take(&mut line)));
                match self.delimiter {
                    // Runs of spaces are left as they are within quotes.
                    super::spaces::SPACE => {
                        line.extend(part.split(u8::is_ascii_whitespace).filter(|c| !c.is_empty()))
                    }
                    delimiter => line.extend(part.split(|&byte| byte == delimiter)),
                }
            }
        }
        lines.push(line);
        lines.retain(|line| line.iter().any(|cell| !cell.trim_ascii().is_empty()));
        lines
    }
}

fn read(cell: &[u8]) -> Result<(), CellFault> {
    number::read_loosely(String::from_utf8_lossy(cell).trim_matches([' ', '"'])).map(drop)
}

/// Whether a cell's closing quote stands at its end, and not at the start of some other cell.
fn is_well_quoted(cell: &[u8], text: &[u8]) -> bool {
    let written = String::from_utf8_lossy(cell).trim_end().replace('"', "\"\"");
    let text = String::from_utf8_lossy(text);
    text.split(&written).skip(1).any(|after| after.trim_start().starts_with('"'))
}
