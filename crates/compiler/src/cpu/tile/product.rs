//! Finds the matrix products in a nest of one or two inner loops, and calls the wide kernels for them.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value};
use forge_runtime::execute::Routine;
use forge_runtime::kernels;

use super::uniformity::Uniformity;
use super::{Tile, UnitStride};
use crate::cpu::emitter::{Emitter, WORD, offset};
use crate::ir::{Binary, Fill, Graph, Id, Kind, Node, Set};
use crate::schedule::{Loop, Order, Statement, Storage, Write};

/// A matrix of up to this many words stays in the cache, and is not worth fetching ahead.
const CACHED_WORDS: i64 = 1 << 17;

/// `outputs[m] += weights[m, k] × inputs[k]` in each row, where the weights are the same in all. If it
/// is transposed, `weights[m, k] += outputs[m] × inputs[k]`.
pub struct Product {
    inputs: Vectors,
    outputs: Vectors,
    weights: UnitStride,
    is_transposed: bool,
    has_strong_zeros: bool,
    /// Whether it is the first write to its outputs, which then need not be cleared.
    pub overwrites: bool,
    /// The output and weights of a second dot product with the same inputs, which are then read once.
    second: Option<[UnitStride; 2]>,
}

/// An element for each row and each value of `counter`. With no indices, it is a scalar's column.
#[derive(PartialEq)]
struct Vectors {
    elements: UnitStride,
    counter: Option<Id>,
}

impl Product {
    /// The scalars that must be in their columns first.
    pub fn columns(&self) -> impl Iterator<Item = Id> {
        let read = [Some(&self.inputs), self.is_transposed.then_some(&self.outputs)];
        let scalars = read.into_iter().flatten().filter(|vectors| vectors.elements.at.is_empty());
        scalars.map(|vectors| vectors.elements.array)
    }

    pub fn arrays(&self) -> impl Iterator<Item = Id> {
        let first = [&self.inputs.elements, &self.outputs.elements, &self.weights];
        first.into_iter().chain(self.second.iter().flatten()).map(|elements| elements.array)
    }

    /// Takes on the work of another, if both are dot products with the same inputs.
    pub fn absorb(&mut self, other: &Product) -> bool {
        let kind = |one: &Product| (one.is_transposed, one.has_strong_zeros, one.overwrites);
        let is_dot = |one: &Product| {
            one.outputs.counter.is_none() && one.weights.at == one.inputs.counter.as_slice()
        };
        let fits = self.second.is_none()
            && (&self.inputs, kind(self)) == (&other.inputs, kind(other))
            && (is_dot(self) && is_dot(other))
            && self.outputs.elements.array != other.outputs.elements.array;
        if fits {
            self.second = Some([other.outputs.elements.clone(), other.weights.clone()]);
        }
        fits
    }

    /// The storage that it adds to, if that differs from row to row.
    pub fn writes_to(&self) -> Option<Id> {
        (!self.is_transposed).then_some(self.outputs.elements.array)
    }

    /// Whether its outputs are all of their storage.
    pub fn writes_all(&self, graph: &Graph) -> bool {
        let Vectors { elements: UnitStride { array, at, .. }, counter } = &self.outputs;
        let extent = counter.map(|counter| graph.extent(counter));
        at == counter.as_slice() && graph.shape(*array) == extent.as_slice()
    }
}

/// The products in a loop, and what else it does, if anything. `takes_all_rows` says which
/// storage is written with no mask.
pub fn extract(
    graph: &Graph,
    uniformity: &Uniformity,
    repeat: &Loop,
    takes_all_rows: &dyn Fn(Storage) -> bool,
) -> (Vec<Product>, Option<Loop>) {
    let (nest, products, read) = Default::default();
    let mut extractor = Extractor { graph, uniformity, takes_all_rows, nest, products, read };
    let rest = extractor.rest_of(repeat);
    extractor.products.reverse();
    (extractor.products, rest)
}

struct Extractor<'a> {
    graph: &'a Graph,
    uniformity: &'a Uniformity,
    takes_all_rows: &'a dyn Fn(Storage) -> bool,
    /// The counters of the open loops.
    nest: Vec<Id>,
    /// Last first.
    products: Vec<Product>,
    /// What the later statements that stay read.
    read: Set<Id>,
}

