//! Building arrays and taking them apart.

use crate::check::arguments::Operands;
use crate::check::positions::Axis;
use crate::check::{Checked, Checker, Operand};
use crate::diagnostic::Diagnostic;
use crate::model::{ExprId, Op, Reduction, Scalar, Size, Subscript};
use crate::source::Span;

pub fn to_int(checker: &mut Checker, _: &str, given: &Operands) -> Checked<ExprId> {
    let value = given.at(0);
    checker.require_data_or_draw(value, "the argument of `int`")?;
    Ok(checker.checked_int(value, "{0} does not fit in an int"))
}

pub fn len(checker: &mut Checker, _: &str, given: &Operands) -> Checked<ExprId> {
    let size = checker.first_axis(given.at(0))?;
    checker.check_length(given.at(0), &size);
    Ok(checker.size_value(&size))
}

pub fn end(checker: &mut Checker, name: &str, given: &Operands) -> Checked<ExprId> {
    let array = given.at(0);
    let size = checker.first_axis(array)?;
    checker.check_element(name, array, &size);
    checker.need_row_order(array.id);
    let index = if name == "first" { checker.int(1) } else { checker.size_value(&size) };
    let proved = checker.proves_in_range(index, &size);
    Ok(checker.index(array.id, vec![Subscript::At { index, proved }]))
}

pub fn earlier(checker: &mut Checker, _: &str, given: &Operands) -> Checked<ExprId> {
    checker.earlier_states(given.at(0))
}

pub fn concat(checker: &mut Checker, _: &str, given: &Operands) -> Checked<ExprId> {
    let written = given.all();
    let as_array = |piece: &Operand| match checker.rank(piece.id) {
        0 => checker.stack(vec![piece.id]),
        _ => piece.id,
    };
    let pieces: Vec<_> = written.iter().map(as_array).collect();
    let mut shape = checker.shape(pieces[0]).to_vec();
    shape[0] = Size::default();
    for (&piece, &operand) in pieces.iter().zip(&written) {
        if checker.shape(piece)[1..] != shape[1..] {
            let message = "the pieces of `concat` may differ only in their first axis";
            let error = Diagnostic::error("shape::mismatch", message);
            return checker.fail_with_shapes(error, &[operand, written[0]]);
        }
        let length = checker.shape(piece)[0].clone();
        checker.check_length(operand, &length);
        shape[0] = length + &shape[0];
    }
    let element = checker.common_element(&pieces);
    Ok(checker.arranged(&pieces, |checker, pieces| checker.add(Op::Concat(pieces), element, shape)))
}

pub fn columns(checker: &mut Checker, _: &str, given: &Operands) -> Checked<ExprId> {
    let columns = given.all();
    let shape = checker.broadcast(&columns)?;
    let id = checker.tabulate(&shape, |checker, position| {
        let row = columns.iter().map(|column| checker.element(column.id, 0, position)).collect();
        checker.stack(row)
    });
    checker.known[id].column = true;
    Ok(id)
}

pub fn fill(checker: &mut Checker, _: &str, given: &Operands) -> Checked<ExprId> {
    let shape = checker.sizes(&given.rest)?;
    let value = match given.named[..] {
        [Some(value)] => value,
        _ => Operand { id: checker.real(0.0), span: checker.place.span },
    };
    checker.require_fit(value, &shape, "the array to fill")?;
    checker.lint_shared_draw(value.id, &shape);
    Ok(checker.stretch(value.id, &shape))
}

pub fn eye(checker: &mut Checker, _: &str, given: &Operands) -> Checked<ExprId> {
    let shape = checker.sizes(&[given.at(0); 2])?;
    Ok(checker.tabulate(&shape, |checker, position| {
        let on_diagonal = checker.apply(Scalar::Equal, position);
        checker.real_of(on_diagonal)
    }))
}

