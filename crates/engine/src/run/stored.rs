//! Reading back what a run was of, and its draws one at a time.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::columns::{self, SAMPLER_COLUMNS};
use super::draws::read_rows;
use super::folder::{chain_file, source_file};
use super::{Error, Manifest, Source};

/// Where a run's data was read from, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DataFiles {
    /// Absolute.
    pub paths: Vec<String>,
    pub drop_missing: bool,
}

impl DataFiles {
    pub fn new(paths: &[PathBuf], drop_missing: bool) -> Self {
        let absolute = |path: &PathBuf| {
            std::path::absolute(path).unwrap_or_else(|_| path.clone()).display().to_string()
        };
        Self { paths: paths.iter().map(absolute).collect(), drop_missing }
    }
}

/// The folder's copies of the model's files, under the names that they had.
pub fn read_sources<S>(folder: &Path, manifest: &Manifest<S>) -> Result<Vec<Source>, Error> {
    let sources = manifest.sources.iter().enumerate().map(|(index, copy)| {
        let path = folder.join(source_file(index));
        let text = std::fs::read_to_string(&path).map_err(Error::reading(&path))?;
        if blake3::hash(text.as_bytes()).to_string() != copy.hash {
            return Err(Error::damaged(&path, "it is not the text that was sampled"));
        }
        Ok(Source { name: copy.name.clone(), text })
    });
    sources.collect()
}

/// Hands over the parameters of the first `rows` draws of a chain, which counts from 0. They lie end
/// to end, each in row-major order; any that the run did not keep is NaN.
pub fn each_draw<E: From<Error>>(
    folder: &Path,
    manifest: &Manifest,
    (chain, rows): (usize, usize),
    mut take: impl FnMut(&[f64]) -> Result<(), E>,
) -> Result<(), E> {
    let mut columns = columns::columns(&manifest.variables, &manifest.settings.keep)?;
    let header = columns::header(&columns);
    columns.retain(|column| column.variable.is_parameter);
    let parameters = manifest.variables.iter().filter(|variable| variable.is_parameter);
    let mut position = vec![f64::NAN; parameters.map(|variable| variable.elements()).sum()];
    let wanted = SAMPLER_COLUMNS.len()..SAMPLER_COLUMNS.len() + columns.len();
    let mut found = 0;
    read_rows(&folder.join(chain_file(chain)), &header, wanted, rows, |row| {
        columns.iter().zip(row).for_each(|(column, &value)| position[column.slot] = value);
        found += 1;
        take(&position)
    })?;
    if found < rows { Err(Error::Locked(folder.into()).into()) } else { Ok(()) }
}
