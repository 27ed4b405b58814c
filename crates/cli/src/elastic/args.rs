//! The flags of `forge elastic`.

use std::ffi::OsString;
use std::num::{NonZeroU16, NonZeroU64};

use clap::{Args, Parser, ValueEnum, value_parser};
use forge_engine::Error;
use forge_engine::fit::{Policy, ProcessBounds};

use crate::flags::probability;
use crate::run::RunArgs;
use crate::{Cli, Command, reporter};

#[derive(Args, Clone, Debug)]
pub struct ElasticArgs {
    /// How the number of processes changes
    #[arg(long, value_enum)]
    policy: Kind,

    /// Iterations (or a walker model's steps) between changes
    #[arg(long, value_name = "N")]
    pub every: NonZeroU64,

    /// The fewest processes, and the first count [default: 1]
    #[arg(long, value_name = "N", conflicts_with = "list")]
    min: Option<NonZeroU16>,

    /// The most processes
    #[arg(long, value_name = "N", conflicts_with = "list")]
    #[arg(required_if_eq_any = [("policy", "round"), ("policy", "efficiency")])]
    max: Option<NonZeroU16>,

    /// The factor of each change; for `efficiency`, the largest [default: 2]
    #[arg(long, value_name = "N", conflicts_with = "list", value_parser = value_parser!(u16).range(2..))]
    stride: Option<u16>,

    /// The counts of the `list` policy, separated by commas
    #[arg(long, value_name = "COUNTS", value_delimiter = ',', required_if_eq("policy", "list"))]
    list: Vec<NonZeroU16>,

    /// The share of time that `efficiency` keeps for computing [default: 0.8]
    #[arg(long, value_name = "SHARE", value_parser = probability)]
    target: Option<f64>,

    /// Change with MPI_Comm_spawn, and no checkpoint file or relaunch
    #[arg(long)]
    pub in_memory: bool,

    /// What starts the processes; `-n N` is added [default: srun in a Slurm job, else mpirun]
    #[arg(long, value_name = "COMMAND")]
    launcher: Option<String>,

    /// How many times to relaunch from the checkpoint after losing a process
    #[arg(long, value_name = "N", default_value_t = 3)]
    pub retries: u32,

    /// `run`, with its model and flags
    #[arg(last = true, required = true, value_name = "RUN")]
    pub words: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Kind {
    /// Multiply by --stride; past --max, wrap to --min
    Round,
    /// Go through --list, and round again
    List,
    /// As many as can spend --target of their time computing
    Efficiency,
}

impl ElasticArgs {
    pub fn policy(&self) -> Result<Policy, Error> {
        if self.target.is_some() && self.policy != Kind::Efficiency {
            return Err(Error::usage("--target is for --policy efficiency"));
        }
        let count = |count: NonZeroU16| usize::from(count.get());
        let (min, stride) = (self.min.map_or(1, count), self.stride.unwrap_or(2).into());
        let bounds = ProcessBounds { min, max: self.max.map_or(min, count), stride };
        Ok(match self.policy {
            Kind::List => Policy::List(self.list.iter().copied().map(count).collect()),
            _ if !self.list.is_empty() => return Err(Error::usage("--list is for --policy list")),
            _ if bounds.min > bounds.max => return Err(Error::usage("--min is above --max")),
            Kind::Round => Policy::Round(bounds),
            Kind::Efficiency => {
                Policy::Efficiency { bounds, target: self.target.unwrap_or(0.8), shortfall: None }
            }
        })
    }

    /// The program and its flags.
    pub fn launcher(&self) -> Result<Vec<String>, Error> {
        // Processes that srun starts cannot spawn others.
        let has_srun = std::env::var_os("SLURM_JOB_ID").is_some() && !self.in_memory;
        let command = self.launcher.as_deref().unwrap_or(if has_srun { "srun" } else { "mpirun" });
        let words = shlex::split(command).filter(|words| !words.is_empty());
        words.ok_or_else(|| Error::usage("--launcher is empty, or has an unclosed quote"))
    }

    pub fn run(&self) -> Result<RunArgs, Error> {
        let words = std::iter::once("forge".into()).chain(self.words.iter().cloned());
        let parse = || {
            Cli::try_parse_from(words)
                .unwrap_or_else(|error| std::process::exit(reporter::usage(error).into()))
                .command
        };
        match (self.words[0] == "run").then(parse) {
            Some(Command::Run(run)) if run.cluster.is_by_hand() => Err(Error::usage(
                "`forge elastic` starts the processes, so they cannot be launched by hand",
            )),
            Some(Command::Run(run)) if run.layout.options().shards > Some(1) => Err(Error::usage(
                "--shards suits only some numbers of processes; use --shard on or auto",
            )),
            Some(Command::Run(run)) => Ok(*run),
            _ => Err(Error::usage("what follows `--` must start with `run`")),
        }
    }
}
