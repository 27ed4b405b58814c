//! Runs a scan in place where each step changes only a few elements of an array state.
//!
//! As lowered, a track holds the whole state after every step. Here it becomes a buffer that holds
//! each value once, and a read of the state finds its element there. No element is overwritten, so
//! the derivative needs no copies either.

use super::unroll::LONGEST;
use crate::ir::{
    Affine, Binary, BindingTime, Fill, Graph, Id, Kind, Map, Node, Part, Recurrence, Scope,
    Substitution, Track, rewrite,
};

pub fn update_in_place(graph: &mut Graph, roots: &mut [Id]) {
    // By the old scan and track: the buffer, and the shape of the history that it stands for.
    let mut buffers: Map<(Id, usize), (Buffer, Vec<Id>)> = Map::default();
    let mut histories: Map<Id, Id> = Map::default();
    rewrite(graph, roots, |graph, old, node| {
        let buffer_of = |history| match graph[history] {
            Node::History(scan, track) => buffers.get(&(scan, track)),
            _ => None,
        };
        match node {
            Node::Recurrence(_) => {
                let mut scan = graph.add(node);
                while let Some((track, buffer)) = find(graph, scan) {
                    let shape = graph.shape(graph.recurrence(scan).tracks[track].past).to_vec();
                    scan = replace(graph, scan, track, &buffer);
                    buffers.insert((old, track), (buffer, shape));
                }
                scan
            }
            Node::History(..) if let Some((buffer, shape)) = buffer_of(old) => {
                let history = graph.add(node);
                histories.insert(old, history);
                graph.build(shape, |graph, at| buffer.read(graph, history, at))
            }
            Node::Load(_, ref at) if let Some((buffer, _)) = buffer_of(graph.operands(old)[0]) => {
                buffer.read(graph, histories[&graph.operands(old)[0]], at)
            }
            _ => graph.add(node),
        }
    });
}

/// A track as lowering makes it, with the axis of the state along which it may be updated.
struct State {
    past: Id,
    step: Id,
    /// An array of the state's shape.
    start: Id,
    /// The state's element at `counters` after a step.
    next: Id,
    counters: Vec<Id>,
    axis: usize,
}

/// What takes a track's place. It has the state's axes, of which one is longer.
struct Buffer {
    layout: Layout,
    axis: usize,
    start: Id,
    track: Track,
}

enum Layout {
    /// Step `t` replaces element `first + t`. Element `k` then lies at `k + shift`.
    Series { first: Id, shift: Id },
    /// Each step drops an element at one end, and adds one at the other. After `t` steps the state
    /// begins at `origin + direction × t`.
    Window { origin: Id, direction: Id },
    /// The data says which elements each step replaces. This table says where each then lies.
    Versions(Id),
}

fn find(graph: &mut Graph, id: Id) -> Option<(usize, Buffer)> {
    let Node::Recurrence(scan) = graph[id].clone() else { return None };
    for (number, track) in scan.tracks.iter().enumerate() {
        for axis in 0..graph.shape(track.past).len() - 1 {
            if let Some(state) = State::of(graph, &scan, track, axis)
                && let Some(buffer) = state.window(graph).or_else(|| state.updates(graph, id))
            {
                return Some((number, buffer));
            }
        }
    }
    None
}

impl State {
    fn of(graph: &mut Graph, scan: &Recurrence, track: &Track, axis: usize) -> Option<State> {
        let ([start], [step]) = (&track.start[..], &track.step[..]) else { return None };
        let copies =
            |part: &Part, row| part.at[0] == row && part.scopes == Scope::loops(&part.at[1..]);
        let is_as_lowered = scan.fill == Fill::Set
            && copies(start, graph.int(0))
            && copies(step, graph.offset(scan.counter, 1));
        let is_short =
            graph.as_int(graph.shape(track.past)[axis + 1]).is_some_and(|n| n <= LONGEST);
        (is_as_lowered && !is_short && graph.uses_parameters(track.past)).then(|| State {
            past: track.past,
            step: scan.counter,
            start: graph.map(&start.at[1..], start.value),
            next: step.value,
            counters: step.at[1..].to_vec(),
            axis,
        })
    }

    fn length(&self, graph: &Graph) -> Id {
        graph.shape(self.past)[self.axis + 1]
    }

