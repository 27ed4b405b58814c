//! From `--devices`, `--shard` and `--shards` to a mesh, with the reason for it.

use std::num::NonZeroUsize;

use clap::Args;
use forge_runtime::cuda::{self, Gpu};
use forge_runtime::run::ShardReport;

use super::cluster::misused;
use super::devices::Hardware;
use super::session::{Failure, HardwareArgs, Session, ShardArgs, ShardMode, cores, note, show};
use crate::mesh::{Cost, Mesh};
use crate::posterior::Posterior;
use crate::shard::{self, Placement, Plan};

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
        Ok(Request { hardware: &self.hardware, gpus: self.hardware.demanded_gpus()?, choice, plan })
    }
}

impl Choice {
    /// How many devices share a chain's rows, if they are shared out at all, and why.
    fn settle(self, hardware: &Hardware, cost: &Cost, chains: usize) -> (Option<usize>, String) {
        let devices = hardware.devices;
        match self {
            Choice::Unsharded(reason) => (None, reason),
            Choice::Shards(Some(shards)) if shards > devices => misused(&format!(
                "--shards {shards} needs that many devices, and there are {devices}; see --devices"
            )),
            Choice::Shards(shards) => {
                if devices == 1 {
                    note("warning: there is one device, so sharding gains nothing");
                }
                (Some(shards.unwrap_or(devices)), "sharding was asked for".into())
            }
            Choice::Fastest => {
                let (devices, best) = match hardware.gpus.len() {
                    0 => (devices.min(cores()), cost.best_shards(chains, devices.min(cores()))),
                    gpus => (gpus, cost.best_gpu_shards(chains, gpus)),
                };
                match best {
                    (1, _) if chains >= devices => {
                        (None, "the chains keep every device busy".into())
                    }
                    (1, _) => (None, "a gradient is too quick to gain from sharding".into()),
                    (shards, gain) => {
                        (Some(shards), format!("sharding should be about {gain:.1} times as fast"))
                    }
                }
            }
        }
    }
}

impl Request<'_> {
    /// Settles the layout, and has `posterior` use it.
    pub fn apply(
        self,
        session: &Session,
        posterior: &mut Posterior,
        chains: usize,
    ) -> Result<Layout, Failure> {
        let (Request { hardware, gpus, choice, plan }, model, cost) =
            (self, &session.model, posterior.cost());
        let hardware = hardware.choose(gpus, session, posterior, chains)?;
        let (shards, reason) = choice.settle(&hardware, &cost, chains);
        if shards.is_some() {
            let bug = |fault| {
                format!("forge has a bug: the sharded program would read across rows: {fault}")
            };
            shard::verify(model, &plan).map_err(|fault| Failure::Message(bug(fault)))?;
        }
        let mesh = Mesh { devices: hardware.devices, shards: shards.unwrap_or(1) };
        let placed = |wanted: Placement| {
            let placements = plan.placements.iter().map(|&placement| match placement {
                Placement::Sharded if shards.is_none() => Placement::Replicated,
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
            n_devices: mesh.devices,
            n_processes: 1,
            n_shards: mesh.shards,
            sharded: placed(Placement::Sharded),
            replicated: placed(Placement::Replicated),
            replicated_by_caller: placed(Placement::ReplicatedByCaller),
            rows_per_device: axes
                .map(|(size, axis)| (model.describe_size(size), mesh.rows_per_device(axis.blocks)))
                .collect(),
            reason,
            process_counts: vec![1],
        };
        if hardware.gpus.is_empty() {
            posterior.shard(mesh.shards, mesh.threads_per_group(chains, cores()));
            return Ok(Layout { mesh, report });
        }
        let mut gpus = hardware.gpus.into_iter();
        let groups =
            (0..mesh.groups().min(chains)).map(|_| gpus.by_ref().take(mesh.shards).collect());
        posterior.accelerate(groups.collect(), chains).map_err(Failure::of)?;
        report.backend = if cuda::is_emulated() { "cuda-emulator" } else { "cuda" }.into();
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
        let count = |n: usize, noun: &str| format!("{n} {noun}{}", if n == 1 { "" } else { "s" });
        let Mesh { devices, shards } = self.mesh;
        let device = match &self.report.backend[..] {
            "cpu" => "CPU device",
            "cuda" => "GPU",
            _ => "emulated GPU",
        };
        let rows = if shards > 1 { format!(", each sharded over {shards}") } else { String::new() };
        format!("{} on {} in 1 process{rows}", count(chains, "chain"), count(devices, device))
    }
}
