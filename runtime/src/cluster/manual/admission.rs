//! The run's secret, and mutual challenge-response authentication with it, by keyed BLAKE3.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use blake3::Hash;
use serde::{Deserialize, Serialize};

use super::connection::Connection;
use crate::cluster::Error;
use crate::temporary::{self, Cleanup, Scratch};

const FILE: &str = ".forge-secret";

pub type SecretKey = [u8; 32];
type Nonce = [u8; 32];

pub enum Secret {
    Text(String),
    /// Process 0 makes one up, and keeps it in this folder until all have arrived.
    InFolder(PathBuf),
}

/// Removes the secret's file, and then a folder that was made only for it.
pub type Issued = [Cleanup; 2];

impl Secret {
    pub(super) fn issue(&self) -> Result<(SecretKey, Option<Issued>), Error> {
        let issued = match self {
            Secret::Text(_) => None,
            Secret::InFolder(folder) => Some(write_new(folder).map_err(|cause| {
                Error::Secret(format!("cannot write {}: {cause}", folder.join(FILE).display()))
            })?),
        };
        Ok((self.key()?, issued))
    }

    fn key(&self) -> Result<SecretKey, Error> {
        let secret = match self {
            Secret::Text(text) => text.clone().into_bytes(),
            Secret::InFolder(folder) => fs::read(folder.join(FILE)).map_err(|cause| {
                Error::Secret(format!("cannot read {}: {cause}", folder.join(FILE).display()))
            })?,
        };
        Ok(blake3::derive_key("forge: admission to a launch by hand, version 1", &secret))
    }
}

fn write_new(folder: &Path) -> io::Result<Issued> {
    let (folders, path) = (temporary::create_folders(folder)?, folder.join(FILE));
    let issued = [Cleanup::new(move || drop(fs::remove_file(path))), folders];
    let secret = Scratch::file_in(folder, 0o600)?;
    secret.file().write_all(&nonce()?)?;
    secret.persist(&folder.join(FILE)).map(|()| issued)
}

fn nonce() -> io::Result<Nonce> {
    let mut nonce = Nonce::default();
    getrandom::fill(&mut nonce).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(nonce)
}

/// The place in the job that a process claims.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RankClaim {
    pub rank: usize,
    pub size: usize,
}

/// Each side proves itself under its own `role`, so that neither proof can stand for the other.
/// Hashes are compared in constant time.
fn proof(key: &SecretKey, role: &str, nonces: [Nonce; 2], claim: RankClaim) -> Hash {
    blake3::keyed_hash(key, serde_json::json!([role, nonces, claim]).to_string().as_bytes())
}

/// The caller's side. The outer error is the connection's, and the inner one a refusal.
pub fn authenticate(
    connection: &mut Connection,
    claim: RankClaim,
    secret: &Secret,
) -> io::Result<Result<(), Error>> {
    let nonces = [connection.receive()?, nonce()?];
    // Process 0 has answered, so its file is there.
    let key = match secret.key() {
        Ok(key) => key,
        Err(error) => return Ok(Err(error)),
    };
    connection.send(&(claim, nonces[1], proof(&key, "caller", nonces, claim).as_bytes()))?;
    Ok(match connection.receive::<Option<SecretKey>>()? {
        Some(shown) if proof(&key, "coordinator", nonces, claim) == shown => Ok(()),
        _ => Err(Error::Secret("this process and process 0 hold different secrets".into())),
    })
}

/// Process 0's side. Gives the caller's claim, if it holds the secret.
pub fn authenticate_caller(
    connection: &mut Connection,
    key: &SecretKey,
) -> io::Result<Option<RankClaim>> {
    let challenge = nonce()?;
    connection.send(&challenge)?;
    let (claim, theirs, shown): (RankClaim, Nonce, SecretKey) = connection.receive()?;
    let nonces = [challenge, theirs];
    let is_holder = proof(key, "caller", nonces, claim) == shown;
    connection.send(&is_holder.then(|| *proof(key, "coordinator", nonces, claim).as_bytes()))?;
    Ok(is_holder.then_some(claim))
}
