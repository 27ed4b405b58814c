//! `forge explain`.

use clap::Args;
use forge_engine::Error;
use forge_engine::explain::{self, ListingOptions, Representation};
use forge_runtime::options::flag;

use super::flags::ModelArgs;
use super::output::print;
use super::reporter::Terminal;

#[derive(Args)]
pub struct ExplainArgs {
    #[command(flatten)]
    model: ModelArgs,

    /// The stage whose output to show, in place of the shard plan
    #[arg(long, value_enum, value_name = "STAGE")]
    emit: Option<Representation>,

    /// Show the fallback gradient, which handles extreme arguments, in place of the fast path
    #[arg(long, requires = "emit")]
    careful: bool,

    /// The GPU architecture for `ptx` and `registers`
    #[arg(long, value_name = "ARCH", default_value = "sm_90")]
    cuda_arch: String,
}

pub fn explain(args: &ExplainArgs) -> Result<(), Error> {
    let (path, data) = (&args.model.path, &args.model.data.source());
    let Some(representation) = args.emit else {
        return print(explain::plan(path, data, flag, &Terminal)?);
    };
    let options =
        ListingOptions { representation, is_fallback: args.careful, architecture: &args.cuda_arch };
    print(explain::listing(path, data, &options, &Terminal)?.trim_end())
}
