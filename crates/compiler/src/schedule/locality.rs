//! Which arrays a process needs whole, where processes share out the rows of each pass. Of every
//! other array it touches its own rows only. This reads the final loops, so it trusts no earlier stage.

use super::passes::written_outside;
use super::{Pass, Statement, Step, passes, walk};
use crate::ir::{Fill, Graph, Id, Node, Set};

/// An array that a pass fills row by row, and the axis along which its rows lie.
pub type Filled = (Id, usize);

/// Sets what processes exchange after each pass, given the arrays that are `wanted` whole when the
/// steps are done. Gives all the arrays that are needed whole, in order.
pub fn localise(graph: &Graph, steps: &mut [Step], wanted: &[Id]) -> Vec<Id> {
    let mut whole: Set<Id> = wanted.iter().copied().collect();
    note_reads(graph, steps, &mut whole);
    for pass in passes(steps) {
        let is_across =
            |&(array, axis): &Filled| axis > 0 || !graph.runs_along(pass.rows.counter, array);
        whole.extend(filled(pass).into_iter().flatten().filter(is_across).map(|filled| filled.0));
    }
    set_exchanges(steps, &whole);
    let mut whole: Vec<Id> = whole.into_iter().filter(|&id| !graph.is_scalar(id)).collect();
    whole.sort_unstable();
    whole
}

/// `None` if there is no telling which elements belong to which rows.
fn filled(pass: &Pass) -> Option<Vec<Filled>> {
    let written = written_outside(&pass.rows).into_iter();
    let own = written.filter(|(to, axis)| to.fill == Fill::Set || axis.is_some());
    own.map(|(to, axis)| Some((to.array, axis?))).collect()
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
            matches!(**statement, Statement::Compute(id) if matches!(&graph[id], Node::Load(array, at)
                if row.is_some_and(|row| graph.is_own_row(row, *array, at))))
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
