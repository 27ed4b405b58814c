//! `forge build`.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use forge_engine::Error;
use forge_engine::build::{self, BuildOptions, Level, LibraryOptions, Product};
use forge_engine::layout::ShardMode;

use super::executable;
use super::flags::ShardArgs;
use super::reporter::Terminal;

const LIBRARIES: &str = "Libraries";

#[derive(Args)]
pub struct BuildArgs {
    /// The model's file
    #[arg(value_name = "MODEL")]
    path: PathBuf,

    /// The file to write, such as model.forge
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,

    /// Make an executable that needs no forge, and takes the flags of `run`
    #[arg(long)]
    exe: bool,

    /// Make a C library of the `export fn`s, and its header; it needs a C compiler
    #[arg(long, conflicts_with = "exe")]
    lib: bool,

    /// The size of a dimension in an `export fn`'s arguments, such as A=100; may be repeated
    #[arg(long, value_name = "NAME=SIZE", value_delimiter = ',', value_parser = dimension)]
    #[arg(requires = "lib", help_heading = LIBRARIES)]
    dim: Vec<(String, u32)>,

    /// A file of data to build in as constants; may be repeated
    #[arg(long, value_name = "FILE", requires = "lib", help_heading = LIBRARIES)]
    data: Vec<PathBuf>,

    /// Leave the generated C and CUDA beside the library
    #[arg(long, requires = "lib", help_heading = LIBRARIES)]
    keep_source: bool,

    /// The processors to build for; the results do not depend on it
    #[arg(long, value_name = "LEVEL", default_value = "portable", value_parser = level())]
    cpu: Level,

    /// Compile kernels for these GPUs too, such as sm_80,sm_90; it needs NVRTC, and no GPU
    #[arg(long, value_name = "ARCHS", value_delimiter = ',', value_parser = architecture)]
    cuda_arch: Vec<u32>,

    #[command(flatten)]
    shard: ShardArgs,
}

fn level() -> impl TypedValueParser<Value = Level> {
    let names = Level::ALL.iter().map(|level| level.name()).chain(["native"]);
    PossibleValuesParser::new(names).map(|name| {
        Level::ALL.iter().copied().find(|level| level.name() == name).unwrap_or_else(Level::native)
    })
}

fn dimension(text: &str) -> Result<(String, u32), &'static str> {
    let parsed = text.split_once('=').and_then(|(name, size)| {
        Some((name.trim().into(), size.trim().parse().ok().filter(|&size| size > 0)?))
    });
    parsed.ok_or("expected a name and a positive size, such as A=100")
}

fn architecture(text: &str) -> Result<u32, &'static str> {
    let number = text.trim().strip_prefix("sm_").and_then(|number| number.parse().ok());
    number.ok_or("expected `sm_` and a number, such as sm_90")
}

pub fn build(args: &BuildArgs) -> Result<(), Error> {
    let product = match (args.lib, args.exe) {
        (true, _) => Product::Library(LibraryOptions {
            dimensions: args.dim.clone(),
            data: args.data.clone(),
            keep_source: args.keep_source,
        }),
        (_, true) => Product::Executable { runner: executable::marked_copy()? },
        _ => Product::Model,
    };
    let options = BuildOptions {
        model: args.path.clone(),
        out: args.out.clone(),
        product,
        cpu: args.cpu,
        architectures: args.cuda_arch.iter().copied().collect(),
        must_shard: args.shard.shard == ShardMode::On,
    };
    build::build(&options, &Terminal)
}
