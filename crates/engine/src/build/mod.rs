//! Compiles a model ahead of time, to a built model, an executable or a C library.

mod library;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub use forge_compiler::compile::Level;
use forge_compiler::export::WRITTEN_BY;
use forge_front::shard;
use forge_runtime::temporary::{EXECUTABLE, PLAIN, Pending, folder_of};
pub use library::LibraryOptions;

use crate::program::accepted;
use crate::{Error, Observer, built, model_file};

pub struct BuildOptions {
    pub model: PathBuf,
    pub out: PathBuf,
    pub product: Product,
    /// The least that a processor needs.
    pub cpu: Level,
    /// The GPUs to compile kernels for, such as 90 for `sm_90`.
    pub architectures: BTreeSet<u32>,
    /// Whether to refuse a model that is not safe to shard.
    pub must_shard: bool,
}

pub enum Product {
    Model,
    /// `runner` is a program that runs the built model which follows it in its file.
    Executable {
        runner: Vec<u8>,
    },
    Library(LibraryOptions),
}

struct OutputFile {
    path: PathBuf,
    mode: u32,
    bytes: Vec<u8>,
}

pub fn build(options: &BuildOptions, observer: &dyn Observer) -> Result<(), Error> {
    let (model, sources) = accepted(model_file::read(&options.model, observer)?.0, observer)?;
    if let Product::Library(library) = &options.product {
        return library.build(options, &model, &sources, observer);
    }
    if !model.exports.is_empty() && model.params.is_empty() && model.outputs.is_empty() {
        return Err(Error::of("this file only exports functions; add ⟨lib⟩ to make a library"));
    }
    if options.must_shard {
        let plan = shard::analyse(&model, &sources);
        if !plan.faults.is_empty() {
            return Err(Error::diagnosed(&[plan.faults, plan.warnings].concat(), &sources));
        }
        observer.show(&plan.warnings, &sources);
    }
    // The bytes must not depend on where the model lies.
    let name = Path::new(options.model.file_name().unwrap_or_default());
    let (analysis, _) = model_file::read_within(folder_of(&options.model), name, observer)?;
    let built = built::build(&analysis, options.cpu, &options.architectures())?;
    let (mode, bytes) = match &options.product {
        Product::Executable { runner } => (EXECUTABLE, built::append(runner, &built)),
        _ => (PLAIN, built),
    };
    options.write(&[OutputFile { path: options.out.clone(), mode, bytes }], observer)
}

impl BuildOptions {
    fn architectures(&self) -> Vec<u32> {
        self.architectures.iter().copied().collect()
    }

    /// Refuses to replace anything but what a build writes.
    fn require_replaceable(&self, path: &Path) -> Result<(), Error> {
        let refusal = || -> io::Result<_> {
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
                _ if found == self.model.canonicalize()? => Some("it is the model itself"),
                _ if found == std::env::current_exe()? => Some("it is forge itself"),
                _ => (!is_ours).then_some(
                    "forge did not write what is there; move it, or choose another ⟨out⟩",
                ),
            })
        };
        match refusal().unwrap_or(Some("what is there cannot be read")) {
            Some(cause) => Err(Error::cannot("write", path, cause)),
            None => Ok(()),
        }
    }

    /// Replaces no file until all are whole, and then each in one step, so that a job which is
    /// using the old one is not disturbed.
    fn write(&self, files: &[OutputFile], observer: &dyn Observer) -> Result<(), Error> {
        let mut whole = Vec::new();
        for OutputFile { path, mode, bytes } in files {
            self.require_replaceable(path)?;
            let pending = Pending::holding(path, *mode, bytes);
            whole.push((pending.map_err(|cause| Error::cannot("write", path, cause))?, path));
        }
        for (pending, path) in whole {
            pending.finish().map_err(|cause| Error::cannot("write", path, cause))?;
            observer.status(format_args!("wrote {}", path.display()));
        }
        Ok(())
    }
}
