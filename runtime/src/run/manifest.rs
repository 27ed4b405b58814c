//! `run.json`: what a run is a run of.

use std::io::ErrorKind;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::folder::{MANIFEST, source_file};
use super::{DataFiles, Error, Platform, Provenance, Settings};
use crate::target::{Target, Variable};

const FORMAT: &str = "forge run";
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    #[serde(flatten)]
    format: Format,
    pub settings: Settings,
    pub sources: Vec<SourceCopy>,
    /// Whether these are draws of the prior alone.
    #[serde(default)]
    pub prior: bool,
    #[serde(default)]
    pub data_files: DataFiles,
    pub data_hash: String,
    pub init_hash: Option<String>,
    /// Each platform that the run has been on, in turn.
    pub platforms: Vec<Platform>,
    /// Set when the model itself ended the run. A new run may then take the folder.
    pub failure: Option<String>,
    pub dimension: usize,
    /// All of the model's, kept or not.
    pub variables: Vec<Variable>,
}

/// The fields that every version has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Format {
    format: String,
    format_version: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceCopy {
    /// What the file was called.
    pub name: String,
    /// Where in the run's folder its copy is.
    pub file: String,
    pub hash: String,
}

impl Manifest {
    pub(super) fn new(
        target: &dyn Target,
        settings: &Settings,
        provenance: &Provenance,
    ) -> Manifest {
        let copies = provenance.sources.iter().enumerate().map(|(index, source)| SourceCopy {
            name: source.name.clone(),
            file: source_file(index),
            hash: blake3::hash(source.text.as_bytes()).to_string(),
        });
        let mut settings = settings.clone();
        settings.keep.sort();
        settings.keep.dedup();
        Manifest {
            format: Format { format: FORMAT.into(), format_version: VERSION },
            settings,
            sources: copies.collect(),
            prior: provenance.prior,
            data_files: provenance.data_files.clone(),
            data_hash: provenance.data_hash.clone(),
            init_hash: provenance.init_hash.clone(),
            platforms: vec![provenance.platform.clone()],
            failure: None,
            dimension: target.dimension(),
            variables: target.variables().to_vec(),
        }
    }

    /// The folder's manifest, if it has one.
    pub fn read(folder: &Path) -> Result<Option<Manifest>, Error> {
        let path = folder.join(MANIFEST);
        let text = match std::fs::read(&path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            text => text.map_err(Error::reading(&path))?,
        };
        let damaged = |error| Error::damaged(&path, error);
        match serde_json::from_slice::<Format>(&text) {
            Ok(Format { format, format_version: found }) if format == FORMAT && found > VERSION => {
                return Err(Error::Newer { path, found, known: VERSION });
            }
            Ok(Format { format, .. }) if format == FORMAT => {}
            Err(error) if !error.is_data() => return Err(damaged(error)),
            _ => return Err(Error::Foreign(path)),
        }
        let manifest: Manifest = serde_json::from_slice(&text).map_err(damaged)?;
        if let Some(reason) = manifest.settings.fault() {
            return Err(Error::damaged(&path, reason));
        }
        Ok(Some(manifest))
    }

    /// Why this run cannot be the continuation of `recorded`.
    pub(super) fn difference_from(&self, recorded: &Manifest) -> Option<String> {
        if !self.source_hashes().eq(recorded.source_hashes()) {
            return Some("the model has changed".into());
        }
        if self.prior != recorded.prior {
            let (then, now) = if self.prior { ("without", "with") } else { ("with", "without") };
            return Some(format!("it began {then} --prior, and this command is {now} it"));
        }
        if self.data_hash != recorded.data_hash {
            return Some("the data have changed".into());
        }
        if self.init_hash != recorded.init_hash {
            return Some("the starting values (--init) have changed".into());
        }
        if (self.dimension, &self.variables) != (recorded.dimension, &recorded.variables) {
            return Some("the model's variables or their labels have changed".into());
        }
        let (now, then) = (self.settings.draws, recorded.settings.draws);
        if now < then {
            return Some(format!("--draws was {then} and can only grow, but is now {now}"));
        }
        let mut pairs = self.fixed_settings().into_iter().zip(recorded.fixed_settings());
        let ((flag, now), (_, then)) = pairs.find(|(now, then)| now != then)?;
        Some(format!("--{flag} was {then} and is now {now}"))
    }

    /// A hash of what cannot change while the run lasts.
    pub(super) fn fingerprint(&self) -> [u8; 32] {
        let sources: Vec<_> = self.source_hashes().collect();
        let identity =
            serde_json::json!([sources, self.data_hash, self.init_hash, self.fixed_settings()]);
        blake3::hash(identity.to_string().as_bytes()).into()
    }

    fn source_hashes(&self) -> impl Iterator<Item = &String> {
        self.sources.iter().map(|source| &source.hash)
    }

    fn fixed_settings(&self) -> [(&'static str, String); 8] {
        let Settings { chains, draws: _, thin, keep, tuning } = &self.settings;
        [
            ("chains", chains.to_string()),
            ("warmup", tuning.warmup.to_string()),
            ("seed", tuning.seed.to_string()),
            ("target-accept", tuning.target_accept.to_string()),
            ("max-depth", tuning.max_depth.to_string()),
            ("metric", tuning.metric.name().into()),
            ("thin", thin.to_string()),
            ("keep", if keep.is_empty() { "every variable".into() } else { keep.join(",") }),
        ]
    }
}
