//! Where the data or the position goes against the fast path's assumptions.

use std::collections::BTreeMap;

use forge_compiler::compile::Specialised;
use forge_inference::density::{Density, Fault};
use forge_runtime::execute::ThreadPool;
use itertools::Itertools;

use super::{Finding, Line};
use crate::bench::positions;
use crate::bind::invocation::Invocation;
use crate::diagnose::not_finite;
use crate::environment::LoadedModule;
use crate::posterior::Posterior;
use crate::{Error, Program};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Reason {
    Guard,
    /// In this parameter.
    Gradient(String),
    Density,
}

/// `at` is the position to try, in place of several random ones.
pub fn findings(
    program: &Program,
    posterior: &Posterior,
    at: Option<Vec<f64>>,
) -> Result<Vec<Finding>, Error> {
    let is_given = at.is_some();
    let tried = at.map_or_else(|| positions(0, posterior.dimension()), |at| vec![at]);
    let mut counts = BTreeMap::new();
    for position in &tried {
        let fail = |fault| program.fail(&[posterior.explain_fault(fault, position, None)]);
        let found = match reasons(program, posterior, position) {
            Err(Fault::Check) if !is_given => continue,
            found => found.map_err(fail)?,
        };
        for reason in found.into_iter().sorted().dedup() {
            *counts.entry(reason).or_insert(0) += 1;
        }
    }
    let taken = counts.into_iter().map(|((line, reason), count)| {
        let (why, help) = match reason {
            Reason::Guard => (
                "an argument here is extreme".into(),
                "this matters only if it is so in the posterior too; rescaling the data may end it",
            ),
            Reason::Gradient(name) => (
                format!("the fast path's gradient in `{name}` is not finite"),
                "look for a zero times an infinity, as where `log` or `sqrt` meets 0, and put it in an `if`",
            ),
            Reason::Density => {
                ("the fast path's log density is infinite".into(), "look for a term that overflows")
            }
        };
        let points = match is_given {
            true => "this point".into(),
            false => format!("{count} of {} random points", tried.len()),
        };
        let message = format!("the fallback gradient runs after the fast path at {points}, since {why}");
        Finding { code: "fallback", line, share: None, message, help }
    });
    Ok(taken.chain(waived(program, posterior)).collect())
}

fn reasons(
    program: &Program,
    posterior: &Posterior,
    position: &[f64],
) -> Result<Vec<(Option<Line>, Reason)>, Fault> {
    let mut gradient = vec![0.0; position.len()];
    if posterior.fast_path_answers(position, &mut gradient)? {
        return Ok(Vec::new());
    }
    let (which, waivers) =
        (Specialised::GuardsAtPosition(posterior.lengths()), posterior.waivers());
    let module = program.compiled.specialised(&program.model, which, waivers);
    let module = module.map_err(|_| Fault::Compiler)?;
    let loaded = LoadedModule::new(module, posterior.bound.env)?;
    let (mut failures, scalars) =
        (vec![0; module.guard_sites.len()], module.guard_sites.iter().map(|_| None));
    let mut guards = Invocation::new(&loaded, &posterior.bound);
    // SAFETY: it gives a scalar for each guard.
    unsafe { guards.record(position, 0, &mut ThreadPool::serial(), scalars, &mut failures) }?;
    let failed = failures.iter().positions(|&word| f64::from_bits(word) != 0.0);
    let lines = failed.flat_map(|guard| &module.guard_sites[guard]);
    let lines = lines.map(|&site| (Line::of(program, module.graph.origin(site)), Reason::Guard));
    let mut reasons = lines.collect_vec();
    if reasons.is_empty() {
        reasons.push(match posterior.bound.param_where(&gradient, not_finite) {
            Some(param) => {
                (Some(Line::at(program, param.span)), Reason::Gradient(param.name.clone()))
            }
            None => (None, Reason::Density),
        });
    }
    Ok(reasons)
}

fn waived(program: &Program, posterior: &Posterior) -> impl Iterator<Item = Finding> {
    let lines = posterior.unusual_data().iter().map(|&origin| Line::of(program, origin));
    let sites = lines.sorted().dedup().map(|line| Finding {
        code: "unusual_data",
        line,
        share: None,
        message: "some data here is extreme or makes a term infinite, so the gradient has a branch for it".into(),
        help: "this costs little on the CPU, but GPUs run the fallback gradient",
    });
    sites.chain(posterior.waivers().strong_zeros.then(|| Finding {
        code: "structural_zero",
        line: None,
        share: None,
        message: "a zero meets an infinite derivative, so each product in the gradient tests for zero".into(),
        help: "look for a probability or a rate that the data makes exactly 0, and skip those rows with an `if`",
    }))
}
