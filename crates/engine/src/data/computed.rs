//! Remembers the sizes that took a pass over the data.

use std::sync::{Arc, Mutex, PoisonError};

use forge_compiler::ir::{Id, Node};

/// Its clones share what they remember.
#[derive(Clone, Debug, Default)]
pub(crate) struct ComputedSizes(Arc<Mutex<Vec<Entry>>>);

type Entry = (Computation, Vec<u64>);

/// All that decides some sizes, since a dataset may be changed, or serve several models.
#[derive(Debug)]
pub(crate) struct Computation {
    pub sizes: Vec<Id>,
    pub nodes: Vec<(Id, Node)>,
    /// The arrays that they read, which are compared by address.
    pub arrays: Vec<Arc<Vec<u64>>>,
    /// Their other inputs.
    pub words: Vec<u64>,
}

impl PartialEq for Computation {
    fn eq(&self, other: &Self) -> bool {
        (&self.sizes, &self.nodes, &self.words) == (&other.sizes, &other.nodes, &other.words)
            && self.arrays.iter().map(Arc::as_ptr).eq(other.arrays.iter().map(Arc::as_ptr))
    }
}

impl ComputedSizes {
    /// `compute` may ask for other sizes.
    pub fn get_or_compute<E>(
        &self,
        key: Computation,
        compute: impl FnOnce() -> Result<Vec<u64>, E>,
    ) -> Result<Vec<u64>, E> {
        let entries = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, words)) = entries().iter().find(|entry| entry.0 == key) {
            return Ok(words.clone());
        }
        let words = compute()?;
        entries().push((key, words.clone()));
        Ok(words)
    }
}
