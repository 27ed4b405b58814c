//! A walker's coordinates, and a batch of walkers from one.
//!
//! The position holds the parameters' coordinates and then the walker's. In a batch, each number of
//! the walker's becomes a run with one for each walker, and so does each result.

use forge_front::model::{Enclosing, ExprId, LoopId};
use forge_runtime::kernels::Variate;

use super::{Lowering, Probe};
use crate::ir::{Binary, Fill, Graph, Id, Input, Kind, Map, Node, Part, Scope, rewrite};

impl Lowering<'_> {
    fn walker_shapes(&mut self) -> Vec<Vec<Id>> {
        let walkers = self.model.vmc.iter().flat_map(|problem| &problem.walkers);
        walkers.map(|walker| self.shape_of(walker.value)).collect()
    }

    /// Each `walker` array, with the further axes `last`.
    fn walker_arrays(&mut self, last: &[Id]) -> Vec<Id> {
        let params = self.model.params.len();
        let (mut offset, shapes) = (self.offset(params), self.walker_shapes());
        let arrays = (params..).zip(shapes).map(|(parameter, shape)| {
            let shape = [&shape, last].concat();
            let elements = self.graph.elements(&shape);
            let array = self.graph.add(Node::Coordinates { parameter, offset, shape });
            offset = self.graph.plus(offset, elements);
            array
        });
        arrays.collect()
    }

    pub fn walkers(&mut self) -> Vec<Id> {
        self.walker_arrays(&[])
    }

    /// A sum, with arbitrary weights, of the finite elements of `id` in every iteration of `loops`.
    /// It has a kink or a jump wherever one of them has. `None` within an ODE.
    pub fn random_projection(&mut self, id: ExprId, loops: &[LoopId]) -> Option<Id> {
        let within: Vec<_> = loops.iter().copied().map(Enclosing::Loop).collect();
        let Probe { scopes, loops, at, values } =
            self.probe(&within, id, &[id], |this, _| this.graph.boolean(true))?;
        let graph = &mut self.graph;
        let (seed, zero) = (graph.int(0), graph.real(0.0));
        let key = loops.iter().chain(&at).fold(seed, |key, &at| graph.binary(Binary::Mix, key, at));
        let weight = graph.add(Node::Random(Variate::Uniform, [seed, key, zero, zero]));
        let value = graph.as_kind(Kind::Real, values[0]);
        let (is_finite, term) = (graph.is_finite(value), graph.times(weight, value));
        let term = graph.masked(is_finite, term);
        Some(graph.sum(scopes, term))
    }

    /// How many walkers a batch has.
    pub(crate) fn batch_size(&mut self) -> Id {
        self.input(Input::Batch, Kind::Int, Vec::new())
    }

    /// Makes one walker's `results` those of any walker of a batch, and gives the counter that picks it.
    fn in_batch(&mut self, results: &mut [Id]) -> Id {
        let size = self.batch_size();
        let batches: Map<Id, Id> =
            self.walkers().into_iter().zip(self.walker_arrays(&[size])).collect();
        let walker = self.graph.counter(size);
        rewrite(&mut self.graph, results, |graph, old, node| match batches.get(&old) {
            Some(&batch) => column(graph, batch, walker),
            None => graph.add(node),
        });
        walker
    }

    /// The sum of one walker's `value` over a batch, with the weights that end the position.
    pub(crate) fn weighted_sum(&mut self, mut value: Id) -> Id {
        let (size, walker) = (self.batch_size(), self.in_batch(std::slice::from_mut(&mut value)));
        let (params, arrays) = (self.model.params.len(), self.walker_arrays(&[size]));
        let (parameter, mut offset) = (params + arrays.len(), self.offset(params));
        let graph = &mut self.graph;
        for array in arrays {
            let length = graph.length(array);
            offset = graph.plus(offset, length);
        }
        let weights = graph.add(Node::Coordinates { parameter, offset, shape: vec![size] });
        let weight = graph.load(weights, &[walker]);
        let term = graph.times(weight, value);
        graph.sum(vec![Scope::Loop(walker)], term)
    }

    /// The matrix with a row for each element of one walker's `results`, and a column for each walker.
    pub(crate) fn batched(&mut self, mut results: Vec<Id>) -> Id {
        let (size, walker) = (self.batch_size(), self.in_batch(&mut results));
        let graph = &mut self.graph;
        let (rows, parts) = graph.end_to_end(&results);
        let parts = parts.iter().map(|part| Part {
            at: vec![part.at[0], walker],
            ..part.within(&[Scope::Loop(walker)])
        });
        graph.collect(Kind::Real, &[rows, size], Fill::Set, parts.collect())
    }
}

fn column(graph: &mut Graph, batch: Id, walker: Id) -> Id {
    let mut shape = graph.shape(batch).to_vec();
    shape.pop();
    graph.build(&shape, |graph, at| graph.load(batch, &[at, &[walker]].concat()))
}
