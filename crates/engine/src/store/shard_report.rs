//! `shard_report.json`: how a run was laid out on devices, and why.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::folder::SHARD_REPORT;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ShardReport {
    /// `cpu`, `cuda` or `cuda-emulator`.
    pub backend: String,
    pub backend_reason: String,
    pub gpus: Vec<String>,
    /// Why each pass over the rows that a GPU does not run stays on the host.
    pub passes_on_host: Vec<String>,
    pub n_devices: usize,
    pub n_processes: usize,
    /// How many devices share one chain's rows.
    pub n_shards: usize,
    pub sharded: Vec<String>,
    pub replicated: Vec<String>,
    pub replicated_by_caller: Vec<String>,
    /// For each row axis, the input rows that each device works on.
    pub rows_per_device: BTreeMap<String, Vec<usize>>,
    pub reason: String,
    /// One for each layout that the run has had.
    pub process_counts: Vec<usize>,
}

impl ShardReport {
    /// The one in a run's folder, unless it is lost.
    pub fn read(folder: &Path) -> Option<ShardReport> {
        serde_json::from_slice(&std::fs::read(folder.join(SHARD_REPORT)).ok()?).ok()
    }

    /// This report, with the history of the one that a resumed run has in its folder.
    pub(super) fn following(&self, folder: &Path) -> ShardReport {
        // The draws do not depend on the history, so a report that is lost is no reason to stop.
        let Some(earlier) = ShardReport::read(folder) else { return self.clone() };
        let layout = |report: &ShardReport| {
            (report.backend.clone(), report.n_devices, report.n_processes, report.n_shards)
        };
        let moved = (layout(self) != layout(&earlier)).then_some(self.n_processes);
        ShardReport {
            process_counts: earlier.process_counts.into_iter().chain(moved).collect(),
            ..self.clone()
        }
    }
}
