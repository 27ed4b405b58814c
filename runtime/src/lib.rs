//! What runs a compiled model: kernels, devices and processes. It knows no compiler and no sampler.
//!
//! This crate is internal to forge, and has no stable API.

#![doc(hidden)]

pub mod cluster;
pub mod cuda;
pub mod execute;
pub mod kernels;
mod named_enum;
pub mod options;
pub mod random;
pub mod temporary;
