//! Passes from IR to IR. Each takes the roots of a program and replaces them. What they do depends
//! on the model alone, never on the machine or the layout.

mod assume;
mod branch;
mod demand;
mod determinant;
mod factor;
mod fuse;
mod scale;
mod scan;
mod slice;
mod tabulate;
mod unroll;

pub use assume::{GuardFailures, specialise};

use crate::ir::{Fill, Graph, Id, Map, Node, Part};

#[derive(Clone, Copy)]
pub struct Pass {
    pub name: &'static str,
    pub run: fn(&mut Graph, &mut [Id]),
}

/// For every program, as it comes from lowering.
pub const FUSING: &[Pass] = &[
    Pass { name: "guard solves", run: demand::guard_solves },
    Pass { name: "fuse", run: fuse::fuse },
    Pass { name: "unroll", run: unroll::unroll },
];

/// For one walker, in place of `FUSING`. A triangular loop gets its length only when the loop around
/// it is unrolled, and each layer of a network comes apart only after the next, so this repeats.
pub const DISSOLVING: &[Pass] = &[
    Pass { name: "fuse", run: fuse::fuse },
    Pass { name: "expand determinants", run: determinant::expand },
    Pass { name: "unroll", run: unroll::unroll_particles },
    Pass { name: "slice", run: slice::slice },
];

/// For a batch of walkers, once the derivatives are taken.
pub const BATCHED: &[Pass] = &[Pass { name: "reciprocals", run: factor::hoist_reciprocals }];

/// For a log density that is about to be specialised.
pub const BEFORE_ASSUMING: &[Pass] = &[Pass { name: "separate scales", run: scale::separate }];

/// For a program whose first root is a log density that has been specialised.
pub const FAST_PATH: &[Pass] = &[
    Pass { name: "drop implied guards", run: assume::drop_implied_guards },
    Pass { name: "gather addends", run: assume::gather_addends },
];

/// For a program that is to be scalar code, once it is fused.
pub const SCALAR_BRANCHING: &[Pass] =
    &[Pass { name: "branch in scalar code", run: branch::make_scalar_selects_lazy }];

/// For every program, once it is fused.
pub const HOISTING: &[Pass] = &[
    Pass { name: "branch", run: branch::make_costly_selects_lazy },
    Pass { name: "reciprocals", run: factor::hoist_reciprocals },
];

/// For a program whose first root is a log density, before it is differentiated.
pub const BEFORE_DERIVATIVE: &[Pass] = &[
    Pass { name: "split density", run: factor::split_density },
    Pass { name: "tabulate invariants", run: tabulate::invariants },
];

/// For such a program once it is regrouped, since a bundle has invariants of its own.
pub const REGROUPED: &[Pass] = &[Pass { name: "tabulate invariants", run: tabulate::invariants }];

/// For a program whose first root is a log density, and whose others hold its derivatives.
pub const AFTER_DERIVATIVE: &[Pass] = &[
    Pass { name: "reuse states", run: scan::reuse_states },
    Pass { name: "reciprocals", run: factor::hoist_reciprocals },
    Pass { name: "gather partials", run: scan::gather_partials },
    Pass { name: "factor adjoints", run: factor::factor_adjoints },
];

/// For every program, last.
pub const CLOSING: &[Pass] = &[Pass { name: "tabulate", run: tabulate::invariants_and_data }];

/// The parts that add up to a log density. One with a single term has been simplified to that term,
/// which may be a product or any other `Collect`.
fn terms_of(graph: &Graph, density: Id) -> Vec<Part> {
    match &graph[density] {
        Node::Collect(sum) if sum.fill == Fill::SUM => sum.parts.clone(),
        _ => vec![Part::scalar(Vec::new(), density)],
    }
}

fn count_users(graph: &Graph, roots: &[Id]) -> Map<Id, usize> {
    let mut users = Map::default();
    for id in graph.reachable(roots) {
        for &operand in graph.operands(id) {
            *users.entry(operand).or_default() += 1;
        }
    }
    users
}
