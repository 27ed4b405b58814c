//! Why sampling fails.

use serde::{Deserialize, Serialize};

use super::START_ATTEMPTS;
use super::warnings::ridge_clause;
use crate::density::Fault;
use crate::method::Failure;

/// Chains count from 1 here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum NutsFailure {
    /// The site is the last attempt.
    #[error("chain {} found no start with a finite log density and gradient in {START_ATTEMPTS} tries", .0.chain)]
    NoStart(Site),
    #[error("chain {} stopped in iteration {}: {fault}", site.chain, site.iteration + 1)]
    Fault { fault: Fault, site: Site },
    #[error(
        "the posterior seems to be improper: in chain {chain}, {} ran away towards infinity{}",
        variable.as_ref().map_or("a parameter".into(), |name| format!("`{name}`")),
        ridge_clause(ridge).map_or(String::new(), |clause| format!("; {clause}"))
    )]
    Improper { chain: usize, variable: Option<String>, ridge: Vec<String> },
    #[error(
        "this release of forge finds another multilevel structure in the model than the checkpoint's"
    )]
    OtherHierarchy,
    #[error("cannot start a thread: {0}")]
    Thread(String),
}

/// An evaluation that the interpreter can repeat in order to explain it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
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

impl NutsFailure {
    /// What to try.
    pub fn help(&self) -> Option<&'static str> {
        match self {
            NutsFailure::NoStart(_) => Some(
                "Declare each parameter's bounds in its type, or give starting values with ⟨init⟩.",
            ),
            NutsFailure::Improper { .. } => {
                Some("Give every parameter a proper prior, or data that pin it down.")
            }
            NutsFailure::Thread(_) => Some("Try fewer ⟨devices⟩."),
            NutsFailure::OtherHierarchy => Some("Fit the model again."),
            NutsFailure::Fault { .. } => None,
        }
    }
}

impl Failure for NutsFailure {
    fn is_due_to_model(&self) -> bool {
        match self {
            NutsFailure::NoStart(_) | NutsFailure::Improper { .. } => true,
            NutsFailure::Fault { fault, .. } => *fault == Fault::Check,
            NutsFailure::Thread(_) | NutsFailure::OtherHierarchy => false,
        }
    }

    fn stream(&self) -> usize {
        match self {
            NutsFailure::NoStart(site) | NutsFailure::Fault { site, .. } => site.chain,
            NutsFailure::Improper { chain, .. } => *chain,
            NutsFailure::Thread(_) | NutsFailure::OtherHierarchy => 0,
        }
    }
}
