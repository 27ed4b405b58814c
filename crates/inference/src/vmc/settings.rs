//! What decides a walker run's trace: the user's settings, and the walkers' state.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::audit::UnvisitedMode;
use super::{VmcState, totals_of};
use crate::density::Variable;
use crate::method::Settings;

/// Everything the user chooses that decides the trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VmcSettings {
    pub walkers: usize,
    /// Steps that move the parameters.
    pub steps: u64,
    /// Steps at the final parameters.
    pub measure_steps: u64,
    /// Metropolis moves in each step.
    pub moves: u32,
    /// Steps' worth of moves before each of the two phases.
    pub burn_in: u64,
    pub optimiser: OptimiserKind,
    /// Absent where the optimiser chooses it.
    pub learning_rate: Option<f64>,
    /// In mean absolute deviations. Absent for the root of the number of walkers.
    pub clip: Option<f64>,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OptimiserKind {
    /// Stochastic reconfiguration.
    Sr,
    Adam,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedWalkers {
    pub shared: VmcState,
    /// The parameters' own values, so that a summary needs no model.
    pub declared: Vec<f64>,
    pub coordinates: usize,
    /// Each walker's coordinates and totals.
    pub records: Vec<f64>,
    /// The last two that were taken. The warnings compare the end with one of them.
    #[serde(default)]
    pub snapshots: Vec<Snapshot>,
    /// What the walkers missed, once the run has finished.
    #[serde(default)]
    pub unvisited: Option<UnvisitedMode>,
}

/// The walkers' records after some steps of measuring.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub measured: u64,
    pub records: Vec<f64>,
}

impl VmcSettings {
    /// Of walkers, and of steps: far more than could ever be run, and far from overflowing.
    pub const MOST: u64 = 1 << 30;

    /// The defaults.
    pub fn new(seed: u64) -> VmcSettings {
        VmcSettings {
            walkers: 4096,
            steps: 300,
            measure_steps: 300,
            moves: 10,
            burn_in: 100,
            optimiser: OptimiserKind::Sr,
            learning_rate: None,
            clip: None,
            seed,
        }
    }
}

impl Settings for VmcSettings {
    type State = SavedWalkers;
    const UNIT: &str = "steps";

    fn fault(&self) -> Option<&'static str> {
        let counts = [self.walkers as u64, self.measure_steps, self.moves.into()];
        let mut scales = self.learning_rate.iter().chain(&self.clip);
        let checks = [
            (!counts.contains(&0), "⟨walkers⟩, ⟨moves⟩ or ⟨measure-steps⟩ is zero"),
            (
                counts[0].max(counts[1]).max(self.steps).max(self.burn_in) <= Self::MOST,
                "there are too many walkers or steps",
            ),
            (scales.all(|&scale| scale > 0.0), "⟨learning-rate⟩ or ⟨clip⟩ is not positive"),
        ];
        checks.into_iter().find_map(|(holds, fault)| (!holds).then_some(fault))
    }

    fn total_steps(&self) -> u64 {
        self.steps.saturating_add(self.measure_steps)
    }

    fn length(&self) -> (&'static str, u64) {
        ("measure-steps", self.measure_steps)
    }

    fn fixed(&self) -> Vec<(&'static str, String)> {
        let optimiser = if self.optimiser == OptimiserKind::Sr { "sr" } else { "adam" };
        let optional = |value: Option<f64>| value.map_or("automatic".into(), |it| it.to_string());
        vec![
            ("walkers", self.walkers.to_string()),
            ("steps", self.steps.to_string()),
            ("moves", self.moves.to_string()),
            ("burn-in", self.burn_in.to_string()),
            ("optimiser", optimiser.into()),
            ("learning-rate", optional(self.learning_rate)),
            ("clip", optional(self.clip)),
            ("seed", self.seed.to_string()),
        ]
    }

    fn steps_taken(saved: &SavedWalkers) -> RangeInclusive<u64> {
        saved.shared.steps()..=saved.shared.steps()
    }

    fn fits(&self, saved: &SavedWalkers, dimension: usize, variables: &[Variable]) -> bool {
        let parameters = variables.iter().filter(|variable| variable.is_parameter);
        let width = saved.coordinates.saturating_add(totals_of(variables));
        saved.shared.fits(self, dimension)
            && saved.declared.len() == parameters.map(Variable::elements).sum::<usize>()
            && saved.records.len() == width.saturating_mul(self.walkers)
            && saved.snapshots.iter().all(|one| one.records.len() == saved.records.len())
    }
}
