//! A compiler for `.bfm` models. `docs/architecture.md` is the map.

pub mod check;
pub mod cli;
pub mod compile;
pub mod cpu;
pub mod cuda;
pub mod data;
pub mod derive;
pub mod diagnostic;
pub mod ir;
pub mod lower;
pub mod mesh;
pub mod model;
pub mod optimise;
pub mod posterior;
pub mod schedule;
pub mod shard;
pub mod source;
pub mod syntax;
