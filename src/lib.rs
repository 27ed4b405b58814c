//! A compiler for `.bfm` models. `docs/architecture.md` is the map.
//!
//! There is no stable API yet. Modules are public only for the `forge` command and its tests.

#![doc(hidden)]

mod built;
pub mod check;
pub mod cli;
pub mod compile;
mod cpu;
mod cuda;
pub mod data;
pub mod derive;
pub mod diagnostic;
mod ir;
pub mod lower;
mod mesh;
pub mod model;
mod optimise;
pub mod posterior;
pub mod predict;
mod schedule;
pub mod shard;
pub mod source;
mod stored;
mod syntax;
