//! The programs that guide a sampler: to its start, and through a multilevel model.

use std::collections::BTreeSet;

use forge_front::model::Model;
use forge_front::source::Sources;
use forge_front::transform::{self, Hierarchy, PriorDraws};

use super::{Compiled, Module, Pipeline, Result, with_deep_stack};

#[derive(Clone, Copy)]
pub enum Guide {
    /// Gives one of `Values`: the position, with each parameter that can be drawn from its prior.
    PriorDraws,
    /// Gives one of `Values`: the arrays of a `Hierarchy`, end to end.
    Scales,
    /// Gives the `Gradient` of their sum, weighted by as many coordinates after the position.
    ScalesPullback,
    /// Gives the `Gradient` of the terms that hold the `Hierarchy`'s priors.
    Priors,
}

impl Guide {
    pub const ALL: [Guide; 4] =
        [Guide::PriorDraws, Guide::Scales, Guide::ScalesPullback, Guide::Priors];
}

impl Compiled {
    /// `None` if the model has no use for it.
    pub fn guide(&self, model: &Model, sources: &Sources, which: Guide) -> Result<Option<&Module>> {
        let compile = || with_deep_stack(|| self.compile_guide(model, sources, which).transpose());
        let module = self.guides[which as usize].0.get_or_init(compile);
        module.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    pub fn guides(&self, model: &Model, sources: &Sources) -> Result<Vec<&Module>> {
        let modules = Guide::ALL.into_iter().map(|which| self.guide(model, sources, which));
        modules.filter_map(Result::transpose).collect()
    }

    fn compile_guide(
        &self,
        model: &Model,
        sources: &Sources,
        which: Guide,
    ) -> Option<Result<Module>> {
        // Only a model that is to be sampled has a record.
        self.record.as_ref()?;
        let pipeline = |model| Pipeline::new(model, self.options);
        Some(match which {
            Guide::PriorDraws => {
                let PriorDraws { model, is_drawn } = transform::prior_draws(model, sources)?;
                is_drawn.contains(&true).then_some(())?;
                Pipeline::new(&model, self.options).prior_draws(&is_drawn)
            }
            Guide::Scales => pipeline(model).scales(&transform::hierarchy(model)?),
            Guide::ScalesPullback => pipeline(model).scales_pullback(&transform::hierarchy(model)?),
            Guide::Priors => {
                let Hierarchy { priors, .. } = transform::hierarchy(model)?;
                let places = BTreeSet::from_iter(priors.iter().map(|prior| prior.term));
                let terms = places.into_iter().map(|place| model.terms[place].clone()).collect();
                let priors = Model { terms, checks: Vec::new(), ..model.clone() };
                Pipeline::new(&priors, self.options).fallback_gradient()
            }
        })
    }
}
