//! Inference methods and their diagnostics. It knows neither the compiler nor files.
//!
//! This crate is internal to forge, and has no stable API.

#![doc(hidden)]

pub mod columns;
pub mod density;
pub mod driver;
pub mod hierarchy;
pub mod method;
pub mod nuts;
pub mod statistics;
pub mod vmc;
