//! A launch without `mpiexec`. Process 0 serves the PMI-1 protocol, by which libraries of the MPICH
//! family find each other, to the processes that hold the run's secret.

mod admission;
mod connection;
mod coordinator;
mod pmi;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::os::fd::IntoRawFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use admission::RankClaim;
pub use admission::Secret;
use connection::{Connection, Message};

use super::{Error, Supervision};

const RETRY: Duration = Duration::from_millis(100);
/// Process 0 knows who is missing, so it gets this long to say so first.
const COORDINATOR_GRACE: Duration = Duration::from_secs(1);

/// One process's part in a launch by hand.
pub struct ManualLaunch {
    /// `HOST:PORT`
    pub address: String,
    pub rank: usize,
    pub size: usize,
    pub secret: Secret,
}

impl ManualLaunch {
    /// Waits for all processes, and sets the `PMI_*` variables that lead MPI to the coordinator. If
    /// the job breaks later, another thread calls `on_fatal`.
    pub(super) fn assemble(&self, supervision: Supervision) -> Result<(), Error> {
        let (near, far) = UnixStream::pair().map_err(Error::System)?;
        let connection = self.rendezvous(supervision.timeout)?;
        relay(connection, near, supervision.on_fatal).map_err(Error::System)?;
        let socket = far.into_raw_fd() as usize;
        for (name, value) in [("PMI_FD", socket), ("PMI_RANK", self.rank), ("PMI_SIZE", self.size)]
        {
            // SAFETY: no other thread reads the environment this early.
            unsafe { std::env::set_var(name, value.to_string()) };
        }
        Ok(())
    }

    fn rendezvous(&self, timeout: Duration) -> Result<Connection, Error> {
        let began = Instant::now();
        // Process 0 starts the coordinator, and then connects to it as the others do.
        let _issued = if self.rank == 0 {
            let unbound = |cause| Error::Listen { address: self.address.clone(), cause };
            let listener = TcpListener::bind(&self.address).map_err(unbound)?;
            let (key, issued) = self.secret.issue()?;
            coordinator::serve(listener, key, self.size, timeout).map_err(Error::System)?;
            issued
        } else {
            None
        };
        let is_file = matches!(self.secret, Secret::InFolder(_));
        let mut connection = loop {
            match self.connect() {
                Ok(connection) => break connection,
                // The file may be an earlier launch's, or on its way through a network file system.
                Err(Error::Secret(_)) if is_file && began.elapsed() < timeout => {}
                Err(Error::Unreachable { .. }) if began.elapsed() < timeout => {}
                Err(error) => return Err(error),
            }
            std::thread::sleep(RETRY);
        };
        let left = timeout.saturating_sub(began.elapsed()).saturating_add(COORDINATOR_GRACE);
        match connection.wait_at_most(Some(left)).and_then(|()| connection.receive()) {
            Ok(Message::Assembled) => {
                connection.wait_at_most(None).map(|()| connection).map_err(Error::System)
            }
            Ok(Message::Ended(why)) => Err(Error::Ended(why)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Err(Error::Late { waited: timeout })
            }
            _ => Err(Error::Ended(coordinator::lost(0))),
        }
    }

    fn connect(&self) -> Result<Connection, Error> {
        let unreachable = |cause| Error::Unreachable { address: self.address.clone(), cause };
        let mut connection = Connection::connect(&self.address).map_err(unreachable)?;
        let claim = RankClaim { rank: self.rank, size: self.size };
        admission::authenticate(&mut connection, claim, &self.secret).map_err(unreachable)??;
        Ok(connection)
    }
}

/// Passes MPI's requests on to process 0, and its answers back.
fn relay(mut peer: Connection, mut mpi: UnixStream, on_fatal: fn(&Error) -> !) -> io::Result<()> {
    let (mut requests, mut coordinator): (_, TcpStream) = (mpi.try_clone()?, peer.writer()?);
    std::thread::Builder::new().spawn(move || io::copy(&mut requests, &mut coordinator))?;
    std::thread::Builder::new().spawn(move || {
        loop {
            match peer.receive() {
                Ok(Message::Answer(line)) => {
                    let sent = mpi.write_all(format!("{line}\n").as_bytes());
                    if sent.is_err() || line == pmi::FINALIZE_ACK {
                        return;
                    }
                }
                Ok(Message::Ended(why)) => on_fatal(&Error::Ended(why)),
                _ => on_fatal(&Error::Ended(coordinator::lost(0))),
            }
        }
    })?;
    Ok(())
}
