//! A run that writes nothing.

use forge_inference::density::Density;
use forge_inference::nuts::ChainState;
use forge_inference::statistics::{Summary, Totals};

use super::chain_file::ChainFile;
use super::columns::{self, SAMPLER_COLUMNS};
use super::draws::{Block, Draws};
use super::job::{Device, Job, Plan};
use super::summarise::{Subject, summarise};
use super::{Error, Recipe, Settings, schedule};

/// Gives what `sample` would: each variable's draws, by chain, draw and row-major element, and their
/// summary. A variable that is not kept has none.
pub fn sample_in_memory(
    target: &dyn Density,
    settings: &Settings,
    threads: usize,
) -> Result<(Vec<Vec<f64>>, Summary), Error> {
    if let Some(fault) = settings.fault() {
        return Err(Error::Settings(fault));
    }
    let (dimension, variables) = (target.dimension(), target.variables());
    let columns = columns::columns(variables, &settings.keep)?;
    let plan = Plan { target, settings, columns, goal: settings.iterations() };
    let mut devices = Device::several(&plan, threads);
    let mut jobs = Vec::new();
    for index in 0..settings.chains {
        let state = ChainState::new(settings.tuning, index, dimension);
        let mut job = Job::new(index, state, Totals::default(), ChainFile::nowhere());
        job.start(&plan, &mut devices[0], || false)?;
        job.keep_draws(&plan);
        jobs.push(job);
    }
    schedule::run(&mut jobs, &plan, &mut devices, |_| false)?;

    let saved: Vec<_> = jobs.iter().map(Job::save).collect();
    let blocks: Vec<Block> = jobs.iter_mut().flat_map(|job| job.kept.take()).collect();
    // The columns come in the variables' order, but each variable's with its first index fastest.
    let mut rest = (0..plan.columns.len()).peekable();
    let draws = variables.iter().map(|variable| {
        let is_own = |&place: &usize| std::ptr::eq(plan.columns[place].variable, variable);
        let mut places = Vec::from_iter(std::iter::from_fn(|| rest.next_if(is_own)));
        places.sort_by_key(|&place| plan.columns[place].slot);
        let rows = blocks.iter().flat_map(|block| block.values().chunks(plan.width()));
        rows.flat_map(|row| places.iter().map(|place| row[SAMPLER_COLUMNS.len() + place])).collect()
    });
    let draws = draws.collect();
    let unkept = jobs.iter().map(|job| &job.unkept).collect();
    let subject = Subject { settings, dimension, variables, saved: &saved, unkept, seconds: 0.0 };
    Ok((draws, summarise(subject, Draws::Memory(blocks), threads)?))
}
