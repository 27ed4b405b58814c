//! The processes that a call runs as, and checking that they mean the same.

use forge_runtime::cluster::{NodeResources, SingleProcess, World};
use forge_runtime::kernels::{Isa, Kernels};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Program};

pub const SAME_FOR_ALL: &str =
    "Give every process the same files and options. For separate runs, set FORGE_MPI=off.";

/// All processes of a job call the same methods in the same order.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub world: &'a dyn World,
    /// This process's part of its node.
    pub resources: NodeResources,
}

impl Default for Job<'_> {
    fn default() -> Self {
        Job::ALONE
    }
}

impl Job<'_> {
    /// One process, with the whole machine.
    pub const ALONE: Job<'static> = Job { world: &SingleProcess, resources: NodeResources::WHOLE };

    pub fn cores(&self) -> usize {
        self.resources.core_count()
    }

    /// The kernels for the best instruction set that every process has.
    pub fn kernels(&self) -> Result<Kernels, Error> {
        let best = Isa::detect()?;
        let all = self.world.all_gather_word(best as u64);
        let somewhere = |isa: Isa| all.contains(&(isa as u64));
        Ok(Kernels::new(match best {
            _ if somewhere(Isa::Portable) => Isa::Portable,
            Isa::Avx512 if somewhere(Isa::Avx2) => Isa::Avx2,
            best => best,
        })?)
    }

    /// The least of each number over the processes.
    pub fn least<const N: usize>(&self, mine: [usize; N]) -> [usize; N] {
        let all = self.world.all_gather_equal(&mine.map(|n| n as u64));
        std::array::from_fn(|at| {
            all[at..].iter().step_by(N).fold(mine[at], |least, &n| least.min(n as usize))
        })
    }

    /// Broadcasts what process 0 makes or reads, such as a random seed or a run's settings.
    pub fn decide<T: Serialize + DeserializeOwned>(
        &self,
        decide: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.world.broadcast_result(decide).map_err(|error| error.unwrap_or_else(Error::reported))
    }

    pub fn require_same_model(&self, program: &Program) -> Result<(), Error> {
        let texts: Vec<_> = program.sources.files().iter().map(|file| &file.text).collect();
        self.require_same("model", &texts)
    }

    pub fn require_same(&self, what: &str, value: &impl Serialize) -> Result<(), Error> {
        let hash = blake3::hash(&serde_json::to_vec(value)?).to_string();
        self.compare(hash, |rank, _, _| {
            Error::with_help(format!("processes 0 and {rank} differ in their {what}"), SAME_FOR_ALL)
        })
    }

    /// If some process's value is not process 0's, fails with what `describe` makes of the two.
    pub fn compare<T: Serialize + DeserializeOwned + PartialEq>(
        &self,
        mine: T,
        describe: impl FnOnce(usize, &T, &T) -> Error,
    ) -> Result<(), Error> {
        let all = self.world.gather_values(mine);
        self.decide(|| match all.iter().position(|other| *other != all[0]) {
            Some(rank) => Err(describe(rank, &all[0], &all[rank])),
            None => Ok(()),
        })
    }
}
