//! Writes a matrix times each row's own vector as one nest, `out[m] += weights[m, k] × x[k]`, whose
//! operands are arrays. Both kinds of derivative keep that form, and a back end can run it as a blocked
//! matrix product across the rows. A derivative reads the outputs, rather than computing them again.

use std::collections::BTreeMap;

use super::unroll::short_length;
use crate::ir::{
    Binary, Collect, Fill, Graph, Id, Kind, Map, Node, Part, Scope, Set, Substitution, rewrite,
};

/// A walker's product with fewer terms than this is better as scalars.
const FEWEST_TERMS: i64 = 32;

/// What a program is evaluated for, side by side.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    /// The extents of the row axes.
    Data(&'a [Id]),
    /// One walker's arrays.
    Walkers(&'a [Id]),
}

/// `Σ weight × input` over the counter `k`, for each value of the counter `m`.
#[derive(Clone, Copy)]
struct Contraction {
    m: Id,
    k: Id,
    weight: Id,
    input: Id,
}

pub fn form_products(graph: &mut Graph, roots: &mut [Id], rows: Rows) {
    let (varying, mut renamed) = (varying(graph, roots, rows), Map::<Id, Id>::default());
    let found = find(graph, roots, rows, &varying);
    if found.is_empty() {
        return;
    }
    rewrite(graph, roots, |graph, old, node| {
        let new = match found.get(&old) {
            None => graph.add(node),
            Some(&Contraction { m, k, weight, input }) => {
                let [m, k, weight, input] = [m, k, weight, input].map(|old| renamed[&old]);
                let output = product(graph, Contraction { m, k, weight, input }, rows);
                if graph.is_scalar(old) { output } else { graph.map(&[m], output) }
            }
        };
        renamed.insert(old, new);
        new
    });
}

/// Whether a part is a product that is worth keeping whole. It gives the array of the inputs.
pub fn inputs_of(graph: &Graph, part: &Part) -> Option<Id> {
    let ([Scope::Loop(m), Scope::Loop(k)], [at]) = (&part.scopes[..], &part.at[..]) else {
        return None;
    };
    let contraction = Contraction::of(graph, *m, *k, part.value).filter(|_| at == m)?;
    match (&graph[contraction.weight], &graph[contraction.input]) {
        (Node::Load(..), Node::Load(inputs, _)) if contraction.is_large(graph) => Some(*inputs),
        _ => None,
    }
}

/// The nodes that differ from row to row.
fn varying(graph: &Graph, roots: &[Id], rows: Rows) -> Set<Id> {
    let mut varying = Set::default();
    for id in graph.reachable(roots) {
        let varies = match rows {
            Rows::Data(axes) => graph.free(id).iter().any(|&variable| {
                matches!(graph[variable], Node::Counter { extent, .. } if axes.contains(&extent))
            }),
            Rows::Walkers(arrays) => {
                arrays.contains(&id) || graph.operands(id).iter().any(|id| varying.contains(id))
            }
        };
        varying.extend(varies.then_some(id));
    }
    varying
}

/// The dot products that an innermost loop takes with one row of a matrix after another, and the arrays
/// that are sums of a matrix's rows.
fn find(graph: &Graph, roots: &[Id], rows: Rows, varying: &Set<Id>) -> Map<Id, Contraction> {
    let only_part = |id: Id| match &graph[id] {
        Node::Collect(Collect { kind: Kind::Real, fill: Fill::SUM, parts, .. }) => {
            parts.first().filter(|_| parts.len() == 1)
        }
        _ => None,
    };
    let mut found = Vec::new();
    for id in graph.reachable(roots) {
        if let Some(Part { scopes, at, value }) = only_part(id)
            && let [Scope::Loop(k), Scope::Loop(m)] = scopes[..]
            && (&at[..], graph.shape(id)) == (&[m], &[graph.extent(m)])
        {
            found.extend(Contraction::of(graph, m, k, *value).map(|found| (id, found)));
        }
        let Node::Collect(collect) = &graph[id] else { continue };
        for part in &collect.parts {
            let Some(&Scope::Loop(m)) = part.scopes.last() else { continue };
            let is_here = |id| graph.uses(id, m) && graph.uses_only(id, graph.free(part.value));
            for dot in graph.reachable_where(&[part.value], is_here) {
                if let Some(Part { scopes, value, .. }) = only_part(dot)
                    && let ([Scope::Loop(k)], true) = (&scopes[..], graph.is_scalar(dot))
                {
                    found.extend(Contraction::of(graph, m, *k, *value).map(|found| (dot, found)));
                }
            }
        }
    }
    found.retain(|(_, found)| {
        let pays = match rows {
            Rows::Data(_) => short_length(graph, found.m).is_none(),
            Rows::Walkers(_) => found.is_large(graph),
        };
        pays && varying.contains(&found.input) && !varying.contains(&found.weight)
    });
    found.into_iter().collect()
}

impl Contraction {
    fn of(graph: &Graph, m: Id, k: Id, term: Id) -> Option<Contraction> {
        let Node::Binary(Binary::Multiply, a, b) = graph[term] else { return None };
        let (weight, input) = if graph.uses(a, m) { (a, b) } else { (b, a) };
        let fits = graph.uses(weight, m)
            && graph.uses(weight, k)
            && graph.uses(input, k)
            && !graph.uses(input, m)
            && !graph.uses(graph.extent(m), k);
        fits.then_some(Contraction { m, k, weight, input })
    }

    fn is_large(&self, graph: &Graph) -> bool {
        let [m, k] = [self.m, self.k].map(|counter| graph.as_int(graph.extent(counter)));
        m.zip(k).is_none_or(|(m, k)| m.saturating_mul(k) >= FEWEST_TERMS)
    }
}

/// Output `m`, read from new arrays. There is one for each set of loops that some inputs vary with, so
/// that inputs which several particles share are multiplied once.
fn product(graph: &mut Graph, contraction: Contraction, rows: Rows) -> Id {
    let Contraction { m, k, weight, input } = contraction;
    let weight = stored(graph, &[m, k], weight, Fill::Set);
    let mut groups: BTreeMap<Vec<Id>, Vec<Part>> = BTreeMap::new();
    for piece in pieces(graph, k, input) {
        let (loops, counters) = (outer_variables(graph, &piece), Vec::from_iter(piece.counters()));
        let fill = if lies_elsewhere(graph, piece.value, rows) { Fill::SUM } else { Fill::Set };
        let input = stored(graph, &counters, piece.value, fill);
        let weight = Substitution::new([(k, piece.at[0])]).apply(graph, weight);
        let scopes = [&[Scope::Loop(m)], &piece.scopes[..]].concat();
        let mut part = Part { scopes, at: vec![m], value: graph.times(weight, input) };
        Substitution::new([]).apply_to_part(graph, &mut part);
        groups.entry(loops).or_default().push(part);
    }
    let (shape, zero) = ([graph.extent(m)], graph.real(0.0));
    groups.into_values().fold(zero, |total, parts| {
        let outputs = graph.collect(Kind::Real, &shape, Fill::SUM, parts);
        let output = graph.load(outputs, &[m]);
        graph.plus(total, output)
    })
}

/// The inputs, as the pieces of a concatenation if that saves work, or else as one piece.
fn pieces(graph: &mut Graph, k: Id, input: Id) -> Vec<Part> {
    let whole = vec![Part { scopes: vec![Scope::Loop(k)], at: vec![k], value: input }];
    let Node::Load(array, ref at) = graph[input] else { return whole };
    let Node::Collect(Collect { fill: Fill::Set, shape, parts, .. }) = &graph[array] else {
        return whole;
    };
    let is_joined = (&at[..], &shape[..]) == (&[k], &[graph.extent(k)])
        && parts.len() > 1
        && parts.iter().all(|part| matches!(part.scopes[..], [] | [Scope::Loop(_)]));
    let is_run = |part: &Part| !part.scopes.is_empty();
    let is_shared = |part: &Part| is_run(part) && outer_variables(graph, part) != graph.free(array);
    let is_long = |part: &Part| part.counters().any(|own| short_length(graph, own).is_none());
    if is_joined && parts.iter().any(|part| is_shared(part) || is_long(part)) {
        parts.clone()
    } else {
        whole
    }
}

fn outer_variables(graph: &Graph, part: &Part) -> Vec<Id> {
    let mut variables = graph.free(part.value).to_vec();
    variables.retain(|&variable| part.counters().all(|own| own != variable));
    variables
}

/// Whether a row's inputs lie neither in an array of its own nor in its row of the data.
fn lies_elsewhere(graph: &Graph, input: Id, rows: Rows) -> bool {
    let Node::Load(array, ref at) = graph[input] else { return false };
    match graph[array] {
        _ if graph.is_known_at_load(array) => !matches!(graph[at[0]], Node::Counter { .. }),
        Node::Coordinates { .. } => true,
        _ => graph.free(array).is_empty() && matches!(rows, Rows::Data(_)),
    }
}

/// `value` as an element of an array over `counters`. An array that is summed is never a mere view.
fn stored(graph: &mut Graph, counters: &[Id], value: Id, fill: Fill) -> Id {
    let is_stored =
        matches!(graph[value], Node::Load(array, _) if !graph.uses_any(array, counters));
    if counters.is_empty() || (is_stored && fill == Fill::Set) {
        return value;
    }
    let mut part = Part { scopes: Scope::loops(counters), at: counters.to_vec(), value };
    Substitution::new([]).apply_to_part(graph, &mut part);
    let shape: Vec<Id> = counters.iter().map(|&counter| graph.extent(counter)).collect();
    let array = graph.collect(Kind::Real, &shape, fill, vec![part]);
    graph.load(array, counters)
}
