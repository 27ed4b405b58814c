//! Summarising a run in bounded memory.

use std::ops::Range;
use std::path::Path;
use std::thread;

use forge_front::deep_stack;
use forge_inference::columns;
use forge_inference::nuts::column::{DEPTH, DIVERGENT, ENERGY, LOG_DENSITY, STEP_SIZE};
use forge_inference::nuts::{NutsState, SAMPLER_COLUMNS, SavedChain, warnings};
use forge_inference::statistics::{
    BatchEstimator, BatchMeans, ChainSummary, Estimates, Estimator, MAX_R_HAT, MIN_ESS_PER_CHAIN,
    Summary, Totals, VariableSummary, energy_bfmi, is_constant,
};
use itertools::Itertools;

use super::draws::{DrawBlock, Draws};
use super::folder::chain_file;
use super::posterior::header;
use super::stream_file::Extent;
use super::{CheckpointFile, Manifest};
use crate::Error;

/// An unfinished run may have no checkpoint, or draws beyond it.
pub(super) fn summarise(
    manifest: &Manifest,
    checkpoint: Option<&CheckpointFile<NutsState>>,
    draws: &Draws,
    threads: usize,
) -> Result<Summary, Error> {
    let (settings, columns) = (&manifest.settings, manifest.columns()?);
    let saved = checkpoint.map_or(&[][..], |checkpoint| &checkpoint.state.chains);
    let variables = SAMPLER_COLUMNS.len()..SAMPLER_COLUMNS.len() + columns.len();
    // The blocks have the sampler's columns, and the variables too unless those are left in files.
    let read;
    let (blocks, files) = match *draws {
        Draws::Memory(ref blocks) => (blocks, None),
        Draws::Files { ref folder, max_numbers } => {
            let files = Files { folder, header: header(&columns), max_numbers, threads };
            let (chains, rows) = (settings.chains, settings.rows() as usize);
            let all_fit = rows.saturating_mul(chains * variables.end) <= max_numbers;
            let width = if all_fit { variables.end } else { variables.start };
            let extents = checkpoint.map_or(&[][..], |checkpoint| &checkpoint.files);
            read = files.read(&Vec::from_iter(0..chains), extents, 0..width, rows)?;
            (&read, (!all_fit).then_some(files))
        }
    };
    let cut = &Cut::of(blocks);
    let scalars = match files {
        Some(files) => files.estimate(cut, variables)?,
        None => {
            let chains: Vec<_> = cut.chains.iter().map(|&chain| &blocks[chain]).collect();
            estimate(&chains, cut, variables, threads)?
        }
    };

    let chain_summary = |(place, &index): (usize, &usize)| {
        let column = |column| blocks[index].column(column).collect::<Vec<_>>();
        let mut parameters =
            columns.iter().zip(&scalars).filter(|(column, _)| column.variable.is_parameter);
        let still = is_constant(&column(LOG_DENSITY))
            && parameters.all(|(_, scalar)| scalar.still_in.contains(&place))
            && saved.get(index).is_none_or(|chain| chain.unkept.is_still());
        ChainSummary {
            chain: index + 1,
            step_size: column(STEP_SIZE)[0],
            e_bfmi: energy_bfmi(&column(ENERGY)),
            stuck: manifest.dimension > 0 && cut.rows >= 4 && still,
        }
    };
    let variable_summary = |(column, scalar): (&columns::Column, &Scalar)| VariableSummary {
        name: column.name(),
        is_parameter: column.variable.is_parameter,
        estimates: scalar.estimates,
        divergence_score: scalar.divergence_score,
    };
    // The checkpoint also counts thinned-out iterations, and the file may be ahead of the checkpoint.
    let totals = blocks.iter().enumerate().map(|(index, block)| {
        let counted = saved.get(index).map_or_else(Totals::default, |chain| chain.totals);
        counted.combine(count(block, settings.tuning.max_depth), u64::max)
    });
    let finished = blocks.iter().all(|block| block.rows() as u64 == settings.rows());
    let is_unrecorded = finished && saved.iter().all(|chain| chain.unkept.count() == 0);
    let unchecked = settings.unkept(&manifest.variables).filter(|_| is_unrecorded);
    let mut summary = Summary {
        variables: columns.iter().zip(&scalars).map(variable_summary).collect(),
        unkept: doubtful_unkept(manifest, saved, cut, threads)?,
        unchecked: unchecked.map(|(variable, _)| variable.name.clone()).collect(),
        totals: totals
            .fold(Totals::default(), |sum, totals| sum.combine(totals, u64::saturating_add)),
        gradients: saved.iter().map(|chain| chain.state.gradients()).sum(),
        sampling_seconds: checkpoint.map_or(0.0, |checkpoint| checkpoint.seconds),
        finished,
        draws_per_chain: cut.rows,
        chains: cut.chains.iter().enumerate().map(chain_summary).collect(),
        warnings: Vec::new(),
    };
    let findings = Vec::from_iter(saved.iter().map(|chain| &chain.findings));
    summary.warnings = warnings(&summary, &settings.tuning, &findings, &manifest.lines);
    let by_variable = summary.unkept.chunk_by(|a, b| a.variable() == b.variable());
    let worst = by_variable.flat_map(|elements| {
        let places = worst_places(elements.iter().map(|element| &element.estimates));
        places.into_iter().map(|place| elements[place].clone())
    });
    summary.unkept = worst.collect();
    Ok(summary)
}

