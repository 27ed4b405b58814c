//! Where a model depends on the positions of its rows, so that dropping one would change the
//! meaning of the others.

use forge_front::model::{Access, DimensionId, ExprId, LoopId, Model, Op, Size, Subscript};
use forge_front::source::Span;

/// Whether a size is computed from a dimension.
pub fn involves(model: &Model, size: &Size, id: DimensionId) -> bool {
    // A value of the data, as in `1:n[i]`, is what it is however many rows there are.
    let read = model.search(size.atoms(), |expr| match &model[expr].op {
        op @ (Op::Apply(..) | Op::If { .. }) => model.operands(op),
        _ => Vec::new(),
    });
    read.has(|op| *op == Op::Dimension(id))
}

/// The place of the first such use, and what it does with the rows.
pub fn first_use(model: &Model, rows: &Size, id: DimensionId) -> Option<(Span, &'static str)> {
    let axis = RowUses { model, rows, id };
    let place = |expr: ExprId| model.written(model[expr].origin).span;
    if let Some(expr) = model.ids().find(|&expr| axis.picks_rows(expr)) {
        return Some((place(expr), "depends on the positions"));
    }
    let roots: Vec<_> = model.density_roots().chain(model.output_roots()).collect();
    let user = model.dependencies(roots.clone()).iter().filter(|&e| axis.takes_row_number(e)).min();
    let user = user.or_else(|| roots.into_iter().find(|&root| axis.is_row_number(root)))?;
    Some((place(user), "uses the numbers"))
}

struct RowUses<'a> {
    model: &'a Model,
    rows: &'a Size,
    id: DimensionId,
}

impl RowUses<'_> {
    fn follows_rows(&self, over: LoopId) -> bool {
        involves(self.model, &self.model[over].length, self.id)
    }

    fn is_row_number(&self, expr: ExprId) -> bool {
        matches!(self.model[expr].op, Op::Counter(over) if self.follows_rows(over))
    }

    /// Whether it is the counter of a loop over just the rows.
    fn is_each_row(&self, expr: ExprId) -> bool {
        let model = self.model;
        matches!(model[expr].op, Op::Counter(over) if model[over].covers(self.rows, 0))
    }

    /// Whether it picks rows by number, steps through them, or lines them up with other values.
    fn picks_rows(&self, expr: ExprId) -> bool {
        let model = self.model;
        let takes_every_row = |subscript| {
            matches!(
                model.access(subscript, self.rows),
                Access::Whole | Access::Counter { offset: 0, covers: true, .. }
            )
        };
        match &model[expr].op {
            Op::Scan(scan, _) => self.follows_rows(model[*scan].over),
            Op::SegmentSum { .. } => model[expr].shape[0] == *self.rows,
            Op::Concat(items) => items.len() > 1 && model[expr].shape[0] == *self.rows,
            Op::Index { base, subscripts } => {
                model[*base].shape.iter().zip(subscripts).any(|(size, subscript)| match subscript {
                    _ if size == self.rows => !takes_every_row(subscript),
                    // As in `other[1:N]`.
                    Subscript::Slice { length, .. } => length == self.rows,
                    Subscript::At { .. } => false,
                })
            }
            _ => false,
        }
    }

    /// Whether it uses a row's number for more than finding that row or telling it from another.
    fn takes_row_number(&self, expr: ExprId) -> bool {
        let model = self.model;
        match &model[expr].op {
            Op::Index { base, subscripts } => {
                model[*base].shape.iter().zip(subscripts).any(|(size, subscript)| match subscript {
                    Subscript::At { index, .. } => size != self.rows && self.is_row_number(*index),
                    Subscript::Slice { first, length, .. } => {
                        first.atoms().chain(length.atoms()).any(|atom| self.is_row_number(atom))
                    }
                })
            }
            // The rows that stay keep their order.
            Op::Apply(scalar, both)
                if scalar.is_comparison() && both.iter().all(|&side| self.is_each_row(side)) =>
            {
                false
            }
            op => model.operands(op).into_iter().any(|operand| self.is_row_number(operand)),
        }
    }
}
