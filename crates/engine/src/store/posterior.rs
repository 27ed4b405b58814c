//! How draws from a posterior are stored: Stan's CSV files, a Zarr store and a summary.

use std::path::Path;

use forge_inference::columns::{self, Column};
use forge_inference::nuts::{NutsSettings, NutsState, SAMPLER_COLUMNS, column};
use forge_inference::statistics::Summary;

use super::folder::{SUMMARY, ZARR, chain_file};
use super::summarise::summarise;
use super::{
    CheckpointFile, Draws, Durability, Folder, Manifest, ShardReport, StoredMethod, Streams, zarr,
};
use crate::bind::require_memory;
use crate::{Error, Observer};

/// The draws that a run has, and what is known of them.
#[derive(Debug)]
pub struct PosteriorRun {
    pub manifest: Manifest,
    /// It also says which draws are used: equally many from each chain that has any.
    pub summary: Summary,
    pub draws: Draws,
    pub report: ShardReport,
    pub(super) last: Option<CheckpointFile<NutsState>>,
}

/// Each holds the draws that a summary rests on, chain after chain.
pub struct Traces {
    pub elements: Vec<Vec<f64>>,
    pub divergent: Vec<bool>,
}

impl PosteriorRun {
    /// Summarises the draws that a folder holds so far. The run may be unfinished, or still going.
    pub fn open(folder: &Path, threads: usize) -> Result<PosteriorRun, Error> {
        let manifest = Manifest::read(folder)?.ok_or_else(|| Error::not_a_run(folder))?;
        let (checkpoint, draws) =
            (CheckpointFile::read(folder, &manifest)?, Draws::in_folder(folder));
        let summary = summarise(&manifest, checkpoint.as_ref(), &draws, threads)?;
        let report = ShardReport::read(folder).unwrap_or_default();
        Ok(PosteriorRun { manifest, summary, draws, report, last: checkpoint })
    }

