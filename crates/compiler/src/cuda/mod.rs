//! The CUDA back end: a schedule's passes over the rows as CUDA C++. Serial steps stay on the host,
//! as does any pass that this cannot express; both run the CPU back end's code.

mod kernel;
mod operands;

use forge_runtime::cuda::{Binary, Image, Kernel, PRELUDE};
use forge_runtime::execute::Slot;
use serde::{Deserialize, Serialize};

use crate::ir::{Graph, Id};
use crate::schedule::{Step, passes};

#[derive(Default, Serialize, Deserialize)]
pub struct Generated {
    pub source: String,
    /// Empty unless it was built ahead of time.
    pub binaries: Vec<Binary>,
    kernels: Vec<Kernel<Id>>,
    /// For each pass, why it stays on the host, if it does.
    pub on_host: Vec<Option<String>>,
}

pub fn generate(graph: &mut Graph, steps: &[Step]) -> Generated {
    let mut generated = Generated { source: PRELUDE.into(), ..Generated::default() };
    for pass in passes(steps) {
        let kernel = kernel::generate(graph, pass, generated.kernels.len());
        generated.on_host.push(kernel.as_ref().err().map(|why| why.to_string()));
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

    /// The operands that the host reads whole, though no step does.
    pub fn whole_operands(&self) -> impl Iterator<Item = Id> {
        let sites = self.kernels.iter().flat_map(|kernel| &kernel.sites);
        sites.filter(|site| !site.is_by_row).map(|site| site.targets)
    }

    pub fn link(&self, slot: impl Fn(Id) -> Slot) -> Image {
        let kernels = self.kernels.iter().map(|kernel| kernel.clone().map(&slot));
        let (source, binaries) = (self.source.clone(), self.binaries.clone());
        Image { source, binaries, kernels: kernels.collect() }
    }
}
