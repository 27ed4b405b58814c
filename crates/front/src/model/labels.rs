//! What a model asks of the labels of its dimensions. Only the data can say whether they give it.

use serde::{Deserialize, Serialize};

use super::{DimensionId, ExprId, Model, Op, Scalar};
use crate::source::Span;

/// No label that is used as an int is further from zero.
pub const LARGEST_LABEL: u64 = 1 << 53;

/// Labels that are just `1..=size` meet every need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Need {
    /// The labels are numbers, since an index stands for one.
    Reals,
    /// They are whole numbers.
    Ints,
    /// They are whole numbers, or else text with a key, since an index ends a range.
    Count,
    /// None is a number below 1, since such a number stands among their positions for "no label".
    Positive,
    /// Their order is known.
    Order,
    /// Their order is known and none has been dropped, since the model steps from each to the next.
    Steps,
    /// Their order is known, and is that of their values if they have any.
    Ascending,
    /// The steps between them may be taken as equal, since a counter stands for a real.
    Spacing,
    /// The next label is the next position, since a subscript such as `g - 1` could mean either.
    Consecutive,
    /// Their order is known, and an int within `1..=size` that is made from the size is a position.
    /// Unless it reaches the last, it could also be a label counted from 0.
    Within { reaches_last: bool },
    /// Their order is known, and no label can be mistaken for a position.
    Apart,
    /// Their order is known and they are text, so that an index can only mean its position.
    Position,
    /// The same, since an index is in one calculation with what may be a position.
    Unmixed,
}

/// Labels that the model itself gives a dimension, in their order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StatedLabels {
    pub texts: Vec<String>,
    /// Whether they are the names in a `from`, and not a list in an `index`.
    pub are_columns: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LabelUse {
    pub need: Need,
    /// The first place that has this need.
    pub span: Span,
}

impl Model {
    /// The dimension and the positions, if an int is the labels at those.
    pub fn as_label(&self, id: ExprId) -> Option<(DimensionId, ExprId)> {
        match &self[id].op {
            Op::Apply(Scalar::Label(dimension), position) => Some((*dimension, position[0])),
            _ => None,
        }
    }
}
