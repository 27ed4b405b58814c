//! From a [`Density`](forge_inference::density::Density) to a finished run folder.

mod chain_file;
mod checkpoint;
mod columns;
mod crews;
mod draws;
mod driver;
mod error;
mod folder;
mod in_memory;
mod job;
mod last_draws;
mod manifest;
mod resume;
mod schedule;
mod shard_report;
mod stored;
mod summarise;
mod traces;
mod unkept;
pub mod walkers;
mod zarr;

#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

pub use columns::{Column, SAMPLER_COLUMNS};
pub use crews::{Crews, Ending, assist};
pub use driver::sample;
pub use error::{Activity, Error, Site};
pub use folder::{MANIFEST, PREDICTIONS, REPORT, remove_if_abandoned, store_hand_over};
use forge_inference::nuts::{MetricKind, Tuning};
use forge_inference::statistics::Summary;
pub use in_memory::sample_in_memory;
pub use last_draws::{LastDraws, Recomputed};
pub use manifest::{Manifest, Recipe};
use serde::{Deserialize, Serialize};
pub use shard_report::ShardReport;
pub use stored::{DataFiles, each_draw, read_sources};
pub use summarise::summarise_folder;
pub use traces::Traces;

/// Everything the user chooses that decides what the chain files hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub chains: usize,
    /// Iterations after warm-up, before thinning.
    pub draws: u64,
    /// Every `thin`th of them is written, starting with the first.
    pub thin: u64,
    /// The variables to write; all of them if empty.
    pub keep: Vec<String>,
    #[serde(flatten)]
    pub tuning: Tuning,
}

/// What the target was made from.
#[derive(Clone, Debug)]
pub struct Provenance {
    /// The model's own file first, then those it uses.
    pub sources: Vec<Source>,
    /// Whether the model's likelihood was left out.
    pub prior: bool,
    pub data_files: DataFiles,
    pub data_hash: String,
    /// A hash of the starting values, if any were given.
    pub init_hash: Option<String>,
    pub platform: Platform,
}

#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

/// What the last bits of a gradient depend on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Platform {
    pub forge_version: String,
    /// Tells apart builds that have the same version. Empty if it was not recorded.
    #[serde(default)]
    pub build: String,
    pub backend: String,
    pub instruction_set: String,
}

/// Where, on what and for how long to sample. None of it changes the draws.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub out: &'a Path,
    pub if_exists: IfExists,
    /// How many chains this process runs at once.
    pub devices: usize,
    pub report: &'a ShardReport,
    pub checkpoint_every: Duration,
    pub deadline: Option<Instant>,
    /// Each chain's iterations from the start of the run, warm-up included.
    pub stop_after: Option<u64>,
    /// Set from outside to stop with a checkpoint.
    pub interrupt: &'a AtomicBool,
    /// If there are other processes. This is process 0, and they call `assist`.
    pub crews: Option<Crews<'a>>,
    /// Stands in for the checkpoint's file: a run resumes from what is here, if anything is, and
    /// leaves its checkpoint here when it reaches `stop_after`.
    pub hand_over: Option<&'a Cell<Option<Vec<u8>>>>,
}

/// What to do about a run that is already in the folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    Refuse,
    Replace,
    Resume,
}

/// News from a run in progress.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The run goes on from a checkpoint, in which every chain has at least this many iterations.
    Resumed {
        iteration: u64,
    },
    Notice(&'a Notice),
    /// Sent many times a second, with an entry for each chain.
    Progress(&'a [Progress]),
    /// The last checkpoint is saved. What is left, resuming would do too.
    Summarising,
}

/// What the user should be told about the folder, in either kind of run.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// The run has been on another platform, so its bits may differ from an unbroken run's.
    Moved { from: Platform },
    /// An extension was past the value `wanted` for `flag`, and goes back to the value `to`.
    Rewound { flag: &'static str, wanted: u64, to: u64 },
    /// The store has been written again, around what the user had added to it.
    Kept { additions: Vec<String> },
    /// The old store has been moved, because of what the user had added to it.
    SetAside { additions: Vec<String>, to: PathBuf },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub iteration: u64,
    pub divergences: u64,
}

#[derive(Debug)]
pub enum Outcome {
    Finished(Summary),
    /// There is a checkpoint, in which every chain has at least this many iterations.
    Stopped {
        reason: Stop,
        iteration: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stop {
    Interrupt,
    /// Before every chain had a start, so that there is no checkpoint and nothing was written.
    EarlyInterrupt,
    Deadline,
    StopAfter,
}

impl Settings {
    pub const MAX_CHAINS: usize = 1 << 16;
    pub const MAX_DEPTH: u32 = 30;
    /// Of warm-up, and of draws: far more than could ever be run, and far from overflowing.
    pub const MAX_ITERATIONS: u64 = 1_000_000_000_000;

    /// The defaults.
    pub fn new(seed: u64) -> Settings {
        let metric = MetricKind::Auto;
        let tuning = Tuning { seed, warmup: 1000, target_accept: 0.8, max_depth: 10, metric };
        Settings { chains: 4, draws: 1000, thin: 1, keep: Vec::new(), tuning }
    }

    /// Each chain's iterations, warm-up included.
    pub fn iterations(&self) -> u64 {
        self.tuning.warmup.saturating_add(self.draws)
    }

    /// The rows of a finished chain file.
    pub fn rows(&self) -> u64 {
        self.draws.div_ceil(self.thin)
    }
}

impl Recipe for Settings {
    const FORMAT: &str = "forge run";

    fn fault(&self) -> Option<&'static str> {
        let Tuning { warmup, max_depth, target_accept, .. } = self.tuning;
        let checks = [
            ((1..=Self::MAX_CHAINS).contains(&self.chains), "the number of chains is out of range"),
            ((1..=Self::MAX_DEPTH).contains(&max_depth), "the maximum depth is out of range"),
            (
                target_accept > 0.0 && target_accept < 1.0,
                "the target acceptance is not between 0 and 1",
            ),
            (
                (1..=Self::MAX_ITERATIONS).contains(&self.draws),
                "the number of draws is out of range",
            ),
            (warmup <= Self::MAX_ITERATIONS, "the warm-up is too long"),
            (self.thin > 0, "the thinning is zero"),
        ];
        checks.into_iter().find_map(|(holds, fault)| (!holds).then_some(fault))
    }

    fn growing(&self) -> (&'static str, u64) {
        ("draws", self.draws)
    }

    fn files(&self) -> Vec<String> {
        (0..self.chains).map(folder::chain_file).collect()
    }

    fn fixed(&self) -> Vec<(&'static str, String)> {
        let Settings { chains, draws: _, thin, keep, tuning } = self;
        let mut keep = keep.clone();
        keep.sort();
        keep.dedup();
        vec![
            ("chains", chains.to_string()),
            ("warmup", tuning.warmup.to_string()),
            ("seed", tuning.seed.to_string()),
            ("target-accept", tuning.target_accept.to_string()),
            ("max-depth", tuning.max_depth.to_string()),
            ("metric", tuning.metric.name().into()),
            ("thin", thin.to_string()),
            ("keep", if keep.is_empty() { "every variable".into() } else { keep.join(",") }),
        ]
    }
}