impl Extractor<'_> {
    fn rest_of(&mut self, repeat: &Loop) -> Option<Loop> {
        let is_rectangular = !self.graph.uses_any(self.graph.extent(repeat.counter), &self.nest);
        if repeat.order != Order::Any || self.nest.len() == 2 || !is_rectangular {
            return Some(repeat.clone());
        }
        self.nest.push(repeat.counter);
        let mut body = Vec::new();
        for statement in repeat.body.iter().rev() {
            let rest = match statement {
                Statement::Compute(id) if self.graph.is_scalar(*id) && !self.read.contains(id) => {
                    None
                }
                Statement::Write(write) if let Some(product) = self.product(write) => {
                    self.products.push(product);
                    None
                }
                Statement::Loop(inner) => self.rest_of(inner).map(Statement::Loop),
                _ => Some(statement.clone()),
            };
            let stays = rest.iter().flat_map(Statement::walk);
            self.read.extend(stays.flat_map(|statement| statement.reads(self.graph)));
            body.extend(rest);
        }
        self.nest.pop();
        body.reverse();
        (!body.is_empty()).then_some(Loop { body, ..*repeat })
    }

    fn product(&self, write: &Write) -> Option<Product> {
        let graph = self.graph;
        let Node::Binary(op @ (Binary::Multiply | Binary::Scale), a, b) = graph[write.value] else {
            return None;
        };
        let is_sum = write.to.fill == Fill::SUM && graph.kind(write.value) == Kind::Real;
        if !is_sum || !(self.takes_all_rows)(write.to) {
            return None;
        }
        let has_strong_zeros = op == Binary::Scale;
        let written = self.affine(write.to.array, &write.at, false)?;
        let is_transposed = !self.uniformity.varies(graph, write.to.array);
        let (inputs, outputs, weights) = if is_transposed {
            let (mut first, mut second) = (self.vectors(a)?, self.vectors(b)?);
            // The kernel streams through its inputs, so those are the data, or the only long vector.
            let rank = |vectors: &Vectors| (vectors.counter.is_some(), vectors.elements.is_tiled);
            if rank(&first) > rank(&second) && !has_strong_zeros {
                (first, second) = (second, first);
            }
            (second, first, Some(written).filter(|_| !write.at.is_empty())?)
        } else {
            let is_swapped = self.uniformity.varies(graph, b) && !has_strong_zeros;
            let (input, weight) = if is_swapped { (b, a) } else { (a, b) };
            let Node::Load(array, ref at) = graph[weight] else { return None };
            let weights = self.affine(array, at, false);
            let weights = weights.filter(|_| !self.uniformity.varies(graph, weight))?;
            (self.vectors(input)?, self.along_one_counter(written)?, weights)
        };
        let counters = [inputs.counter, outputs.counter];
        let uses_once =
            |&counter: &Id| counters.iter().filter(|&&own| own == Some(counter)).count() == 1;
        self.nest.iter().all(uses_once).then_some(Product {
            inputs,
            outputs,
            weights,
            is_transposed,
            has_strong_zeros,
            overwrites: false,
            second: None,
        })
    }

    fn vectors(&self, id: Id) -> Option<Vectors> {
        let (graph, uniformity) = (self.graph, self.uniformity);
        let elements = match graph[id] {
            _ if !uniformity.varies(graph, id) => None,
            _ if !graph.uses_any(id, &self.nest) => self.affine(id, &[], false),
            Node::Load(array, ref at) if uniformity.is_tiled(id) => self.affine(array, at, true),
            Node::Load(array, ref at) if uniformity.varies(graph, array) => {
                self.affine(array, at, false)
            }
            _ => None,
        };
        self.along_one_counter(elements?)
    }

    fn along_one_counter(&self, elements: UnitStride) -> Option<Vectors> {
        let is_used = |&counter: &Id| elements.at.iter().any(|&at| self.graph.uses(at, counter));
        let mut counters = self.nest.iter().copied().filter(is_used);
        let (counter, other) = (counters.next(), counters.next());
        other.is_none().then_some(Vectors { elements, counter })
    }

    /// Elements of an array from outside the nest, whose indices are sums of its counters and of what
    /// is the same in every row.
    fn affine(&self, array: Id, at: &[Id], is_tiled: bool) -> Option<UnitStride> {
        let mut indices = at.iter().skip(usize::from(is_tiled));
        let fits = !self.graph.uses_any(array, &self.nest) && indices.all(|&at| self.is_affine(at));
        fits.then(|| UnitStride { array, at: at.to_vec(), is_tiled })
    }

    fn is_affine(&self, index: Id) -> bool {
        let is_fixed = |id| !self.graph.uses_any(id, &self.nest);
        match self.graph[index] {
            _ if self.uniformity.varies(self.graph, index) => false,
            Node::Binary(Binary::Add, a, b) => self.is_affine(a) && self.is_affine(b),
            Node::Binary(Binary::Subtract, a, b) if is_fixed(b) => self.is_affine(a),
            _ => is_fixed(index) || self.nest.contains(&index),
        }
    }
}

