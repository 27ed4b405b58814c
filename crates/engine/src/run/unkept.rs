//! The parameters that `--keep` leaves out, and the file `convergence`, which has enough of them
//! for R-hat and the effective size.
//!
//! It is written before each checkpoint, so a crash can only leave it ahead. The draws that a resumed
//! run then takes again are not counted twice.

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;

use forge_inference::density::Variable;
use forge_inference::statistics::BatchMeans;
use serde::{Deserialize, Serialize};

use super::checkpoint::Sealed;
use super::folder::{CONVERGENCE, Durability, Folder};
use super::{Error, Manifest, Settings};
use crate::seal::Seal;

/// Each with its slots in what `Evaluator::record` fills.
pub fn parameters<'a>(
    variables: &'a [Variable],
    keep: &'a [String],
) -> impl Iterator<Item = (&'a Variable, Range<usize>)> + Clone {
    let left_out =
        variables.iter().take_while(|variable| variable.is_parameter && !keep.is_empty());
    let placed = left_out.scan(0, |end, variable| {
        let start = std::mem::replace(end, *end + variable.elements());
        Some((variable, start..*end))
    });
    placed.filter(|(variable, slots)| !slots.is_empty() && !keep.contains(&variable.name))
}

#[derive(Serialize, Deserialize)]
struct Unkept<'a> {
    fingerprint: [u8; 32],
    chains: Vec<Cow<'a, BatchMeans>>,
}

impl Sealed for Unkept<'_> {
    type Settings = Settings;
    const SEAL: Seal = Seal { signature: b"forge unkept parameters", version: 2 };

    fn fingerprint(&self) -> [u8; 32] {
        self.fingerprint
    }

    fn fits(&self, Manifest { settings, variables, .. }: &Manifest) -> bool {
        let scalars = parameters(variables, &settings.keep).map(|(_, slots)| slots.len()).sum();
        self.chains.len() == settings.chains && self.chains.iter().all(|chain| chain.fits(scalars))
    }
}

/// One for each chain, or none if there is no such file.
pub fn read(file: PathBuf, manifest: &Manifest) -> Result<Vec<BatchMeans>, Error> {
    if manifest.settings.keep.is_empty() {
        return Ok(Vec::new());
    }
    let chains = Unkept::read_file(file, manifest)?.into_iter().flat_map(|unkept| unkept.chains);
    Ok(chains.map(Cow::into_owned).collect())
}

/// Writes nothing while there is nothing to remember.
pub fn write<'a>(
    folder: &Folder,
    manifest: &Manifest,
    chains: impl Iterator<Item = &'a BatchMeans>,
    durability: Durability,
) -> Result<(), Error> {
    let chains: Vec<_> = chains.map(Cow::Borrowed).collect();
    if chains.iter().all(|chain| chain.count() == 0) {
        return Ok(());
    }
    let unkept = Unkept { fingerprint: manifest.fingerprint(), chains };
    folder.write(CONVERGENCE, &unkept.encode(), durability)
}
