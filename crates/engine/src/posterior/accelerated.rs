//! A posterior's data on its GPUs.

use std::sync::Mutex;

use forge_runtime::cuda::{self, Gpu, GpuGroup};

use crate::environment::LoadedModule;
use crate::gpu_check::lock;

pub struct Acceleration {
    /// How many chains each group is to run at once.
    pub lanes: usize,
    /// The groups that no evaluator has.
    pub idle: Mutex<Vec<GpuGroup>>,
}

impl Acceleration {
    /// Each group of GPUs shares out the rows, and runs its share of `chains`.
    pub fn new(
        loaded: &LoadedModule,
        groups: Vec<Vec<Box<dyn Gpu>>>,
        chains: usize,
    ) -> Result<Self, cuda::Error> {
        let image = loaded.module.image();
        let (lanes, instance) = (chains.div_ceil(groups.len()), loaded.instance(&[]));
        let share = loaded.env.share();
        let groups = groups.into_iter().map(|gpus| {
            // SAFETY: the image and the program are of one module, whose imports are set.
            unsafe { GpuGroup::new(gpus, &image, &instance, lanes, share) }
        });
        Ok(Self { idle: Mutex::new(groups.collect::<Result<_, _>>()?), lanes })
    }

    /// What made an evaluation end in `Fault::Device`, once its evaluator has been dropped.
    pub fn failure(&self) -> Option<cuda::Error> {
        lock(&self.idle).iter().find_map(|group| group.failure.clone())
    }
}

/// A group of GPUs that one evaluator has to itself.
pub struct Lease<'a> {
    acceleration: &'a Acceleration,
    /// Present until this is dropped.
    group: Option<GpuGroup>,
}

impl<'a> Lease<'a> {
    pub fn new(acceleration: &'a Acceleration) -> Self {
        Self { acceleration, group: lock(&acceleration.idle).pop() }
    }

    pub fn group(&mut self) -> &mut GpuGroup {
        self.group.as_mut().expect("there is a group for each evaluator")
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        lock(&self.acceleration.idle).extend(self.group.take());
    }
}
