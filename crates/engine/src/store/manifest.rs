//! `run.json`: what a run is a run of.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;

use forge_front::source::Sources;
use forge_inference::density::Variable;
use forge_inference::nuts::NutsSettings;
use serde::{Deserialize, Serialize};

use super::folder::{MANIFEST, data_file, source_file};
use super::{ExistingRun, StoredMethod};
use crate::Error;
use crate::data::{DataFile, DataSource, Missing, Supplied};

const VERSION: u32 = 1;
/// Far more tables than any model reads.
const MOST_COPIES: usize = 1 << 16;

/// Goes up with each release that changes what some model or data file means.
const LANGUAGE_VERSION: u32 = 2;

/// What a run's density was made from.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    /// The model's own file first, then those it uses.
    pub sources: Vec<Source>,
    /// Whether the model's likelihood was left out.
    pub prior: bool,
    pub data_files: DataFiles,
    pub data_hash: String,
    /// A hash of the starting values, if any were given.
    pub init_hash: Option<String>,
    pub platform: Platform,
}

#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    /// Of the user's own files.
    pub fn copies(sources: &Sources) -> Vec<Source> {
        let files = sources.files().iter().filter(|file| !file.built_in);
        files.map(|file| Source { name: file.name.clone(), text: file.text.clone() }).collect()
    }
}

/// What a run's folder keeps a copy of.
#[derive(Clone, Copy, Default)]
pub struct Copies<'a> {
    pub sources: &'a [Source],
    /// The data that is in no file.
    pub data: &'a [Supplied],
}

/// Where a run's data was read from, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DataFiles {
    /// Absolute.
    pub paths: Vec<String>,
    /// For each path, any name that its table was given.
    #[serde(default)]
    pub names: Vec<Option<String>>,
    /// How many tables or sets of arrays came from memory. The run's folder has a copy of each.
    #[serde(default)]
    pub copies: usize,
    pub drop_missing: bool,
    /// Whether factors keep their order, and columns name their axis. In the first release neither did.
    #[serde(default)]
    pub stated_labels: bool,
}

impl DataFiles {
    pub fn of(source: &DataSource) -> Self {
        let files = Vec::from_iter(source.files.iter().map(DataFile::absolute));
        let path = |file: &DataFile| file.path.display().to_string();
        Self {
            paths: files.iter().map(path).collect(),
            names: files.iter().map(|file| file.name.clone()).collect(),
            copies: source.supplied.len(),
            drop_missing: source.missing == Missing::Drop,
            stated_labels: !source.has_plain_labels,
        }
    }

    /// The data of the run in `folder`.
    pub fn source(&self, folder: &Path) -> DataSource {
        let file = |(at, path): (usize, &String)| DataFile {
            path: path.into(),
            name: self.names.get(at).cloned().flatten(),
        };
        let copy = |index| DataFile { path: folder.join(data_file(index)), name: None };
        let files =
            self.paths.iter().enumerate().map(file).chain((0..self.copies).map(copy)).collect();
        DataSource { files, missing: Missing::dropped_if(self.drop_missing), ..Default::default() }
    }
}

/// What the last bits of a gradient depend on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Platform {
    pub forge_version: String,
    /// Tells apart builds that have the same version. Version 1 of the format may lack it.
    #[serde(default)]
    pub build: String,
    pub backend: String,
    pub instruction_set: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest<S = NutsSettings> {
    #[serde(flatten)]
    format: Format,
    /// Of the release that began the run. The first release did not record it.
    #[serde(default = "first_version")]
    pub(super) language_version: u32,
    pub settings: S,
    pub sources: Vec<SourceCopy>,
    /// Whether these are draws of the prior alone.
    pub prior: bool,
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
    /// The line on which each parameter is declared, for the warnings. The first release has none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lines: BTreeMap<String, usize>,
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

impl<S: StoredMethod> Manifest<S> {
    pub fn new(
        settings: &S,
        dimension: usize,
        variables: &[Variable],
        provenance: &Provenance,
    ) -> Self {
        let copies = provenance.sources.iter().enumerate().map(|(index, source)| SourceCopy {
            name: source.name.clone(),
            file: source_file(index),
            hash: blake3::hash(source.text.as_bytes()).to_string(),
        });
        Manifest {
            lines: BTreeMap::new(),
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
        Self::read_if_its_own(folder).map_err(|error| match ExistingRun::of(folder) {
            Some(other) => {
                Error::of(format!("{} holds a run of {}", folder.display(), other.model))
            }
            None => error,
        })
    }

    /// The same, but another method's manifest counts as a foreign file.
    pub(super) fn read_if_its_own(folder: &Path) -> Result<Option<Self>, Error> {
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
                return Err(Error::newer(&path, crate::seal::newer(found, VERSION)));
            }
            Ok(Format { format, .. }) if format == S::FORMAT => {}
            Err(error) if !error.is_data() => return Err(damaged(error)),
            _ => return Err(Error::foreign(&path)),
        }
        let manifest: Self = serde_json::from_slice(&text).map_err(damaged)?;
        if let Some(reason) = manifest.settings.fault() {
            return Err(Error::damaged(&path, reason));
        }
        if manifest.data_files.copies > MOST_COPIES {
            return Err(Error::damaged(&path, "it counts too many copies of data"));
        }
        Ok(Some(manifest))
    }

    /// The folder's copies of the model's files, under the names that they had.
    pub fn read_sources(&self, folder: &Path) -> Result<Vec<Source>, Error> {
        let sources = self.sources.iter().enumerate().map(|(index, copy)| {
            let path = folder.join(source_file(index));
            let text = std::fs::read_to_string(&path).map_err(Error::reading(&path))?;
            if blake3::hash(text.as_bytes()).to_string() != copy.hash {
                return Err(Error::damaged(&path, "it is not the text that was sampled"));
            }
            Ok(Source { name: copy.name.clone(), text })
        });
        sources.collect()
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
            return Some(format!("it began {then} ⟨prior⟩, and would go on {now} it"));
        }
        if self.data_hash != recorded.data_hash {
            return Some(format!("the data have changed{}", recorded.or_reread()));
        }
        if self.init_hash != recorded.init_hash {
            return Some("the starting values (⟨init⟩) have changed".into());
        }
        if (self.dimension, &self.variables) != (recorded.dimension, &recorded.variables) {
            let reread = recorded.or_reread();
            return Some(format!("the model's variables or their labels have changed{reread}"));
        }
        let mut pairs = self.settings.fixed().into_iter().zip(recorded.settings.fixed());
        let ((option, now), (_, then)) = pairs.find(|(now, then)| now != then)?;
        Some(format!("⟨{option}⟩ was {then} and is now {now}"))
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
