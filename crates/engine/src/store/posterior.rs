//! How draws from a posterior are stored: Stan's CSV files, a Zarr store and a summary.

use std::path::Path;

use forge_inference::columns::{self, Column};
use forge_inference::density::Variable;
use forge_inference::nuts::{NutsSettings, NutsState, SAMPLER_COLUMNS, column};
use forge_inference::statistics::Summary;

use super::folder::{SUMMARY, ZARR, chain_file};
use super::summarise::summarise;
use super::{CheckpointFile, Draws, Durability, Folder, Manifest, StoredMethod, Streams, zarr};
use crate::bind::require_memory;
use crate::{Error, Observer};

/// The draws that a run has, and what is known of them.
#[derive(Debug)]
pub struct PosteriorRun {
    pub manifest: Manifest,
    /// It also says which draws are used: equally many from each chain that has any.
    pub summary: Summary,
    pub draws: Draws,
}

/// Each holds the draws that a summary rests on, chain after chain.
pub struct Traces {
    pub elements: Vec<Vec<f64>>,
    pub divergent: Vec<bool>,
}

/// Each with its values by chain, draw and row-major element.
pub struct DrawArrays {
    /// Those that were kept.
    pub variables: Vec<(Variable, Vec<f64>)>,
    /// The sampler's own columns.
    pub statistics: Vec<(Variable, Vec<f64>)>,
}

impl PosteriorRun {
    /// Summarises the draws that a folder holds so far. The run may be unfinished, or still going.
    pub fn open(folder: &Path, threads: usize) -> Result<PosteriorRun, Error> {
        let manifest = Manifest::read(folder)?.ok_or_else(|| Error::not_a_run(folder))?;
        let (checkpoint, draws) =
            (CheckpointFile::read(folder, &manifest)?, Draws::in_folder(folder));
        let summary = summarise(&manifest, checkpoint.as_ref(), &draws, threads)?;
        Ok(PosteriorRun { manifest, summary, draws })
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
    fn each_row(&self, width: usize, mut take: impl FnMut(&[f64])) -> Result<(), Error> {
        let (header, rows) = (header(&self.manifest.columns()?), self.summary.draws_per_chain);
        self.summary.chains.iter().try_for_each(|chain| {
            self.draws.each_row(chain.chain - 1, &header, 0..width, rows, |row| {
                take(row);
                Ok(())
            })
        })
    }

    /// The run keeps a copy too, so that it no longer depends on what becomes of its folder.
    pub fn arrays(&mut self) -> Result<DrawArrays, Error> {
        let (columns, own) = (self.manifest.columns()?, SAMPLER_COLUMNS.len());
        let rows = self.summary.chains.len() * self.summary.draws_per_chain;
        let bytes = 2 * size_of::<f64>() * rows * (own + columns.len());
        require_memory(bytes as u64, "holding the draws", "take fewer ⟨draws⟩")
            .map_err(|error| Error::diagnosed(&[error], &Default::default()))?;
        self.draws.load(&self.summary, &header(&columns), own + columns.len())?;
        // A variable's columns come with its first index fastest, and its slots with the last.
        let mut places = Vec::from_iter(0..own + columns.len());
        places[own..].sort_by_key(|place| columns[place - own].slot);
        let statistics = SAMPLER_COLUMNS.map(|(name, is_int)| Variable {
            name: name.into(),
            is_parameter: false,
            is_int,
            axes: Vec::new(),
        });
        let kept = self.manifest.variables.iter().filter(|one| self.manifest.settings.keeps(one));
        let empty = |one: &Variable| (one.clone(), Vec::with_capacity(rows * one.elements()));
        let mut arrays = Vec::from_iter(statistics.iter().chain(kept).map(empty));
        self.each_row(places.len(), |row| {
            let mut values = places.iter().map(|&place| row[place]);
            arrays
                .iter_mut()
                .for_each(|(one, array)| array.extend(values.by_ref().take(one.elements())));
        })?;
        Ok(DrawArrays { variables: arrays.split_off(own), statistics: arrays })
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
                 # save_warmup = 0\n# thin = {thin}\n{header}\n",
                tuning.seed, tuning.warmup,
            )
        };
        let is_int = SAMPLER_COLUMNS.into_iter().map(|(_, is_int)| is_int);
        Ok(Streams {
            preambles: (1..=*chains).map(preamble).collect(),
            is_int: is_int.chain(columns.iter().map(|column| column.variable.is_int)).collect(),
            rows: manifest.settings.rows(),
        })
    }

    fn summarise(
        manifest: &Manifest,
        checkpoint: &CheckpointFile<NutsState>,
        draws: Draws,
        threads: usize,
    ) -> Result<PosteriorRun, Error> {
        let summary = summarise(manifest, Some(checkpoint), &draws, threads)?;
        Ok(PosteriorRun { manifest: manifest.clone(), summary, draws })
    }

    fn write_results(
        run: &PosteriorRun,
        folder: &Folder,
        durability: Durability,
        observer: &dyn Observer,
    ) -> Result<(), Error> {
        zarr::write(folder, &run.manifest, &run.draws, durability, observer)?;
        folder.write_json(SUMMARY, &run.summary, durability)
    }
}
