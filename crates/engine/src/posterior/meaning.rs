//! Whether a model still means what it did to the release that stored a run of it.

use forge_compiler::ir::{Map, Set};
use forge_front::diagnostic::listed;
use forge_front::model::{Dependencies, ExprId, Measure, Model, Op, Scalar};

use super::Posterior;
use crate::bind::BoundModel;
use crate::store::{LastDraws, Recomputed};

/// Far more than rounding changes a log density or, relatively, an output.
const ROUNDING: f64 = 1e-4;
/// What two ODE solvers may differ by, though both keep their tolerances.
const SOLVER_ERROR: f64 = 0.05;

const CHANGED: &str = "its model has changed its meaning";
const CHANGELOG: &str = "CHANGELOG.md lists the changes";

impl Posterior<'_> {
    /// A clause that says how the log density differs from that of the stored run, if it does.
    pub fn change_of_density(&self, stored: &LastDraws) -> Option<String> {
        let densities = stored.log_densities(self);
        let first_beyond = |slack: f64| {
            let agrees =
                |one: &Recomputed| (one.now - one.then).abs() <= slack + 1e-9 * one.then.abs();
            densities.iter().find(|one| !agrees(one))
        };
        let model = self.bound.env.model;
        let cut = model.params.iter().filter(|param| param.is_renormalised);
        let cut = listed(&Vec::from_iter(cut.map(|param| &*param.name)));
        if !cut.is_empty() && first_beyond(1e-12).is_some() {
            return Some(format!(
                "{CHANGED}: this release of forge renormalises the prior of {cut}, which the type cuts"
            ));
        }
        let Recomputed { then, now } = first_beyond(slack(model.in_terms()))?;
        Some(format!(
            "{CHANGED}: where the log density was {then:.4}, this release of \
             forge makes it {now:.4}; {CHANGELOG}"
        ))
    }

    /// The same for the outputs.
    pub fn change_of_outputs(&self, stored: &LastDraws) -> Option<String> {
        let model = self.bound.env.model;
        if let Some(change) = self.bound.change_of_labels() {
            return Some(change);
        }
        if !stored.has_outputs() {
            return unchecked_output(model);
        }
        let slacks = model.outputs.iter().map(|output| slack(model.dependencies([output.value])));
        let slacks: Map<&str, f64> =
            model.outputs.iter().map(|output| &*output.name).zip(slacks).collect();
        let differs = |&(name, Recomputed { then, now }): &(&str, Recomputed)| {
            now.is_nan() || (now - then).abs() > slacks[name] * (then.abs() + ROUNDING)
        };
        let (name, Recomputed { then, now }) = stored.outputs(self).into_iter().find(differs)?;
        Some(format!(
            "{CHANGED}: where the output `{name}` was {then}, this release of forge makes it {now}; \
             {CHANGELOG}"
        ))
    }
}

impl BoundModel<'_> {
    /// The first release took an index for its position. A few draws of an indicator may not show that.
    pub fn change_of_labels(&self) -> Option<String> {
        let (model, dataset) = (self.env.model, self.env.dataset);
        let name = model.dependencies(model.output_roots()).iter().find_map(|id| {
            let Op::Apply(Scalar::Label(of) | Scalar::RealLabel(of), _) = model[id].op else {
                return None;
            };
            dataset.labels(of).map(|_| &model[of].name)
        })?;
        Some(format!(
            "{CHANGED}: an index over {name} now stands for its label, and not its position"
        ))
    }
}

/// An output with an `ode` or point masses of its own, for which the log density does not vouch.
fn unchecked_output(model: &Model) -> Option<String> {
    let masses = model.observations.iter().filter(|taken| {
        matches!(taken.measure, Measure::Mixed(_)) && taken.distribution.nested().count() > 2
    });
    let (masses, density) = (Set::from_iter(masses.map(|taken| taken.result)), model.in_terms());
    let is_unchecked = |id: ExprId| {
        !density.contains(id) && (masses.contains(&id) || matches!(model[id].op, Op::Ode(_)))
    };
    let mut outputs = model.outputs.iter();
    let name =
        &outputs.find(|output| model.dependencies([output.value]).iter().any(is_unchecked))?.name;
    Some(format!(
        "this release of forge computes the output `{name}` in another way, and the run has no last \
         draw to compare it with; {CHANGELOG}"
    ))
}

/// By how much a result that is made of `parts` may differ, and still mean the same.
fn slack(parts: Dependencies) -> f64 {
    if parts.has(|op| matches!(op, Op::Ode(_))) { SOLVER_ERROR } else { ROUNDING }
}
