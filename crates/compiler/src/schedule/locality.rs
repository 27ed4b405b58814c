//! Which arrays a process needs whole, where processes share out the rows of each pass. Of every
//! other array it touches its own rows only. This reads the final loops, so it trusts no earlier stage.

use super::{Pass, Statement, Step, outer_writes, passes, walk};
use crate::ir::{Graph, Id, Set};

/// An array that a pass fills row by row, and the axis along which its rows lie.
pub type Filled = (Id, usize);

/// Sets what processes exchange after each pass, given the arrays that are `wanted` whole when the
/// steps are done. Gives all the arrays that are needed whole, in order.
pub fn localise(graph: &Graph, steps: &mut [Step], wanted: &[Id]) -> Vec<Id> {
    let mut whole: Set<Id> = wanted.iter().copied().collect();
    note_reads(graph, steps, &mut whole);
    for pass in passes(steps) {
        let row = pass.rows.counter;
        let is_across = |&(array, axis): &Filled| axis > 0 || !graph.runs_along(row, array);
        whole.extend(filled(pass).into_iter().flatten().filter(is_across).map(|filled| filled.0));
    }
    set_exchanges(steps, &whole);
    let mut whole: Vec<Id> = whole.into_iter().filter(|&id| !graph.is_scalar(id)).collect();
    whole.sort_unstable();
    whole
}

/// `None` if there is no telling which elements belong to which rows.
fn filled(pass: &Pass) -> Option<Vec<Filled>> {
    outer_writes(&pass.rows).own.into_iter().map(|(array, axis)| Some((array, axis?))).collect()
}

fn note_reads(graph: &Graph, steps: &[Step], whole: &mut Set<Id>) {
    for step in steps {
        let (statements, row) = match step {
            Step::Serial(statements) => (statements, None),
            Step::Pass(pass) => (&pass.rows.body, filled(pass).map(|_| pass.rows.counter)),
            Step::When { steps, .. } | Step::Repeat { steps, .. } => {
                note_reads(graph, steps, whole);
                continue;
            }
        };
        let is_own_row = |statement: &&Statement| {
            let load = statement.as_load(graph).zip(row);
            load.is_some_and(|((array, at), row)| graph.is_own_row(row, array, at))
        };
        let others = walk(statements).filter(|statement| !is_own_row(statement));
        let reads = others.flat_map(|statement| statement.reads(graph));
        whole.extend(reads.filter(|&id| !graph.is_scalar(id)));
    }
}

fn set_exchanges(steps: &mut [Step], whole: &Set<Id>) {
    for step in steps {
        match step {
            Step::Serial(_) => {}
            Step::Pass(pass) => {
                pass.exchange = filled(pass).map(|mut filled| {
                    filled.retain(|(array, _)| whole.contains(array));
                    filled
                });
            }
            Step::When { steps, .. } | Step::Repeat { steps, .. } => set_exchanges(steps, whole),
        }
    }
}