impl Tile<'_> {
    pub(super) fn product(&mut self, e: &mut Emitter, product: &Product) {
        let Product { inputs, outputs, weights, .. } = product;
        let nest: Vec<Id> = [outputs.counter, inputs.counter].into_iter().flatten().collect();
        let [from, mut to] = [inputs, outputs].map(|Vectors { elements, counter }| {
            let (start, [stride]) = self.start_and_steps(e, elements, &nest, [*counter]);
            [start, stride, if let Some(counter) = *counter { e.extent(counter) } else { e.int(1) }]
        });
        let (start, mut steps) =
            self.start_and_steps(e, weights, &nest, [outputs.counter, inputs.counter]);
        if let Some(second) = &product.second {
            let [output, weight] =
                second.each_ref().map(|elements| self.address_in_nest(e, elements, &nest, None));
            to = [to[0], words_between(e, to[0], output), e.int(2)];
            steps[0] = words_between(e, start, weight);
        }
        let mut words = [&from[..], &to, &[self.rows, start], &steps].concat();
        words.extend([product.has_strong_zeros, product.overwrites].map(|flag| e.int(flag.into())));
        words.push(self.turn(e, inputs));
        assert_eq!(words.len(), kernels::Product::WORDS);
        for (place, word) in words.into_iter().enumerate() {
            e.store(word, e.scratch, offset(Routine::PRODUCT + place));
        }
        let routine = match product.is_transposed {
            true => Routine::TileProductTransposed,
            false => Routine::TileProduct,
        };
        let arguments = e.plus(e.scratch, offset(Routine::PRODUCT).into());
        e.call(routine, &[arguments], None);
    }

    /// The address of the first element, and how many words further each counter's next one lies.
    fn start_and_steps<const N: usize>(
        &mut self,
        e: &mut Emitter,
        elements: &UnitStride,
        nest: &[Id],
        counters: [Option<Id>; N],
    ) -> (Value, [Value; N]) {
        let start = self.address_in_nest(e, elements, nest, None);
        let steps = counters.map(|counter| {
            let next = self.address_in_nest(e, elements, nest, counter);
            words_between(e, start, next)
        });
        (start, steps)
    }

    /// Where the counter `advanced` is 1, and the others of the nest are 0.
    fn address_in_nest(
        &mut self,
        e: &mut Emitter,
        elements: &UnitStride,
        nest: &[Id],
        advanced: Option<Id>,
    ) -> Value {
        let UnitStride { array, ref at, is_tiled } = *elements;
        let at = at.iter().skip(usize::from(is_tiled));
        let at: Vec<Value> = at.map(|&index| index_in_nest(e, index, nest, advanced)).collect();
        if is_tiled {
            return self.tiled_column(e, array, &at);
        }
        match at.is_empty() && self.uniformity.varies(e.unit.graph, array) {
            true => self.column(e, array),
            false => {
                let base = e.value(array);
                self.element(e, array, base, &at)
            }
        }
    }

    /// The address of the chain's turn, if the inputs are whole rows of a large matrix; or else 0.
    fn turn(&mut self, e: &mut Emitter, inputs: &Vectors) -> Value {
        let (UnitStride { array, ref at, is_tiled }, none) = (inputs.elements.clone(), e.int(0));
        let extent = inputs.counter.map(|counter| e.unit.graph.extent(counter));
        let is_whole_row = is_tiled
            && at[1..] == *inputs.counter.as_slice()
            && e.unit.graph.shape(array)[1..] == *extent.as_slice();
        if !is_whole_row {
            return none;
        }
        let shape = e.shape(array);
        let words = e.product(&shape);
        let is_large = e.compare(IntCC::SignedGreaterThan, words, CACHED_WORDS);
        let turn = e.plus(e.scratch, offset(Routine::TURN).into());
        e.b.ins().select(is_large, turn, none)
    }
}

fn words_between(e: &mut Emitter, from: Value, to: Value) -> Value {
    let (bytes, shift) = (e.b.ins().isub(to, from), e.int(WORD.ilog2().into()));
    e.b.ins().sshr(bytes, shift)
}

fn index_in_nest(e: &mut Emitter, index: Id, nest: &[Id], advanced: Option<Id>) -> Value {
    match e.unit.graph[index] {
        _ if !e.unit.graph.uses_any(index, nest) => e.value(index),
        Node::Binary(op, a, b) => {
            let [a, b] = [a, b].map(|operand| index_in_nest(e, operand, nest, advanced));
            e.binary(op, a, b)
        }
        _ => e.int((Some(index) == advanced).into()),
    }
}
