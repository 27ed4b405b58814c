//! Files and folders that must not outlast their process, however it ends.
//!
//! Their owner removes them when it is dropped, `abandon` does when a signal ends the process, and
//! `sweep` removes what a killed process has left.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The name of every `Scratch` starts so.
pub const PREFIX: &str = ".forge-partial";
/// In a scratch folder, the file that its owner keeps locked. NFS cannot lock a folder.
const LOCK: &str = ".lock";

/// A new file's permissions, before the umask.
pub const PLAIN: u32 = 0o666;
pub const EXECUTABLE: u32 = 0o777;

type Action = Box<dyn FnOnce() + Send>;

static ACTIONS: Mutex<BTreeMap<u64, Action>> = Mutex::new(BTreeMap::new());
static GATE: Mutex<()> = Mutex::new(());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does some brief work wholly before `abandon`, or never.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    let was_inside = IS_INSIDE.replace(true);
    let _gate = (!was_inside).then(|| lock(&GATE));
    let result = work();
    IS_INSIDE.set(was_inside);
    result
}

/// Runs every `Cleanup`, the latest first. The caller must then end the process, since any thread
/// that goes on to make or finish a temporary file waits for good.
pub fn abandon() {
    std::mem::forget(lock(&GATE));
    let actions = std::mem::take(&mut *lock(&ACTIONS));
    actions.into_values().rev().for_each(|action| action());
}

/// An action that runs once: when this is dropped, or else in `abandon`.
#[must_use]
pub struct Cleanup(u64);

impl Cleanup {
    pub fn new(action: impl FnOnce() + Send + 'static) -> Cleanup {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let number = COUNT.fetch_add(1, Relaxed);
        lock(&ACTIONS).insert(number, Box::new(action));
        Cleanup(number)
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        uninterrupted(|| {
            let action = lock(&ACTIONS).remove(&self.0);
            action.into_iter().for_each(|action| action());
        });
    }
}

/// Like `fs::create_dir_all`. The folders that it makes go again if they are left empty.
pub fn create_folders(path: &Path) -> io::Result<Cleanup> {
    let missing = path.ancestors().take_while(|folder| folder.symlink_metadata().is_err());
    let missing: Vec<PathBuf> = missing.map(PathBuf::from).collect();
    uninterrupted(|| {
        let cleanup =
            Cleanup::new(|| missing.into_iter().for_each(|one| drop(fs::remove_dir(one))));
        fs::create_dir_all(path).map(|()| cleanup)
    })
}

/// A hidden file or folder. Its lock tells `sweep` that its process is alive.
pub struct Scratch {
    path: PathBuf,
    file: File,
    _cleanup: Cleanup,
}

impl Scratch {
    /// `mode` is its permissions, before the umask.
    pub fn file_in(parent: &Path, mode: u32) -> io::Result<Scratch> {
        Scratch::new(parent, |path| {
            File::options().write(true).create_new(true).mode(mode).open(path)
        })
    }

    pub fn folder_in(parent: &Path) -> io::Result<Scratch> {
        Scratch::new(parent, |path| {
            DirBuilder::new().mode(0o700).create(path)?;
            File::create(path.join(LOCK))
        })
    }

    fn new(parent: &Path, create: impl Fn(&Path) -> io::Result<File>) -> io::Result<Scratch> {
        sweep(parent);
        let attempt = || {
            let random = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
            let path = parent.join(format!("{PREFIX}-{random:016x}"));
            let doomed = path.clone();
            let _cleanup = Cleanup::new(move || remove(&doomed));
            let file = create(&path)?;
            // A file system that has no locks is never swept.
            if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) || !path.exists() {
                return Err(ErrorKind::NotFound.into());
            }
            Ok(Scratch { path, file, _cleanup })
        };
        // Another process may sweep it away in the moment before it is locked.
        uninterrupted(|| attempt().or_else(|_: io::Error| attempt()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Has a scratch file take the place of whatever is at `path`, in one step.
    pub fn persist(self, path: &Path) -> io::Result<()> {
        uninterrupted(|| fs::rename(&self.path, path))
    }
}

fn remove(path: &Path) {
    if fs::remove_file(path).is_err() {
        // Under another name, no thread can go on adding to it.
        let moved = path.with_extension("old");
        let _ = fs::remove_dir_all(if fs::rename(path, &moved).is_ok() { &moved } else { path });
    }
}

/// Removes each `Scratch` in a folder that this user's killed processes have left.
pub fn sweep(folder: &Path) {
    // SAFETY: it takes no arguments, and cannot fail.
    let user = unsafe { libc::geteuid() };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if !entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()) {
            continue;
        }
        let (path, about) = (entry.path(), entry.metadata().ok().filter(|it| it.uid() == user));
        let file = match about {
            Some(about) if about.is_file() => File::options().append(true).open(&path),
            Some(about) if about.is_dir() => File::create(path.join(LOCK)),
            _ => continue,
        };
        if let Some(_locked) = file.ok().filter(|file| file.try_lock().is_ok()) {
            remove(&path);
        }
    }
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A file that takes its name only once it is whole. If it is dropped first, it leaves no trace.
pub struct Pending {
    partial: Scratch,
    path: PathBuf,
}

impl Pending {
    pub fn new(path: &Path, mode: u32) -> io::Result<Pending> {
        Ok(Pending { partial: Scratch::file_in(folder_of(path), mode)?, path: path.into() })
    }

    pub fn holding(path: &Path, mode: u32, bytes: &[u8]) -> io::Result<Pending> {
        let pending = Pending::new(path, mode)?;
        pending.file().write_all(bytes).map(|()| pending)
    }

    pub fn file(&self) -> &File {
        self.partial.file()
    }

    /// Takes the place of whatever has its name, in one step.
    pub fn finish(self) -> io::Result<()> {
        // A network file system may not say that it is full until now.
        self.file().sync_all()?;
        self.partial.persist(&self.path)
    }
}

impl Write for Pending {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file().flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(folder: &Path) -> Vec<PathBuf> {
        let mut names: Vec<_> = folder.read_dir().unwrap().map(|one| one.unwrap().path()).collect();
        names.sort();
        names
    }

    #[test]
    fn a_sweep_takes_what_has_no_owner_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        fs::write(folder.join(".mine"), "").unwrap();
        let alive =
            [Scratch::file_in(folder, 0o666), Scratch::folder_in(folder)].map(Result::unwrap);
        let before = names(folder);
        fs::write(folder.join(format!("{PREFIX}-1")), "left").unwrap();
        fs::create_dir_all(folder.join(format!("{PREFIX}-2/posterior"))).unwrap();
        sweep(folder);
        assert_eq!(names(folder), before);
        drop(alive);
        assert_eq!(names(folder), [folder.join(".mine")]);
    }

    #[test]
    fn new_folders_stay_only_if_they_are_used() {
        let folder = tempfile::tempdir().unwrap();
        let [unused, used] = ["a/b/c", "d/e"].map(|name| folder.path().join(name));
        let made = [&unused, &used].map(|path| create_folders(path).unwrap());
        fs::write(used.join("kept"), "").unwrap();
        drop(made);
        assert_eq!(names(folder.path()), [folder.path().join("d")]);
    }
}
