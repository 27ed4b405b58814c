//! Appending draws to `chain-N.csv`.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use forge_inference::nuts::Transition;
use serde::{Deserialize, Serialize};

use super::Error;
use super::columns::Column;

const BUFFER_BYTES: usize = 1 << 16;

/// How much of a chain file a checkpoint vouches for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    bytes: u64,
    hash: [u8; 32],
}

impl Extent {
    fn of(contents: &blake3::Hasher) -> Extent {
        Extent { bytes: contents.count(), hash: contents.finalize().into() }
    }
}

/// Reads a chain file, and on the way hashes what a checkpoint vouches for.
pub struct Vouched<'a> {
    path: &'a Path,
    file: File,
    extent: Extent,
    seen: blake3::Hasher,
}

impl Vouched<'_> {
    pub fn open(path: &Path, extent: Extent) -> Result<Vouched<'_>, Error> {
        let file = File::open(path).map_err(Error::reading(path))?;
        Ok(Vouched { path, file, extent, seen: blake3::Hasher::new() })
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

impl Read for Vouched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.seen.update(&buffer[..self.unseen().min(count as u64) as usize]);
        Ok(count)
    }
}

/// The file is open only while it is written, so any number of chains fits the limit on open files.
pub struct ChainFile {
    path: PathBuf,
    writer: Writer,
    pending: Vec<u8>,
    written: blake3::Hasher,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Writer {
    ThisProcess,
    /// This one only collects lines.
    AnotherProcess,
    Nobody,
}

impl ChainFile {
    /// A file that is to begin with `preamble`. Nothing is written yet.
    pub fn new(path: PathBuf, preamble: String) -> ChainFile {
        let (pending, written) = (preamble.into_bytes(), blake3::Hasher::new());
        ChainFile { path, writer: Writer::ThisProcess, pending, written }
    }

    pub fn elsewhere() -> ChainFile {
        ChainFile {
            writer: Writer::AnotherProcess,
            ..ChainFile::new(PathBuf::new(), String::new())
        }
    }

    pub fn nowhere() -> ChainFile {
        ChainFile { writer: Writer::Nobody, ..ChainFile::elsewhere() }
    }

    pub fn take_pending(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.pending)
    }

    /// Appends lines that another process has made.
    pub fn extend(&mut self, lines: &[u8]) {
        self.pending.extend_from_slice(lines);
    }

    /// Checks that the file begins as a checkpoint says. Nothing is written yet.
    pub fn verify(path: PathBuf, extent: Extent) -> Result<ChainFile, Error> {
        let written = Vouched::open(&path, extent)?.check()?;
        Ok(ChainFile { written, ..ChainFile::new(path, String::new()) })
    }

    /// Creates the file, or cuts off whatever was written after the checkpoint.
    pub fn prepare(&mut self) -> Result<(), Error> {
        let file = OpenOptions::new().create(true).append(true).open(&self.path);
        file.and_then(|file| file.set_len(self.written.count()))
            .map_err(Error::writing(&self.path))?;
        self.flush()
    }

    pub fn append(
        &mut self,
        transition: &Transition,
        columns: &[Column],
        row: &[u64],
    ) -> Result<(), Error> {
        if self.writer == Writer::Nobody {
            return Ok(());
        }
        for real in [transition.log_density, transition.accept_stat, transition.step_size] {
            self.push_real(real);
        }
        for int in
            [transition.depth.into(), transition.leapfrogs as i64, transition.divergent.into()]
        {
            self.push_int(int);
        }
        self.push_real(transition.energy);
        for column in columns {
            match row[column.slot] {
                bits if column.variable.is_int => self.push_int(bits as i64),
                bits => self.push_real(f64::from_bits(bits)),
            }
        }
        self.pending.pop();
        self.pending.push(b'\n');
        if self.pending.len() < BUFFER_BYTES { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> Result<(), Error> {
        if !self.pending.is_empty() && self.writer == Writer::ThisProcess {
            self.open()?.write_all(&self.pending).map_err(Error::writing(&self.path))?;
            self.written.update(&self.pending);
            self.pending.clear();
        }
        Ok(())
    }

    /// Waits until what has been flushed is on the disk.
    pub fn sync(&self) -> Result<(), Error> {
        self.open()?.sync_data().map_err(Error::writing(&self.path))
    }

    /// What has been flushed.
    pub fn extent(&self) -> Extent {
        Extent::of(&self.written)
    }

    fn open(&self) -> Result<File, Error> {
        OpenOptions::new().append(true).open(&self.path).map_err(Error::writing(&self.path))
    }

    /// The shortest text that reads back exactly, or Stan's spelling of what is not finite.
    fn push_real(&mut self, value: f64) {
        let mut buffer = zmij::Buffer::new();
        self.push_field(if value.is_nan() { "nan" } else { buffer.format(value) });
    }

    fn push_int(&mut self, value: i64) {
        self.push_field(itoa::Buffer::new().format(value));
    }

    fn push_field(&mut self, text: &str) {
        self.pending.extend_from_slice(text.as_bytes());
        self.pending.push(b',');
    }
}
