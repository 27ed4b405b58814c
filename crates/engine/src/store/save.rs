//! Writes the folder of a finished run that is in memory, by handing it to a store as a fit would.

use std::path::Path;

use forge_inference::method::{Checkpoint, Store};

use super::{
    CheckpointFile, Copies, DataFiles, ExistingRun, FolderOptions, FolderStore, IfExists, Manifest,
    PosteriorRun, ShardReport, Source, StoredMethod, WalkerRun,
};
use crate::data::DataSource;
use crate::{Error, Job, Observer};

/// About how many numbers go to a file at once.
const BATCH: usize = 1 << 16;

type Append<'a> = dyn Fn(usize, &[u64]) -> Result<(), Error> + 'a;

impl PosteriorRun {
    pub fn save(
        &self,
        path: &Path,
        if_exists: IfExists,
        sources: &[Source],
        data: &DataSource,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        let last = self.last.as_ref().filter(|_| self.summary.finished).ok_or_else(unfinished)?;
        let (is_int, rows) = (StoredMethod::streams(&self.manifest)?.is_int, self.samples()[1]);
        let options = options(
            path,
            if_exists,
            Copies { sources, data: &data.supplied },
            &self.report,
            observer,
        )?;
        replay(&self.manifest, last, data, options, |append| {
            let (mut words, mut count) = (Vec::new(), 0);
            self.each_row(is_int.len(), |row| {
                let bits = |(&value, &is_int): (&f64, &bool)| match is_int {
                    true => (value as i64).cast_unsigned(),
                    false => value.to_bits(),
                };
                words.extend(row.iter().zip(&is_int).map(bits));
                count += 1;
                if words.len() >= BATCH || count % rows == 0 {
                    append((count - 1) / rows, &std::mem::take(&mut words))?;
                }
                Ok(())
            })
        })
    }
}

impl WalkerRun {
    pub fn save(
        &self,
        path: &Path,
        if_exists: IfExists,
        sources: &[Source],
        data: &DataSource,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        if !self.is_finished() {
            return Err(unfinished());
        }
        let rows = self.history.iter().zip(1..).flat_map(|(row, number)| row.words(number));
        let options = options(
            path,
            if_exists,
            Copies { sources, data: &data.supplied },
            &self.report,
            observer,
        )?;
        replay(&self.manifest, &self.last, data, options, |append| append(0, &Vec::from_iter(rows)))
    }
}

fn unfinished() -> Error {
    Error::with_help("only a finished run can be saved", "Copy its folder, or finish it.")
}

fn options<'a>(
    path: &'a Path,
    if_exists: IfExists,
    copies: Copies<'a>,
    report: &'a ShardReport,
    observer: &'a dyn Observer,
) -> Result<FolderOptions<'a>, Error> {
    // The store's own refusal offers to resume.
    if if_exists == IfExists::Refuse && ExistingRun::of(path).is_some_and(|run| !run.has_failed) {
        let message = format!("{} already holds a run", path.display());
        return Err(Error::with_help(message, "Pass ⟨force⟩ to replace it, or choose another."));
    }
    let (stop_after, hand_over, threads) = (None, None, Job::ALONE.cores());
    Ok(FolderOptions { path, if_exists, stop_after, hand_over, copies, report, threads, observer })
}

fn replay<S: StoredMethod<State: Clone>>(
    manifest: &Manifest<S>,
    last: &CheckpointFile<S::State>,
    data: &DataSource,
    options: FolderOptions,
    append_all: impl FnOnce(&Append) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut manifest = manifest.clone();
    let DataFiles { drop_missing, stated_labels, .. } = manifest.data_files;
    manifest.data_files = DataFiles { drop_missing, stated_labels, ..DataFiles::of(data) };
    let mut store = FolderStore::new(manifest, options);
    store.open()?;
    store.begin()?;
    append_all(&|stream, rows| store.append(stream, rows))?;
    store.save(Checkpoint { seconds: last.seconds, state: last.state.clone() })?;
    store.finish().map(drop)
}
