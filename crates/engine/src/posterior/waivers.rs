//! Fits the fast path to the data, by waiving each assumption that the data goes against. What is
//! waived depends on the model and the data alone.

use forge_compiler::compile::{Compiled, Specialised, Waivers};
use forge_compiler::ir::Origin;
use forge_compiler::lengths::Lengths;
use forge_compiler::lower::Space;
use forge_front::diagnostic::Diagnostic;
use forge_inference::density::Fault;
use forge_runtime::execute::ThreadPool;
use forge_runtime::random::Stream;

use super::regrouping::{RegroupingReport, load_fast_path};
use crate::bind::BoundModel;
use crate::bind::invocation::Invocation;
use crate::diagnose;
use crate::environment::{Environment, LoadedModule};

/// With more coordinates no position is tried, since memory for one has not been asked for yet.
const MOST_TRIED: usize = 1 << 22;
/// Nor with a gradient of more nanoseconds, by estimate, since nothing can interrupt it.
const LONGEST_TRIED: f64 = 1e9;

pub struct FastPath<'a> {
    pub loaded: LoadedModule<'a>,
    pub rows: RegroupingReport,
    pub waivers: Waivers,
    /// Where the data itself fails a guard. Padding may fail others.
    pub unusual: Vec<Origin>,
}

pub fn load<'a>(bound: &BoundModel<'a>) -> Result<FastPath<'a>, Diagnostic> {
    let mut waivers = Waivers::default();
    loop {
        let (loaded, rows) = load_fast_path(bound.compiled, bound.env, &waivers)?;
        if loaded.guard_failures().next().is_some() {
            drop(loaded);
            let mut waive =
                || waive_failed_guards(bound.compiled, bound.env, rows.lengths, &mut waivers);
            if !waive()? {
                return Err(diagnose::bug("forge has a bug: the guards fail only together"));
            }
            // An arm that is no longer assumed away may have assumptions of its own.
            while waive()? {}
        } else if !waivers.strong_zeros
            && has_undefined_gradient(bound, &loaded).map_err(diagnose::failed_load)?
        {
            waivers.strong_zeros = true;
        } else {
            let unusual = if waivers.sites.is_empty() { Vec::new() } else { unusual(bound)? };
            return Ok(FastPath { loaded, rows, waivers, unusual });
        }
    }
}

/// The guards that fail with the lengths as written.
fn unusual(bound: &BoundModel) -> Result<Vec<Origin>, Diagnostic> {
    let which = Specialised::Guards(Lengths::AsWritten);
    let module = bound.compiled.specialised(bound.env.model, which, &Waivers::default());
    let module = module.map_err(diagnose::bug)?;
    let loaded = LoadedModule::new(module, bound.env).map_err(diagnose::failed_load)?;
    let sites = loaded.guard_failures().flat_map(|guard| &module.guard_sites[guard]);
    Ok(sites.map(|&site| module.graph.origin(site)).collect())
}

/// Tells whether any failed.
pub fn waive_failed_guards(
    compiled: &Compiled,
    env: Environment,
    lengths: Lengths,
    waivers: &mut Waivers,
) -> Result<bool, Diagnostic> {
    let module = compiled.specialised(env.model, Specialised::Guards(lengths), waivers);
    let (module, before) = (module.map_err(diagnose::bug)?, waivers.sites.len());
    let loaded = LoadedModule::new(module, env).map_err(diagnose::failed_load)?;
    waivers.sites.extend(loaded.guard_failures().flat_map(|guard| &module.guard_sites[guard]));
    Ok(waivers.sites.len() > before)
}

/// Whether the gradient is NaN at an ordinary position with a finite density. That is the sign of a
/// zero which the data puts there at every position, as in `log(p * is_possible)`.
fn has_undefined_gradient(bound: &BoundModel, loaded: &LoadedModule) -> Result<bool, Fault> {
    // On the declared scale, a position at random may break the constraints.
    if bound.compiled.options.space() == Space::Declared || bound.dimension > MOST_TRIED {
        return Ok(false);
    }
    let cost = loaded.env.cost(loaded.module);
    if cost.serial + cost.axes.iter().map(|axis| axis.time).sum::<f64>() > LONGEST_TRIED {
        return Ok(false);
    }
    let mut stream = Stream::new(0, 0, 0, 0);
    let position: Vec<f64> = (0..bound.dimension).map(|_| stream.uniform()).collect();
    let (mut invocation, mut gradient) =
        (Invocation::new(loaded, bound), vec![0.0; position.len()]);
    match invocation.gradient(&position, &mut ThreadPool::serial(), &mut gradient) {
        Ok((density, _)) => Ok(density.is_finite() && gradient.iter().any(|x| x.is_nan())),
        Err(Fault::Check) => Ok(false),
        Err(fault) => Err(fault),
    }
}
