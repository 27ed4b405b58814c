//! The levels of a factor. Parquet has no type for one: writers mark it in their own schema, and
//! some store its levels, in order, as the column's dictionary.

use itertools::Itertools;
use parquet::basic::Type;
use parquet::column::page::{Page, PageReader};
use parquet::file::reader::FileReader;

use super::column::{ParquetFile, ReadFault};
use super::pages::CheckedPages;
use crate::data::categories::Categories;
use crate::data::values::Cell;

/// Others fill a dictionary in the order of the rows.
const KEEP_THE_ORDER: [&str; 2] = ["parquet-cpp-arrow", "nanoparquet"];

pub fn categories(file: &ParquetFile, at: usize) -> Result<Option<Categories>, ReadFault> {
    let footer = file.reader.metadata().file_metadata();
    let column = footer.schema_descr().column(at);
    let Some(factor) = file.schemas.factor(column.path().parts()) else { return Ok(None) };
    if let Some(levels) = factor.polars_levels.and_then(polars_levels) {
        return Ok(Some(Categories::new(levels.into_iter().map(Cell::Text), true)));
    }
    let writer = footer.created_by().unwrap_or_default();
    if column.physical_type() != Type::BYTE_ARRAY
        || !KEEP_THE_ORDER.iter().any(|name| writer.contains(name))
    {
        return Ok(None);
    }
    let mut dictionaries = Vec::new();
    for group in file.reader.metadata().row_groups() {
        match CheckedPages::new(&file.handle, group, at)?.get_next_page()? {
            Some(Page::DictionaryPage { buf, .. }) => dictionaries.push(buf),
            _ => return Ok(None),
        }
    }
    // Row groups that differ in their levels give no one order.
    let levels = dictionaries.iter().all_equal_value().ok().and_then(|bytes| plain_texts(bytes));
    Ok(levels.map(|all| Categories::new(all.into_iter().map(Cell::Text), factor.is_ordered)))
}

/// Each follows its length, in four bytes.
fn plain_texts(mut bytes: &[u8]) -> Option<Vec<&str>> {
    let mut texts = Vec::new();
    while let Some((length, rest)) = bytes.split_first_chunk() {
        let text;
        (text, bytes) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        texts.push(str::from_utf8(text).ok()?);
    }
    Some(texts)
}

/// Such as `3;low4;high`.
fn polars_levels(mut text: &str) -> Option<Vec<&str>> {
    let mut levels = Vec::new();
    while let Some((length, rest)) = text.split_once(';') {
        let level;
        (level, text) = rest.split_at_checked(length.parse().ok()?)?;
        levels.push(level);
    }
    Some(levels)
}
