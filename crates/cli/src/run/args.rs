//! The flags of `forge run`.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::{Args, FromArgMatches, value_parser};
use forge_engine::Error;
use forge_engine::run::{IfExists, Settings};
use forge_inference::nuts::{MetricKind, Tuning};

use crate::cluster::{ClusterArgs, Given};
use crate::flags::{ModelArgs, duration, probability};
use crate::layout::LayoutArgs;
use crate::stage::Course;
use crate::walk_flags::WalkArgs;
use crate::{executable, voice};

const SAMPLING: &str = "Sampling";
const STOPPING: &str = "Stopping and resuming";

/// Settings have no default here, because a resumed run takes those that are left out from its folder.
#[derive(Args, Clone, Debug)]
pub struct RunArgs {
    #[command(flatten)]
    pub given: Given,

    #[command(flatten)]
    pub model: ModelArgs,

    /// The run's folder [default: a new one under runs/]
    #[arg(short, long, value_name = "DIR")]
    pub out: Option<PathBuf>,

    /// Replace the run in --out; other files there are left alone
    #[arg(long, conflicts_with = "resume")]
    pub force: bool,

    /// Sample the prior alone, leaving out every statement that observes data
    #[arg(long, help_heading = SAMPLING)]
    pub prior: bool,

    /// Independent chains [default: 4]
    #[arg(long, value_name = "N", help_heading = SAMPLING)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=Settings::MAX_CHAINS as u64))]
    pub chains: Option<usize>,

    /// Iterations of each chain that tune the sampler and are not kept [default: 1000]
    #[arg(long, value_name = "N", help_heading = SAMPLING, value_parser = value_parser!(u64).range(..=Settings::MAX_ITERATIONS))]
    pub warmup: Option<u64>,

    /// Iterations of each chain after warm-up [default: 1000]
    #[arg(long, value_name = "N", help_heading = SAMPLING, value_parser = value_parser!(u64).range(1..=Settings::MAX_ITERATIONS))]
    pub draws: Option<u64>,

    /// Closer to 1 gives shorter steps and fewer divergences [default: 0.8]
    #[arg(long, value_name = "P", help_heading = SAMPLING, value_parser = probability)]
    pub target_accept: Option<f64>,

    /// An iteration takes fewer than 2^N gradients [default: 10]
    #[arg(long, value_name = "N", help_heading = SAMPLING)]
    #[arg(value_parser = value_parser!(u32).range(1..=Settings::MAX_DEPTH as i64))]
    pub max_depth: Option<u32>,

    /// How warm-up learns the posterior's scales and correlations [default: auto]
    #[arg(long, help_heading = SAMPLING, value_parser = metric())]
    pub metric: Option<MetricKind>,

    /// A JSON file of starting values; parameters it leaves out start as they would without it
    #[arg(long, value_name = "FILE", help_heading = SAMPLING)]
    pub init: Option<PathBuf>,

    /// Write every Nth draw [default: 1]
    #[arg(long, value_name = "N", help_heading = SAMPLING, value_parser = value_parser!(u64).range(1..))]
    pub thin: Option<u64>,

    /// Write only these parameters and outputs, separated by commas [default: all]
    #[arg(long, value_name = "NAMES", help_heading = SAMPLING, value_delimiter = ',')]
    pub keep: Vec<String>,

    /// The same seed gives the same draws [default: random, and recorded]
    #[arg(long, value_name = "N", help_heading = SAMPLING)]
    pub seed: Option<u64>,

    /// Go on from the checkpoint in --out, or start if there is none; another --draws makes a run longer or shorter
    #[arg(long, help_heading = STOPPING, requires = "out")]
    pub resume: bool,

    /// Time between checkpoints
    #[arg(long, value_name = "SECONDS", help_heading = STOPPING, default_value = "60", value_parser = duration)]
    pub checkpoint_every: Duration,

    /// Stop with a checkpoint after this long, such as 90, 15m, 1h30m or 01:30:00
    #[arg(long, value_name = "DURATION", help_heading = STOPPING, value_parser = duration)]
    pub time_limit: Option<Duration>,

