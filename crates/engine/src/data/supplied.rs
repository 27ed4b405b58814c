//! Arrays and tables that a program hands over, in place of a file.

use std::sync::Arc;

use forge_front::diagnostic::Diagnostic;
use serde::{Deserialize, Serialize};

use super::categories::Categories;
use super::columns::{self, Selection};
use super::file::{FileContents, Located, Lookup, Wanted};
use super::number::Number;
use super::place::Location;
use super::totals::{self, Excerpt};
use super::values::{Cell, CellType, RawArray, Words};

// The names of the fields and variants in this file are a stored format: see `copy`.

/// Its clones share the arrays.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Supplied {
    /// What messages call it, where they would name a file.
    pub(super) origin: String,
    /// Whether it is read by the rules for a table, or else by those for JSON.
    pub(super) is_table: bool,
    /// What a model calls it, after `in`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Only the names of those that the model does not read.
    pub(super) arrays: Vec<(String, Option<SuppliedArray>)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SuppliedArray {
    pub shape: Vec<usize>,
    /// In row-major order.
    pub cells: Cells,
    /// The offsets of the missing values, in order. Their cells mean nothing.
    pub gaps: Vec<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Cells {
    /// The bits of `f64`s.
    Reals(#[serde(with = "shared")] Arc<Vec<u64>>),
    /// The bits of `i64`s.
    Ints(#[serde(with = "shared")] Arc<Vec<u64>>),
    /// Positions among the `values`, from 0.
    Coded {
        #[serde(with = "shared")]
        codes: Arc<Vec<u64>>,
        values: Vec<Value>,
        order: Order,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Value {
    Truth(bool),
    Int(i64),
    Real(f64),
    Text(String),
}

/// What the order of some coded values means.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    Arbitrary,
    /// They are categories, to be shown in this order.
    Listed,
    /// They are categories that have this order, as the steps of a scale do.
    Ordered,
}

mod shared {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(words: &Arc<Vec<u64>>, to: S) -> Result<S::Ok, S::Error> {
        words[..].serialize(to)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Arc<Vec<u64>>, D::Error> {
        Vec::deserialize(from).map(Arc::new)
    }
}

impl Cells {
    pub fn reals(reals: impl IntoIterator<Item = f64>) -> Self {
        Cells::Reals(Arc::new(reals.into_iter().map(f64::to_bits).collect()))
    }

    pub fn ints(ints: impl IntoIterator<Item = i64>) -> Self {
        Cells::Ints(Arc::new(ints.into_iter().map(i64::cast_unsigned).collect()))
    }

    pub fn texts(texts: impl IntoIterator<Item = String>) -> Self {
        let values = Vec::from_iter(texts.into_iter().map(Value::Text));
        let codes = Arc::new(Vec::from_iter(0..values.len() as u64));
        Cells::Coded { codes, values, order: Order::Arbitrary }
    }

    fn words(&self) -> &Arc<Vec<u64>> {
        let (Cells::Reals(words) | Cells::Ints(words) | Cells::Coded { codes: words, .. }) = self;
        words
    }

    fn get(&self, offset: usize) -> Cell<'_> {
        match self {
            Cells::Reals(reals) => Cell::Number(Number::Real(f64::from_bits(reals[offset]))),
            Cells::Ints(ints) => Cell::Number(Number::Int(ints[offset] as i64)),
            Cells::Coded { codes, values, .. } => values[codes[offset] as usize].cell(),
        }
    }
}

impl Value {
    fn cell(&self) -> Cell<'_> {
        match self {
            Value::Truth(truth) => Cell::Truth(*truth),
            Value::Int(int) => Cell::Number(Number::Int(*int)),
            Value::Real(real) => Cell::Number(Number::Real(*real)),
            Value::Text(text) => Cell::Text(text),
        }
    }
}

impl SuppliedArray {
    /// With no value missing.
    pub fn whole(shape: Vec<usize>, cells: Cells) -> Self {
        Self { shape, cells, gaps: Vec::new() }
    }

    /// Whether its parts agree with one another, as all that reads it assumes.
    pub fn is_sound(&self) -> bool {
        let Self { shape, cells, gaps } = self;
        let (words, count) =
            (cells.words(), shape.iter().try_fold(1_usize, |all, &one| all.checked_mul(one)));
        let has_value = |(offset, &code): (usize, &u64)| match cells {
            Cells::Coded { values, .. } if code >= values.len() as u64 => {
                gaps.binary_search(&offset).is_ok()
            }
            _ => true,
        };
        count == Some(words.len())
            && gaps.is_sorted_by(|a, b| a < b)
            && gaps.last().is_none_or(|&last| last < words.len())
            && words.iter().enumerate().all(has_value)
    }

    fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        let mut gaps = self.gaps.iter().peekable();
        (0..self.cells.words().len()).map(move |offset| match gaps.next_if_eq(&&offset) {
            Some(_) => Cell::Null,
            None => self.cells.get(offset),
        })
    }

    fn read(
        &self,
        kind: CellType,
        mut values: RawArray,
        place: Location,
    ) -> Result<Located, Diagnostic> {
        values.shape.clone_from(&self.shape);
        match (&self.cells, kind) {
            (Cells::Reals(words), CellType::Real) | (Cells::Ints(words), CellType::Int)
                if values.filter.is_none() && self.gaps.is_empty() =>
            {
                values.words = Words::Shared(words.clone());
            }
            _ => self.cells().enumerate().try_for_each(|(offset, cell)| {
                let pushed = values.push_cell(kind, cell);
                pushed.map_err(|flaw| flaw.error(&place.element(&self.shape, offset), cell))
            })?,
        }
        if let (Cells::Coded { values: all, order, .. }, CellType::Index) = (&self.cells, kind)
            && *order != Order::Arbitrary
        {
            let is_ordered = *order == Order::Ordered;
            values.categories = Some(Categories::new(all.iter().map(Value::cell), is_ordered));
        }
        Ok(Located { values, place })
    }
}

impl Supplied {
    /// Arrays of any shapes, under their exact names.
    pub fn new(origin: &str) -> Self {
        Self { origin: origin.into(), is_table: false, name: None, arrays: Vec::new() }
    }

    /// Columns of one length. Those of which [`wanted`](super::wanted) says nothing may be `None`.
    pub fn table(origin: &str, columns: Vec<(String, Option<SuppliedArray>)>) -> Self {
        Self { origin: origin.into(), is_table: true, name: None, arrays: columns }
    }

    /// It replaces any array of that name. One that the model does not read may be `None`.
    pub fn insert(&mut self, name: &str, array: Option<SuppliedArray>) {
        self.arrays.retain(|(own, _)| own != name);
        self.arrays.push((name.into(), array));
    }

    pub(super) fn is_sound(&self) -> bool {
        let arrays = || self.arrays.iter().filter_map(|(_, array)| array.as_ref());
        let rows = arrays().next().and_then(|first| first.shape.first());
        let is_column = |array: &SuppliedArray| rows.is_some() && array.shape.first() == rows;
        arrays().all(|array| array.is_sound() && (!self.is_table || is_column(array)))
    }

    pub(super) fn read(&self, wanted: &[Wanted]) -> Result<FileContents, Diagnostic> {
        let (file, names) =
            (self.origin.clone(), Vec::from_iter(self.arrays.iter().map(|one| one.0.clone())));
        if self.is_table {
            let found = self.read_columns(&names, wanted)?;
            return Ok(FileContents::new(file, columns::listed(&names), found));
        }
        let find = |wanted: &Wanted| {
            let (name, array) = self.arrays.iter().find(|(name, _)| name == wanted.name)?;
            let place = Location::Key { file: file.clone(), name: name.clone() };
            let source = match array {
                Some(array) => array.read(wanted.kind, wanted.values(), place),
                None => Err(not_kept(&place)),
            };
            Some(Lookup { exact: true, file: file.clone(), source })
        };
        let found = wanted.iter().map(find).collect();
        Ok(FileContents::new(file, names, found))
    }

    fn read_columns(
        &self,
        names: &[String],
        wanted: &[Wanted],
    ) -> Result<Vec<Option<Lookup>>, Diagnostic> {
        let selection = Selection::new(&self.origin, names, wanted);
        let (width, mut excerpts) = (selection.count(), Vec::new());
        let read = selection.columns().map(|(at, kind, values)| {
            let name = columns::trim(&names[at]).into();
            let place = Location::Field { file: self.origin.clone(), name };
            let array = self.arrays[at].1.as_ref().ok_or_else(|| not_kept(&place))?;
            let read = array.read(kind, values, place)?;
            if kind != CellType::Index && matches!(array.shape[..], [rows] if rows > 0) {
                let excerpt = excerpts.push_mut(Excerpt::new(width));
                array.cells().for_each(|cell| match cell {
                    Cell::Number(number) => excerpt.push(number.real()),
                    _ => excerpt.push(f64::NAN),
                });
            }
            Ok(read)
        });
        let read = Vec::from_iter(read);
        match totals::find(&Vec::from_iter(&excerpts)) {
            Some(found) => {
                let place = format!("{}, row {}", self.origin, found.row + 1);
                Err(found.error(&place, "separate arrays, which are"))
            }
            None => Ok(selection.assemble(read.into_iter())),
        }
    }
}

fn not_kept(place: &Location) -> Diagnostic {
    let message = format!("{} was not kept, since its model did not read it", place.at(&[]));
    Diagnostic::error("data::missing", message).help("give the data itself, not a run's copy of it")
}
