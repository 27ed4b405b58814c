//! Passes from IR to IR. Each takes the roots of a program and replaces them. What they do depends
//! on the model alone, never on the machine or the layout.

mod branch;
mod chain;
mod demand;
mod determinant;
mod factor;
mod flatten;
mod fuse;
mod in_place;
mod keep;
mod linear;
mod lookup;
mod pick;
mod product;
mod ragged;
mod scale;
mod scan;
mod select;
mod slice;
mod solve;
mod specialise;
mod tabulate;
mod tiny;
mod transpose;
mod unroll;

pub use product::{Rows, form_products};
pub use specialise::{Guard, GuardFailures, specialise};

use crate::ir::{Fill, Graph, Id, Map, Node, Part};

#[derive(Clone, Copy)]
pub struct IrPass {
    pub name: &'static str,
    pub run: fn(&mut Graph, &mut [Id]),
}

/// For every program, as it comes from lowering.
pub const FUSING: &[IrPass] = &[
    IrPass { name: "guard solves", run: demand::guard_solves },
    IrPass { name: "fuse", run: fuse::fuse },
    IrPass { name: "write out tiny matrices", run: tiny::write_out },
    IrPass { name: "pick elements", run: pick::pick_elements },
    IrPass { name: "unroll", run: unroll::unroll },
    IrPass { name: "write out solves", run: solve::write_out },
    IrPass { name: "pick by selects", run: select::pick_by_selects },
    IrPass { name: "update in place", run: in_place::update_in_place },
];

/// For one walker, before its products are formed.
pub const FUSING_A_WALKER: &[IrPass] = &[IrPass { name: "fuse", run: fuse::fuse }];

/// For one walker, after that: scalar replacement of small arrays. It runs to a fixed point,
/// since a triangular loop gets its length only when the loop around it is unrolled, and each layer
/// of a network comes apart only after the next.
pub const SCALARISING: &[IrPass] = &[
    IrPass { name: "fuse", run: fuse::fuse },
    IrPass { name: "expand determinants", run: determinant::expand },
    IrPass { name: "unroll", run: unroll::unroll_particles },
    IrPass { name: "slice", run: slice::slice },
];

/// For a batch of walkers, once the derivatives are taken.
pub const BATCHED: &[IrPass] = &[IrPass { name: "reciprocals", run: factor::hoist_reciprocals }];

/// For a log density that is about to be specialised.
pub const BEFORE_SPECIALISING: &[IrPass] =
    &[IrPass { name: "separate scales", run: scale::separate }];

/// For a program whose first root is a log density that has been specialised.
pub const FAST_PATH: &[IrPass] = &[
    IrPass { name: "drop implied guards", run: specialise::drop_implied_guards },
    IrPass { name: "gather addends", run: specialise::gather_addends },
    IrPass { name: "sum data ahead", run: linear::sum_data_ahead },
    IrPass { name: "separate ragged sums", run: ragged::separate_sums },
    IrPass { name: "read consecutively", run: ragged::read_consecutively },
];

/// For a program that is to be scalar code, once it is fused.
pub const SCALAR_BRANCHING: &[IrPass] =
    &[IrPass { name: "branch in scalar code", run: branch::make_scalar_selects_lazy }];

/// For every program, once it is fused.
pub const HOISTING: &[IrPass] = &[
    IrPass { name: "balance chains", run: chain::balance },
    IrPass { name: "branch", run: branch::make_costly_selects_lazy },
    IrPass { name: "reciprocals", run: factor::hoist_reciprocals },
];

/// For a program whose first root is a log density, before it is differentiated.
pub const BEFORE_DERIVATIVE: &[IrPass] = &[
    IrPass { name: "apply before gathers", run: lookup::apply_before_gathers },
    IrPass { name: "split density", run: factor::split_density },
    IrPass { name: "tabulate invariants", run: tabulate::invariants },
];

/// For such a program once it is regrouped, since a group-sorted batch has invariants of its own.
pub const REGROUPED: &[IrPass] =
    &[IrPass { name: "tabulate invariants", run: tabulate::invariants }];

/// For a program whose first root is a log density, and whose others hold its derivatives.
pub const AFTER_DERIVATIVE: &[IrPass] = &[
    IrPass { name: "reuse states", run: scan::reuse_states },
    IrPass { name: "reciprocals", run: factor::hoist_reciprocals },
    IrPass { name: "gather partials", run: scan::gather_partials },
    IrPass { name: "factor adjoints", run: factor::factor_adjoints },
    IrPass { name: "keep costly values", run: keep::keep_costly_values },
];

/// For a gradient, after even `CLOSING`, since nothing may read an element's indices from here on.
pub const ADDRESSING: &[IrPass] =
    &[IrPass { name: "flatten gathers", run: flatten::flatten_gathers }];

/// For every program, last.
pub const CLOSING: &[IrPass] = &[
    IrPass { name: "absorb transposes", run: transpose::absorb },
    IrPass { name: "tabulate", run: tabulate::invariants_and_data },
];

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
