//! Some columns of a run, whole, for plotting.

use std::path::Path;

use forge_inference::statistics::Summary;

use super::columns::{self, DIVERGENT, SAMPLER_COLUMNS};
use super::draws::read_rows;
use super::folder::chain_file;
use super::{Error, Manifest};

/// Each holds the draws that a summary rests on, chain after chain.
pub struct Traces {
    pub elements: Vec<Vec<f64>>,
    pub divergent: Vec<bool>,
}

impl Traces {
    /// `wanted` are places in `summary.variables`.
    pub fn read(
        folder: &Path,
        manifest: &Manifest,
        summary: &Summary,
        wanted: &[usize],
    ) -> Result<Traces, Error> {
        let header =
            columns::header(&columns::columns(&manifest.variables, &manifest.settings.keep)?);
        let width = SAMPLER_COLUMNS.len() + wanted.iter().max().map_or(0, |last| last + 1);
        let elements = vec![Vec::new(); wanted.len()];
        let mut traces = Traces { elements, divergent: Vec::new() };
        for chain in &summary.chains {
            let file = folder.join(chain_file(chain.chain - 1));
            read_rows(&file, &header, 0..width, summary.draws_per_chain, |row| {
                for (draws, place) in traces.elements.iter_mut().zip(wanted) {
                    draws.push(row[SAMPLER_COLUMNS.len() + place]);
                }
                traces.divergent.push(row[DIVERGENT] != 0.0);
                Ok::<_, Error>(())
            })?;
        }
        let is_whole = traces.divergent.len() == summary.chains.len() * summary.draws_per_chain;
        if is_whole { Ok(traces) } else { Err(Error::Locked(folder.into())) }
    }
}
