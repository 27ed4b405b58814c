//! Where in a file a value was read.

use std::sync::Arc;

/// The line of each row of a table, held as the first `(row, line)` of each unbroken run.
#[derive(Clone, Debug, Default)]
pub struct Lines(Vec<(usize, u64)>);

impl Lines {
    pub fn push(&mut self, row: usize, line: u64) {
        if self.0.last().is_none_or(|&(first, at)| at + (row - first) as u64 != line) {
            self.0.push((row, line));
        }
    }

    fn of(&self, row: usize) -> Option<u64> {
        let &(first, line) = self.0[..self.0.partition_point(|run| run.0 <= row)].last()?;
        Some(line + (row - first) as u64)
    }
}

#[derive(Clone, Debug)]
pub enum Place {
    Key {
        file: String,
        key: String,
    },
    Column {
        file: String,
        name: String,
        lines: Arc<Lines>,
    },
    /// The columns of a matrix, of which there is at least one.
    Matrix(Vec<Place>),
}

impl Place {
    pub fn file(&self) -> &str {
        match self {
            Place::Key { file, .. } | Place::Column { file, .. } => file,
            Place::Matrix(columns) => columns[0].file(),
        }
    }

    /// The place of the element or row with this index, counted from 0.
    pub fn at(&self, index: &[usize]) -> String {
        match (self, index) {
            (Place::Key { file, key }, []) => format!("{file}, {key}"),
            (Place::Key { file, key }, _) => format!("{file}, {}", path(key, index)),
            (Place::Column { file, name, lines }, _) => {
                match lines.of(index.first().copied().unwrap_or(0)) {
                    Some(line) => format!("{file}, line {line}, column {name}"),
                    None => format!("{file}, column {name}"),
                }
            }
            (Place::Matrix(columns), &[row, column]) => columns[column].at(&[row]),
            (Place::Matrix(columns), _) => match &columns[..] {
                [first, .., Place::Column { name: last, .. } | Place::Key { key: last, .. }] => {
                    format!("{} to {last}", first.at(index))
                }
                _ => columns[0].at(index),
            },
        }
    }

    /// The place of an element, by its row-major offset in an array of this shape.
    pub fn element(&self, shape: &[usize], mut offset: usize) -> String {
        let mut index = vec![0; shape.len()];
        for (at, &length) in index.iter_mut().zip(shape).rev() {
            (*at, offset) = (offset % length, offset / length);
        }
        self.at(&index)
    }
}

/// `X[2, 1]`, counted from 1 as in a model.
pub fn path(key: &str, index: &[usize]) -> String {
    let subscripts: Vec<_> = index.iter().map(|at| (at + 1).to_string()).collect();
    if index.is_empty() { key.to_owned() } else { format!("{key}[{}]", subscripts.join(", ")) }
}
