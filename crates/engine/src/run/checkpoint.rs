//! The `checkpoint` file, which lies under a [`Seal`].

mod encoding;
#[cfg(test)]
mod tests;
pub(super) mod v1;

use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use forge_inference::nuts::ChainState;
use forge_inference::statistics::Totals;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::chain_file::Extent;
use super::folder::{CHECKPOINT, SUMMARY, ZARR};
use super::{Error, Manifest, Recipe, Settings};
use crate::seal::{Seal, Unreadable, positional};

/// Says nothing of threads or devices, so any layout can go on from it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    /// `Manifest::fingerprint` of the run that it belongs to.
    pub fingerprint: [u8; 32],
    pub sampling_seconds: f64,
    pub chains: Vec<SavedChain>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SavedChain {
    pub state: ChainState,
    pub totals: Totals,
    pub file: Extent,
}

impl Resumable for Checkpoint {
    const RESULTS: &[&str] = &[SUMMARY, ZARR];

    fn length(settings: &Settings) -> u64 {
        settings.iterations()
    }

    fn progress(&self) -> RangeInclusive<u64> {
        let iterations = || self.chains.iter().map(|chain| chain.state.iteration());
        iterations().min().unwrap_or(0)..=iterations().max().unwrap_or(0)
    }
}

impl Sealed for Checkpoint {
    type Settings = Settings;
    const SEAL: Seal = Seal { signature: b"forge checkpoint", version: 2 };

    fn migrate(contents: &[u8]) -> Result<Self, Unreadable> {
        v1::posterior(contents)
    }

    fn fingerprint(&self) -> [u8; 32] {
        self.fingerprint
    }

    fn fits(&self, Manifest { settings, dimension, .. }: &Manifest) -> bool {
        let mut states = self.chains.iter().map(|chain| &chain.state).enumerate();
        self.chains.len() == settings.chains
            && states.all(|(index, state)| {
                state.fits(&settings.tuning, index, *dimension)
                    && state.iteration() <= settings.iterations()
            })
    }
}

/// One kind of checkpoint.
pub trait Resumable: Sealed {
    /// The files that a run writes when it finishes.
    const RESULTS: &[&str];

    /// The iterations or steps of a whole run.
    fn length(settings: &Self::Settings) -> u64;

    /// How many of those the slowest and the fastest chain have done.
    fn progress(&self) -> RangeInclusive<u64>;

    /// The folder's checkpoint, if it has one.
    fn read(folder: &Path, manifest: &Manifest<Self::Settings>) -> Result<Option<Self>, Error> {
        Self::read_file(folder.join(CHECKPOINT), manifest)
    }

    fn decode(
        bytes: &[u8],
        folder: &Path,
        manifest: &Manifest<Self::Settings>,
    ) -> Result<Self, Error> {
        Self::decode_file(bytes, folder.join(CHECKPOINT), manifest)
    }
}

/// The contents of one kind of checkpoint, or of a file that goes with one.
pub trait Sealed: Serialize + DeserializeOwned {
    type Settings: Recipe;
    const SEAL: Seal;

    /// Reads the contents of version 1, which are in postcard's encoding.
    fn migrate(contents: &[u8]) -> Result<Self, Unreadable> {
        positional(contents)
    }

    fn fingerprint(&self) -> [u8; 32];

    /// Whether it has the sizes and counts that such a run can have. A checksum cannot tell.
    fn fits(&self, manifest: &Manifest<Self::Settings>) -> bool;

    fn encode(&self) -> Vec<u8> {
        Self::SEAL.close(&encoding::encode(self))
    }

    /// What a file holds, if there is such a file.
    fn read_file(
        path: PathBuf,
        manifest: &Manifest<Self::Settings>,
    ) -> Result<Option<Self>, Error> {
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(Error::reading(&path))?,
        };
        Self::decode_file(&bytes, path, manifest).map(Some)
    }

    fn decode_file(
        bytes: &[u8],
        path: PathBuf,
        manifest: &Manifest<Self::Settings>,
    ) -> Result<Self, Error> {
        let saved = Self::SEAL.open(bytes).and_then(|(version, contents)| match version {
            1 => Self::migrate(contents),
            _ => encoding::decode(contents),
        });
        let reason = match saved {
            Err(Unreadable::Newer(reason)) => return Err(Error::Newer { path, reason }),
            Err(Unreadable::Damaged(reason)) => reason,
            Ok(saved) if saved.fingerprint() != manifest.fingerprint() => {
                "it belongs to another run than run.json describes".into()
            }
            Ok(saved) if !saved.fits(manifest) => {
                "its state does not fit the run that run.json describes".into()
            }
            Ok(saved) => return Ok(saved),
        };
        Err(Error::Damaged { path, reason })
    }
}
