//! Joins models to data, fits them and predicts from them. It never prints or exits.
//!
//! This crate is internal to forge, and has no stable API.

#![doc(hidden)]

pub mod bind;
pub mod build;
pub mod built;
pub mod check;
pub mod data;
mod diagnose;
pub mod environment;
mod error;
pub mod evaluate;
pub mod explain;
pub mod gpu_check;
pub mod mesh;
pub mod model_file;
mod observer;
pub mod posterior;
pub mod predict;
mod program;
pub mod run;
mod seal;
pub mod wavefunction;

pub use error::Error;
pub use observer::{Event, Observer, Severity, Silent};
pub use program::Program;
