//! Precompiled routines that generated code calls for whatever is expensive.
//!
//! Nothing here calls the system's C library for mathematics, so the bits do not depend on it.

mod dispatch;
mod elementary;
mod isa;
mod matrix;
mod names;
pub mod ode;
mod product;
mod summed;
mod tile;
mod variate;
mod vector;

pub use dispatch::{
    BinaryScalarKernel, BinaryTileKernel, Kernels, ProductKernel, ScalarKernel, TileKernel,
};
pub use isa::{Isa, IsaError};
pub use matrix::MatrixScratch;
pub use names::{BinaryFunction, Function, Matrix, Variate};
pub use product::{Columns, Product, Turn};
pub use tile::Shared;

/// The most rows in a tile.
pub const TILE: usize = 128;
