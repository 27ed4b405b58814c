//! Evaluates a posterior with its passes on GPUs, for many chains at once. Starts, outputs and the
//! careful gradient, where that is only a fallback, stay on the host.

use std::sync::{Mutex, MutexGuard, PoisonError};

use forge_runtime::cuda::{self, Gpu, Group};
use forge_runtime::execute::run_together;
use forge_runtime::target::{Evaluator, Fault, Query};

use super::bound::Bound;
use super::evaluator::Native;
use super::{Loaded, Posterior};
use crate::compile::Module;

/// A posterior's data on its GPUs.
pub struct Acceleration<'a> {
    loaded: Loaded<'a>,
    /// How many chains each group is to run at once.
    lanes: usize,
    /// The groups that no evaluator has.
    idle: Mutex<Vec<Group>>,
    failure: Mutex<Option<cuda::Error>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Acceleration<'a> {
    /// Each group of GPUs shares out the rows, and runs its share of `chains`.
    pub fn new(
        loaded: Loaded<'a>,
        groups: Vec<Vec<Box<dyn Gpu>>>,
        chains: usize,
    ) -> Result<Self, cuda::Error> {
        let Module { main, kernels, .. } = loaded.module;
        let image = kernels.as_ref().expect("it was compiled for GPUs").link(|id| main.slots[&id]);
        let (lanes, instance) = (chains.div_ceil(groups.len()), loaded.instance(&[]));
        let groups = groups.into_iter().map(|gpus| {
            // SAFETY: the image and the program are of one module, whose imports are set.
            unsafe { Group::new(gpus, (&image, &main.program, &instance.frame), lanes) }
        });
        Ok(Self {
            idle: Mutex::new(groups.collect::<Result<_, _>>()?),
            loaded,
            lanes,
            failure: Mutex::default(),
        })
    }

    /// What made an evaluation end in `Fault::Device`.
    pub fn failure(&self) -> Option<cuda::Error> {
        lock(&self.failure).clone()
    }
}

pub struct Accelerated<'a, 'm> {
    posterior: &'a Posterior<'m>,
    acceleration: &'a Acceleration<'m>,
    /// Present until this is dropped.
    group: Option<Group>,
    /// One for each chain that has been evaluated at once.
    lanes: Vec<Bound<'a>>,
    host: Native<'a, 'm>,
}

impl<'a, 'm> Accelerated<'a, 'm> {
    /// There can be as many of these at once as there are groups.
    pub fn new(posterior: &'a Posterior<'m>, acceleration: &'a Acceleration<'m>) -> Self {
        let group =
            lock(&acceleration.idle).pop().expect("each evaluator has a group of GPUs to itself");
        Self {
            posterior,
            acceleration,
            group: Some(group),
            lanes: Vec::new(),
            host: Native::new(posterior),
        }
    }
}

impl Drop for Accelerated<'_, '_> {
    fn drop(&mut self) {
        lock(&self.acceleration.idle).extend(self.group.take());
    }
}

impl Evaluator for Accelerated<'_, '_> {
    fn lanes(&self) -> usize {
        self.acceleration.lanes
    }

    fn gradients(&mut self, queries: &mut [Query]) {
        let (loaded, group) =
            (&self.acceleration.loaded, self.group.as_mut().expect("it has not been dropped"));
        if self.lanes.len() < queries.len() {
            self.lanes.resize_with(queries.len(), || Bound::new(loaded, self.posterior));
        }
        let instances = self.lanes.iter_mut().zip(&*queries).map(|(lane, query)| {
            lane.move_to(query.position);
            &mut lane.instance
        });
        // SAFETY: `Bound::new` set every import, and the group was made for this program.
        let outcome = unsafe { run_together(&mut instances.collect::<Vec<_>>(), group) };
        if let Some(failure) = group.failure.take() {
            *lock(&self.acceleration.failure) = Some(failure);
        }
        let is_careful = self.posterior.ordinary.is_none();
        for (lane, query) in self.lanes.iter().zip(queries) {
            // SAFETY: it is a gradient program, and has run.
            query.answer = match outcome.and_then(|()| unsafe { lane.result(query.gradient) }) {
                Ok((_, false)) if !is_careful => {
                    self.host.careful_gradient(query.position, query.gradient)
                }
                result => result.map(|(density, _)| density),
            };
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

    fn failed_solves(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.instance.failed_solves()).sum::<u64>()
            + self.host.failed_solves()
    }
}
