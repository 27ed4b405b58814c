//! Runs the programs that guide a sampler: to its start, and through a multilevel model.

use std::ops::Range;

use forge_compiler::compile::Guide;
use forge_front::diagnostic::Diagnostic;
use forge_front::model::{Enclosing, Size};
use forge_front::source::Sources;
use forge_front::transform::{self, Latent, LocationScale};
use forge_inference::density::Fault;
use forge_inference::hierarchy::{Hierarchy, Multilevel, PriorShape};
use forge_runtime::execute::ThreadPool;

use super::Posterior;
use crate::bind::BoundModel;
use crate::bind::invocation::Invocation;
use crate::diagnose;
use crate::environment::LoadedModule;
use crate::mesh::Cost;

#[derive(Default)]
pub struct Guides<'a> {
    /// By `Guide`.
    loaded: [Option<LoadedModule<'a>>; Guide::ALL.len()],
    hierarchy: Option<Hierarchy>,
    group_scales: Vec<usize>,
    gradient_nanoseconds: f64,
}

pub struct GuideInvocations<'a> {
    invocations: [Option<Invocation<'a>>; Guide::ALL.len()],
    hierarchy: Option<&'a Hierarchy>,
    group_scales: &'a [usize],
    gradient_nanoseconds: f64,
    pool: ThreadPool,
}

impl Posterior<'_> {
    /// Without these a sampler starts from uniform points alone, and does not recentre.
    pub fn load_guides(&mut self, sources: &Sources) -> Result<(), Diagnostic> {
        let BoundModel { env, compiled, dimension, .. } = self.bound;
        if let Some(found) = transform::hierarchy(env.model) {
            let places = self.bound.places();
            self.guides.hierarchy =
                Some(self.bound.with_sizes(&found, &places)).filter(|sized| sized.fits(dimension));
            self.guides.group_scales =
                found.group_scales.iter().flat_map(|param| places[param.0].clone()).collect();
        }
        // A chain that cannot recentre would not get out of the funnel that a draw of the prior may
        // put it in, so it has no use for any guide.
        if self.guides.hierarchy.is_none() && !self.guides.group_scales.is_empty() {
            return Ok(());
        }
        // The cost model's time is that of the CPU.
        if self.acceleration.is_none() && self.guides.hierarchy.is_some() {
            let Cost { serial, axes } = self.cost();
            self.guides.gradient_nanoseconds =
                axes.iter().fold(serial, |sum, axis| sum + axis.time);
        }
        for which in Guide::ALL {
            if matches!(which, Guide::PriorDraws) || self.guides.hierarchy.is_some() {
                let module = compiled.guide(env.model, sources, which).map_err(diagnose::bug)?;
                let loaded = module.map(|module| LoadedModule::new(module, env));
                self.guides.loaded[which as usize] =
                    loaded.transpose().map_err(diagnose::failed_load)?;
            }
        }
        Ok(())
    }
}

impl BoundModel<'_> {
    /// Each parameter's coordinates.
    fn places(&self) -> Vec<Range<usize>> {
        let lengths = (0..self.parameters().len()).map(|param| self.coordinates_of(param));
        lengths.scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end)).collect()
    }

    fn with_sizes(&self, found: &transform::Hierarchy, places: &[Range<usize>]) -> Hierarchy {
        let model = self.env.model;
        let coordinates = |latent: &Latent| places[latent.param.0].clone();
        let scaled = found.latents.iter().filter(|latent| !latent.factor.powers.is_empty());
        let shape = |prior: &LocationScale| {
            let loops = Enclosing::loops(&prior.within).map(|over| &model[over].length);
            let batch = &prior.shape[..prior.shape.len() - usize::from(prior.event().is_some())];
            let length = |size: &Size| self.env.length(size);
            let events = loops.chain(batch).map(length).fold(1, usize::saturating_mul);
            PriorShape { events, size: prior.event().map_or(1, length) }
        };
        Hierarchy {
            latents: found.latents.iter().flat_map(coordinates).collect(),
            factors: scaled.map(|latent| coordinates(latent).len()).sum(),
            priors: found.priors.iter().map(shape).collect(),
        }
    }
}

impl Guides<'_> {
    pub fn invocations<'a>(&'a self, bound: &BoundModel) -> GuideInvocations<'a> {
        let hierarchy = self.hierarchy.as_ref();
        let invocations = Guide::ALL.map(|which| {
            let weights = hierarchy.filter(|_| matches!(which, Guide::ScalesPullback));
            let loaded = self.loaded[which as usize].as_ref()?;
            Some(Invocation::with_further(loaded, bound, weights.map_or(0, Hierarchy::scales)))
        });
        let (gradient_nanoseconds, pool) = (self.gradient_nanoseconds, ThreadPool::serial());
        GuideInvocations {
            invocations,
            hierarchy,
            group_scales: &self.group_scales,
            gradient_nanoseconds,
            pool,
        }
    }
}

impl<'a> GuideInvocations<'a> {
    /// A draw that is outside its parameter's bounds leaves the coordinate as it was.
    pub fn draw_from_prior(&mut self, position: &mut [f64], key: u64) -> Result<(), Fault> {
        let Some(program) = &mut self.invocations[Guide::PriorDraws as usize] else {
            return Ok(());
        };
        let (mut drawn, length) = (vec![0; position.len()], Some(position.len()));
        // SAFETY: it gives one position.
        unsafe { program.record(position, key, &mut self.pool, [length].into_iter(), &mut drawn) }?;
        let each = position.iter_mut().zip(drawn.into_iter().map(f64::from_bits));
        each.filter(|(_, drawn)| drawn.is_finite())
            .for_each(|(coordinate, drawn)| *coordinate = drawn);
        Ok(())
    }

    fn program(&mut self, which: Guide) -> Result<(&mut Invocation<'a>, &mut ThreadPool), Fault> {
        Ok((self.invocations[which as usize].as_mut().ok_or(Fault::Compiler)?, &mut self.pool))
    }
}

impl Multilevel for GuideInvocations<'_> {
    fn hierarchy(&self) -> Option<&Hierarchy> {
        self.hierarchy
    }

    fn group_scales(&self) -> &[usize] {
        self.group_scales
    }

    fn gradient_nanoseconds(&self) -> f64 {
        self.gradient_nanoseconds
    }

    fn scales(&mut self, position: &[f64], scales: &mut [f64]) -> Result<(), Fault> {
        let length = self.hierarchy.map(Hierarchy::scales);
        let ((program, pool), words) =
            (self.program(Guide::Scales)?, bytemuck::cast_slice_mut(scales));
        // SAFETY: it gives one array, of the length that `with_sizes` found.
        unsafe { program.record(position, 0, pool, [length].into_iter(), words) }
    }

    fn pull_back(
        &mut self,
        position: &[f64],
        weights: &[f64],
        gradient: &mut [f64],
    ) -> Result<(), Fault> {
        let (program, pool) = self.program(Guide::ScalesPullback)?;
        program.set_further(weights);
        program.gradient(position, pool, gradient).map(drop)
    }

    fn prior_gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<(), Fault> {
        let (program, pool) = self.program(Guide::Priors)?;
        program.gradient(position, pool, gradient).map(drop)
    }
}
