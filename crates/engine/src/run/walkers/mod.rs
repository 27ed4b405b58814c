//! From a [`Wavefunction`](forge_inference::vmc::Wavefunction) to a finished run folder.

mod driver;
mod report;
mod snapshots;
mod trace;

use std::ops::RangeInclusive;
use std::path::Path;

pub use driver::walk;
use forge_inference::vmc::{OptimiserKind, TraceRow, VmcSettings, VmcState, totals_of};
pub use report::Report;
use serde::{Deserialize, Serialize};
use snapshots::Snapshots;
pub use trace::TRACE;

use super::checkpoint::{Resumable, Sealed, v1};
use super::folder::CONVERGENCE;
use super::manifest::Recipe;
use super::{Error, Manifest, Stop};
use crate::seal::{Seal, Unreadable};

pub const PARAMETERS: &str = "parameters.json";

#[derive(Debug)]
pub enum Outcome {
    /// Only process 0 has the report.
    Finished(Option<Box<Report>>),
    /// There is a checkpoint with this many steps.
    Stopped { reason: Stop, steps: u64 },
}

/// News from a run in progress.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The walkers are in place, each on one process, and those of any checkpoint are intact.
    Held(&'a [forge_runtime::cluster::OwnedRange]),
    Resumed {
        steps: u64,
    },
    Notice(&'a super::Notice),
    /// After each sweep. There is no row during burn-in.
    Progress {
        steps: u64,
        row: Option<TraceRow>,
    },
}

/// Says nothing of blocks or devices, so any layout can go on from it.
#[derive(Serialize, Deserialize)]
pub(super) struct Checkpoint {
    fingerprint: [u8; 32],
    seconds: f64,
    state: VmcState,
    /// The parameters' own values, so that a summary needs no model.
    declared: Vec<f64>,
    coordinates: usize,
    /// Each walker's coordinates and totals.
    records: Vec<f64>,
}

/// Whether resuming with these settings would add steps to a run of an earlier version of the language.
pub fn extends_earlier_language(folder: &Path, settings: &VmcSettings) -> bool {
    let Ok(Some(recorded)) = Manifest::<VmcSettings>::read_as(folder) else { return false };
    if !recorded.is_of_earlier_language() || recorded.failure.is_some() {
        return false;
    }
    let Ok(Some(checkpoint)) = Checkpoint::read(folder, &recorded) else { return false };
    *checkpoint.progress().start() < Checkpoint::length(settings)
}

impl Resumable for Checkpoint {
    const RESULTS: &[&str] = &[super::folder::SUMMARY];

    fn length(settings: &VmcSettings) -> u64 {
        settings.all_steps()
    }

    fn progress(&self) -> RangeInclusive<u64> {
        self.state.steps()..=self.state.steps()
    }
}

impl Sealed for Checkpoint {
    type Settings = VmcSettings;
    const SEAL: Seal = Seal { signature: b"forge walker checkpoint", version: 2 };

    fn migrate(contents: &[u8]) -> Result<Self, Unreadable> {
        v1::walkers(contents)
    }

    fn fingerprint(&self) -> [u8; 32] {
        self.fingerprint
    }

    fn fits(
        &self,
        Manifest { settings, dimension, variables, .. }: &Manifest<VmcSettings>,
    ) -> bool {
        let parameters = variables.iter().filter(|variable| variable.is_parameter);
        let width = self.coordinates.saturating_add(totals_of(variables));
        self.state.fits(settings, *dimension)
            && self.declared.len()
                == parameters.map(|parameter| parameter.elements()).sum::<usize>()
            && self.records.len() == width.saturating_mul(settings.walkers)
    }
}

impl Recipe for VmcSettings {
    const FORMAT: &str = "forge walker run";

    fn fault(&self) -> Option<&'static str> {
        let counts = [self.walkers as u64, self.measure_steps, self.moves.into()];
        counts.contains(&0).then_some("the walkers, moves or measuring steps are zero")
    }

    fn growing(&self) -> (&'static str, u64) {
        ("measure-steps", self.measure_steps)
    }

    fn fixed(&self) -> Vec<(&'static str, String)> {
        let optimiser = if self.optimiser == OptimiserKind::Sr { "sr" } else { "adam" };
        vec![
            ("walkers", self.walkers.to_string()),
            ("steps", self.steps.to_string()),
            ("moves", self.moves.to_string()),
            ("burn-in", self.burn_in.to_string()),
            ("optimiser", optimiser.into()),
            (
                "learning-rate",
                self.learning_rate.map_or("automatic".into(), |rate| rate.to_string()),
            ),
            ("clip", self.clip.map_or("automatic".into(), |clip| clip.to_string())),
            ("seed", self.seed.to_string()),
        ]
    }

    fn files(&self) -> Vec<String> {
        vec![TRACE.into(), PARAMETERS.into()]
    }
}

/// The report of a run that may be unfinished; `None` if it has no checkpoint yet.
pub fn report_folder(
    folder: &Path,
    manifest: &Manifest<VmcSettings>,
) -> Result<Option<Report>, Error> {
    let checkpoint = Checkpoint::read(folder, manifest)?;
    let snapshots = Snapshots::of(folder.join(CONVERGENCE), manifest)?;
    Ok(checkpoint.map(|checkpoint| Report::new(manifest, &checkpoint, &snapshots)))
}
