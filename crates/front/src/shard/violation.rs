//! An operation that no sharding rule allows. `report` words it for the user.

use crate::model::{CallId, DataId, ExprId, LoopId, Model, Origin};

/// The most data arrays that are remembered for one value, which keeps the analysis linear.
const MOST_SOURCES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// One row, chosen by position.
    Element,
    Slice,
    Recurrence,
    /// Any other operation along the row axis.
    Along,
    TwoRows,
    /// Work on all rows, repeated for each row.
    Nested,
    Contraction,
    Matrix,
    Density,
    Gather,
    Groups,
    /// The operation puts another axis before the rows.
    Moved,
    /// The data is declared with another axis before the rows.
    Declared(DataId),
}

#[derive(Clone, Debug)]
pub(super) struct Violation {
    pub cause: Cause,
    pub origin: Origin,
    /// The sharded data that would have to be replicated.
    pub sources: Vec<DataId>,
    /// The loops that play a part.
    pub loops: Vec<LoopId>,
    /// Where the rows at fault are read.
    pub reads: Vec<ExprId>,
    /// A later violation that describes the same fault better.
    pub superseded_by: Option<usize>,
}

impl Cause {
    pub fn code(self) -> &'static str {
        use Cause::*;
        match self {
            Element | Slice | Recurrence | Along => "shard::cross_position",
            TwoRows | Nested => "shard::pairwise",
            Contraction => "shard::contraction",
            Matrix | Density => "shard::linear_algebra",
            Gather | Groups => "shard::segment",
            Moved | Declared(_) => "shard::leading_axis",
        }
    }

    pub fn is_pairwise(self) -> bool {
        matches!(self, Cause::TwoRows | Cause::Nested)
    }

    /// What it means for a built-in to work along the rows, whatever it is made of.
    fn of_built_in(name: &str) -> Option<Cause> {
        Some(match name {
            "diff" | "cumsum" | "sort" | "reverse" | "convolve" | "hmm_marginal" => Cause::Along,
            "cholesky" | "solve" | "solve_lower" | "inverse" | "log_det" | "sign_det" => {
                Cause::Matrix
            }
            "multi_normal" | "multi_normal_cholesky" | "multi_student_t" => Cause::Density,
            "dirichlet" | "lkj_cholesky" | "multinomial" | "multinomial_trials" => Cause::Density,
            "segment_sum" | "bincount" => Cause::Groups,
            _ => return None,
        })
    }
}

impl Violation {
    pub fn new(cause: Cause, origin: Origin, sources: Vec<DataId>) -> Self {
        Self { cause, origin, sources, loops: Vec::new(), reads: Vec::new(), superseded_by: None }
    }
}

pub(super) fn add_sources(sources: &mut Vec<DataId>, more: &[DataId]) {
    for data in more {
        if let (Err(at), true) = (sources.binary_search(data), sources.len() < MOST_SOURCES) {
            sources.insert(at, *data);
        }
    }
}

/// The outermost built-in around an operation that must not work along the rows at all, and why.
pub(super) fn coupling_built_in(model: &Model, origin: Origin) -> Option<(CallId, Cause)> {
    let with_cause = |call: CallId| Some((call, Cause::of_built_in(&model[call].name)?));
    model.built_ins(origin).filter_map(with_cause).last()
}
