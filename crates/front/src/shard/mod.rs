//! Proves that a model's rows can be shared out among devices, or says why they cannot. The proof
//! works on the typed model and needs no data; the compiler repeats it independently on the IR.

mod axes;
mod flow;
mod order;
mod report;
mod rules;
mod violation;

pub use axes::{RowAxis, Witness, row_axes, row_axes_with_witnesses};
use flow::{Flow, Sharding};
use serde::{Deserialize, Serialize};

use crate::diagnostic::Diagnostic;
use crate::model::{Data, DataId, Model, Size};
use crate::source::Sources;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShardPlan {
    pub row_axes: Vec<Size>,
    /// By `DataId`. If there are faults, this is the placement that they rule out.
    pub placements: Vec<Placement>,
    /// Errors, in source order. The model is safe to shard exactly if there are none.
    pub faults: Vec<Diagnostic>,
    /// `shard` and `replicate` statements that change nothing.
    pub warnings: Vec<Diagnostic>,
    /// The all-reduces that one gradient takes in turn: the longest chain of reductions over rows
    /// that depend on the parameters, the sum of the terms included.
    pub rounds: usize,
    /// By term.
    pub terms: Vec<Verdict>,
    /// By `ExprId`: whether each device has only its own rows of it.
    pub sharded_values: Vec<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placement {
    Sharded,
    Replicated,
    ReplicatedByCaller,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    /// Each device adds up its own rows of this axis.
    Sharded(Size),
    /// It is made from replicated values, which the results of reductions are.
    Replicated,
    /// It depends on the fault with this index.
    Unsafe(usize),
}

pub fn analyse(model: &Model, sources: &Sources) -> ShardPlan {
    let axes = row_axes_with_witnesses(model);
    let row_axes: Vec<Size> = axes.iter().map(|axis| axis.size.clone()).collect();
    let place = |data: &Data| match axes::row_position(&data.shape, &row_axes) {
        Some(_) => Placement::Sharded,
        None => Placement::Replicated,
    };
    let mut placements: Vec<Placement> = model.data.iter().map(place).collect();
    let warnings = report::idle_statements(model, &placements);
    for statement in model.placements.iter().filter(|statement| !statement.sharded) {
        placements[statement.data.0] = Placement::ReplicatedByCaller;
    }

    // Data that cannot be cut along its first axis does no harm as long as nothing reads it.
    let order = order::analysed(model);
    let read = model.dependencies_until(order.iter().copied(), |_| true).data();
    for (at, data) in model.data.iter().enumerate() {
        let is_across = axes::row_position(&data.shape, &row_axes) != Some(0);
        if placements[at] == Placement::Sharded && is_across && !read.contains(&DataId(at)) {
            placements[at] = Placement::Replicated;
        }
    }

    let mut flow = Flow::new(model, &row_axes, &placements, &order);
    let (mut terms, mut rounds): (Vec<_>, Vec<_>) =
        model.terms.iter().map(|term| flow.summand(term.value, &term.within, term.span)).unzip();
    for param in &model.params {
        rounds.extend(param.log_jacobian.map(|value| flow.summand(value, &[], param.span).1));
    }
    let (faults, fault_of) = report::faults(model, sources, &axes, &flow.violations);
    for verdict in &mut terms {
        if let Verdict::Unsafe(violation) = verdict {
            *violation = fault_of[*violation];
        }
    }
    let rounds = rounds.into_iter().max().unwrap_or(0);
    let sharded_values = model.ids().map(|id| flow[id].sharding != Sharding::Replicated).collect();
    ShardPlan { row_axes, placements, faults, warnings, rounds, terms, sharded_values }
}
