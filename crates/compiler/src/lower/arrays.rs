//! Indexing, joining, reducing and multiplying arrays.

use forge_front::model::{DimensionId, ExprId, LoopId, Op, Reduction, Scalar, Size, Subscript};
use forge_runtime::execute::Combine;
use forge_runtime::kernels::Matrix;

use super::division::{floor_divide, remainder};
use super::{Lowering, kind};
use crate::ir::{Fill, Graph, Id, Input, Kind, Node, Part, Scope};

/// Matrices with no side longer than this are multiplied by straight-line code.
const SMALL_MATRIX: i64 = 8;

impl Lowering<'_> {
    /// Picks from `array`, which has the shape of `base`.
    pub(super) fn index(
        &mut self,
        id: ExprId,
        base: ExprId,
        array: Id,
        subscripts: &[Subscript],
    ) -> Id {
        let (model, extents) = (self.model, self.shape_of(base));
        let gathered_rank = subscripts.iter().fold(0, |rank, subscript| match subscript {
            Subscript::At { index, .. } => rank.max(model[*index].shape.len()),
            Subscript::Slice { .. } => rank,
        });
        // A history starts with one more row, so even that of no steps can be read where it lies.
        let history = match model[base].op {
            Op::Scan(scan, state) if !subscripts.is_empty() && self.expr(base) == array => {
                Some(self.histories(scan)[state].1)
            }
            _ => None,
        };
        self.build(id, |this, mut axes| {
            let mut gathered: &[Id] = &[];
            let (mut at, mut clamped) = (Vec::new(), Vec::new());
            for (subscript, &extent) in subscripts.iter().zip(&extents) {
                let (position, proved) = match subscript {
                    &Subscript::At { index, proved } => {
                        if gathered.is_empty() && !model[index].shape.is_empty() {
                            (gathered, axes) = axes.split_at(gathered_rank);
                        }
                        (this.element(index, gathered), proved)
                    }
                    Subscript::Slice { first, proved, .. } => {
                        let first = this.size(first);
                        let position = this.graph.plus(first, axes[0]);
                        axes = &axes[1..];
                        (position, *proved)
                    }
                };
                let from_zero = this.graph.offset(position, -1);
                at.push(if proved { from_zero } else { this.graph.clamp(from_zero, extent) });
                clamped.extend((!proved).then_some(extent));
            }
            at.extend(axes);
            if history.is_some() {
                at[0] = this.graph.offset(at[0], 1);
                let (Subscript::At { proved, .. } | Subscript::Slice { proved, .. }) =
                    subscripts[0];
                if !proved {
                    at[0] = this.graph.min(at[0], extents[0]);
                }
            }
            let element = this.graph.load(history.unwrap_or(array), &at);
            if this.graph.kind(element) != Kind::Int {
                return element;
            }
            // An empty array yields junk, which must not go on to be used as an index.
            let (count, one) = (this.graph.elements(&clamped), this.graph.int(1));
            let is_empty = this.graph.is_zero(count);
            this.graph.select(is_empty, one, element)
        })
    }

    pub(super) fn labels(&mut self, id: ExprId, dimension: DimensionId, positions: ExprId) -> Id {
        let kind = kind(self.model[id].element);
        let extent = self.extent(&Size::atom(self.model[dimension].value));
        let table = self.input(Input::Labels(dimension.0, kind), kind, vec![extent]);
        self.elementwise(id, &[positions], |this, position| {
            let graph = &mut this.graph;
            let from_zero = graph.offset(position[0], -1);
            let at = graph.clamp(from_zero, extent);
            let (is_inside, label) = (graph.equal(at, from_zero), graph.load(table, &[at]));
            let itself = graph.as_kind(kind, position[0]);
            graph.select(is_inside, label, itself)
        })
    }

    /// A part that copies `item` to the indices that `place` makes of the item's own.
    pub(super) fn copy(
        &mut self,
        item: ExprId,
        kind: Kind,
        place: impl FnOnce(&mut Graph, &[Id]) -> Vec<Id>,
    ) -> Part {
        let (array, shape) = (self.expr(item), self.shape_of(item));
        let graph = &mut self.graph;
        let counters = graph.counters(&shape);
        let element = graph.load(array, &counters);
        let value = graph.as_kind(kind, element);
        Part { scopes: Scope::loops(&counters), at: place(graph, &counters), value }
    }

    pub(super) fn stack(&mut self, id: ExprId, items: &[ExprId]) -> Id {
        let (kind, shape) = (kind(self.model[id].element), self.shape_of(id));
        let parts = (0..).zip(items).map(|(row, &item)| {
            self.copy(item, kind, |graph, at| [&[graph.int(row)], at].concat())
        });
        let parts = parts.collect();
        self.graph.collect(kind, &shape, Fill::Set, parts)
    }

    pub(super) fn concat(&mut self, id: ExprId, items: &[ExprId]) -> Id {
        let (kind, mut shape) = (kind(self.model[id].element), self.shape_of(id));
        let mut rows = self.graph.int(0);
        let mut parts = Vec::new();
        for &item in items {
            parts.push(
                self.copy(item, kind, |graph, at| [&[graph.plus(rows, at[0])], &at[1..]].concat()),
            );
            let length = self.extent(&self.model[item].shape[0]);
            rows = self.graph.plus(rows, length);
        }
        // A piece of negative size makes the stated length too short to hold the others.
        shape[0] = rows;
        let joined = self.graph.collect(kind, &shape, Fill::Set, parts);
        self.build(id, |this, at| this.graph.load(joined, at))
    }

    pub(super) fn comprehension(&mut self, over: LoopId, body: ExprId) -> Id {
        let (counter, row, shape) = (self.counter(over), self.expr(body), self.shape_of(body));
        let inner = self.graph.counters(&shape);
        let value = self.graph.load(row, &inner);
        self.graph.map(&[&[counter], &inner[..]].concat(), value)
    }

    pub(super) fn reduce(
        &mut self,
        reduction: Reduction,
        array: ExprId,
        axis: Option<usize>,
    ) -> Id {
        let (shape, array) = (self.shape_of(array), self.expr(array));
        let graph = &mut self.graph;
        let all = graph.counters(&shape);
        let (reduced, kept): (Vec<Id>, Vec<Id>) =
            all.iter().partition(|&&counter| axis.is_none_or(|axis| all[axis] == counter));
        let element = graph.load(array, &all);
        if reduction == Reduction::Sum && !kept.is_empty() && all.last() == kept.last() {
            return sum_into(graph, &all, &kept, element);
        }
        let value = reduce(graph, reduction, &reduced, element);
        graph.map(&kept, value)
    }

    pub(super) fn product(&mut self, a: ExprId, b: ExprId) -> Id {
        let rounded = self.product_of_one_kind(a, b);
        let ints = [a, b].map(|side| match &self.model[side].op {
            Op::Apply(Scalar::ToReal, ints) => Some(ints[0]),
            _ => None,
        });
        let [Some(a), Some(b)] = ints else { return rounded };
        // A product of ints is exact unless it has wrapped, which puts it far from the rounded one.
        let (exact, graph) = (self.product_of_one_kind(a, b), &mut self.graph);
        graph.build_like(rounded, |graph, at| {
            let [rounded, exact] = [rounded, exact].map(|array| graph.load(array, at));
            let exact = graph.as_kind(Kind::Real, exact);
            let (gap, far) = (graph.minus(exact, rounded), graph.real((1_u64 << 62) as f64));
            let distance = graph.abs(gap);
            let is_near = graph.less(distance, far);
            graph.select(is_near, exact, rounded)
        })
    }

    fn product_of_one_kind(&mut self, a: ExprId, b: ExprId) -> Id {
        let (left, right) = (self.shape_of(a), self.shape_of(b));
        let (a, b) = (self.expr(a), self.expr(b));
        let graph = &mut self.graph;
        if let ([n, k], [_, m], Kind::Real) = (&left[..], &right[..], graph.kind(a)) {
            let is_small =
                [n, k, m].iter().all(|&&n| graph.as_int(n).is_some_and(|n| n <= SMALL_MATRIX));
            let is_row_work = self.row_axes.contains(n) && !self.row_axes.contains(k);
            if !is_small && !is_row_work && graph.free(a).is_empty() && graph.free(b).is_empty() {
                return graph.add(Node::Matrix(Matrix::Multiply, vec![a, b]));
            }
        }
        let (rows, columns) =
            (graph.counters(&left[..left.len() - 1]), graph.counters(&right[1..]));
        let inner = [graph.counter(right[0])];
        let x = graph.load(a, &[&rows[..], &inner].concat());
        let y = graph.load(b, &[&inner, &columns[..]].concat());
        let term = graph.times(x, y);
        if rows.is_empty() && !columns.is_empty() {
            return sum_into(graph, &[inner[0], columns[0]], &columns, term);
        }
        let dot = graph.sum(Scope::loops(&inner), term);
        graph.map(&[rows, columns].concat(), dot)
    }

    /// The positions, from 0, that sort a vector.
    pub(super) fn order(&mut self, vector: ExprId) -> Id {
        let (vector, graph) = (self.expr(vector), &mut self.graph);
        if graph.kind(vector) == Kind::Real {
            return graph.add(Node::Matrix(Matrix::Order, vec![vector]));
        }
        // A real holds only half of an int exactly. The sort is stable, so it takes each in turn.
        let (shape, half) = (graph.shape(vector).to_vec(), graph.int(1 << 32));
        let unsorted = graph.build(&shape, |_, at| at[0]);
        [remainder, floor_divide].into_iter().fold(unsorted, |so_far, part| {
            let keys = graph.build(&shape, |graph, at| {
                let position = graph.load(so_far, at);
                let element = graph.load(vector, &[position]);
                let key = part(graph, element, half);
                graph.as_kind(Kind::Real, key)
            });
            let order = graph.add(Node::Matrix(Matrix::Order, vec![keys]));
            graph.build(&shape, |graph, at| {
                let position = graph.load(order, at);
                graph.load(so_far, &[position])
            })
        })
    }

    pub(super) fn segment_sum(&mut self, id: ExprId, values: ExprId, groups: ExprId) -> Id {
        let (kind, shape, groups) =
            (kind(self.model[id].element), self.shape_of(id), self.expr(groups));
        let part = self.copy(values, kind, |graph, at| {
            let group = graph.load(groups, &at[..1]);
            [&[graph.offset(group, -1)], &at[1..]].concat()
        });
        self.graph.collect(kind, &shape, Fill::SUM, vec![part])
    }
}

