//! Draws as numbers: kept while sampling, or read back from a chain file some columns at a time.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use forge_inference::statistics::Summary;

use super::Streams;
use super::folder::chain_file;
use super::stream_file::{Extent, VerifiedReader};
use crate::Error;

/// 128 MiB of them.
pub const MAX_NUMBERS_IN_MEMORY: usize = 1 << 24;

#[derive(Debug)]
pub enum Draws {
    /// Every column of each chain.
    Memory(Vec<DrawBlock>),
    /// In a run's folder, to be read in batches of at most so many numbers.
    Files { folder: PathBuf, max_numbers: usize },
}

impl Draws {
    pub fn in_folder(folder: &Path) -> Draws {
        Draws::Files { folder: folder.into(), max_numbers: MAX_NUMBERS_IN_MEMORY }
    }

    /// Reads the draws that the summary rests on into memory. Each row has `width` numbers.
    pub(super) fn load(
        &mut self,
        summary: &Summary,
        header: &str,
        width: usize,
    ) -> Result<(), Error> {
        if let Draws::Files { .. } = self {
            let mut blocks = Vec::new();
            for chain in summary.chains.iter().map(|chain| chain.chain - 1) {
                // An unfinished run may have no draws of some chains.
                blocks.resize_with(chain, || DrawBlock::new(width, 0));
                let block = blocks.push_mut(DrawBlock::new(width, summary.draws_per_chain));
                self.each_row(chain, header, 0..width, summary.draws_per_chain, |row| {
                    block.values.extend(row);
                    Ok(())
                })?;
            }
            *self = Draws::Memory(blocks);
        }
        Ok(())
    }

    /// Hands over some `columns` of the first `rows` of a chain, which counts from 0. A file's header
    /// should be `header`.
    pub(super) fn each_row(
        &self,
        chain: usize,
        header: &str,
        columns: Range<usize>,
        rows: usize,
        mut take: impl FnMut(&[f64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match self {
            Draws::Memory(blocks) => {
                let DrawBlock { width, values } = &blocks[chain];
                values.chunks(*width).take(rows).try_for_each(|row| take(&row[columns.clone()]))
            }
            Draws::Files { folder, .. } => {
                let path = &folder.join(chain_file(chain));
                let file = File::open(path).map_err(Error::reading(path))?;
                match parse_rows(path, file, header, columns, rows, take)? {
                    found if found < rows => Err(Error::damaged(path, "it has lost draws")),
                    _ => Ok(()),
                }
            }
        }
    }
}

/// The rows of each stream, as they come from several threads.
pub(super) struct GrowingDraws {
    is_int: Vec<bool>,
    blocks: Vec<Mutex<DrawBlock>>,
}

impl GrowingDraws {
    pub fn new(Streams { preambles, is_int, rows }: &Streams) -> GrowingDraws {
        let blocks = preambles.iter().map(|_| DrawBlock::new(is_int.len(), *rows as usize).into());
        GrowingDraws { is_int: is_int.clone(), blocks: blocks.collect() }
    }

    pub fn append(&self, stream: usize, rows: &[u64]) {
        let number =
            |(&bits, &is_int)| if is_int { bits as i64 as f64 } else { f64::from_bits(bits) };
        let mut block = self.blocks[stream].lock().unwrap_or_else(PoisonError::into_inner);
        for row in rows.chunks(self.is_int.len()) {
            block.values.extend(row.iter().zip(&self.is_int).map(number));
        }
    }

    pub fn take(&mut self) -> Draws {
        let blocks = self.blocks.drain(..).map(Mutex::into_inner);
        Draws::Memory(blocks.map(|block| block.unwrap_or_else(PoisonError::into_inner)).collect())
    }
}

/// Some neighbouring columns of one chain, row by row.
#[derive(Debug)]
pub struct DrawBlock {
    width: usize,
    values: Vec<f64>,
}

impl DrawBlock {
    /// An empty block, with room for `rows`.
    pub fn new(width: usize, rows: usize) -> DrawBlock {
        DrawBlock { width, values: Vec::with_capacity(width * rows) }
    }

    pub fn rows(&self) -> usize {
        self.values.len() / self.width
    }

    pub fn column(&self, column: usize) -> impl Iterator<Item = f64> {
        self.values.chunks_exact(self.width).map(move |row| row[column])
    }

    /// Reads up to `max_rows` of a file whose header should be `header`, and which should begin as
    /// any `extent` says. The file of an unfinished run may be missing, or end in the middle of a line.
    pub(super) fn read(
        path: &Path,
        extent: Option<Extent>,
        header: &str,
        columns: Range<usize>,
        max_rows: usize,
    ) -> Result<DrawBlock, Error> {
        let mut block = DrawBlock::new(columns.len(), 0);
        let take = |row: &[f64]| {
            block.values.extend_from_slice(row);
            Ok(())
        };
        if let Some(extent) = extent {
            let mut file = VerifiedReader::open(path, extent)?;
            let parsed = parse_rows(path, &mut file, header, columns, max_rows, take);
            file.check().and(parsed)?;
        } else if path.exists() {
            let file = File::open(path).map_err(Error::reading(path))?;
            parse_rows(path, file, header, columns, max_rows, take)?;
        }
        Ok(block)
    }
}

/// Gives how many there were.
fn parse_rows(
    path: &Path,
    file: impl Read,
    header: &str,
    columns: Range<usize>,
    max_rows: usize,
    mut take: impl FnMut(&[f64]) -> Result<(), Error>,
) -> Result<usize, Error> {
    let mut file = BufReader::with_capacity(1 << 16, file);
    let commas = |line: &str| line.bytes().filter(|&byte| byte == b',').count();
    let (mut text, mut number, mut expected_commas) = (String::new(), 0, None);
    let (mut row, mut rows) = (vec![0.0; columns.len()], 0);
    while rows < max_rows {
        text.clear();
        number += 1;
        file.read_line(&mut text).map_err(Error::reading(path))?;
        let Some(line) = text.strip_suffix('\n').map(str::trim_end) else { break };
        let damaged = |fault: &str| Error::damaged(path, format!("line {number} {fault}"));
        match expected_commas {
            _ if line.starts_with('#') => {}
            None if line == header => expected_commas = Some(commas(header)),
            None => Err(damaged("does not name the columns that run.json lists"))?,
            Some(expected) if commas(line) != expected => {
                Err(damaged("has the wrong number of fields"))?
            }
            Some(_) => {
                for (value, field) in row.iter_mut().zip(line.split(',').skip(columns.start)) {
                    *value =
                        field.parse().map_err(|_| damaged("has a field that is not a number"))?;
                }
                take(&row)?;
                rows += 1;
            }
        }
    }
    Ok(rows)
}
