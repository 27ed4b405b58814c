//! Process 0 of an in-memory elastic run, which starts the others of each epoch by
//! `MPI_Comm_spawn`.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use super::job::LaunchKind;
use super::mpi::{Mpi, MpiLibrary};
use super::{Error, Launcher, MpiJob, Result, Supervision};

/// The last job's processes keep their slots until they have exited.
const EXIT_DELAY: Duration = Duration::from_millis(300);
const ATTEMPTS: u32 = 5;

pub struct Spawner {
    mpi: &'static Mpi,
    supervision: Supervision,
    has_spawned: bool,
}

impl Spawner {
    pub fn open(supervision: Supervision) -> Result<Spawner> {
        let mpi = initialise_under_launcher(supervision)?;
        Ok(Spawner { mpi, supervision, has_spawned: false })
    }

    /// Starts `others` processes of `command`, which call `Spawner::join`. This one is process 0.
    pub fn spawn(&mut self, others: usize, command: &[OsString]) -> Result<MpiJob> {
        let word = |word: &OsString| CString::new(word.as_bytes()).expect("arguments have no NUL");
        let command: Vec<CString> = command.iter().map(word).collect();
        let attempt = || self.supervision.with_timeout(|| self.mpi.spawn(others, &command));
        let mut attempts = 1;
        let link = loop {
            if self.has_spawned {
                std::thread::sleep(EXIT_DELAY * attempts);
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
        Ok(MpiJob::new(self.mpi, link.merge(), LaunchKind::Spawner(link)))
    }

    /// For a process that a `Spawner` has started.
    pub fn join(supervision: Supervision) -> Result<MpiJob> {
        let mpi = initialise_under_launcher(supervision)?;
        let link = mpi.parent();
        Ok(MpiJob::new(mpi, link.merge(), LaunchKind::Spawned(link)))
    }

    pub fn close(self) {
        self.mpi.finalise();
    }
}

fn initialise_under_launcher(supervision: Supervision) -> Result<&'static Mpi> {
    let launcher = Launcher::detect().ok_or(Error::NoLauncher)?;
    Mpi::initialise(MpiLibrary::find(&launcher.abis)?, supervision)
}
