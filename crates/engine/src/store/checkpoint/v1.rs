//! The migration of the first release's checkpoints, which hold their fields by position.
//!
//! The types here are that layout, frozen: the order of their fields and variants must never change.
//! They bear the names of version 2, so a state that is written out by name is one of that version.

use serde::{Deserialize, Serialize};

use super::CheckpointFile;
use crate::named_fields::encode;
use crate::seal::{Unreadable, positional};
use crate::store::stream_file::Extent as FileExtent;

/// Gives the contents of version 2.
pub fn migrate(signature: &[u8], contents: &[u8]) -> Result<Vec<u8>, Unreadable> {
    match signature {
        b"forge checkpoint" => {
            let PosteriorCheckpoint { fingerprint, seconds, chains } = positional(contents)?;
            let file = |(_, Extent { bytes, hash }): &(_, Extent)| FileExtent {
                bytes: *bytes,
                hash: *hash,
            };
            let files = chains.iter().map(file).collect();
            let state = NutsState { chains: chains.into_iter().map(|(chain, _)| chain).collect() };
            Ok(encode(&CheckpointFile { fingerprint, seconds, state, files }))
        }
        b"forge walker checkpoint" => {
            let WalkerCheckpoint { fingerprint, seconds, state } = positional(contents)?;
            Ok(encode(&CheckpointFile { fingerprint, seconds, state, files: Vec::new() }))
        }
        _ => Err(Unreadable::malformed()),
    }
}

macro_rules! frozen {
    ($($item:item)*) => { $(#[derive(Serialize, Deserialize)] $item)* };
}

frozen! {
    pub(super) struct PosteriorCheckpoint {
        fingerprint: [u8; 32], seconds: f64, chains: Vec<(SavedChain, Extent)>,
    }
    struct NutsState { chains: Vec<SavedChain> }
    struct SavedChain { state: ChainState, totals: Totals }
    struct Totals { transitions: u64, divergences: u64, max_depth_hits: u64, failed_solves: u64 }
    struct Extent { bytes: u64, hash: [u8; 32] }

    struct ChainState {
        tuning: Tuning, index: u64, iteration: u64, gradients: u64, phase: ChainPhase, point: Point,
        step_size: f64, metric: Metric, adaptation: Option<Adaptation>,
    }
    struct Tuning { seed: u64, warmup: u64, target_accept: f64, max_depth: u32, metric: MetricKind }
    #[serde(rename_all = "kebab-case")]
    enum MetricKind { Auto, Stan, Diagonal, Dense, LowRank }
    enum ChainPhase { Start { attempt: u64 }, StepSearch { trials: u64, growing: bool }, Transition }
    struct Point { position: Vec<f64>, gradient: Vec<f64>, log_density: f64 }

    struct Metric {
        scale: Vec<f64>, covariance_root: CovarianceRoot, skew_transforms: Vec<SkewTransform>,
    }
    enum CovarianceRoot {
        Identity,
        LowRank { directions: Vec<Vec<f64>>, stretches: Vec<f64> },
        Dense { rows: Vec<Vec<f64>> },
    }
    struct SkewTransform { coordinate: u64, centre: f64, width: f64, asymmetry: f64 }

    // The last was a count of near-divergences. It means nothing where there is no restart.
    struct Adaptation { dual_averaging: DualAveraging, windows: Windows, low_iterations: u64 }
    struct DualAveraging {
        shrinkage_target: f64, shrinkage: f64, count: f64, mean_shortfall: f64, mean_log_step: f64,
    }
    enum Windows { None, Stan(StanWindows), Fisher(Box<FisherWindows>) }
    struct StanWindows { start: u64, end: u64, last_end: u64, draws: RunningVariance }
    struct FisherWindows {
        start: u64, end: u64, last_end: u64, windows_finished: u32, last_two: WindowMoments,
        current: WindowMoments, draws: Vec<Point>, draws_from_previous: u64,
        leading_directions: Vec<Vec<f64>>, outgrew_low_rank: bool, highest_log_density: f64,
    }
    struct WindowMoments {
        positions: RunningVariance, gradients: RunningVariance, lowest_log_density: f64,
    }
    struct RunningVariance { count: f64, mean: Vec<f64>, sum_of_squares: Vec<f64> }
}

frozen! {
    pub(super) struct WalkerCheckpoint { fingerprint: [u8; 32], seconds: f64, state: SavedWalkers }
    struct SavedWalkers { shared: VmcState, declared: Vec<f64>, coordinates: u64, records: Vec<f64> }

    struct VmcState {
        parameters: Vec<f64>, proposal_width: f64, sweeps: u64, reverted: u64,
        optimiser: OptimiserState, parameter_sum: Vec<f64>, trace: Vec<TraceRow>,
    }
    enum OptimiserState {
        Reconfiguration { time_step: f64, last_direction: Vec<f64> },
        Adam { first_moment: Vec<f64>, second_moment: Vec<f64> },
    }
    struct TraceRow {
        phase: VmcPhase, energy: f64, variance: f64, acceptance: f64, width: f64, rejected: u64,
    }
    enum VmcPhase { Optimise, Measure }
}
