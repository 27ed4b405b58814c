//! Sizes that take a pass over the data, such as `sum(counts)`. The interpreter would be slow at
//! these, so they are compiled, and it is told their values.

use forge_compiler::compile::compile_sizes;
use forge_compiler::ir::{Graph, Id, Input, Inputs, Interpreter, Kind, Node};
use forge_front::model::DataId;

use super::owned_rows::data_in;
use super::{Environment, LoadedModule};

/// Fewer numbers are interpreted in less time than it takes to compile.
const FEWEST_WORDS: usize = 512;

impl Environment<'_> {
    /// An interpreter for some scalars that are made of sizes.
    pub(crate) fn sizer<'s>(&'s self, graph: &'s Graph, scalars: &[Id]) -> Interpreter<'s> {
        let is_arithmetic =
            |id| matches!(graph[id], Node::Unary(..) | Node::Binary(..) | Node::Select(..));
        let arithmetic = graph.reachable_where(scalars, is_arithmetic);
        let operands = arithmetic.iter().flat_map(|&id| graph.operands(id)).chain(scalars);
        let mut sizes: Vec<Id> =
            operands.copied().filter(|&id| self.is_costly(graph, id)).collect();
        sizes.sort_unstable();
        sizes.dedup();
        let mut interpreter = self.interpreter(graph);
        // Where this fails, the interpreter meets the same fault or does without.
        if !sizes.is_empty()
            && let Ok(module) = compile_sizes(self.model, graph, &sizes)
            && let Ok(loaded) = LoadedModule::new(&module, Environment { peers: None, ..*self })
        {
            for (size, result) in sizes.into_iter().zip(module.findings()) {
                interpreter.assume(size, loaded.word(result));
            }
        }
        interpreter
    }

    /// Whether a node is an int that is computed from much data, all of which this process holds.
    fn is_costly(&self, graph: &Graph, id: Id) -> bool {
        let is_computed = match graph[id] {
            Node::Load(array, _) => !matches!(graph[array], Node::Input { .. }),
            Node::Collect(_) => true,
            _ => false,
        };
        if !(is_computed && graph.kind(id) == Kind::Int && graph.is_known_at_load(id)) {
            return false;
        }
        let data: Vec<usize> = data_in(graph, &graph.reachable(&[id])).collect();
        let is_held =
            |&at: &usize| self.dataset.arrays[at].is_some() && !self.is_paged(Input::Data(at));
        let words = data.iter().map(|&at| self.dataset.words(DataId(at)).1.len());
        data.iter().all(is_held) && words.sum::<usize>() >= FEWEST_WORDS
    }
}

/// The sizes that place a program's parameters and shape its arrays.
pub fn sizes_under(graph: &Graph, root: Id) -> Vec<Id> {
    let sizes = graph.reachable(&[root]).into_iter().flat_map(|id| match graph[id] {
        Node::Coordinates { .. } | Node::Counter { .. } => graph.operands(id),
        _ => graph.shape(id),
    });
    sizes.copied().collect()
}
