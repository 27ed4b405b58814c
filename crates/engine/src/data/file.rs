//! Opens a data file and hands it to the reader of its format.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use forge_front::diagnostic::Diagnostic;

use super::columns::fold;
use super::place::Location;
use super::values::{CellType, RawArray, quote};
use super::window::Window;
use super::{DataFile, Supplied, arrow, copy, json, parquet, table, workbook};

/// A key or column to look for.
#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    pub name: &'a str,
    pub kind: CellType,
    pub role: WantedAs,
    /// The one table to look in.
    pub table: Option<&'a str>,
    /// Absent if all rows are to be kept.
    pub window: Option<&'a Window>,
}

impl<'a> Wanted<'a> {
    /// With all of its rows.
    pub fn whole(name: &'a str, kind: CellType, role: WantedAs) -> Self {
        Self { name, kind, role, table: None, window: None }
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
    /// What a model may call it, after `in`: the most particular name is last.
    pub tables: Vec<String>,
    /// Every key or column.
    pub names: Vec<String>,
    /// For each thing wanted.
    pub found: Vec<Option<Lookup>>,
}

impl FileContents {
    pub fn new(file: String, names: Vec<String>, found: Vec<Option<Lookup>>) -> FileContents {
        FileContents { file, tables: Vec::new(), names, found }
    }

    pub fn is_called(&self, table: &str) -> bool {
        is_among(table, &self.tables)
    }
}

fn is_among(table: &str, names: &[String]) -> bool {
    names.iter().any(|name| fold(name) == fold(table))
}

/// Reads a table that goes by these names, for what may be looked for in it.
pub fn read_as(
    tables: Vec<String>,
    wanted: &[Wanted],
    read: impl FnOnce(&[Wanted]) -> Result<FileContents, Diagnostic>,
) -> Result<FileContents, Diagnostic> {
    let own = wanted.iter().map(|&one| match one.table {
        // No column has this name.
        Some(table) if !is_among(table, &tables) => Wanted { name: "\0", ..one },
        _ => one,
    });
    Ok(FileContents { tables: tables.clone(), ..read(&Vec::from_iter(own))? })
}

/// A workbook has a table for each sheet, and any other file is one.
pub fn read(
    DataFile { path, name }: &DataFile,
    wanted: &[Wanted],
) -> Result<Vec<FileContents>, Diagnostic> {
    let (file, (stem, extension)) = (path.display().to_string(), split_name(path));
    let unsupported = match extension.as_str() {
        "xls" | "ods" => Some("such workbooks"),
        "rds" | "rdata" | "rda" | "r" => Some("R's own formats"),
        "zip" | "bz2" | "xz" | "zst" => Some("such compressed files"),
        _ => None,
    };
    if let Some(format) = unsupported {
        let error = unreadable(&file, format_args!("{format} are not supported"));
        return Err(error.help("save the data as CSV, .xlsx, Parquet or JSON"));
    }
    if copy::is_copy_file(path) {
        let copy = Supplied::open(path)?;
        let tables = Vec::from_iter(name.clone().or(copy.name.clone()));
        return Ok(vec![read_as(tables, wanted, |wanted| copy.read(wanted))?]);
    }
    let (is_given, name) = (name.is_some(), name.clone().unwrap_or(stem));
    if !matches!(extension.as_str(), "xlsx" | "xlsm") {
        return Ok(vec![read_as(vec![name], wanted, |own| read_one(file, path, &extension, own))?]);
    }
    let mut sheets = workbook::sheets(path)?;
    // The workbook's name stands for all of its sheets, unless one has it too.
    let is_named = |sheet: &workbook::Sheet| fold(&sheet.name) == fold(&name);
    let shared = (!sheets.iter().any(is_named)).then(|| name.clone());
    sheets.retain(|sheet| !is_given || shared.is_some() || is_named(sheet));
    let sheets = sheets.into_iter().map(|sheet| {
        let file = format!("{file}, sheet {}", quote(&sheet.name));
        let read = |own: &[Wanted]| table::read(file, &sheet.csv[..], b',', own);
        read_as(shared.iter().chain([&sheet.name]).cloned().collect(), wanted, read)
    });
    sheets.collect()
}

/// The stem and the extension, in lower case, of a file that may be compressed.
fn split_name(path: &Path) -> (String, String) {
    let extension =
        |path: &Path| path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let path = if extension(path) == "gz" { &path.with_extension("") } else { path };
    (path.file_stem().unwrap_or_default().to_string_lossy().into(), extension(path))
}

fn read_one(
    file: String,
    path: &Path,
    extension: &str,
    wanted: &[Wanted],
) -> Result<FileContents, Diagnostic> {
    if path.is_dir() {
        return parquet::read_folder(file, path, wanted);
    }
    let (mut rest, mut start) = (open(path)?, Vec::new());
    rest.by_ref().take(1 << 10).read_to_end(&mut start).map_err(|e| unreadable(&file, e))?;
    let text = start.chain(rest);
    match extension {
        _ if start.starts_with(b"PAR1\x15") => parquet::read(file, &[path.into()], wanted),
        _ if start.starts_with(b"ARROW1\0") => arrow::read(&file, path, false, wanted),
        _ if start.starts_with(&[0xff; 4]) => arrow::read(&file, path, true, wanted),
        "parquet" | "pq" => parquet::read(file, &[path.into()], wanted),
        "arrow" | "feather" | "ipc" => arrow::read(&file, path, false, wanted),
        "json" => json::read(file, text, wanted),
        "tsv" | "tab" => table::read(file, text, b'\t', wanted),
        _ if start.trim_ascii_start().starts_with(b"{") => json::read(file, text, wanted),
        _ => table::read(file, text, b',', wanted),
    }
}

/// As UTF-8, and unpacked if its name ends in `.gz`.
pub fn open(path: &Path) -> Result<impl BufRead + use<>, Diagnostic> {
    let file = std::fs::File::open(path).map_err(|error| unreadable(path.display(), error))?;
    let bytes: Box<dyn Read> = match path.extension() {
        Some(end) if end.eq_ignore_ascii_case("gz") => Box::new(MultiGzDecoder::new(file)),
        _ => Box::new(file),
    };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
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
