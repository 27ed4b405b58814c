//! Values that are made when they are first needed.

use std::sync::OnceLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// It is stored in a built model if it has been made.
pub struct OnDemand<T>(pub OnceLock<T>);

/// One for each of many variants, of which few are ever made.
pub type Variants<T> = Vec<OnDemand<T>>;

pub fn variants<T>(count: usize) -> Variants<T> {
    (0..count).map(|_| OnDemand::default()).collect()
}

impl<T> Default for OnDemand<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T: Serialize> Serialize for OnDemand<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.get().serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OnDemand<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::<T>::deserialize(deserializer)?.map_or_else(OnceLock::new, OnceLock::from)))
    }
}

/// Values by keys that are not known beforehand. It is a list that only grows, so it can lend them.
pub struct Memo<K, T>(OnceLock<Box<Entry<K, T>>>);

struct Entry<K, T> {
    key: K,
    value: OnDemand<T>,
    rest: Memo<K, T>,
}

impl<K, T> Default for Memo<K, T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<K: Clone + PartialEq, T> Memo<K, T> {
    pub fn at(&self, key: &K) -> &OnDemand<T> {
        let entry = self.0.get_or_init(|| {
            Box::new(Entry { key: key.clone(), value: OnDemand::default(), rest: Memo::default() })
        });
        if entry.key == *key { &entry.value } else { entry.rest.at(key) }
    }

    pub fn values(&self) -> impl Iterator<Item = &OnDemand<T>> {
        std::iter::successors(self.0.get(), |entry| entry.rest.0.get()).map(|entry| &entry.value)
    }
}
