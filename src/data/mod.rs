//! Data files to the arrays that a model declares.
//!
//! Each file is read once, for the names that the model wants (`file`, `json`, `table`, `parquet`).
//! Then each declaration takes its values from one of them (`gather`), rows with a missing value are
//! refused or dropped (`missing`), the dimensions get their sizes and labels (`labels`), and every
//! shape and index is checked (`shapes`).

mod columns;
mod file;
mod gather;
mod header;
mod json;
mod labels;
mod missing;
mod number;
mod parquet;
mod place;
mod point;
mod shapes;
mod table;
#[cfg(test)]
mod tests;
mod values;

use std::path::PathBuf;

pub use missing::Missing;
pub use point::load_point;

use crate::diagnostic::Diagnostic;
use crate::model::{DataId, Model, Size};

/// A row-major array. A scalar has an empty shape.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Array {
    pub shape: Vec<usize>,
    /// The bits of `f64`s or `i64`s, as the declaration says.
    pub words: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dimension {
    pub size: usize,
    /// What the data calls each position, unless that is just `1..=size`.
    pub labels: Option<Vec<String>>,
}

/// A model's data, of the declared shapes, with every `index` in range.
#[derive(Clone, Debug, Default)]
pub struct Dataset {
    /// By `DimensionId`. All are known once loading has ended.
    pub dimensions: Vec<Option<Dimension>>,
    /// By `DataId`. All are known once loading has ended.
    pub arrays: Vec<Option<Array>>,
    /// What was read one way but may have been meant another. Show these to the user.
    pub warnings: Vec<Diagnostic>,
    /// By `DataId`.
    places: Vec<place::Place>,
}

/// Reads the data that `model` declares. `evaluate` computes a size that is neither a constant nor
/// one dimension; it is given every dimension and all earlier arrays.
pub fn load(
    model: &Model,
    files: &[PathBuf],
    missing: Missing,
    evaluate: &mut dyn FnMut(&Dataset, &Size) -> i64,
) -> Result<Dataset, Vec<Diagnostic>> {
    shapes::settle(model, gather::gather(model, files)?, missing, evaluate)
}

impl Dataset {
    /// Where a row (from 0) of an array was read, such as `rows.csv, line 7, column y`.
    pub fn place(&self, data: DataId, row: usize) -> String {
        let is_scalar =
            self.arrays.get(data.0).and_then(Option::as_ref).map(|a| a.shape.is_empty());
        let index = if is_scalar == Some(true) { &[][..] } else { &[row] };
        self.places.get(data.0).map_or_else(String::new, |place| place.at(index))
    }

    /// A digest of the sizes, labels and values, whatever files they came from.
    pub fn hash(&self) -> [u8; 32] {
        fn words(hasher: &mut blake3::Hasher, words: impl ExactSizeIterator<Item = u64>) {
            let mut bytes = (words.len() as u64).to_le_bytes().to_vec();
            for word in words {
                bytes.extend(word.to_le_bytes());
                if bytes.len() >= 1 << 16 {
                    hasher.update(&bytes);
                    bytes.clear();
                }
            }
            hasher.update(&bytes);
        }
        let mut hasher = blake3::Hasher::new();
        let counts = [self.dimensions.len(), self.arrays.len()];
        words(&mut hasher, counts.into_iter().map(|count| count as u64));
        for dimension in self.dimensions.iter().flatten() {
            let labels = dimension.labels.as_deref().unwrap_or_default();
            words(&mut hasher, std::iter::once(dimension.size as u64));
            words(&mut hasher, labels.iter().map(|label| label.len() as u64));
            hasher.update(labels.concat().as_bytes());
        }
        for array in self.arrays.iter().flatten() {
            words(&mut hasher, array.shape.iter().map(|&length| length as u64));
            words(&mut hasher, array.words.iter().copied());
        }
        *hasher.finalize().as_bytes()
    }
}
