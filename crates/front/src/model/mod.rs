//! The typed model: what a file means, with every name resolved, every call inlined and every
//! shape known by name. It is a graph of whole-array expressions, each remembering where it was
//! written. It needs no data.

mod access;
mod calls;
mod dependence;
mod describe;
mod expr;
mod labels;
mod limits;
mod loops;
mod observation;
mod rewrite;
mod same;
mod scatter;
mod size;

pub use access::Access;
pub use dependence::Dependencies;
pub use expr::*;
pub use labels::{LARGEST_LABEL, LabelUse, Need, StatedLabels};
pub use limits::{MOST_RECORDED, too_large};
pub use loops::Loops;
pub use observation::{Argument, Distribution, Measure, Observation, Tilde};
pub use scatter::{Placed, Scatter};
use serde::{Deserialize, Serialize};
pub use size::Size;

use crate::diagnostic::Diagnostic;
use crate::source::Span;

macro_rules! ids {
    ($($id:ident => $field:ident: $item:ty),* $(,)?) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub struct $id(pub usize);

        impl std::ops::Index<$id> for Model {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$field[id.0]
            }
        }
    )*};
}

ids! {
    ExprId => exprs: Expr,
    DimensionId => dimensions: Dimension,
    DataId => data: Data,
    ParamId => params: Param,
    LoopId => loops: Loop,
    ScanId => scans: Scan,
    OdeId => odes: Ode,
    CallId => calls: Call,
    ObservationId => observations: Observation,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Model {
    /// `in_order` puts operands before their users, as they are here until a pass redefines one.
    pub exprs: Vec<Expr>,
    /// Set by `redefine`.
    pub has_redefinitions: bool,
    pub dimensions: Vec<Dimension>,
    pub data: Vec<Data>,
    pub params: Vec<Param>,
    pub outputs: Vec<Output>,
    /// The log density is the sum of these.
    pub terms: Vec<Term>,
    /// In source order, so that the first to fail is the cause of any later failure.
    pub checks: Vec<Check>,
    pub loops: Vec<Loop>,
    pub scans: Vec<Scan>,
    pub odes: Vec<Ode>,
    pub calls: Vec<Call>,
    /// Each value whose density or distribution function is taken.
    pub observations: Vec<Observation>,
    pub placements: Vec<PlacementStatement>,
    pub exports: Vec<Export>,
    /// Present in a walker model, which has no terms.
    pub vmc: Option<VmcProblem>,
    /// The symbol table of the top level, in source order. A user's `dist` may refer to these.
    pub globals: Vec<Global>,
}

impl Model {
    pub fn ids(&self) -> impl Iterator<Item = ExprId> + use<> {
        (0..self.exprs.len()).map(ExprId)
    }

    /// The dimension that `size` is exactly.
    pub fn dimension_of(&self, size: &Size) -> Option<DimensionId> {
        if let Op::Dimension(dimension) = self[size.as_atom()?].op { Some(dimension) } else { None }
    }
}

/// A named value, or a named tuple of several.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Global {
    pub span: Span,
    pub parts: Vec<ExprId>,
}

/// Where something was written, and the innermost call through which it was inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub span: Span,
    pub call: Option<CallId>,
}

/// One inlining of a `fn` or `dist`, or one use of a built-in that expands to several operations.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    pub built_in: bool,
    pub site: Origin,
}

/// A size that a `data` declaration introduces.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dimension {
    pub name: String,
    pub span: Span,
    /// The `Op::Dimension`.
    pub value: ExprId,
    /// What the model needs of its labels, if the data gives it any.
    pub uses: Vec<LabelUse>,
    pub labels: Option<StatedLabels>,
    /// The labels that the model picks or compares with, each where it is first written.
    pub named: Vec<(String, Span)>,
}

