//! A run's folder: the names in it, the lock on it, and writes that a crash cannot tear.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Error, Manifest, Recipe, Source};

pub const MANIFEST: &str = "run.json";
pub const CHECKPOINT: &str = "checkpoint";
pub const SUMMARY: &str = "summary.json";
pub const SHARD_REPORT: &str = "shard_report.json";
pub const ZARR: &str = "posterior.zarr";
pub const PREDICTIONS: &str = "predictions.csv";
pub const REPORT: &str = "report.html";
const SOURCES: &str = "source";
const LOCK: &str = ".forge-lock";
const PARTIAL: &str = ".forge-partial";
const PARTIAL_TREE: &str = ".forge-partial-tree";
const OLD_TREE: &str = ".forge-old-tree";

/// For chain number `index`, from 0.
pub fn chain_file(index: usize) -> String {
    format!("chain-{}.csv", index + 1)
}

/// Made of a number alone, so that no name in a model can point outside the folder.
pub fn source_file(index: usize) -> String {
    if index == 0 { format!("{SOURCES}/model.bfm") } else { format!("{SOURCES}/use-{index}.bfm") }
}

/// The files of a run besides its manifest. The checkpoint is first, since it vouches for the rest.
pub fn files_of(manifest: &Manifest<impl Recipe>) -> Vec<String> {
    let sources = (0..manifest.sources.len()).map(source_file);
    [CHECKPOINT, SUMMARY, ZARR, SHARD_REPORT, PREDICTIONS, REPORT]
        .map(String::from)
        .into_iter()
        .chain(manifest.settings.files())
        .chain(sources)
        .collect()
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
    created: bool,
    _lock: File,
}

