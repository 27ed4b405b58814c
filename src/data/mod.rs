//! Data files to the arrays that a model declares. It reads from whatever the caller opens.

use crate::model::DataId;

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
}

impl Dataset {
    /// Where a row (from 0) of an array was read, such as `rows.csv, line 7, column y`.
    pub fn place(&self, _data: DataId, _row: usize) -> String {
        String::new()
    }
}
