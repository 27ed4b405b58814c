//! Makes wide loops of the sums whose lengths vary, such as convolutions and sums over a group's run.
//! Rows cannot go through those in step, so each such loop has to be wide by itself.

use crate::ir::{Affine, Fill, Graph, Id, Map, Node, Part, Scope, Substitution, rewrite};

/// The most operations in a loop that is compiled twice, to be rid of its clamps.
const LARGEST_BODY: usize = 48;

/// Loop fission: gives such sums a loop of their own, so that the costly work on them goes in tiles.
pub fn separate_sums(graph: &mut Graph, roots: &mut [Id]) {
    let mut reads: Map<Id, Id> = Map::default();
    rewrite(graph, roots, |graph, _, mut node| {
        let Node::Collect(collect) = &mut node else { return graph.add(node) };
        for part in &mut collect.parts {
            let Some(&Scope::Loop(row)) = part.scopes.last() else { continue };
            let sums = separable_sums(graph, part.value, row);
            if sums.is_empty() {
                continue;
            }
            rewrite(graph, std::slice::from_mut(&mut part.value), |graph, old, node| {
                if !sums.contains(&old) {
                    return graph.add(node);
                }
                *reads.entry(old).or_insert_with(|| {
                    let table = graph.build(&[graph.extent(row)], |graph, at| {
                        Substitution::new([(row, at[0])]).apply(graph, old)
                    });
                    graph.load(table, &[row])
                })
            });
        }
        graph.add(node)
    });
}

/// The sums that alone keep a costly `value` from going in tiles along `row`.
fn separable_sums(graph: &Graph, value: Id, row: Id) -> Vec<Id> {
    let varies = |id| graph.uses(id, row) && graph.uses_parameters(id);
    let is_ragged = |id: Id| {
        let mut counters = graph[id].binds().into_iter();
        counters
            .any(|v| matches!(graph[v], Node::Counter { extent, .. } if graph.uses(extent, row)))
    };
    let outer = graph.reachable_where(&[value], |id| varies(id) && !is_ragged(id));
    if !outer.iter().any(|&id| graph[id].is_costly() && graph[id].binds().is_empty()) {
        return Vec::new();
    }
    let operands = outer.iter().flat_map(|&id| graph.operands(id)).copied();
    let sums: Vec<Id> = operands.filter(|&id| varies(id) && is_ragged(id)).collect();
    // A sum in one arm of a select is left there, where it may be skipped.
    let mut always = vec![value];
    for &id in outer.iter().rev() {
        match graph[id] {
            _ if !always.contains(&id) => {}
            Node::Select(condition, ..) => always.push(condition),
            Node::Collect(_) | Node::Recurrence(_) | Node::Ode(_) => {}
            _ => always.extend(graph.operands(id)),
        }
    }
    let is_plain = |&sum: &Id| {
        let inner = graph.reachable_where(graph.operands(sum), varies);
        graph.is_scalar(sum) && inner.into_iter().all(|id| graph[id].binds().is_empty())
    };
    if sums.iter().all(|sum| always.contains(sum) && is_plain(sum)) { sums } else { Vec::new() }
}

/// Has such a sum read each array forward along memory, with no clamp.
pub fn read_consecutively(graph: &mut Graph, roots: &mut [Id]) {
    let mut copies = Map::default();
    rewrite(graph, roots, |graph, _, mut node| {
        if let Node::Collect(collect) = &mut node
            && collect.fill != Fill::Set
        {
            let parts = std::mem::take(&mut collect.parts).into_iter().flat_map(|part| {
                let aligned = Sum::of(graph, &part).and_then(|sum| sum.align(graph, &mut copies));
                aligned.unwrap_or_else(|| vec![part])
            });
            collect.parts = parts.collect();
        }
        graph.add(node)
    });
}

/// A part whose innermost loop is the one that will be wide.
struct Sum<'p> {
    part: &'p Part,
    counter: Id,
    /// The nodes that vary in that loop.
    body: Vec<Id>,
    runs: Vec<Run>,
}

/// A load that moves by one along one axis, from `first` on.
struct Run {
    load: Id,
    axis: usize,
    first: Affine,
    is_reversed: bool,
    is_clamped: bool,
}

/// Copies of arrays, by the axis that is made the last and whether it is reversed.
type Copies = Map<(Id, usize, bool), Id>;

impl<'p> Sum<'p> {
    fn of(graph: &Graph, part: &'p Part) -> Option<Self> {
        let counter =
            part.scopes.last()?.counter().filter(|_| graph.uses_parameters(part.value))?;
        let is_state = |&v: &Id| matches!(graph[v], Node::Bound { .. }) && !graph.is_scalar(v);
        let is_ragged = !graph.free(graph.extent(counter)).is_empty();
        if !is_ragged && !graph.free(part.value).iter().any(is_state) {
            return None;
        }
        let roots = [&part.at[..], &[part.value]].concat();
        let body = graph.reachable_where(&roots, |id| graph.uses(id, counter));
        if body.len() > LARGEST_BODY || body.iter().any(|&id| !graph[id].binds().is_empty()) {
            return None;
        }
        // A loop of one length may go in step with other rows, unless its reads move as a scan does.
        let slides = |run: &Run| {
            let moves = |id: &&Id| !graph.free(**id).is_empty();
            let mut moving = run.first.terms.keys().filter(moves).peekable();
            moving.peek().is_some() && moving.all(|&id| matches!(graph[id], Node::Counter { .. }))
        };
        let runs = body.iter().filter_map(|&id| Run::of(graph, id, counter));
        let runs = runs.filter(|run| is_ragged || slides(run)).collect();
        Some(Sum { part, counter, body, runs })
    }

