//! The GPUs that share the rows of some chains, and one round of a pass on them.

use super::resident::{Buffers, Resident, Uploads, words_at};
use super::{Error, Gpu, Image, Kernel, Role};
use crate::execute::Fault;
use crate::execute::{Instance, Memory, Pass, Passes, Program, Share, Shares, ThreadPool};

/// The kernels of the prelude come first.
const SHARED: [&str; 2] = ["gather", "fold"];
/// The share of a GPU's free memory that the chains' buffers may take.
const USABLE: f64 = 0.9;

pub struct Group {
    kernels: Vec<Kernel>,
    members: Vec<Member>,
    /// How many chains fit in one launch. More take turns, with the same results.
    lanes: usize,
    packed: Vec<u64>,
    /// Runs the passes that have no kernel.
    host: ThreadPool,
    pub failure: Option<Error>,
}

struct Member {
    gpu: Box<dyn Gpu>,
    /// By kernel.
    residents: Vec<Resident>,
    buffers: Buffers<u64>,
    results: Vec<u64>,
}

impl Group {
    /// Compiles the kernels, and gives each GPU its own rows of this process's `share`.
    ///
    /// # Safety
    /// `image` was compiled with `program`, and `frame` holds that program's imports.
    pub unsafe fn new(
        gpus: Vec<Box<dyn Gpu>>,
        (image, program, frame): (&Image, &Program, &Memory),
        chains: usize,
        share: Share,
    ) -> Result<Group, Error> {
        let own = (0..image.kernels.len()).map(|number| format!("pass_{number}"));
        let names: Vec<String> = SHARED.map(String::from).into_iter().chain(own).collect();
        let (shards, passes, mut lanes, mut members) =
            (gpus.len(), program.passes(), chains, Vec::new());
        for (place, mut gpu) in gpus.into_iter().enumerate() {
            gpu.load(&image.source, &image.binaries, &names)?;
            let mut uploads = Uploads::new();
            let residents = image.kernels.iter().map(|kernel| {
                let pass = passes[kernel.pass];
                let own = if pass.is_divided(frame) { share } else { Share::ALL };
                let own = own.part(place, shards);
                // SAFETY: the caller's promise.
                unsafe { Resident::new(&mut *gpu, &mut uploads, (kernel, pass, frame), own) }
            });
            let residents: Vec<Resident> = residents.collect::<Result<_, _>>()?;
            let (needed, free) = (
                needs(&residents)
                    .iter()
                    .fold(1usize, |all, &words| all.saturating_add(words.saturating_mul(8))),
                gpu.free_bytes()?,
            );
            lanes = lanes.min((free as f64 * USABLE) as usize / needed);
            if lanes == 0 {
                return Err(Error::Memory { needed, free });
            }
            members.push(Member {
                gpu,
                residents,
                buffers: Buffers::default(),
                results: Vec::new(),
            });
        }
        for Member { gpu, residents, buffers, .. } in &mut members {
            let [packed, terms, scratch, partials, results] =
                needs(residents).map(|words| gpu.allocate(words * lanes));
            *buffers = Buffers {
                packed: packed?,
                terms: terms?,
                scratch: scratch?,
                partials: partials?,
                results: results?,
            };
            residents
                .iter_mut()
                .try_for_each(|resident| resident.send_arguments(&mut **gpu, *buffers))?;
        }
        Ok(Group {
            kernels: image.kernels.clone(),
            members,
            lanes,
            packed: Vec::new(),
            host: ThreadPool::serial(),
            failure: None,
        })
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
        (number, pass): (usize, &Pass),
        instances: &mut [&mut Instance],
        mut merged: Option<&mut Vec<u64>>,
    ) -> Result<(), Fault> {
        let rounds = instances.chunks_mut(self.lanes).try_for_each(|some| {
            // SAFETY: the caller's promise.
            unsafe { self.round((number, pass), some, merged.as_deref_mut()) }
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
        (number, pass): (usize, &Pass),
        instances: &mut [&mut Instance],
        mut merged: Option<&mut Vec<u64>>,
    ) -> Result<(), Error> {
        let (kernel, chains) = (&self.kernels[number], instances.len());
        self.packed.clear();
        for Instance { frame, .. } in instances.iter().map(|instance| &**instance) {
            self.packed.extend(kernel.scalars.iter().map(|&slot| frame.get(slot)));
            for array in kernel
                .arrays
                .iter()
                .filter(|array| matches!(array.role, Role::Input | Role::Output))
            {
                // SAFETY: the steps before have made the array, with this much room.
                self.packed.extend(unsafe {
                    words_at(frame, array.address, 0..frame.get(array.room) as usize)
                });
            }
        }
        // Every GPU is set going before any is waited for.
        for Member { gpu, residents, buffers, .. } in &mut self.members {
            let resident = &residents[number];
            gpu.upload(buffers.packed, &self.packed)?;
            for (kernel, blocks) in
                [SHARED.len() + number, 0, 1].into_iter().zip(resident.grids(chains))
            {
                if blocks > 0 {
                    // SAFETY: the arguments' buffers have room for `lanes` chains.
                    unsafe { gpu.launch(kernel, blocks, resident.arguments, chains) }?;
                }
            }
        }
        for Member { gpu, residents, buffers, results } in &mut self.members {
            let resident = &residents[number];
            results.resize(chains * resident.needs.results, 0);
            gpu.download(buffers.results, results)?;
            if kernel.arrays.iter().any(|array| array.role == Role::Output) {
                gpu.download(buffers.packed, &mut self.packed)?;
                for (instance, packed) in
                    instances.iter().zip(self.packed.chunks(resident.needs.packed))
                {
                    // SAFETY: the caller's promise.
                    unsafe { copy_rows(kernel, resident, packed, &instance.frame) };
                }
            }
        }
        for (chain, instance) in instances.iter_mut().enumerate() {
            let nodes = self.members.iter().flat_map(|Member { residents, results, .. }| {
                let Resident { nodes, words, needs, .. } = &residents[number];
                let results = &results[chain * needs.results..];
                nodes
                    .iter()
                    .enumerate()
                    .map(move |(place, node)| (node.clone(), &results[place * words..][..*words]))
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
fn needs(residents: &[Resident]) -> [usize; 5] {
    residents.iter().fold([0; 5], |most, Resident { needs, .. }| {
        let own = [needs.packed, needs.terms, needs.scratch, needs.partials, needs.results];
        std::array::from_fn(|buffer| most[buffer].max(own[buffer]))
    })
}

/// Copies a GPU's own rows of each output back into a chain's arrays.
///
/// # Safety
/// The arrays have been made, and nothing refers to them now.
unsafe fn copy_rows(kernel: &Kernel, resident: &Resident, packed: &[u64], frame: &Memory) {
    for (array, place) in
        kernel.arrays.iter().zip(&resident.places).filter(|(array, _)| array.role == Role::Output)
    {
        let width = frame.get(array.row_words) as usize;
        let own =
            &packed[place[0] as usize..][resident.rows.start * width..resident.rows.end * width];
        // SAFETY: the caller's promise; the array has a row for each of the axis's.
        unsafe {
            (frame.get(array.address) as *mut u64)
                .add(resident.rows.start * width)
                .copy_from(own.as_ptr(), own.len())
        };
    }
}

impl Passes for Group {
    unsafe fn run(&mut self, pass: &Pass, instances: &mut [&mut Instance]) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.kernel_of(pass) {
                Some(number) => self.rounds((number, pass), instances, None),
                None => self.host.run(pass, instances),
            }
        }
    }
}

/// The share is the one that the group was made for.
impl Shares for Group {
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
                Some(number) => self.rounds((number, pass), instances, Some(results)),
                None => self.host.run_share(pass, instances, share, results),
            }
        }
    }
}
