//! The flags that several commands have.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use forge_engine::data::{DataSource, Missing};
use forge_engine::layout::{Backend, LayoutOptions, ShardMode};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum TableFormat {
    #[default]
    Text,
    Json,
    Csv,
}

#[derive(Args, Clone, Debug)]
pub struct ModelArgs {
    /// The model's file: .bfm text, or what `forge build` made
    #[arg(value_name = "MODEL")]
    pub path: PathBuf,

    #[command(flatten)]
    pub data: DataArgs,
}

#[derive(Args, Clone, Debug, Default)]
pub struct DataArgs {
    /// A file of data, such as CSV, Excel, Parquet or JSON; NAME=FILE names its table; may be repeated
    #[arg(long = "data", value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// Leave out each row in which a value that the model uses is missing, and say how many
    #[arg(long)]
    pub drop_missing: bool,
}

impl DataArgs {
    pub fn source(&self) -> DataSource {
        DataSource::files(&self.files, Missing::dropped_if(self.drop_missing))
    }
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Hardware")]
pub struct HardwareArgs {
    /// What to compute on
    #[arg(long, default_value = "auto", value_parser = one_of(Backend::CHOICES))]
    pub backend: Backend,

    /// How many devices to use; the draws do not depend on it [default: every core, or every GPU]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=i64::from(LayoutOptions::MOST_DEVICES)))]
    pub devices: Option<u16>,
}

#[derive(Args, Clone, Debug)]
pub struct ShardArgs {
    /// Whether devices share out a chain's rows; `on` requires that to be safe
    #[arg(long, value_name = "WHEN", env = "FORGE_SHARD", default_value = "auto")]
    #[arg(num_args = 0..=1, default_missing_value = "on", value_parser = one_of(ShardMode::CHOICES))]
    pub shard: ShardMode,
}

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

impl HardwareArgs {
    pub fn options(&self) -> LayoutOptions {
        let devices = self.devices.map(usize::from);
        LayoutOptions { backend: self.backend, devices, ..Default::default() }
    }
}

impl LayoutArgs {
    pub fn options(&self) -> LayoutOptions {
        let shards = self.shards.map(usize::from);
        LayoutOptions { shard: self.shard.shard, shards, ..self.hardware.options() }
    }
}

/// Each choice has its name and its help.
pub fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(&'static str, T, &'static str); N],
) -> impl TypedValueParser<Value = T> {
    let names = choices.map(|(name, _, help)| PossibleValue::new(name).help(help));
    PossibleValuesParser::new(names).try_map(move |name| {
        choices
            .iter()
            .find(|choice| choice.0 == name)
            .map(|choice| choice.1)
            .ok_or("no such choice")
    })
}

pub fn probability(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|&p| p > 0.0 && p < 1.0);
    number.ok_or("expected a number strictly between 0 and 1")
}
