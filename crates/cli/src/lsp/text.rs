//! Places in a text as the protocol names them: by line and UTF-16 unit.

use std::ops::{Deref, Range};

use lsp_types::Position;

pub struct Text {
    text: String,
    line_starts: Vec<usize>,
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl Text {
    pub fn new(text: String) -> Text {
        let breaks = text.match_indices(['\r', '\n']).map(|(at, _)| at);
        let ends = breaks.filter(|&at| !text[at..].starts_with("\r\n")).map(|at| at + 1);
        Text { line_starts: [0].into_iter().chain(ends).collect(), text }
    }

    /// A position beyond the end of its line, or of the text, stands for that end.
    pub fn offset(&self, position: Position) -> usize {
        let Some(&start) = self.line_starts.get(position.line as usize) else { return self.len() };
        let mut units = 0;
        let mut characters = self[start..].char_indices();
        let found = characters.find(|&(_, character)| {
            units += character.len_utf16();
            units > position.character as usize || matches!(character, '\r' | '\n')
        });
        found.map_or(self.len(), |(at, _)| start + at)
    }

    fn position(&self, offset: usize) -> Position {
        let offset = self.floor_char_boundary(offset);
        let line = self.line_starts.partition_point(|&start| start <= offset) - 1;
        let units = self[self.line_starts[line]..offset].encode_utf16().count();
        Position::new(line as u32, units as u32)
    }

    pub fn range(&self, bytes: Range<usize>) -> lsp_types::Range {
        lsp_types::Range::new(self.position(bytes.start), self.position(bytes.end))
    }
}
