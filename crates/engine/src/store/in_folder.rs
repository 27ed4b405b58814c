//! A run's folder as a store: streams in CSV files, a checkpoint that vouches for them, and results.

use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use forge_inference::method::{Checkpoint, Opening, Store};

use super::draws::{GrowingDraws, MAX_NUMBERS_IN_MEMORY};
use super::folder::{CHECKPOINT, Durability, Folder, MANIFEST, SHARD_REPORT};
use super::resume::Start;
use super::stream_file::StreamFile;
use super::{CheckpointFile, Copies, Draws, Manifest, ShardReport, StoredMethod};
use crate::{Error, Observer};

/// A run that finishes sooner is cheaper to repeat than to wait for the disk.
const WORTH_SYNCING: Duration = Duration::from_secs(5);

/// What to do about a run that is already in the folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IfExists {
    /// It is an error.
    Refuse,
    /// Other files there are left alone.
    Replace,
    /// Go on from its checkpoint. Where there is no run, one starts.
    Resume,
}

/// A checkpoint that passes from one epoch of an elastic run to the next in memory.
pub struct HandOver {
    pub(super) checkpoint: Mutex<Option<Vec<u8>>>,
    stored_at: Instant,
}

impl Default for HandOver {
    fn default() -> HandOver {
        HandOver { checkpoint: Mutex::default(), stored_at: Instant::now() }
    }
}

impl HandOver {
    /// Makes it the checkpoint in the run's folder, unless that was last done less than `every` ago.
    /// Epochs may be shorter than the time between checkpoints, which a lost process still needs.
    pub fn store(&mut self, path: &Path, every: Duration) -> Result<(), Error> {
        let checkpoint = self.checkpoint.get_mut().expect(UNPOISONED).as_ref();
        let Some(checkpoint) = checkpoint.filter(|_| self.stored_at.elapsed() >= every) else {
            return Ok(());
        };
        let folder = Folder::lock(path)?;
        // What a checkpoint vouches for reaches the disk first.
        folder.sync_all()?;
        self.stored_at = Instant::now();
        folder.write(CHECKPOINT, checkpoint, Durability::Synced)
    }
}

#[derive(Clone, Copy)]
pub struct FolderOptions<'a> {
    pub path: &'a Path,
    pub if_exists: IfExists,
    pub stop_after: Option<u64>,
    /// Stands in for the checkpoint's file: a run resumes from what is here, if anything is, and
    /// leaves its checkpoint here when it reaches `stop_after`.
    pub hand_over: Option<&'a HandOver>,
    pub copies: Copies<'a>,
    pub report: &'a ShardReport,
    /// For summarising.
    pub threads: usize,
    pub observer: &'a dyn Observer,
}

pub struct FolderStore<'a, S: StoredMethod> {
    manifest: Manifest<S>,
    options: FolderOptions<'a>,
    opened: Option<Opened<S>>,
}

struct Opened<S: StoredMethod> {
    folder: Folder,
    start: Start<S>,
    since: Instant,
    is_int: Vec<bool>,
    files: Vec<Mutex<StreamFile>>,
    /// A copy of the files' rows, where they are few enough to keep for the summary.
    copy: Option<GrowingDraws>,
    has_begun: bool,
    /// `Synced` once the folder has a checkpoint that a power cut must not lose.
    durability: Durability,
    /// The checkpoint with which the run finished.
    last: Option<CheckpointFile<S::State>>,
}

const OPEN: &str = "the store has been opened";
const UNPOISONED: &str = "nothing panics while it holds a file";

impl<'a, S: StoredMethod> FolderStore<'a, S> {
    /// It touches nothing until it is opened.
    pub fn new(manifest: Manifest<S>, options: FolderOptions<'a>) -> Self {
        FolderStore { manifest, options, opened: None }
    }
}

impl<S: StoredMethod> Opened<S> {
    fn lines(&self, rows: &[u64]) -> Vec<u8> {
        let mut text = Vec::with_capacity(20 * rows.len());
        rows.chunks(self.is_int.len()).for_each(|row| S::write_row(row, &self.is_int, &mut text));
        text
    }

    fn files(&mut self) -> impl Iterator<Item = &mut StreamFile> {
        self.files.iter_mut().map(|file| file.get_mut().expect(UNPOISONED))
    }
}