    /// Stop with a checkpoint after N steps in all, or N iterations of each chain, warm-up included
    #[arg(long, value_name = "N", help_heading = STOPPING)]
    pub stop_after: Option<u64>,

    /// The run is a `:fit` of `forge repl`, and is resumed from there
    #[arg(long, hide = true)]
    pub from_repl: bool,

    /// How `forge elastic` tells the processes that it starts where the run stands
    #[arg(long, hide = true, value_parser = Course::parse)]
    pub elastic: Option<Course>,

    #[command(flatten)]
    pub layout: LayoutArgs,

    #[command(flatten)]
    pub walk: WalkArgs,

    #[command(flatten)]
    pub cluster: ClusterArgs,
}

impl RunArgs {
    /// The flags of `run`, with this executable for the model, if it carries one.
    pub fn of_executable() -> Result<Option<RunArgs>, Error> {
        if !executable::carries_model() {
            return Ok(None);
        }
        let own = std::env::current_exe()?.into_os_string();
        let command = RunArgs::augment_args(clap::Command::new("forge"))
            .version(env!("CARGO_PKG_VERSION"))
            .about("Runs the model that is built into this program, as `forge run` would")
            .long_about(None)
            .mut_arg("path", |path| {
                path.long("model").required(false).hide(true).default_value(&*own.leak())
            });
        let matches = command.try_get_matches().unwrap_or_else(|error| voice::usage(error));
        Ok(Some(RunArgs::from_arg_matches(&matches)?))
    }

    /// The first flag given that only a posterior has a use for.
    pub fn of_sampler(&self) -> Option<&'static str> {
        let flags = [
            ("prior", self.prior),
            ("chains", self.chains.is_some()),
            ("warmup", self.warmup.is_some()),
            ("draws", self.draws.is_some()),
            ("target-accept", self.target_accept.is_some()),
            ("max-depth", self.max_depth.is_some()),
            ("metric", self.metric.is_some()),
            ("thin", self.thin.is_some()),
            ("keep", !self.keep.is_empty()),
        ];
        flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
    }

    /// The folder of the run to go on with, if there is one in it.
    pub fn resumed(&self) -> Option<&Path> {
        self.out.as_deref().filter(|_| self.resume)
    }

    pub fn if_exists(&self) -> IfExists {
        match (self.resume, self.force) {
            (true, _) => IfExists::Resume,
            (_, true) => IfExists::Replace,
            _ => IfExists::Refuse,
        }
    }

    /// The flags that were given, over the settings of the run being resumed or else the defaults.
    pub fn settings(&self, recorded: Option<Settings>) -> Settings {
        let Settings { chains, draws, thin, keep, tuning } =
            recorded.unwrap_or_else(|| Settings::new(random_seed()));
        let named = self.keep.iter().map(|name| name.trim().to_owned());
        Settings {
            chains: self.chains.unwrap_or(chains),
            draws: self.draws.unwrap_or(draws),
            thin: self.thin.unwrap_or(thin),
            keep: if self.keep.is_empty() { keep } else { named.collect() },
            tuning: Tuning {
                seed: self.seed.unwrap_or(tuning.seed),
                warmup: self.warmup.unwrap_or(tuning.warmup),
                target_accept: self.target_accept.unwrap_or(tuning.target_accept),
                max_depth: self.max_depth.unwrap_or(tuning.max_depth),
                metric: self.metric.unwrap_or(tuning.metric),
            },
        }
    }
}

/// Short enough to retype, and for any JSON reader to hold exactly.
pub fn random_seed() -> u64 {
    RandomState::new().hash_one(()) >> 32
}

fn metric() -> impl TypedValueParser<Value = MetricKind> {
    let named = |name: String| {
        MetricKind::ALL.into_iter().find(|kind| kind.name() == name).ok_or("no such metric")
    };
    PossibleValuesParser::new(MetricKind::ALL.map(MetricKind::name)).try_map(named)
}
