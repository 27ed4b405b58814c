//! The Parquet library makes room for as many bytes and values as a page claims, before it reads
//! any, and a failed allocation ends the process. So the claims are checked first.

use std::fs::File;
use std::io::{BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

/// A page may claim this many bytes or values in any case, since some writers misstate a column's size.
const HARMLESS: u64 = 1 << 24;

/// The bytes of one column in one row group. The library asks for a page's body after it has read
/// the header and before it unpacks it, which is when the size in that header is checked.
struct Chunk {
    file: File,
    /// Where the next page's header starts.
    header: AtomicU64,
    /// What the footer states for all the pages together, unpacked.
    unpacked: u64,
    /// The most bytes that the codec can make of one.
    ratio: u64,
}

impl Chunk {
    /// A header starts with the page's type and its unpacked size. Thrift writes each as a tag and
    /// an int that is zigzag LEB128, as Postcard's are.
    fn claimed(&self, header: u64) -> Option<u64> {
        let mut start = Vec::new();
        self.file.get_read(header).ok()?.take(12).read_to_end(&mut start).ok()?;
        match postcard::from_bytes::<[(u8, i32); 2]>(&start).ok()? {
            [(0x15, _), (0x15, size)] => size.try_into().ok(),
            _ => None,
        }
    }
}

impl Length for Chunk {
    fn len(&self) -> u64 {
        self.file.len()
    }
}

impl ChunkReader for Chunk {
    type T = BufReader<File>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        self.file.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let end = start.saturating_add(length as u64);
        let most = self.unpacked.min(self.ratio * length as u64).max(HARMLESS);
        let fault = match self.claimed(self.header.swap(end, Ordering::Relaxed)) {
            Some(claimed) if claimed > most || end > self.len() => {
                "a page claims more bytes than it can hold"
            }
            Some(_) => return self.file.get_bytes(start, length),
            None => "a page's header is malformed",
        };
        Err(ParquetError::General(fault.into()))
    }
}

pub struct CheckedPages {
    pages: SerializedPageReader<Chunk>,
    /// What the footer states for all of them together.
    values: u64,
    /// The fewest bits that a value takes in a dictionary.
    bits: usize,
    /// Of repetition and of definition: each kind that the column has lies before a page's values.
    kinds_of_level: usize,
}

impl CheckedPages {
    pub fn new(file: &File, group: &RowGroupMetaData, column: usize) -> Result<CheckedPages> {
        let chunk = group.column(column);
        let levels = [chunk.column_descr().max_rep_level(), chunk.column_descr().max_def_level()];
        let bytes = Chunk {
            file: file.try_clone()?,
            header: chunk.byte_range().0.into(),
            unpacked: chunk.uncompressed_size().try_into().unwrap_or(0),
            ratio: match chunk.compression() {
                Compression::UNCOMPRESSED => 1,
                Compression::SNAPPY => 22,
                Compression::LZ4 | Compression::LZ4_RAW => 255,
                Compression::GZIP(_) => 1032,
                _ => 1 << 15,
            },
        };
        let rows = group.num_rows().try_into()?;
        Ok(CheckedPages {
            pages: SerializedPageReader::new(Arc::new(bytes), chunk, rows, None)?,
            values: chunk.num_values().try_into()?,
            bits: match chunk.column_type() {
                Type::BOOLEAN => 1,
                Type::FIXED_LEN_BYTE_ARRAY => 8,
                _ => 32,
            },
            kinds_of_level: levels.iter().filter(|&&most| most > 0).count(),
        })
    }

    /// `None` for a page that makes no claim, or is too malformed for the library to come to one.
    fn overstates(&self, page: &Page) -> Option<bool> {
        let values = match page {
            Page::DictionaryPage { buf, num_values, .. } => {
                return Some(*num_values as usize * self.bits > 8 * buf.len());
            }
            _ if u64::from(page.num_values()) > self.values.max(HARMLESS) => return Some(true),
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

impl PageReader for CheckedPages {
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

impl Iterator for CheckedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Result<Page>> {
        self.get_next_page().transpose()
    }
}
