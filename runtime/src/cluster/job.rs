//! Joining an MPI job, and leaving it so that an error is reported once.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::mpi::{Abi, Communicator, Intercommunicator, Mpi, MpiLibrary};
use super::watchdog::SlurmWatchdog;
use super::{Error, Launcher, ManualLaunch, NodeResources, Result, World};

/// How long a process that has failed waits for the others to end too, before it ends them.
const GRACE: Duration = Duration::from_secs(2);
/// How long a signal between processes may take.
const SIGNAL_DELAY: Duration = Duration::from_millis(500);
/// In place of an exit status: the process has failed, and can say why.
const HAS_ERROR: u8 = u8::MAX;

/// This process's part in an MPI job.
pub struct MpiJob {
    mpi: &'static Mpi,
    world: Communicator,
    /// A duplicate for `leave`, which a process may call while the others wait for it in `world`.
    exit: Communicator,
    node_resources: NodeResources,
    kind: LaunchKind,
}

pub(super) enum LaunchKind {
    Launcher(Option<SlurmWatchdog>),
    /// Each process has a terminal of its own.
    Manual,
    Spawned(Intercommunicator),
    /// This process has spawned the others, and outlasts the job.
    Spawner(Intercommunicator),
}

/// How long to wait for the other processes, and who reports the errors that cannot be returned.
#[derive(Clone, Copy)]
pub struct Supervision {
    pub timeout: Duration,
    /// Reports an error and ends the process.
    pub on_fatal: fn(&Error) -> !,
    /// Reports that an MPI call has failed. MPI then aborts the whole job.
    pub on_loss: fn(&Error),
}

impl Supervision {
    /// MPI's waits cannot be broken off, so it is another thread that calls `on_fatal`.
    pub(super) fn with_timeout<T>(self, wait: impl FnOnce() -> T) -> Result<T> {
        let (_waiting, ended) = mpsc::channel::<()>();
        let watch = move || {
            if ended.recv_timeout(self.timeout) == Err(RecvTimeoutError::Timeout) {
                (self.on_fatal)(&Error::Late { waited: self.timeout });
            }
        };
        std::thread::Builder::new().spawn(watch).map_err(Error::System)?;
        Ok(wait())
    }
}

impl MpiJob {
    /// Waits for the launcher's other processes.
    pub fn join(launcher: &Launcher, supervision: Supervision) -> Result<Self> {
        let mpi = Mpi::initialise(MpiLibrary::find(&launcher.abis)?, supervision)?;
        let world = mpi.world();
        if world.rank() != launcher.rank || launcher.size.is_some_and(|size| size != world.size()) {
            let (file, found) = (mpi.library.file.clone(), world.size());
            mpi.finalise();
            return Err(Error::WrongLauncher { launcher: launcher.name, file, found });
        }
        Ok(MpiJob::new(mpi, world, LaunchKind::Launcher(SlurmWatchdog::start())))
    }

    /// Like `join`, with no launcher. `on_fatal` is also called if a process is lost later.
    pub fn join_manually(launch: &ManualLaunch, supervision: Supervision) -> Result<Self> {
        let library = MpiLibrary::find(&[Abi::Mpich, Abi::Standard, Abi::OpenMpi])?;
        let unfit = Error::NoManualLaunch { file: library.file.clone() };
        if library.abi == Abi::OpenMpi {
            return Err(unfit);
        }
        launch.assemble(supervision)?;
        let mpi = Mpi::initialise(library, supervision)?;
        let world = mpi.world();
        if world.size() != launch.size {
            return Err(unfit);
        }
        Ok(MpiJob::new(mpi, world, LaunchKind::Manual))
    }

    pub(super) fn new(mpi: &'static Mpi, mut world: Communicator, kind: LaunchKind) -> MpiJob {
        let node_resources = NodeResources::on(&world.node());
        let oversubscribed = world.all_gather_word(node_resources.is_oversubscribed().into());
        world.is_oversubscribed = oversubscribed.contains(&1);
        MpiJob { mpi, exit: world.group(0), world, node_resources, kind }
    }

    pub fn world(&self) -> &dyn World {
        &self.world
    }

    pub fn node_resources(&self) -> NodeResources {
        self.node_resources
    }

    /// Gives the exit status of the whole job, from this process's. The `error` of the lowest rank
    /// that has one goes to `report`, once. If the others go on working, it aborts them.
    pub fn leave(self, status: u8, error: Option<String>, report: impl FnOnce(&str)) -> u8 {
        let (mine, timeout) = match error {
            Some(_) => (HAS_ERROR, GRACE),
            // It failed because another process did, and that one should get to report.
            None if status == 1 => (status, 10 * GRACE),
            None => (status, Duration::MAX),
        };
        let Some(all) = self.exit.poll(mine, timeout) else {
            self.defer_to_lower_ranks();
            report(&self.with_origin(error.unwrap_or_default()));
            self.mpi.abort(status)
        };
        let reporter = all.iter().position(|&status| status == HAS_ERROR).unwrap_or(0);
        let is_everywhere = all.iter().all(|&status| status == HAS_ERROR);
        let error = error.map(|text| if is_everywhere { text } else { self.with_origin(text) });
        let message = [&[status], error.unwrap_or_default().as_bytes()].concat();
        let message = self.exit.broadcast(reporter, message);
        if message.len() > 1 && (matches!(self.kind, LaunchKind::Manual) || self.exit.rank() == 0) {
            report(&String::from_utf8_lossy(&message[1..]));
        }
        self.finalise();
        message[0]
    }

    fn finalise(self) {
        drop((self.exit, self.world));
        match self.kind {
            LaunchKind::Spawner(link) => return link.disconnect(),
            LaunchKind::Spawned(link) => link.disconnect(),
            LaunchKind::Launcher(watchdog) => drop(watchdog),
            LaunchKind::Manual => {}
        }
        self.mpi.finalise();
    }

    /// Returns if no lower rank has failed too, or if that one does not abort the job.
    fn defer_to_lower_ranks(&self) {
        let (rank, size) = (self.exit.rank(), self.exit.size());
        (rank + 1..size).for_each(|later| self.exit.signal(later));
        let is_outranked = (0..10).any(|_| {
            std::thread::sleep(SIGNAL_DELAY / 10);
            (0..rank).any(|earlier| self.exit.is_signalled_by(earlier))
        });
        if is_outranked {
            std::thread::sleep(10 * GRACE);
        }
    }

    fn with_origin(&self, error: String) -> String {
        match self.exit.rank() {
            0 => error,
            rank => format!("{error}\n  note: this happened in process {rank}, on {}", host()),
        }
    }
}

fn host() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: it writes at most the length given.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    std::ffi::CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into()
}
