//! MPI, as far as forge needs it.

mod communicator;
mod library;
mod spawn;

use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

pub use communicator::Communicator;
pub use library::{Abi, MpiLibrary, VARIABLE};
use library::{Functions, Handle, MpiStatus};
pub use spawn::Intercommunicator;

use super::{Error, Supervision};

/// A wait gives its core to other threads at first, and sleeps between polls after this long.
const YIELD_FOR: Duration = Duration::from_micros(200);
const POLL_INTERVAL: Duration = Duration::from_micros(50);
/// How long a launcher gets to end a job that has lost a process, and to say which.
const LAUNCHER_GRACE: Duration = Duration::from_secs(3);

/// An initialised library.
pub struct Mpi {
    pub library: MpiLibrary,
    /// Any thread may call, but one at a time.
    lock: Mutex<()>,
    on_loss: fn(&Error),
}

impl Mpi {
    /// Waits for the other processes. A process can do this once.
    pub fn initialise(
        library: MpiLibrary,
        supervision: Supervision,
    ) -> Result<&'static Mpi, Error> {
        let (wanted, mut provided) = (library.serialized(), 0);
        let mpi = Mpi { library, lock: Mutex::new(()), on_loss: supervision.on_loss };
        let mpi: &Mpi = Box::leak(Box::new(mpi));
        let unusable = |cause: &str| {
            Err(Error::Unusable { file: mpi.library.file.clone(), cause: cause.into() })
        };
        // SAFETY: the arguments of `main` may be left out.
        let code = supervision.with_timeout(|| unsafe {
            (mpi.library.functions.Init_thread)(null_mut(), null_mut(), wanted, &mut provided)
        })?;
        if code != 0 {
            return unusable("MPI_Init failed");
        }
        if provided < wanted {
            return unusable("it was built without MPI_THREAD_SERIALIZED");
        }
        let handles = &mpi.library.handles;
        for communicator in [handles.world, handles.alone] {
            // SAFETY: both handles are predefined.
            mpi.call(|f| unsafe { (f.Comm_set_errhandler)(communicator, handles.errors_return) });
        }
        // The other processes would wait for a thread that has panicked.
        let print = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            print(panic);
            mpi.abort(101)
        }));
        Ok(mpi)
    }

    pub fn world(&'static self) -> Communicator {
        Communicator::new(self, self.library.handles.world)
    }

    /// The last call, on the thread that made the first. The work is done, so errors do not count.
    pub fn finalise(&self) {
        // SAFETY: it takes no arguments.
        let _ = self.try_call(|f| unsafe { (f.Finalize)() });
    }

    /// Ends every process of the job. It does not take the lock, which may never be free.
    pub fn abort(&self, status: u8) -> ! {
        // SAFETY: the handle is predefined, and nothing runs afterwards.
        unsafe { (self.library.functions.Abort)(self.library.handles.world, status.into()) };
        super::exit(status)
    }

    fn try_call(&self, call: impl FnOnce(&Functions) -> c_int) -> Result<(), String> {
        let _lock = self.lock.lock().unwrap_or_else(PoisonError::into_inner);
        match call(&self.library.functions) {
            0 => Ok(()),
            code => Err(self.library.describe(code)),
        }
    }

    fn call(&self, call: impl FnOnce(&Functions) -> c_int) {
        if let Err(cause) = self.try_call(call) {
            std::thread::sleep(LAUNCHER_GRACE);
            (self.on_loss)(&Error::Lost(cause));
            self.abort(1);
        }
    }

    /// Starts a non-blocking operation, and says whether it ended within `timeout`.
    fn complete(
        &self,
        timeout: Duration,
        start: impl FnOnce(&Functions, &mut Handle) -> c_int,
    ) -> bool {
        let (mut request, mut is_done, began) = (0, 0, Instant::now());
        self.call(|f| start(f, &mut request));
        loop {
            // SAFETY: the request is live until the flag is set.
            self.call(|f| unsafe {
                (f.Test)(&mut request, &mut is_done, &mut MpiStatus::default())
            });
            match began.elapsed() {
                _ if is_done != 0 => return true,
                waited if waited > timeout => return false,
                waited if waited > YIELD_FOR => std::thread::sleep(POLL_INTERVAL),
                _ => std::thread::yield_now(),
            }
        }
    }
}