/// Sums over the counters of `all` that are not `kept`, in the order in which the elements lie.
fn sum_into(graph: &mut Graph, all: &[Id], kept: &[Id], value: Id) -> Id {
    let shape: Vec<Id> = kept.iter().map(|&counter| graph.extent(counter)).collect();
    let part = Part { scopes: Scope::loops(all), at: kept.to_vec(), value };
    graph.collect(graph.kind(value), &shape, Fill::SUM, vec![part])
}

fn reduce(graph: &mut Graph, reduction: Reduction, over: &[Id], element: Id) -> Id {
    let (kind, scopes) = (graph.kind(element), Scope::loops(over));
    let combine = match reduction {
        Reduction::Sum => Combine::Sum,
        Reduction::Product => Combine::Product,
        Reduction::Max | Reduction::Peak => Combine::Max,
        Reduction::Min => Combine::Min,
    };
    let part = Part::scalar(scopes.clone(), element);
    let result = graph.collect(kind, &[], Fill::Combine(combine), vec![part]);
    match reduction {
        Reduction::Sum | Reduction::Product => result,
        Reduction::Peak => graph.stop_gradient(result),
        _ if kind == Kind::Int => result,
        Reduction::Max | Reduction::Min => {
            // Adds a sum that is 0, or NaN if any element is, and whose derivative is shared evenly
            // among the elements that tie for the extreme.
            let extreme = graph.stop_gradient(result);
            let [zero, one, nan] = [0.0, 1.0, f64::NAN].map(|value| graph.real(value));
            let (wins, is_number) = (graph.equal(element, extreme), graph.equal(element, element));
            let winner = graph.masked(wins, one);
            let winners = graph.sum(scopes.clone(), winner);
            let share = graph.over(one, winners);
            let partials = vec![(element, graph.masked(wins, share))];
            let value = graph.select(is_number, zero, nan);
            let marker = graph.add(Node::CustomDerivative { value, partials });
            let markers = graph.sum(scopes, marker);
            graph.plus(extreme, markers)
        }
    }
}
