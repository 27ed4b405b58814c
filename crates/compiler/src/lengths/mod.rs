//! Forms of a density in which some short loops have known lengths. The data chooses one at load.
//!
//! A short loop of known length is unrolled, and its arrays become scalars. That matters most in a
//! scan, whose steps cannot go in tiles, in a softmax, which goes over its array several times, and
//! where each row has a loop length of its own.

mod pad;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use forge_runtime::execute::Combine;
use forge_runtime::kernels::Matrix;

use crate::ir::{Binary, Fill, Graph, Id, Kind, Node, Part, Scope, rewrite};

const FIXED: [usize; 7] = [2, 3, 4, 5, 6, 7, 8];
/// Every length that is unrolled, and then steps of about √2, which bound both the waste and the
/// number of forms. The last is one short of the 32 that a tile takes as an inner loop, since
/// `concat(0, x)` is common.
const PADDED: [usize; 12] = [1, 2, 3, 4, 5, 6, 7, 8, 11, 15, 22, 31];
/// Padding may multiply the iterations by this much.
const MOST_WASTE: f64 = 4.0;
/// Padding pays only if there are this many rows for each iteration in the longest.
const ROWS_PER_ITERATION: f64 = 2.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Lengths {
    #[default]
    AsWritten,
    /// The size that the model's scans, softmaxes and factorisations loop over most is this.
    Fixed(usize),
    /// No length that differs by row is more than this, and every row goes that far under a mask.
    Padded(usize),
}

/// What the data says of a model's sizes. Each is NaN if the model has no such size.
#[derive(Clone, Copy, Debug)]
pub struct Measures<T> {
    pub fixable: T,
    /// Of the lengths that differ by row, and of the rows that have them.
    pub longest: T,
    pub mean: T,
    pub rows: T,
}

impl<T> Measures<T> {
    pub fn from_array([fixable, longest, mean, rows]: [T; 4]) -> Self {
        Self { fixable, longest, mean, rows }
    }

    pub fn into_array(self) -> [T; 4] {
        [self.fixable, self.longest, self.mean, self.rows]
    }
}

impl Lengths {
    pub const COUNT: usize = 1 + FIXED.len() + PADDED.len();

    fn all() -> impl Iterator<Item = Lengths> {
        let (fixed, padded) = (FIXED.map(Lengths::Fixed), PADDED.map(Lengths::Padded));
        [Lengths::AsWritten].into_iter().chain(fixed).chain(padded)
    }

    /// Below `COUNT`.
    pub fn number(self) -> usize {
        Lengths::all().position(|form| form == self).expect("it is one of the forms")
    }

    /// All that some data could choose.
    pub fn among(graph: &Graph, measures: Measures<Id>) -> Vec<Lengths> {
        let exists = |id| graph.as_real(id).is_none();
        let is_possible = |form: &Lengths| match form {
            Lengths::AsWritten => true,
            Lengths::Fixed(_) => exists(measures.fixable),
            Lengths::Padded(_) => exists(measures.longest),
        };
        Lengths::all().filter(is_possible).collect()
    }

    pub fn choose(Measures { fixable, longest, mean, rows }: Measures<f64>) -> Lengths {
        let padded =
            PADDED.into_iter().find(|&length| longest <= length as f64).filter(|&length| {
                let iterations = length as f64 + 1.0;
                iterations <= MOST_WASTE * (mean + 1.0) && rows >= ROWS_PER_ITERATION * iterations
            });
        let fixed = FIXED.into_iter().find(|&length| length as f64 == fixable);
        padded.map(Lengths::Padded).or(fixed.map(Lengths::Fixed)).unwrap_or_default()
    }
}

/// The sizes in a program that its forms can set.
pub struct Sizes {
    fixable: Option<Id>,
    ragged: Vec<Id>,
}

impl Sizes {
    /// `roots` are as they come from lowering.
    pub fn of(graph: &Graph, roots: &[Id], row_axes: &[Id]) -> Sizes {
        let nodes = graph.reachable(roots);
        Sizes { fixable: fixable(graph, &nodes, row_axes), ragged: pad::ragged(graph, &nodes) }
    }

