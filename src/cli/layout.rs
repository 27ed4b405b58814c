//! From `--devices`, `--shard` and `--shards` to a mesh, with the reason for it.

mod seat;
pub mod walkers;

use std::num::NonZeroUsize;

use clap::Args;
use forge_runtime::cluster::{Solo, World};
use forge_runtime::cuda::{self, Gpu};
use forge_runtime::run::ShardReport;

use super::devices::Hardware;
use super::failure::Failure;
use super::flags::{HardwareArgs, ShardArgs, ShardMode};
use super::machine::cores;
use super::session::Session;
use super::text::count;
use super::voice::{misused, note, show};
use crate::mesh::{Cost, Mesh, Resources};
use crate::posterior::Posterior;
use crate::shard::{self, Placement, Plan};
pub use seat::least;

#[derive(Args, Clone, Debug)]
pub struct LayoutArgs {
    #[command(flatten)]
    hardware: HardwareArgs,

    #[command(flatten)]
    shard: ShardArgs,

    /// How many devices share one chain's rows; the rest run other chains [default with --shard on: all]
    #[arg(long, value_name = "N")]
    shards: Option<NonZeroUsize>,
}

/// A layout, as far as it can be settled without data.
pub struct Request<'a> {
    hardware: &'a HardwareArgs,
    gpus: Vec<Box<dyn Gpu>>,
    choice: Choice,
    plan: Plan,
    settled: Option<Settled>,
}

struct Settled {
    hardware: Hardware,
    mesh: Mesh,
    is_sharded: bool,
    reason: String,
}

enum Choice {
    Fastest,
    /// Over that many devices, or else all.
    Shards(Option<usize>),
    Unsharded(String),
}

pub struct Layout {
    pub mesh: Mesh,
    pub report: ShardReport,
}

impl LayoutArgs {
    pub fn for_walkers(&self) -> &HardwareArgs {
        if self.shards.is_some() {
            misused("--shards is for Bayesian models; walkers are shared out over all --devices");
        }
        if self.shard.shard == ShardMode::Off {
            note(
                "warning: --shard off has no effect, since walkers are shared out over all --devices",
            );
        }
        &self.hardware
    }

    pub fn has_fixed_shards(&self) -> bool {
        self.shards.is_some_and(|shards| shards.get() > 1)
    }

    /// Fails if sharding is demanded of a model that is not safe to shard.
    pub fn request(&self, session: &Session) -> Result<Request<'_>, Failure> {
        let (mode, shards) = (self.shard.shard, self.shards.map(NonZeroUsize::get));
        if mode == ShardMode::Off && shards.is_some_and(|shards| shards > 1) {
            misused("--shards needs sharding, and --shard is off");
        }
        let plan = session.compiled.plan(&session.model, &session.sources).clone();
        show(&plan.warnings, &session.sources);
        let is_demanded = mode == ShardMode::On || shards.is_some_and(|shards| shards > 1);
        let choice = match plan.faults.first() {
            Some(_) if is_demanded => return Err(session.fail(&plan.faults)),
            _ if mode == ShardMode::Off => Choice::Unsharded("--shard is off".into()),
            Some(fault) => {
                let line = fault
                    .labels
                    .first()
                    .map(|label| format!(", line {}", session.sources.position(label.span).0));
                Choice::Unsharded(format!(
                    "the model cannot be sharded: {} ({}{})",
                    fault.message,
                    fault.code,
                    line.unwrap_or_default()
                ))
            }
            None if !plan.placements.contains(&Placement::Sharded) => {
                Choice::Unsharded("no data has rows to share out".into())
            }
            None if is_demanded => Choice::Shards(shards),
            None if shards.is_some() => Choice::Unsharded("--shards is 1".into()),
            None => Choice::Fastest,
        };
        if let (Choice::Unsharded(reason), true) = (&choice, is_demanded) {
            note(format_args!("warning: not sharding, since {reason}"));
        }
        Ok(Request {
            hardware: &self.hardware,
            gpus: self.hardware.demanded_gpus()?,
            choice,
            plan,
            settled: None,
        })
    }
}

