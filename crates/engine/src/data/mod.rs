//! Data files to the arrays that a model declares.
//!
//! Each file is read once, for the names that the model wants (`file`, and a module for each format).
//! Then each declaration takes its values from one of them (`gather`), rows with a missing value are
//! refused or dropped (`missing`), the dimensions get their sizes and labels (`labels`), and every
//! shape and index is checked (`shapes`). A process may keep only some of the rows (`window`).

mod arrow;
mod categories;
mod columns;
mod computed;
mod copy;
mod dates;
mod file;
mod gather;
mod header;
mod json;
mod label_uses;
mod labels;
mod missing;
mod notation;
mod number;
mod parquet;
mod place;
mod point;
mod positions;
mod probe;
mod quoting;
mod shapes;
mod source;
mod spaces;
mod stray;
mod supplied;
mod table;
#[cfg(test)]
mod tests;
mod totals;
mod values;
mod window;
mod workbook;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use computed::{Computation, ComputedSizes};
use forge_front::diagnostic::Diagnostic;
use forge_front::model::{DataId, DimensionId, Model, Size};
pub use gather::{has_any, wanted};
use itertools::Itertools;
pub use labels::LabelTexts;
pub use missing::Missing;
pub use point::PointSource;
pub use probe::{ColumnKind, Probed, probe};
pub use source::{DataFile, DataSource};
pub use supplied::{Cells, Order, Supplied, SuppliedArray, Value};
pub use values::{CellType, first_few, quote};
pub use window::Window;

pub use self::parquet::silence_contained_panics;

/// A row-major array. A scalar has an empty shape.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Array {
    pub shape: Vec<usize>,
    /// The bits of `f64`s or `i64`s, as the declaration says. See also `Dataset::held`.
    pub words: Arc<Vec<u64>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dimension {
    pub size: usize,
    /// What the data calls each position, unless that is just `1..=size`.
    pub labels: Option<Vec<String>>,
    /// Absent where the `index` arrays gave positions, and not labels.
    pub spelling: Option<LabelTexts>,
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
    /// The length of each row axis that processes share out, and the rows that this one holds.
    pub own_rows: Vec<(usize, Range<usize>)>,
    /// The optional arrays that the data lacks. Their values mean nothing.
    pub absent: Vec<DataId>,
    /// The arrays of reals that were given as dates.
    pub dated: Vec<DataId>,
    pub(crate) sizes: ComputedSizes,
    /// By `DataId`.
    parts: Vec<Option<window::HeldRows>>,
    /// By `DataId`.
    places: Vec<place::Location>,
}

/// Computes a size that is neither a constant nor one dimension, given every dimension and all
/// earlier arrays.
pub type Evaluate<'a> = dyn FnMut(&Dataset, &Size) -> Result<i64, Diagnostic> + 'a;

/// Reads the data that `model` declares. Of each array that has a window, by `DataId`, it keeps
/// only those rows.
pub fn load(
    model: &Model,
    source: &DataSource,
    windows: &[Option<Window>],
    evaluate: &mut Evaluate,
) -> Result<Dataset, Vec<Diagnostic>> {
    shapes::settle(model, gather::gather(model, source, windows)?, source, evaluate)
}

/// What messages call each table of a file, with its keys or columns.
pub fn names_in(file: &DataFile) -> Result<Vec<(String, Vec<String>)>, Diagnostic> {
    Ok(file::read(file, &[])?.into_iter().map(|table| (table.file, table.names)).collect())
}

impl Dataset {
    /// What the data calls each position of a dimension, unless that is just its number.
    pub fn labels(&self, id: DimensionId) -> Option<&Vec<String>> {
        self.dimensions[id.0].as_ref()?.labels.as_ref()
    }

    /// The position of a label, from 1.
    pub fn position(&self, id: DimensionId, label: &str) -> Option<u64> {
        let Dimension { size, labels, spelling } = self.dimensions[id.0].as_ref()?;
        let spelt = spelling.as_ref().and_then(|spelling| spelling.positions(&[label.into()])[0]);
        spelt.or_else(|| match labels {
            Some(labels) => labels.iter().position(|own| own == label).map(|at| at as u64 + 1),
            None => label.parse().ok().filter(|at| (1..=*size as u64).contains(at)),
        })
    }

