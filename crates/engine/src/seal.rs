//! The frame of every binary file, which no version changes: a signature, a little-endian `u32`
//! version, the contents in postcard's encoding, and the BLAKE3 hash of all that.

use serde::{Deserialize, Serialize};

/// One kind of file.
pub struct Seal {
    pub signature: &'static [u8],
    pub version: u32,
}

pub enum Unreadable {
    /// With the reason, as a clause.
    Damaged(String),
    Newer {
        found: u32,
        known: u32,
    },
}

impl Seal {
    pub fn close(&self, contents: &impl Serialize) -> Vec<u8> {
        let head = [self.signature, &self.version.to_le_bytes()].concat();
        let mut bytes =
            postcard::to_extend(contents, head).expect("every sequence has a known length");
        bytes.extend_from_slice(blake3::hash(&bytes).as_bytes());
        bytes
    }

    pub fn open<'a, T: Deserialize<'a>>(&self, file: &'a [u8]) -> Result<T, Unreadable> {
        let damaged = |reason: &str| Unreadable::Damaged(reason.into());
        let (signed, hash) = file.split_last_chunk().ok_or_else(|| damaged("it is cut short"))?;
        let (version, contents) =
            (signed.strip_prefix(self.signature).and_then(<[u8]>::split_first_chunk))
                .ok_or_else(|| damaged("it does not begin as such a file does"))?;
        if blake3::hash(signed).as_bytes() != hash {
            return Err(damaged("its checksum does not match"));
        }
        let found = u32::from_le_bytes(*version);
        if found > self.version {
            return Err(Unreadable::Newer { found, known: self.version });
        }
        // Postcard names no fields, so bytes left over may be all that shows another layout.
        match postcard::take_from_bytes(contents) {
            Ok((contents, [])) if found == self.version => Ok(contents),
            _ => Err(damaged("its contents are not laid out as its version says")),
        }
    }
}