    fn buffer(&self, graph: &mut Graph, layout: Layout, filling: Filling) -> Buffer {
        let Filling { length, origin, kept, writes } = filling;
        let mut shape = graph.shape(self.start).to_vec();
        shape[self.axis] = kept;
        let from = graph.counters(&shape);
        let mut at = from.clone();
        at[self.axis] = graph.plus(origin, from[self.axis]);
        let start = Part { scopes: Scope::loops(&from), at, value: graph.load(self.start, &from) };
        let step = writes.into_iter().map(|(place, mut part)| {
            let mut others = self.counters.clone();
            others.remove(self.axis);
            part.scopes.extend(Scope::loops(&others));
            part.at = others;
            part.at.insert(self.axis, place);
            part
        });
        let step = step.collect();
        shape[self.axis] = length;
        let past = graph.bound(graph.kind(self.past), shape, BindingTime::Parameter);
        let track = Track { past, start: vec![start], step };
        Buffer { layout, axis: self.axis, start: self.start, track }
    }

    /// For `concat(state[2:L], new)` and `concat(new, state[1:L - 1])`.
    fn window(&self, graph: &mut Graph) -> Option<Buffer> {
        let Node::Load(joined, ref at) = graph[self.next] else { return None };
        let Node::Collect(joined) = graph[joined].clone() else { return None };
        let ([first, second], [_]) = (&joined.parts[..], &at[..]) else { return None };
        let appends = second.scopes.is_empty();
        let (copy, new) = if appends { (first, second) } else { (second, first) };
        let ([Scope::Loop(j)], []) = (&copy.scopes[..], &new.scopes[..]) else { return None };
        let Node::Load(array, ref from) = graph[copy.value] else { return None };
        let (length, copied) = (self.length(graph), graph.extent(*j));
        let gap = |a, b| Affine::difference(graph, a, b).as_constant();
        let is_window = (joined.fill, array, at) == (Fill::Set, self.past, &self.counters)
            && !copy.operands().chain(new.operands()).any(|id| graph.uses_any(id, &self.counters))
            && from[0] == self.step
            && gap(graph.unfloored(length), graph.unfloored(copied)) == Some(1)
            && gap(copy.at[0], *j) == Some(i64::from(!appends))
            && gap(graph.unclamped(from[1], length).unwrap_or(from[1]), *j)
                == Some(i64::from(appends))
            && if appends { new.at[0] == copied } else { graph.as_int(new.at[0]) == Some(0) };
        if !is_window {
            return None;
        }
        let (steps, zero) = (graph.extent(self.step), graph.int(0));
        let (origin, direction, place) = if appends {
            (zero, graph.int(1), graph.plus(length, self.step))
        } else {
            let left = graph.minus(steps, self.step);
            (steps, graph.int(-1), graph.offset(left, -1))
        };
        let writes = vec![(place, Part::scalar(Vec::new(), new.value))];
        let filling = Filling { length: room(graph, length, steps), origin, kept: length, writes };
        Some(self.buffer(graph, Layout::Window { origin, direction }, filling))
    }

    /// For a step that keeps every element but those that its conditions pick, as `k == i` does.
    fn updates(&self, graph: &mut Graph, scan: Id) -> Option<Buffer> {
        let k = self.counters[self.axis];
        let is_step = |id| {
            graph.uses(id, k)
                && matches!(graph[id], Node::Unary(..) | Node::Binary(..) | Node::Select(..))
        };
        let steps = graph.reachable_where(&[self.next], is_step);
        let variables = [graph.free(scan), &[self.step]].concat();
        let picked = |&condition: &Id| {
            let Node::Binary(Binary::Equal, a, b) = graph[condition] else { return None };
            (graph.kind(a) == Kind::Int).then_some(())?;
            let (sign, rest) = Affine::difference(graph, a, b).split(graph, k)?;
            let is_data = |&id: &Id| !graph.uses_parameters(id) && graph.uses_only(id, &variables);
            (sign.unsigned_abs() == 1 && rest.terms.keys().all(is_data))
                .then(|| (condition, Affine::default().plus(-sign, &rest)))
        };
        let picks: Vec<(Id, Affine)> = steps.iter().filter_map(picked).collect();
        let mut settled = |picked: Option<Id>| {
            let truths = picks.iter().map(|&(id, _)| (id, graph.boolean(Some(id) == picked)));
            let mut new: Map<Id, Id> = truths.collect();
            for &id in &steps {
                let node = graph[id].clone().map_operands(|x| new.get(&x).copied().unwrap_or(x));
                new.entry(id).or_insert_with(|| graph.add(node));
            }
            new.get(&self.next).copied()
        };
        let (otherwise, if_first) = (settled(None)?, settled(Some(picks.first()?.0))?);
        if otherwise != graph.load(self.past, &[&[self.step], &self.counters[..]].concat()) {
            return None;
        }
        if let [(_, index)] = &picks[..]
            && let Some((1, first)) = index.clone().split(graph, self.step)
        {
            let first = first.build(graph);
            return Some(self.series(graph, first, if_first));
        }
        let indices: Vec<Id> = picks.iter().map(|(_, index)| index.build(graph)).collect();
        self.reads_few(graph, scan).then(|| self.versions(graph, &indices))
    }

