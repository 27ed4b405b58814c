//! Optimising and measuring a walker model with variational Monte Carlo.

use forge_inference::vmc::{Vmc, VmcFailure, Wavefunction};

use super::{Destination, FitOutcome, Fitting, Placed, Run, override_vmc};
use crate::Error;
use crate::data::PointSource;
use crate::layout::{WalkerLayout, WalkerPlanner};
use crate::store::{Manifest, PARAMETERS, extends_earlier_language};

impl Fitting<'_> {
    pub(super) fn optimise_walkers(self) -> Result<FitOutcome, Error> {
        let Fitting { program, options, observer, .. } = self;
        if options.prior {
            return Err(Error::usage("⟨prior⟩ is for Bayesian models, and this is a walker model"));
        }
        let (job, kernels) = (options.job, options.job.kernels()?);
        let (settings, began_on) =
            self.settings(|recorded| override_vmc(&options.settings, recorded, &program.model))?;
        let planner = WalkerPlanner::new(program, options.layout, job, observer)?;
        job.decide(|| self.require_init_not_overwritten())?;
        let dataset = program.load(self.data, kernels, observer)?;
        let mut bound = program.bind(&dataset, kernels)?;
        let mut provenance = self.start(&mut bound)?;
        job.require_same("data", &provenance.data_hash)?;
        if let (Some(folder), Some(change)) =
            (options.destination.resumed(), bound.change_of_labels())
        {
            job.decide(|| match extends_earlier_language(folder, &settings) {
                true => Err(Error::cannot_resume(folder, change)),
                false => Ok(()),
            })?;
        }
        let mut wavefunction = program.wavefunction(bound)?;
        let WalkerLayout { placement, report, description } =
            &planner.apply(&mut wavefunction, kernels, settings.walkers, began_on)?;
        provenance.platform.backend.clone_from(&report.backend);
        let manifest = Manifest::new(
            &settings,
            wavefunction.dimension(),
            wavefunction.variables(),
            &provenance,
        );

        let placed = Placed { provenance: &provenance, report, description, threads: 1 };
        let explain = |failure| match failure {
            VmcFailure::Walker(failure) => program.fail(&[wavefunction.explain(&failure)]),
            failure => failure.into(),
        };
        let on_audit = |held: &[_]| self.epoch.iter().for_each(|epoch| epoch.begin(held, observer));
        let mut vmc = Vmc::new(&wavefunction, &settings, *placement, &on_audit).map_err(explain)?;
        let outcome = self.drive(&mut vmc, manifest, placed, explain)?;
        Ok(outcome.map(|mut run| {
            run.report.clone_from(report);
            Run::Walkers(run.into())
        }))
    }

    /// Resuming needs the file of starting values as it was.
    fn require_init_not_overwritten(&self) -> Result<(), Error> {
        if let (Some(PointSource::File(init)), Destination::Folder(out, _)) =
            (&self.options.init, &self.options.destination)
            && let (Ok(read), Ok(written)) =
                (init.canonicalize(), out.join(PARAMETERS).canonicalize())
            && read == written
        {
            return Err(Error::with_help(
                "this run would overwrite the file that ⟨init⟩ names",
                "Choose another ⟨out⟩, or copy the file.",
            ));
        }
        Ok(())
    }
}