    /// Reals that are known at load.
    pub fn measures(&self, graph: &mut Graph) -> Measures<Id> {
        let (none, one, zero) = (graph.real(f64::NAN), graph.real(1.0), graph.int(0));
        let fixable = self.fixable.map_or(none, |size| graph.as_kind(Kind::Real, size));
        if self.ragged.is_empty() {
            return Measures { fixable, longest: none, mean: none, rows: none };
        }
        let (mut lengths, mut ones) = (Vec::new(), Vec::new());
        for &size in &self.ragged {
            let (scopes, length) = (Scope::loops(graph.free(size)), graph.max(size, zero));
            lengths.push(Part::scalar(scopes.clone(), graph.as_kind(Kind::Real, length)));
            ones.push(Part::scalar(scopes, one));
        }
        let longest = graph.collect(Kind::Real, &[], Fill::Combine(Combine::Max), lengths.clone());
        let [total, count] =
            [lengths, ones].map(|parts| graph.collect(Kind::Real, &[], Fill::SUM, parts));
        let sizes = graph.real(self.ragged.len() as f64);
        Measures {
            fixable,
            longest,
            mean: graph.over(total, count),
            rows: graph.over(count, sizes),
        }
    }

    pub fn apply(&self, graph: &mut Graph, roots: &mut [Id], form: Lengths) {
        match form {
            Lengths::AsWritten => {}
            Lengths::Fixed(length) => rewrite(graph, roots, |graph, old, node| {
                if Some(old) == self.fixable { graph.int(length as i64) } else { graph.add(node) }
            }),
            Lengths::Padded(length) => pad::pad(graph, roots, &self.ragged, length as i64),
        }
    }
}

/// The sizes that an extent is made of, and rises with.
fn sizes_in(graph: &Graph, extent: Id) -> Vec<Id> {
    match graph[extent] {
        Node::Literal(..) => Vec::new(),
        _ if let Some((_, a, b)) = as_rising(graph, extent) => {
            [sizes_in(graph, a), sizes_in(graph, b)].concat()
        }
        _ => vec![extent],
    }
}

/// An operation that lowering puts around sizes: an offset, a multiple, a floor, or the length of a `concat`.
fn as_rising(graph: &Graph, extent: Id) -> Option<(Binary, Id, Id)> {
    let Node::Binary(op, a, b) = graph[extent] else { return None };
    let is_length = |id| graph.unfloored(id) != id;
    let rises = match (op, graph.as_int(b)) {
        (Binary::Add | Binary::Max, Some(_)) | (Binary::Multiply, Some(1..=4)) => true,
        (Binary::Add, None) => is_length(a) || is_length(b),
        _ => false,
    };
    rises.then_some((op, a, b))
}

/// The size of the most loops that a scan's steps hold, or that are a row's own scans, softmaxes and
/// factorisations.
fn fixable(graph: &Graph, nodes: &[Id], row_axes: &[Id]) -> Option<Id> {
    let is_state = |&v: &Id| matches!(graph[v], Node::Bound { .. });
    let states: Vec<Id> = nodes
        .iter()
        .filter_map(|&id| if let Node::Recurrence(scan) = &graph[id] { Some(scan) } else { None })
        .flat_map(|scan| scan.variables().filter(is_state))
        .collect();
    let is_row = |&v: &Id| !is_state(&v) && row_axes.contains(&graph.extent(v));
    let mut loops: BTreeMap<Id, usize> = BTreeMap::new();
    for &id in nodes.iter().filter(|&&id| graph.uses_parameters(id)) {
        let is_in_row = graph.free(id).iter().any(is_row);
        let extents = |counters: Vec<Id>| Vec::from_iter(counters.iter().map(|&v| graph.extent(v)));
        let extents = match &graph[id] {
            Node::Recurrence(scan) if is_in_row => vec![graph.extent(scan.counter)],
            Node::Matrix(Matrix::Cholesky, _) if is_in_row => graph.shape(id).to_vec(),
            node @ Node::Collect(peak) if is_in_row && peak.fill == Fill::Combine(Combine::Max) => {
                extents(node.binds())
            }
            node @ Node::Collect(_) if graph.uses_any(id, &states) => extents(node.binds()),
            _ => continue,
        };
        for size in extents.into_iter().flat_map(|extent| sizes_in(graph, extent)) {
            *loops.entry(size).or_default() += 1;
        }
    }
    let in_rows = graph.reachable(row_axes);
    loops.retain(|&size, _| graph.is_known_at_load(size) && !in_rows.contains(&size));
    loops.into_iter().min_by_key(|&(_, count)| Reverse(count)).map(|(size, _)| size)
}
