//! Where a run goes: a folder, with checkpoints, or memory. Also reads folders back.

pub mod arviz;
mod checkpoint;
mod draws;
mod error;
mod folder;
mod in_folder;
mod in_memory;
mod last_draws;
mod manifest;
mod new_folder;
mod posterior;
mod resume;
mod save;
mod shard_report;
mod stream_file;
mod summarise;
mod verdict;
mod walkers;
mod zarr;

#[cfg(test)]
mod tests;

use std::path::Path;

pub use checkpoint::CheckpointFile;
pub use draws::Draws;
pub use error::explain_if_earlier;
pub use folder::{Durability, Folder, MANIFEST, PREDICTIONS, REPORT};
use forge_inference::method::Settings;
use forge_inference::nuts::NutsSettings;
use forge_inference::vmc::VmcSettings;
pub use in_folder::{FolderOptions, FolderStore, HandOver, IfExists};
pub use in_memory::MemoryStore;
pub use last_draws::{LastDraws, Recomputed};
pub use manifest::{Copies, DataFiles, Manifest, Platform, Provenance, Source};
pub use new_folder::NewFolder;
pub use posterior::{PosteriorRun, Traces};
pub use shard_report::ShardReport;
pub use verdict::Verdict;
pub use walkers::{PARAMETERS, WalkerRun, extends_earlier_language};
pub use zarr::add_groups;

use crate::{Error, Observer};

/// How the runs of one method are stored and summarised. A method's settings implement it.
pub trait StoredMethod: Settings {
    /// Marks its `run.json`.
    const FORMAT: &str;
    /// Begins its checkpoints.
    const SIGNATURE: &[u8];
    /// The files that a finished run has, besides its streams.
    const RESULTS: &[&str];
    type Results;

    /// The file of each stream.
    fn stream_files(&self) -> Vec<String>;

    fn streams(manifest: &Manifest<Self>) -> Result<Streams, Error>;

    /// The comments that end each stream's file in a finished run.
    fn ending(_manifest: &Manifest<Self>) -> String {
        String::new()
    }

    /// Adds one line to a stream's file.
    fn write_row(row: &[u64], is_int: &[bool], text: &mut Vec<u8>) {
        stream_file::write_csv_row(row, is_int, text);
    }

    /// The rows so far, if there is one stream and the state holds them all. Its file is then written
    /// afresh on resuming, and need not be intact.
    fn rows_in(_state: &Self::State) -> Option<Vec<u64>> {
        None
    }

    fn summarise(
        manifest: &Manifest<Self>,
        checkpoint: CheckpointFile<Self::State>,
        draws: Draws,
        threads: usize,
    ) -> Result<Self::Results, Error>;

    /// Writes any file that follows each checkpoint.
    fn write_interim(
        _manifest: &Manifest<Self>,
        _state: &Self::State,
        _folder: &Folder,
        _durability: Durability,
    ) -> Result<(), Error> {
        Ok(())
    }

    /// Writes `summary.json`, after any other results.
    fn write_results(
        results: &Self::Results,
        folder: &Folder,
        durability: Durability,
        observer: &dyn Observer,
    ) -> Result<(), Error>;
}

/// What a run's streams hold.
pub struct Streams {
    /// The comments and the header that begin each one's file.
    pub preambles: Vec<String>,
    /// By column.
    pub is_int: Vec<bool>,
    /// How many of each the summary needs at hand.
    pub rows: u64,
}

/// What can be said of the run in a folder, whatever its method.
struct ExistingRun {
    /// Such as "a walker model".
    model: &'static str,
    files: Vec<String>,
    has_failed: bool,
    is_of_earlier_language: bool,
    has_plain_labels: bool,
}

/// Whether the folder holds a run to go on with that reads labels as the first release did.
pub(crate) fn has_plain_labels(folder: &Path) -> bool {
    ExistingRun::of(folder).is_some_and(|run| !run.has_failed && run.has_plain_labels)
}

impl ExistingRun {
    fn of(folder: &Path) -> Option<ExistingRun> {
        Self::read::<NutsSettings>(folder, "a Bayesian model")
            .or_else(|| Self::read::<VmcSettings>(folder, "a walker model"))
    }

    fn read<S: StoredMethod>(folder: &Path, model: &'static str) -> Option<ExistingRun> {
        let manifest = Manifest::<S>::read_if_its_own(folder).ok()??;
        Some(ExistingRun {
            model,
            files: folder::files_of(&manifest),
            has_failed: manifest.failure.is_some(),
            is_of_earlier_language: manifest.is_of_earlier_language(),
            has_plain_labels: !manifest.data_files.stated_labels,
        })
    }
}