    /// A part with the value that `next` has at an index, or any value if that is out of range.
    fn element(&self, graph: &mut Graph, next: Id, index: Id) -> Part {
        let (k, length) = (self.counters[self.axis], self.length(graph));
        if !graph.uses(next, k) {
            return Part::scalar(Vec::new(), next);
        }
        let (index, has_any) = (graph.clamp(index, length), graph.is_nonzero(length));
        Part::scalar(vec![Scope::When(has_any)], Substitution::new([(k, index)]).apply(graph, next))
    }

    fn series(&self, graph: &mut Graph, first: Id, next: Id) -> Buffer {
        let (length, steps, origin) = (self.length(graph), graph.extent(self.step), graph.int(0));
        let [kept, shift] = [(first, length), (graph.negate(first), steps)].map(|(count, most)| {
            let count = graph.min(count, most);
            graph.max(count, origin)
        });
        let (index, place) = (graph.plus(first, self.step), graph.plus(kept, self.step));
        let writes = vec![(place, self.element(graph, next, index))];
        let filling = Filling { length: room(graph, length, steps), origin, kept, writes };
        self.buffer(graph, Layout::Series { first, shift }, filling)
    }

    /// Whether no step loops along the axis, but to copy it. Such a loop would become a gather.
    fn reads_few(&self, graph: &Graph, scan: Id) -> bool {
        let variables = [graph.free(scan), &[self.step, self.counters[self.axis]]].concat();
        let inside = graph.reachable_where(graph.operands(scan), |id| graph.uses(id, self.past));
        inside.into_iter().all(|id| match &graph[id] {
            Node::Load(array, at) if *array == self.past => {
                graph.uses_only(at[self.axis + 1], &variables)
            }
            _ => true,
        })
    }

    fn versions(&self, graph: &mut Graph, indices: &[Id]) -> Buffer {
        let (length, steps, origin) = (self.length(graph), graph.extent(self.step), graph.int(0));
        let count = graph.int(indices.len() as i64);
        let place = |graph: &mut Graph, step, update| {
            let before = graph.times(step, count);
            let first = graph.plus(length, before);
            graph.offset(first, update)
        };
        let shape = vec![graph.offset(steps, 1), length];
        let past = graph.bound(Kind::Int, shape, BindingTime::Data);
        let [counter, j, k] = [steps, length, length].map(|extent| graph.counter(extent));
        let (mut value, mut writes) = (graph.load(past, &[counter, k]), Vec::new());
        let mut renaming = Substitution::new([(self.step, counter)]);
        for (update, &index) in (0..).zip(indices) {
            writes.push((place(graph, self.step, update), self.element(graph, self.next, index)));
            let (index, place) = (renaming.apply(graph, index), place(graph, counter, update));
            let is_picked = graph.equal(k, index);
            value = graph.select(is_picked, place, value);
        }
        let start = Part { scopes: Scope::loops(&[j]), at: vec![origin, j], value: j };
        let step =
            Part { scopes: Scope::loops(&[k]), at: vec![graph.offset(counter, 1), k], value };
        let tracks = vec![Track { past, start: vec![start], step: vec![step] }];
        let table = Recurrence { counter, backward: false, fill: Fill::Set, tracks };
        let table = graph.add(Node::Recurrence(table));
        let (layout, added) =
            (Layout::Versions(graph.histories(table)[0]), graph.times(steps, count));
        let filling = Filling { length: room(graph, length, added), origin, kept: length, writes };
        self.buffer(graph, layout, filling)
    }
}

