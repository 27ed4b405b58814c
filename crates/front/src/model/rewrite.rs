//! Rewriting the graph in place. An `ExprId` keeps its meaning as a place in the model, so what was
//! found before a rewrite can still be looked up after it.

use super::{Element, Expr, ExprId, Model, Op, Param, ParamId, Size};
use crate::source::Span;

impl Model {
    /// Adds an expression with the stage and origin of `like`. Nothing is checked or folded.
    pub fn push(&mut self, op: Op, element: Element, shape: Vec<Size>, like: ExprId) -> ExprId {
        let Expr { stage, origin, .. } = self[like];
        self.exprs.push(Expr { op, element, shape, stage, origin, rows: None });
        ExprId(self.exprs.len() - 1)
    }

    /// Has every user of `id` get `op` in its place. That must have the same type and shape, be known
    /// no later, and read neither `id` nor any further loop.
    pub fn redefine(&mut self, id: ExprId, op: Op) {
        self.exprs[id.0].op = op;
        self.has_redefinitions = true;
    }

    /// An unconstrained parameter to put at `slot` in `params`. `like` depends on parameters.
    pub fn new_param(&mut self, slot: ParamId, name: String, span: Span, like: &Expr) -> Param {
        let [value, free] = [Op::Param(slot), Op::Free(slot)].map(|op| {
            self.exprs.push(Expr { op, element: Element::Real, ..like.clone() });
            ExprId(self.exprs.len() - 1)
        });
        Param::plain(name, span, value, free)
    }
}
