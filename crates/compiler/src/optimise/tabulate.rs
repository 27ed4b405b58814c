//! Loop-invariant code motion, into precomputed arrays. A value that uses no counter of a loop is
//! outside it already. These passes handle the rest: a value that uses an inner counter but not an
//! outer one, such as `log(sigma[k])` within a loop over rows, and a value that differs by row but
//! depends on data alone.

use crate::ir::{Binary, Graph, Id, Kind, Map, Node, Part, Scope, Substitution, Unary};

pub fn invariants(graph: &mut Graph, roots: &mut [Id]) {
    tabulate(graph, roots, false);
}

pub fn invariants_and_data(graph: &mut Graph, roots: &mut [Id]) {
    tabulate(graph, roots, true);
}

fn tabulate(graph: &mut Graph, roots: &mut [Id], moves_to_load: bool) {
    let (done, tables, states, counters, renamings) = Default::default();
    let mut pass = Tabulation { graph, done, tables, states, counters, renamings };
    for root in roots {
        *root = pass.visit(*root, &[], moves_to_load);
    }
}

struct Tabulation<'g> {
    graph: &'g mut Graph,
    done: Map<(Id, Vec<Id>, bool), Id>,
    tables: Map<(Id, Vec<Id>), Id>,
    /// All that a recurrence carries, or an ODE binds, changes at once. One of them stands for all.
    states: Map<Id, Vec<Id>>,
    /// Those of the tables of data, by place and extent. With the same counters, equal tables are one
    /// array, and others share what they have in common.
    counters: Map<(usize, Id), Id>,
    /// From some axes to those counters.
    renamings: Map<Vec<Id>, Substitution>,
}

impl Tabulation<'_> {
    /// `around` is the variables bound around this use of `id`, outermost first.
    fn visit(&mut self, id: Id, around: &[Id], moves_to_load: bool) -> Id {
        if matches!(self.graph[id], Node::Counter { .. } | Node::Bound { .. } | Node::Literal(..)) {
            return id;
        }
        let id = if moves_to_load { self.with_shared_counters(id) } else { id };
        let depth = around.iter().rposition(|&variable| self.uses(id, variable));
        let around = &around[..depth.map_or(0, |last| last + 1)];
        let moves_to_load = moves_to_load && !self.graph.is_known_at_load(id);
        let key = (id, around.to_vec(), moves_to_load);
        if let Some(&done) = self.done.get(&key) {
            return done;
        }
        let new = match self.axes(id, around, moves_to_load) {
            Some(axes) => {
                let table = self.table(id, &axes);
                let table = self.visit(table, around, moves_to_load);
                self.graph
                    .build_like(id, |graph, inner| graph.load(table, &[&axes, inner].concat()))
            }
            None => match moves_to_load.then(|| self.read_as_real(id)).flatten() {
                Some(load) => self.visit(load, around, moves_to_load),
                None => self.visit_operands(id, around, moves_to_load),
            },
        };
        self.done.insert(key, new);
        new
    }

    /// Each use of a whole array of data may have made its own. This makes them one.
    fn with_shared_counters(&mut self, id: Id) -> Id {
        match self.graph.as_map(id) {
            Some(part) if self.graph.is_known_at_load(id) && self.graph.free(id).is_empty() => {
                let (entry, axes) = (part.value, part.at.clone());
                self.table_of_data(entry, &axes)
            }
            _ => id,
        }
    }

    /// In place of converting an element that is gathered from data, converts the array.
    fn read_as_real(&mut self, id: Id) -> Option<Id> {
        let Node::Unary(Unary::ToReal, element) = self.graph[id] else { return None };
        let Node::Load(array, at) = self.graph[element].clone() else { return None };
        if !self.graph.is_known_at_load(array) || self.graph.free(id).is_empty() {
            return None;
        }
        let counters = self.shared_counters(self.graph.shape(array).to_vec());
        let element = self.graph.load(array, &counters);
        let real = self.graph.unary(Unary::ToReal, element);
        let reals = self.graph.map(&counters, real);
        Some(self.graph.load(reals, &at)).filter(|&load| load != id)
    }

    fn shared_counters(&mut self, shape: Vec<Id>) -> Vec<Id> {
        let counter = |key: (usize, Id)| {
            *self.counters.entry(key).or_insert_with(|| self.graph.counter(key.1))
        };
        shape.into_iter().enumerate().map(counter).collect()
    }

    fn uses(&self, id: Id, variable: Id) -> bool {
        let states = self.states.get(&variable);
        states.map_or_else(|| self.graph.uses(id, variable), |all| self.graph.uses_any(id, all))
    }

    fn as_one(&mut self, variables: Vec<Id>) -> Option<Id> {
        let first = *variables.first()?;
        self.states.insert(first, variables);
        Some(first)
    }

    fn visit_operands(&mut self, id: Id, around: &[Id], moves_to_load: bool) -> Id {
        let mut node = self.graph[id].clone();
        match &mut node {
            Node::Input { .. } | Node::Coordinates { .. } => return id,
            Node::Collect(collect) => self.visit_parts(&mut collect.parts, around, moves_to_load),
            Node::Recurrence(recurrence) => {
                // With the counter innermost, whatever does not use the state is tabulated and so
                // vectorised. Within an outer loop, that loop is the one to vectorise.
                let state = self.as_one(recurrence.tracks.iter().map(|track| track.past).collect());
                // A past changes with each step, even where its index does not.
                self.states.entry(recurrence.counter).or_default().extend(recurrence.variables());
                let mut step = [around, state.as_slice(), &[recurrence.counter]].concat();
                if !around.is_empty() {
                    step[around.len()..].rotate_right(1);
                }
                for track in &mut recurrence.tracks {
                    self.visit_parts(&mut track.start, around, moves_to_load);
                    self.visit_parts(&mut track.step, &step, moves_to_load);
                }
            }
            _ => {
                let around = [around, self.as_one(node.binds()).as_slice()].concat();
                node = node.map_operands(|operand| self.visit(operand, &around, moves_to_load));
            }
        }
        self.graph.add_for(id, node)
    }

    fn visit_parts(&mut self, parts: &mut [Part], around: &[Id], moves_to_load: bool) {
        for part in parts {
            let mut around = around.to_vec();
            for scope in &mut part.scopes {
                match scope {
                    Scope::Loop(counter) => around.push(*counter),
                    Scope::When(condition) => {
                        *condition = self.visit(*condition, &around, moves_to_load)
                    }
                }
            }
            for operand in part.at.iter_mut().chain([&mut part.value]) {
                *operand = self.visit(*operand, &around, moves_to_load);
            }
        }
    }

    /// The counters over which to tabulate a node, if that pays.
    fn axes(&self, id: Id, around: &[Id], moves_to_load: bool) -> Option<Vec<Id>> {
        let graph = &*self.graph;
        if around.is_empty() || matches!(graph[id], Node::Recurrence(_)) || is_plain(graph, id) {
            return None;
        }
        let used_from = |first: usize| -> Option<Vec<Id>> {
            let axes: Vec<Id> =
                around[first..].iter().copied().filter(|&v| self.uses(id, v)).collect();
            let is_axis = |&v: &Id| match graph[v] {
                Node::Counter { extent, .. } => !graph.uses_any(extent, &axes),
                _ => false,
            };
            let is_fixed = |&extent: &Id| !graph.uses_any(extent, &axes);
            (axes.iter().all(is_axis) && graph.shape(id).iter().all(is_fixed)).then_some(axes)
        };
        let at_load = (moves_to_load && !graph.uses_parameters(id)).then(|| used_from(0)).flatten();
        at_load
            .filter(|axes| is_worth_its_memory(graph, id, axes))
            .or_else(|| used_from(around.iter().position(|&variable| !self.uses(id, variable))?))
    }

    fn table_of_data(&mut self, entry: Id, axes: &[Id]) -> Id {
        let counters = self.shared_counters(axes.iter().map(|&v| self.graph.extent(v)).collect());
        let renaming = self.renamings.entry(axes.to_vec()).or_insert_with(|| {
            Substitution::new(axes.iter().copied().zip(counters.iter().copied()))
        });
        let entry = renaming.apply(self.graph, entry);
        self.graph.map(&counters, entry)
    }

    fn table(&mut self, id: Id, axes: &[Id]) -> Id {
        let graph = &*self.graph;
        if graph.is_scalar(id) && !graph.uses_parameters(id) && graph.uses_only(id, axes) {
            return self.table_of_data(id, axes);
        }
        let graph = &mut *self.graph;
        *self.tables.entry((id, axes.to_vec())).or_insert_with(|| {
            let extents = axes.iter().map(|&counter| graph.extent(counter));
            let shape: Vec<Id> = extents.chain(graph.shape(id).iter().copied()).collect();
            graph.build(&shape, |graph, at| {
                let (outer, inner) = at.split_at(axes.len());
                let entry = Substitution::new(axes.iter().copied().zip(outer.iter().copied()))
                    .apply(graph, id);
                graph.load(entry, inner)
            })
        })
    }
}

