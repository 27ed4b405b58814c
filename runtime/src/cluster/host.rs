//! One process that stays, and spawns the rest of each job in a series.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use super::job::{GiveUp, Origin, initialise, within};
use super::mpi::{Library, Mpi};
use super::{Error, Job, Launcher};

/// The last job's processes keep their slots until they have exited.
const VACATING: Duration = Duration::from_millis(300);
const ATTEMPTS: u32 = 5;

pub struct Host {
    mpi: &'static Mpi,
    timeout: Duration,
    give_up: GiveUp,
    has_spawned: bool,
}

impl Host {
    pub fn open(timeout: Duration, give_up: GiveUp) -> Result<Host, Error> {
        let mpi = initialise(library()?, timeout, give_up)?;
        Ok(Host { mpi, timeout, give_up, has_spawned: false })
    }

    /// Starts `others` processes of `command`, which call `Host::join`. This one is process 0.
    pub fn spawn(&mut self, others: usize, command: &[OsString]) -> Result<Job, Error> {
        let word = |word: &OsString| CString::new(word.as_bytes()).expect("arguments have no NUL");
        let command: Vec<CString> = command.iter().map(word).collect();
        let attempt = || within(self.timeout, self.give_up, || self.mpi.spawn(others, &command));
        let mut attempts = 1;
        let link = loop {
            if self.has_spawned {
                std::thread::sleep(VACATING * attempts);
            }
            match attempt()? {
                Ok(link) => break link,
                Err(_) if self.has_spawned && attempts < ATTEMPTS => attempts += 1,
                Err(cause) => {
                    return Err(Error::NoSpawn { file: self.mpi.library.file.clone(), cause });
                }
            }
        };
        self.has_spawned = true;
        Ok(Job::new(self.mpi, link.merge(), Origin::Host(link)))
    }

    /// For a process that a host has spawned.
    pub fn join(timeout: Duration, give_up: GiveUp) -> Result<Job, Error> {
        let mpi = initialise(library()?, timeout, give_up)?;
        let link = mpi.parent();
        Ok(Job::new(mpi, link.merge(), Origin::Spawned(link)))
    }

    pub fn close(self) {
        self.mpi.finalise();
    }
}

fn library() -> Result<Library, Error> {
    let launcher = Launcher::detect().ok_or(Error::NoLauncher)?;
    Library::find(&launcher.abis)
}
