//! Evaluates many chains in lockstep, so that they share each pass over the data, each launch on the
//! GPUs and each collective. Starts, outputs and the fallback, where that is only a
//! fallback, go one by one on the host.

use forge_compiler::compile::{Import, Module};
use forge_inference::density::{Evaluator, Fault, Query};
use forge_inference::hierarchy::Multilevel;

use super::Posterior;
use super::accelerated::Lease;
use super::evaluator::CpuEvaluator;
use crate::bind::invocation::{Invocation, run};
use crate::environment::LoadedModule;

/// Data of fewer bytes than this stays in the cache from one gradient to the next.
const CACHED: usize = 16 << 20;
/// Passes are memory-bound if they read this many bytes for each nanosecond of estimated work.
const MEMORY_BOUND: f64 = 2.0;
/// More chains than this gain nothing further, and crowd one another out of the cache.
const MOST_LANES: usize = 8;
/// Nor may the sums that they add to take more words than this between them.
const MOST_WORDS: usize = 1 << 14;

impl Posterior<'_> {
    /// Has each evaluator, which will have `chains` chains, read the data once for several of them,
    /// if reading it takes much of the time.
    pub fn share_passes_if_faster(&mut self, chains: usize) {
        let LoadedModule { module: Module { graph, main, .. }, env, .. } = self.usual();
        let words = main.imports.iter().map(|(import, _)| match *import {
            Import::Node(id) | Import::Tiled(id) if !graph.is_scalar(id) => {
                env.extents(graph, id).into_iter().product()
            }
            _ => 0,
        });
        let bytes = words.sum::<usize>() * size_of::<u64>();
        let axes = self.cost().axes;
        let time: f64 = axes.iter().map(|axis| axis.time).sum();
        let widest = axes.iter().map(|axis| axis.words).fold(1, usize::max);
        if bytes >= CACHED && bytes as f64 >= MEMORY_BOUND * time {
            self.share_passes(chains.min(MOST_LANES).min(MOST_WORDS / widest));
        }
    }

    /// Has each evaluator take up to `lanes` chains through the rows together.
    pub fn share_passes(&mut self, lanes: usize) {
        self.lanes = lanes.max(1);
    }
}

pub struct LockstepEvaluator<'a, 'm> {
    posterior: &'a Posterior<'m>,
    loaded: &'a LoadedModule<'m>,
    gpus: Option<Lease<'a>>,
    /// One for each chain that has been evaluated at once.
    lanes: Vec<Invocation<'a>>,
    host: CpuEvaluator<'a, 'm>,
}

impl<'a, 'm> LockstepEvaluator<'a, 'm> {
    /// On GPUs, there can be as many of these at once as there are groups. Among peers, only one.
    pub fn new(posterior: &'a Posterior<'m>) -> Self {
        Self {
            posterior,
            loaded: posterior.usual(),
            gpus: posterior.acceleration.as_ref().map(Lease::new),
            lanes: Vec::new(),
            host: CpuEvaluator::new(posterior),
        }
    }
}

impl Evaluator for LockstepEvaluator<'_, '_> {
    fn lanes(&self) -> usize {
        match (&self.posterior.acceleration, self.posterior.peers()) {
            (Some(gpus), _) => gpus.lanes,
            (None, Some(_)) => usize::MAX,
            (None, None) => self.posterior.lanes,
        }
    }

    fn gradients(&mut self, queries: &mut [Query]) {
        if self.lanes.len() < queries.len() {
            self.lanes
                .resize_with(queries.len(), || Invocation::new(self.loaded, &self.posterior.bound));
        }
        let instances = self.lanes.iter_mut().zip(&mut *queries).map(|(lane, query)| {
            query.failed_solves = lane.instance.failed_solves();
            lane.move_to(query.position);
            &mut lane.instance
        });
        let (instances, peers) = (&mut instances.collect::<Vec<_>>(), self.posterior.peers());
        let positions = queries.iter().flat_map(|query| query.position).copied();
        let alike = peers.map_or(Ok(()), |peers| peers.set_checksum(positions));
        // SAFETY: `Invocation::new` set every import, and any group was made for this program.
        let mut outcome = alike.and_then(|()| unsafe {
            match &mut self.gpus {
                Some(gpus) => run(instances, gpus.group(), peers),
                None => run(instances, &mut self.host.pool, peers),
            }
        });
        let is_fallback = self.posterior.fast_path.is_none();
        for (lane, query) in self.lanes.iter().zip(&mut *queries) {
            let before = query.failed_solves + self.host.failed_solves();
            // SAFETY: it is a gradient program, and has run.
            query.answer = match outcome.and_then(|()| unsafe { lane.result(query.gradient) }) {
                Ok((_, false)) if !is_fallback => {
                    self.host.fallback_gradient(query.position, query.gradient)
                }
                result => result.map(|(density, _)| density),
            };
            query.failed_solves =
                lane.instance.failed_solves() + self.host.failed_solves() - before;
            if query.answer.is_err_and(|fault| fault != Fault::Check) {
                outcome = query.answer.map(drop);
            }
        }
        // After a fault of its own, a process is out of step and must not meet its peers again.
        if let Err(fault) = outcome {
            queries.iter_mut().for_each(|query| query.answer = Err(fault));
        }
    }

    fn gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        let mut query = [Query::new(position, gradient)];
        self.gradients(&mut query);
        query[0].answer
    }

    fn record(&mut self, position: &[f64], key: u64, row: &mut [u64]) -> Result<(), Fault> {
        self.host.record(position, key, row)
    }

    fn start(&mut self, position: &mut [f64]) -> Result<(), Fault> {
        self.host.start(position)
    }

    fn draw_from_prior(&mut self, position: &mut [f64], key: u64) -> Result<(), Fault> {
        self.host.draw_from_prior(position, key)
    }

    fn multilevel(&mut self) -> &mut dyn Multilevel {
        self.host.multilevel()
    }

    fn failed_solves(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.instance.failed_solves()).sum::<u64>()
            + self.host.failed_solves()
    }
}
