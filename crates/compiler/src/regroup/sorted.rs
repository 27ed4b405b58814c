//! Sums over bundles of rows that belong to one group.
//!
//! What depends on the group alone then falls outside the loop over a bundle, so it is gathered
//! once, and its derivative is scattered once. The few rows of each group that fill no bundle have
//! a table and a loop of their own, which grow with the groups and not with the rows.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::columns::{Column, Columns, Reader, place_in};
use super::sums::Sums;
use super::{Replacements, TableColumns, entry, table_rows};
use crate::ir::{Field, Graph, Id, Node, Scope, Substitution};

pub const GROUP_BATCH: usize = 8;

/// By the index that gathers the most, and by the next, for data in which the first has small groups.
pub fn bundlings(
    graph: &mut Graph,
    sums: &Sums,
    tables: [usize; 2],
) -> [Option<(TableColumns, Replacements)>; 2] {
    let mut columns = Columns::new(sums.row);
    let groups = groupings(graph, &columns, sums);
    [0, 1].map(|rank| bundle((graph, &mut columns), sums, *groups.get(rank)?, tables))
}

fn bundle(
    (graph, columns): (&mut Graph, &mut Columns),
    sums: &Sums,
    group: Id,
    tables: [usize; 2],
) -> Option<(TableColumns, Replacements)> {
    let extents = [table_rows(graph, tables[0], GROUP_BATCH), table_rows(graph, tables[1], 1)];
    let slots = graph.int(GROUP_BATCH as i64);
    let [bundle, slot, draft, rest] =
        [extents[0], slots, extents[1], extents[1]].map(|extent| graph.counter(extent));
    let (mut recipe, mut readers) =
        (TableColumns::default(), [Reader::default(), Reader::default()]);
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
            let part = readers[which].rebuild_part((graph, columns), body, &mut read)?;
            parts.push(part.within(&Scope::loops(rows)));
        }
        renaming.apply_to_part(graph, &mut parts[1]);
        Some(parts)
    })?;
    Some((recipe, replacements))
}

/// The data by which parameters are gathered, those with the most first.
fn groupings(graph: &Graph, columns: &Columns, sums: &Sums) -> Vec<Id> {
    let roots: Vec<Id> = sums.terms.iter().flat_map(|term| term.body.operands()).collect();
    let is_repeated = |id| graph.uses(id, sums.row) && graph.uses_parameters(id);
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
    let mut gathers = Vec::from_iter(gathers);
    gathers.sort_by_key(|&(_, work)| Reverse(work));
    // In bundles, a product with a data matrix has no kernel, which costs more than a gather does.
    let reads_matrix = columns.under(graph, &roots).into_iter().any(has_inner_loops);
    gathers.retain(|&(_, (are_many, _))| are_many || !reads_matrix);
    gathers.into_iter().map(|(group, _)| group).collect()
}