/// What goes into a buffer of some `length`.
struct Filling {
    length: Id,
    /// Where the start's first `kept` elements lie.
    origin: Id,
    kept: Id,
    /// Each step's values, with their places along the axis.
    writes: Vec<(Id, Part)>,
}

/// One more than is written, since a state with no elements may still be read at 0.
fn room(graph: &mut Graph, length: Id, added: Id) -> Id {
    let written = graph.plus(length, added);
    graph.offset(written, 1)
}

impl Buffer {
    /// The element of the old track at `at`, from the buffer `array`.
    fn read(&self, graph: &mut Graph, array: Id, at: &[Id]) -> Id {
        let (row, index, mut place) = (at[0], at[self.axis + 1], at[1..].to_vec());
        let length = graph.shape(self.start)[self.axis];
        place[self.axis] = match self.layout {
            Layout::Series { shift, .. } => graph.plus(shift, index),
            Layout::Window { origin, direction } => {
                let moved = graph.times(row, direction);
                let first = graph.plus(origin, moved);
                graph.plus(first, index)
            }
            Layout::Versions(table) => {
                let (version, has_any) =
                    (graph.load(table, &[row, index]), graph.is_nonzero(length));
                graph.masked(has_any, version)
            }
        };
        let element = graph.load(array, &place);
        let Layout::Series { first, .. } = self.layout else { return element };
        let end = graph.plus(first, row);
        if is_below(graph, index, end, length) {
            return element;
        }
        // As reals they are compared in a wide loop. An index is small, so the answer is the same.
        let [index, end] = [index, end].map(|id| graph.as_kind(Kind::Real, id));
        let (is_updated, start) = (graph.less(index, end), graph.load(self.start, &at[1..]));
        graph.select(is_updated, element, start)
    }
}

/// Whether an index on an axis of some length is sure to be less than `end`.
fn is_below(graph: &Graph, index: Id, end: Id, length: Id) -> bool {
    let is_counter = |id| matches!(graph[id], Node::Counter { .. });
    let index = graph.unclamped(index, length).filter(|&id| is_counter(id)).unwrap_or(index);
    let mut excess = Affine::difference(graph, index, end);
    // Each counter, innermost first, takes the value that makes the excess largest.
    while let Some((&counter, &coefficient)) = excess.terms.iter().rfind(|(id, _)| is_counter(**id))
    {
        excess.terms.remove(&counter);
        if coefficient > 0 {
            let length = Affine::of(graph, graph.unfloored(graph.extent(counter)));
            excess = excess.plus(coefficient, &length);
            excess.constant = excess.constant.wrapping_sub(coefficient);
        }
    }
    excess.as_constant().is_some_and(|excess| excess < 0)
}

/// The scan with a buffer in place of a track.
fn replace(graph: &mut Graph, id: Id, track: usize, buffer: &Buffer) -> Id {
    let mut scan = graph.recurrence(id).clone();
    let past = std::mem::replace(&mut scan.tracks[track], buffer.track.clone()).past;
    let steps = scan.tracks.iter_mut().flat_map(|track| &mut track.step);
    let places: Vec<&mut Id> = steps.flat_map(Part::operands_mut).collect();
    let operands: Vec<Id> = places.iter().map(|place| **place).collect();
    let mut new: Map<Id, Id> = Map::default();
    for old in graph.reachable_where(&operands, |id| id != past && graph.uses(id, past)) {
        let outer = graph.set_origin(graph.origin(old));
        let id = match graph[old].clone().map_operands(|id| new.get(&id).copied().unwrap_or(id)) {
            Node::Load(array, at) if array == past => buffer.read(graph, buffer.track.past, &at),
            node => graph.add(node),
        };
        graph.set_origin(outer);
        new.insert(old, id);
    }
    places.into_iter().for_each(|place| *place = new.get(place).copied().unwrap_or(*place));
    graph.add(Node::Recurrence(scan))
}
