//! Constant folding, so that sizes are known and guards that must hold disappear. Only
//! exactly rounded operations are folded, since their bits are the same on every back end.

use crate::check::Checker;
use crate::model::{ExprId, Op, Scalar};

impl Checker {
    pub fn literal(&self, id: ExprId) -> Option<f64> {
        match self.model[id].op {
            Op::Int(value) => Some(value as f64),
            Op::Real(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    pub fn int_literal(&self, id: ExprId) -> Option<i64> {
        if let Op::Int(value) = self.model[id].op { Some(value) } else { None }
    }

    pub fn truth(&self, id: ExprId) -> Option<bool> {
        self.literal(id).map(|value| value != 0.0)
    }

    pub fn fold(&mut self, scalar: Scalar, operands: &[ExprId]) -> Option<ExprId> {
        let (left, right) = (operands[0], operands[operands.len() - 1]);
        if let Scalar::And | Scalar::Or = scalar {
            let logic = |checker: &mut Self, a, b| checker.fold_logic(scalar == Scalar::Or, a, b);
            return logic(self, left, right).or_else(|| logic(self, right, left));
        }
        if let (Some(a), Some(b)) = (self.int_literal(left), self.int_literal(right))
            && let Some(value) = on_ints(scalar, a, b)
        {
            return Some(self.int(value));
        }
        let (a, b) = (self.literal(left)?, self.literal(right)?);
        match to_int(scalar, a, b) {
            Some(value) => Some(self.int(value)),
            None => on_reals(scalar, a, b).map(|value| self.real(value)),
        }
    }

    /// `decisive` is the truth value that settles the result alone.
    fn fold_logic(&mut self, decisive: bool, literal: ExprId, other: ExprId) -> Option<ExprId> {
        if self.truth(literal)? == decisive {
            return (self.rank(other) == 0).then(|| self.int(decisive.into()));
        }
        if self.known.is_truth_value(other) {
            return Some(other);
        }
        Some(self.apply_number(other, Scalar::NotEqual, 0.0))
    }
}

fn on_ints(scalar: Scalar, a: i64, b: i64) -> Option<i64> {
    let floored = || {
        let inexact_below_zero = a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
        a.wrapping_div(b) - i64::from(inexact_below_zero)
    };
    Some(match scalar {
        Scalar::Negate => a.wrapping_neg(),
        Scalar::Abs => a.wrapping_abs(),
        Scalar::Add => a.wrapping_add(b),
        Scalar::Subtract => a.wrapping_sub(b),
        Scalar::Multiply => a.wrapping_mul(b),
        Scalar::FloorDivide | Scalar::Remainder if b == 0 => 0,
        Scalar::FloorDivide => floored(),
        Scalar::Remainder => a.wrapping_sub(floored().wrapping_mul(b)),
        Scalar::Equal => (a == b).into(),
        Scalar::NotEqual => (a != b).into(),
        Scalar::Less => (a < b).into(),
        Scalar::LessEqual => (a <= b).into(),
        _ => return None,
    })
}

fn to_int(scalar: Scalar, a: f64, b: f64) -> Option<i64> {
    Some(match scalar {
        Scalar::Equal => (a == b).into(),
        Scalar::NotEqual => (a != b).into(),
        Scalar::Less => (a < b).into(),
        Scalar::LessEqual => (a <= b).into(),
        Scalar::Not => (a == 0.0).into(),
        Scalar::Rarely => (a != 0.0).into(),
        Scalar::ToInt => a.floor() as i64,
        _ => return None,
    })
}

fn on_reals(scalar: Scalar, a: f64, b: f64) -> Option<f64> {
    Some(match scalar {
        Scalar::ToReal => a,
        Scalar::Negate => -a,
        Scalar::Abs => a.abs(),
        Scalar::Add => a + b,
        Scalar::Subtract => a - b,
        Scalar::Multiply => a * b,
        Scalar::Divide => a / b,
        Scalar::Sqrt => a.sqrt(),
        Scalar::Floor => a.floor(),
        Scalar::Ceil => a.ceil(),
        _ => return None,
    })
}
