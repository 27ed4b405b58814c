//! What runs a compiled model: kernels, samplers and run files. It knows nothing of the compiler.

pub mod cuda;
pub mod execute;
pub mod kernels;
pub mod random;
pub mod run;
pub mod sampler;
pub mod statistics;
pub mod target;
