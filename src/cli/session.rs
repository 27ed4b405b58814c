//! What the commands share: reading a model and its data, and reporting what is wrong with them.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use forge_runtime::kernels::{Isa, Kernels};

use super::{cluster, input, voice};
use crate::check::Analysis;
use crate::compile::{Compiled, Options};
use crate::data::{Dataset, Missing};
use crate::diagnostic::{Diagnostic, render};
use crate::model::Model;
use crate::posterior::{self, Ansatz, Posterior};
use crate::source::Sources;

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
    pub fn missing(&self) -> Missing {
        Missing::dropped_if(self.drop_missing)
    }
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Hardware")]
pub struct HardwareArgs {
    /// What to compute on; `auto` takes the GPUs where they should be faster
    #[arg(long, value_enum, default_value_t)]
    pub backend: Backend,

    /// How many devices to use; the draws do not depend on it [default: every core, or every GPU]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    pub devices: Option<u16>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Backend {
    #[default]
    Auto,
    Cpu,
    Cuda,
}

#[derive(Args, Clone, Debug)]
pub struct ShardArgs {
    /// Whether devices share out a chain's rows; `on` requires that to be safe
    #[arg(long, value_enum, value_name = "WHEN", env = "FORGE_SHARD", default_value_t)]
    #[arg(num_args = 0..=1, default_missing_value = "on")]
    pub shard: ShardMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum ShardMode {
    /// Where that is safe and faster
    #[default]
    Auto,
    /// Always, and it is an error if that is not safe
    On,
    /// Never; each chain has a device to itself
    Off,
}

impl HardwareArgs {
    pub fn devices(&self) -> usize {
        self.devices.map_or_else(cores, usize::from)
    }
}

/// This process's, once those on its node have shared them out.
pub fn cores() -> usize {
    cluster::allowance().core_count()
}

pub fn kernels() -> Result<Kernels, Failure> {
    Ok(Kernels::new(Isa::detect()?)?)
}

/// Why a command ends with status 1.
#[derive(Debug)]
pub enum Failure {
    Message(String),
    /// It has been shown already.
    Reported,
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Failure::Message(error.to_string())
    }
}

impl Failure {
    pub fn of(error: impl std::fmt::Display) -> Self {
        Failure::Message(error.to_string())
    }

    pub fn with_help(error: impl std::fmt::Display, help: impl std::fmt::Display) -> Self {
        Failure::Message(format!("{error}\n  help: {help}"))
    }

    /// `action` is a verb, such as "read".
    pub fn cannot(action: &str, path: &Path, cause: impl std::fmt::Display) -> Self {
        Failure::Message(format!("cannot {action} {}: {cause}", path.display()))
    }

    pub fn shown(errors: &[Diagnostic], sources: &Sources) -> Self {
        show(errors, sources);
        Failure::Reported
    }

    pub fn report(self) -> ExitCode {
        if let Failure::Message(message) = self {
            voice::complain(format_args!("error: {message}"));
        }
        ExitCode::FAILURE
    }
}

/// Writes a line to standard error; in a job of several processes, only process 0 does.
pub fn note(line: impl std::fmt::Display) {
    if !voice::is_muted() {
        voice::say(line);
    }
}

pub fn show(diagnostics: &[Diagnostic], sources: &Sources) {
    let colour = voice::has_colour(&io::stderr());
    for diagnostic in diagnostics {
        let text = render(diagnostic, sources, colour);
        if diagnostic.is_error() { voice::complain(text) } else { voice::warn(text) }
    }
}

/// A model that has no errors, and its code.
pub struct Session {
    pub sources: Sources,
    pub model: Model,
    pub compiled: Compiled,
}

impl Session {
    /// Reads and compiles a model, showing its warnings.
    pub fn open(path: &Path, options: Options) -> Result<Session, Failure> {
        let (Analysis { sources, diagnostics, model }, supply) = input::read(path)?;
        show(&diagnostics, &sources);
        let model = model.ok_or(Failure::Reported)?;
        let compiled = supply.compiled(&model, options)?;
        Ok(Session { sources, model, compiled })
    }

    pub fn fail(&self, errors: &[Diagnostic]) -> Failure {
        Failure::shown(errors, &self.sources)
    }

    pub fn load(&self, data: &DataArgs, kernels: Kernels) -> Result<Dataset, Failure> {
        let dataset = posterior::load_data(&self.model, &data.files, data.missing(), kernels)
            .map_err(|errors| self.fail(&errors))?;
        show(&dataset.warnings, &self.sources);
        Ok(dataset)
    }

    pub fn ansatz<'a>(&self, base: Posterior<'a>) -> Result<Ansatz<'a>, Failure> {
        Ansatz::new(base).map_err(|error| self.fail(&[error]))
    }

    pub fn posterior<'a>(
        &'a self,
        dataset: &'a Dataset,
        kernels: Kernels,
    ) -> Result<Posterior<'a>, Failure> {
        Posterior::new(&self.model, &self.compiled, dataset, kernels)
            .map_err(|error| self.fail(&[error]))
    }
}
