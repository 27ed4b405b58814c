//! A compiler for `.bfm` models. `docs/architecture.md` is the map.

pub mod check;
pub mod data;
pub mod diagnostic;
pub mod model;
pub mod source;
pub mod syntax;
