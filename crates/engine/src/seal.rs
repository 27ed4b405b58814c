//! The frame of every binary file, which no version changes: a signature, a little-endian `u32`
//! version, the contents, and the BLAKE3 hash of all that.

use serde::Deserialize;

/// One kind of file.
pub struct Seal {
    pub signature: &'static [u8],
    /// The version that this forge writes, and the newest that it reads.
    pub version: u32,
}

#[derive(Debug, PartialEq)]
pub enum Unreadable {
    /// With the reason, as a clause.
    Damaged(String),
    /// A newer forge wrote it. The clause says how that shows.
    Newer(String),
}

impl Unreadable {
    pub fn malformed() -> Unreadable {
        Unreadable::Damaged("its contents are not laid out as its version says".into())
    }
}

impl Seal {
    pub fn close(&self, contents: &[u8]) -> Vec<u8> {
        let head = [self.signature, &self.version.to_le_bytes()].concat();
        let hash = blake3::Hasher::new().update(&head).update(contents).finalize();
        [&head, contents, hash.as_bytes()].concat()
    }

    /// The file's version and its contents.
    pub fn open<'a>(&self, file: &'a [u8]) -> Result<(u32, &'a [u8]), Unreadable> {
        let damaged = |reason: &str| Unreadable::Damaged(reason.into());
        let (signed, hash) = file.split_last_chunk().ok_or_else(|| damaged("it is cut short"))?;
        let (version, contents) =
            (signed.strip_prefix(self.signature).and_then(<[u8]>::split_first_chunk))
                .ok_or_else(|| damaged("it does not begin as such a file does"))?;
        if blake3::hash(signed).as_bytes() != hash {
            return Err(damaged("its checksum does not match"));
        }
        match u32::from_le_bytes(*version) {
            0 => Err(Unreadable::malformed()),
            found if found > self.version => Err(Unreadable::Newer(newer(found, self.version))),
            found => Ok((found, contents)),
        }
    }
}

/// The clause for a file whose version is past the `known` one.
pub fn newer(found: u32, known: u32) -> String {
    format!("it is in format {found}, and this forge knows formats up to {known}")
}

/// Reads contents in postcard's encoding. That names no fields, so bytes left over may be all that
/// shows another layout.
pub fn positional<'a, T: Deserialize<'a>>(contents: &'a [u8]) -> Result<T, Unreadable> {
    match postcard::take_from_bytes(contents) {
        Ok((value, [])) => Ok(value),
        _ => Err(Unreadable::malformed()),
    }
}
