//! A built model's file: an `Envelope` under a [`Seal`].
//!
//! The envelope never changes within a version, and holds the model's sources. What was compiled
//! from them is in the compiler's own types and calls the runtime's own table, so only the same
//! build of forge reads that. Any other compiles the sources afresh.

use std::io;
use std::path::Path;

use forge_compiler::compile::{Bug, Compiled, Level, Options, Purpose, compile};
use forge_front::check::{self, Analysis};
use forge_runtime::cuda;
use serde::{Deserialize, Serialize};

use crate::seal::{Seal, Unreadable, positional};

const SEAL: Seal = Seal { signature: b"\x89forge model\n", version: 1 };
/// Ends an executable that carries a built model, after the model and its length as a `u64`.
const TRAILER: &[u8] = b"\x89forge model ends\n";
/// A hash of the sources of this compiler and runtime, and of the platform that they are for.
pub const FINGERPRINT: &str = env!("FORGE_FINGERPRINT");

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    release: &'a str,
    fingerprint: &'a str,
    /// Names and texts, the model's own file first.
    sources: Vec<(&'a str, &'a str)>,
    /// An `Analysis`, then `Programs`.
    contents: &'a [u8],
}

/// The code for each purpose, which is decoded only if it is wanted.
#[derive(Serialize, Deserialize)]
pub struct Programs {
    /// The least that a processor needs.
    level: Level,
    /// The more demanding come last.
    compiled: Vec<(Purpose, Level, Vec<u8>)>,
}

pub struct Opened {
    pub analysis: Analysis,
    /// Or else the name of the other build of forge that made the file.
    pub programs: Result<Programs, String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is damaged: {0}; build it again")]
    Damaged(String),
    #[error("{0}; update forge")]
    Newer(String),
    #[error("it was built for ⟨cpu {}⟩, and this processor lacks {lacking}{}", .level.name(),
        if *.level == Level::Portable { "" } else { "; build it with ⟨cpu portable⟩" })]
    Processor { level: Level, lacking: String },
    #[error(transparent)]
    Compiler(#[from] Bug),
    #[error(transparent)]
    Cuda(#[from] cuda::Error),
}

fn damaged(reason: impl ToString) -> Error {
    Error::Damaged(reason.to_string())
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("every sequence has a known length")
}

/// Compiles all that a run could need of a model that has no errors, and gives the file's bytes.
pub fn build(analysis: &Analysis, level: Level, architectures: &[u32]) -> Result<Vec<u8>, Error> {
    let (model, sources) = (analysis.model.as_ref().expect("it has no errors"), &analysis.sources);
    let mut programs = Programs { level, compiled: Vec::new() };
    let wanted = [Purpose::Check, Purpose::Evaluate, Purpose::Sample].map(|one| (one, level));
    // Most processors that are given portable code have AVX2, and should lose no speed.
    let has_faster = level == Level::Portable && Level::ALL.contains(&Level::V3);
    let faster = has_faster.then_some((Purpose::Sample, Level::V3));
    for (purpose, level) in wanted.into_iter().chain(faster) {
        let mut compiled = compile(model, Options { level: Some(level), ..Options::new(purpose) })?;
        compiled.complete(model, sources)?;
        compiled.compile_kernels(architectures)?;
        programs.compiled.push((purpose, level, encode(&compiled)));
    }
    let own = sources.files().iter().filter(|file| !file.built_in);
    let envelope = Envelope {
        release: env!("CARGO_PKG_VERSION"),
        fingerprint: FINGERPRINT,
        sources: own.map(|file| (&file.name[..], &file.text[..])).collect(),
        contents: &encode(&(analysis, programs)),
    };
    Ok(SEAL.close(&encode(&envelope)))
}

/// An executable with a built model after it, which `open` can find.
pub fn append(executable: &[u8], built: &[u8]) -> Vec<u8> {
    [executable, built, &(built.len() as u64).to_le_bytes(), TRAILER].concat()
}

/// Whether a file is meant as a built model, sound or not, and not as text.
pub fn is_built(path: &Path, bytes: &[u8]) -> bool {
    path.extension().is_some_and(|extension| extension == "forge")
        || bytes.starts_with(SEAL.signature)
        || bytes.starts_with(b"\x7fELF")
}

pub fn open(file: &[u8]) -> Result<Opened, Error> {
    let appended = file.strip_suffix(TRAILER).and_then(|rest| {
        let (rest, length) = rest.split_last_chunk()?;
        rest.get(rest.len().checked_sub(u64::from_le_bytes(*length) as usize)?..)
    });
    let opened = SEAL.open(appended.unwrap_or(file)).and_then(|(_, rest)| positional(rest));
    let Envelope { release, fingerprint, sources, contents } =
        opened.map_err(|fault| match fault {
            Unreadable::Damaged(reason) => Error::Damaged(reason),
            Unreadable::Newer(reason) => Error::Newer(reason),
        })?;
    if fingerprint == FINGERPRINT {
        let (analysis, programs) = postcard::from_bytes(contents).map_err(damaged)?;
        return Ok(Opened { analysis, programs: Ok(programs) });
    }
    let &(name, text) = sources.first().ok_or_else(|| damaged("it has no source"))?;
    let analysis = check::analyse(name, text.into(), &mut |used| {
        let found = sources.iter().find(|(name, _)| Path::new(name) == used);
        found.map(|&(_, text)| text.into()).ok_or(io::ErrorKind::NotFound.into())
    });
    Ok(Opened { analysis, programs: Err(format!("forge {release}, build {fingerprint}")) })
}

impl Programs {
    /// What `compile` would give, if that is here.
    pub fn load(&self, options: Options) -> Result<Option<Compiled>, Error> {
        let best = options.level.unwrap_or_else(Level::native).max(self.level);
        let suits = |purpose, level| options == Options::new(purpose) && level <= best;
        let stored = self.compiled.iter().rfind(|&&(purpose, level, _)| suits(purpose, level));
        let Some((.., bytes)) = stored else { return Ok(None) };
        let lacking = self.level.lacking().map_err(damaged)?.join(", ");
        if !lacking.is_empty() {
            return Err(Error::Processor { level: self.level, lacking });
        }
        let mut compiled: Compiled = postcard::from_bytes(bytes).map_err(damaged)?;
        compiled.options = options;
        Ok(Some(compiled))
    }
}
