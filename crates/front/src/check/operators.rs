//! Prefix and infix operators.

use super::label_names::is_label;
use super::{Checked, Checker, Operand, Reported};
use crate::diagnostic::Diagnostic;
use crate::model::{Element, ExprId, Op, Scalar};
use crate::syntax::ast::{Expr, ExprKind, Infix, Prefix};

impl Checker {
    pub fn prefix(&mut self, prefix: Prefix, operand: &Expr) -> Checked<ExprId> {
        let operand = self.operand(operand)?;
        match prefix {
            Prefix::Negate => self.arithmetic(Scalar::Negate, &[operand]),
            Prefix::Not => Ok(self.not(operand.id)),
        }
    }

    /// Works along the left side of the tree, so that a long sum does not count as deep nesting.
    pub fn infix_chain(&mut self, expr: &Expr) -> Checked<ExprId> {
        let (mut leftmost, mut steps) = (expr, Vec::new());
        while let ExprKind::Infix { op, left, right, .. } = &leftmost.kind {
            steps.push((*op, right, leftmost.span));
            leftmost = left;
        }
        let mut left = match steps.pop_if(|step| step.0.compares() && is_label(leftmost)) {
            Some((op, right, span)) => self.operand(right).and_then(|right| {
                self.place.span = span;
                let label = self.label_beside(leftmost, right)?;
                Ok(Operand { id: self.infix(op, label, right)?, span })
            }),
            None => self.operand(leftmost),
        };
        for (op, right, span) in steps.into_iter().rev() {
            self.place.span = span;
            let right = match (op, left) {
                (_, Err(_)) if is_label(right) => Err(Reported),
                (_, Ok(left)) if op.compares() && is_label(right) => self.label_beside(right, left),
                (_, Ok(left)) if op.compares() => {
                    let dimension = self.model.as_label(left.id).map(|label| label.0);
                    self.require_no_bare_label(right, dimension).and_then(|()| self.operand(right))
                }
                (Infix::And | Infix::Or, Ok(left)) => {
                    self.in_branch(left.id, op == Infix::And, |checker| checker.operand(right))
                }
                _ => self.operand(right),
            };
            left = match (left, right) {
                (Ok(left), Ok(right)) => self.infix(op, left, right).map(|id| Operand { id, span }),
                _ => Err(Reported),
            };
        }
        Ok(left?.id)
    }

    fn infix(&mut self, op: Infix, left: Operand, right: Operand) -> Checked<ExprId> {
        let scalar = match op {
            Infix::MatrixMultiply => return self.matrix_product(left, right),
            Infix::Or => Scalar::Or,
            Infix::And => Scalar::And,
            Infix::Equal => Scalar::Equal,
            Infix::NotEqual => Scalar::NotEqual,
            Infix::Less | Infix::Greater => Scalar::Less,
            Infix::LessEqual | Infix::GreaterEqual => Scalar::LessEqual,
            Infix::Add => Scalar::Add,
            Infix::Subtract => Scalar::Subtract,
            Infix::Multiply => Scalar::Multiply,
            Infix::Divide => Scalar::Divide,
            Infix::FloorDivide => Scalar::FloorDivide,
            Infix::Remainder => Scalar::Remainder,
            Infix::Power => Scalar::Power,
        };
        match op {
            Infix::Greater | Infix::GreaterEqual => self.arithmetic(scalar, &[right, left]),
            _ => self.arithmetic(scalar, &[left, right]),
        }
    }

    pub fn arithmetic(&mut self, scalar: Scalar, operands: &[Operand]) -> Checked<ExprId> {
        self.broadcast(operands)?;
        let mut ids: Vec<_> = operands.iter().map(|operand| operand.id).collect();
        if scalar.is_comparison() {
            ids = self.compared(scalar, [ids[0], ids[1]]).into();
        }
        let id = self.apply(scalar, &ids);
        if self.place.in_library || !self.is_int(id) {
            return Ok(id);
        }
        if let Scalar::FloorDivide | Scalar::Remainder = scalar {
            let holds = self.apply_number(ids[1], Scalar::NotEqual, 0.0);
            let error = Diagnostic::error("data::division", "an int is divided by zero");
            self.add_check(holds, error.label(operands[1].span, "this is zero"), Vec::new());
        }
        let on_reals = match scalar {
            Scalar::Negate | Scalar::Add | Scalar::Subtract | Scalar::Multiply => scalar,
            // Only the most negative int divided by -1 overflows.
            Scalar::FloorDivide if self.int_literal(ids[1]).is_none_or(|by| by == -1) => {
                Scalar::Divide
            }
            _ => return Ok(id),
        };
        self.check_exact(Operand { id, span: self.place.span }, |checker| {
            let reals: Vec<_> = ids.iter().map(|&id| checker.real_of(id)).collect();
            checker.apply(on_reals, &reals)
        });
        Ok(id)
    }

    fn matrix_product(&mut self, left: Operand, right: Operand) -> Checked<ExprId> {
        self.each([left, right], |checker, side| {
            checker.require_axes(side, 1, "each side of `@`")
        })?;
        let batches = [left, right].map(|side| self.batch(side, 2));
        let ours = &self.shape(left.id)[batches[0].shape.len()..];
        let theirs = &self.shape(right.id)[batches[1].shape.len()..];
        let (inner, outer) = (&ours[ours.len() - 1], &ours[..ours.len() - 1]);
        if *inner != theirs[0] {
            let [inner, other] = [inner, &theirs[0]].map(|size| self.model.describe_size(size));
            let message = format!("`@` sums over axes of different sizes, {inner} and {other}");
            let error = Diagnostic::error("shape::mismatch", message)
                .help("the last axis on the left must match the rows on the right");
            return self.fail_with_shapes(error, &[right, left]);
        }
        let core = [outer, &theirs[1..]].concat();
        let shape = self.broadcast_batches(&batches)?;
        let multiply = |checker: &mut Self, position: &[ExprId]| {
            let [left, right] = [left, right].map(|side| {
                let part = checker.element(side.id, 2, position);
                checker.real_of(part)
            });
            checker.add(Op::Product(left, right), Element::Real, core)
        };
        Ok(if shape.is_empty() {
            multiply(self, &[])
        } else {
            self.in_call("@", true, self.place.span, |checker| checker.tabulate(&shape, multiply))
        })
    }
}
