//! Source texts and places in them.

use std::io::{self, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Of one model, with the files that it uses.
pub const MOST_BYTES: usize = 4 << 20;

/// For the compiler's callers, since it opens no file itself.
pub fn read(path: &Path) -> io::Result<String> {
    read_from(std::fs::File::open(path)?)
}

pub fn read_from(input: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    if input.take(MOST_BYTES as u64 + 1).read_to_end(&mut bytes)? > MOST_BYTES {
        let message = format!("it is longer than {} MiB, the limit for a model", MOST_BYTES >> 20);
        return Err(io::Error::other(message));
    }
    io::read_to_string(bytes.as_slice())
}

/// A file within a [`Sources`].
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct FileId(pub u32);

/// A run of bytes in one file.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct Span {
    pub file: FileId,
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// From the start of this span to the end of `other`.
    pub fn to(self, other: Span) -> Span {
        Span { end: other.end, ..self }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct File {
    pub name: String,
    pub text: String,
    /// Whether the file is part of the standard library, which users should not be sent to read.
    pub built_in: bool,
}

/// Every text that one compilation has read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sources {
    files: Vec<File>,
}

impl Sources {
    pub fn add(&mut self, file: File) -> FileId {
        self.files.push(file);
        FileId(self.files.len() as u32 - 1)
    }

    pub fn file(&self, id: FileId) -> &File {
        &self.files[id.0 as usize]
    }

    pub fn files(&self) -> &[File] {
        &self.files
    }

    pub fn text(&self, span: Span) -> &str {
        &self.file(span.file).text[span.start..span.end]
    }

    /// The line and column at which `span` starts, both from 1. Columns count characters.
    pub fn position(&self, span: Span) -> (usize, usize) {
        let before = &self.file(span.file).text[..span.start];
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        (before.matches('\n').count() + 1, before[line_start..].chars().count() + 1)
    }
}
