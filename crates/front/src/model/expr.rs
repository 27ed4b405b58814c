//! Whole-array expressions. Each is a total function, and what could fail is a separate `Check`.

use forge_runtime::kernels::{Function, Matrix, Variate};
use serde::{Deserialize, Serialize};

use super::{DataId, DimensionId, ExprId, LoopId, OdeId, Origin, ParamId, ScanId, Size};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Expr {
    pub op: Op,
    pub element: Element,
    /// An axis whose size is negative is empty.
    pub shape: Vec<Size>,
    pub stage: Stage,
    pub origin: Origin,
    /// The data array whose rows are this value's rows, by which a message can name a row.
    pub rows: Option<DataId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Element {
    Int,
    Real,
}

/// The binding time of a value: the earliest time at which it is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    #[default]
    Constant,
    Data,
    Parameter,
    Random,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    /// A literal.
    Int(i64),
    /// The bits of an `f64`.
    Real(u64),
    /// The size of a dimension.
    Dimension(DimensionId),
    /// A `data` array or scalar.
    Data(DataId),
    /// A parameter's value, within its constraint.
    Param(ParamId),
    /// A parameter's unconstrained coordinates.
    Free(ParamId),
    /// One of a walker model's `walker` arrays, by its place among them.
    Walker(usize),
    /// Within a loop's body, its counter.
    Counter(LoopId),
    /// Within a scan's body, one of its states before the step.
    State(ScanId, usize),
    /// The same before an earlier step, or this one. A loop within the body counts those steps.
    EarlierState(ScanId, usize, LoopId),
    /// One of a scan's states after each step, stacked.
    Scan(ScanId, usize),
    /// Within an ODE's slope, the time.
    OdeTime(OdeId),
    /// Within an ODE's slope, the state `[D]`.
    OdeState(OdeId),
    /// The solution `[T, D]`.
    Ode(OdeId),
    /// Element by element. Shapes align at the last axis and a constant size 1 stretches. Int
    /// operands become reals wherever another operand or the operation needs that.
    Apply(Scalar, Vec<ExprId>),
    /// Broadcasts and converts like `Apply`. Nonzero is true.
    If { condition: ExprId, then: ExprId, otherwise: ExprId },
    /// One subscript for each leading axis. Arrays of indices broadcast together, and their axes
    /// go where the first such array stood; a scalar index just drops its axis.
    Index { base: ExprId, subscripts: Vec<Subscript> },
    /// Along a new first axis. Int items become reals if the result is real.
    Stack(Vec<ExprId>),
    /// Along the first axis. Int items become reals if the result is real.
    Concat(Vec<ExprId>),
    /// The values of `body` in each iteration, stacked.
    Comprehension { over: LoopId, body: ExprId },
    /// Over one axis, from 0, or over everything. The result has the element type of `array`.
    Reduce { reduction: Reduction, array: ExprId, axis: Option<usize> },
    /// `@` on reals of rank 1 or 2.
    Product(ExprId, ExprId),
    /// Adds row `i` of `values` to row `groups[i]` of the result. `groups` is in range, from 1.
    SegmentSum { values: ExprId, groups: ExprId },
    /// On reals of exactly the ranks that `Matrix` documents. `Order` counts from 0.
    Matrix(Matrix, Vec<ExprId>),
    /// The real scalar `value`, but with the given derivative in each of some real scalars, and
    /// none in anything else. With no `partials` it stops the gradient.
    CustomDerivative { value: ExprId, partials: Vec<(ExprId, ExprId)> },
    /// A real scalar, drawn independently for each `site` and each iteration of `within`.
    Random { variate: Variate, arguments: Vec<ExprId>, site: usize, within: Vec<LoopId> },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Subscript {
    /// An int scalar or array, from 1. Unless `proved` to be in range whenever its loops run, it
    /// has a `Check` and is clamped.
    At { index: ExprId, proved: bool },
    /// `length` elements from `first` on, with `proved` as above.
    Slice { first: Size, length: Size, proved: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reduction {
    Sum,
    Product,
    /// NaN if any element is.
    Max,
    Min,
    /// The largest element that is not NaN, with a stop gradient: the shift in log-sum-exp.
    Peak,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scalar {
    // These keep ints, which wrap.
    Negate,
    Abs,
    Add,
    Subtract,
    Multiply,
    /// Floors. An int divided by zero gives 0.
    FloorDivide,
    /// Has the sign of the divisor. An int divided by zero leaves 0.
    Remainder,
    // These give an int, 0 or 1.
    Equal,
    NotEqual,
    Less,
    LessEqual,
    /// Both sides are evaluated. Nonzero is true.
    And,
    Or,
    Not,
    /// Whether it is nonzero, with the hint that it hardly ever is.
    Rarely,
    // These give a real.
    ToReal,
    Divide,
    Power,
    Atan2,
    Sqrt,
    Floor,
    Ceil,
    Function(Function),
    /// The first times the second, but 0 wherever the first is 0, whatever the second is.
    Scale,
    /// Floors a real to an int, saturating; NaN gives 0.
    ToInt,
    /// The int that the label at a position spells. It is the position itself where that is out of
    /// range, or the dimension's labels are not all ints.
    Label(DimensionId),
    /// The same for reals.
    RealLabel(DimensionId),
    /// The position of one of the labels that the model names. Its operand is the dimension.
    Position(DimensionId, usize),
}

impl Subscript {
    /// The indices among `subscripts`, without the slices.
    pub fn indices(subscripts: &[Subscript]) -> impl Iterator<Item = ExprId> + '_ {
        subscripts
            .iter()
            .filter_map(|one| if let Self::At { index, .. } = *one { Some(index) } else { None })
    }
}

impl Scalar {
    pub fn is_ordering(self) -> bool {
        matches!(self, Self::Less | Self::LessEqual)
    }

    pub fn is_comparison(self) -> bool {
        self.is_ordering() || matches!(self, Self::Equal | Self::NotEqual)
    }

    /// A comparison or a logical operator.
    pub fn is_test(self) -> bool {
        self.is_comparison() || matches!(self, Self::And | Self::Or | Self::Not)
    }
}
