//! What this process may use of its machine.

use std::sync::{Mutex, PoisonError};

use forge_engine::Error;
use forge_runtime::cluster::NodeResources;
use forge_runtime::kernels::{Isa, Kernels};

static ALLOWANCE: Mutex<NodeResources> = Mutex::new(NodeResources::WHOLE);

/// This process's part of its node, once the processes there have shared it out.
pub fn allowance() -> NodeResources {
    *ALLOWANCE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn allow(allowance: NodeResources) {
    *ALLOWANCE.lock().unwrap_or_else(PoisonError::into_inner) = allowance;
}

pub fn cores() -> usize {
    allowance().core_count()
}

pub fn kernels() -> Result<Kernels, Error> {
    Ok(Kernels::new(Isa::detect()?)?)
}
