//! Weighing GPUs for a posterior, and moving it to them.

use super::backend::{BackendReason, Gpus, Unsuitable};
use super::chains::{ChainPlanner, MeshChoice, Sharding};
use crate::mesh::{Cost, Mesh, Resources};
use crate::posterior::Posterior;
use crate::{Error, Program};

/// Whether `auto` should move a posterior that is prepared for the CPU to GPUs of this float64 rate.
pub fn weigh(
    program: &Program,
    posterior: &Posterior,
    gpus: &Gpus,
    rate: f64,
    chains: usize,
) -> Result<(), Unsuitable> {
    let module = program.compiled.for_gpus(&program.model, posterior.gpus_take_fast_path());
    let module = module.map_err(Unsuitable::unusable)?;
    if let Some(why) = module.on_host().next() {
        return Err(Unsuitable::Slow(format!("a pass over the rows cannot run on a GPU: {why}")));
    }
    if !posterior.cost().loses_to_a_gpu(&posterior.cost_with(module), rate, chains) {
        let rows = posterior.regroupings().iter().map(|what| format!(", and on the CPU {what}"));
        return Err(Unsuitable::slower(rate, &rows.collect::<String>()));
    }
    Unsuitable::to_loading(module, gpus)
}

impl ChainPlanner<'_> {
    /// Loads `posterior` onto `gpus` and checks them. Gives their layout and names, or else the
    /// reason why every process is back on the CPU.
    pub(super) fn try_gpus(
        &self,
        posterior: &mut Posterior,
        gpus: Gpus,
        chains: usize,
    ) -> Result<Result<(MeshChoice, Vec<String>), BackendReason>, Error> {
        let program = self.program;
        let module = program.compiled.for_gpus(&program.model, posterior.gpus_take_fast_path())?;
        let chosen = match &self.chosen {
            Some(chosen) if self.backend.is_required() => chosen.clone(),
            _ => self.mesh_of_found(gpus.len(), &posterior.cost_with(module), chains)?,
        };
        let (mesh, own) = (chosen.mesh, chosen.mesh.local_chains(chains));
        let names = gpus.iter().take(mesh.devices).map(|gpu| gpu.name().into()).collect();
        let mut gpus = gpus.into_iter();
        let groups =
            (0..mesh.groups().min(own)).map(|_| gpus.by_ref().take(mesh.local_shards()).collect());
        // Peers check together, so all must have loaded first.
        let agree_on_outcome = |outcome| self.backend.agree_on_outcome(program, outcome);
        let failure = match agree_on_outcome(posterior.accelerate(groups.collect(), own))? {
            None => agree_on_outcome(posterior.check_gpus(None))?,
            failure => failure,
        };
        let Some(failure) = failure else { return Ok(Ok((chosen, names))) };
        posterior.leave_gpus().map_err(|error| program.fail(&[error]))?;
        Ok(Err(failure))
    }

    /// A layout on the GPUs that `auto` has found. Each process keeps the rows that it has read,
    /// and ⟨shards⟩ is an upper limit, so that no layout stands in the way of the back end.
    fn mesh_of_found(&self, gpus: usize, cost: &Cost, chains: usize) -> Result<MeshChoice, Error> {
        let (processes, [devices]) = (self.job.world.size(), self.job.least([gpus]));
        let (shards, reason) = match (&self.chosen, &self.sharding) {
            (Some(MeshChoice { mesh, reason, .. }), _) if mesh.process_group() > 1 => {
                (Some(mesh.process_group() * devices), reason.clone())
            }
            (_, sharding) => {
                let fitted = match *sharding {
                    Sharding::Shards(Some(shards)) => &Sharding::Shards(Some(shards.min(devices))),
                    _ => sharding,
                };
                let alone = Resources { processes: 1, devices, are_gpus: true };
                fitted.shards(alone, devices, cost, chains.div_ceil(processes))?
            }
        };
        self.verified(Mesh { processes, devices, shards: 1 }, shards, reason)
    }
}
