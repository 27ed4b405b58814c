//! Indexing, slicing and gathering. Each subscript is proved to be in range, or checked.

use super::label_names::is_label;
use super::positions::Axis;
use super::{Checked, Checker, Operand};
use crate::diagnostic::{Diagnostic, count};
use crate::model::{ExprId, Op, Scalar, Size, Subscript};
use crate::source::Span;
use crate::syntax::ast::{self, Expr};

enum Written {
    At(Operand),
    Range(Span, Size, Size),
    Whole,
}

impl Checker {
    /// The first value and the length of a range.
    pub fn range(&mut self, range: &ast::Range) -> Checked<(Size, Size)> {
        let ends = self.each([&range.first, &range.last], |checker, end| {
            let end = checker.operand(end)?;
            checker.require_size(end, "each end of a range")
        })?;
        let length = ends[1].clone() - &ends[0] + 1;
        self.note_mixed_size(&length, range.first.span.to(range.last.span));
        let length = length.as_constant().map_or(length, |known| Size::constant(known.max(0)));
        Ok((ends[0].clone(), length))
    }

    pub fn subscripted(&mut self, base: &Expr, subscripts: &[ast::Subscript]) -> Checked<ExprId> {
        let base = self.operand(base);
        let written = self.each(subscripts.iter().enumerate(), |checker, (axis, subscript)| {
            let size = base.ok().and_then(|base| checker.shape(base.id).get(axis).cloned());
            match subscript {
                ast::Subscript::At(label) if is_label(label) => {
                    // Too many subscripts are reported below.
                    let Some(size) = size else { return Ok(Written::Whole) };
                    checker.label_subscript(label, base?, &size).map(Written::At)
                }
                ast::Subscript::At(index) => {
                    let dimension = size.and_then(|size| checker.model.dimension_of(&size));
                    checker.require_no_bare_label(index, dimension)?;
                    checker.written(subscript)
                }
                _ => checker.written(subscript),
            }
        });
        let (base, written) = (base?, written?);
        if written.len() > self.rank(base.id) {
            let (name, axes) = (self.quoted(base.span, "this"), count(self.rank(base.id), "axis"));
            let message =
                format!("{name} has {axes}, but is given {}", count(written.len(), "subscript"));
            return self.fail_with_shapes(Diagnostic::error("shape::rank", message), &[base]);
        }
        let indices = written.iter().filter_map(|subscript| match subscript {
            Written::At(index) => Some(*index),
            _ => None,
        });
        self.broadcast(&indices.collect::<Vec<_>>())?;

        let shape = self.shape(base.id).to_vec();
        let subscripts =
            self.each(written.into_iter().zip(shape), |checker, (written, size)| {
                let axis = Axis { size: &size, of: Some(base.id), span: base.span };
                Ok(match written {
                    Written::At(index) => {
                        let id = checker.position_on(index, axis)?;
                        checker.subscript_at(base, Operand { id, ..index }, &size)
                    }
                    Written::Range(span, first, length) => {
                        checker.slice_on(&first, &length, axis, span);
                        checker.slice(base, span, first, length, &size)
                    }
                    Written::Whole => {
                        Subscript::Slice { first: Size::constant(1), length: size, proved: true }
                    }
                })
            })?;
        Ok(self.index(base.id, subscripts))
    }

    fn written(&mut self, subscript: &ast::Subscript) -> Checked<Written> {
        Ok(match subscript {
            ast::Subscript::At(index) => {
                let index = self.operand(index)?;
                self.require_int(index, "an index")?;
                self.require_no_mask(index)?;
                self.require_data_or_draw(index, "an index")?;
                Written::At(index)
            }
            ast::Subscript::Range(range) => {
                let (first, length) = self.range(range)?;
                Written::Range(range.first.span.to(range.last.span), first, length)
            }
            ast::Subscript::Whole => Written::Whole,
        })
    }

    /// A comparison gives 0 or 1, so as an index it would pick the first element or none.
    fn require_no_mask(&mut self, index: Operand) -> Checked<()> {
        if !matches!(self.model[index.id].op, Op::Apply(scalar, _) if scalar.is_test()) {
            return Ok(());
        }
        let help = "there are no masks; `x[which(f == 1)]` picks the rows where a condition holds";
        let error = Diagnostic::error("type::mismatch", "a condition cannot be an index");
        self.fail(error.label(index.span, "this is 0 or 1, and does not select rows").help(help))
    }

    pub fn subscript_at(&mut self, base: Operand, index: Operand, size: &Size) -> Subscript {
        let proved = self.proves_in_range(index.id, size);
        if !proved && !self.place.in_library {
            let limit = self.size_value(size);
            let outside =
                self.known[index.id].size.as_ref().is_some_and(|at| self.escapes(at, at, size));
            let holds = if outside { self.int(0) } else { self.between(index.id, index.id, limit) };
            let error = self.out_of_range("index {0}", "{1}", base, index.span);
            self.add_check(holds, error, vec![index.id, limit]);
        }
        Subscript::At { index: index.id, proved }
    }

    pub fn proves_in_range(&self, index: ExprId, size: &Size) -> bool {
        let (Some(low), Some(high)) = self.bounds(index) else { return false };
        self.proves_at_least(&low, 1) && self.proves_at_most(&high, size, &[&high])
    }

    fn slice(
        &mut self,
        base: Operand,
        span: Span,
        first: Size,
        length: Size,
        size: &Size,
    ) -> Subscript {
        let last = first.clone() + &length + -1;
        let proved = length == Size::default()
            || self.proves_at_least(&first, 1) && self.proves_at_most(&last, size, &[&last]);
        if !proved && !self.place.in_library {
            let [from, to, limit] = [&first, &last, size].map(|size| self.size_value(size));
            let holds = if self.escapes(&first, &last, size) && self.proves_at_least(&length, 1) {
                self.int(0)
            } else {
                let empty = self.apply(Scalar::Less, &[to, from]);
                let inside = self.between(from, to, limit);
                self.apply(Scalar::Or, &[empty, inside])
            };
            let error = self.out_of_range("slice {0}:{1}", "{2}", base, span);
            self.add_check(holds, error, vec![from, to, limit]);
        }
        Subscript::Slice { first, length, proved }
    }

    /// Whether `first:last` surely reaches outside `1:size`.
    fn escapes(&self, first: &Size, last: &Size, size: &Size) -> bool {
        self.proves_at_most(first, &Size::default(), &[first])
            || self.proves_at_most(&(size.clone() + 1), last, &[last])
    }

    /// `1 <= first && last <= limit`.
    pub fn between(&mut self, first: ExprId, last: ExprId, limit: ExprId) -> ExprId {
        let above = self.number_apply(1.0, Scalar::LessEqual, first);
        let below = self.apply(Scalar::LessEqual, &[last, limit]);
        self.apply(Scalar::And, &[above, below])
    }

    fn out_of_range(&self, what: &str, limit: &str, base: Operand, span: Span) -> Diagnostic {
        let name = self.quoted(base.span, "the array");
        let message = format!("{what} is outside the range 1:{limit} of {name}");
        let shape = self.shape_phrase(self.shape(base.id));
        Diagnostic::error("data::index", message)
            .label(span, "out of range")
            .help(format!("{name} {shape}, and indices start at 1"))
    }
}
