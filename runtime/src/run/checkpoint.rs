//! The `checkpoint` file: a signature, a little-endian `u32` version, the contents in postcard's
//! encoding, and the BLAKE3 hash of all that.

use std::io::ErrorKind;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Error;
use super::chain_file::Extent;
use super::folder::CHECKPOINT;
use crate::sampler::ChainState;
use crate::statistics::Totals;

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

impl Sealed for Checkpoint {
    const SIGNATURE: &[u8] = b"forge checkpoint";
    const VERSION: u32 = 1;

    fn fingerprint(&self) -> [u8; 32] {
        self.fingerprint
    }
}

/// The contents of one kind of checkpoint.
pub trait Sealed: Serialize + DeserializeOwned {
    const SIGNATURE: &[u8];
    /// Goes up with any change to the types that it holds.
    const VERSION: u32;

    fn fingerprint(&self) -> [u8; 32];

    fn encode(&self) -> Vec<u8> {
        let head = [Self::SIGNATURE, &Self::VERSION.to_le_bytes()].concat();
        let mut bytes = postcard::to_extend(self, head).expect("every sequence has a known length");
        bytes.extend_from_slice(blake3::hash(&bytes).as_bytes());
        bytes
    }

    /// The folder's checkpoint, if it has one.
    fn read(folder: &Path, fingerprint: [u8; 32]) -> Result<Option<Self>, Error> {
        let path = folder.join(CHECKPOINT);
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(Error::reading(&path))?,
        };
        Self::decode(&bytes, folder, fingerprint).map(Some)
    }

    fn decode(bytes: &[u8], folder: &Path, fingerprint: [u8; 32]) -> Result<Self, Error> {
        let path = folder.join(CHECKPOINT);
        let damaged = |reason| Error::damaged(&path, reason);
        let (signed, hash) =
            bytes.split_last_chunk::<32>().ok_or_else(|| damaged("it is cut short"))?;
        let (version, contents) =
            (signed.strip_prefix(Self::SIGNATURE).and_then(<[u8]>::split_first_chunk))
                .ok_or_else(|| damaged("it does not begin as a checkpoint does"))?;
        let version = u32::from_le_bytes(*version);
        if version > Self::VERSION {
            return Err(Error::Newer { path, found: version, known: Self::VERSION });
        }
        if blake3::hash(signed) != *hash {
            return Err(damaged("its checksum does not match"));
        }
        let checkpoint: Self =
            postcard::from_bytes(contents).map_err(|error| Error::damaged(&path, error))?;
        if checkpoint.fingerprint() != fingerprint {
            return Err(damaged("it belongs to another run than run.json describes"));
        }
        Ok(checkpoint)
    }
}
