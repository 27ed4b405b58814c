//! How to sample, and following a fit as it goes.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use forge_engine::data::PointSource;
use forge_engine::fit::{
    self, Destination, FitOptions, FitOutcome, Overrides, Run, RunLimits, Stop,
};
use forge_engine::layout::LayoutOptions;
#[doc(inline)]
pub use forge_engine::layout::{Backend, ShardMode};
#[doc(inline)]
pub use forge_engine::store::IfExists;
use forge_engine::{Event, Job};
use forge_inference::driver::RunEvent;
use forge_inference::nuts::NutsSettings;

use super::{Draws, Error, Posterior, Values, texts};

/// How to sample. The defaults are those of `forge run`, and so are the draws for a seed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sampler {
    /// The same seed gives the same draws, on any number of cores.
    pub seed: u64,
    /// Independent chains, which run in parallel.
    pub chains: usize,
    /// Iterations of each chain that tune the sampler and are not kept.
    pub warmup: usize,
    /// Iterations of each chain after those.
    pub draws: usize,
    /// Closer to 1 gives shorter steps and fewer divergences.
    pub target_accept: f64,
    /// An iteration takes fewer than 2 to this power of gradients.
    pub max_depth: u32,
    /// Keep only every so many draws, starting with the first.
    pub thin: usize,
    /// The parameters and outputs to keep; all of them if it is empty.
    pub keep: Vec<String>,
    /// Whether to sample the prior alone.
    pub prior: bool,
    /// Starting values. Parameters that it leaves out start as they would without it.
    pub init: Option<Values>,
    /// A folder to store the run in, as `forge run` does. Without one, no file is written.
    pub out: Option<PathBuf>,
    /// What to do about a run that is already there. To be resumed, it must have had the same model,
    /// data and settings, except that `draws` may differ.
    pub if_exists: IfExists,
    /// Stop after this many iterations of each chain, warm-up included.
    pub stop_after: Option<usize>,
    /// Stop after this long.
    pub time_limit: Option<Duration>,
    /// What to compute on.
    pub backend: Backend,
    /// How many cores or GPUs to use; by default, all.
    pub devices: Option<usize>,
    /// Whether devices share out a chain's rows.
    pub shard: ShardMode,
}

impl Sampler {
    /// 4 chains of 1000 draws, after 1000 of warm-up.
    pub fn new(seed: u64) -> Sampler {
        let NutsSettings { chains, draws, tuning, .. } = NutsSettings::new(seed);
        Sampler {
            seed,
            chains,
            warmup: tuning.warmup as usize,
            draws: draws as usize,
            target_accept: tuning.target_accept,
            max_depth: tuning.max_depth,
            thin: 1,
            keep: Vec::new(),
            prior: false,
            init: None,
            out: None,
            if_exists: IfExists::Refuse,
            stop_after: None,
            time_limit: None,
            backend: Backend::Auto,
            devices: None,
            shard: ShardMode::Auto,
        }
    }

    fn options(&self) -> FitOptions<'_> {
        let Sampler { backend, devices, shard, if_exists, .. } = *self;
        FitOptions {
            settings: Overrides::default()
                .with("seed", Some(self.seed))
                .with("chains", Some(self.chains))
                .with("warmup", Some(self.warmup))
                .with("draws", Some(self.draws))
                .with("thin", Some(self.thin))
                .with("keep", Some(&self.keep))
                .with("target_accept", Some(self.target_accept))
                .with("max_depth", Some(self.max_depth)),
            prior: self.prior,
            init: self.init.as_ref().map(|values| PointSource::Supplied(&values.0)),
            destination: self
                .out
                .clone()
                .map_or(Destination::Memory, |out| Destination::Folder(out, if_exists)),
            layout: LayoutOptions { backend, devices, shard, shards: None },
            limits: RunLimits {
                deadline: self.time_limit.and_then(|limit| Instant::now().checked_add(limit)),
                stop_after: self.stop_after.map(|last| last as u64),
                ..RunLimits::default()
            },
            job: Job::ALONE,
        }
    }
}

/// Follows a fit, and may cancel it. It is called from a thread other than the caller's.
pub trait Observer: Sync {
    /// Called many times a second, with the iterations that each chain has done.
    fn progress(&self, _iterations: &[usize]) {}

    /// A note or a warning that `forge run` would print.
    fn message(&self, _text: &str) {}

    /// Asked many times a second. If it says so, the fit stops.
    fn is_cancelled(&self) -> bool {
        false
    }
}

/// Hears nothing, and never cancels.
impl Observer for () {}

struct Relay<'a>(&'a dyn Observer);

impl forge_engine::Observer for Relay<'_> {
    fn notify(&self, event: Event) {
        match event {
            Event::Run(RunEvent::Progress(chains)) => {
                self.0.progress(&Vec::from_iter(chains.iter().map(|chain| chain.steps as usize)));
            }
            _ => texts(event).iter().for_each(|text| self.0.message(text)),
        }
    }

    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

impl Posterior {
    /// Draws from the posterior with NUTS.
    ///
    /// ```
    /// let model = forge::Model::compile("param p ~ beta(2, 6)\noutput odds = p / (1 - p)")?;
    /// let mut sampler = forge::Sampler::new(7);
    /// sampler.chains = 2;
    /// let draws = model.bind(&forge::Values::new())?.sample(&sampler)?;
    /// assert_eq!(draws.get("odds").unwrap().shape(), [2, 1000]);
    /// assert!((draws.get("p").unwrap().mean().unwrap() - 0.25).abs() < 0.02);
    /// # Ok::<(), forge::Error>(())
    /// ```
    pub fn sample(&self, sampler: &Sampler) -> Result<Draws, Error> {
        self.sample_with(sampler, &())
    }

    /// The same, with an observer. A fit that stops early gives an error for which
    /// [`Error::is_stop`] holds. If it has a folder, it can then be resumed.
    pub fn sample_with(&self, sampler: &Sampler, observer: &dyn Observer) -> Result<Draws, Error> {
        if sampler.out.is_none() && sampler.if_exists == IfExists::Resume {
            return Err(Error::of("there is nothing to resume without an ⟨out⟩"));
        }
        let program = &self.model.0.for_sampling;
        let (reason, steps) =
            match fit::fit(program, &self.data, &sampler.options(), &Relay(observer))? {
                FitOutcome::Finished(Some(Run::Posterior(run))) => return Draws::new(*run, self),
                FitOutcome::Finished(_) => {
                    unreachable!("this is process 0 of a Bayesian model's fit")
                }
                FitOutcome::Stopped { reason, steps } => (reason, steps),
            };
        let reason = match reason {
            Stop::Cancelled | Stop::CancelledBeforeStart => "cancelled",
            Stop::Deadline => "stopped by ⟨time-limit⟩",
            Stop::StopAfter => "stopped by ⟨stop-after⟩",
        };
        Err(Error {
            is_stop: true,
            ..Error::of(format!("the fit was {reason} after {steps} iterations"))
        })
    }
}
