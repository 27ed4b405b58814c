//! Processes that one process starts.

use std::ffi::{CString, c_int};
use std::ptr::{null, null_mut};

use super::library::Handle;
use super::{Communicator, Mpi};

/// The intercommunicator between a process and those that it has spawned.
pub struct Intercommunicator {
    mpi: &'static Mpi,
    handle: Handle,
    is_child: bool,
}

impl Mpi {
    /// `command` is a program and its arguments. An error is in the library's words.
    pub fn spawn(
        &'static self,
        count: usize,
        command: &[CString],
    ) -> Result<Intercommunicator, String> {
        let words: Vec<_> = command.iter().map(|word| word.as_ptr()).chain([null()]).collect();
        let (program, arguments, count) = (words[0], words[1..].as_ptr(), count as c_int);
        let (info, alone) = (self.library.handles.no_info, self.library.handles.alone);
        let mut handle = 0;
        // SAFETY: the arguments end with a null, and a null is `MPI_ERRCODES_IGNORE` in every ABI.
        self.try_call(|f| unsafe {
            (f.Comm_spawn)(program, arguments, count, info, 0, alone, &mut handle, null_mut())
        })?;
        Ok(Intercommunicator { mpi: self, handle, is_child: false })
    }

    pub fn parent(&'static self) -> Intercommunicator {
        let mut handle = 0;
        // SAFETY: it writes one handle.
        self.call(|f| unsafe { (f.Comm_get_parent)(&mut handle) });
        Intercommunicator { mpi: self, handle, is_child: true }
    }
}

impl Intercommunicator {
    /// Both sides as one world, with the parent first.
    pub fn merge(&self) -> Communicator {
        let mut merged = 0;
        // SAFETY: it writes one handle.
        self.mpi.call(|f| unsafe {
            (f.Intercomm_merge)(self.handle, self.is_child.into(), &mut merged)
        });
        Communicator::new(self.mpi, merged)
    }

    /// Lets either side end without the other. Whatever was made of the link must be gone.
    pub fn disconnect(mut self) {
        // SAFETY: the handle is live, and is not used again.
        self.mpi.call(|f| unsafe { (f.Comm_disconnect)(&mut self.handle) });
    }
}
