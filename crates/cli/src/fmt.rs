//! `forge fmt`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;
use forge_engine::Error;
use forge_front::source::{self, File, Sources};
use forge_front::syntax;

use super::output::{self, print, print_exactly};

#[derive(Args)]
pub struct FmtArgs {
    /// The files to rewrite; `-` formats standard input onto standard output
    #[arg(value_name = "FILE", default_value = "-")]
    files: Vec<PathBuf>,

    /// Change nothing; list the files that would change, and fail if there are any
    #[arg(long)]
    check: bool,
}

/// A fault in one file does not keep the others from being formatted.
pub fn fmt(args: &FmtArgs) -> Result<(), Error> {
    let faults = args.files.iter().filter_map(|path| format_file(path, args.check).err());
    if faults.map(crate::failure::report).count() > 0 { Err(Error::reported()) } else { Ok(()) }
}

fn format_file(path: &Path, only_check: bool) -> Result<(), Error> {
    let is_piped = path == Path::new("-");
    let (name, text) = match is_piped {
        false => (path.display().to_string(), source::read(path)),
        true if io::stdin().is_terminal() => return Err(Error::of("name a file, or pipe one in")),
        true => ("standard input".into(), source::read_from(io::stdin())),
    };
    let text = text.map_err(|error| Error::of(format_args!("cannot read {name}: {error}")))?;
    let mut sources = Sources::default();
    let file = sources.add(File { name, text, built_in: false });
    let File { name, text, .. } = sources.file(file);
    let formatted =
        syntax::format(file, text).map_err(|errors| Error::diagnosed(&errors, &sources))?;
    if is_piped && !only_check {
        print_exactly(formatted)
    } else if formatted == *text {
        Ok(())
    } else if only_check {
        print(name).and(Err(Error::reported()))
    } else if !path.is_file() {
        Err(Error::cannot("write", path, "it is not a plain file"))
    } else {
        output::write(path, &formatted).map_err(|cause| Error::cannot("write", path, cause))
    }
}
