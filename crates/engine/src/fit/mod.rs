//! The one call that fits a model, on any layout and back end, into a folder or into memory.

mod duration;
mod elastic;
mod policy;
mod posterior;
mod settings;
mod walkers;

use std::path::{Path, PathBuf};

pub use duration::parse_duration;
pub use elastic::{EpochPlan, fit_epoch};
use forge_front::deep_stack::on_deep_stack;
use forge_inference::driver::{Driver, RunError, RunOutcome};
pub use forge_inference::driver::{RunLimits, Stop};
use forge_inference::method::Method;
pub use policy::{Policy, ProcessBounds};
pub use settings::{Overrides, random_seed};
pub(crate) use settings::{override_nuts, override_vmc};

use crate::bind::BoundModel;
use crate::data::{DataSource, PointSource};
use crate::layout::LayoutOptions;
use crate::store::{
    self, Copies, DataFiles, FolderOptions, FolderStore, IfExists, Manifest, MemoryStore,
    NewFolder, Platform, PosteriorRun, Provenance, ShardReport, Source, StoredMethod, WalkerRun,
};
use crate::{Error, Event, FitStart, Job, Observer, Program, built};

#[derive(Clone, Default)]
pub struct FitOptions<'a> {
    /// Those that are left out come from the run that is being resumed, or else are the defaults.
    pub settings: Overrides,
    /// Whether to leave out every statement that observes data.
    pub prior: bool,
    /// Starting values. Parameters that it leaves out start as they would without it.
    pub init: Option<PointSource<'a>>,
    pub destination: Destination,
    pub layout: LayoutOptions,
    pub limits: RunLimits,
    pub job: Job<'a>,
}

#[derive(Clone, Debug, Default)]
pub enum Destination {
    #[default]
    Memory,
    Folder(PathBuf, IfExists),
    /// A new folder, with this path and then the first free number.
    Numbered(PathBuf),
}

impl Destination {
    /// The folder of the run to go on with, if there is one in it.
    fn resumed(&self) -> Option<&Path> {
        match self {
            Destination::Folder(path, IfExists::Resume) => Some(path),
            _ => None,
        }
    }
}

/// How a fit ended. After a stop, one that has a folder can be resumed.
pub type FitOutcome = RunOutcome<Run>;

/// A finished run.
pub enum Run {
    Posterior(Box<PosteriorRun>),
    Walkers(Box<WalkerRun>),
}

impl Run {
    /// Reads and summarises the run in a folder. It may be unfinished, or still going.
    pub fn open(folder: &Path) -> Result<Run, Error> {
        Ok(match Manifest::read_as(folder) {
            Ok(Some(manifest)) => Run::Walkers(WalkerRun::open(folder, &manifest)?.into()),
            _ => Run::Posterior(PosteriorRun::open(folder, Job::ALONE.cores())?.into()),
        })
    }
}

/// Samples a Bayesian model, or optimises and measures a walker model. The program was compiled for
/// sampling. Every process of the job makes this call.
pub fn fit(
    program: &Program,
    data: &DataSource,
    options: &FitOptions,
    observer: &dyn Observer,
) -> Result<FitOutcome, Error> {
    on_deep_stack(|| Fitting { program, data, options, observer, epoch: None }.fit())?
}

/// What every method's fit has in common.
#[derive(Clone, Copy)]
struct Fitting<'a> {
    program: &'a Program,
    data: &'a DataSource,
    options: &'a FitOptions<'a>,
    observer: &'a dyn Observer,
    epoch: Option<&'a elastic::Epoch<'a>>,
}

/// A method's work on its devices, as the store and the observer need to know it.
struct Placed<'a> {
    provenance: &'a Provenance,
    report: &'a ShardReport,
    description: &'a str,
    threads: usize,
}

