//! The GPUs that share the rows of some chains, and one round of a pass on them.

use super::shard::{Buffers, KernelShard, Uploads, words_at};
use super::{Array, Error, Gpu, Image, Kernel, Role};
use crate::execute::{Fault, Instance, Memory, Pass, Passes, Share, Shares, ThreadPool};

/// The kernels of the prelude come first.
const SHARED: [&str; 2] = ["gather", "fold"];
/// The share of a GPU's free memory that the chains' buffers may take.
const USABLE: f64 = 0.9;

pub struct GpuGroup {
    kernels: Vec<Kernel>,
    members: Vec<LoadedGpu>,
    /// How many chains fit in one launch. More take turns, with the same results.
    lanes: usize,
    packed: Vec<u64>,
    /// Runs the passes that have no kernel.
    host: ThreadPool,
    pub failure: Option<Error>,
}

struct LoadedGpu {
    gpu: Box<dyn Gpu>,
    /// By kernel.
    shards: Vec<KernelShard>,
    buffers: Buffers<u64>,
    results: Vec<u64>,
}

impl GpuGroup {
    /// Compiles the kernels, and gives each GPU its own rows of this process's `share`.
    ///
    /// # Safety
    /// `image` was compiled with the instance's program, whose imports are set.
    pub unsafe fn new(
        gpus: Vec<Box<dyn Gpu>>,
        image: &Image,
        instance: &Instance,
        chains: usize,
        share: Share,
    ) -> Result<GpuGroup, Error> {
        let own = (0..image.kernels.len()).map(|number| format!("pass_{number}"));
        let names: Vec<String> = SHARED.map(String::from).into_iter().chain(own).collect();
        let (count, passes, frame) = (gpus.len(), instance.program.passes(), &instance.frame);
        let (mut lanes, mut members) = (chains, Vec::new());
        for (place, mut gpu) in gpus.into_iter().enumerate() {
            gpu.load(&image.source, &image.binaries, &names)?;
            let mut uploads = Uploads::new();
            let shards = image.kernels.iter().map(|kernel| {
                let pass = passes[kernel.pass];
                let own = if pass.is_divided(frame) { share } else { Share::ALL };
                let own = own.part(place, count);
                // SAFETY: the caller's promise.
                unsafe { KernelShard::new(&mut *gpu, &mut uploads, kernel, pass, frame, own) }
            });
            let shards: Vec<KernelShard> = shards.collect::<Result<_, _>>()?;
            let words = needs(&shards).into_iter().fold(0, usize::saturating_add);
            let (needed, free) = (words.saturating_mul(8).saturating_add(1), gpu.free_bytes()?);
            lanes = lanes.min((free as f64 * USABLE) as usize / needed);
            if lanes == 0 {
                return Err(Error::Memory { needed, free });
            }
            let (buffers, results) = Default::default();
            members.push(LoadedGpu { gpu, shards, buffers, results });
        }
        for LoadedGpu { gpu, shards, buffers, .. } in &mut members {
            let [packed, terms, scratch, partials, results] =
                needs(shards).map(|words| gpu.allocate(words * lanes));
            *buffers = Buffers {
                packed: packed?,
                terms: terms?,
                scratch: scratch?,
                partials: partials?,
                results: results?,
            };
            shards.iter_mut().try_for_each(|shard| shard.send_arguments(&mut **gpu, *buffers))?;
        }
        let (kernels, host) = (image.kernels.clone(), ThreadPool::serial());
        Ok(GpuGroup { kernels, members, lanes, packed: Vec::new(), host, failure: None })
    }

    /// The names of its GPUs.
    pub fn names(&self) -> Vec<String> {
        self.members.iter().map(|member| member.gpu.name().into()).collect()
    }

    fn kernel_of(&self, pass: &Pass) -> Option<usize> {
        self.kernels.iter().position(|kernel| kernel.pass == pass.number)
    }

    /// Adds the results to the totals, or else appends them to `merged`.
    ///
    /// # Safety
    /// As for `Passes::run`.
    unsafe fn rounds(
        &mut self,
        number: usize,
        pass: &Pass,
        instances: &mut [&mut Instance],
        mut merged: Option<&mut Vec<u64>>,
    ) -> Result<(), Fault> {
        let rounds = instances.chunks_mut(self.lanes).try_for_each(|some| {
            // SAFETY: the caller's promise.
            unsafe { self.round(number, pass, some, merged.as_deref_mut()) }
        });
        rounds.map_err(|error| {
            self.failure = Some(error);
            Fault::Device
        })
    }

