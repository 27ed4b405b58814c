//! `forge check`.

use clap::Args;
use forge_engine::Error;
use forge_engine::layout::ShardMode;
use forge_front::check::Analysis;
use forge_front::diagnostic::{Diagnostic, to_json};
use forge_runtime::options::flag;

use super::flags::{Format, ModelArgs, ShardArgs};
use super::output::print;
use super::reporter::{Terminal, note, show};

#[derive(Args)]
pub struct CheckArgs {
    #[command(flatten)]
    model: ModelArgs,

    #[command(flatten)]
    shard: ShardArgs,

    /// With `json`, the diagnostics go to standard output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn check(args: &CheckArgs) -> Result<(), Error> {
    let (data, must_shard) = (args.model.data.source(), args.shard.shard == ShardMode::On);
    let Analysis { sources, diagnostics, .. } =
        forge_engine::check::check(&args.model.path, &data, must_shard, &Terminal)?;
    let has_errors = diagnostics.iter().any(Diagnostic::is_error);
    match args.format {
        Format::Json => {
            let spelt = Vec::from_iter(diagnostics.iter().map(|found| found.spelt(flag)));
            print(to_json(&spelt, &sources))?;
        }
        Format::Text if diagnostics.is_empty() => {
            note(format_args!("{}: no problems", args.model.path.display()))
        }
        Format::Text => show(&diagnostics, &sources),
    }
    if has_errors { Err(Error::reported()) } else { Ok(()) }
}
