//! The `checkpoint` file, which lies under a [`Seal`].

#[cfg(test)]
mod tests;
mod v1;

use std::io::ErrorKind;
use std::path::Path;

use forge_inference::method::Checkpoint;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::folder::CHECKPOINT;
use super::stream_file::Extent;
use super::{Manifest, StoredMethod};
use crate::seal::{Seal, Unreadable};
use crate::{Error, named_fields};

const VERSION: u32 = 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckpointFile<T> {
    /// `Manifest::fingerprint` of the run that it belongs to.
    fingerprint: [u8; 32],
    pub seconds: f64,
    pub state: T,
    /// How much of each stream's file it vouches for.
    pub(super) files: Vec<Extent>,
}

impl<T: Serialize + DeserializeOwned> CheckpointFile<T> {
    pub(super) fn new<S: StoredMethod>(
        manifest: &Manifest<S>,
        Checkpoint { seconds, state }: Checkpoint<T>,
        files: Vec<Extent>,
    ) -> Self {
        CheckpointFile { fingerprint: manifest.fingerprint(), seconds, state, files }
    }

    pub(super) fn encode<S: StoredMethod>(&self) -> Vec<u8> {
        Seal { signature: S::SIGNATURE, version: VERSION }.close(&named_fields::encode(self))
    }

    /// The folder's checkpoint, if it has one.
    pub(super) fn read<S: StoredMethod<State = T>>(
        folder: &Path,
        manifest: &Manifest<S>,
    ) -> Result<Option<Self>, Error> {
        let path = folder.join(CHECKPOINT);
        match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => {
                Self::decode(&bytes.map_err(Error::reading(&path))?, folder, manifest).map(Some)
            }
        }
    }

    pub(super) fn decode<S: StoredMethod<State = T>>(
        bytes: &[u8],
        folder: &Path,
        manifest: &Manifest<S>,
    ) -> Result<Self, Error> {
        let (path, Manifest { settings, dimension, variables, .. }) =
            (&folder.join(CHECKPOINT), manifest);
        let opened = Seal { signature: S::SIGNATURE, version: VERSION }.open(bytes);
        let saved = opened.and_then(|(version, contents)| match version {
            1 => named_fields::decode::<Self>(&v1::migrate(S::SIGNATURE, contents)?),
            _ => named_fields::decode(contents),
        });
        // A checksum cannot tell whether the sizes and counts are those that such a run can have.
        let fits = |Self { state, files, .. }: &Self| {
            settings.fits(state, *dimension, variables)
                && (files.len() == settings.stream_files().len() || S::rows_in(state).is_some())
        };
        match saved {
            Err(Unreadable::Newer(reason)) => Err(Error::newer(path, reason)),
            Err(Unreadable::Damaged(reason)) => Err(Error::damaged(path, reason)),
            Ok(saved) if saved.fingerprint != manifest.fingerprint() => {
                Err(Error::damaged(path, "it belongs to another run than run.json describes"))
            }
            Ok(saved) if !fits(&saved) => {
                Err(Error::damaged(path, "its state does not fit the run that run.json describes"))
            }
            Ok(saved) => Ok(saved),
        }
    }
}
