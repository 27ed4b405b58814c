//! Opens a data file and hands it to the reader of its format.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use forge_front::diagnostic::Diagnostic;

use super::place::Location;
use super::values::{CellType, RawArray};
use super::window::Window;
use super::{Supplied, copy, json, parquet, table};

/// A key or column to look for.
#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    pub name: &'a str,
    pub kind: CellType,
    pub role: WantedAs,
    /// Absent if all rows are to be kept.
    pub window: Option<&'a Window>,
}

impl<'a> Wanted<'a> {
    /// With all of its rows.
    pub fn whole(name: &'a str, kind: CellType, role: WantedAs) -> Self {
        Self { name, kind, role, window: None }
    }

    /// Where its values are to go.
    pub fn values(&self) -> RawArray {
        RawArray::new(self.kind, self.window.cloned())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WantedAs {
    /// A declared array of this rank.
    Array(usize),
    /// The size of a dimension, which the data need not state.
    Size,
}

/// An array, and where it was read.
#[derive(Debug)]
pub struct Located {
    pub values: RawArray,
    pub place: Location,
}

impl Located {
    /// The place of one of the `words`.
    pub fn place_of(&self, word: usize) -> String {
        self.place.element(&self.values.shape, self.values.offset(word))
    }

    /// The matrix with these columns, which are of one length.
    pub fn side_by_side(columns: Vec<Located>) -> Located {
        let (values, places) = columns.into_iter().map(|one| (one.values, one.place)).unzip();
        Located { values: RawArray::side_by_side(values), place: Location::Matrix(places) }
    }
}

#[derive(Debug)]
pub struct Lookup {
    /// Whether the name matched with its case and spaces.
    pub exact: bool,
    /// The file's name.
    pub file: String,
    /// A fault matters only if these values are the ones used.
    pub source: Result<Located, Diagnostic>,
}

#[derive(Debug)]
pub struct FileContents {
    pub file: String,
    /// Every key or column.
    pub names: Vec<String>,
    /// For each thing wanted.
    pub found: Vec<Option<Lookup>>,
}

pub fn read(path: &Path, wanted: &[Wanted]) -> Result<FileContents, Diagnostic> {
    let file = path.display().to_string();
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let unsupported = match extension.as_str() {
        "xlsx" | "xls" | "ods" => Some("workbooks"),
        "rds" | "rdata" | "rda" | "r" => Some("R's own formats"),
        "gz" | "zip" | "bz2" | "xz" | "zst" => Some("compressed files"),
        _ => None,
    };
    if let Some(format) = unsupported {
        let error = unreadable(&file, format_args!("{format} are not supported"));
        return Err(error.help("save the data as CSV, TSV, Parquet or JSON"));
    }
    let (mut rest, mut start) = (open(path)?, Vec::new());
    rest.by_ref().take(1 << 10).read_to_end(&mut start).map_err(|e| unreadable(&file, e))?;
    let text = start.chain(rest);
    let is_object = start.trim_ascii_start().starts_with(b"{");
    let is_parquet = start.starts_with(b"PAR1\x15");
    match extension.as_str() {
        _ if copy::is_copy(&start) => Supplied::open(path)?.read(wanted),
        _ if is_parquet => parquet::read(file, path, wanted),
        "parquet" | "pq" => parquet::read(file, path, wanted),
        "json" => json::read(file, text, wanted),
        "tsv" | "tab" => table::read(file, text, b'\t', wanted),
        _ if is_object => json::read(file, text, wanted),
        _ => table::read(file, text, b',', wanted),
    }
}

pub fn open(path: &Path) -> Result<impl BufRead + use<>, Diagnostic> {
    let file = std::fs::File::open(path).map_err(|error| unreadable(path.display(), error))?;
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    Ok(BufReader::with_capacity(1 << 16, text))
}

pub fn unreadable(file: impl Display, error: impl Display) -> Diagnostic {
    Diagnostic::error("data::file", format!("cannot read {file}: {error}"))
}

/// Text that is rewritten a buffer at a time on its way to a parser.
pub struct Rewritten<R, F> {
    inner: R,
    /// Appends what stands for the given bytes; it is given none at the end.
    rewrite: F,
    pending: io::Cursor<Vec<u8>>,
    ended: bool,
}

impl<R: BufRead, F: FnMut(&[u8], &mut Vec<u8>)> Rewritten<R, F> {
    pub fn new(inner: R, rewrite: F) -> Self {
        Self { inner, rewrite, pending: io::Cursor::default(), ended: false }
    }
}

impl<R: BufRead, F: FnMut(&[u8], &mut Vec<u8>)> Read for Rewritten<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.pending.fill_buf()?.is_empty() && !self.ended {
            self.pending.set_position(0);
            self.pending.get_mut().clear();
            let bytes = self.inner.fill_buf()?;
            (self.rewrite)(bytes, self.pending.get_mut());
            let length = bytes.len();
            self.inner.consume(length);
            self.ended = length == 0;
        }
        self.pending.read(buffer)
    }
}
