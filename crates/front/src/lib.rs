//! The language: text to a typed model, and what can be proved of that without data.
//!
//! This crate is internal to forge, and has no stable API.

#![doc(hidden)]

pub mod check;
pub mod deep_stack;
pub mod diagnostic;
pub mod model;
pub mod role;
pub mod shard;
pub mod source;
pub mod syntax;
pub mod transform;
