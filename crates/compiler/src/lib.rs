//! A typed model to machine code, CUDA kernels or C. It knows no files and no data.
//!
//! This crate is internal to forge, and has no stable API.

#![doc(hidden)]

pub mod autodiff;
mod c;
pub mod compile;
mod cpu;
mod cuda;
pub mod export;
pub mod ir;
pub mod lengths;
pub mod lower;
mod optimise;
pub mod regroup;
mod schedule;
pub mod shard_check;
#[cfg(test)]
mod tests;
