//! Reading an array while keeping only some of its rows. All of it is still parsed and counted, and
//! all of its labels are collected, so that every process comes to the same sizes and positions.

use std::ops::Range;
use std::sync::Arc;

use forge_front::model::DataId;

use super::place::Location;
use super::values::{CellType, RawArray, Words};
use super::{Array, Dataset};

/// The default keeps nothing, which takes no knowledge of the array.
#[derive(Clone, Debug, Default)]
pub struct Window {
    /// Counted among those that are not dropped.
    pub(super) rows: Range<usize>,
    /// The elements in a row.
    pub(super) width: usize,
    /// The rows, in order, that an earlier reading found to have a missing value.
    pub(super) dropped: Arc<[usize]>,
}

/// Applies a window to values as they arrive, and keeps a count and a digest of all of them.
#[derive(Clone, Debug)]
pub struct RowFilter {
    kind: CellType,
    window: Window,
    /// How many values have arrived, and how many dropped rows have gone by.
    count: usize,
    skipped: usize,
    digest: u64,
    /// The offsets of the reals that are NaN.
    pub nans: Vec<usize>,
}

/// What was kept of an array.
#[derive(Clone, Debug, PartialEq)]
pub struct HeldRows {
    rows: Range<usize>,
    /// Of the whole array.
    pub digest: u64,
}

impl Dataset {
    /// The rows that an array's words are of, unless that is all of them.
    pub fn held(&self, data: DataId) -> Option<Range<usize>> {
        Some(self.parts.get(data.0)?.as_ref()?.rows.clone())
    }

    /// The offset in the whole array of the first word that is held, and those words.
    pub fn words(&self, data: DataId) -> (usize, &[u64]) {
        (self.held(data).map_or(0, |rows| rows.start * self.width(data)), &self.array(data).words)
    }

    /// The elements in a row.
    pub fn width(&self, data: DataId) -> usize {
        self.array(data).shape.iter().skip(1).product()
    }

    /// Whether other processes have rows that this one lacks.
    pub fn is_shared_out(&self) -> bool {
        !self.own_rows.is_empty() || self.parts.iter().any(Option::is_some)
    }

    /// The rows that are held of every array along a row axis of this length.
    pub fn own_rows_of(&self, length: usize) -> Range<usize> {
        self.own_rows.iter().find(|axis| axis.0 == length).map_or(0..length, |axis| axis.1.clone())
    }

    pub fn has_dropped_rows(&self) -> bool {
        self.places.iter().any(|place| matches!(place, Location::Thinned { .. }))
    }

    pub fn has_shapes_of(&self, other: &Dataset) -> bool {
        let mut arrays = self.arrays.iter().flatten().zip(other.arrays.iter().flatten());
        self.dimensions == other.dimensions && arrays.all(|(own, other)| own.shape == other.shape)
    }

    /// The window for reading an array again; `rows` chooses them, given how many there are. There
    /// is none for an array that is empty, or that loses positions along an inner axis.
    pub fn window(&self, data: DataId, rows: impl Fn(usize) -> Range<usize>) -> Option<Window> {
        let dropped = match &self.places[data.0] {
            Location::Thinned { axis: 0, dropped, whole }
                if !matches!(**whole, Location::Thinned { .. }) =>
            {
                dropped.clone()
            }
            Location::Thinned { .. } => return None,
            _ => Arc::default(),
        };
        let (length, width) = (self.array(data).shape[0], self.width(data));
        (length * width > 0).then(|| Window { rows: rows(length), width, dropped })
    }

    fn array(&self, data: DataId) -> &Array {
        self.arrays[data.0].as_ref().expect("loading has ended")
    }
}

impl Window {
    /// This window on one of the columns of its rows.
    pub(super) fn on_column(&self) -> Window {
        Window { width: 1, ..self.clone() }
    }

    fn offsets(&self) -> Range<usize> {
        self.rows.start * self.width..self.rows.end * self.width
    }
}

impl RawArray {
    pub fn new(kind: CellType, window: Option<Window>) -> RawArray {
        let Some(window) = window else { return RawArray::default() };
        let words = Words::Own(Vec::with_capacity(window.offsets().len()));
        let (count, skipped, digest, nans) = Default::default();
        let filter = RowFilter { kind, window, count, skipped, digest, nans };
        // Only codes remember the labels in the rows that are not kept.
        let codes = (kind == CellType::Index).then(Default::default);
        RawArray { words, codes, filter: Some(Box::new(filter)), ..RawArray::default() }
    }

    /// How many there are, kept or not.
    pub fn count(&self) -> usize {
        self.filter.as_ref().map_or(self.words.len(), |filter| filter.count)
    }

    /// Absent if `words` has all the rows.
    pub fn part(&self) -> Option<HeldRows> {
        let filter = self.filter.as_ref()?;
        Some(HeldRows { rows: filter.window.rows.clone(), digest: filter.digest })
    }

    /// The offset in the whole array of one of the `words`.
    pub fn offset(&self, word: usize) -> usize {
        word + self.filter.as_ref().map_or(0, |filter| filter.window.offsets().start)
    }
}

impl RowFilter {
    /// Whether the next value is in a row that is dropped.
    pub fn is_dropping(&self) -> bool {
        let Window { dropped, width, .. } = &self.window;
        dropped.get(self.skipped).is_some_and(|row| row * width <= self.count)
    }

    /// Takes note of the next value, and says whether to keep it.
    pub fn admits(&mut self, word: u64) -> bool {
        let (is_dropped, width, real) =
            (self.is_dropping(), self.window.width, self.kind.real(word));
        let offset = self.count - self.skipped * width;
        self.nans.extend(real.is_nan().then_some(self.count));
        self.digest = stir(self.digest, word);
        self.count += 1;
        self.skipped += usize::from(is_dropped && self.count.is_multiple_of(width));
        !is_dropped && self.window.offsets().contains(&offset)
    }

    /// Counts missing values before those that have arrived, of which none was kept.
    pub fn prepend_gaps(&mut self, count: usize) {
        self.count += count;
        self.nans.iter_mut().for_each(|nan| *nan += count);
    }

    /// The elements in a row, if an earlier reading has found that.
    pub fn width(&self) -> Option<usize> {
        Some(self.window.width).filter(|&width| width > 0)
    }

    /// The filter that the matrix with these columns would have had.
    pub fn side_by_side(columns: &[RawArray]) -> Option<Box<RowFilter>> {
        let filters: Vec<_> =
            columns.iter().filter_map(|column| column.filter.as_deref()).collect();
        let (&first, width) = (filters.first()?, filters.len());
        let nans = (filters.iter().enumerate())
            .flat_map(|(at, filter)| filter.nans.iter().map(move |row| row * width + at));
        Some(Box::new(RowFilter {
            window: Window { width, ..first.window.clone() },
            count: first.count * width,
            digest: filters.iter().fold(0, |digest, filter| stir(digest, filter.digest)),
            nans: nans.collect(),
            ..first.clone()
        }))
    }
}

/// No change to a single word leaves the digest as it was.
fn stir(digest: u64, word: u64) -> u64 {
    (digest.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
