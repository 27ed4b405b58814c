//! Joins models to data, fits them and predicts from them. It never prints or exits.
//!
//! This crate is internal to forge, and has no stable API.

#![doc(hidden)]

pub mod bench;
pub mod bind;
pub mod build;
pub mod built;
pub mod calibrate;
pub mod check;
pub mod data;
mod diagnose;
pub mod environment;
mod error;
pub mod evaluate;
pub mod explain;
pub mod export;
pub mod fit;
pub mod formula;
pub mod free_density;
pub mod gpu_check;
pub mod held;
mod job;
pub mod layout;
mod mesh;
pub mod model_file;
mod named_fields;
mod observer;
pub mod posterior;
pub mod predict;
mod program;
mod seal;
pub mod store;
pub mod summary;
pub mod wavefunction;

pub use error::Error;
pub use forge_compiler::compile::Purpose;
pub use job::{Job, SAME_FOR_ALL};
pub use observer::{Event, FitStart, Observer, Severity, Silent};
pub use program::Program;
