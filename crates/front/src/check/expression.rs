//! Expressions and blocks.

use super::names::Namespace;
use super::scope::{Meaning, Value};
use super::{Checked, Checker, Operand, Reported};
use crate::diagnostic::Diagnostic;
use crate::model::ExprId;
use crate::source::Span;
use crate::syntax::ast::{Block, Expr, ExprKind, Infix, Let, Name};

impl Checker {
    pub fn value(&mut self, expr: &Expr) -> Checked<Value> {
        let value = self.deeper(expr.span, |checker| checker.value_here(expr))?;
        for &id in value.parts() {
            self.require_few_axes(self.rank(id), expr.span)?;
            self.require_short_chain(id, expr.span)?;
        }
        Ok(value)
    }

    fn value_here(&mut self, expr: &Expr) -> Checked<Value> {
        let id = match &expr.kind {
            ExprKind::Int(value) => self.int(*value),
            ExprKind::Real(value) => self.real(*value),
            ExprKind::Text(_) => return self.misplaced_label(expr.span),
            ExprKind::Name(name) => match self.value_named(name)? {
                Value::Array(id) => self.labelled(name, id),
                tuple => return Ok(tuple),
            },
            ExprKind::Prefix(prefix, operand) => self.prefix(*prefix, operand)?,
            ExprKind::Infix { .. } => self.infix_chain(expr)?,
            ExprKind::Call(call) => return self.call(call),
            ExprKind::Index { base, subscripts } => self.subscripted(base, subscripts)?,
            ExprKind::Tuple(parts) => {
                let parts = self.each(parts, Self::operand)?;
                return Ok(Value::Tuple(parts.iter().map(|part| part.id).collect()));
            }
            ExprKind::Stack(items) => self.stacked(items)?,
            ExprKind::Block(block) => return self.block(block),
            ExprKind::Comprehension { body, name, range } => {
                self.comprehended(body, name, range)?
            }
            ExprKind::If { condition, then, otherwise } => {
                return self.conditional(condition, then, otherwise);
            }
            ExprKind::Scan { name, range, states, start, body } => {
                return self.scan(name, range, states, start, body);
            }
        };
        Ok(Value::Array(id))
    }

    pub fn operand(&mut self, expr: &Expr) -> Checked<Operand> {
        let value = self.value(expr)?;
        let operand = self.single(value, expr.span)?;
        // An argument that the library passes on as it is still stands for the user's text.
        let given = self.given.iter().filter(|_| self.place.in_library);
        Ok(given.copied().find(|given| given.id == operand.id).unwrap_or(operand))
    }

    pub fn single(&mut self, value: Value, span: Span) -> Checked<Operand> {
        match value {
            Value::Array(id) => Ok(Operand { id, span }),
            Value::Tuple(parts) => self.fail(
                Diagnostic::error("type::tuple", "a tuple cannot be used here")
                    .label(span, format!("this is a tuple of {}", parts.len()))
                    .help("take it apart with `let (a, b) = …`; an array is written `[a, b]`"),
            ),
        }
    }

    /// The parts of a value that must have `count` of them.
    pub fn unpack(&mut self, value: Value, count: usize, span: Span) -> Checked<Vec<ExprId>> {
        if value.parts().len() == count {
            return Ok(value.parts().to_vec());
        }
        let phrase = |count| match count {
            1 => "a single value".into(),
            _ => format!("a tuple of {count}"),
        };
        let error = Diagnostic::error("type::tuple", format!("{} is needed here", phrase(count)));
        self.fail(error.label(span, format!("this is {}", phrase(value.parts().len()))))
    }

    pub fn block(&mut self, block: &Block) -> Checked<Value> {
        self.nested(|checker| checker.open_block(block))
    }

    pub fn block_operand(&mut self, block: &Block) -> Checked<Operand> {
        self.block(block).and_then(|value| self.single(value, block.value.span))
    }

    /// Leaves the block's names in scope.
    pub fn open_block(&mut self, block: &Block) -> Checked<Value> {
        for binding in &block.lets {
            let bound = self.bind_let(binding);
            // Later faults in the library would only repeat this one, at the same call.
            if self.place.in_library {
                bound?;
            }
        }
        self.value(&block.value)
    }

    pub fn bind_let(&mut self, binding: &Let) -> Checked<()> {
        let value = self.value(&binding.value);
        let outcome = if value.is_ok() { Ok(()) } else { Err(Reported) };
        match (&binding.names[..], value) {
            ([name], Ok(tuple @ Value::Tuple(_))) => {
                self.declare(name, Namespace::Value, Meaning::Value(tuple));
            }
            (names, value) => {
                let parts =
                    value.and_then(|value| self.unpack(value, names.len(), binding.value.span));
                self.declare_parts(names, parts);
            }
        }
        if let [name] = &binding.names[..] {
            self.expect_use(name);
        }
        outcome
    }

    pub fn declare_parts(&mut self, names: &[Name], parts: Checked<Vec<ExprId>>) {
        for (at, name) in names.iter().enumerate() {
            self.declare_array(name, parts.as_ref().map(|parts| parts[at]).map_err(|&error| error));
        }
    }

    fn stacked(&mut self, items: &[Expr]) -> Checked<ExprId> {
        let items = self.each(items, Self::operand)?;
        let shape = self.shape(items[0].id);
        if let Some(&odd) = items.iter().find(|item| self.shape(item.id) != shape) {
            let error = Diagnostic::error("shape::mismatch", "the items of a list differ in shape")
                .help("`concat` joins arrays end to end, and `columns` stretches scalars");
            return self.fail_with_shapes(error, &[odd, items[0]]);
        }
        Ok(self.stack(items.iter().map(|item| item.id).collect()))
    }

    fn conditional(&mut self, written: &Expr, then: &Block, otherwise: &Block) -> Checked<Value> {
        let Ok(condition) = self.operand(written) else {
            return self.each([then, otherwise], Self::block).and(Err(Reported));
        };
        let branch = |checker: &mut Self, taken: bool| {
            let block = if taken { then } else { otherwise };
            checker.in_branch(condition.id, taken, |checker| checker.open_block(block))
        };
        let [yes, no] = match self.truth(condition.id).filter(|_| self.place.in_library) {
            // The library's other branch matters only if it could make an int result real.
            Some(truth) => {
                let live = branch(self, truth)?;
                if tests_rank(written) || !live.parts().iter().any(|&part| self.is_int(part)) {
                    return Ok(live);
                }
                let dead = branch(self, !truth);
                if truth { [Ok(live), dead] } else { [dead, Ok(live)] }
            }
            None => [true, false].map(|taken| branch(self, taken)),
        };
        let (yes, no) = (yes?, no?);
        let no = self.unpack(no, yes.parts().len(), otherwise.value.span)?;
        let parts = self.each(yes.parts().iter().zip(no), |checker, (&yes, no)| {
            let yes = Operand { id: yes, span: then.value.span };
            let no = Operand { id: no, span: otherwise.value.span };
            checker.broadcast(&[condition, yes, no])?;
            Ok(checker.select(condition.id, yes.id, no.id))
        })?;
        Ok(Value::from_parts(parts))
    }
}

/// Whether a condition is `_rank(x) == n`, whose branches need not both make sense.
fn tests_rank(condition: &Expr) -> bool {
    matches!(&condition.kind, ExprKind::Infix { op: Infix::Equal, left, .. }
        if matches!(&left.kind, ExprKind::Call(call) if call.name.text == "_rank"))
}
