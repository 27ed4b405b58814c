//! Lays a posterior's chains and rows out on a mesh of devices, and gives the reason for it.

use forge_compiler::shard_check;
use forge_front::diagnostic::count;
use forge_front::shard::{Placement, ShardPlan};
use forge_runtime::cuda;
use forge_runtime::options::{flag, spell};

use super::backend::{BackendReason, BackendSelector, Gpus};
use super::{LayoutOptions, ShardMode, describe, warn_of_idle};
use crate::mesh::{Cost, Mesh, Resources};
use crate::posterior::Posterior;
use crate::store::ShardReport;
use crate::{Error, Job, Observer, Program};

/// Every process takes these steps together: `new`, `read`, then `apply`.
pub struct ChainPlanner<'a> {
    pub(super) program: &'a Program,
    pub(super) observer: &'a dyn Observer,
    pub(super) job: Job<'a>,
    pub(super) backend: BackendSelector<'a>,
    pub(super) sharding: Sharding,
    pub(super) plan: &'a ShardPlan,
    /// Among several processes the mesh is chosen before the data is read: for GPUs if they are
    /// required, and otherwise for the CPU.
    pub(super) chosen: Option<MeshChoice>,
}

#[derive(Clone)]
pub(super) struct MeshChoice {
    pub mesh: Mesh,
    pub is_sharded: bool,
    pub reason: String,
}

pub(super) enum Sharding {
    Fastest,
    /// Over that many devices, or else all.
    Shards(Option<usize>),
    Unsharded(String),
}

pub struct ChainLayout {
    pub mesh: Mesh,
    pub report: ShardReport,
    /// Such as "4 chains on 2 CPU devices in 1 process".
    pub description: String,
}

impl<'a> ChainPlanner<'a> {
    /// Fails if sharding is required of a model that is not safe to shard.
    pub fn new(
        program: &'a Program,
        options: LayoutOptions,
        job: Job<'a>,
        observer: &'a dyn Observer,
    ) -> Result<Self, Error> {
        let LayoutOptions { shard: mode, shards, .. } = options;
        if mode == ShardMode::Off && shards.is_some_and(|shards| shards > 1) {
            return Err(Error::usage("⟨shards⟩ needs sharding, and ⟨shard⟩ is off"));
        }
        let plan = program.compiled.plan(&program.model, &program.sources);
        observer.show(&plan.warnings, &program.sources);
        let is_required = mode == ShardMode::On || shards.is_some_and(|shards| shards > 1);
        let sharding = match plan.faults.first() {
            Some(_) if is_required => return Err(program.fail(&plan.faults)),
            _ if mode == ShardMode::Off => Sharding::Unsharded("⟨shard⟩ is off".into()),
            Some(fault) => {
                let line = fault
                    .labels
                    .first()
                    .map(|label| format!(", line {}", program.sources.position(label.span).0));
                Sharding::Unsharded(format!(
                    "the model cannot be sharded: {} ({}{})",
                    fault.message,
                    fault.code,
                    line.unwrap_or_default()
                ))
            }
            None if !plan.placements.contains(&Placement::Sharded) => {
                Sharding::Unsharded("no data has rows to share out".into())
            }
            None if is_required => Sharding::Shards(shards),
            None if shards.is_some() => Sharding::Unsharded("⟨shards⟩ is 1".into()),
            None => Sharding::Fastest,
        };
        if let (Sharding::Unsharded(reason), true) = (&sharding, is_required) {
            observer.warn(format_args!("not sharding, since {reason}"));
        }
        let backend = BackendSelector::new(job, options)?;
        Ok(ChainPlanner { program, observer, job, backend, sharding, plan, chosen: None })
    }
}

impl Sharding {
    /// How many devices share a chain's rows, if they are shared out at all, and why.
    /// Each process has `local` devices, of which `job` counts those that can work at once.
    pub(super) fn shards(
        &self,
        job: Resources,
        local: usize,
        cost: &Cost,
        chains: usize,
    ) -> Result<(Option<usize>, String), Error> {
        let devices = local * job.processes;
        Ok(match *self {
            Sharding::Unsharded(ref reason) => (None, reason.clone()),
            Sharding::Shards(Some(shards)) if shards > devices => {
                return Err(Error::usage(format!(
                    "⟨shards {shards}⟩ needs that many devices, and there are {devices}; see ⟨devices⟩"
                )));
            }
            Sharding::Shards(Some(shards))
                if shards > local
                    && !(shards.is_multiple_of(local) && devices.is_multiple_of(shards)) =>
            {
                return Err(Error::usage(format!(
                    "⟨shards {shards}⟩ does not divide {} of {} each into equal groups of whole processes",
                    count(job.processes, "process"),
                    count(local, "device"),
                )));
            }
            Sharding::Shards(shards) => {
                (Some(shards.unwrap_or(devices)), "sharding was asked for".into())
            }
            Sharding::Fastest => {
                let faster =
                    |gain: f64| format!("sharding should be about {gain:.1} times as fast");
                if let (group @ 2.., gain) = cost.best_process_group(chains, job) {
                    let leaner = "sharding lets each process hold only its own rows";
                    return Ok((
                        Some(group * local),
                        if gain < 1.05 { leaner.into() } else { faster(gain) },
                    ));
                }
                let own = chains.div_ceil(job.processes);
                let best = match job.are_gpus {
                    false => cost.best_shards(own, job.devices),
                    true => cost.best_gpu_shards(own, job.devices),
                };
                match best {
                    (1, _) if chains >= job.devices * job.processes => {
                        (None, "the chains keep every device busy".into())
                    }
                    (1, _) => (None, "a gradient is too quick to gain from sharding".into()),
                    (shards, gain) => (Some(shards), faster(gain)),
                }
            }
        })
    }
}

