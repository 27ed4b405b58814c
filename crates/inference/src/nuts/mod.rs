//! The No-U-Turn sampler as a state machine.
//!
//! A [`Chain`] never calls the model. It makes a [`GradientRequest`] for one gradient and is then fed the
//! answer, so a driver is free to batch chains that are at different depths of their trees.
//! All arithmetic has a fixed order and goes through `libm`: the processor does not change the bits.

mod adapt;
mod chain;
mod failure;
mod matrix;
mod metric;
mod moments;
mod queue;
mod recentre;
mod sampler;
mod settings;
mod skew;
mod start;
mod task;
mod trajectory;
mod vector;
mod warnings;

#[cfg(test)]
mod tests;

pub use chain::{Chain, ChainState, GradientRequest, START_ATTEMPTS};
pub use failure::{Activity, NutsFailure, Site};
pub use sampler::{Nuts, ProcessGroups};
use serde::{Deserialize, Serialize};
pub use settings::{NutsSettings, NutsState, SavedChain};
pub use start::Findings;
pub use warnings::warnings;

use crate::density::Fault;

type Result<T, E = NutsFailure> = std::result::Result<T, E>;

/// Everything besides the model and the chain's number that decides the draws.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    pub seed: u64,
    pub warmup: u64,
    pub target_accept: f64,
    pub max_depth: u32,
    pub metric: MetricKind,
}

forge_runtime::named_enum! {
    /// How warm-up learns the posterior's scales and correlations.
    #[serde(rename_all = "kebab-case")]
    MetricKind {
        /// Diagonal, low-rank or dense, whichever held-out draws support, with skew transforms.
        Auto = "auto",
        /// The variances of the draws, in Stan's windows.
        Stan = "stan",
        /// One scale for each coordinate, from draws and gradients.
        Diagonal = "diagonal",
        /// Scales and every correlation.
        Dense = "dense",
        /// Scales and the few directions that they fit worst.
        LowRank = "low-rank",
    }
}

/// How one iteration went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transition {
    pub log_density: f64,
    pub accept_stat: f64,
    pub step_size: f64,
    pub depth: u32,
    pub leapfrogs: u64,
    pub divergent: bool,
    pub energy: f64,
}

/// Stan's sampler columns, which begin each row, and whether each holds ints.
pub const SAMPLER_COLUMNS: [(&str, bool); 7] = [
    ("lp__", false),
    ("accept_stat__", false),
    ("stepsize__", false),
    ("treedepth__", true),
    ("n_leapfrog__", true),
    ("divergent__", true),
    ("energy__", false),
];

/// Places in `SAMPLER_COLUMNS`.
pub mod column {
    pub const LOG_DENSITY: usize = 0;
    pub const STEP_SIZE: usize = 2;
    pub const DEPTH: usize = 3;
    pub const DIVERGENT: usize = 5;
    pub const ENERGY: usize = 6;
}

impl Transition {
    /// As one with the `count` that went before it in an iteration.
    fn after(self, earlier: Transition, count: u32) -> Transition {
        Transition {
            accept_stat: earlier.accept_stat
                + (self.accept_stat - earlier.accept_stat) / f64::from(count + 1),
            depth: self.depth.max(earlier.depth),
            leapfrogs: self.leapfrogs.saturating_add(earlier.leapfrogs),
            divergent: self.divergent || earlier.divergent,
            ..self
        }
    }

    fn words(&self) -> [u64; SAMPLER_COLUMNS.len()] {
        let [log_density, accept_stat, step_size, energy] =
            [self.log_density, self.accept_stat, self.step_size, self.energy].map(f64::to_bits);
        let (depth, divergent) = (self.depth.into(), self.divergent.into());
        [log_density, accept_stat, step_size, depth, self.leapfrogs, divergent, energy]
    }
}

/// Why a chain cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChainFailure {
    /// No attempt found a finite log density and gradient.
    NoStart,
    /// The position or the step size grows without limit, as it does on an improper posterior.
    Runaway { coordinate: usize },
    /// In the model's scales.
    Fault(Fault),
}

impl From<Fault> for ChainFailure {
    fn from(fault: Fault) -> Self {
        ChainFailure::Fault(fault)
    }
}
