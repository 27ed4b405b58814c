//! What a pass takes from outside and adds to, and whether a kernel can be given all that.

use std::collections::BTreeMap;

use forge_runtime::cuda::{Array, Role, Site};

use crate::c::Refusal;
use crate::ir::{Fill, Graph, Id, Kind, Node, Scope, Set, Substitution};
use crate::schedule::{Pass, Statement, Write, walk};

const UNKNOWN_SIZE: Refusal = "one of its arrays has a size that is not known at load";

/// The nodes that a pass defines for itself.
pub fn defined_in(pass: &Pass) -> Set<Id> {
    let defined = walk(&pass.rows.body).filter_map(|statement| match statement {
        Statement::Compute(id) => Some(*id),
        Statement::Declare(storage) => Some(storage.array),
        Statement::Loop(inner) => Some(inner.counter),
        _ => None,
    });
    defined.chain([pass.rows.counter]).collect()
}

/// How a kernel gets each array from outside that it reads, or of which it fills its own rows.
pub fn roles(graph: &Graph, pass: &Pass, defined: &Set<Id>) -> Result<BTreeMap<Id, Role>, Refusal> {
    let (row, mut roles) = (pass.rows.counter, BTreeMap::new());
    for statement in walk(&pass.rows.body) {
        match statement {
            &Statement::Compute(id) => match &graph[id] {
                &Node::Load(array, ref at) if !defined.contains(&array) => {
                    let is_data = graph.is_known_at_load(array);
                    let first = if is_data { Role::DataByRow } else { Role::Input };
                    let role = roles.entry(array).or_insert(first);
                    if is_data && !graph.is_own_row(row, array, at) {
                        *role = Role::Data;
                    }
                }
                Node::Matrix(..) => return Err("each row factorises or sorts something"),
                _ => {}
            },
            Statement::Solve { .. } => return Err("each row solves an ODE"),
            Statement::Write(Write { to, at, .. })
                if !defined.contains(&to.array) && !pass.reduced.contains(to) =>
            {
                // A batch of walkers is never shared between GPUs, so its axis may come last.
                if !graph.is_own_row(row, to.array, at) && !graph.is_batch(graph.extent(row)) {
                    return Err("it fills an array whose first axis is not the rows");
                }
                roles.insert(to.array, Role::Output);
            }
            _ => {}
        }
    }
    Ok(roles)
}

fn known(graph: &Graph, size: Id) -> Result<Id, Refusal> {
    if graph.is_known_at_load(size) { Ok(size) } else { Err(UNKNOWN_SIZE) }
}

/// An array's elements, counting one along an empty axis.
pub fn room(graph: &mut Graph, array: Id) -> Result<Id, Refusal> {
    let (one, shape) = (graph.int(1), graph.shape(array).to_vec());
    let sides: Vec<Id> = shape.into_iter().map(|extent| graph.max(extent, one)).collect();
    let room = graph.elements(&sides);
    known(graph, room)
}

pub fn length(graph: &mut Graph, array: Id) -> Result<Id, Refusal> {
    let elements = graph.length(array);
    known(graph, elements)
}

pub fn array(graph: &mut Graph, address: Id, role: Role) -> Result<Array<Id>, Refusal> {
    let (room, mut inner) = (room(graph, address)?, graph.shape(address).to_vec());
    inner.remove(inner.iter().position(|&extent| graph.is_batch(extent)).unwrap_or(0));
    Ok(Array { address, row_words: graph.elements(&inner), room, role })
}

/// A write to one of the pass's reductions, and the inner counters that tell its terms apart.
pub fn site(
    graph: &mut Graph,
    pass: &Pass,
    write: &Write,
    scopes: &[Scope],
) -> Result<(Site<Id>, Vec<Id>), Refusal> {
    let (row, array) = (pass.rows.counter, write.to.array);
    let is_used = |counter: &Id| write.at.iter().any(|&index| graph.uses(index, *counter));
    let is_by_row = is_used(&row);
    let inner: Vec<Id> =
        scopes.iter().filter_map(|scope| scope.counter()).filter(is_used).collect();
    if graph.kind(array) != Kind::Real
        || (write.to.fill != Fill::SUM && (is_by_row || !inner.is_empty()))
    {
        return Err("it reduces ints, or takes extremes by element");
    }
    let counters: Vec<Id> =
        is_by_row.then_some(row).into_iter().chain(inner.iter().copied()).collect();
    let extents = counters.iter().map(|&counter| known(graph, graph.extent(counter)));
    let mut extents: Vec<Id> = extents.collect::<Result<_, _>>()?;
    let terms = graph.elements(&extents[usize::from(is_by_row)..]);
    // The extra axis makes this an array even when there are no counters.
    extents.push(graph.int(1));
    let shape = graph.shape(array).to_vec();
    let targets = graph.build(&extents, |graph, at| {
        let target = graph.flatten(&shape, &write.at);
        Substitution::new(counters.iter().copied().zip(at.iter().copied())).apply(graph, target)
    });
    if !graph.is_known_at_load(targets) {
        return Err("where its rows add their terms is not known at load");
    }
    let reduction = pass.reduced.iter().position(|to| *to == write.to).expect("it is reduced");
    Ok((Site { reduction, is_by_row, terms, targets }, inner))
}
