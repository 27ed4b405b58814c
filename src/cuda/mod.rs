//! The CUDA back end: a schedule's passes over the rows as CUDA C++. Serial steps stay on the host,
//! as does any pass that this cannot express; both run the CPU back end's code.

mod expression;
mod kernel;
mod operands;

use forge_runtime::cuda::{Image, Kernel, PRELUDE};
use forge_runtime::execute::Slot;

use crate::ir::{Graph, Id};
use crate::schedule::{Step, passes};

pub struct Generated {
    pub source: String,
    kernels: Vec<Kernel<Id>>,
    /// For each pass, why it stays on the host, if it does.
    pub on_host: Vec<Option<&'static str>>,
}

pub fn generate(graph: &mut Graph, steps: &[Step]) -> Generated {
    let mut generated =
        Generated { source: PRELUDE.into(), kernels: Vec::new(), on_host: Vec::new() };
    for pass in passes(steps) {
        let kernel = kernel::generate(graph, pass, generated.kernels.len());
        generated.on_host.push(kernel.as_ref().err().copied());
        if let Ok((text, kernel)) = kernel {
            generated.source += &text;
            generated.kernels.push(kernel);
        }
    }
    generated
}

impl Generated {
    /// The nodes that the host must leave in the frame for the kernels.
    pub fn operands(&self) -> Vec<Id> {
        let mut operands = Vec::new();
        for kernel in &self.kernels {
            kernel.clone().map(|id| operands.push(id));
        }
        operands
    }

    pub fn link(&self, slot: impl Fn(Id) -> Slot) -> Image {
        let kernels = self.kernels.iter().map(|kernel| kernel.clone().map(&slot));
        Image { source: self.source.clone(), kernels: kernels.collect() }
    }
}