impl ChainPlanner<'_> {
    pub(super) fn may_shard(&self) -> bool {
        !matches!(self.sharding, Sharding::Unsharded(_))
    }

    /// Processes that share rows must be alike, so each uses what the poorest of them has.
    pub(super) fn choose_mesh(&mut self, cost: &Cost, chains: usize) -> Result<MeshChoice, Error> {
        let (are_gpus, job) = (self.backend.is_required(), self.job);
        let own = if are_gpus { self.backend.available() } else { self.backend.cpu_devices() };
        let [devices, cores] = job.least([own, job.cores()]);
        if job.least([(own == devices).into()]) == [0] {
            let each = count(devices, "device");
            self.observer.note(format_args!("each process uses {each}, as one has no more"));
        }
        let (processes, at_once) =
            (job.world.size(), if are_gpus { devices } else { devices.min(cores) });
        let resources = Resources { processes, devices: at_once, are_gpus };
        let (shards, reason) = self.sharding.shards(resources, devices, cost, chains)?;
        self.verified(Mesh { processes, devices, shards: 1 }, shards, reason)
    }

    /// The mesh with these shards, once the IR has confirmed that any sharding is safe.
    pub(super) fn verified(
        &self,
        mesh: Mesh,
        shards: Option<usize>,
        reason: String,
    ) -> Result<MeshChoice, Error> {
        if shards.is_some() {
            shard_check::verify(&self.program.model, self.plan).map_err(|fault| {
                Error::of(format!(
                    "forge has a bug: the sharded program would read across rows: {fault}"
                ))
            })?;
        }
        let mesh = Mesh { shards: shards.unwrap_or(1), ..mesh };
        Ok(MeshChoice { mesh, is_sharded: shards.is_some(), reason })
    }

    /// Chooses the back end, and has `posterior` use a layout on it. A resumed run stays on the back
    /// end that it `began_on`.
    pub fn apply(
        mut self,
        posterior: &mut Posterior,
        chains: usize,
        began_on: Option<String>,
    ) -> Result<ChainLayout, Error> {
        let (cost, program) = (posterior.cost(), self.program);
        if self.backend.is_required() && self.chosen.is_none() {
            self.chosen = Some(self.choose_mesh(&cost, chains)?);
        }
        let weigh = |gpus: &Gpus, rate| super::gpus::weigh(program, posterior, gpus, rate, chains);
        self.backend.began_on = began_on;
        let (gpus, mut backend) = self.backend.choose(cost.could_lose_to_a_gpu(chains), weigh)?;
        if !gpus.is_empty() {
            match self.try_gpus(posterior, gpus, chains)? {
                Ok((chosen, names)) => {
                    return Ok(self.layout(posterior, chains, chosen, backend, names));
                }
                Err(failure) => backend = failure,
            }
        }
        let chosen = self.chosen.take().map_or_else(|| self.choose_mesh(&cost, chains), Ok)?;
        let mesh = chosen.mesh;
        posterior.shard(mesh.local_shards(), mesh.threads_per_group(chains, self.job.cores()));
        posterior.share_passes_if_faster(mesh.local_chains(chains) / mesh.groups());
        Ok(self.layout(posterior, chains, chosen, backend, Vec::new()))
    }

    /// `gpus` has the names of any that are used.
    fn layout(
        &self,
        posterior: &Posterior,
        chains: usize,
        MeshChoice { mesh, is_sharded, reason }: MeshChoice,
        backend: BackendReason,
        gpus: Vec<String>,
    ) -> ChainLayout {
        let (model, observer) = (&self.program.model, self.observer);
        let placed = |wanted: Placement| {
            let placements = self.plan.placements.iter().map(|&placement| match placement {
                Placement::Sharded if !is_sharded => Placement::Replicated,
                placement => placement,
            });
            let data =
                model.data.iter().zip(placements).filter(|&(_, placement)| placement == wanted);
            data.map(|(data, _)| data.name.clone()).collect()
        };
        let axes = self.plan.row_axes.iter().zip(posterior.cost().axes);
        let report = ShardReport {
            backend: if gpus.is_empty() { "cpu" } else { cuda::backend() }.into(),
            backend_reason: spell(&backend.text, flag),
            gpus,
            passes_on_host: posterior.module().on_host().map(String::from).collect(),
            n_devices: mesh.processes * mesh.devices,
            n_processes: mesh.processes,
            n_shards: mesh.shards,
            sharded: placed(Placement::Sharded),
            replicated: placed(Placement::Replicated),
            replicated_by_caller: placed(Placement::ReplicatedByCaller),
            rows_per_device: axes
                .map(|(size, axis)| (model.describe_size(size), mesh.rows_per_device(axis.blocks)))
                .collect(),
            reason: spell(&reason, flag),
            process_counts: vec![mesh.processes],
        };
        if is_sharded && report.n_devices == 1 {
            observer.warn("there is one device, so sharding gains nothing");
        }
        for why in &report.passes_on_host {
            observer.note(format_args!("a pass over the rows stays on the host, since {why}"));
        }
        backend.warn(observer);
        let idle = mesh.processes.saturating_sub(chains * mesh.process_group());
        warn_of_idle(idle, "more ⟨chains⟩, or ⟨shard on⟩", observer);
        let mut description = describe(count(chains, "chain"), &report);
        if mesh.shards > 1 {
            description += &format!(", each sharded over {}", mesh.shards);
        }
        ChainLayout { mesh, report, description }
    }
}
