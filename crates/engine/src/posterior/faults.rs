//! Why a posterior failed at some position, in terms of the model's text.

use forge_compiler::lower::Space;
use forge_front::diagnostic::Diagnostic;
use forge_front::model::Param;
use forge_inference::density::{Density, Fault};
use forge_inference::nuts::{Activity, NutsFailure};

use super::Posterior;
use crate::diagnose::{
    broken_term, cannot_start, caused, failed_check, not_finite, out_of_memory, solves_ode,
};
use crate::environment::Environment;

impl Posterior<'_> {
    /// Why evaluating at `position` gave `fault`. `key` is that of the draw, if one was recorded.
    pub fn explain_fault(&self, fault: Fault, position: &[f64], key: Option<u64>) -> Diagnostic {
        let env = self.bound.env.at(position, key.unwrap_or(0));
        match fault {
            Fault::Memory => out_of_memory(),
            Fault::Compiler => {
                let bug = self.bound.compiled.fallback(env.model).err();
                caused("run::compiler", fault, bug)
            }
            Fault::Device => {
                let failure = self.acceleration.as_ref().and_then(|gpus| gpus.failure());
                caused("run::device", fault, failure)
            }
            Fault::Astray => Diagnostic::error("run::astray", fault.to_string())
                .help("use nodes with one kind of processor, or ⟨shard off⟩"),
            Fault::Check => {
                let checks = env.model.checks.iter().enumerate();
                let checks = checks.filter(|(_, check)| check.in_output == key.is_some());
                failed_check(&env, self.bound.compiled.options.space(), checks.map(|(at, _)| at))
            }
        }
    }

    /// The statement and the values behind a run's error, if the model is at fault.
    pub fn explain_run(&self, error: &NutsFailure) -> Option<Diagnostic> {
        match error {
            NutsFailure::NoStart(site) => Some(self.explain_start(&site.position)),
            NutsFailure::Fault { fault, site } => {
                let key =
                    if let Activity::Record { key } = site.activity { Some(key) } else { None };
                Some(self.explain_fault(*fault, &site.position, key))
            }
            _ => None,
        }
    }

    /// Why a sampler cannot start from `position`.
    pub fn explain_start(&self, position: &[f64]) -> Diagnostic {
        if let Some(error) = self.bound.explain_bounds(position) {
            return error;
        }
        let env = self.bound.env.at(position, 0);
        let space = self.bound.compiled.options.space();
        let (mut evaluator, mut gradient) = (self.evaluator(), vec![0.0; position.len()]);
        let evaluated = evaluator.gradient(position, &mut gradient);
        if let Some(error) = broken_term(&env, space, evaluator.failed_solves(), cannot_start) {
            return error;
        }
        let is_finite = evaluated.is_ok_and(f64::is_finite);
        match self.bound.param_where(&gradient, not_finite).filter(|_| is_finite) {
            Some(param) => cannot_start(format!("the gradient in `{}` is not finite", param.name))
                .label(param.span, "declared here")
                .help("look for a function that is infinitely steep there, such as `sqrt` at 0"),
            None => {
                cannot_start("the log density overflows, though each of its terms is finite".into())
            }
        }
    }

    /// What a user should know about a point, on the parameters' declared scale, with this density.
    pub fn explain_point(
        &self,
        position: &[f64],
        density: f64,
        failed_solves: u64,
    ) -> Vec<Diagnostic> {
        let env = self.bound.env.at(position, 0);
        let space = self.bound.compiled.options.space();
        let warning = |message| Diagnostic::warning("run::point", message);
        let reals = |env: Environment, space, id| env.reals(space, id).unwrap_or_default();
        let free = |param: &Param| reals(env, Space::Declared, param.unconstrained);
        // A value that nearly meets its constraint has coordinates, but they lead back to another.
        let coordinates = Vec::from_iter(env.model.params.iter().flat_map(free));
        let is_outside = |param: &&Param| {
            let given = reals(env, Space::Declared, param.value);
            let is_moved = || {
                let back = reals(env.at(&coordinates, 0), Space::Unconstrained, param.value);
                let size = 1.0 + given.iter().map(|x| x.abs()).sum::<f64>();
                given.iter().zip(back).any(|(given, back)| (given - back).abs() > 1e-8 * size)
            };
            let shapes = [param.value, param.free].map(|id| &env.model[id].shape);
            free(param).iter().any(|x| x.is_nan())
                || (shapes[0] != shapes[1] && failed_solves == 0 && is_moved())
        };
        let params = env.model.params.iter();
        let params =
            params.filter(|p| failed_solves == 0 || !solves_ode(env.model, p.unconstrained));
        let outside = params.filter(is_outside).map(|param| {
            warning(format!("the value of `{}` is not inside its constraint", param.name))
                .label(param.span, "declared here")
        });
        let broken =
            (!density.is_finite()).then(|| broken_term(&env, space, failed_solves, warning));
        outside.chain(broken.flatten()).collect()
    }
}
