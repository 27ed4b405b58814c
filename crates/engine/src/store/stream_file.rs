//! Appending rows to a stream's file, such as `chain-N.csv`.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Error;

/// How much of a file a checkpoint vouches for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub bytes: u64,
    pub hash: [u8; 32],
}

impl Extent {
    fn of(contents: &blake3::Hasher) -> Extent {
        Extent { bytes: contents.count(), hash: contents.finalize().into() }
    }
}

/// Reads a file, and on the way hashes what a checkpoint vouches for.
pub struct VerifiedReader<'a> {
    path: &'a Path,
    file: File,
    extent: Extent,
    seen: blake3::Hasher,
}

impl VerifiedReader<'_> {
    pub fn open(path: &Path, extent: Extent) -> Result<VerifiedReader<'_>, Error> {
        let file = File::open(path).map_err(Error::reading(path))?;
        Ok(VerifiedReader { path, file, extent, seen: blake3::Hasher::new() })
    }

    /// Reads what is left of the extent, and gives the hash if it is the one vouched for.
    pub fn check(mut self) -> Result<blake3::Hasher, Error> {
        let rest = (&self.file).take(self.unseen());
        self.seen.update_reader(rest).map_err(Error::reading(self.path))?;
        if Extent::of(&self.seen) != self.extent {
            let reason = "it no longer holds the draws that the checkpoint records";
            return Err(Error::damaged(self.path, reason));
        }
        Ok(self.seen)
    }

    fn unseen(&self) -> u64 {
        self.extent.bytes - self.seen.count()
    }
}

impl Read for VerifiedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.seen.update(&buffer[..self.unseen().min(count as u64) as usize]);
        Ok(count)
    }
}

/// The file is open only while it is written, so any number of chains fits the limit on open files.
pub struct StreamFile {
    path: PathBuf,
    /// What a new file is to begin with.
    beginning: Vec<u8>,
    written: blake3::Hasher,
    has_grown: bool,
}

impl StreamFile {
    /// Nothing is written yet.
    pub fn new(path: PathBuf, beginning: Vec<u8>) -> StreamFile {
        StreamFile { path, beginning, written: blake3::Hasher::new(), has_grown: false }
    }

    /// Checks that the file begins as a checkpoint says. Nothing is written yet.
    pub fn verify(path: PathBuf, extent: Extent) -> Result<StreamFile, Error> {
        let written = VerifiedReader::open(&path, extent)?.check()?;
        Ok(StreamFile { written, ..StreamFile::new(path, Vec::new()) })
    }

    /// Creates the file, or cuts off whatever was written after the checkpoint.
    pub fn prepare(&mut self) -> Result<(), Error> {
        let beginning = std::mem::take(&mut self.beginning);
        let file = OpenOptions::new().create(true).append(true).open(&self.path);
        file.and_then(|mut file| {
            file.set_len(self.written.count()).and_then(|()| file.write_all(&beginning))
        })
        .map_err(Error::writing(&self.path))?;
        self.written.update(&beginning);
        Ok(())
    }

    pub fn append(&mut self, lines: &[u8]) -> Result<(), Error> {
        self.open()?.write_all(lines).map_err(Error::writing(&self.path))?;
        self.written.update(lines);
        self.has_grown = true;
        Ok(())
    }

    /// Whether anything has been appended.
    pub fn has_grown(&self) -> bool {
        self.has_grown
    }

    /// Waits until what has been written is on the disk.
    pub fn sync(&self) -> Result<(), Error> {
        self.open()?.sync_data().map_err(Error::writing(&self.path))
    }

    pub fn extent(&self) -> Extent {
        Extent::of(&self.written)
    }

    fn open(&self) -> Result<File, Error> {
        OpenOptions::new().append(true).open(&self.path).map_err(Error::writing(&self.path))
    }
}

/// A real is the shortest text that reads back exactly, or Stan's spelling of what is not finite.
pub fn write_csv_row(row: &[u64], is_int: &[bool], text: &mut Vec<u8>) {
    let (mut ints, mut reals) = (itoa::Buffer::new(), zmij::Buffer::new());
    for (&bits, &is_int) in row.iter().zip(is_int) {
        let field = match f64::from_bits(bits) {
            _ if is_int => ints.format(bits as i64),
            real if real.is_nan() => "nan",
            real => reals.format(real),
        };
        text.extend_from_slice(field.as_bytes());
        text.push(b',');
    }
    text.pop();
    text.push(b'\n');
}
