//! The sets of rows that have the same keys, bit for bit.

use std::hash::BuildHasher;

use forge_compiler::ir::{Map, Set};
use rustc_hash::FxBuildHasher;

use super::rows::RowReader;

/// They are numbered in the order in which they first appear.
pub struct Groups {
    numbers: Map<Box<[u64]>, usize>,
    pub sizes: Vec<usize>,
}

impl Groups {
    /// `None` as soon as there are more than `most`.
    pub fn of(rows: &RowReader, most: usize) -> Option<Groups> {
        // Most data has too many, and hashes show that without a copy of each key.
        let mut hashes = Set::default();
        rows.each(rows.keys(), |key| {
            hashes.insert(FxBuildHasher.hash_one(key));
            (hashes.len() <= most).then_some(())
        })?;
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
