//! Sampling into memory.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::thread;

use forge_engine::bind;
use forge_engine::run::{self, Recipe, Settings};
use forge_inference::density::{Density, Variable};
use ndarray::{ArrayD, ArrayViewD};

use super::{Error, Posterior, deeply, shaped};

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
}

impl Sampler {
    /// 4 chains of 1000 draws, after 1000 of warm-up.
    pub fn new(seed: u64) -> Sampler {
        let Settings { chains, draws, tuning, .. } = Settings::new(seed);
        Sampler {
            seed,
            chains,
            warmup: tuning.warmup as usize,
            draws: draws as usize,
            target_accept: tuning.target_accept,
            max_depth: tuning.max_depth,
        }
    }

    fn settings(&self) -> Result<Settings, Error> {
        let mut settings = Settings::new(self.seed);
        let Settings { chains, draws, tuning, .. } = &mut settings;
        (*chains, *draws, tuning.warmup) = (self.chains, self.draws as u64, self.warmup as u64);
        (tuning.target_accept, tuning.max_depth) = (self.target_accept, self.max_depth);
        settings.fault().map_or(Ok(settings), |fault| Err(Error::of(fault)))
    }
}

/// The draws of every parameter and output.
#[derive(Clone, Debug)]
pub struct Draws {
    variables: BTreeMap<String, ArrayD<f64>>,
    divergences: usize,
    warnings: Vec<String>,
}

impl Draws {
    /// One variable's draws. The axes are the chain, the draw and then its own. Ints become reals.
    pub fn get(&self, variable: &str) -> Option<ArrayViewD<'_, f64>> {
        Some(self.variables.get(variable)?.view())
    }

    /// How many draws ended in a divergence. With any, the draws may be biased.
    pub fn divergences(&self) -> usize {
        self.divergences
    }

    /// The reasons to doubt these draws that `forge run` would give, the gravest first: divergences,
    /// chains that disagree, too few effective draws and the like.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Posterior {
    /// Draws from the posterior with NUTS, on every core.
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
        let settings = sampler.settings()?;
        deeply(|| sample(self, &settings))
    }
}

fn sample(Posterior { model, owned }: &Posterior, settings: &Settings) -> Result<Draws, Error> {
    let (model, outer) = (&model.0, [settings.chains, settings.draws as usize]);
    let target = forge_engine::posterior::Posterior::new(
        &owned.program().model,
        &model.for_sampling,
        owned.dataset(),
        bind::native_kernels()?,
    )
    .map_err(|error| model.fail(&[error]))?;
    target.bound.require_room(settings, 1).map_err(|error| model.fail(&[error]))?;
    // They are held twice, while they are sorted by variable.
    let factors = [
        2,
        outer[0],
        outer[1],
        target.variables().iter().map(Variable::elements).sum::<usize>()
            + run::SAMPLER_COLUMNS.len(),
    ];
    let bytes = factors.iter().fold(size_of::<f64>(), |all, &n| all.saturating_mul(n));
    bind::require_memory(bytes as u64, "holding the draws", "take fewer draws")
        .map_err(|error| model.fail(&[error]))?;
    let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let (draws, summary) = run::sample_in_memory(&target, settings, cores).map_err(|error| {
        target.explain_run(&error).map_or_else(|| Error::of(&error), |cause| model.fail(&[cause]))
    })?;
    let variables = (target.variables().iter().zip(draws))
        .map(|(variable, elements)| (variable.name.clone(), shaped(&outer, variable, elements)));
    Ok(Draws {
        variables: variables.collect(),
        divergences: summary.totals.divergences as usize,
        warnings: summary.warnings.into_iter().map(|warning| warning.message).collect(),
    })
}
