//! `forge build`.

mod library;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use forge_compiler::cpu::Level;
use forge_compiler::export::WRITTEN_BY;
use forge_engine::Error;
use forge_engine::built;
use forge_engine::model_file;
use forge_front::shard;
use forge_runtime::temporary::{EXECUTABLE, PLAIN, Pending, folder_of};

use super::executable;
use super::flags::{ShardArgs, ShardMode};
use super::voice::Terminal;
use super::voice::{note, show};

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

pub fn build(args: &BuildArgs) -> Result<ExitCode, Error> {
    let (analysis, _) = model_file::read(&args.path, &Terminal)?;
    show(&analysis.diagnostics, &analysis.sources);
    let model = analysis.model.as_ref().ok_or(Error::reported())?;
    let mut architectures = args.cuda_arch.clone();
    architectures.sort_unstable();
    architectures.dedup();
    if args.lib {
        library::build(args, (model, &analysis.sources), &architectures)?;
        return Ok(ExitCode::SUCCESS);
    }
    if !model.exports.is_empty() && model.params.is_empty() && model.outputs.is_empty() {
        return Err(Error::of("this file only exports functions; add --lib to make a library"));
    }
    if args.shard.shard == ShardMode::On {
        let plan = shard::analyse(model, &analysis.sources);
        show(&[&plan.faults[..], &plan.warnings].concat(), &analysis.sources);
        if !plan.faults.is_empty() {
            return Err(Error::reported());
        }
    }
    // The bytes must not depend on where the model lies.
    let name = Path::new(args.path.file_name().unwrap_or_default());
    let (analysis, _) = model_file::read_within(folder_of(&args.path), name, &Terminal)?;
    let built = built::build(&analysis, args.cpu, &architectures)?;
    if args.exe {
        args.write(&[(&args.out, EXECUTABLE, &executable::make(&built)?)])?;
    } else {
        args.write(&[(&args.out, PLAIN, &built)])?;
    }
    Ok(ExitCode::SUCCESS)
}

impl BuildArgs {
    /// Refuses to replace anything but what a build writes.
    fn check_room(&self, path: &Path) -> Result<(), Error> {
        let objection = || -> io::Result<_> {
            let Ok(found) = path.canonicalize() else { return Ok(None) };
            if !found.is_file() {
                return Ok(Some("it is not a plain file"));
            }
            let mut start = Vec::new();
            File::open(&found)?.take(64).read_to_end(&mut start)?;
            let is_ours = start.is_empty()
                || built::is_built(path, &start)
                || start.starts_with(WRITTEN_BY.as_bytes());
            Ok(match found {
                _ if found == self.path.canonicalize()? => Some("it is the model itself"),
                _ if found == std::env::current_exe()? => Some("it is forge itself"),
                _ => (!is_ours)
                    .then_some("forge did not write what is there; move it, or choose another -o"),
            })
        };
        match objection().unwrap_or(Some("what is there cannot be read")) {
            Some(cause) => Err(Error::cannot("write", path, cause)),
            None => Ok(()),
        }
    }

    /// Replaces no file until all are whole, and then each in one step, so that a job which is
    /// using the old one is not disturbed.
    fn write(&self, files: &[(&Path, u32, &[u8])]) -> Result<(), Error> {
        let failure = |path, cause| Error::cannot("write", path, cause);
        let mut whole = Vec::new();
        for &(path, mode, bytes) in files {
            self.check_room(path)?;
            whole.push(Pending::holding(path, mode, bytes).map_err(|cause| failure(path, cause))?);
        }
        for (pending, &(path, ..)) in whole.into_iter().zip(files) {
            pending.finish().map_err(|cause| failure(path, cause))?;
            note(format_args!("wrote {}", path.display()));
        }
        Ok(())
    }
}