impl Choice {
    /// How many devices share a chain's rows, if they are shared out at all, and why.
    /// Each process has `local` devices, of which `job` counts those that can work at once.
    fn settle(
        &self,
        job: Resources,
        local: usize,
        cost: &Cost,
        chains: usize,
    ) -> (Option<usize>, String) {
        let devices = local * job.processes;
        match *self {
            Choice::Unsharded(ref reason) => (None, reason.clone()),
            Choice::Shards(Some(shards)) if shards > devices => misused(&format!(
                "--shards {shards} needs that many devices, and there are {devices}; see --devices"
            )),
            Choice::Shards(Some(shards))
                if shards > local
                    && !(shards.is_multiple_of(local) && devices.is_multiple_of(shards)) =>
            {
                misused(&format!(
                    "--shards {shards} does not divide {} of {} each into equal groups of whole processes",
                    count(job.processes, "process"),
                    count(local, "device"),
                ))
            }
            Choice::Shards(shards) => {
                if devices == 1 {
                    note("warning: there is one device, so sharding gains nothing");
                }
                (Some(shards.unwrap_or(devices)), "sharding was asked for".into())
            }
            Choice::Fastest => {
                let faster =
                    |gain: f64| format!("sharding should be about {gain:.1} times as fast");
                if let (crew @ 2.., gain) = cost.best_crew(chains, job) {
                    let leaner = "sharding lets each process hold only its own rows";
                    return (
                        Some(crew * local),
                        if gain < 1.05 { leaner.into() } else { faster(gain) },
                    );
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
        }
    }
}

impl Request<'_> {
    fn may_shard(&self) -> bool {
        !matches!(self.choice, Choice::Unsharded(_))
    }

    /// Processes that share rows must be alike, so each uses what the poorest of them has.
    fn settle(
        &mut self,
        session: &Session,
        world: &dyn World,
        (cost, is_ordinary): (&Cost, bool),
        chains: usize,
    ) -> Result<Settled, Failure> {
        let demanded = std::mem::take(&mut self.gpus);
        let mut hardware = self.hardware.choose(demanded, session, (cost, is_ordinary), chains)?;
        let [gpus, cpus, cores] =
            least(world, [hardware.gpus.len(), self.hardware.devices(), cores()]);
        if gpus == 0 && !hardware.gpus.is_empty() {
            hardware.reason = "not every process has a GPU".into();
        }
        hardware.gpus.truncate(gpus);
        let (processes, are_gpus) = (world.size(), gpus > 0);
        let (devices, at_once) = if are_gpus { (gpus, gpus) } else { (cpus, cpus.min(cores)) };
        if least(world, [(hardware.devices == devices).into()]) == [0] {
            note(format_args!(
                "note: each process uses {}, as one has no more",
                count(devices, "device")
            ));
        }
        let job = Resources { processes, devices: at_once, are_gpus };
        let (shards, reason) = self.choice.settle(job, devices, cost, chains);
        if shards.is_some() {
            let bug = |fault| {
                format!("forge has a bug: the sharded program would read across rows: {fault}")
            };
            shard::verify(&session.model, &self.plan)
                .map_err(|fault| Failure::Message(bug(fault)))?;
        }
        let mesh = Mesh { processes, devices, shards: shards.unwrap_or(1) };
        Ok(Settled { hardware, mesh, is_sharded: shards.is_some(), reason })
    }

    /// Has `posterior` use the layout, which is for one process unless `seat` has settled it.
    pub fn apply(
        mut self,
        session: &Session,
        posterior: &mut Posterior,
        chains: usize,
    ) -> Result<Layout, Failure> {
        let (model, cost) = (&session.model, posterior.cost());
        let Settled { hardware, mesh, is_sharded, reason } = match self.settled.take() {
            Some(settled) => settled,
            None => self.settle(session, &Solo, (&cost, posterior.is_ordinary()), chains)?,
        };
        let plan = self.plan;
        let placed = |wanted: Placement| {
            let placements = plan.placements.iter().map(|&placement| match placement {
                Placement::Sharded if !is_sharded => Placement::Replicated,
                placement => placement,
            });
            let data =
                model.data.iter().zip(placements).filter(|&(_, placement)| placement == wanted);
            data.map(|(data, _)| data.name.clone()).collect()
        };
        let axes = plan.row_axes.iter().zip(&cost.axes);
        let mut report = ShardReport {
            backend: "cpu".into(),
            backend_reason: hardware.reason,
            gpus: hardware.gpus.iter().map(|gpu| gpu.name().into()).collect(),
            passes_on_host: Vec::new(),
            n_devices: mesh.processes * mesh.devices,
            n_processes: mesh.processes,
            n_shards: mesh.shards,
            sharded: placed(Placement::Sharded),
            replicated: placed(Placement::Replicated),
            replicated_by_caller: placed(Placement::ReplicatedByCaller),
            rows_per_device: axes
                .map(|(size, axis)| (model.describe_size(size), mesh.rows_per_device(axis.blocks)))
                .collect(),
            reason,
            process_counts: vec![mesh.processes],
        };
        if hardware.gpus.is_empty() {
            posterior.shard(mesh.local_shards(), mesh.threads_per_group(chains, cores()));
            posterior.share_passes_if_faster(mesh.local_chains(chains) / mesh.groups());
            return Ok(Layout { mesh, report });
        }
        let (mut gpus, chains) = (hardware.gpus.into_iter(), mesh.local_chains(chains));
        let groups = (0..mesh.groups().min(chains))
            .map(|_| gpus.by_ref().take(mesh.local_shards()).collect());
        posterior.accelerate(groups.collect(), chains).map_err(Failure::of)?;
        report.backend = cuda::backend().into();
        let module = session.compiled.for_gpus(model, posterior.is_ordinary())?;
        report.passes_on_host = module.on_host().map(String::from).collect();
        for why in &report.passes_on_host {
            note(format_args!("note: a pass over the rows stays on the host, since {why}"));
        }
        Ok(Layout { mesh, report })
    }
}

impl Layout {
    /// The line that a run starts with.
    pub fn describe(&self, chains: usize) -> String {
        let shards = self.mesh.shards;
        let rows = if shards > 1 { format!(", each sharded over {shards}") } else { String::new() };
        describe(&self.report, (chains, "chain")) + &rows
    }
}

pub fn warn_of_idle(processes: usize, cure: &str) {
    if processes > 0 {
        note(format_args!(
            "warning: there is no work for {}; use {cure}",
            count(processes, "process")
        ));
    }
}

/// Says where some chains or walkers run.
pub fn describe(report: &ShardReport, (number, noun): (usize, &str)) -> String {
    let device = match &report.backend[..] {
        "cpu" => "CPU device",
        "cuda" => "GPU",
        _ => "emulated GPU",
    };
    let (devices, processes) =
        (count(report.n_devices, device), count(report.n_processes, "process"));
    format!("{} on {devices} in {processes}", count(number, noun))
}
