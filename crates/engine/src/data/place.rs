//! Where in a file a value was read.

use std::sync::Arc;

use itertools::Itertools;

/// The line of each row of a table, held as the first `(row, line)` of each evenly spaced run, and
/// its spacing.
#[derive(Clone, Debug, Default)]
pub struct Lines(Vec<(usize, u64, u64)>);

impl Lines {
    pub fn push(&mut self, row: usize, line: u64) {
        match self.0.last_mut() {
            Some((first, at, step)) if row == *first + 1 => *step = line - *at,
            Some((first, at, step)) if *at + (row - *first) as u64 * *step == line => {}
            _ => self.0.push((row, line, 1)),
        }
    }

    pub fn of(&self, row: usize) -> Option<u64> {
        let &(first, line, step) = self.0[..self.0.partition_point(|run| run.0 <= row)].last()?;
        Some(line + (row - first) as u64 * step)
    }
}

#[derive(Clone, Debug)]
pub enum Location {
    Key {
        file: String,
        name: String,
    },
    Column {
        file: String,
        name: String,
        lines: Arc<Lines>,
    },
    /// A column of a table that has no lines.
    Field {
        file: String,
        name: String,
    },
    /// The columns of a matrix, of which there is at least one.
    Matrix(Vec<Location>),
    /// What is left of an array without these positions, in order, along one axis.
    Thinned {
        whole: Box<Location>,
        axis: usize,
        dropped: Arc<[usize]>,
    },
}

impl Location {
    pub fn file(&self) -> &str {
        match self {
            Self::Key { file, .. } | Self::Column { file, .. } | Self::Field { file, .. } => file,
            Self::Thinned { whole, .. } => whole.file(),
            Self::Matrix(columns) => columns[0].file(),
        }
    }

    /// The place of the element or row with this index, counted from 0.
    pub fn at(&self, index: &[usize]) -> String {
        match (self, index) {
            (Location::Key { file, name }, _) => format!("{file}, {}", path(name, index)),
            (Location::Column { file, name, lines }, _) => {
                match lines.of(index.first().copied().unwrap_or(0)) {
                    Some(line) => format!("{file}, line {line}, column {name}"),
                    None => format!("{file}, column {name}"),
                }
            }
            (Location::Field { file, name }, []) => format!("{file}, column {name}"),
            (Location::Field { file, name }, [row, within @ ..]) => {
                format!("{file}, row {}, column {}", row + 1, path(name, within))
            }
            (Location::Thinned { whole, axis, dropped }, _) => {
                let mut index = index.to_vec();
                if let Some(at) = index.get_mut(*axis) {
                    *at = dropped.iter().fold(*at, |at, &gone| at + usize::from(gone <= at));
                }
                whole.at(&index)
            }
            (Location::Matrix(columns), &[row, column]) => columns[column].at(&[row]),
            (Location::Matrix(columns), _) => match columns[1..].last() {
                Some(
                    Self::Column { name, .. } | Self::Field { name, .. } | Self::Key { name, .. },
                ) => format!("{} to {name}", columns[0].at(index)),
                _ => columns[0].at(index),
            },
        }
    }

    /// The place of an element, by its row-major offset in an array of this shape.
    pub fn element(&self, shape: &[usize], mut offset: usize) -> String {
        let mut index = vec![0; shape.len()];
        for (at, &length) in index.iter_mut().zip(shape).skip(1).rev() {
            (*at, offset) = (offset % length, offset / length);
        }
        match (index.first_mut(), self) {
            (Some(row), _) => *row = offset,
            // A single value that is repeated down a column.
            (None, Location::Column { .. } | Location::Field { .. }) => index.push(offset),
            _ => {}
        }
        self.at(&index)
    }
}

/// `X[2, 1]`, counted from 1 as in a model.
pub fn path(key: &str, index: &[usize]) -> String {
    let subscripts = index.iter().map(|at| at + 1).format(", ");
    if index.is_empty() { key.to_owned() } else { format!("{key}[{subscripts}]") }
}
