//! Evaluates blocks of walkers, by machine code or on a GPU.

use forge_compiler::compile::Results;
use forge_inference::density::Fault;
use forge_inference::vmc::{BLOCK, Quantity, WalkerEvaluator, Wavefunction};
use forge_runtime::cuda::{Gpu, GpuGroup};
use forge_runtime::execute::{Instance, Share, ThreadPool, run_together};

use super::TrialWavefunction;
use crate::diagnose;
use crate::environment::LoadedModule;
use crate::gpu_check::{GpuError, lock};

/// The most numbers that the results of one launch on a GPU may hold.
const MOST_PER_LAUNCH: usize = 1 << 25;

/// One GPU, loaded for a share of the walkers.
pub struct LoadedGpu {
    pub blocks: usize,
    /// By quantity. One that has none is evaluated on the CPU.
    groups: [Option<GpuGroup>; Quantity::ALL.len()],
}

pub struct Batches<'a, 'm> {
    wavefunction: &'a TrialWavefunction<'m>,
    lanes: usize,
    /// The parameters, then a run of the batch for each coordinate, and one for the force's
    /// weights. It is never reallocated.
    position: Vec<f64>,
    /// By quantity. Each is loaded when it is first asked for.
    programs: [Option<LoadedQuantity<'a>>; Quantity::ALL.len()],
    /// It goes back to the wavefunction when this is dropped.
    gpu: Option<LoadedGpu>,
    pool: ThreadPool,
}

struct LoadedQuantity<'a> {
    instance: Instance<'a>,
    loaded: LoadedModule<'a>,
    rows: usize,
}

impl<'m> TrialWavefunction<'m> {
    /// Moves one quantity to GPUs, each of which is to hold so many `blocks` of walkers. Every
    /// quantity needs the same GPUs, opened anew.
    pub fn accelerate(
        &mut self,
        quantity: Quantity,
        gpus: Vec<Box<dyn Gpu>>,
        blocks: &[usize],
    ) -> Result<(), GpuError> {
        self.is_on_cpu = false;
        let mut loaded_gpus = lock(&self.gpus);
        let busy = gpus.into_iter().zip(blocks).filter(|&(_, &blocks)| blocks > 0);
        for (place, (gpu, &blocks)) in busy.enumerate() {
            let loaded =
                self.load(quantity, self.lanes(blocks), true).map_err(diagnose::failed_load)?;
            let (image, instance) = (loaded.module.image(), loaded.instance(&[]));
            // SAFETY: the image and the program are of one module, whose imports are set.
            let group = unsafe { GpuGroup::new(vec![gpu], &image, &instance, 1, Share::ALL) }?;
            if place == loaded_gpus.len() {
                loaded_gpus.push(LoadedGpu { blocks, groups: Default::default() });
            }
            loaded_gpus[place].groups[quantity as usize] = Some(group);
        }
        Ok(())
    }

    pub fn leave_gpus(&mut self) {
        self.is_on_cpu = true;
        lock(&self.gpus).clear();
    }

    /// How many of a GPU's blocks one launch takes.
    fn lanes(&self, blocks: usize) -> usize {
        let widest =
            Quantity::ESSENTIAL.map(|quantity| self.rows(quantity)).into_iter().fold(0, usize::max);
        (MOST_PER_LAUNCH / (BLOCK * (widest + self.coordinates()))).clamp(1, blocks)
    }

    fn load(
        &self,
        quantity: Quantity,
        lanes: usize,
        for_gpus: bool,
    ) -> Result<LoadedModule<'m>, Fault> {
        let module = self.module(quantity, for_gpus).map_err(|_| Fault::Compiler)?;
        LoadedModule::new(module, self.bound.env.of_batch(lanes * BLOCK))
    }
}

impl<'a, 'm> Batches<'a, 'm> {
    /// On an idle GPU that was loaded for this many blocks, if there is one.
    pub fn for_blocks(wavefunction: &'a TrialWavefunction<'m>, blocks: usize) -> Self {
        let mut idle = lock(&wavefunction.gpus);
        match idle.iter().position(|gpu| gpu.blocks == blocks) {
            Some(place) => Self::on_gpu(wavefunction, idle.remove(place)),
            None => Self::on_cpu(wavefunction),
        }
    }

    pub fn on_cpu(wavefunction: &'a TrialWavefunction<'m>) -> Self {
        Self::new(wavefunction, 1, None)
    }

    pub fn on_gpu(wavefunction: &'a TrialWavefunction<'m>, gpu: LoadedGpu) -> Self {
        Self::new(wavefunction, wavefunction.lanes(gpu.blocks), Some(gpu))
    }

    fn new(wavefunction: &'a TrialWavefunction<'m>, lanes: usize, gpu: Option<LoadedGpu>) -> Self {
        let position =
            wavefunction.bound.blank_position((wavefunction.coordinates() + 1) * lanes * BLOCK);
        let (programs, pool) = (Default::default(), ThreadPool::serial());
        Self { wavefunction, lanes, position, programs, gpu, pool }
    }

    /// Of the GPUs that evaluate a quantity, if any do.
    pub fn names(&self, quantity: Quantity) -> Option<Vec<String>> {
        self.gpu.as_ref()?.groups[quantity as usize].as_ref().map(GpuGroup::names)
    }
}

impl Drop for Batches<'_, '_> {
    fn drop(&mut self) {
        lock(&self.wavefunction.gpus).extend(self.gpu.take());
    }
}

impl WalkerEvaluator for Batches<'_, '_> {
    fn lanes(&self) -> usize {
        self.lanes
    }

    fn evaluate(
        &mut self,
        quantity: Quantity,
        parameters: &[f64],
        blocks: &mut dyn Iterator<Item = &[f64]>,
    ) -> Result<&[f64], Fault> {
        let (own, batch) = self.position.split_at_mut(parameters.len());
        own.copy_from_slice(parameters);
        for (lane, block) in blocks.enumerate() {
            for (run, row) in batch.chunks_mut(self.lanes * BLOCK).zip(block.chunks(BLOCK)) {
                run[lane * BLOCK..][..BLOCK].copy_from_slice(row);
            }
        }
        let mut group = self.gpu.as_mut().and_then(|gpu| gpu.groups[quantity as usize].as_mut());
        let LoadedQuantity { instance, loaded, rows } = match &mut self.programs[quantity as usize]
        {
            Some(program) => program,
            none => {
                let loaded = self.wavefunction.load(quantity, self.lanes, group.is_some())?;
                let (instance, rows) =
                    (loaded.instance(&self.position), self.wavefunction.rows(quantity));
                none.insert(LoadedQuantity { instance, loaded, rows })
            }
        };
        // SAFETY: every import is set, to what lives as long as `self`, and any group was made for
        // this program and batch.
        let outcome = unsafe {
            match group.as_deref_mut() {
                Some(group) => run_together(&mut [instance], group),
                None => instance.run(&mut self.pool),
            }
        };
        if let Some(failure) = group.and_then(|group| group.failure.take()) {
            *lock(&self.wavefunction.failure) = Some(failure);
            return Err(Fault::Device);
        }
        outcome?;
        let Results::Batch(slot) = loaded.module.results else { return Err(Fault::Compiler) };
        let results = instance.frame.get(slot) as *const f64;
        let columns = if quantity == Quantity::Force { 1 } else { self.lanes * BLOCK };
        // SAFETY: the program has run, and its result has that many rows and columns.
        Ok(unsafe { std::slice::from_raw_parts(results, *rows * columns) })
    }
}