pub fn segment_sum(checker: &mut Checker, name: &str, given: &Operands) -> Checked<ExprId> {
    let at = given.named.len() - 2;
    let groups = given.at(at);
    let role = format!("`g` in `{name}`");
    checker.require_int(groups, &role)?;
    checker.require_rank(groups, 1, &role)?;
    checker.require_data_or_draw(groups, &role)?;
    let rows = checker.shape(groups.id).to_vec();
    let values = match at {
        0 => checker.tabulate(&rows, |checker, _| checker.int(1)),
        _ => given.at(0).id,
    };
    if !checker.shape(values).starts_with(&rows) {
        let message = format!("`{name}` needs one group for each row");
        let error = Diagnostic::error("shape::mismatch", message);
        return checker.fail_with_shapes(error, &[groups, given.at(0)]);
    }

    let (size, span) = match given.named[at + 1] {
        Some(stated) => (checker.sizes(&[stated])?.remove(0), stated.span),
        None => (checker.group_count(name, groups)?, groups.span),
    };
    let id = checker.position_on(groups, Axis { size: &size, of: Some(groups.id), span })?;
    let groups = checker.groups_in_range(Operand { id, ..groups }, &size);
    let shape = [&[size], &checker.shape(values)[1..]].concat();
    let sum = |checker: &mut Checker, values: ExprId| {
        checker.add(Op::SegmentSum { values, groups }, checker.model[values].element, shape.clone())
    };
    let id = sum(checker, values);
    checker.check_exact(Operand { id, span: checker.place.span }, |checker| {
        let reals = checker.real_of(values);
        sum(checker, reals)
    });
    Ok(id)
}

impl Checker {
    fn first_axis(&mut self, array: Operand) -> Checked<Size> {
        if self.rank(array.id) == 0 {
            self.require_axes(array, 1, &format!("the argument of `{}`", self.callee()))?;
        }
        Ok(self.shape(array.id)[0].clone())
    }

    /// A range that runs backwards is empty, but its size by name is negative and cannot be added.
    fn check_length(&mut self, array: Operand, length: &Size) {
        let message = format!("the length {} is {{0}}", self.model.describe_size(length));
        let help =
            "if the data may be this short, put the statement under a test such as `if N > 0`";
        let error = Diagnostic::error("data::size", message).help(help);
        self.check_size(length, 0, error.label(array.span, "its length is negative"));
    }

    pub fn check_extent(&mut self, size: &Size, least: i64, span: Span) {
        let name = match size.as_constant() {
            Some(_) => "a size".into(),
            None => format!("the size {}", self.model.describe_size(size)),
        };
        let message = format!("{name} is {{0}}, but must be at least {least}");
        let error = Diagnostic::error("data::size", message).label(span, "too small");
        self.check_size(size, least, error);
    }

    pub fn sizes(&mut self, dims: &[Operand]) -> Checked<Vec<Size>> {
        self.each(dims, |checker, &dim| {
            let size = checker.require_size(dim, "a size")?;
            checker.check_extent(&size, 0, dim.span);
            Ok(size)
        })
    }

    /// Floors `value`. In `message`, `{0}` is a value that does not fit.
    pub fn checked_int(&mut self, value: Operand, message: &str) -> ExprId {
        if self.is_int(value.id) {
            return value.id;
        }
        let limit = -(i64::MIN as f64);
        let above = self.number_apply(-limit, Scalar::LessEqual, value.id);
        let below = self.apply_number(value.id, Scalar::Less, limit);
        let holds = self.apply(Scalar::And, &[above, below]);
        let error = Diagnostic::error("data::overflow", message).label(value.span, "out of range");
        self.add_check(holds, error, vec![value.id]);
        self.apply(Scalar::ToInt, &[value.id])
    }

    /// How many groups there are, where the call does not say.
    fn group_count(&mut self, name: &str, groups: Operand) -> Checked<Size> {
        let facts = &self.known[groups.id];
        let literal = facts.high.clone().filter(|high| high.as_constant().is_some());
        if let Some(size) = facts.groups.clone().or(literal) {
            return Ok(size);
        }
        self.require_data(groups, &format!("without a `size`, `g` in `{name}`"))?;
        self.check_element(name, groups, &self.shape(groups.id)[0].clone());
        let largest = self.in_call("max", true, self.place.span, |checker| {
            checker.reduce(Reduction::Max, groups.id, None)
        });
        Ok(self.size(largest))
    }

    fn groups_in_range(&mut self, groups: Operand, size: &Size) -> ExprId {
        if self.proves_in_range(groups.id, size) {
            return groups.id;
        }
        let limit = self.size_value(size);
        let holds = self.between(groups.id, groups.id, limit);
        let error = Diagnostic::error("data::index", "group {0} is outside the range 1:{1}");
        self.add_check(holds, error.label(groups.span, "out of range"), vec![groups.id, limit]);
        let fallback = self.int(1);
        self.select(holds, groups.id, fallback)
    }
}
