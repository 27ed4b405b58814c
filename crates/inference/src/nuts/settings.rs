//! What decides a run's draws: the user's settings, and the chains' state.

use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};

use super::start::Survey;
use super::{ChainState, Findings, MetricKind, Tuning};
use crate::density::Variable;
use crate::method::Settings;
use crate::statistics::{BatchMeans, Totals};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NutsSettings {
    pub chains: usize,
    /// Iterations after warm-up, before thinning.
    pub draws: u64,
    /// Every `thin`th of them is recorded, starting with the first.
    pub thin: u64,
    /// The variables to record; all of them if empty.
    pub keep: Vec<String>,
    #[serde(flatten)]
    pub tuning: Tuning,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NutsState {
    pub chains: Vec<SavedChain>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedChain {
    pub state: ChainState,
    pub totals: Totals,
    /// Batch means of the parameters that are not kept, for their R-hat and effective size.
    #[serde(default)]
    pub unkept: BatchMeans,
    #[serde(default)]
    pub findings: Findings,
}

impl SavedChain {
    pub(super) fn new(
        tuning: Tuning,
        index: usize,
        dimension: usize,
        survey: &Survey,
    ) -> SavedChain {
        let mut state = ChainState::new(tuning, index, dimension);
        if let Some(place) = index.checked_rem(survey.starts.len()) {
            state.start_from(&survey.starts[place], survey.restart.clone());
        }
        state.count_gradients(if index == 0 { survey.gradients } else { 0 });
        let (totals, unkept) = Default::default();
        SavedChain { state, totals, unkept, findings: survey.findings.clone() }
    }
}

impl NutsSettings {
    pub const MAX_CHAINS: usize = 1 << 16;
    pub const MAX_DEPTH: u32 = 30;
    /// Of warm-up, and of draws: far more than could ever be run, and far from overflowing.
    pub const MAX_ITERATIONS: u64 = 1_000_000_000_000;

    /// The defaults.
    pub fn new(seed: u64) -> NutsSettings {
        let metric = MetricKind::Auto;
        let tuning = Tuning { seed, warmup: 1000, target_accept: 0.8, max_depth: 10, metric };
        NutsSettings { chains: 4, draws: 1000, thin: 1, keep: Vec::new(), tuning }
    }

    /// The rows of a finished chain.
    pub fn rows(&self) -> u64 {
        self.draws.div_ceil(self.thin)
    }

    pub fn keeps(&self, variable: &Variable) -> bool {
        self.keep.is_empty() || self.keep.contains(&variable.name)
    }

    /// The parameters that are not kept, each with its slots in what `Evaluator::record` fills.
    pub fn unkept<'a>(
        &'a self,
        variables: &'a [Variable],
    ) -> impl Iterator<Item = (&'a Variable, Range<usize>)> + Clone {
        let candidates =
            variables.iter().take_while(|one| one.is_parameter && !self.keep.is_empty());
        let placed = candidates.scan(0, |end, variable| {
            let start = std::mem::replace(end, *end + variable.elements());
            Some((variable, start..*end))
        });
        placed.filter(|(variable, slots)| !slots.is_empty() && !self.keeps(variable))
    }
}

impl Settings for NutsSettings {
    type State = NutsState;
    const UNIT: &str = "iterations";

    fn fault(&self) -> Option<&'static str> {
        let Tuning { warmup, max_depth, target_accept, .. } = self.tuning;
        let checks = [
            ((1..=Self::MAX_CHAINS).contains(&self.chains), "⟨chains⟩ is out of range"),
            ((1..=Self::MAX_DEPTH).contains(&max_depth), "⟨max-depth⟩ is out of range"),
            (target_accept > 0.0 && target_accept < 1.0, "⟨target-accept⟩ is not between 0 and 1"),
            ((1..=Self::MAX_ITERATIONS).contains(&self.draws), "⟨draws⟩ is out of range"),
            (warmup <= Self::MAX_ITERATIONS, "⟨warmup⟩ is too long"),
            (self.thin > 0, "⟨thin⟩ is zero"),
        ];
        checks.into_iter().find_map(|(holds, fault)| (!holds).then_some(fault))
    }

    /// Each chain's iterations, warm-up included.
    fn total_steps(&self) -> u64 {
        self.tuning.warmup.saturating_add(self.draws)
    }

    fn length(&self) -> (&'static str, u64) {
        ("draws", self.draws)
    }

    fn fixed(&self) -> Vec<(&'static str, String)> {
        let NutsSettings { chains, draws: _, thin, keep, tuning } = self;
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

    fn steps_taken(NutsState { chains }: &NutsState) -> RangeInclusive<u64> {
        let iterations = || chains.iter().map(|chain| chain.state.iteration());
        iterations().min().unwrap_or(0)..=iterations().max().unwrap_or(0)
    }

    fn fits(&self, saved: &NutsState, dimension: usize, variables: &[Variable]) -> bool {
        let scalars = self.unkept(variables).map(|(_, slots)| slots.len()).sum();
        let fits = |(index, SavedChain { state, unkept, findings, .. }): (usize, &SavedChain)| {
            state.fits(&self.tuning, index, dimension)
                && state.iteration() <= self.total_steps()
                && unkept.fits(scalars)
                && findings.fits(dimension)
        };
        saved.chains.len() == self.chains && saved.chains.iter().enumerate().all(fits)
    }
}
