//! Evaluates a posterior by running its machine code.

use forge_inference::density::{Evaluator, Fault};
use forge_inference::hierarchy::Multilevel;
use forge_runtime::execute::ThreadPool;

use super::Posterior;
use super::guides::GuideInvocations;
use crate::bind::invocation::Invocation;

impl Posterior<'_> {
    /// Whether the gradient at a position needs no fallback. `gradient` gets the fast path's.
    pub fn fast_path_answers(&self, position: &[f64], gradient: &mut [f64]) -> Result<bool, Fault> {
        let Some(loaded) = &self.fast_path else { return Ok(false) };
        let mut invocation = Invocation::new(loaded, &self.bound);
        Ok(invocation.gradient(position, &mut ThreadPool::serial(), gradient)?.1)
    }
}

pub struct CpuEvaluator<'a, 'm> {
    posterior: &'a Posterior<'m>,
    pub pool: ThreadPool,
    fast_path: Option<Invocation<'a>>,
    fallback: Option<Invocation<'a>>,
    record: Option<Invocation<'a>>,
    guides: GuideInvocations<'a>,
}

impl<'a, 'm> CpuEvaluator<'a, 'm> {
    pub fn new(posterior: &'a Posterior<'m>) -> Self {
        let [fast_path, record] = [&posterior.fast_path, &posterior.record]
            .map(|loaded| loaded.as_ref().map(|loaded| Invocation::new(loaded, &posterior.bound)));
        let pool = ThreadPool::new(posterior.devices, posterior.threads).shared_by(posterior.lanes);
        Self {
            posterior,
            pool,
            fast_path,
            fallback: None,
            record,
            guides: posterior.guides.invocations(&posterior.bound),
        }
    }

    pub fn fallback_gradient(
        &mut self,
        position: &[f64],
        gradient: &mut [f64],
    ) -> Result<f64, Fault> {
        let fallback = match &mut self.fallback {
            Some(fallback) => fallback,
            none => none.insert(Invocation::new(self.posterior.fallback()?, &self.posterior.bound)),
        };
        Ok(fallback.gradient(position, &mut self.pool, gradient)?.0)
    }
}

impl Evaluator for CpuEvaluator<'_, '_> {
    fn gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        if let Some(fast_path) = &mut self.fast_path
            && let (density, true) = fast_path.gradient(position, &mut self.pool, gradient)?
        {
            return Ok(density);
        }
        self.fallback_gradient(position, gradient)
    }

    fn record(&mut self, position: &[f64], key: u64, row: &mut [u64]) -> Result<(), Fault> {
        let program = self.record.as_mut().expect("the model was compiled to be sampled");
        let variables = self.posterior.bound.variables.iter();
        let lengths = variables.map(|one| (!one.axes.is_empty()).then(|| one.elements()));
        // SAFETY: it gives the parameters and outputs, which those are.
        unsafe { program.record(position, key, &mut self.pool, lengths, row) }
    }

    fn start(&mut self, position: &mut [f64]) -> Result<(), Fault> {
        self.posterior.bound.apply_starts(position)
    }

    fn draw_from_prior(&mut self, position: &mut [f64], key: u64) -> Result<(), Fault> {
        self.guides.draw_from_prior(position, key)
    }

    fn multilevel(&mut self) -> &mut dyn Multilevel {
        &mut self.guides
    }

    fn failed_solves(&self) -> u64 {
        let programs = [&self.fast_path, &self.fallback, &self.record].into_iter().flatten();
        programs.map(|program| program.instance.failed_solves()).sum()
    }
}
