//! A walker run's `convergence` file: the walkers as they were part of the way through the measuring, which the
//! warnings compare with the end.
//!
//! They are taken after a power of two of measuring steps, so an extended run has the same ones as
//! an unbroken run. The file is written before the checkpoint. If it is ahead of that, the steps that
//! are taken again give the same snapshots.

use std::path::PathBuf;

use forge_inference::vmc::VmcSettings;
use forge_inference::vmc::audit::UnvisitedMode;
use serde::{Deserialize, Serialize};

use crate::run::checkpoint::Sealed;
use crate::run::{Error, Manifest};
use crate::seal::Seal;

/// Fewer steps than this would say more of the autocorrelation than of the start.
const FIRST: u64 = 16;

#[derive(Serialize, Deserialize)]
pub struct Snapshots {
    fingerprint: [u8; 32],
    /// The last two, each with its number of measuring steps and the walkers' records.
    taken: Vec<(u64, Vec<f64>)>,
    /// What the walkers had missed when the run last finished.
    pub unvisited: Option<UnvisitedMode>,
}

impl Sealed for Snapshots {
    type Settings = VmcSettings;
    const SEAL: Seal = Seal { signature: b"forge walker snapshots", version: 2 };

    fn fingerprint(&self) -> [u8; 32] {
        self.fingerprint
    }

    fn fits(&self, _: &Manifest<VmcSettings>) -> bool {
        self.taken.len() <= 2
    }
}

impl Snapshots {
    pub fn new(manifest: &Manifest<VmcSettings>) -> Snapshots {
        Snapshots { fingerprint: manifest.fingerprint(), taken: Vec::new(), unvisited: None }
    }

    pub fn of(file: PathBuf, manifest: &Manifest<VmcSettings>) -> Result<Snapshots, Error> {
        Ok(Self::read_file(file, manifest)?.unwrap_or_else(|| Self::new(manifest)))
    }

    /// Whether to take one after this many measuring steps.
    pub fn is_due(measured: u64) -> bool {
        measured.is_power_of_two() && measured >= FIRST
    }

    pub fn take(&mut self, measured: u64, records: Vec<f64>) {
        self.taken.retain(|&(steps, _)| steps == measured / 2);
        self.taken.push((measured, records));
    }

    pub fn is_empty(&self) -> bool {
        self.taken.is_empty() && self.unvisited.is_none()
    }

    /// The records after a quarter to a half of this many measuring steps.
    pub fn midway(&self, measured: u64) -> Option<&[f64]> {
        let is_midway = |steps: u64| measured / 4 < steps && steps <= measured / 2;
        self.taken.iter().find(|(steps, _)| is_midway(*steps)).map(|(_, records)| &records[..])
    }
}
