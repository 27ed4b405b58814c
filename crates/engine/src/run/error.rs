//! Why a run or a summary fails.

use std::io;
use std::path::{Path, PathBuf};

use forge_inference::density::Fault;
use forge_inference::nuts::START_ATTEMPTS;
use forge_inference::vmc::WalkerFailure;
use serde::{Deserialize, Serialize};

/// An evaluation that the compiler can repeat in order to explain it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// From 1.
    pub chain: usize,
    /// Iterations finished before it, warm-up included.
    pub iteration: u64,
    pub position: Vec<f64>,
    pub activity: Activity,
}

/// Which method of the evaluator was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Activity {
    Start,
    Gradient,
    Record { key: u64 },
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The site is the last attempt.
    #[error("chain {} found no start with a finite log density and gradient in {START_ATTEMPTS} tries", .0.chain)]
    NoStart(Site),
    #[error("chain {} stopped in iteration {}: {fault}", site.chain, site.iteration + 1)]
    Fault { fault: Fault, site: Site },
    #[error(
        "the posterior seems to be improper: in chain {chain}, {} ran away towards infinity",
        variable.as_ref().map_or("a parameter".into(), |name| format!("`{name}`"))
    )]
    Improper { chain: usize, variable: Option<String> },
    #[error("{}", .0.cause)]
    Walkers(WalkerFailure),
    #[error("forge has a bug: the processes do not hold every walker exactly once")]
    Misplaced,
    /// `sample` gives an outcome in its place.
    #[error("the search for a start was interrupted")]
    Interrupted,
    /// It is for process 0 to tell.
    #[error("another process failed")]
    Elsewhere,
    #[error("{} holds a run of {kind}", folder.display())]
    OtherKind { folder: PathBuf, kind: &'static str },
    #[error("cannot sample: {0}")]
    Settings(&'static str),
    #[error("--keep names `{name}`, which is not a parameter or an output of the model")]
    UnknownVariable { name: String, known: Vec<String> },
    #[error("{} already holds a run", .0.display())]
    Exists(PathBuf),
    #[error("{} is in the way, and does not belong to a forge run", .0.display())]
    Foreign(PathBuf),
    #[error("another forge process is using {}", .0.display())]
    Locked(PathBuf),
    #[error("{} is not a run's folder: it has no run.json", .0.display())]
    NotARun(PathBuf),
    #[error("cannot resume the run in {}: {difference}", folder.display())]
    Changed { folder: PathBuf, difference: String },
    #[error("{} is damaged: {reason}", path.display())]
    Damaged { path: PathBuf, reason: String },
    #[error("{} comes from a newer forge: {reason}", path.display())]
    Newer { path: PathBuf, reason: String },
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
}

impl From<WalkerFailure> for Error {
    fn from(breakdown: WalkerFailure) -> Error {
        Error::Walkers(breakdown)
    }
}

impl Error {
    /// What to try.
    pub fn help(&self) -> Option<String> {
        let help = match self {
            Error::NoStart(_) => {
                "Declare each parameter's bounds in its type, or give starting values with --init."
            }
            Error::Improper { .. } => {
                "Give every parameter a proper prior, or data that pin it down."
            }
            Error::UnknownVariable { known, .. } => {
                return Some(format!("The model has: {}.", known.join(", ")));
            }
            Error::Exists(_) => {
                "Pass --resume to go on with it, --force to replace it, or another --out."
            }
            Error::Foreign(_) => "Move it, or choose another --out.",
            Error::Locked(_) => "Wait for it to end, or choose another --out.",
            Error::Changed { .. } => {
                "Nothing was overwritten. To start again, choose another --out or pass --force in place of --resume."
            }
            Error::Damaged { .. } => {
                "Nothing was overwritten. Restore the file, or run again with another --out."
            }
            Error::Newer { .. } => {
                "Nothing was overwritten. Use the version of forge that made the run."
            }
            Error::Write { .. } => {
                "Once the folder can be written, --resume goes on from the last checkpoint."
            }
            Error::NotARun(_) => "Name the folder that `forge run` saved in, such as runs/model-1.",
            Error::Thread(_) => "Try fewer --devices.",
            Error::Walkers(_) | Error::Misplaced | Error::Elsewhere | Error::OtherKind { .. } => {
                return None;
            }
            Error::Fault { .. } | Error::Interrupted | Error::Settings(_) | Error::Read { .. } => {
                return None;
            }
        };
        Some(help.into())
    }

    pub(super) fn reading(path: &Path) -> impl Fn(io::Error) -> Error {
        move |cause| Error::Read { path: path.into(), cause }
    }

    pub(super) fn writing(path: &Path) -> impl Fn(io::Error) -> Error {
        move |cause| Error::Write { path: path.into(), cause }
    }

    pub(super) fn damaged(path: &Path, reason: impl ToString) -> Error {
        Error::Damaged { path: path.into(), reason: reason.to_string() }
    }
}
