//! Sampling a Bayesian model with NUTS.

use forge_compiler::compile::Purpose;
use forge_front::model::Param;
use forge_front::transform::{self, Prior};
use forge_inference::density::Density;
use forge_inference::nuts::{MetricKind, Nuts, NutsFailure, SAMPLER_COLUMNS};

use super::{Destination, FitOutcome, Fitting, Placed, Run, override_nuts};
use crate::bind::require_memory;
use crate::layout::ChainPlanner;
use crate::posterior::Posterior;
use crate::store::{LastDraws, Manifest};
use crate::{Error, Program};

impl Fitting<'_> {
    pub(super) fn sample(self) -> Result<FitOutcome, Error> {
        let prior = self.options.prior.then(|| self.prior()).transpose()?;
        let Fitting { options, observer, .. } = self;
        let (program, job) = (prior.as_ref().unwrap_or(self.program), options.job);
        let (settings, began_on) =
            self.settings(|recorded| override_nuts(&options.settings, recorded))?;
        let mut planner = ChainPlanner::new(program, options.layout, job, observer)?;
        let shard = planner.read(self.data, settings.chains)?;
        let mut posterior = shard.posterior()?;
        let fail = |error| program.fail(&[error]);
        posterior.bound.require_room(&settings, job.world.size()).map_err(fail)?;
        if options.limits.deadline.is_none() && options.limits.stop_after.is_none() {
            posterior.bound.require_modest_output(&settings).map_err(fail)?;
        }
        let mut provenance = self.start(&mut posterior.bound)?;
        let layout = planner.apply(&mut posterior, settings.chains, began_on)?;
        provenance.platform.backend.clone_from(&layout.report.backend);
        let mut manifest =
            Manifest::new(&settings, posterior.dimension(), posterior.variables(), &provenance);
        let line = |param: &Param| (param.name.clone(), program.sources.position(param.span).0);
        manifest.lines = program.model.params.iter().map(line).collect();
        self.require_same_meaning(&posterior, &manifest)?;
        let (columns, groups) = (manifest.columns()?, shard.process_groups());
        if matches!(options.destination, Destination::Memory) {
            // The caller will want a copy of them, sorted by variable.
            let row =
                2 * size_of::<f64>() * settings.chains * (SAMPLER_COLUMNS.len() + columns.len());
            let bytes = settings.rows().saturating_mul(row as u64);
            require_memory(bytes, "holding the draws", "take fewer ⟨draws⟩").map_err(fail)?;
        }
        if let Some(epoch) = self.epoch {
            epoch.verify_rows(groups.size(), &posterior.owned_ranges(), observer)?;
        }

        let (report, threads) = (&layout.report, layout.mesh.groups());
        let placed =
            Placed { provenance: &provenance, report, description: &layout.description, threads };
        if settings.tuning.metric != MetricKind::Stan {
            posterior.load_guides(&program.sources).map_err(fail)?;
        }
        let mut nuts = Nuts::new(&posterior, &settings, groups, threads);
        let explain = |failure: NutsFailure| Error {
            diagnostics: posterior.explain_run(&failure).into_iter().collect(),
            sources: program.sources.clone(),
            help: failure.help().map(String::from),
            ..Error::of(failure)
        };
        let outcome = self.drive(&mut nuts, manifest, placed, explain)?;
        Ok(outcome.map(|mut run| {
            run.report.clone_from(report);
            Run::Posterior(run.into())
        }))
    }

    /// The model's prior. The observer hears which statements that leaves out.
    fn prior(&self) -> Result<Program, Error> {
        let Program { sources, model, .. } = self.program;
        let Prior { model, left_out } =
            transform::prior(model).map_err(|errors| self.program.fail(&errors))?;
        let lines =
            Vec::from_iter(left_out.iter().map(|&span| sources.position(span).0.to_string()));
        let plural = if lines.len() > 1 { "s" } else { "" };
        match lines.is_empty() {
            true => self.observer.note("the model observes no data, so its prior is all of it"),
            false => self.observer.status(format_args!(
                "sampling the prior, without the likelihood on line{plural} {}",
                lines.join(", ")
            )),
        }
        self.program.recompile(model, Purpose::Sample)
    }

    /// Draws of one density must not be added to those of another.
    fn require_same_meaning(
        &self,
        posterior: &Posterior,
        manifest: &Manifest,
    ) -> Result<(), Error> {
        let (Some(folder), job) = (self.options.destination.resumed(), self.options.job) else {
            return Ok(());
        };
        let Some(stored) = job.decide(|| Ok(LastDraws::to_extend(folder, manifest)))? else {
            return Ok(());
        };
        // Every process computes this, since each may hold only some of the rows.
        let change =
            posterior.change_of_density(&stored).or_else(|| posterior.change_of_outputs(&stored));
        job.decide(|| change.map_or(Ok(()), |change| Err(Error::cannot_resume(folder, change))))
    }
}
