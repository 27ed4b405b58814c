//! Sampling into memory.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::thread;

use forge_runtime::run::{Recipe, Settings};
use forge_runtime::sampler::{Breakdown, Chain, ChainState, MetricKind, Request, Tuning};
use forge_runtime::target::{Fault, Target, Variable};
use ndarray::{ArrayD, ArrayViewD};

use super::{Error, Model, Posterior, deeply, shaped};

use crate::posterior;
use crate::threads::in_parallel;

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
        Sampler { seed, chains: 4, warmup: 1000, draws: 1000, target_accept: 0.8, max_depth: 10 }
    }
}

/// The draws of every parameter and output.
#[derive(Clone, Debug)]
pub struct Draws {
    variables: BTreeMap<String, ArrayD<f64>>,
    divergences: usize,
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
}

/// What some chains have drawn, one after another.
struct Drawn {
    /// By variable.
    elements: Vec<Vec<f64>>,
    divergences: usize,
}

impl Posterior<'_> {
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
        let &Sampler { seed, chains, warmup, draws, target_accept, max_depth } = sampler;
        let tuning = Tuning {
            seed,
            warmup: warmup as u64,
            target_accept,
            max_depth,
            metric: MetricKind::Auto,
        };
        let settings = Settings { chains, draws: draws as u64, thin: 1, keep: Vec::new(), tuning };
        if let Some(fault) = settings.fault() {
            return Err(Error::of(fault));
        }
        let model = self.model;
        let target = &deeply(|| model.join(&model.for_sampling, &self.dataset, self.kernels))?;
        target.joined.demand_room(&settings, 1).map_err(|error| model.fail(&[error]))?;
        let factors = [chains, draws, target.variables().iter().map(Variable::elements).sum()];
        let bytes = factors.iter().fold(size_of::<f64>(), |all, &n| all.saturating_mul(n));
        posterior::demand_memory(bytes as u64, "holding the draws", "take fewer draws")
            .map_err(|error| model.fail(&[error]))?;
        let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let numbers = Vec::from_iter(0..chains);
        let run = |share| run_chains(model, target, &settings, share);
        let shares = in_parallel(numbers.chunks(chains.div_ceil(cores)), run).map_err(Error::of)?;
        let shares = shares.into_iter().collect::<Result<Vec<Drawn>, Error>>()?;
        let variables = target.variables().iter().enumerate().map(|(place, variable)| {
            let elements = shares.iter().flat_map(|share| &share.elements[place]).copied();
            (variable.name.clone(), shaped(&[chains, draws], variable, elements.collect()))
        });
        let divergences = shares.iter().map(|share| share.divergences).sum();
        Ok(Draws { variables: variables.collect(), divergences })
    }
}

fn run_chains(
    model: &Model,
    target: &posterior::Posterior,
    settings: &Settings,
    numbers: &[usize],
) -> Result<Drawn, Error> {
    let (mut evaluator, variables) = (target.evaluator(), target.variables());
    let mut drawn = Drawn { elements: vec![Vec::new(); variables.len()], divergences: 0 };
    let mut row = vec![0; variables.iter().map(Variable::elements).sum()];
    let explain = |fault: Fault, position: &[f64], key| {
        model.fail(&[target.explain_fault(fault, position, key)])
    };
    for &number in numbers {
        let mut chain = Chain::new(ChainState::new(settings.tuning, number, target.dimension()));
        while chain.state().iteration() < settings.iterations() {
            let Request { is_start, position, gradient } = chain.request();
            let started = if is_start { evaluator.start(position) } else { Ok(()) };
            let density = started.and_then(|()| evaluator.gradient(position, gradient));
            let density = density.map_err(|fault| explain(fault, position, None))?;
            let (step, state) = (chain.feed(density), chain.state());
            let transition = match step {
                Ok(Some(transition)) if state.iteration() > settings.tuning.warmup => transition,
                Ok(_) => continue,
                Err(Breakdown::NoStart) => {
                    return Err(model.fail(&[target.explain_start(state.position())]));
                }
                Err(Breakdown::Runaway { .. }) => {
                    return Err(Error::of(
                        "a chain ran off to infinity, so the posterior seems to be improper",
                    ));
                }
            };
            let (position, key) = (state.position(), state.output_key());
            evaluator
                .record(position, key, &mut row)
                .map_err(|fault| explain(fault, position, Some(key)))?;
            drawn.divergences += usize::from(transition.divergent);
            let mut words = row.iter();
            for (variable, elements) in variables.iter().zip(&mut drawn.elements) {
                let real =
                    |&word| if variable.is_int { word as i64 as f64 } else { f64::from_bits(word) };
                elements.extend(words.by_ref().take(variable.elements()).map(real));
            }
        }
    }
    Ok(drawn)
}
