//! Joining the processes of a launch into a job, and leaving it so that a fault is told once.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::mpi::{Abi, Communicator, Library, Link, Mpi};
use super::tripwire::Tripwire;
use super::{Allowance, ByHand, Error, Launcher, World};

/// How long a process that has failed waits for the others to end too, before it ends them.
const GRACE: Duration = Duration::from_secs(2);
/// How long a signal between processes may take.
const HEARSAY: Duration = Duration::from_millis(500);
/// In place of an exit status: the process has failed, and can say why.
const COMPLAINT: u8 = u8::MAX;

/// This process's part in an MPI job.
pub struct Job {
    mpi: &'static Mpi,
    world: Communicator,
    /// Kept for leaving, which a process may do while the others wait for it in `world`.
    exit: Communicator,
    allowance: Allowance,
    origin: Origin,
}

pub(super) enum Origin {
    Launcher(Option<Tripwire>),
    /// Each process has a terminal of its own.
    Hand,
    Spawned(Link),
    /// This process has spawned the others, and outlasts the job.
    Host(Link),
}

/// Tells an error and ends the process.
pub type GiveUp = fn(&Error) -> !;

impl Job {
    /// Waits for the launcher's other processes. MPI's waits cannot be broken off, so it is another
    /// thread that calls `give_up` after `timeout`.
    pub fn join(launcher: &Launcher, timeout: Duration, give_up: GiveUp) -> Result<Job, Error> {
        let mpi = initialise(Library::find(&launcher.abis)?, timeout, give_up)?;
        let world = mpi.world();
        if world.rank() != launcher.rank || launcher.size.is_some_and(|size| size != world.size()) {
            let (file, found) = (mpi.library.file.clone(), world.size());
            mpi.finalise();
            return Err(Error::WrongLauncher { launcher: launcher.name, file, found });
        }
        Ok(Job::new(mpi, world, Origin::Launcher(Tripwire::set())))
    }

    /// Like `join`, with no launcher. `give_up` is also called if a process is lost later.
    pub fn join_by_hand(launch: &ByHand, timeout: Duration, give_up: GiveUp) -> Result<Job, Error> {
        let library = Library::find(&[Abi::Mpich, Abi::Standard, Abi::OpenMpi])?;
        let unfit = Error::NotByHand { file: library.file.clone() };
        if library.abi == Abi::OpenMpi {
            return Err(unfit);
        }
        launch.assemble(timeout, give_up)?;
        let mpi = initialise(library, timeout, give_up)?;
        let world = mpi.world();
        if world.size() != launch.size {
            return Err(unfit);
        }
        Ok(Job::new(mpi, world, Origin::Hand))
    }

    pub(super) fn new(mpi: &'static Mpi, mut world: Communicator, origin: Origin) -> Job {
        let allowance = Allowance::on(&world.node());
        world.is_crowded = world.one_from_each(allowance.is_crowded().into()).contains(&1);
        Job { mpi, exit: world.group(0), world, allowance, origin }
    }

    pub fn world(&self) -> &dyn World {
        &self.world
    }

    pub fn allowance(&self) -> Allowance {
        self.allowance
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
        if verdict.len() > 1 && (matches!(self.origin, Origin::Hand) || self.exit.rank() == 0) {
            tell(&String::from_utf8_lossy(&verdict[1..]));
        }
        self.disband();
        verdict[0]
    }

    fn disband(self) {
        drop((self.exit, self.world));
        match self.origin {
            Origin::Host(link) => return link.cut(),
            Origin::Spawned(link) => link.cut(),
            Origin::Launcher(tripwire) => drop(tripwire),
            Origin::Hand => {}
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
    library: Library,
    timeout: Duration,
    give_up: GiveUp,
) -> Result<&'static Mpi, Error> {
    let mpi = within(timeout, give_up, || Mpi::initialise(library))??;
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
    give_up: GiveUp,
    wait: impl FnOnce() -> T,
) -> Result<T, Error> {
    let (_waiting, ended) = mpsc::channel::<()>();
    let watch = move || {
        if ended.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
            give_up(&Error::Late { waited: timeout });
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