/// Whether a node costs no more than reading it from a table would.
fn is_plain(graph: &Graph, id: Id) -> bool {
    match &graph[id] {
        Node::Load(array, at) => {
            graph.free(*array).is_empty() && at.iter().all(|&i| is_affine(graph, i))
        }
        // The scheduler must see that two branches are opposites, to share their work.
        Node::Unary(Unary::Not, _) => true,
        &Node::Binary(Binary::Add, a, b) if graph.as_int(b).is_some() => is_plain(graph, a),
        Node::Collect(_) => graph.as_map(id).is_some_and(|part| is_plain(graph, part.value)),
        _ => is_affine(graph, id),
    }
}

fn is_affine(graph: &Graph, index: Id) -> bool {
    let is_leaf = |id| matches!(graph[id], Node::Counter { .. }) || graph.free(id).is_empty();
    let is_step = |id| {
        matches!(graph[id], Node::Binary(Binary::Add | Binary::Subtract | Binary::Multiply, ..))
            && graph.kind(id) == Kind::Int
    };
    let steps = graph.reachable_where(&[index], |id| is_step(id) && !is_leaf(id));
    let mut operands = steps.iter().flat_map(|&step| graph.operands(step)).chain([&index]);
    operands.all(|&id| is_step(id) || is_leaf(id))
}

/// A table with one axis is as small as a column of data. One with more must be no larger than an
/// array that it reads, or else save costly work and not be a table of pairs.
fn is_worth_its_memory(graph: &Graph, id: Id, axes: &[Id]) -> bool {
    let extents =
        axes.iter().map(|&axis| graph.extent(axis)).chain(graph.shape(id).iter().copied());
    let long: Vec<Id> = extents.filter(|&extent| graph.as_int(extent).is_none()).collect();
    if long.len() <= 1 {
        return true;
    }
    let body = graph.reachable_where(&[id], |node| !graph.free(node).is_empty());
    let covers = |&node: &Id| match &graph[node] {
        Node::Load(_, at) => axes.iter().all(|axis| at.contains(axis)),
        _ => false,
    };
    let has_pairs = (1..long.len()).any(|later| long[..later].contains(&long[later]));
    (graph.is_scalar(id) && body.iter().any(covers))
        || (!has_pairs && body.iter().any(|&node| graph[node].is_costly()))
}
