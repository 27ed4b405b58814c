//! Parquet, streamed a column at a time.

mod cells;
mod column;
mod factor;
mod pages;
mod schemas;

use std::cell::Cell;
use std::fs::File;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;

use column::{ParquetFile, ReadFault};
use forge_front::diagnostic::Diagnostic;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::SchemaDescriptor;
use schemas::WriterSchemas;

use super::columns::{self, Selection};
use super::file::{FileContents, Located, Wanted, unreadable};
use super::place::Location;
use super::totals::{self, Excerpt};
use super::values::CellType;

pub fn read(file: String, path: &Path, wanted: &[Wanted]) -> Result<FileContents, Diagnostic> {
    let handle = File::open(path).map_err(|error| unreadable(&file, &error))?;
    let reader = contain_panics(|| {
        Ok(SerializedFileReader::new(handle.try_clone().map_err(ParquetError::from)?)?)
    });
    let reader = reader.map_err(|stop| explain(&file, stop))?;
    let footer = reader.metadata().file_metadata();
    let (names, schemas) = (names(footer.schema_descr()), WriterSchemas::of(footer));
    let opened = ParquetFile { reader, handle, schemas };
    let selection = Selection::new(&file, &names, wanted);
    let (width, mut excerpts) = (selection.count(), Vec::new());
    let read = selection.columns().map(|(at, kind, values)| {
        let place = Location::Field { file: file.clone(), name: columns::trim(&names[at]).into() };
        let mut excerpt = Excerpt::new(width);
        let values = contain_panics(|| {
            check_codec(&opened.reader, at, &file)?;
            let mut values = column::read(&opened, at, kind, values, &place, &mut excerpt)?;
            if kind == CellType::Index {
                values.categories = factor::categories(&opened, at)?;
            }
            Ok(values)
        });
        excerpts.extend((values.is_ok() && !excerpt.is_empty()).then_some(excerpt));
        values.map(|values| Located { values, place }).map_err(|stop| explain(&file, stop))
    });
    let read: Vec<_> = read.collect();
    if let Some(summary) = totals::find(&Vec::from_iter(&excerpts)) {
        return Err(summary.error(&format!("{file}, row {}", summary.row + 1), totals::JSON));
    }
    let found = selection.assemble(read.into_iter());
    Ok(FileContents { names: columns::listed(&names), found, file })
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
    for group in reader.metadata().row_groups() {
        let codec = match group.column(at).compression() {
            Compression::BROTLI(_) => "Brotli",
            Compression::LZO => "LZO",
            _ => continue,
        };
        let error = unreadable(file, format_args!("{codec} compression is not supported"));
        return Err(error.help("save it with Snappy, Zstandard, gzip or LZ4").into());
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

/// The Parquet library panics on some damaged files. That is the file's fault, so it is an error
/// like any other.
fn contain_panics<T>(read: impl FnOnce() -> Result<T, ReadFault>) -> Result<T, ReadFault> {
    IS_READING.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(read));
    IS_READING.set(false);
    result.unwrap_or_else(|_| Err(ReadFault::damaged("its parts contradict each other")))
}
