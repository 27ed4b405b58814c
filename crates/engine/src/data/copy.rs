//! The file in which a run keeps data that was supplied from memory.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use forge_front::diagnostic::Diagnostic;

use super::Supplied;
use super::file::unreadable;
use crate::named_fields::{decode, encode};
use crate::seal::{Seal, Unreadable};

const SEAL: Seal = Seal { signature: b"forge data\0", version: 1 };

/// A pipe is not looked into, since it can be read only once.
pub fn is_copy_file(path: &Path) -> bool {
    let mut start = [0; SEAL.signature.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == SEAL.signature
}

impl Supplied {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        SEAL.close(&encode(self))
    }

    pub(crate) fn open(path: &Path) -> Result<Supplied, Diagnostic> {
        let bytes = std::fs::read(path).map_err(|cause| unreadable(path.display(), cause))?;
        let read = SEAL.open(&bytes).and_then(|(_, contents)| decode::<Supplied>(contents));
        let read = read.and_then(|data| match data.is_sound() {
            true => Ok(data),
            false => Err(Unreadable::malformed()),
        });
        read.map_err(|(Unreadable::Damaged(reason) | Unreadable::Newer(reason))| {
            unreadable(path.display(), reason)
        })
    }
}
