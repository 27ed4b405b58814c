//! Parquet, streamed a column at a time.

mod cells;
mod column;
mod factor;
mod pages;
mod schemas;

use std::cell::Cell;
use std::fs::File;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Once;

use column::{ColumnDecoder, ParquetFile, ReadFault};
use forge_front::diagnostic::Diagnostic;
use itertools::Itertools;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::SchemaDescriptor;
use schemas::WriterSchemas;

use super::columns::{self, Selection};
use super::file::{FileContents, Located, Wanted, unreadable};
use super::place::Location;
use super::totals::{self, Excerpt};
use super::values::{CellType, quote};

/// The parts of one table, in the order of the numbers in their names.
pub fn read_folder(
    file: String,
    folder: &Path,
    wanted: &[Wanted],
) -> Result<FileContents, Diagnostic> {
    let mut parts = Vec::new();
    for entry in std::fs::read_dir(folder).map_err(|cause| unreadable(&file, cause))? {
        let entry = entry.map_err(|cause| unreadable(&file, cause))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        // Writers leave markers and checksums under such names.
        if name.starts_with(['_', '.']) {
            continue;
        }
        if entry.path().is_dir() {
            let error = unreadable(&file, format_args!("it holds the folder {}", quote(&name)));
            return Err(error.help("write the table without partitions, as parts side by side"));
        }
        let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let key =
            runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.to_vec()));
        parts.push((Vec::from_iter(key), entry.path()));
    }
    if parts.is_empty() {
        return Err(unreadable(&file, "it is a folder with no Parquet files"));
    }
    parts.sort();
    read(file, &Vec::from_iter(parts.into_iter().map(|part| part.1)), wanted)
}

fn open(path: &Path) -> Result<ParquetFile, Diagnostic> {
    let handle = File::open(path).map_err(|error| unreadable(path.display(), &error))?;
    let reader = contain_panics(|| {
        Ok(SerializedFileReader::new(handle.try_clone().map_err(ParquetError::from)?)?)
    });
    let reader = reader.map_err(|stop| explain(&path.display().to_string(), stop))?;
    let schemas = WriterSchemas::of(reader.metadata().file_metadata());
    Ok(ParquetFile { reader, handle, schemas })
}

/// Only one of the `parts` is open at a time, since there may be thousands.
pub fn read(
    file: String,
    parts: &[PathBuf],
    wanted: &[Wanted],
) -> Result<FileContents, Diagnostic> {
    let names_in =
        |part: &ParquetFile| names(part.reader.metadata().file_metadata().schema_descr());
    let names = names_in(&open(&parts[0])?);
    let selection = Selection::new(&file, &names, wanted);
    let (width, mut excerpts) = (selection.count(), Vec::new());
    let read = selection.columns().map(|(at, kind, values)| {
        let place = Location::Field { file: file.clone(), name: columns::trim(&names[at]).into() };
        let (mut excerpt, mut categories) = (Excerpt::new(width), Vec::new());
        let mut column = ColumnDecoder::new(kind, values, &place, &mut excerpt);
        for path in parts {
            let (part, shown) = (open(path)?, path.display().to_string());
            if names_in(&part) != names {
                let cause = format!("its columns are not those of {}", parts[0].display());
                return Err(unreadable(shown, cause));
            }
            let read = contain_panics(|| {
                check_codec(&part.reader, at, &shown)?;
                column.read_part(&part, at)?;
                if kind == CellType::Index { factor::categories(&part, at) } else { Ok(None) }
            });
            categories.push(read.map_err(|stop| explain(&shown, stop))?);
        }
        let mut values = column.finish().map_err(|stop| explain(&file, stop))?;
        values.categories = categories.into_iter().all_equal_value().ok().flatten();
        excerpts.extend((!excerpt.is_empty()).then_some(excerpt));
        Ok(Located { values, place })
    });
    let read: Vec<_> = read.collect();
    if let Some(summary) = totals::find(&Vec::from_iter(&excerpts)) {
        return Err(summary.error(&format!("{file}, row {}", summary.row + 1), totals::JSON));
    }
    let found = selection.assemble(read.into_iter());
    Ok(FileContents::new(file, columns::listed(&names), found))
}

/// A list has the name of its column, without those of the groups that the format wraps it in.
fn names(schema: &SchemaDescriptor) -> Vec<String> {
    let names = schema.columns().iter().map(|column| match column.path().parts() {
        [name, _, _] if column.max_rep_level() > 0 => name.clone(),
        [name, ..] if column.max_rep_level() > 1 => name.clone(),
        _ => column.path().string(),
    });
    names.collect()
}

fn check_codec(reader: &dyn FileReader, at: usize, file: &str) -> Result<(), ReadFault> {
    let mut groups = reader.metadata().row_groups().iter();
    if groups.any(|group| group.column(at).compression() == Compression::LZO) {
        let error = unreadable(file, "LZO compression is not supported");
        return Err(error.help("save it with Snappy, Zstandard, gzip, Brotli or LZ4").into());
    }
    Ok(())
}

fn explain(file: &str, stop: ReadFault) -> Diagnostic {
    let cause = match stop {
        ReadFault::Unusable(error) => return *error,
        ReadFault::Damaged(ParquetError::General(cause) | ParquetError::EOF(cause)) => cause,
        ReadFault::Damaged(error) => error.to_string(),
    };
    let message = format!("{file} is damaged, or is not a Parquet file: {}", cause.escape_debug());
    Diagnostic::error("data::format", message).help("write it again, or copy it in full")
}

thread_local!(static IS_READING: Cell<bool> = const { Cell::new(false) });

/// Keeps the panic hook from reporting what `contain_panics` turns into an error. The hook is the
/// whole process's, so only the program that owns the process should call this.
pub fn silence_contained_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_READING.get() {
                usual(info)
            }
        }));
    });
}

/// The libraries for binary formats panic on some damaged files. That is the file's fault, so it
/// gives nothing, for the caller to make an error like any other.
pub fn without_panics<T>(read: impl FnOnce() -> T) -> Option<T> {
    IS_READING.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(read));
    IS_READING.set(false);
    result.ok()
}

fn contain_panics<T>(read: impl FnOnce() -> Result<T, ReadFault>) -> Result<T, ReadFault> {
    without_panics(read)
        .unwrap_or_else(|| Err(ReadFault::damaged("its parts contradict each other")))
}