/// Of the parameters that were not kept, each element that needs a warning or is its variable's worst.
fn doubtful_unkept(
    manifest: &Manifest,
    saved: &[SavedChain],
    cut: &Cut,
    threads: usize,
) -> Result<Vec<VariableSummary>, Error> {
    let chains = cut.chains.iter().filter_map(|&chain| Some(&saved.get(chain)?.unkept));
    let chains: Vec<&BatchMeans> = chains.collect();
    let needed = MIN_ESS_PER_CHAIN * cut.chains.len() as f64;
    let (mut doubtful, mut first) = (Vec::new(), 0);
    for (variable, slots) in manifest.settings.unkept(&manifest.variables) {
        let all = in_parallel(first..first + slots.len(), threads, |share| {
            let mut estimator = BatchEstimator::new(&chains);
            share.map_while(|scalar| Some(estimator.as_mut()?.estimate(scalar))).collect()
        })?;
        first += slots.len();
        let worst = worst_places(all.iter());
        for (slot, &estimates) in all.iter().enumerate() {
            let is_poor = estimates.r_hat > MAX_R_HAT || estimates.least_ess() < needed;
            if is_poor || !estimates.mean.is_finite() || worst.contains(&slot) {
                let name = columns::Column::at(variable, slot).name();
                doubtful.push(VariableSummary {
                    name,
                    is_parameter: true,
                    estimates,
                    divergence_score: 0.0,
                });
            }
        }
    }
    Ok(doubtful)
}

/// Where the highest R-hat is, and the lowest effective size if that is elsewhere.
fn worst_places<'a>(all: impl Iterator<Item = &'a Estimates> + Clone) -> Vec<usize> {
    let scores: [fn(&Estimates) -> f64; 2] = [|one| -one.r_hat, Estimates::least_ess];
    let lowest = scores.into_iter().filter_map(|score| {
        let scored = all.clone().map(score).enumerate().filter(|(_, score)| !score.is_nan());
        scored.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(place, _)| place)
    });
    let mut places: Vec<usize> = lowest.collect();
    places.dedup();
    places
}

fn count(block: &DrawBlock, max_depth: u32) -> Totals {
    let matching =
        |column, value| block.column(column).filter(|&found| found == value).count() as u64;
    Totals {
        transitions: block.rows() as u64,
        divergences: matching(DIVERGENT, 1.0),
        max_depth_hits: matching(DEPTH, max_depth.into()),
        failed_solves: 0,
    }
}

