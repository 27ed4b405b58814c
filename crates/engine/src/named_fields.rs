//! The contents of a checkpoint from version 2 on, and of a run's copy of its data: MessagePack,
//! with every field and variant named.
//!
//! So a sampler gains state by adding a field with `#[serde(default)]`, and older files still open.
//! A name that this forge does not know is refused: to skip it would drop part of what was stored.

use rmp_serde::decode::Error::Syntax;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::seal::Unreadable;

/// Far deeper than any state nests. It bounds the stack that a forged file can take.
const MAX_DEPTH: usize = 32;

/// Each `f64` keeps all its bits, in 9 bytes.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).expect("every sequence has a known length")
}

pub fn decode<T: DeserializeOwned>(mut contents: &[u8]) -> Result<T, Unreadable> {
    let mut reader = rmp_serde::Deserializer::new(&mut contents);
    reader.set_max_depth(MAX_DEPTH);
    let mut unknown_field = None;
    let decoded = serde_ignored::deserialize(&mut reader, |path| {
        if let serde_ignored::Path::Map { key, .. } = path {
            unknown_field.get_or_insert(key);
        }
    });
    let unknown = match (unknown_field, decoded) {
        (Some(field), _) => field,
        (None, Ok(value)) if contents.is_empty() => return Ok(value),
        // Serde has no other way to tell this error from the rest.
        (None, Err(Syntax(message))) if message.starts_with("unknown variant") => {
            message.split('`').nth(1).unwrap_or_default().into()
        }
        _ => return Err(Unreadable::malformed()),
    };
    let name = unknown.escape_debug();
    Err(Unreadable::Newer(format!("it holds `{name}`, which this forge does not know")))
}
