//! From `--devices`, `--shard` and `--shards` to a mesh, with the reason for it.

mod gpus;
mod seat;
pub mod walkers;

use std::num::NonZeroUsize;

use clap::Args;
use forge_engine::Error;
use forge_engine::Program;
use forge_engine::mesh::{Cost, Mesh, Resources};
use forge_engine::posterior::Posterior;
use forge_engine::run::ShardReport;
use forge_front::shard::{Placement, ShardPlan};
use forge_runtime::cluster::World;
use forge_runtime::cuda;
pub use seat::least;

use super::backend::{Gpus, Reason, Selector};
use super::flags::{HardwareArgs, ShardArgs, ShardMode};
use super::machine::cores;
use super::text::count;
use super::voice::{misused, note, show};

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
    pub backend: Selector<'a>,
    choice: Choice,
    plan: ShardPlan,
    /// Among several processes it is settled before the data is read: for GPUs if they are
    /// demanded, and otherwise for the CPU.
    settled: Option<Settled>,
}

#[derive(Clone)]
struct Settled {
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
    pub backend: Reason,
}

impl LayoutArgs {
    pub fn for_walkers(&self) -> Result<Selector<'_>, Error> {
        if self.shards.is_some() {
            misused("--shards is for Bayesian models; walkers are shared out over all --devices");
        }
        if self.shard.shard == ShardMode::Off {
            note(
                "warning: --shard off has no effect, since walkers are shared out over all --devices",
            );
        }
        Selector::new(&self.hardware)
    }

    pub fn has_fixed_shards(&self) -> bool {
        self.shards.is_some_and(|shards| shards.get() > 1)
    }

    /// Fails if sharding is demanded of a model that is not safe to shard.
    pub fn request(&self, program: &Program) -> Result<Request<'_>, Error> {
        let (mode, shards) = (self.shard.shard, self.shards.map(NonZeroUsize::get));
        if mode == ShardMode::Off && shards.is_some_and(|shards| shards > 1) {
            misused("--shards needs sharding, and --shard is off");
        }
        let plan = program.compiled.plan(&program.model, &program.sources).clone();
        show(&plan.warnings, &program.sources);
        let is_demanded = mode == ShardMode::On || shards.is_some_and(|shards| shards > 1);
        let choice = match plan.faults.first() {
            Some(_) if is_demanded => return Err(program.fail(&plan.faults)),
            _ if mode == ShardMode::Off => Choice::Unsharded("--shard is off".into()),
            Some(fault) => {
                let line = fault
                    .labels
                    .first()
                    .map(|label| format!(", line {}", program.sources.position(label.span).0));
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
        Ok(Request { backend: Selector::new(&self.hardware)?, choice, plan, settled: None })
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
    fn settle(&mut self, world: &dyn World, cost: &Cost, chains: usize) -> Settled {
        let are_gpus = self.backend.is_demanded();
        let own = if are_gpus { self.backend.available() } else { self.backend.hardware.devices() };
        let [devices, cores] = least(world, [own, cores()]);
        if least(world, [(own == devices).into()]) == [0] {
            note(format_args!(
                "note: each process uses {}, as one has no more",
                count(devices, "device")
            ));
        }
        let (processes, at_once) =
            (world.size(), if are_gpus { devices } else { devices.min(cores) });
        let job = Resources { processes, devices: at_once, are_gpus };
        let (shards, reason) = self.choice.settle(job, devices, cost, chains);
        let mesh = Mesh { processes, devices, shards: shards.unwrap_or(1) };
        Settled { mesh, is_sharded: shards.is_some(), reason }
    }

    fn verify(&self, program: &Program, settled: &Settled) -> Result<(), Error> {
        let bug = |fault| {
            Error::of(format!(
                "forge has a bug: the sharded program would read across rows: {fault}"
            ))
        };
        if settled.is_sharded {
            forge_compiler::shard_check::verify(&program.model, &self.plan).map_err(bug)
        } else {
            Ok(())
        }
    }

    /// Chooses the back end, and has `posterior` use a layout on it.
    pub fn apply(
        mut self,
        (world, program): (&dyn World, &Program),
        posterior: &mut Posterior,
        chains: usize,
    ) -> Result<Layout, Error> {
        let cost = posterior.cost();
        if self.backend.is_demanded() && self.settled.is_none() {
            self.settled = Some(self.settle(world, &cost, chains));
        }
        let weigh = |gpus: &Gpus, rate| gpus::weigh(program, posterior, gpus, rate, chains);
        let (gpus, mut backend) =
            self.backend.choose(world, cost.could_lose_to_a_gpu(chains), weigh)?;
        if !gpus.is_empty() {
            match self.try_gpus((world, program), posterior, gpus, chains)? {
                Ok((settled, names)) => {
                    let mut layout = self.layout(program, posterior, settled, backend);
                    (layout.report.backend, layout.report.gpus) = (cuda::backend().into(), names);
                    return Ok(layout);
                }
                Err(setback) => backend = setback,
            }
        }
        let settled = self.settled.take().unwrap_or_else(|| self.settle(world, &cost, chains));
        self.verify(program, &settled)?;
        let mesh = settled.mesh;
        posterior.shard(mesh.local_shards(), mesh.threads_per_group(chains, cores()));
        posterior.share_passes_if_faster(mesh.local_chains(chains) / mesh.groups());
        Ok(self.layout(program, posterior, settled, backend))
    }

    /// With the report of a run on the CPU.
    fn layout(
        &self,
        Program { model, .. }: &Program,
        posterior: &Posterior,
        Settled { mesh, is_sharded, reason }: Settled,
        backend: Reason,
    ) -> Layout {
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
            backend: "cpu".into(),
            backend_reason: backend.text.clone(),
            gpus: Vec::new(),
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
            reason,
            process_counts: vec![mesh.processes],
        };
        for why in &report.passes_on_host {
            note(format_args!("note: a pass over the rows stays on the host, since {why}"));
        }
        Layout { mesh, report, backend }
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
