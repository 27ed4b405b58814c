//! From `--devices`, `--shard` and `--shards` to a mesh, with the reason for it.

use std::num::NonZeroUsize;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory};
use forge_runtime::run::ShardReport;

use super::session::{Failure, HardwareArgs, Session, ShardArgs, ShardMode, cores, note, show};
use crate::mesh::Mesh;
use crate::posterior::Posterior;
use crate::shard::{self, Placement, Plan};

#[derive(Args, Clone, Debug)]
pub struct LayoutArgs {
    #[command(flatten)]
    pub hardware: HardwareArgs,

    #[command(flatten)]
    shard: ShardArgs,

    /// How many devices share one chain's rows; the rest run other chains [default with --shard on: all]
    #[arg(long, value_name = "N")]
    shards: Option<NonZeroUsize>,
}

/// A layout, as far as it can be settled without data.
pub struct Request {
    devices: usize,
    choice: Choice,
    plan: Plan,
}

enum Choice {
    Fastest,
    Shards(usize),
    Unsharded(String),
}

pub struct Layout {
    pub mesh: Mesh,
    pub report: ShardReport,
}

impl LayoutArgs {
    /// Fails if sharding is demanded of a model that is not safe to shard.
    pub fn request(&self, session: &Session) -> Result<Request, Failure> {
        let (devices, mode, shards) =
            (self.hardware.devices(), self.shard.shard, self.shards.map(NonZeroUsize::get));
        match shards {
            Some(2..) if mode == ShardMode::Off => {
                misused("--shards needs sharding, and --shard is off")
            }
            Some(shards) if shards > devices => misused(&format!(
                "--shards {shards} needs that many devices, and there are {devices}; pass --devices"
            )),
            _ => {}
        }
        let plan = shard::analyse(&session.model, &session.sources);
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
            None if is_demanded => Choice::Shards(shards.unwrap_or(devices)),
            None if shards.is_some() => Choice::Unsharded("--shards is 1".into()),
            None => Choice::Fastest,
        };
        match &choice {
            Choice::Unsharded(reason) if is_demanded => {
                note(format_args!("warning: not sharding, since {reason}"))
            }
            Choice::Shards(_) if devices == 1 => {
                note("warning: there is one device, so sharding gains nothing")
            }
            _ => {}
        }
        Ok(Request { devices, choice, plan })
    }
}

fn misused(message: &str) -> ! {
    super::Cli::command().error(ErrorKind::ArgumentConflict, message).exit()
}

impl Request {
    /// Settles the layout, and has `posterior` use it.
    pub fn apply(
        self,
        session: &Session,
        posterior: &mut Posterior,
        chains: usize,
    ) -> Result<Layout, Failure> {
        let (Request { devices, choice, plan }, model, cost) =
            (self, &session.model, posterior.cost());
        let (shards, reason) = match choice {
            Choice::Unsharded(reason) => (None, reason),
            Choice::Shards(shards) => (Some(shards), "sharding was asked for".into()),
            Choice::Fastest => match cost.best_shards(chains, devices.min(cores())) {
                (1, _) if chains >= devices.min(cores()) => {
                    (None, "the chains keep every core busy".into())
                }
                (1, _) => (None, "a gradient is too quick to gain from sharding".into()),
                (shards, gain) => {
                    (Some(shards), format!("sharding should be about {gain:.1} times as fast"))
                }
            },
        };
        if shards.is_some() {
            shard::verify(model, &plan).map_err(|fault| {
                Failure::Message(format!(
                    "forge has a bug: the sharded program would read across rows: {fault}"
                ))
            })?;
        }
        let mesh = Mesh { devices, shards: shards.unwrap_or(1) };
        posterior.shard(mesh.shards, mesh.threads_per_group(chains, cores()));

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
        let report = ShardReport {
            n_devices: devices,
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
        Ok(Layout { mesh, report })
    }
}

impl Layout {
    /// The line that a run starts with.
    pub fn describe(&self, chains: usize) -> String {
        let count = |n: usize, noun: &str| format!("{n} {noun}{}", if n == 1 { "" } else { "s" });
        let Mesh { devices, shards } = self.mesh;
        let rows = if shards > 1 { format!(", each sharded over {shards}") } else { String::new() };
        format!("{} on {} in 1 process{rows}", count(chains, "chain"), count(devices, "CPU device"))
    }
}