impl Fitting<'_> {
    fn fit(self) -> Result<FitOutcome, Error> {
        self.options.job.require_same_model(self.program)?;
        let resumed = self.options.destination.resumed();
        let mut data = self.data.with_copies_read().map_err(|error| self.program.fail(&[error]))?;
        data.has_plain_labels =
            self.options.job.decide(|| Ok(resumed.is_some_and(store::has_plain_labels)))?;
        let fitting = Fitting { data: &data, ..self };
        let outcome = match self.program.model.vmc {
            None => fitting.sample(),
            Some(_) => fitting.optimise_walkers(),
        };
        match resumed {
            Some(folder) => outcome.map_err(|error| store::explain_if_earlier(folder, error)),
            None => outcome,
        }
    }

    /// The settings, and the back end on which any run that is being resumed began. `apply` gives
    /// the overrides over a run's recorded settings, or over the defaults.
    fn settings<S: StoredMethod>(
        &self,
        apply: impl Fn(Option<S>) -> Result<S, Error>,
    ) -> Result<(S, Option<String>), Error> {
        let fresh = apply(None)?;
        // As JSON, since settings may have flattened fields, which postcard cannot read.
        let decided = self.options.job.decide(|| {
            let recorded = self.options.destination.resumed().map(Manifest::<S>::read_as);
            let recorded = recorded.transpose()?.flatten().filter(|run| run.failure.is_none());
            let began_on =
                recorded.as_ref().and_then(|run| Some(run.platforms.first()?.backend.clone()));
            let settings = recorded.map_or(Ok(fresh), |run| apply(Some(run.settings)))?;
            Ok(serde_json::to_string(&(settings, began_on))?)
        })?;
        Ok(serde_json::from_str(&decided)?)
    }

    /// Gives `bound` any starting values, and records what it was made from. The caller fills in the
    /// back end, once that is chosen.
    fn start(&self, bound: &mut BoundModel) -> Result<Provenance, Error> {
        let starts = self.options.init.map(|init| init.read(bound.parameters()));
        let starts = starts.transpose().map_err(|error| self.program.fail(&[error]))?;
        // Of the bits, since how JSON spells a real may change from release to release.
        let bits = starts.as_ref().map(postcard::to_stdvec).transpose()?;
        let init_hash = bits.map(|bits| blake3::hash(&bits).to_string());
        self.options.job.require_same("starting values", &init_hash)?;
        if let Some(starts) = starts {
            bound.start_at(starts);
        }
        Ok(Provenance {
            sources: Source::copies(&self.program.sources),
            prior: self.options.prior,
            data_files: DataFiles::of(self.data),
            data_hash: blake3::Hash::from(bound.data_hash()).to_string(),
            init_hash,
            platform: Platform {
                forge_version: env!("CARGO_PKG_VERSION").into(),
                build: built::FINGERPRINT.into(),
                backend: String::new(),
                instruction_set: bound.kernels().isa().name().into(),
            },
        })
    }

    /// Runs a method into the destination. `explain` is called on every process, since it may take
    /// the rows of all.
    fn drive<S: StoredMethod, M: Method<Settings = S>>(
        &self,
        method: &mut M,
        manifest: Manifest<S>,
        Placed { provenance, report, description, threads }: Placed,
        explain: impl FnOnce(M::Failure) -> Error,
    ) -> Result<RunOutcome<S::Results>, Error> {
        let (FitOptions { destination, limits, job, .. }, observer) = (self.options, self.observer);
        // A caller that cancelled during the load may have moved on, so no folder may change now.
        if job.world.size() == 1 && observer.is_abandoned() {
            return Ok(RunOutcome::Stopped { reason: Stop::CancelledBeforeStart, steps: 0 });
        }
        let mut claimed = None;
        let folder = match destination {
            Destination::Memory => None,
            Destination::Folder(path, if_exists) => Some((path.clone(), *if_exists)),
            Destination::Numbered(stem) => {
                let claim = || Ok(claimed.insert(NewFolder::claim(stem)?).path.clone());
                Some((job.decide(claim)?, IfExists::Refuse))
            }
        };
        let (steps, path) =
            (method.settings().total_steps(), folder.as_ref().map(|(path, _)| &**path));
        observer.notify(Event::Started(FitStart {
            description,
            folder: path,
            steps,
            unit: S::UNIT,
        }));
        let driver = Driver {
            world: job.world,
            limits: *limits,
            notify: &|event| observer.notify(Event::Run(event)),
            is_cancelled: &|| observer.is_cancelled(),
        };
        let outcome = match &folder {
            None => driver.run(method, &mut MemoryStore::new(manifest, threads)?),
            Some((path, if_exists)) => {
                let options = FolderOptions {
                    path,
                    if_exists: *if_exists,
                    stop_after: limits.stop_after,
                    hand_over: self.epoch.and_then(|epoch| epoch.hand_over),
                    copies: Copies { sources: &provenance.sources, data: &self.data.supplied },
                    report,
                    threads,
                    observer,
                };
                driver.run(method, &mut FolderStore::new(manifest, options))
            }
        };
        outcome.map_err(|error| match error {
            RunError::Method(failure) => explain(failure),
            RunError::Store(error) => error,
            RunError::Elsewhere => Error::reported(),
        })
    }
}
