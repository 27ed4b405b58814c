//! Values, in place of bytes, between the processes of one build of forge.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::World;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("it is plain data")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    postcard::from_bytes(bytes).expect("every process is the same forge")
}

impl dyn World + '_ {
    /// Gives process 0 each process's value in rank order, and the others nothing.
    pub fn gather_values<T: Serialize + DeserializeOwned>(&self, mine: T) -> Vec<T> {
        if self.size() == 1 {
            return vec![mine];
        }
        self.gather(&encode(&mine)).iter().map(|bytes| decode(bytes)).collect()
    }

    /// Has process 0 do some work, and broadcasts the result. Only process 0 gets an error's cause.
    pub fn broadcast_result<T: Serialize + DeserializeOwned, E>(
        &self,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, Option<E>> {
        let (value, error) = match (self.rank() == 0).then(work) {
            Some(Ok(value)) => (Some(value), None),
            outcome => (None, outcome.and_then(Result::err)),
        };
        self.broadcast_value(value).ok_or(error)
    }

    /// Gives every process the value of process 0. What the others pass is ignored.
    pub fn broadcast_value<T: Serialize + DeserializeOwned>(&self, mine: T) -> T {
        match (self.size(), self.rank()) {
            (1, _) => {}
            (_, 0) => drop(self.broadcast(0, encode(&mine))),
            _ => return decode(&self.broadcast(0, Vec::new())),
        }
        mine
    }
}
