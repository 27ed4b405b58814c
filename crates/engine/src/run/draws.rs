//! Draws as numbers: kept while sampling, or read back from a chain file some columns at a time.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::ops::Range;
use std::path::Path;

use forge_inference::nuts::Transition;

use super::Error;
use super::chain_file::{Extent, Vouched};
use super::columns::Column;

/// 128 MiB of them.
pub const MAX_NUMBERS_IN_MEMORY: usize = 1 << 24;

pub enum Draws<'a> {
    /// Every column of each chain.
    Memory(Vec<Block>),
    /// In a run's folder, to be read in batches of at most so many numbers.
    Files { folder: &'a Path, max_numbers: usize },
}

impl Draws<'_> {
    pub fn in_folder(folder: &Path) -> Draws<'_> {
        Draws::Files { folder, max_numbers: MAX_NUMBERS_IN_MEMORY }
    }
}

/// Some neighbouring columns of one chain, row by row.
pub struct Block {
    width: usize,
    values: Vec<f64>,
}

impl Block {
    /// An empty block, with room for `rows`.
    pub fn new(width: usize, rows: usize) -> Block {
        Block { width, values: Vec::with_capacity(width * rows) }
    }

    pub fn rows(&self) -> usize {
        self.values.len() / self.width
    }

    pub fn values(&self) -> &[f64] {
        &self.values
    }

    pub fn column(&self, column: usize) -> impl Iterator<Item = f64> {
        self.values.chunks_exact(self.width).map(move |row| row[column])
    }

    pub fn push_draw(&mut self, transition: &Transition, columns: &[Column], row: &[u64]) {
        let Transition { log_density, accept_stat, step_size, depth, leapfrogs, divergent, energy } =
            *transition;
        self.values.extend([
            log_density,
            accept_stat,
            step_size,
            depth.into(),
            leapfrogs as f64,
            divergent.into(),
            energy,
        ]);
        self.values.extend(columns.iter().map(|column| match row[column.slot] {
            bits if column.variable.is_int => bits as i64 as f64,
            bits => f64::from_bits(bits),
        }));
    }

    /// Reads up to `max_rows` of a file whose header should be `header`, and which should begin as
    /// any `extent` says. The file of an unfinished run may be missing, or end in the middle of a line.
    pub fn read(
        (path, extent): (&Path, Option<Extent>),
        header: &str,
        columns: Range<usize>,
        max_rows: usize,
    ) -> Result<Block, Error> {
        let mut block = Block::new(columns.len(), 0);
        let take = |row: &[f64]| {
            block.values.extend_from_slice(row);
            Ok::<_, Error>(())
        };
        if let Some(extent) = extent {
            let mut file = Vouched::open(path, extent)?;
            let parsed = parse_rows((path, &mut file), header, columns, max_rows, take);
            file.check().and(parsed)?;
        } else {
            read_rows(path, header, columns, max_rows, take)?;
        }
        Ok(block)
    }
}

/// Like `Block::read`, but hands over one row at a time.
pub fn read_rows<E: From<Error>>(
    path: &Path,
    header: &str,
    columns: Range<usize>,
    max_rows: usize,
    take: impl FnMut(&[f64]) -> Result<(), E>,
) -> Result<(), E> {
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        file => {
            parse_rows((path, file.map_err(Error::reading(path))?), header, columns, max_rows, take)
        }
    }
}

fn parse_rows<E: From<Error>>(
    (path, file): (&Path, impl Read),
    header: &str,
    columns: Range<usize>,
    max_rows: usize,
    mut take: impl FnMut(&[f64]) -> Result<(), E>,
) -> Result<(), E> {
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
    Ok(())
}
