//! Sums over bundles of rows that belong to one group.
//!
//! What depends on the group alone then falls outside the loop over a bundle, so it is gathered
//! once, and its derivative is scattered once. The few rows of each group that fill no bundle have
//! a table and a loop of their own, which grow with the groups and not with the rows.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::columns::{Column, Columns, Reader, place_in};
use super::sums::Sums;
use super::{Recipe, Replacements, entry, table_rows};
use crate::ir::{Field, Graph, Id, Node, Scope, Stage, Substitution};

pub const BUNDLE: usize = 8;

pub fn bundle(
    graph: &mut Graph,
    sums: &Sums,
    tables: [usize; 2],
) -> Option<(Recipe, Replacements)> {
    let mut columns = Columns::new(sums.row);
    let group = grouping(graph, &columns, sums)?;
    let extents = [table_rows(graph, tables[0], BUNDLE), table_rows(graph, tables[1], 1)];
    let slots = graph.int(BUNDLE as i64);
    let [bundle, slot, draft, rest] =
        [extents[0], slots, extents[1], extents[1]].map(|extent| graph.counter(extent));
    let (mut recipe, mut readers) = (Recipe::default(), [Reader::default(), Reader::default()]);
    // This gives the second copy of a body its own loops and recurrences.
    let mut renaming = Substitution::new([(draft, rest)]);
    let sources = Columns::new(sums.row);
    let replacements = sums.replace(|body| {
        let mut parts = Vec::new();
        for (which, rows) in [&[bundle, slot][..], &[draft]].into_iter().enumerate() {
            let mut read = |graph: &mut Graph, id, Column { array, inner }| {
                let (field, rows) = match inner.is_empty() && sources.sources(graph, id) == [group]
                {
                    true => (Field::Key(place_in(&mut recipe.keys, array)), &rows[..1]),
                    false => (Field::Value(place_in(&mut recipe.values, array)), rows),
                };
                entry(graph, (tables[which], field), graph.kind(id), &[rows, &inner].concat())
            };
            let part = readers[which].rebuild_part((graph, &mut columns), body, &mut read)?;
            parts.push(part.within(&Scope::loops(rows)));
        }
        renaming.apply_to_part(graph, &mut parts[1]);
        Some(parts)
    })?;
    Some((recipe, replacements))
}

/// The datum by which the most parameters are gathered.
fn grouping(graph: &Graph, columns: &Columns, sums: &Sums) -> Option<Id> {
    let roots: Vec<Id> = sums.terms.iter().flat_map(|term| term.body.operands()).collect();
    let is_repeated = |id| graph.uses(id, sums.row) && graph.stage(id) == Stage::Parameter;
    let has_inner_loops = |id| graph.free(id).len() > 1;
    let mut gathers: BTreeMap<Id, (bool, usize)> = BTreeMap::new();
    for id in graph.reachable_where(&roots, is_repeated) {
        if matches!(graph[id], Node::Load(array, _) if graph.free(array).is_empty())
            && let [source] = columns.sources(graph, id)[..]
            && source != id
            && !has_inner_loops(source)
        {
            let (are_many, count) = gathers.entry(source).or_default();
            (*are_many, *count) = (*are_many || has_inner_loops(id), *count + 1);
        }
    }
    let (group, (are_many, _)) = gathers.into_iter().min_by_key(|&(_, work)| Reverse(work))?;
    // In bundles, a product with a data matrix has no kernel, which costs more than a gather does.
    let reads_matrix = columns.under(graph, &roots).into_iter().any(has_inner_loops);
    (are_many || !reads_matrix).then_some(group)
}
