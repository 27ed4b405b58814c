//! What `mpirun`, `mpiexec` or `srun` tells a process through its environment.

use std::sync::OnceLock;

use super::mpi::{self, Abi};

/// The launcher that started this process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launcher {
    pub name: &'static str,
    pub rank: usize,
    /// PMIx keeps this out of the environment.
    pub size: Option<usize>,
    /// The likeliest to work first.
    pub(super) abis: [Abi; 3],
}

/// Names, and variables of rank and size. `mpirun` may itself use `srun`, so Slurm comes after it.
const LAUNCHERS: [(&str, &str, Option<&str>); 4] = [
    ("Open MPI's mpirun", "OMPI_COMM_WORLD_RANK", Some("OMPI_COMM_WORLD_SIZE")),
    ("a PMI launcher (MPICH's mpiexec, or srun --mpi=pmi2)", "PMI_RANK", Some("PMI_SIZE")),
    // A batch script has a rank too, but is not a step.
    ("srun", "SLURM_PROCID", Some("SLURM_STEP_NUM_TASKS")),
    ("a PMIx launcher", "PMIX_RANK", None),
];

impl Launcher {
    /// `FORGE_MPI=off` hides the launcher, so that its processes can do unrelated work.
    pub fn detect() -> Option<Launcher> {
        // Read once, since a launch by hand later sets some of these variables itself.
        static FOUND: OnceLock<Option<Launcher>> = OnceLock::new();
        FOUND.get_or_init(|| Launcher::read(|name| std::env::var(name).ok())).clone()
    }

    fn read(variable: impl Fn(&str) -> Option<String>) -> Option<Launcher> {
        if variable(mpi::VARIABLE).is_some_and(|value| value == "off") {
            return None;
        }
        let number = |name| variable(name)?.parse().ok();
        LAUNCHERS.into_iter().find_map(|(name, rank, size)| {
            let abis = match rank {
                "PMI_RANK" => [Abi::Mpich, Abi::Standard, Abi::OpenMpi],
                _ => [Abi::OpenMpi, Abi::Standard, Abi::Mpich],
            };
            let size = match size {
                Some(size) => Some(number(size)?),
                None => None,
            };
            Some(Launcher { name, rank: number(rank)?, size, abis })
        })
    }

    pub fn may_have_peers(&self) -> bool {
        self.size != Some(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(environment: &str) -> Option<(usize, Option<usize>)> {
        let value = |name: &str| {
            let mut pairs = environment.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.into())
        };
        Launcher::read(value).map(|launcher| (launcher.rank, launcher.size))
    }

    #[test]
    fn the_innermost_launcher_counts() {
        let step = "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2";
        assert_eq!(place(step), Some((1, Some(2))));
        assert_eq!(place(&format!("{step} PMI_RANK=5 PMI_SIZE=8")), Some((5, Some(8))));
        assert_eq!(place("PMIX_RANK=3"), Some((3, None)));
        assert_eq!(place(&format!("{step} FORGE_MPI=off")), None);
    }

    #[test]
    fn a_batch_script_is_not_a_launch() {
        assert_eq!(place("SLURM_PROCID=0 SLURM_NTASKS=4"), None);
    }
}
