//! What lets the compiler's results be written to a built model and read back.

use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// One of the compiler's own strings. Under this name, serde does not borrow it from the file.
pub type Literal = &'static str;

/// A process reads one built model, which has few of these.
pub fn leak<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Literal, D::Error> {
    Ok(String::deserialize(deserializer)?.leak())
}

/// A value that is made when it is first needed, and stored if it has been.
pub struct OnDemand<T>(OnceLock<T>);

impl<T> Default for OnDemand<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> Deref for OnDemand<T> {
    type Target = OnceLock<T>;

    fn deref(&self) -> &OnceLock<T> {
        &self.0
    }
}

impl<T> DerefMut for OnDemand<T> {
    fn deref_mut(&mut self) -> &mut OnceLock<T> {
        &mut self.0
    }
}

impl<T: Serialize> Serialize for OnDemand<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.get().serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OnDemand<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::<T>::deserialize(deserializer)?.map_or_else(OnceLock::new, OnceLock::from)))
    }
}
