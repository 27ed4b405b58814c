//! Arrays that a program hands over, in place of a file.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::file::{FileContents, Located, Lookup, Wanted};
use super::number::Number;
use super::place::Location;
use super::values::{Cell, CellType, RawArray, Words};

#[derive(Clone, Debug)]
pub enum Cells {
    /// The bits of `f64`s.
    Reals(Arc<Vec<u64>>),
    /// The bits of `i64`s.
    Ints(Arc<Vec<u64>>),
    Texts(Arc<[String]>),
}

#[derive(Clone, Debug)]
pub struct Supplied {
    /// What messages call it, where they would name a file.
    pub(super) origin: &'static str,
    /// Shapes, and elements in row-major order.
    arrays: BTreeMap<String, (Vec<usize>, Cells)>,
}

impl Cells {
    pub fn reals(reals: impl IntoIterator<Item = f64>) -> Self {
        Cells::Reals(Arc::new(reals.into_iter().map(f64::to_bits).collect()))
    }

    pub fn ints(ints: impl IntoIterator<Item = i64>) -> Self {
        Cells::Ints(Arc::new(ints.into_iter().map(i64::cast_unsigned).collect()))
    }

    pub fn texts(texts: impl IntoIterator<Item = String>) -> Self {
        Cells::Texts(texts.into_iter().collect())
    }

    fn get(&self, offset: usize) -> Cell<'_> {
        match self {
            Cells::Reals(reals) => Cell::Number(Number::Real(f64::from_bits(reals[offset]))),
            Cells::Ints(ints) => Cell::Number(Number::Int(ints[offset] as i64)),
            Cells::Texts(texts) => Cell::Text(&texts[offset]),
        }
    }
}

impl Supplied {
    pub fn new(origin: &'static str) -> Self {
        Self { origin, arrays: BTreeMap::new() }
    }

    pub fn insert(&mut self, name: &str, shape: Vec<usize>, cells: Cells) {
        self.arrays.insert(name.into(), (shape, cells));
    }

    pub(super) fn read(&self, wanted: &[Wanted]) -> FileContents {
        let find = |wanted @ &Wanted { name, kind, .. }: &Wanted| {
            let (shape, cells) = self.arrays.get(name)?;
            let place = Location::Key { file: self.origin.into(), name: name.into() };
            let mut values = RawArray { shape: shape.clone(), ..wanted.values() };
            let pushed = match (cells, kind, wanted.window) {
                (Cells::Reals(words), CellType::Real, None)
                | (Cells::Ints(words), CellType::Int, None) => {
                    values.words = Words::Shared(words.clone());
                    Ok(())
                }
                _ => (0..shape.iter().product()).try_for_each(|offset| {
                    let cell = cells.get(offset);
                    let pushed = values.push_cell(kind, cell);
                    pushed.map_err(|flaw| flaw.error(&place.element(shape, offset), cell))
                }),
            };
            let source = pushed.map(|()| Located { values, place });
            Some(Lookup { exact: true, file: self.origin.into(), source })
        };
        let names = self.arrays.keys().cloned().collect();
        FileContents { file: self.origin.into(), names, found: wanted.iter().map(find).collect() }
    }
}