    /// Hands over the parameters of the first `count` draws of a chain, which counts from 0. They lie
    /// end to end, each in row-major order; any that the run did not keep is NaN.
    pub fn each_draw(
        &self,
        chain: usize,
        count: usize,
        mut take: impl FnMut(&[f64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut columns = self.manifest.columns()?;
        let header = header(&columns);
        columns.retain(|column| column.variable.is_parameter);
        let parameters = self.manifest.variables.iter().filter(|variable| variable.is_parameter);
        let mut position = vec![f64::NAN; parameters.map(|variable| variable.elements()).sum()];
        let wanted = SAMPLER_COLUMNS.len()..SAMPLER_COLUMNS.len() + columns.len();
        self.draws.each_row(chain, &header, wanted, count, |row| {
            columns.iter().zip(row).for_each(|(column, &value)| position[column.slot] = value);
            take(&position)
        })
    }

    /// Hands over the first `width` columns of each draw that the summary rests on, chain after chain.
    pub(super) fn each_row(
        &self,
        width: usize,
        mut take: impl FnMut(&[f64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (header, rows) = (header(&self.manifest.columns()?), self.summary.draws_per_chain);
        self.summary.chains.iter().try_for_each(|chain| {
            self.draws.each_row(chain.chain - 1, &header, 0..width, rows, &mut take)
        })
    }

    /// Reads the draws into memory, so that the run no longer depends on what becomes of its folder.
    pub fn hold(&mut self) -> Result<(), Error> {
        let Draws::Files { .. } = self.draws else { return Ok(()) };
        let (columns, [chains, rows]) = (self.manifest.columns()?, self.samples());
        let width = SAMPLER_COLUMNS.len() + columns.len();
        let bytes = size_of::<f64>() * chains * rows * width;
        require_memory(bytes as u64, "holding the draws", "take fewer ⟨draws⟩")
            .map_err(|error| Error::diagnosed(&[error], &Default::default()))?;
        self.draws.load(&self.summary, &header(&columns), width)
    }

    /// Some columns, whole, for plotting. `wanted` are places in `summary.variables`.
    pub fn traces(&self, wanted: &[usize]) -> Result<Traces, Error> {
        let width = SAMPLER_COLUMNS.len() + wanted.iter().max().map_or(0, |last| last + 1);
        let mut traces = Traces { elements: vec![Vec::new(); wanted.len()], divergent: Vec::new() };
        self.each_row(width, |row| {
            for (draws, place) in traces.elements.iter_mut().zip(wanted) {
                draws.push(row[SAMPLER_COLUMNS.len() + place]);
            }
            traces.divergent.push(row[column::DIVERGENT] != 0.0);
            Ok(())
        })?;
        Ok(traces)
    }
}

impl Manifest {
    /// The columns of a chain after the sampler's own.
    pub fn columns(&self) -> Result<Vec<Column<'_>>, Error> {
        let (variables, keep) = (&self.variables, &self.settings.keep);
        let known = Vec::from_iter(variables.iter().map(|variable| &variable.name[..]));
        match keep.iter().find(|name| !known.contains(&&name[..])) {
            Some(name) => Err(Error::with_help(
                format!(
                    "⟨keep⟩ names `{name}`, which is not a parameter or an output of the model"
                ),
                format!("The model has: {}.", known.join(", ")),
            )),
            None => Ok(columns::of(variables, keep)),
        }
    }
}

/// The first line of a chain file after its comments, without the line's end.
pub(super) fn header(columns: &[Column]) -> String {
    let own = SAMPLER_COLUMNS.into_iter().map(|(name, _)| name.to_owned());
    own.chain(columns.iter().map(Column::heading)).collect::<Vec<_>>().join(",")
}

impl StoredMethod for NutsSettings {
    const FORMAT: &str = "forge run";
    const SIGNATURE: &[u8] = b"forge checkpoint";
    const RESULTS: &[&str] = &[SUMMARY, ZARR];
    type Results = PosteriorRun;

    fn stream_files(&self) -> Vec<String> {
        (0..self.chains).map(chain_file).collect()
    }

    fn streams(manifest: &Manifest) -> Result<Streams, Error> {
        let (columns, NutsSettings { chains, thin, tuning, .. }) =
            (manifest.columns()?, &manifest.settings);
        let (header, version) = (header(&columns), &manifest.platforms[0].forge_version);
        let preamble = |id| {
            format!(
                "# forge_version = {version}\n# id = {id}\n# seed = {}\n# num_warmup = {}\n\
                 # save_warmup = 0\n# thin = {thin}\n# method = sample\n# model = model\n\
                 # max_depth = {}\n{header}\n",
                tuning.seed, tuning.warmup, tuning.max_depth,
            )
        };
        let is_int = SAMPLER_COLUMNS.into_iter().map(|(_, is_int)| is_int);
        Ok(Streams {
            preambles: (1..=*chains).map(preamble).collect(),
            is_int: is_int.chain(columns.iter().map(|column| column.variable.is_int)).collect(),
            rows: manifest.settings.rows(),
        })
    }

    /// Stan's readers want the number of draws, which an extension changes. rstan passes over the
    /// last comment, and warns unless one has those words.
    fn ending(manifest: &Manifest) -> String {
        format!("# num_samples = {}\n# Elapsed Time: see summary.json\n", manifest.settings.draws)
    }

    fn summarise(
        manifest: &Manifest,
        checkpoint: CheckpointFile<NutsState>,
        draws: Draws,
        threads: usize,
    ) -> Result<PosteriorRun, Error> {
        let summary = summarise(manifest, Some(&checkpoint), &draws, threads)?;
        let (report, last) = (ShardReport::default(), Some(checkpoint));
        Ok(PosteriorRun { manifest: manifest.clone(), summary, draws, report, last })
    }

    fn write_results(
        run: &PosteriorRun,
        folder: &Folder,
        durability: Durability,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        zarr::write(folder, run, durability, observer)?;
        folder.write_json(SUMMARY, &run.summary, durability)
    }
}
