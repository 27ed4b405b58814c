//! Arrays that a program hands over, in place of a file.

use std::collections::BTreeMap;

use super::file::{Contents, Found, Source, Wanted};
use super::number::Number;
use super::place::Place;
use super::values::{Cell, Values};

#[derive(Clone, Debug)]
pub enum Cells {
    Reals(Vec<f64>),
    Ints(Vec<i64>),
    Texts(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct Supplied {
    /// What messages call it, where they would name a file.
    origin: &'static str,
    /// Shapes, and elements in row-major order.
    arrays: BTreeMap<String, (Vec<usize>, Cells)>,
}

impl Cells {
    fn get(&self, offset: usize) -> Cell<'_> {
        match self {
            Cells::Reals(reals) => Cell::Number(Number::Real(reals[offset])),
            Cells::Ints(ints) => Cell::Number(Number::Int(ints[offset])),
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

    pub(super) fn read(&self, wanted: &[Wanted]) -> Contents {
        let find = |&Wanted { name, kind, .. }: &Wanted| {
            let (shape, cells) = self.arrays.get(name)?;
            let place = Place::Key { file: self.origin.into(), key: name.into() };
            let mut values = Values { shape: shape.clone(), ..Values::default() };
            let pushed = (0..shape.iter().product()).try_for_each(|offset| {
                let cell = cells.get(offset);
                let pushed = values.push_cell(kind, cell);
                pushed.map_err(|flaw| flaw.error(&place.element(shape, offset), &cell.to_string()))
            });
            Some(Found {
                exact: true,
                file: self.origin.into(),
                source: pushed.map(|()| Source { values, place }),
            })
        };
        Contents {
            file: self.origin.into(),
            names: self.arrays.keys().cloned().collect(),
            found: wanted.iter().map(find).collect(),
        }
    }
}
