//! A run's folder: the names in it, the lock on it, and writes that a crash cannot tear.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use forge_runtime::temporary::{self, Cleanup, Scratch, uninterrupted};
use serde::Serialize;

use super::{Copies, Manifest, StoredMethod};
use crate::Error;

pub const MANIFEST: &str = "run.json";
pub const CHECKPOINT: &str = "checkpoint";
/// While a run is being extended, the checkpoint with which it had finished.
pub const FINISHED: &str = "checkpoint-finished";
pub const SUMMARY: &str = "summary.json";
pub const SHARD_REPORT: &str = "shard_report.json";
pub const ZARR: &str = "posterior.zarr";
pub const PREDICTIONS: &str = "predictions.csv";
pub const REPORT: &str = "report.html";
const SOURCES: &str = "source";
const LOCK: &str = ".forge-lock";

/// For chain number `index`, from 0.
pub fn chain_file(index: usize) -> String {
    format!("chain-{}.csv", index + 1)
}

/// Made of a number alone, so that no name in a model can point outside the folder.
pub fn source_file(index: usize) -> String {
    if index == 0 { format!("{SOURCES}/model.bfm") } else { format!("{SOURCES}/use-{index}.bfm") }
}

/// For the copy of supplied data number `index`, from 0.
pub fn data_file(index: usize) -> String {
    format!("{SOURCES}/data-{}.bin", index + 1)
}

/// The copies of a run's model and data.
fn copies_of(manifest: &Manifest<impl StoredMethod>) -> impl Iterator<Item = String> {
    let sources = (0..manifest.sources.len()).map(source_file);
    sources.chain((0..manifest.data_files.copies).map(data_file))
}

/// The files of a run besides its manifest. The checkpoint is first, since it vouches for the rest.
pub fn files_of<S: StoredMethod>(manifest: &Manifest<S>) -> Vec<String> {
    let common = [CHECKPOINT, FINISHED, SUMMARY, ZARR, SHARD_REPORT, PREDICTIONS, REPORT];
    let results = S::RESULTS.iter().filter(|name| !common.contains(name));
    let named = common.iter().chain(results).map(|&name| name.into());
    named.chain(manifest.settings.stream_files()).chain(copies_of(manifest)).collect()
}

/// Whether a write has to reach the disk, and so outlast a power cut, before the run goes on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    Cached,
    Synced,
}

/// A folder that no other forge process is writing. The lock ends with the process, however it ends.
pub struct Folder {
    path: PathBuf,
    // These two leave no trace of a run that never began.
    _lock_file: Cleanup,
    _lock: Lock,
    _folders: Cleanup,
}

struct Lock(File);

impl Drop for Lock {
    /// Closing the file would not do it while a forked process still has it open.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

impl Folder {
    pub fn lock(path: &Path) -> Result<Folder, Error> {
        let (name, manifest) = (path.join(LOCK), path.join(MANIFEST));
        let folder = uninterrupted(|| {
            let _folders = temporary::create_folders(path).map_err(Error::writing(path))?;
            let is_new = !name.exists();
            let lock = File::options().create(true).append(true).open(&name);
            let mut _lock = lock.map_err(Error::writing(path))?;
            match _lock.try_lock() {
                Err(TryLockError::Error(cause)) => return Err(Error::writing(&name)(cause)),
                // A lock whose file has just been removed keeps nobody out.
                Ok(()) if _lock.metadata().is_ok_and(|about| about.nlink() > 0) => {}
                _ => return Err(Error::locked(path)),
            }
            if is_new {
                // This tells `remove_if_abandoned` that it has been locked. Nothing else needs it.
                let _ = _lock.write_all(b"\n");
            }
            let is_borrowed = is_new && manifest.exists();
            let _lock_file = Cleanup::new(move || {
                if is_borrowed || !manifest.exists() {
                    let _ = fs::remove_file(name);
                }
            });
            Ok(Folder { path: path.into(), _lock_file, _lock: Lock(_lock), _folders })
        })?;
        temporary::sweep(path);
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Refuses if a run would overwrite a file that is not among the `old` run's.
    pub fn check_room(
        &self,
        new: &Manifest<impl StoredMethod>,
        old: &[String],
    ) -> Result<(), Error> {
        let owned: std::collections::HashSet<_> = old.iter().collect();
        let mut others = files_of(new).into_iter().filter(|name| !owned.contains(name));
        match others.find(|name| self.path.join(name).symlink_metadata().is_ok()) {
            Some(name) => Err(Error::foreign(&self.path.join(name))),
            None => Ok(()),
        }
    }

    /// Replaces the `old` run. At every moment the manifest lists all files that are forge's own.
    pub fn begin(
        &self,
        new: &Manifest<impl StoredMethod>,
        old: &[String],
        copies: Copies,
    ) -> Result<(), Error> {
        self.write_manifest(new, old, Durability::Cached)?;
        let directory = self.path.join(SOURCES);
        fs::create_dir_all(&directory).map_err(Error::writing(&directory))?;
        for (index, source) in copies.sources.iter().enumerate() {
            self.write(&source_file(index), source.text.as_bytes(), Durability::Cached)?;
        }
        self.write_data(copies)
    }

    pub fn write_data(&self, copies: Copies) -> Result<(), Error> {
        copies.data.iter().enumerate().try_for_each(|(index, data)| {
            self.write(&data_file(index), &data.to_bytes(), Durability::Cached)
        })
    }

    /// Removes a run that has nothing to show.
    pub fn discard(&self, manifest: &Manifest<impl StoredMethod>) -> Result<(), Error> {
        files_of(manifest).iter().try_for_each(|name| self.remove(name))?;
        // This fails, as it should, if the user keeps something there.
        let _ = fs::remove_dir(self.path.join(SOURCES));
        self.remove(MANIFEST)
    }

    /// Waits until what `begin` wrote is on the disk.
    pub fn sync_beginning(&self, manifest: &Manifest<impl StoredMethod>) -> Result<(), Error> {
        let paths = copies_of(manifest)
            .chain([SOURCES, MANIFEST, "."].map(String::from))
            .map(|name| self.path.join(name));
        paths
            .filter(|path| path.exists())
            .try_for_each(|path| sync(&path).map_err(Error::writing(&path)))
    }

    /// Waits until every file is on the disk.
    pub fn sync_all(&self) -> Result<(), Error> {
        for directory in [self.path.join(SOURCES), self.path.clone()] {
            let entries = fs::read_dir(&directory).map_err(Error::reading(&directory))?;
            let mut files =
                entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file());
            files.try_for_each(|file| sync(&file).map_err(Error::writing(&file)))?;
        }
        Ok(())
    }

