//! What an earlier version of the language made of a model, at the points where its chains stand.
//! Computing the same again shows whether the model still means what it did.

use std::path::Path;

use forge_inference::density::Density;
use forge_inference::method::Settings;
use forge_inference::nuts::{ChainState, SAMPLER_COLUMNS};
use serde::{Deserialize, Serialize};

use super::posterior::header;
use super::{CheckpointFile, Draws, Manifest};
use crate::Error;

/// More chains than this would add little.
const MOST_CHAINS: usize = 16;

#[derive(Serialize, Deserialize)]
pub struct LastDraws(Vec<LastDraw>);

#[derive(Serialize, Deserialize)]
struct LastDraw {
    position: Vec<f64>,
    log_density: f64,
    key: u64,
    /// Each finite output in the chain's file, by its slot. Empty if this draw was not written.
    outputs: Vec<(usize, f64)>,
}

/// A number as it was stored, and as it is now.
#[derive(Clone, Copy, Debug)]
pub struct Recomputed {
    pub then: f64,
    pub now: f64,
}

impl LastDraws {
    /// Nothing if the run is of today's language, or has no checkpoint that can be read.
    pub fn of(folder: &Path, manifest: &Manifest) -> Option<Self> {
        Self::read(folder, manifest, |_| true)
    }

    /// Like `of`, if resuming the run in `folder` as the `new` one would add draws to it.
    pub fn to_extend(folder: &Path, new: &Manifest) -> Option<Self> {
        let recorded = Manifest::read(folder).ok()??;
        if recorded.failure.is_some() || new.difference_from(&recorded).is_some() {
            return None;
        }
        Self::read(folder, &recorded, |state| state.iteration() < new.settings.total_steps())
    }

    fn read(
        folder: &Path,
        manifest: &Manifest,
        is_wanted: impl Fn(&ChainState) -> bool,
    ) -> Option<Self> {
        if !manifest.is_of_earlier_language() {
            return None;
        }
        let chains = CheckpointFile::read(folder, manifest).ok()??.state.chains;
        if !chains.iter().any(|chain| is_wanted(&chain.state)) {
            return None;
        }
        let states = chains.iter().map(|chain| &chain.state).enumerate();
        let draws = states.filter(|(_, state)| state.has_started()).take(MOST_CHAINS);
        let draws = draws.map(|(chain, state)| LastDraw {
            position: state.position().to_vec(),
            log_density: state.log_density(),
            key: state.output_key(),
            // Whatever reads the file next reports any damage.
            outputs: written_outputs(folder, manifest, chain, state).unwrap_or_default(),
        });
        Some(Self(draws.collect()))
    }

    /// For each chain. Where `density` fails, the new value is NaN.
    pub fn log_densities(&self, density: &dyn Density) -> Vec<Recomputed> {
        let (mut evaluator, mut gradient) = (density.evaluator(), vec![0.0; density.dimension()]);
        let recompute = |draw: &LastDraw| {
            let fits = draw.position.len() == gradient.len();
            let now = fits.then(|| evaluator.gradient(&draw.position, &mut gradient).ok());
            Recomputed { then: draw.log_density, now: now.flatten().unwrap_or(f64::NAN) }
        };
        self.0.iter().map(recompute).collect()
    }

    /// False where thinning left out the chains' last draws, or they are still warming up.
    pub fn has_outputs(&self) -> bool {
        self.0.iter().any(|draw| !draw.outputs.is_empty())
    }

    /// Each element of an output that was written, with the output's name. `density` has the run's
    /// variables.
    pub fn outputs<'t>(&self, density: &'t dyn Density) -> Vec<(&'t str, Recomputed)> {
        let variables = density.variables().iter();
        let slots =
            variables.flat_map(|variable| std::iter::repeat_n(variable, variable.elements()));
        let slots: Vec<_> = slots.collect();
        let (mut evaluator, mut row, mut all) =
            (density.evaluator(), vec![0; slots.len()], Vec::new());
        for draw in self.0.iter().filter(|draw| !draw.outputs.is_empty()) {
            let is_recorded = evaluator.record(&draw.position, draw.key, &mut row).is_ok();
            all.extend(draw.outputs.iter().map(|&(slot, then)| {
                let now = match row[slot] {
                    _ if !is_recorded => f64::NAN,
                    bits if slots[slot].is_int => bits as i64 as f64,
                    bits => f64::from_bits(bits),
                };
                (slots[slot].name.as_str(), Recomputed { then, now })
            }));
        }
        all
    }
}

fn written_outputs(
    folder: &Path,
    manifest: &Manifest,
    chain: usize,
    state: &ChainState,
) -> Result<Vec<(usize, f64)>, Error> {
    let (settings, columns) = (&manifest.settings, manifest.columns()?);
    let first = columns.partition_point(|column| column.variable.is_parameter);
    let draw = state.iteration().checked_sub(settings.tuning.warmup + 1);
    let Some(draw) =
        draw.filter(|draw| draw.is_multiple_of(settings.thin) && first < columns.len())
    else {
        return Ok(Vec::new());
    };
    let wanted = SAMPLER_COLUMNS.len() + first..SAMPLER_COLUMNS.len() + columns.len();
    let (rows, mut seen, mut last) = ((draw / settings.thin) as usize + 1, 0, Vec::new());
    Draws::in_folder(folder).each_row(chain, &header(&columns), wanted, rows, |row| {
        seen += 1;
        if seen == rows {
            last.extend(columns[first..].iter().map(|column| column.slot).zip(row.iter().copied()));
        }
        Ok(())
    })?;
    last.retain(|(_, value)| value.is_finite());
    Ok(last)
}