impl Dimension {
    pub fn new(name: String, span: Span, value: ExprId) -> Dimension {
        Dimension { name, span, value, uses: Vec::new(), labels: None, named: Vec::new() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Data {
    pub name: String,
    pub span: Span,
    pub kind: DataKind,
    /// Each size refers only to dimensions and to earlier data.
    pub shape: Vec<Size>,
    pub from: From,
    /// The one table to look in.
    pub table: Option<String>,
    /// Whether the data may lack it, since nothing that is computed reads it.
    pub is_optional: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum DataKind {
    Real,
    Int,
    /// Ints in `1..=size`. Loading must ensure that, since they index without a check.
    Index(Size),
}

/// Which key or columns hold a data array.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum From {
    Name(String),
    Columns(Vec<String>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Param {
    pub name: String,
    pub span: Span,
    /// The `Op::Param` that the rest of the model uses.
    pub value: ExprId,
    /// The `Op::Free`: the unconstrained coordinates, of any shape.
    pub free: ExprId,
    /// `value` in terms of `free` and of earlier parameters' `value`.
    pub constrained: ExprId,
    /// The sum of its elements is the log Jacobian of `constrained`. Absent where that is zero.
    pub log_jacobian: Option<ExprId>,
    /// `free` in terms of `value` and of earlier parameters' `value`. Not finite, in at least one
    /// element, where `value` breaks the constraint.
    pub unconstrained: ExprId,
    /// With the shape of `value`. In a walker model it may be a draw.
    pub start: Option<ExprId>,
    /// Whether its constraint leaves it a finite volume, so that a flat prior is proper.
    pub has_finite_volume: bool,
    /// Whether its type truncates its prior, which is therefore divided by the mass that is left.
    pub is_renormalised: bool,
}

impl Param {
    /// One with no constraint and no start, from its `Op::Param` and its `Op::Free`.
    pub fn plain(name: String, span: Span, value: ExprId, free: ExprId) -> Self {
        Self {
            name,
            span,
            value,
            free,
            constrained: free,
            log_jacobian: None,
            unconstrained: value,
            start: None,
            has_finite_volume: false,
            is_renormalised: false,
        }
    }
}

/// A variational Monte Carlo problem, for one walker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VmcProblem {
    pub walkers: Vec<Walker>,
    /// The statement, and the real log|ψ|, which is `-inf` outside the walkers' bounds.
    pub wavefunction: (Span, ExprId),
    pub potential: (Span, ExprId),
    /// The groups of the `antisymmetric` statement.
    pub antisymmetric: Vec<Particles>,
    /// What the potential gives to `coulomb` and `repulsion`.
    pub electrons: Vec<Particles>,
}

/// An array of some of a walker's coordinates, as the user wrote it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Particles {
    pub span: Span,
    pub value: ExprId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Walker {
    pub name: String,
    pub span: Span,
    /// The `Op::Walker`.
    pub value: ExprId,
    /// With the shape of `value`. It depends on data and draws alone.
    pub start: ExprId,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    pub name: String,
    pub span: Span,
    pub value: ExprId,
}

/// One level of the loops and branches around a term or check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Enclosing {
    Loop(LoopId),
    /// Holds where a scalar is nonzero (`true`) or zero (`false`).
    Branch(ExprId, bool),
}

impl Enclosing {
    pub fn loops(within: &[Enclosing]) -> impl Iterator<Item = LoopId> + '_ {
        within.iter().filter_map(|level| match *level {
            Enclosing::Loop(over) => Some(over),
            Enclosing::Branch(..) => None,
        })
    }

    pub fn is_branch(&self) -> bool {
        matches!(self, Enclosing::Branch(..))
    }
}

/// A `~` or `target +=`: adds every element of `value`, in every iteration of `within`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Term {
    pub span: Span,
    /// Outermost first.
    pub within: Vec<Enclosing>,
    /// Real. NaN counts as `-inf`.
    pub value: ExprId,
    /// What to show when an element is not finite: a distribution's value and arguments by name.
    /// Each broadcasts against `value`; those that cannot are left out.
    pub shown: Vec<(String, ExprId)>,
    /// The `~` statement of which `value` is the expansion. A `target +=` has none.
    pub tilde: Option<Tilde>,
}

impl Term {
    /// `target += value`, at the top level.
    pub fn target(span: Span, value: ExprId) -> Self {
        Self { span, within: Vec::new(), value, shown: Vec::new(), tilde: None }
    }
}

/// A condition that must hold for every element of `holds`, in every iteration of `within`.
/// It is tested at load if all of that depends on data alone, and otherwise at each evaluation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    /// Outermost first. Includes the loops of enclosing comprehensions and scans.
    pub within: Vec<Enclosing>,
    /// Int; nonzero where all is well.
    pub holds: ExprId,
    /// The error. In its message, `{0}`, `{1}`, … stand for `values` at the first element that
    /// fails. The position (row, loop counters, file and line) is added when it is reported.
    pub error: Diagnostic,
    /// Each broadcasts against `holds`.
    pub values: Vec<ExprId>,
    /// The data array whose first axis is the first axis of `holds`, if there is an obvious one.
    pub rows_of: Option<DataId>,
    /// Whether it guards an `output`, and so need hold only at the draws.
    pub in_output: bool,
}

/// The counter of a `for`, comprehension or `scan`. It runs from `first`, `length` times, or not at
/// all if `length` is negative.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loop {
    /// Absent where the compiler made the loop, as in mapping a function over an array.
    pub name: Option<String>,
    pub span: Span,
    pub first: Size,
    pub length: Size,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scan {
    pub over: LoopId,
    /// Each state's start and next value, which have one type and shape.
    pub states: Vec<(ExprId, ExprId)>,
}

/// `dy/dt = slope`, from `start` `[D]` at `start_time`, reported at `times` `[T]`. All are real.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ode {
    /// `[D]`, in terms of this ODE's `Op::OdeTime` and `Op::OdeState`.
    pub slope: ExprId,
    pub start: ExprId,
    pub start_time: ExprId,
    pub times: ExprId,
    pub relative_tolerance: ExprId,
    /// 0 if it is to follow the scale of each state.
    pub absolute_tolerance: ExprId,
}

/// One name in a `shard` or `replicate` statement.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlacementStatement {
    pub data: DataId,
    pub sharded: bool,
    pub span: Span,
}

/// An `export fn`, as a model whose one term is the function's value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Export {
    pub name: String,
    pub span: Span,
    /// This parameter and those after it are the arguments. Nothing reads those before.
    pub first_argument: ParamId,
    pub model: Model,
}

impl Export {
    pub fn arguments(&self) -> &[Param] {
        &self.model.params[self.first_argument.0..]
    }
}
