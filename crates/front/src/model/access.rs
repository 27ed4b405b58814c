//! How subscripts read an axis: the model's one definition of "a row's own iteration".

use super::{ExprId, Loop, LoopId, Model, Op, Scalar, Size, Subscript};

/// The access pattern of one subscript.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A slice of the whole axis.
    Whole,
    /// A loop's counter plus a constant. If it `covers` the axis, each iteration has one row of its
    /// own, and each row has one iteration.
    Counter { over: LoopId, offset: i64, covers: bool },
    /// Any other slice or index.
    Other,
}

impl Loop {
    /// Whether the counter plus `offset` runs over exactly `1:axis`.
    pub fn covers(&self, axis: &Size, offset: i64) -> bool {
        self.first.clone() + offset == Size::constant(1) && self.length == *axis
    }
}

impl Model {
    pub fn access(&self, subscript: &Subscript, axis: &Size) -> Access {
        match subscript {
            Subscript::Slice { first, length, .. }
                if *first == Size::constant(1) && length == axis =>
            {
                Access::Whole
            }
            Subscript::At { index, .. } if let Some((over, offset)) = self.as_counter(*index) => {
                Access::Counter { over, offset, covers: self[over].covers(axis, offset) }
            }
            _ => Access::Other,
        }
    }

    /// The loop whose counter an int is, and the sum of the literals that are added to that.
    fn as_counter(&self, mut id: ExprId) -> Option<(LoopId, i64)> {
        let mut offset = 0_i64;
        loop {
            let (scalar, sides) = match &self[id].op {
                &Op::Counter(over) => return Some((over, offset)),
                Op::Apply(scalar @ (Scalar::Add | Scalar::Subtract), sides) => (scalar, sides),
                _ => return None,
            };
            (id, offset) = match (scalar, &self[sides[0]].op, &self[sides[1]].op) {
                (Scalar::Add, _, &Op::Int(by)) => (sides[0], offset.checked_add(by)?),
                (Scalar::Add, &Op::Int(by), _) => (sides[1], offset.checked_add(by)?),
                (_, _, &Op::Int(by)) => (sides[0], offset.checked_sub(by)?),
                _ => return None,
            };
        }
    }

    /// Whether an operation takes in more than one row at a time, or picks rows by their position.
    pub fn mixes_rows(&self, id: ExprId, is_rows: impl Fn(&Size) -> bool) -> bool {
        let shape = |id: &ExprId| &self[*id].shape;
        let picks = |(axis, subscript): (&Size, &Subscript)| {
            is_rows(axis)
                && !matches!(
                    self.access(subscript, axis),
                    Access::Whole | Access::Counter { offset: 0, .. }
                )
        };
        match &self[id].op {
            Op::Reduce { array, axis: Some(axis), .. } => is_rows(&shape(array)[*axis]),
            Op::Reduce { array, .. } => shape(array).iter().any(is_rows),
            Op::Product(_, rows) | Op::SegmentSum { values: rows, .. } => is_rows(&shape(rows)[0]),
            Op::Matrix(_, operands) => operands.iter().flat_map(shape).any(is_rows),
            Op::Scan(scan, _) => is_rows(&self[self[*scan].over].length),
            Op::Index { base, subscripts } => shape(base).iter().zip(subscripts).any(picks),
            _ => false,
        }
    }

    /// The array that some subscripts pick `id` from, or else `id` itself.
    pub fn without_subscripts(&self, mut id: ExprId) -> ExprId {
        while let Op::Index { base, .. } = self[id].op {
            id = base;
        }
        id
    }
}
