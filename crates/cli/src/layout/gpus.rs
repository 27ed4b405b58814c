//! Weighing GPUs for a posterior, and moving it to them.

use forge_engine::Error;
use forge_engine::Program;
use forge_engine::mesh::{Cost, Mesh, Resources};
use forge_engine::posterior::Posterior;
use forge_runtime::cluster::World;

use super::{Choice, Request, Settled, least};
use crate::backend::{Gpus, Reason, Unsuitable};

/// Whether `auto` should move a posterior that is prepared for the CPU to GPUs of this float64 rate.
pub fn weigh(
    program: &Program,
    posterior: &Posterior,
    gpus: &Gpus,
    rate: f64,
    chains: usize,
) -> Result<(), Unsuitable> {
    let module = program.compiled.for_gpus(&program.model, posterior.has_fast_path());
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

impl Request<'_> {
    /// Loads `posterior` onto `gpus` and checks them. Gives their layout and names, or else the
    /// reason why every process is back on the CPU.
    pub(super) fn try_gpus(
        &self,
        (world, program): (&dyn World, &Program),
        posterior: &mut Posterior,
        gpus: Gpus,
        chains: usize,
    ) -> Result<Result<(Settled, Vec<String>), Reason>, Error> {
        let module = program.compiled.for_gpus(&program.model, posterior.has_fast_path())?;
        let settled = match &self.settled {
            Some(settled) if self.backend.is_demanded() => settled.clone(),
            _ => self.settle_on_found(world, gpus.len(), &posterior.cost_with(module), chains),
        };
        self.verify(program, &settled)?;
        let (mesh, own) = (settled.mesh, settled.mesh.local_chains(chains));
        let names = gpus.iter().take(mesh.devices).map(|gpu| gpu.name().into()).collect();
        let mut gpus = gpus.into_iter();
        let groups =
            (0..mesh.groups().min(own)).map(|_| gpus.by_ref().take(mesh.local_shards()).collect());
        // Peers check together, so all must have loaded first.
        let confer = |outcome| self.backend.confer(world, program, outcome);
        let setback = match confer(posterior.accelerate(groups.collect(), own))? {
            None => confer(posterior.check_gpus(None))?,
            setback => setback,
        };
        let Some(setback) = setback else { return Ok(Ok((settled, names))) };
        posterior.leave_gpus().map_err(|error| program.fail(&[error]))?;
        Ok(Err(setback))
    }

    /// A layout on the GPUs that `auto` has found. Each process keeps the rows that it has read,
    /// and `--shards` is an upper limit, so that no layout stands in the way of the back end.
    fn settle_on_found(
        &self,
        world: &dyn World,
        gpus: usize,
        cost: &Cost,
        chains: usize,
    ) -> Settled {
        let (processes, [devices]) = (world.size(), least(world, [gpus]));
        let (shards, reason) = match (&self.settled, &self.choice) {
            (Some(Settled { mesh, reason, .. }), _) if mesh.crew() > 1 => {
                (Some(mesh.crew() * devices), reason.clone())
            }
            (_, choice) => {
                let fitted = match *choice {
                    Choice::Shards(Some(shards)) => &Choice::Shards(Some(shards.min(devices))),
                    _ => choice,
                };
                let alone = Resources { processes: 1, devices, are_gpus: true };
                fitted.settle(alone, devices, cost, chains.div_ceil(processes))
            }
        };
        let mesh = Mesh { processes, devices, shards: shards.unwrap_or(1) };
        Settled { mesh, is_sharded: shards.is_some(), reason }
    }
}
