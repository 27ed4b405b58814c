//! The Parquet library makes room for as many values as a page claims, before it reads any, and a
//! failed allocation ends the process. So the claims are checked first.

use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::RowGroupReader;

pub struct Vetted {
    pages: Box<dyn PageReader>,
    /// What the footer states for all of them together.
    values: u64,
    /// Of repetition and of definition: each kind that the column has lies before a page's values.
    kinds_of_level: usize,
}

impl Vetted {
    pub fn new(group: &dyn RowGroupReader, column: usize) -> Result<Vetted> {
        let chunk = group.metadata().column(column);
        let levels = [chunk.column_descr().max_rep_level(), chunk.column_descr().max_def_level()];
        Ok(Vetted {
            pages: group.get_column_page_reader(column)?,
            values: chunk.num_values().try_into()?,
            kinds_of_level: levels.iter().filter(|&&most| most > 0).count(),
        })
    }

    /// `None` for a page that makes no claim, or is too malformed for the library to come to one.
    fn overstates(&self, page: &Page) -> Option<bool> {
        let values = match page {
            // A value takes a bit at the least.
            Page::DictionaryPage { buf, num_values, .. } => {
                return Some(*num_values as usize > 8 * buf.len());
            }
            Page::DataPage { buf, .. } => (0..self.kinds_of_level).try_fold(&buf[..], |rest, _| {
                let (length, rest) = rest.split_first_chunk()?;
                rest.get(u32::from_le_bytes(*length) as usize..)
            }),
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                buf.get(*def_levels_byte_len as usize + *rep_levels_byte_len as usize..)
            }
        }?;
        let most = self.values.min(page.num_values().into());
        let has_too_many = |deltas| Some(delta_header(deltas)?.0[2] > most);
        match page.encoding() {
            Encoding::DELTA_LENGTH_BYTE_ARRAY => has_too_many(values),
            // The lengths of prefixes, then those of suffixes.
            Encoding::DELTA_BYTE_ARRAY => {
                Some(has_too_many(values)? || has_too_many(after_deltas(values)?)?)
            }
            _ => None,
        }
    }
}

/// The values in a block, its miniblocks, the values in all, and the first. Postcard's ints are
/// LEB128, as these are.
fn delta_header(deltas: &[u8]) -> Option<([u64; 4], &[u8])> {
    postcard::take_from_bytes(deltas).ok()
}

fn after_deltas(deltas: &[u8]) -> Option<&[u8]> {
    let ([block, miniblocks, count, _], mut rest) = delta_header(deltas)?;
    let (each, mut left) = (block.checked_div(miniblocks)?, count.saturating_sub(1));
    while left > 0 {
        let (_least, after): (u64, _) = postcard::take_from_bytes(rest).ok()?;
        let widths;
        (widths, rest) = after.split_at_checked(miniblocks as usize)?;
        for &bits in widths {
            if left > 0 {
                rest = rest.get((each.checked_mul(bits.into())? / 8) as usize..)?;
                left = left.saturating_sub(each);
            }
        }
    }
    Some(rest)
}

impl PageReader for Vetted {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        match self.pages.get_next_page()? {
            Some(page) if self.overstates(&page) == Some(true) => {
                Err(ParquetError::General("a page claims more values than it can hold".into()))
            }
            page => Ok(page),
        }
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }
}

impl Iterator for Vetted {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}