    pub fn write_json(
        &self,
        name: &str,
        value: &impl Serialize,
        durability: Durability,
    ) -> Result<(), Error> {
        self.write(name, &json(value), durability)
    }

    /// The files that it makes `outdated` go first, but not until it is known to have room.
    pub fn write_manifest(
        &self,
        manifest: &Manifest<impl StoredMethod>,
        outdated: &[impl AsRef<str>],
        durability: Durability,
    ) -> Result<(), Error> {
        let partial = self.write_partial(MANIFEST, &json(manifest), durability)?;
        outdated.iter().try_for_each(|name| self.remove(name.as_ref()))?;
        self.name_partial(partial, MANIFEST, durability)
    }

    /// A reader finds the old contents or the new, never a mixture.
    pub fn write(&self, name: &str, bytes: &[u8], durability: Durability) -> Result<(), Error> {
        self.name_partial(self.write_partial(name, bytes, durability)?, name, durability)
    }

    pub fn copy(&self, from: &str, to: &str) -> Result<(), Error> {
        let from = self.path.join(from);
        self.write(to, &fs::read(&from).map_err(Error::reading(&from))?, Durability::Synced)
    }

    /// Removes what an extension kept of the run that it extended.
    pub fn end_extension(&self) -> Result<(), Error> {
        self.remove(FINISHED)
    }

    fn write_partial(
        &self,
        name: &str,
        bytes: &[u8],
        durability: Durability,
    ) -> Result<Scratch, Error> {
        let write = || {
            let partial = Scratch::file_in(&self.path, 0o666)?;
            partial.file().write_all(bytes)?;
            if durability == Durability::Synced {
                partial.file().sync_all()?;
            }
            Ok(partial)
        };
        write().map_err(Error::writing(&self.path.join(name)))
    }

    fn name_partial(
        &self,
        partial: Scratch,
        name: &str,
        durability: Durability,
    ) -> Result<(), Error> {
        let path = self.path.join(name);
        (partial.persist(&path))
            .and_then(|()| if durability == Durability::Synced { sync(&self.path) } else { Ok(()) })
            .map_err(Error::writing(&path))
    }

    pub fn remove(&self, name: &str) -> Result<(), Error> {
        let path = self.path.join(name);
        let removed = match name {
            // Zarr readers fill in missing chunks, so a half-removed store must not keep its name.
            ZARR if path.is_dir() => Scratch::folder_in(&self.path)
                .and_then(|bin| fs::rename(&path, bin.path().join(name))),
            _ => fs::remove_file(&path),
        };
        match removed {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::writing(&path)(cause)),
            _ => Ok(()),
        }
    }
}

/// Removes the folder of a run that was killed before it had begun.
pub fn remove_if_abandoned(path: &Path) {
    let was_locked = path.join(LOCK).metadata().is_ok_and(|about| about.len() > 0);
    if was_locked && !path.join(MANIFEST).exists() && Folder::lock(path).map(drop).is_ok() {
        // This fails, as it should, if the user keeps something there.
        let _ = fs::remove_dir(path);
    }
}

fn json(value: &impl Serialize) -> Vec<u8> {
    let mut text = serde_json::to_vec_pretty(value).expect("every key is a string");
    text.push(b'\n');
    text
}

pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
