//! The flags of `forge run`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::{Args, FromArgMatches, value_parser};
use forge_engine::Job;
use forge_engine::data::PointSource;
use forge_engine::fit::{Destination, FitOptions, Overrides, RunLimits, parse_duration};
use forge_engine::store::IfExists;
use forge_inference::nuts::{MetricKind, NutsSettings};

use crate::cluster::{ClusterArgs, Given};
use crate::epoch_messages::Launch;
use crate::executable;
use crate::flags::{LayoutArgs, ModelArgs, probability};
use crate::walk_flags::WalkArgs;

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
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=NutsSettings::MAX_CHAINS as u64))]
    pub chains: Option<usize>,

    /// Iterations of each chain that tune the sampler and are not kept [default: 1000]
    #[arg(long, value_name = "N", help_heading = SAMPLING, value_parser = value_parser!(u64).range(..=NutsSettings::MAX_ITERATIONS))]
    pub warmup: Option<u64>,

    /// Iterations of each chain after warm-up [default: 1000]
    #[arg(long, value_name = "N", help_heading = SAMPLING, value_parser = value_parser!(u64).range(1..=NutsSettings::MAX_ITERATIONS))]
    pub draws: Option<u64>,

    /// Closer to 1 gives shorter steps and fewer divergences [default: 0.8]
    #[arg(long, value_name = "P", help_heading = SAMPLING, value_parser = probability)]
    pub target_accept: Option<f64>,

    /// A trajectory has fewer than 2^N steps [default: 10]
    #[arg(long, value_name = "N", help_heading = SAMPLING)]
    #[arg(value_parser = value_parser!(u32).range(1..=NutsSettings::MAX_DEPTH as i64))]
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
    #[arg(long, value_name = "SECONDS", help_heading = STOPPING, default_value = "60", value_parser = parse_duration)]
    pub checkpoint_every: Duration,

    /// Stop with a checkpoint after this long, such as 90, 15m, 1h30m or 01:30:00
    #[arg(long, value_name = "DURATION", help_heading = STOPPING, value_parser = parse_duration)]
    pub time_limit: Option<Duration>,

    /// Stop with a checkpoint after N steps in all, or N iterations of each chain, warm-up included
    #[arg(long, value_name = "N", help_heading = STOPPING)]
    pub stop_after: Option<u64>,

    /// The run is a `:fit` of `forge repl`, and is resumed from there
    #[arg(skip)]
    pub from_repl: bool,

    /// How `forge elastic` tells the processes that it starts where the run stands
    #[arg(long, hide = true, value_parser = Launch::parse)]
    pub elastic: Option<Launch>,

    #[command(flatten)]
    pub layout: LayoutArgs,

    #[command(flatten)]
    pub walk: WalkArgs,

    #[command(flatten)]
    pub cluster: ClusterArgs,
}

impl RunArgs {
    /// The flags of `run`, with this executable for the model, if it carries one.
    pub fn of_executable() -> Option<Result<RunArgs, clap::Error>> {
        if !executable::carries_model() {
            return None;
        }
        let own = match std::env::current_exe() {
            Ok(own) => own.into_os_string(),
            Err(error) => return Some(Err(error.into())),
        };
        let command = RunArgs::augment_args(clap::Command::new("forge"))
            .version(env!("CARGO_PKG_VERSION"))
            .about("Runs the model that is built into this program, as `forge run` would")
            .long_about(None)
            .mut_arg("path", |path| {
                path.long("model").required(false).hide(true).default_value(&*own.leak())
            });
        Some(command.try_get_matches().and_then(|matches| RunArgs::from_arg_matches(&matches)))
    }

    pub fn destination(&self) -> Destination {
        let if_exists = match (self.resume, self.force) {
            (true, _) => IfExists::Resume,
            (_, true) => IfExists::Replace,
            _ => IfExists::Refuse,
        };
        let stem = || {
            Path::new("runs")
                .join(&*self.model.path.file_stem().unwrap_or_default().to_string_lossy())
        };
        self.out.clone().map_or_else(
            || Destination::Numbered(stem()),
            |out| Destination::Folder(out, if_exists),
        )
    }

    /// Any time limit starts now.
    pub fn options<'a>(&'a self, job: Job<'a>) -> FitOptions<'a> {
        let keep = Vec::from_iter(self.keep.iter().map(|name| name.trim()));
        let settings = Overrides::default()
            .with("chains", self.chains)
            .with("warmup", self.warmup)
            .with("draws", self.draws)
            .with("target_accept", self.target_accept)
            .with("max_depth", self.max_depth)
            .with("metric", self.metric)
            .with("thin", self.thin)
            .with("keep", Some(keep).filter(|keep| !keep.is_empty()))
            .with("seed", self.seed);
        FitOptions {
            settings: self.walk.add_to(settings),
            prior: self.prior,
            init: self.init.as_deref().map(PointSource::File),
            destination: self.destination(),
            layout: self.layout.options(),
            limits: RunLimits {
                checkpoint_every: self.checkpoint_every,
                deadline: self.time_limit.and_then(|limit| Instant::now().checked_add(limit)),
                stop_after: self.stop_after,
            },
            job,
        }
    }
}

fn metric() -> impl TypedValueParser<Value = MetricKind> {
    let named = |name: String| {
        MetricKind::ALL.into_iter().find(|kind| kind.name() == name).ok_or("no such metric")
    };
    PossibleValuesParser::new(MetricKind::ALL.map(MetricKind::name)).try_map(named)
}
