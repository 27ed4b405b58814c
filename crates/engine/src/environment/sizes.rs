//! Sizes that take a pass over the data, such as `sum(counts)`. The interpreter would be slow at
//! these, so they are compiled, and it is told their values.

use forge_compiler::compile::compile_sizes;
use forge_compiler::ir::{Graph, Id, Input, Inputs, Interpreter, Kind, Node};
use forge_compiler::lower::{Lowering, Space};
use forge_front::model::{DataId, ExprId};
use forge_inference::density::Fault;

use super::owned_rows::data_in;
use super::{Environment, LoadedModule};
use crate::data::Computation;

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
            && let Ok(words) = self.once(graph, &sizes, || self.run_compiled(graph, &sizes))
        {
            sizes.into_iter().zip(words).for_each(|(size, word)| interpreter.assume(size, word));
        }
        interpreter
    }

    /// The value of an `Input::Size`. It takes whole arrays, so that no layout changes it.
    pub(super) fn given_size(&self, id: ExprId) -> Result<u64, Fault> {
        let mut lowering = Lowering::new(self.model, Space::Declared);
        let (size, alone) = (lowering.definition_of_size(id), Environment { peers: None, ..*self });
        let compute = || Ok(vec![alone.sizer(&lowering.graph, &[size]).word(size)?]);
        Ok(self.once(&lowering.graph, &[size], compute)?[0])
    }

    fn run_compiled(&self, graph: &Graph, sizes: &[Id]) -> Result<Vec<u64>, Fault> {
        let module = compile_sizes(self.model, graph, sizes).map_err(|_| Fault::Compiler)?;
        let loaded = LoadedModule::new(&module, Environment { peers: None, ..*self })?;
        Ok(module.findings().map(|size| loaded.word(size)).collect())
    }

    fn once(
        &self,
        graph: &Graph,
        sizes: &[Id],
        compute: impl FnOnce() -> Result<Vec<u64>, Fault>,
    ) -> Result<Vec<u64>, Fault> {
        let nodes =
            Vec::from_iter(graph.reachable(sizes).into_iter().map(|id| (id, graph[id].clone())));
        let (mut arrays, mut words) = (Vec::new(), Vec::new());
        for (_, node) in &nodes {
            match *node {
                Node::Input { input: Input::Data(at), .. } => {
                    arrays.extend(self.dataset.arrays[at].as_ref().map(|array| array.words.clone()))
                }
                Node::Input { input, .. } => words.extend(self.input(input)?),
                _ => {}
            }
        }
        let key = Computation { sizes: sizes.to_vec(), nodes, arrays, words };
        self.dataset.sizes.get_or_compute(key, compute)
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
