//! Sums over group-sorted batches: `GROUP_BATCH` rows that belong to one group.
//!
//! What depends on the group alone is then invariant in the loop over a batch, so it is gathered
//! once, and its derivative is scattered once. The few rows of each group that fill no batch have
//! a remainder table and a loop of their own, which grow with the groups and not with the rows.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::columns::{Columns, DataColumn, loads_by_row, place_in};
use super::sums::Sums;
use super::{Rewrite, TableColumns, entry, table_rows};
use crate::ir::{Field, Graph, Id, Input, Map, Node, Scope, Substitution};

pub const GROUP_BATCH: usize = 8;

/// By the index that gathers the most, and by the next, for data in which the first has small groups.
pub fn rewrites(graph: &mut Graph, sums: &Sums, tables: [usize; 2]) -> [Option<Rewrite>; 2] {
    let mut columns = Columns::new(sums.row);
    let groups = groupings(graph, &columns, sums);
    [0, 1].map(|rank| sorted_by(graph, &mut columns, sums, *groups.get(rank)?, tables))
}

fn sorted_by(
    graph: &mut Graph,
    columns: &mut Columns,
    sums: &Sums,
    group: Id,
    tables: [usize; 2],
) -> Option<Rewrite> {
    let extents = [table_rows(graph, tables[0], GROUP_BATCH), table_rows(graph, tables[1], 1)];
    let slots = graph.int(GROUP_BATCH as i64);
    let [batch, slot, draft, rest] =
        [extents[0], slots, extents[1], extents[1]].map(|extent| graph.counter(extent));
    let (mut table, mut done) = (TableColumns::default(), [Map::default(), Map::default()]);
    // This gives the second copy of a body its own loops and recurrences.
    let mut renaming = Substitution::new([(draft, rest)]);
    let replacements = sums.replace(|body| {
        let mut parts = Vec::new();
        for (which, rows) in [&[batch, slot][..], &[draft]].into_iter().enumerate() {
            let mut read = |graph: &mut Graph, id, DataColumn { array, inner }| {
                let is_key = inner.is_empty() && loads_by_row(graph, sums.row, id) == [group];
                let (field, rows) = match is_key {
                    true => (Field::Key(place_in(&mut table.keys, array)), &rows[..1]),
                    false => (Field::Value(place_in(&mut table.values, array)), rows),
                };
                entry(
                    graph,
                    Input::Table(tables[which], field),
                    graph.kind(id),
                    &[rows, &inner].concat(),
                )
            };
            let mut part = body.clone();
            for operand in part.operands_mut() {
                *operand = columns.rebuild(graph, *operand, &mut done[which], &mut read)?;
            }
            parts.push(part.within(&Scope::loops(rows)));
        }
        renaming.apply_to_part(graph, &mut parts[1]);
        Some(parts)
    })?;
    Some((table, replacements))
}

/// The data by which parameters are gathered, those with the most first.
fn groupings(graph: &Graph, columns: &Columns, sums: &Sums) -> Vec<Id> {
    let roots: Vec<Id> = sums.terms.iter().flat_map(|term| term.body.operands()).collect();
    let is_repeated = |id| graph.uses(id, sums.row) && graph.uses_parameters(id);
    let has_inner_loops = |id| graph.free(id).len() > 1;
    let mut gathers: BTreeMap<Id, (bool, usize)> = BTreeMap::new();
    for id in graph.reachable_where(&roots, is_repeated) {
        if matches!(graph[id], Node::Load(array, _) if graph.free(array).is_empty())
            && let [source] = loads_by_row(graph, sums.row, id)[..]
            && source != id
            && !has_inner_loops(source)
        {
            let (are_many, count) = gathers.entry(source).or_default();
            (*are_many, *count) = (*are_many || has_inner_loops(id), *count + 1);
        }
    }
    let mut gathers = Vec::from_iter(gathers);
    gathers.sort_by_key(|&(_, work)| Reverse(work));
    // In batches, a product with a data matrix has no kernel, which costs more than a gather does.
    let reads_matrix = columns.under(graph, &roots).into_iter().any(has_inner_loops);
    gathers.retain(|&(_, (are_many, _))| are_many || !reads_matrix);
    gathers.into_iter().map(|(group, _)| group).collect()
}
