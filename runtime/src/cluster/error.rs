//! Why a job does not form, or breaks.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "several processes need an MPI library, and none was found (tried {tried})\n  \
         help: Load the site's MPI module, or name the library's file in FORGE_MPI."
    )]
    NoLibrary { tried: String },
    #[error(
        "cannot use the MPI library {}: {cause}\n  \
         help: FORGE_MPI names the file of the library to use.",
        file.display()
    )]
    Unusable { file: PathBuf, cause: String },
    #[error(
        "{launcher} started several processes, but the MPI library {} sees a world of {found}: \
         launcher and library do not belong together\n  \
         help: Use the library's own mpirun, or srun with --mpi=pmix (Open MPI) or --mpi=pmi2 \
         (MPICH). FORGE_MPI names another library; FORGE_MPI=off lets each process run alone.",
        file.display()
    )]
    WrongLauncher { launcher: &'static str, file: PathBuf, found: usize },
    #[error(
        "not every process arrived within {waited:?}\n  \
         help: Check that each one runs `forge run`, or raise ⟨initialization-timeout⟩."
    )]
    Late { waited: Duration },
    #[error(
        "a launch by hand needs an MPI library of the MPICH family that speaks PMI-1, and {} is \
         not one\n  \
         help: MPICH and Intel MPI work, and Open MPI does not. Name another library in \
         FORGE_MPI, or use mpirun.",
        file.display()
    )]
    NoManualLaunch { file: PathBuf },
    #[error(
        "cannot listen on {address}: {cause}\n  \
         help: ⟨coordinator-address⟩ is an address of process 0's machine, with a free port."
    )]
    Listen { address: String, cause: io::Error },
    #[error(
        "process 0 did not answer at {address} within ⟨initialization-timeout⟩: {cause}\n  \
         help: Start it with ⟨process-id 0⟩, and an address that this machine can reach."
    )]
    Unreachable { address: String, cause: io::Error },
    #[error(
        "not admitted: {0}\n  \
         help: Give every process the same ⟨out⟩ on a shared file system, or the same FORGE_SECRET."
    )]
    Secret(String),
    #[error(
        "⟨in-memory⟩ needs MPI_Comm_spawn, and the MPI library {} cannot spawn here: {cause}\n  \
         help: Check that mpirun has enough slots, or leave out ⟨in-memory⟩.",
        file.display()
    )]
    NoSpawn { file: PathBuf, cause: String },
    #[error("⟨in-memory⟩ needs MPI, and this process was not started by an MPI launcher")]
    NoLauncher,
    /// Process 0 has ended a launch by hand, for this reason.
    #[error("{0}")]
    Ended(String),
    /// An MPI call has failed, in the library's words.
    #[error("a process of the job is lost: {0}")]
    Lost(String),
    #[error("cannot set up the job: {0}")]
    System(io::Error),
}