impl Folder {
    pub fn lock(path: &Path) -> Result<Folder, Error> {
        let created = !path.exists();
        fs::create_dir_all(path).map_err(Error::writing(path))?;
        let lock = File::options()
            .create(true)
            .append(true)
            .open(path.join(LOCK))
            .map_err(Error::writing(path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Folder { path: path.into(), created, _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(Error::Locked(path.into())),
            Err(TryLockError::Error(cause)) => Err(Error::Write { path: path.join(LOCK), cause }),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Refuses if a run would overwrite a file that is not among the `old` run's.
    pub fn check_room(&self, new: &Manifest<impl Recipe>, old: &[String]) -> Result<(), Error> {
        let owned: std::collections::HashSet<_> = old.iter().collect();
        let mut others = files_of(new).into_iter().filter(|name| !owned.contains(name));
        match others.find(|name| self.path.join(name).symlink_metadata().is_ok()) {
            Some(name) => Err(Error::Foreign(self.path.join(name))),
            None => Ok(()),
        }
    }

    /// Replaces the `old` run. At every moment the manifest lists all files that are forge's own.
    pub fn begin(
        &self,
        new: &Manifest<impl Recipe>,
        old: &[String],
        sources: &[Source],
    ) -> Result<(), Error> {
        self.write_manifest(new, old, Durability::Cached)?;
        let directory = self.path.join(SOURCES);
        fs::create_dir_all(&directory).map_err(Error::writing(&directory))?;
        for (index, source) in sources.iter().enumerate() {
            self.write(&source_file(index), source.text.as_bytes(), Durability::Cached)?;
        }
        Ok(())
    }

    /// Removes a run that has nothing to show.
    pub fn discard(&self, manifest: &Manifest<impl Recipe>) -> Result<(), Error> {
        files_of(manifest).iter().try_for_each(|name| self.remove(name))?;
        // This fails, as it should, if the user keeps something there.
        let _ = fs::remove_dir(self.path.join(SOURCES));
        self.remove(MANIFEST)
    }

    /// Waits until what `begin` wrote is on the disk.
    pub fn sync_beginning(&self, manifest: &Manifest<impl Recipe>) -> Result<(), Error> {
        let sources = (0..manifest.sources.len()).map(source_file);
        let paths = sources
            .chain([SOURCES, MANIFEST, "."].map(String::from))
            .map(|name| self.path.join(name));
        paths
            .filter(|path| path.exists())
            .try_for_each(|path| sync(&path).map_err(Error::writing(&path)))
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
        manifest: &Manifest<impl Recipe>,
        outdated: &[impl AsRef<str>],
        durability: Durability,
    ) -> Result<(), Error> {
        self.write_partial(MANIFEST, &json(manifest), durability)?;
        outdated.iter().try_for_each(|name| self.remove(name.as_ref()))?;
        self.name_partial(MANIFEST, durability)
    }

    /// A reader finds the old contents or the new, never a mixture.
    pub fn write(&self, name: &str, bytes: &[u8], durability: Durability) -> Result<(), Error> {
        self.write_partial(name, bytes, durability)?;
        self.name_partial(name, durability)
    }

    fn write_partial(&self, name: &str, bytes: &[u8], durability: Durability) -> Result<(), Error> {
        let write = || {
            let mut file = File::create(self.path.join(PARTIAL))?;
            file.write_all(bytes)?;
            if durability == Durability::Synced { file.sync_all() } else { Ok(()) }
        };
        write().map_err(Error::writing(&self.path.join(name)))
    }

    fn name_partial(&self, name: &str, durability: Durability) -> Result<(), Error> {
        let path = self.path.join(name);
        fs::rename(self.path.join(PARTIAL), &path)
            .and_then(|()| if durability == Durability::Synced { sync(&self.path) } else { Ok(()) })
            .map_err(Error::writing(&path))
    }

    /// Replaces a folder with the one that `fill` makes at the path it is given. `fill` returns
    /// all that it wrote. A reader finds the old folder, the new one or none, never a part.
    pub fn write_tree(
        &self,
        name: &str,
        durability: Durability,
        fill: impl FnOnce(PathBuf) -> Result<Vec<PathBuf>, Error>,
    ) -> Result<(), Error> {
        let (partial, path) = (self.path.join(PARTIAL_TREE), self.path.join(name));
        self.remove(PARTIAL_TREE)?;
        let written = fill(partial.clone())?;
        if durability == Durability::Synced {
            written.iter().try_for_each(|path| sync(path)).map_err(Error::writing(&path))?;
        }
        self.remove(name)?;
        fs::rename(&partial, &path).map_err(Error::writing(&path))
    }

    pub fn remove(&self, name: &str) -> Result<(), Error> {
        let path = self.path.join(name);
        let removed = match name {
            PARTIAL_TREE | OLD_TREE => fs::remove_dir_all(&path),
            // Zarr readers fill in missing chunks, so a half-removed store must not keep its name.
            ZARR if path.is_dir() => {
                self.remove(OLD_TREE)?;
                let old = self.path.join(OLD_TREE);
                fs::rename(&path, &old).and_then(|()| fs::remove_dir_all(&old))
            }
            _ => fs::remove_file(&path),
        };
        match removed {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::Write { path, cause }),
            _ => Ok(()),
        }
    }
}

impl Drop for Folder {
    /// Leaves no trace of a run that never began. What cannot be removed blocks nothing.
    fn drop(&mut self) {
        for name in [PARTIAL, PARTIAL_TREE, OLD_TREE] {
            let _ = self.remove(name);
        }
        if !self.path.join(MANIFEST).exists() {
            let _ = self.remove(LOCK);
            if self.created {
                let _ = fs::remove_dir(&self.path);
            }
        }
    }
}

/// Makes a checkpoint that a run has handed over in memory the one in its folder.
pub fn store_hand_over(path: &Path, checkpoint: &[u8]) -> Result<(), Error> {
    let folder = Folder::lock(path)?;
    // What a checkpoint vouches for reaches the disk first.
    for directory in [path.join(SOURCES), path.into()] {
        let entries = fs::read_dir(&directory).map_err(Error::reading(&directory))?;
        let mut files = entries.flatten().map(|entry| entry.path()).filter(|path| path.is_file());
        files.try_for_each(|file| sync(&file).map_err(Error::writing(&file)))?;
    }
    folder.write(CHECKPOINT, checkpoint, Durability::Synced)
}

fn json(value: &impl Serialize) -> Vec<u8> {
    let mut text = serde_json::to_vec_pretty(value).expect("every key is a string");
    text.push(b'\n');
    text
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