impl<S: StoredMethod> Store<S> for FolderStore<'_, S> {
    type Results = S::Results;
    type Error = Error;

    fn open(&mut self) -> Result<Opening<S::State>, Error> {
        let streams = S::streams(&self.manifest)?;
        let folder = Folder::lock(self.options.path)?;
        let (start, checkpoint) = folder.inspect(&self.manifest, &self.options)?;
        let numbers =
            streams.rows.saturating_mul((streams.preambles.len() * streams.is_int.len()) as u64);
        let is_small =
            checkpoint.is_none() && (1..=MAX_NUMBERS_IN_MEMORY as u64).contains(&numbers);
        let opened = self.opened.insert(Opened {
            folder,
            start,
            since: Instant::now(),
            copy: is_small.then(|| GrowingDraws::new(&streams)),
            is_int: streams.is_int,
            files: Vec::new(),
            has_begun: false,
            durability: if checkpoint.is_some() { Durability::Synced } else { Durability::Cached },
            last: None,
        });
        if opened.start.is_idle() {
            let steps = S::steps_taken(&opened.last.insert(checkpoint.expect("it resumes")).state);
            return Ok(Opening::Idle(*steps.start()));
        }
        let replayed = checkpoint.as_ref().and_then(|checkpoint| S::rows_in(&checkpoint.state));
        let names = self.manifest.settings.stream_files().into_iter();
        for (stream, (name, preamble)) in names.zip(streams.preambles).enumerate() {
            let path = self.options.path.join(name);
            let file = match (&checkpoint, &replayed) {
                (Some(checkpoint), None) => StreamFile::verify(path, checkpoint.files[stream])?,
                (_, rows) => {
                    let lines = opened.lines(rows.as_deref().unwrap_or_default());
                    StreamFile::new(path, [preamble.into_bytes(), lines].concat())
                }
            };
            opened.files.push(file.into());
        }
        Ok(checkpoint.map_or(Opening::Afresh, |CheckpointFile { seconds, state, .. }| {
            Opening::Resume(Checkpoint { seconds, state })
        }))
    }

    fn begin(&mut self) -> Result<(), Error> {
        let FolderOptions { path, copies, report, observer, hand_over, .. } = self.options;
        let opened = self.opened.as_mut().expect(OPEN);
        match &opened.start {
            Start::Afresh(old) => {
                opened.folder.start_afresh(&self.manifest, old, copies, observer)?
            }
            Start::From(how) => opened.folder.go_on(&mut self.manifest, how, copies, observer)?,
        }
        opened.has_begun = true;
        // From here on the folder is ahead of what was handed over.
        hand_over.inspect(|old| *old.checkpoint.lock().expect(UNPOISONED) = None);
        opened.files().try_for_each(StreamFile::prepare)?;
        opened.folder.write_json(SHARD_REPORT, &report.following(path), Durability::Cached)
    }

    fn append(&self, stream: usize, rows: &[u64]) -> Result<(), Error> {
        let opened = self.opened.as_ref().expect(OPEN);
        opened.copy.iter().for_each(|copy| copy.append(stream, rows));
        let lines = opened.lines(rows);
        opened.files[stream].lock().expect(UNPOISONED).append(&lines)
    }

    fn save(&mut self, checkpoint: Checkpoint<S::State>) -> Result<(), Error> {
        let (opened, manifest) = (self.opened.as_mut().expect(OPEN), &self.manifest);
        let steps = *S::steps_taken(&checkpoint.state).start();
        let is_finished = steps >= manifest.settings.total_steps();
        let extents = opened.files().map(|file| file.extent()).collect();
        let checkpoint = CheckpointFile::new(manifest, checkpoint, extents);
        let ends_epoch = !is_finished && self.options.stop_after.is_some_and(|last| steps >= last);
        if let Some(hand_over) = self.options.hand_over.filter(|_| ends_epoch) {
            *hand_over.checkpoint.lock().expect(UNPOISONED) = Some(checkpoint.encode::<S>());
            return Ok(());
        }
        let is_worth_syncing = !is_finished || opened.since.elapsed() >= WORTH_SYNCING;
        if is_worth_syncing && opened.durability == Durability::Cached {
            opened.folder.sync_beginning(manifest)?;
            opened.durability = Durability::Synced;
        }
        // The rows reach the disk before the checkpoint that counts them.
        if opened.durability == Durability::Synced {
            opened.files().try_for_each(|file| file.sync())?;
        }
        opened.folder.write(CHECKPOINT, &checkpoint.encode::<S>(), opened.durability)?;
        S::write_interim(manifest, &checkpoint.state, &opened.folder, opened.durability)?;
        opened.last = is_finished.then_some(checkpoint);
        if is_finished { opened.folder.end_extension() } else { Ok(()) }
    }

    fn finish(&mut self) -> Result<S::Results, Error> {
        let FolderOptions { path, threads, observer, .. } = self.options;
        let opened = self.opened.as_mut().expect(OPEN);
        let draws = opened.copy.as_mut().map_or_else(|| Draws::in_folder(path), GrowingDraws::take);
        let last = opened.last.take().expect("a finished run has a checkpoint");
        let results = S::summarise(&self.manifest, last, draws, threads)?;
        if opened.has_begun {
            // No checkpoint vouches for this, so an extension cuts it off.
            let (ending, durability) = (S::ending(&self.manifest), opened.durability);
            for file in opened.files().filter(|_| !ending.is_empty()) {
                file.append(ending.as_bytes())?;
                if durability == Durability::Synced {
                    file.sync()?;
                }
            }
            S::write_results(&results, &opened.folder, opened.durability, observer)?;
        }
        Ok(results)
    }

    /// A run whose model has failed must not block a corrected one. Any rows stay until then, and a resumed run stays
    /// for good.
    fn abandon(&mut self, reason: String) {
        let opened = self.opened.as_mut().expect(OPEN);
        if !opened.has_begun || matches!(opened.start, Start::From(_)) {
            return;
        }
        self.manifest.failure = Some(reason);
        // The folder's copy of the data may be the only one.
        let is_worth_keeping =
            opened.files().any(|file| file.has_grown()) || self.manifest.data_files.copies > 0;
        // The model's error is the one to report, whatever happens here.
        let _ = match is_worth_keeping {
            true => opened.folder.write_json(MANIFEST, &self.manifest, Durability::Cached),
            false => opened.folder.discard(&self.manifest),
        };
    }
}