/// The draws that are summarised: equally many from each chain that has any.
struct Cut {
    chains: Vec<usize>,
    rows: usize,
    /// Places among those draws, chain after chain.
    divergent: Vec<usize>,
}

impl Cut {
    fn of(blocks: &[DrawBlock]) -> Cut {
        let chains: Vec<_> = (0..blocks.len()).filter(|&index| blocks[index].rows() > 0).collect();
        let rows = chains.iter().map(|&index| blocks[index].rows()).min().unwrap_or(0);
        let flags = chains.iter().flat_map(|&index| blocks[index].column(DIVERGENT).take(rows));
        let divergent = flags.positions(|flag| flag == 1.0).collect();
        Cut { chains, rows, divergent }
    }
}

struct Scalar {
    estimates: Estimates,
    divergence_score: f64,
    /// The chains, by their place in the cut, in which it never changes.
    still_in: Vec<usize>,
}

struct Files<'a> {
    folder: &'a Path,
    header: String,
    max_numbers: usize,
    threads: usize,
}

impl Files<'_> {
    /// Also checks the file of each chain that has one of the `extents`.
    fn read(
        &self,
        chains: &[usize],
        extents: &[Extent],
        columns: Range<usize>,
        max_rows: usize,
    ) -> Result<Vec<DrawBlock>, Error> {
        let read = |place: usize| {
            let path = self.folder.join(chain_file(chains[place]));
            DrawBlock::read(
                &path,
                extents.get(chains[place]).copied(),
                &self.header,
                columns.clone(),
                max_rows,
            )
        };
        in_parallel(0..chains.len(), self.threads, |share| share.map(read).collect())?
            .into_iter()
            .collect()
    }

    /// Goes through the files once for each batch of columns that fits in `max_numbers`.
    fn estimate(&self, cut: &Cut, columns: Range<usize>) -> Result<Vec<Scalar>, Error> {
        let batch = (self.max_numbers / (cut.chains.len() * cut.rows).max(1)).max(1);
        let mut scalars = Vec::new();
        for first in columns.clone().step_by(batch) {
            let width = batch.min(columns.end - first);
            let blocks = self.read(&cut.chains, &[], first..first + width, cut.rows)?;
            if blocks.iter().any(|block| block.rows() < cut.rows) {
                return Err(Error::locked(self.folder));
            }
            scalars.extend(estimate(
                &blocks.iter().collect::<Vec<_>>(),
                cut,
                0..width,
                self.threads,
            )?);
        }
        Ok(scalars)
    }
}

fn estimate(
    chains: &[&DrawBlock],
    &Cut { rows, ref divergent, .. }: &Cut,
    columns: Range<usize>,
    threads: usize,
) -> Result<Vec<Scalar>, Error> {
    in_parallel(columns, threads, |share| {
        let (mut estimator, mut draws) = (Estimator::new(chains.len(), rows), Vec::new());
        let scalar = |column| {
            draws.clear();
            chains.iter().for_each(|chain| draws.extend(chain.column(column).take(rows)));
            let still_in = (0..chains.len())
                .filter(|place| is_constant(&draws[place * rows..][..rows]))
                .collect();
            let estimates = estimator.estimate(&draws);
            let divergence_score = estimates.score(divergent.iter().map(|&at| draws[at]));
            Scalar { estimates, divergence_score, still_in }
        };
        share.map(scalar).collect()
    })
}

/// Gives each thread one share of the range, and joins the results in order.
fn in_parallel<T: Send>(
    range: Range<usize>,
    threads: usize,
    work: impl Fn(Range<usize>) -> Vec<T> + Sync,
) -> Result<Vec<T>, Error> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let size = range.len().div_ceil(threads.clamp(1, cores)).max(1);
    let shares = range.clone().step_by(size).map(|start| start..range.end.min(start + size));
    Ok(deep_stack::in_parallel(shares, work)?.into_iter().flatten().collect())
}
