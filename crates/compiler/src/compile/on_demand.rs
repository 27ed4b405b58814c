//! A value that is made when it is first needed, and stored in a built model if it has been.

use std::sync::OnceLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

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
