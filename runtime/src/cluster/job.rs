//! Joining the processes of a launch into a job, and leaving it so that a fault is told once.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::mpi::{Abi, Communicator, Intercommunicator, Mpi, MpiLibrary};
use super::watchdog::SlurmWatchdog;
use super::{Error, Launcher, ManualLaunch, NodeResources, World};

/// How long a process that has failed waits for the others to end too, before it ends them.
const GRACE: Duration = Duration::from_secs(2);
/// How long a signal between processes may take.
const HEARSAY: Duration = Duration::from_millis(500);
/// In place of an exit status: the process has failed, and can say why.
const COMPLAINT: u8 = u8::MAX;

/// This process's part in an MPI job.
pub struct MpiJob {
    mpi: &'static Mpi,
    world: Communicator,
    /// Kept for leaving, which a process may do while the others wait for it in `world`.
    exit: Communicator,
    node_resources: NodeResources,
    launch_kind: LaunchKind,
}

pub(super) enum LaunchKind {
    Launcher(Option<SlurmWatchdog>),
    /// Each process has a terminal of its own.
    Manual,
    Spawned(Intercommunicator),
    /// This process has spawned the others, and outlasts the job.
    Spawner(Intercommunicator),
}

/// Tells an error and ends the process.
pub type FatalHandler = fn(&Error) -> !;

impl MpiJob {
    /// Waits for the launcher's other processes. MPI's waits cannot be broken off, so it is another
    /// thread that calls `on_fatal` after `timeout`.
    pub fn join(
        launcher: &Launcher,
        timeout: Duration,
        on_fatal: FatalHandler,
    ) -> Result<MpiJob, Error> {
        let mpi = initialise(MpiLibrary::find(&launcher.abis)?, timeout, on_fatal)?;
        let world = mpi.world();
        if world.rank() != launcher.rank || launcher.size.is_some_and(|size| size != world.size()) {
            let (file, found) = (mpi.library.file.clone(), world.size());
            mpi.finalise();
            return Err(Error::WrongLauncher { launcher: launcher.name, file, found });
        }
        Ok(MpiJob::new(mpi, world, LaunchKind::Launcher(SlurmWatchdog::set())))
    }

    /// Like `join`, with no launcher. `on_fatal` is also called if a process is lost later.
    pub fn join_manually(
        launch: &ManualLaunch,
        timeout: Duration,
        on_fatal: FatalHandler,
    ) -> Result<MpiJob, Error> {
        let library = MpiLibrary::find(&[Abi::Mpich, Abi::Standard, Abi::OpenMpi])?;
        let unfit = Error::NoManualLaunch { file: library.file.clone() };
        if library.abi == Abi::OpenMpi {
            return Err(unfit);
        }
        launch.assemble(timeout, on_fatal)?;
        let mpi = initialise(library, timeout, on_fatal)?;
        let world = mpi.world();
        if world.size() != launch.size {
            return Err(unfit);
        }
        Ok(MpiJob::new(mpi, world, LaunchKind::Manual))
    }

    pub(super) fn new(
        mpi: &'static Mpi,
        mut world: Communicator,
        launch_kind: LaunchKind,
    ) -> MpiJob {
        let node_resources = NodeResources::on(&world.node());
        world.is_oversubscribed =
            world.all_gather_word(node_resources.is_oversubscribed().into()).contains(&1);
        MpiJob { mpi, exit: world.group(0), world, node_resources, launch_kind }
    }

    pub fn world(&self) -> &dyn World {
        &self.world
    }

    pub fn node_resources(&self) -> NodeResources {
        self.node_resources
    }

    /// Gives the exit status of the whole job, from this process's. The `complaint` of the first
    /// process that has one goes to `tell`, once. If the others go on working, it ends them.
    pub fn leave(self, status: u8, complaint: Option<String>, tell: impl FnOnce(&str)) -> u8 {
        let (mine, patience) = match complaint {
            Some(_) => (COMPLAINT, GRACE),
            // It has heard of another's error, and that one should get to tell it.
            None if status == 1 => (status, 10 * GRACE),
            None => (status, Duration::MAX),
        };
        let Some(all) = self.exit.poll(mine, patience) else {
            self.await_the_floor();
            tell(&self.sign(complaint.unwrap_or_default()));
            self.mpi.abort(status)
        };
        let speaker = all.iter().position(|&status| status == COMPLAINT).unwrap_or(0);
        let is_general = all.iter().all(|&status| status == COMPLAINT);
        let complaint = complaint.map(|text| if is_general { text } else { self.sign(text) });
        let verdict = [&[status], complaint.unwrap_or_default().as_bytes()].concat();
        let verdict = self.exit.broadcast(speaker, verdict);
        if verdict.len() > 1
            && (matches!(self.launch_kind, LaunchKind::Manual) || self.exit.rank() == 0)
        {
            tell(&String::from_utf8_lossy(&verdict[1..]));
        }
        self.disband();
        verdict[0]
    }

    fn disband(self) {
        drop((self.exit, self.world));
        match self.launch_kind {
            LaunchKind::Spawner(link) => return link.cut(),
            LaunchKind::Spawned(link) => link.cut(),
            LaunchKind::Launcher(watchdog) => drop(watchdog),
            LaunchKind::Manual => {}
        }
        self.mpi.finalise();
    }

    /// Returns if no earlier process has failed too, or if that one does not end the job.
    fn await_the_floor(&self) {
        let (rank, size) = (self.exit.rank(), self.exit.size());
        (rank + 1..size).for_each(|later| self.exit.signal(later));
        let is_outranked = (0..10).any(|_| {
            std::thread::sleep(HEARSAY / 10);
            (0..rank).any(|earlier| self.exit.is_signalled_by(earlier))
        });
        if is_outranked {
            std::thread::sleep(10 * GRACE);
        }
    }

    fn sign(&self, complaint: String) -> String {
        match self.exit.rank() {
            0 => complaint,
            rank => format!("{complaint}\n  note: this happened in process {rank}, on {}", host()),
        }
    }
}

pub(super) fn initialise(
    library: MpiLibrary,
    timeout: Duration,
    on_fatal: FatalHandler,
) -> Result<&'static Mpi, Error> {
    let mpi = within(timeout, on_fatal, || Mpi::initialise(library))??;
    // The other processes would wait for a thread that has panicked.
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        mpi.abort(101)
    }));
    Ok(mpi)
}

pub(super) fn within<T>(
    timeout: Duration,
    on_fatal: FatalHandler,
    wait: impl FnOnce() -> T,
) -> Result<T, Error> {
    let (_waiting, ended) = mpsc::channel::<()>();
    let watch = move || {
        if ended.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
            on_fatal(&Error::Late { waited: timeout });
        }
    };
    std::thread::Builder::new().spawn(watch).map_err(Error::System)?;
    Ok(wait())
}

fn host() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: it writes at most the length given.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    std::ffi::CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into()
}