    /// Refuses a label that the model names and the data lacks.
    pub fn require_named_labels(&self, model: &Model) -> Result<(), Diagnostic> {
        for (id, dimension) in (0..).map(DimensionId).zip(&model.dimensions) {
            let is_lacking = |named: &&(String, _)| self.position(id, &named.0).is_none();
            let Some((label, span)) = dimension.named.iter().find(is_lacking) else { continue };
            let help = match self.labels(id) {
                None => "the data numbers its positions, and gives them no labels".into(),
                Some(labels) => match gather::nearest(label, labels.iter()) {
                    Some(near) => format!("did you mean {}?", quote(near)),
                    None => {
                        format!("it has {}", first_few(labels.iter().map(|one| quote(one)), 12))
                    }
                },
            };
            let message = format!("`{}` has no label {}", dimension.name, quote(label));
            let error = Diagnostic::error("label::unknown", message);
            return Err(error.label(*span, "not in the data").help(help));
        }
        Ok(())
    }

    /// Whether all of its arrays were read from one table.
    pub(crate) fn is_of_one_table(&self) -> bool {
        let read = (0..self.places.len()).filter(|&id| !self.absent.contains(&DataId(id)));
        read.map(|id| self.places[id].file()).all_equal()
    }

    /// The rows of the files, from 0, that were dropped for missing values.
    pub fn dropped(&self) -> std::collections::BTreeSet<usize> {
        let thinned = self.places.iter().flat_map(|place| match place {
            place::Location::Thinned { dropped, .. } => &dropped[..],
            _ => &[],
        });
        thinned.copied().collect()
    }

    /// Where a row (from 0) of an array was read, such as `rows.csv, line 7, column y`.
    pub fn place(&self, data: DataId, row: usize) -> String {
        let is_scalar =
            self.arrays.get(data.0).and_then(Option::as_ref).map(|a| a.shape.is_empty());
        let index = if is_scalar == Some(true) { &[][..] } else { &[row] };
        self.places.get(data.0).map_or_else(String::new, |place| place.at(index))
    }

    /// Takes an array of `other` in place of one of its own, and remembers where that was read.
    pub fn replace(&mut self, own: DataId, other: &mut Dataset, theirs: DataId) {
        self.arrays[own.0] = other.arrays[theirs.0].take();
        self.places[own.0] = other.places[theirs.0].clone();
    }

    /// A digest of the sizes, labels and values, whatever files they came from.
    pub fn hash(&self) -> [u8; 32] {
        self.hash_with(|_, _| unreachable!("all rows are held"))
    }

    /// The `hash`, where `fetch` gives some words from an offset on, of an array that is not all held.
    pub fn hash_with(&self, fetch: impl Fn(DataId, usize) -> Vec<u64>) -> [u8; 32] {
        self.digest(|hasher, data, length| {
            let mut offset = 0;
            while offset < length {
                let page = fetch(data, offset);
                offset += page.len();
                feed(hasher, &page);
            }
        })
    }

    /// A digest that processes have in common if they have read the same, whichever rows they hold.
    pub fn fingerprint(&self) -> [u8; 32] {
        self.digest(|hasher, data, _| {
            self.parts[data.0].iter().for_each(|part| feed(hasher, &[part.digest]));
        })
    }

    /// `feed_part` stands in for the words of an array that is not all held, given their number.
    fn digest(&self, feed_part: impl Fn(&mut blake3::Hasher, DataId, usize)) -> [u8; 32] {
        fn list(hasher: &mut blake3::Hasher, numbers: impl IntoIterator<Item = usize>) {
            let words: Vec<u64> = numbers.into_iter().map(|number| number as u64).collect();
            feed(hasher, &[words.len() as u64]);
            feed(hasher, &words);
        }
        let mut hasher = blake3::Hasher::new();
        list(&mut hasher, [self.dimensions.len(), self.arrays.len()]);
        for dimension in self.dimensions.iter().flatten() {
            let labels = dimension.labels.as_deref().unwrap_or_default();
            list(&mut hasher, [dimension.size]);
            list(&mut hasher, labels.iter().map(String::len));
            hasher.update(labels.concat().as_bytes());
        }
        for (id, array) in self.arrays.iter().flatten().enumerate() {
            let length: usize = array.shape.iter().product();
            list(&mut hasher, array.shape.iter().copied());
            feed(&mut hasher, &[length as u64]);
            match self.held(DataId(id)) {
                None => feed(&mut hasher, &array.words),
                Some(_) => feed_part(&mut hasher, DataId(id), length),
            }
        }
        *hasher.finalize().as_bytes()
    }
}

fn feed(hasher: &mut blake3::Hasher, words: &[u64]) {
    for words in words.chunks(1 << 13) {
        let bytes: Vec<[u8; 8]> = words.iter().map(|word| word.to_le_bytes()).collect();
        hasher.update(bytes.as_flattened());
    }
}
