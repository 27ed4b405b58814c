//! The sets of rows that have the same keys, bit for bit.

use super::rows::Rows;
use crate::ir::Map;

/// They are numbered in the order in which they first appear.
pub struct Groups {
    numbers: Map<Box<[u64]>, usize>,
    pub sizes: Vec<usize>,
}

impl Groups {
    /// `None` as soon as there are more than `most`.
    pub fn of(rows: &Rows, most: usize) -> Option<Groups> {
        let (mut numbers, mut sizes) = (Map::<Box<[u64]>, usize>::default(), Vec::new());
        rows.each(rows.keys(), |key| {
            match numbers.get(key) {
                Some(&number) => sizes[number] += 1,
                None => {
                    numbers.insert(key.into(), sizes.len());
                    sizes.push(1);
                }
            }
            (sizes.len() <= most).then_some(())
        })?;
        Some(Groups { numbers, sizes })
    }

    pub fn number(&self, key: &[u64]) -> usize {
        self.numbers[key]
    }

    /// By number.
    pub fn keys(&self) -> Vec<&[u64]> {
        let mut keys = vec![&[][..]; self.sizes.len()];
        self.numbers.iter().for_each(|(key, &number)| keys[number] = key);
        keys
    }
}
