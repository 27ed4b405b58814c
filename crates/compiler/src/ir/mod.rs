//! The array IR: a graph of pure, total operations on scalars and immutable arrays.
//!
//! There are no blocks. A node's place follows from the loop counters that it uses, so whatever is
//! the same for all rows is outside the row loop by construction, and equal expressions are one
//! node. Every array, sum and lazy branch is a [`Collect`] of parts. Sizes are run-time values.

mod affine;
mod arithmetic;
mod build;
mod graph;
mod interpret;
mod node;
mod print;
mod rewrite;
mod rounding;
mod simplify;
mod verify;

pub(crate) use affine::Affine;
pub use graph::{BindingTime, Graph, Origin};
pub use interpret::{Inputs, Interpreter, Value};
pub use node::*;
pub(crate) use print::{describe, print};
pub(crate) use rewrite::{Substitution, rewrite};
pub(crate) use verify::verify;

pub type Map<K, V> = rustc_hash::FxHashMap<K, V>;
pub type Set<T> = rustc_hash::FxHashSet<T>;
