//! One column of a Parquet file, through all of its row groups.

use std::fs::File;

use forge_front::diagnostic::Diagnostic;
use parquet::column::reader::{ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::cells::Meaning;
use super::pages::CheckedPages;
use super::schemas::WriterSchemas;
use crate::data::number::Number;
use crate::data::place::Location;
use crate::data::totals::Excerpt;
use crate::data::values::{Cell, CellFault, CellType, RawArray, ragged};

const BATCH_ROWS: usize = 1 << 12;

/// A file whose footer has been read.
pub struct ParquetFile {
    pub reader: SerializedFileReader<File>,
    /// For reading its pages.
    pub handle: File,
    pub schemas: WriterSchemas,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadFault {
    #[error(transparent)]
    Damaged(#[from] ParquetError),
    /// The file is sound, but the model cannot use it.
    #[error("{}", .0.message)]
    Unusable(Box<Diagnostic>),
}

impl ReadFault {
    pub fn damaged(cause: &str) -> ReadFault {
        ReadFault::Damaged(ParquetError::General(cause.into()))
    }
}

impl From<Diagnostic> for ReadFault {
    fn from(error: Diagnostic) -> ReadFault {
        ReadFault::Unusable(Box::new(error))
    }
}

/// Gives a vector, or a matrix if each row holds a list. A vector of numbers also goes to `excerpt`.
pub struct ColumnDecoder<'a> {
    /// Of the part that is being read.
    layout: Option<ColumnDescPtr>,
    kind: CellType,
    place: &'a Location,
    values: RawArray,
    excerpt: &'a mut Excerpt,
    /// How many have started.
    rows: usize,
    /// Of the list in the last of them, so far.
    length: usize,
    /// The length of the first list that is not empty, once it has ended.
    width: Option<usize>,
}

impl<'a> ColumnDecoder<'a> {
    pub fn new(
        kind: CellType,
        values: RawArray,
        place: &'a Location,
        excerpt: &'a mut Excerpt,
    ) -> Self {
        let width = values.filter.as_ref().and_then(|filter| filter.width());
        ColumnDecoder { layout: None, kind, place, values, excerpt, rows: 0, length: 0, width }
    }

    /// Adds the rows of one file.
    pub fn read_part(
        &mut self,
        ParquetFile { reader: file, handle, schemas }: &ParquetFile,
        at: usize,
    ) -> Result<(), ReadFault> {
        let layout = &file.metadata().file_metadata().schema_descr().column(at);
        let counted = schemas.counted(layout.path().parts());
        let meaning = match (Meaning::of(layout), counted) {
            (Ok(moment @ Meaning::Moment(_)), _) => Ok(moment),
            (meaning, counted) => counted.map_or(meaning, Err),
        };
        let meaning = meaning.map_err(|what| {
            let message = format!("{} holds {what}, which forge does not read", self.place.at(&[]));
            Diagnostic::error("data::value", message).help(match what {
            "durations" | "periods" | "times" => "store them as numbers, in a unit such as days",
            _ => "a column holds numbers, booleans, text or dates, or one list of them in each row",
        })
        })?;
        let was_of_lists = self.layout.replace(layout.clone()).map(|old| old.max_rep_level() > 0);
        if was_of_lists.is_some_and(|was| was != self.holds_lists()) {
            return Err(ReadFault::damaged("a column has two types"));
        }
        let real = |real: f64| Ok(Cell::Number(Number::Real(real)));
        for group in 0..file.num_row_groups() {
            let group = file.get_row_group(group)?;
            let rows = group.metadata().num_rows();
            let pages = Box::new(CheckedPages::new(handle, group.metadata(), at)?);
            use parquet::column::reader::ColumnReader::*;
            match get_column_reader(layout.clone(), pages) {
                BoolColumnReader(chunk) => self.read(chunk, rows, |x, _| Ok(Cell::Truth(*x))),
                Int32ColumnReader(chunk) => {
                    self.read(chunk, rows, |x, text| meaning.of_i32(*x, text))
                }
                Int64ColumnReader(chunk) => {
                    self.read(chunk, rows, |x, text| meaning.of_i64(*x, text))
                }
                FloatColumnReader(chunk) => self.read(chunk, rows, |x, _| real((*x).into())),
                DoubleColumnReader(chunk) => self.read(chunk, rows, |x, _| real(*x)),
                ByteArrayColumnReader(chunk) => {
                    self.read(chunk, rows, |x, _| meaning.of_bytes(x.data()))
                }
                FixedLenByteArrayColumnReader(chunk) => {
                    self.read(chunk, rows, |x, _| meaning.of_bytes(x.data()))
                }
                Int96ColumnReader(_) => Err(ReadFault::damaged("a column has two types")),
            }?;
        }
        Ok(())
    }

    fn layout(&self) -> &ColumnDescriptor {
        self.layout.as_deref().expect("a part has been opened")
    }

    fn holds_lists(&self) -> bool {
        self.layout().max_rep_level() > 0
    }

    /// `cell` says what a stored value stands for, and is given room for a spelling.
    fn read<T: DataType>(
        &mut self,
        mut chunk: ColumnReaderImpl<T>,
        rows: i64,
        cell: impl for<'s> Fn(&'s T::T, &'s mut String) -> Result<Cell<'s>, CellFault>,
    ) -> Result<(), ReadFault> {
        let (mut definitions, mut repetitions, mut stored) = (Vec::new(), Vec::new(), Vec::new());
        let (first, full, mut text) = (self.rows, self.layout().max_def_level(), String::new());
        while (self.rows - first) as i64 <= rows {
            definitions.clear();
            repetitions.clear();
            stored.clear();
            let (defined, repeated) = (Some(&mut definitions), Some(&mut repetitions));
            let (.., levels) = chunk.read_records(BATCH_ROWS, defined, repeated, &mut stored)?;
            if levels == 0 {
                break;
            }
            // Only values that are there are stored. A lower level of definition is a null, and a
            // still lower one a list that is empty or null.
            let mut stored = stored.iter();
            for level in 0..levels {
                if repetitions.get(level).is_none_or(|&repetition| repetition == 0) {
                    self.end_list()?;
                    self.rows += 1;
                }
                match definitions.get(level).copied().unwrap_or(full) {
                    defined if defined == full => {
                        self.push(stored.next().map_or(Ok(Cell::Null), |one| cell(one, &mut text)))?
                    }
                    defined if defined < self.layout().repeated_ancestor_def_level() => {}
                    _ => self.push(Ok(Cell::Null))?,
                }
            }
        }
        match (self.rows - first) as i64 == rows {
            true => Ok(()),
            false => Err(ReadFault::damaged("a column does not have the stated number of rows")),
        }
    }

    #[inline]
    fn push(&mut self, cell: Result<Cell, CellFault>) -> Result<(), ReadFault> {
        let index = [self.rows - 1, self.length];
        let index = &index[..1 + usize::from(self.holds_lists())];
        self.length += 1;
        let cell = cell.map_err(|flaw| flaw.error(&self.place.at(index), "…"))?;
        let number = match cell {
            Cell::Number(number) => Some(number.real()),
            Cell::Text(text) if self.kind == CellType::Real => {
                Number::parse(text).ok().map(Number::real)
            }
            _ => None,
        };
        if self.kind != CellType::Index && self.layout().max_rep_level() == 0 {
            self.excerpt.push(number.unwrap_or(f64::NAN));
        }
        if number.is_some_and(f64::is_nan) {
            self.values.push_gap("NaN");
            return Ok(());
        }
        let pushed = self.values.push_cell(self.kind, cell);
        Ok(pushed.map_err(|flaw| flaw.error(&self.place.at(index), cell))?)
    }

    /// A row whose list is null or empty lacks all of its values.
    #[inline]
    fn end_list(&mut self) -> Result<(), ReadFault> {
        let length = std::mem::take(&mut self.length);
        match (self.holds_lists() && self.rows > 0, self.width, length) {
            (false, ..) | (_, None, 0) => {}
            (_, Some(width), 0) => (0..width).for_each(|_| self.values.push_gap("null")),
            (_, None, _) => {
                self.width = Some(length);
                self.values.prepend_gaps((self.rows - 1) * length, "null");
            }
            (_, Some(width), _) if width == length => {}
            (_, Some(width), _) => {
                let place = self.place.at(&[self.rows - 1]);
                let message =
                    format!("{place} has length {length}, but those before it have length {width}");
                return Err(ragged(message).into());
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<RawArray, ReadFault> {
        self.end_list()?;
        self.values.shape = vec![self.rows];
        if self.holds_lists() {
            if self.width.is_none() {
                self.values.prepend_gaps(self.rows, "null");
            }
            self.values.shape.push(self.width.unwrap_or(self.rows.min(1)));
        }
        Ok(self.values)
    }
}
