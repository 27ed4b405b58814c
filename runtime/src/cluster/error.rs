//! Why a job does not form.

use std::path::PathBuf;
use std::time::Duration;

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
         help: Check that each one runs `forge run`, or raise --initialization-timeout."
    )]
    Late { waited: Duration },
}
