//! The programs that guide a sampler, and have no part in the posterior itself.

use forge_front::transform::Hierarchy;

use super::{LogDensity, Pipeline};
use crate::autodiff::StrongZeros;
use crate::compile::{Module, Result, Values};
use crate::ir::Id;
use crate::optimise::{self, GuardFailures};

impl Pipeline<'_> {
    /// For the model of `prior_draws`.
    pub fn prior_draws(mut self, is_drawn: &[bool]) -> Result<Module> {
        let values = self.model.params.iter().zip(is_drawn).map(|(param, &is_drawn)| {
            self.lowering.reals(if is_drawn { param.unconstrained } else { param.free })
        });
        let arrays: Vec<Id> = values.collect();
        self.joined("prior draws", &arrays)
    }

    pub fn scales(mut self, hierarchy: &Hierarchy) -> Result<Module> {
        let arrays = self.lowering.scales(hierarchy);
        self.joined("scales", &arrays)
    }

    fn joined(mut self, name: &str, arrays: &[Id]) -> Result<Module> {
        let graph = &mut self.lowering.graph;
        let values = Values { values: vec![graph.join(arrays)], check_failures: graph.real(0.0) };
        self.values(name, values)
    }

    pub fn scales_pullback(mut self, hierarchy: &Hierarchy) -> Result<Module> {
        let arrays = self.lowering.scales(hierarchy);
        let (value, none) = (self.lowering.weighted_scales(&arrays), self.lowering.graph.real(0.0));
        let mut sum = LogDensity {
            value,
            check_failures: none,
            guard_failures: GuardFailures { at_load: none, at_position: none },
            coordinates: self.lowering.coordinates(),
        };
        self.run(optimise::FUSING, sum.roots())?;
        self.simplify(&mut sum)?;
        self.gradient("pullback of the scales", sum, StrongZeros::Everywhere)
    }
}
