//! What a command that is one process may use of its machine.

use forge_engine::{Error, Job};
use forge_runtime::kernels::Kernels;

pub fn cores() -> usize {
    Job::ALONE.cores()
}

pub fn kernels() -> Result<Kernels, Error> {
    Job::ALONE.kernels()
}
