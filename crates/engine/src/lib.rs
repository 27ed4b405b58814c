//! Joins models to data, fits them and predicts from them. It never prints or exits.
//!
//! This crate is internal to forge, and has no stable API.

#![doc(hidden)]

pub mod built;
pub mod data;
pub mod mesh;
pub mod posterior;
pub mod predict;
pub mod run;
mod seal;
