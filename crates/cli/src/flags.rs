//! The flags that several commands have.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use forge_engine::data::{DataSource, Missing};
use forge_engine::layout::{Backend, LayoutOptions, ShardMode};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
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
    /// A JSON, CSV, TSV or Parquet file of data; may be repeated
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
    #[arg(long, value_enum, default_value_t)]
    pub backend: Backend,

    /// How many devices to use; the draws do not depend on it [default: every core, or every GPU]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    pub devices: Option<u16>,
}

#[derive(Args, Clone, Debug)]
pub struct ShardArgs {
    /// Whether devices share out a chain's rows; `on` requires that to be safe
    #[arg(long, value_enum, value_name = "WHEN", env = "FORGE_SHARD", default_value_t)]
    #[arg(num_args = 0..=1, default_missing_value = "on")]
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

pub fn probability(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|&p| p > 0.0 && p < 1.0);
    number.ok_or("expected a number strictly between 0 and 1")
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let number = |text: &str| text.trim().parse::<f64>().ok().filter(|&number| number >= 0.0);
    let with_unit = |part: &str| {
        let in_seconds = |(unit, seconds)| Some(number(part.strip_suffix(unit)?)? * seconds);
        [("d", 86400.0), ("h", 3600.0), ("m", 60.0), ("s", 1.0)].into_iter().find_map(in_seconds)
    };
    let seconds = match text.split(':').collect::<Vec<_>>()[..] {
        [""] => None,
        ref clock @ [_, _, _] => {
            clock.iter().try_fold(0.0, |total, part| Some(60.0 * total + number(part)?))
        }
        _ => {
            number(text).or_else(|| text.split_inclusive(char::is_alphabetic).map(with_unit).sum())
        }
    };
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("expected seconds, or a duration such as 15m, 1h30m or 01:30:00")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_seconds_units_or_a_clock() {
        for (text, seconds) in [
            ("0.25", 0.25),
            ("90s", 90.0),
            ("1h30m", 5400.0),
            ("1.5d", 129600.0),
            ("01:02:03", 3723.0),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_secs_f64(seconds)));
        }
        for text in ["", "-1", "nan", "inf", "1h30", "5ms", "10:00", "h", "1e99"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