    /// The parts that take its place, if any read is the better for it.
    fn align(&self, graph: &mut Graph, copies: &mut Copies) -> Option<Vec<Part>> {
        // A scan's past goes on changing and cannot be copied, so the loop takes its direction.
        let is_past = |run: &&Run| matches!(graph[run.array(graph)], Node::Bound { .. });
        let flips = self.runs.iter().find(is_past).is_some_and(|run| run.is_reversed);
        let is_copied = |graph: &Graph, run: &Run| {
            let array = run.array(graph);
            let (rank, loops) = (graph.shape(array).len(), graph.free(run.load).len());
            let is_read_again = loops > graph.free(array).len() + rank;
            (run.is_reversed != flips || run.axis + 1 < rank)
                && !matches!(graph[array], Node::Bound { .. })
                && (is_read_again || graph.is_known_at_load(array))
        };
        if !flips && !self.runs.iter().any(|run| run.is_clamped || is_copied(graph, run)) {
            return None;
        }

        // Where a clamp would act, the loop as it was written takes all of the iterations.
        let (length, mut is_inside) = (graph.extent(self.counter), graph.boolean(true));
        for run in self.runs.iter().filter(|run| run.is_clamped) {
            let holds = run.is_inside(graph, length);
            is_inside = graph.and(is_inside, holds);
        }
        let taken = graph.masked(is_inside, length);
        let (counter, left) = (graph.counter(taken), graph.minus(length, taken));
        let (rest, last) = (graph.counter(left), graph.offset(length, -1));
        let index = if flips { graph.minus(last, counter) } else { counter };

        let mut new: Map<Id, Id> = Map::from_iter([(self.counter, index)]);
        for &id in self.body.iter().filter(|&&id| id != self.counter) {
            let mut node = graph[id].clone().map_operands(|x| new.get(&x).copied().unwrap_or(x));
            if let (Node::Load(array, at), Some(run)) =
                (&mut node, self.runs.iter().find(|run| run.load == id))
            {
                let sign = if run.is_reversed { -1 } else { 1 };
                let mut place = run.first.clone().plus(sign, &Affine::of(graph, index));
                let mut axis = run.axis;
                if is_copied(graph, run) {
                    let key = (*array, axis, run.is_reversed != flips);
                    if key.2 {
                        place = Affine::of(graph, graph.shape(*array)[axis]).plus(-1, &place);
                        place.constant = place.constant.wrapping_sub(1);
                    }
                    *array = *copies.entry(key).or_insert_with(|| copy(graph, key));
                    at[axis..].rotate_left(1);
                    axis = at.len() - 1;
                }
                at[axis] = with_counter_last(graph, place, counter);
            }
            new.insert(id, graph.add(node));
        }
        let (mut aligned, mut written) = (self.part.clone(), self.part.clone());
        aligned.operands_mut().for_each(|id| *id = new.get(id).copied().unwrap_or(*id));
        *aligned.scopes.last_mut()? = Scope::Loop(counter);
        Substitution::new([(self.counter, rest)]).apply_to_operands(graph, &mut written);
        Some(vec![aligned, written])
    }
}

impl Run {
    fn of(graph: &Graph, load: Id, counter: Id) -> Option<Run> {
        let Node::Load(array, ref at) = graph[load] else { return None };
        let mut moving = (0..at.len()).filter(|&axis| graph.uses(at[axis], counter));
        let (Some(axis), None) = (moving.next(), moving.next()) else { return None };
        let unclamped = graph.unclamped(at[axis], graph.shape(array)[axis]);
        let (stride, first) =
            Affine::of(graph, unclamped.unwrap_or(at[axis])).split(graph, counter)?;
        let (is_reversed, is_clamped) = (stride < 0, unclamped.is_some());
        (stride.unsigned_abs() == 1 && !graph.uses(array, counter)).then_some(Run {
            load,
            axis,
            first,
            is_reversed,
            is_clamped,
        })
    }

    fn array(&self, graph: &Graph) -> Id {
        graph.operands(self.load)[0]
    }

    /// Whether it stays on its axis for so many iterations.
    fn is_inside(&self, graph: &mut Graph, length: Id) -> Id {
        let (first, zero) = (self.first.build(graph), graph.int(0));
        let extent = graph.shape(self.array(graph))[self.axis];
        let room =
            if self.is_reversed { graph.offset(first, 1) } else { graph.minus(extent, first) };
        let (is_above, is_below) = (graph.at_most(zero, first), graph.less(first, extent));
        let (starts_inside, fits) = (graph.and(is_above, is_below), graph.at_most(length, room));
        graph.and(starts_inside, fits)
    }
}

/// So that all the rest is computed outside the counter's loop.
fn with_counter_last(graph: &mut Graph, mut index: Affine, counter: Id) -> Id {
    let stride = graph.int(index.terms.remove(&counter).unwrap_or(0));
    let (first, step) = (index.build(graph), graph.times(counter, stride));
    graph.plus(first, step)
}

/// It is written in the order of the source, and so is no view that a load would see through.
fn copy(graph: &mut Graph, (array, axis, is_reversed): (Id, usize, bool)) -> Id {
    let mut shape = graph.shape(array).to_vec();
    let from = graph.counters(&shape);
    let (value, mut at) = (graph.load(array, &from), from.clone());
    if is_reversed {
        let last = graph.offset(shape[axis], -1);
        at[axis] = graph.minus(last, from[axis]);
    }
    at[axis..].rotate_left(1);
    shape[axis..].rotate_left(1);
    let part = Part { scopes: Scope::loops(&from), at, value };
    graph.collect(graph.kind(array), &shape, Fill::Set, vec![part])
}