    /// # Safety
    /// As for `Passes::run`, with no more instances than lanes.
    unsafe fn round(
        &mut self,
        number: usize,
        pass: &Pass,
        instances: &mut [&mut Instance],
        mut merged: Option<&mut Vec<u64>>,
    ) -> Result<(), Error> {
        let (kernel, chains) = (&self.kernels[number], instances.len());
        self.packed.clear();
        for Instance { frame, .. } in instances.iter().map(|instance| &**instance) {
            self.packed.extend(kernel.scalars.iter().map(|&slot| frame.get(slot)));
            let is_sent = |array: &&Array| matches!(array.role, Role::Input | Role::Output);
            for array in kernel.arrays.iter().filter(is_sent) {
                let room = frame.get(array.room) as usize;
                // SAFETY: the steps before have made the array, with this much room.
                self.packed.extend(unsafe { words_at(frame, array.address, 0..room) });
            }
        }
        // Every GPU is set going before any is waited for.
        for LoadedGpu { gpu, shards, buffers, .. } in &mut self.members {
            let shard = &shards[number];
            gpu.upload(buffers.packed, &self.packed)?;
            for (kernel, blocks) in
                [SHARED.len() + number, 0, 1].into_iter().zip(shard.grids(chains))
            {
                if blocks > 0 {
                    // SAFETY: the arguments' buffers have room for `lanes` chains.
                    unsafe { gpu.launch(kernel, blocks, shard.arguments, chains) }?;
                }
            }
        }
        for LoadedGpu { gpu, shards, buffers, results } in &mut self.members {
            let shard = &shards[number];
            results.resize(chains * shard.needs.results, 0);
            gpu.download(buffers.results, results)?;
            if kernel.arrays.iter().any(|array| array.role == Role::Output) {
                gpu.download(buffers.packed, &mut self.packed)?;
                for (instance, packed) in
                    instances.iter().zip(self.packed.chunks(shard.needs.packed))
                {
                    // SAFETY: the caller's promise.
                    unsafe { copy_rows(kernel, shard, packed, &instance.frame) };
                }
            }
        }
        for (chain, instance) in instances.iter_mut().enumerate() {
            let nodes = self.members.iter().flat_map(|LoadedGpu { shards, results, .. }| {
                let KernelShard { nodes, words, needs, .. } = &shards[number];
                let results = &results[chain * needs.results..];
                let nodes = nodes.iter().enumerate();
                nodes.map(move |(place, node)| (node.clone(), &results[place * words..][..*words]))
            });
            match &mut merged {
                Some(merged) => instance.merge_results(pass, nodes, merged),
                // SAFETY: the caller's promise.
                None => unsafe { instance.add_results(pass, nodes) },
            }
        }
        Ok(())
    }
}

/// The most of each buffer that any kernel needs for one chain.
fn needs(shards: &[KernelShard]) -> [usize; 5] {
    shards.iter().fold([0; 5], |most, KernelShard { needs, .. }| {
        let own = [needs.packed, needs.terms, needs.scratch, needs.partials, needs.results];
        std::array::from_fn(|buffer| most[buffer].max(own[buffer]))
    })
}

/// Copies a GPU's own rows of each output back into a chain's arrays.
///
/// # Safety
/// The arrays have been made, and nothing refers to them now.
unsafe fn copy_rows(kernel: &Kernel, shard: &KernelShard, packed: &[u64], frame: &Memory) {
    let arrays = kernel.arrays.iter().zip(&shard.places);
    for (array, place) in arrays.filter(|(array, _)| array.role == Role::Output) {
        let (width, start) = (frame.get(array.row_words) as usize, frame.get(array.address));
        let own = &packed[place[0] as usize..][shard.rows.start * width..shard.rows.end * width];
        // SAFETY: the caller's promise; the array has a row for each of the axis's.
        unsafe {
            (start as *mut u64).add(shard.rows.start * width).copy_from(own.as_ptr(), own.len())
        };
    }
}

impl Passes for GpuGroup {
    unsafe fn run(&mut self, pass: &Pass, instances: &mut [&mut Instance]) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.kernel_of(pass) {
                Some(number) => self.rounds(number, pass, instances, None),
                None => self.host.run(pass, instances),
            }
        }
    }
}

/// The share is the one that the group was made for.
impl Shares for GpuGroup {
    unsafe fn run_share(
        &mut self,
        pass: &Pass,
        instances: &mut [&mut Instance],
        share: Share,
        results: &mut Vec<u64>,
    ) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.kernel_of(pass) {
                Some(number) => self.rounds(number, pass, instances, Some(results)),
                None => self.host.run_share(pass, instances, share, results),
            }
        }
    }
}
