//! Precompiled routines that generated code calls for whatever is expensive.

mod names;

pub use names::{Function, Matrix, Variate};
