//! `run.json`: what a run is a run of.

use std::io::ErrorKind;
use std::path::Path;

use forge_inference::density::Variable;
use forge_inference::vmc;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::folder::{MANIFEST, source_file};
use super::{DataFiles, Error, Platform, Provenance, Settings};

const VERSION: u32 = 1;

/// Goes up with each release that changes what some model or data file means.
const LANGUAGE_VERSION: u32 = 2;

/// The settings of one kind of run.
pub trait Recipe: Clone + PartialEq + Serialize + DeserializeOwned {
    const FORMAT: &str;

    /// Why nothing can be run with them.
    fn fault(&self) -> Option<&'static str>;

    /// The flag that may lengthen or shorten a run when it resumes, and its value.
    fn growing(&self) -> (&'static str, u64);

    /// The flags that cannot change while a run lasts. A checkpoint holds a hash of these words, so
    /// a new flag is listed only where it departs from what earlier releases did.
    fn fixed(&self) -> Vec<(&'static str, String)>;

    /// The files that only this kind of run has.
    fn files(&self) -> Vec<String>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest<S = Settings> {
    #[serde(flatten)]
    format: Format,
    /// Of the release that began the run. The first release did not record it.
    #[serde(default = "first_version")]
    pub(super) language_version: u32,
    pub settings: S,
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

fn first_version() -> u32 {
    1
}

impl Manifest {
    /// The manifest of a run of a posterior, if the folder has one.
    pub fn read(folder: &Path) -> Result<Option<Manifest>, Error> {
        Self::read_as(folder)
    }
}

impl<S: Recipe> Manifest<S> {
    pub(super) fn new(
        (dimension, variables): (usize, &[Variable]),
        settings: &S,
        provenance: &Provenance,
    ) -> Self {
        let copies = provenance.sources.iter().enumerate().map(|(index, source)| SourceCopy {
            name: source.name.clone(),
            file: source_file(index),
            hash: blake3::hash(source.text.as_bytes()).to_string(),
        });
        Manifest {
            format: Format { format: S::FORMAT.into(), format_version: VERSION },
            language_version: LANGUAGE_VERSION,
            settings: settings.clone(),
            sources: copies.collect(),
            prior: provenance.prior,
            data_files: provenance.data_files.clone(),
            data_hash: provenance.data_hash.clone(),
            init_hash: provenance.init_hash.clone(),
            platforms: vec![provenance.platform.clone()],
            failure: None,
            dimension,
            variables: variables.to_vec(),
        }
    }

    /// The folder's manifest, if it has one.
    pub fn read_as(folder: &Path) -> Result<Option<Self>, Error> {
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
            Ok(Format { format, format_version: found })
                if found > VERSION && format.starts_with("forge ") =>
            {
                return Err(Error::Newer { path, reason: crate::seal::newer(found, VERSION) });
            }
            Ok(Format { format, .. }) if format == S::FORMAT => {}
            Ok(Format { format, .. }) if format == vmc::VmcSettings::FORMAT => {
                return Err(Error::OtherKind { folder: folder.into(), kind: "a walker model" });
            }
            Ok(Format { format, .. }) if format == Settings::FORMAT => {
                return Err(Error::OtherKind { folder: folder.into(), kind: "a Bayesian model" });
            }
            Err(error) if !error.is_data() => return Err(damaged(error)),
            _ => return Err(Error::Foreign(path)),
        }
        let manifest: Self = serde_json::from_slice(&text).map_err(damaged)?;
        if let Some(reason) = manifest.settings.fault() {
            return Err(Error::damaged(&path, reason));
        }
        Ok(Some(manifest))
    }

    pub fn is_of_earlier_language(&self) -> bool {
        self.language_version < LANGUAGE_VERSION
    }

    /// To follow a clause that says that the data differs from this run's.
    pub fn or_reread(&self) -> &'static str {
        match self.is_of_earlier_language() {
            true => {
                ", or this release of forge reads the files differently, as CHANGELOG.md describes"
            }
            false => "",
        }
    }

    /// Why this run cannot be the continuation of `recorded`.
    pub(super) fn difference_from(&self, recorded: &Self) -> Option<String> {
        if !self.source_hashes().eq(recorded.source_hashes()) {
            return Some("the model has changed".into());
        }
        if self.prior != recorded.prior {
            let (then, now) = if self.prior { ("without", "with") } else { ("with", "without") };
            return Some(format!("it began {then} --prior, and this command is {now} it"));
        }
        if self.data_hash != recorded.data_hash {
            return Some(format!("the data have changed{}", recorded.or_reread()));
        }
        if self.init_hash != recorded.init_hash {
            return Some("the starting values (--init) have changed".into());
        }
        if (self.dimension, &self.variables) != (recorded.dimension, &recorded.variables) {
            let reread = recorded.or_reread();
            return Some(format!("the model's variables or their labels have changed{reread}"));
        }
        let mut pairs = self.settings.fixed().into_iter().zip(recorded.settings.fixed());
        let ((flag, now), (_, then)) = pairs.find(|(now, then)| now != then)?;
        Some(format!("--{flag} was {then} and is now {now}"))
    }

    /// A hash of what cannot change while the run lasts.
    pub(super) fn fingerprint(&self) -> [u8; 32] {
        let sources: Vec<_> = self.source_hashes().collect();
        let identity =
            serde_json::json!([sources, self.data_hash, self.init_hash, self.settings.fixed()]);
        blake3::hash(identity.to_string().as_bytes()).into()
    }

    fn source_hashes(&self) -> impl Iterator<Item = &String> {
        self.sources.iter().map(|source| &source.hash)
    }
}
