//! Written types: their kinds, bounds and shapes, and the conditions that they put on a value.

use super::arguments::Signature;
use super::report::closest;
use super::{Checked, Checker, Operand};
use crate::diagnostic::{Diagnostic, count, listed};
use crate::model::{ExprId, Scalar, Size};
use crate::source::Span;
use crate::syntax::ast::{Formal, Type};

/// How far a sum may be from what a constraint says.
const TOLERANCE: f64 = 1e-8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Real,
    Int,
    /// An int or a real, whichever is given.
    Number,
    Index,
    Positive,
    Finite,
    Simplex,
    Ordered,
    PositiveOrdered,
    SumToZero,
    CorrCholesky,
}

const KINDS: [(&str, Kind); 11] = [
    ("real", Kind::Real),
    ("int", Kind::Int),
    ("number", Kind::Number),
    ("index", Kind::Index),
    ("positive", Kind::Positive),
    ("finite", Kind::Finite),
    ("simplex", Kind::Simplex),
    ("ordered", Kind::Ordered),
    ("positive_ordered", Kind::PositiveOrdered),
    ("sum_to_zero", Kind::SumToZero),
    ("corr_cholesky", Kind::CorrCholesky),
];

pub fn kind_names() -> impl Iterator<Item = &'static str> {
    KINDS.iter().map(|kind| kind.0)
}

impl Kind {
    fn named(text: &str) -> Option<Self> {
        KINDS.iter().find(|kind| kind.0 == text).map(|kind| kind.1)
    }

    pub fn name(self) -> &'static str {
        KINDS.iter().find(|kind| kind.1 == self).map_or("", |kind| kind.0)
    }

    /// A definition with an unknown kind is never inlined.
    pub fn of(formal: &Formal) -> Self {
        formal.ty.as_ref().and_then(|ty| Self::named(&ty.kind.text)).unwrap_or(Self::Number)
    }

    pub fn is_int(self) -> bool {
        matches!(self, Self::Int | Self::Index)
    }

    pub fn is_real(self) -> bool {
        !self.is_int() && self != Self::Number
    }

    /// How many last axes it constrains together.
    pub fn core_rank(self) -> usize {
        match self {
            Self::Simplex | Self::Ordered | Self::PositiveOrdered | Self::SumToZero => 1,
            Self::CorrCholesky => 2,
            _ => 0,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Constraint {
    pub kind: Kind,
    pub lower: Option<Operand>,
    pub upper: Option<Operand>,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub lower: Option<Operand>,
    pub upper: Option<Operand>,
}

impl Limits {
    pub fn iter(self) -> impl Iterator<Item = Operand> + Clone {
        self.lower.into_iter().chain(self.upper)
    }
}

impl Constraint {
    pub fn limits(&self) -> Limits {
        Limits { lower: self.lower, upper: self.upper }
    }

    pub fn of(kind: Kind) -> Self {
        Self { kind, lower: None, upper: None }
    }
}

/// One thing that a value must satisfy.
pub struct Condition {
    pub holds: ExprId,
    /// What `{0}`, `{1}`, … stand for in `message`.
    pub values: Vec<ExprId>,
    pub message: String,
    pub span: Span,
    /// The density is NaN anyway where this fails, so it only serves to report bad data.
    pub only_at_load: bool,
}

impl Condition {
    pub fn on(value: Operand, holds: ExprId, message: String) -> Self {
        Self { holds, values: vec![value.id], message, span: value.span, only_at_load: false }
    }
}

impl Checker {
    pub fn kind(&mut self, ty: &Type) -> Checked<Kind> {
        let text = &ty.kind.text;
        let Some(kind) = Kind::named(text) else {
            let names = KINDS.map(|kind| kind.0);
            let help = match (text.as_str(), closest(text, names)) {
                ("vector" | "row_vector" | "array", _) => "a vector is written `real[N]`".into(),
                ("matrix", _) => "a matrix is written `real[N, K]`".into(),
                (_, Some(near)) => format!("did you mean `{near}`?"),
                (_, None) => format!("the kinds are {}", listed(&names)),
            };
            let error = Diagnostic::error("type::unknown", format!("unknown kind `{text}`"));
            return self.fail(error.label(ty.kind.span, "not a kind").help(help));
        };
        if ty.shape.len() < kind.core_rank() {
            let message = format!("`{text}` needs at least {}", count(kind.core_rank(), "axis"));
            let example = ["K"].repeat(kind.core_rank()).join(", ");
            let label = format!("give it a shape, such as `{text}[{example}]`");
            return self.fail(Diagnostic::error("shape::rank", message).label(ty.span, label));
        }
        Ok(kind)
    }

    pub fn declared_shape(&mut self, ty: &Type) -> Checked<Vec<Size>> {
        self.require_few_axes(ty.shape.len(), ty.span)?;
        self.each(&ty.shape, |checker, size| {
            let size = checker.operand(size)?;
            checker.require_size(size, "a size")
        })
    }

    /// The constraint and shape of what is declared as `name`. With no type, it is one real.
    pub fn declared(&mut self, ty: Option<&Type>, name: &str) -> Checked<(Constraint, Vec<Size>)> {
        let Some(ty) = ty else { return Ok((Constraint::of(Kind::Real), Vec::new())) };
        let (constraint, shape) = (self.constraint(ty), self.declared_shape(ty));
        let (constraint, shape) = (constraint?, shape?);
        if constraint.kind == Kind::Number {
            let error =
                Diagnostic::error("type::unknown", "`number` is only for a function's arguments");
            return self.fail(error.label(ty.kind.span, "write `real` or `int`"));
        }
        if constraint.kind == Kind::CorrCholesky && shape[shape.len() - 1] != shape[shape.len() - 2]
        {
            let error = Diagnostic::error("shape::mismatch", "a `corr_cholesky` must be square");
            return self.fail(error.label(ty.span, "the last two sizes differ"));
        }
        self.note_ordered(constraint.kind, shape.last().cloned(), ty.span);
        let bounds = constraint.limits().iter();
        self.each(bounds, |checker, bound| {
            checker.require_fit(bound, &shape, &format!("`{name}`"))
        })?;
        Ok((constraint, shape))
    }

    pub fn constraint(&mut self, ty: &Type) -> Checked<Constraint> {
        let kind = self.kind(ty)?;
        let signature = match kind {
            Kind::Real | Kind::Int | Kind::Number => {
                Signature { positional: 2, ..Signature::parse("(lower = a, upper = b)") }
            }
            Kind::Index => Signature::parse("(size)"),
            _ => Signature::parse("()"),
        };
        let written = self.match_arguments(kind.name(), ty.span, &ty.arguments, &signature)?;
        Ok(match self.operands(&written)?.named[..] {
            [lower, upper] => Constraint { kind, lower, upper },
            [Some(size)] => {
                self.require_size(size, "the size of an `index`")?;
                let lower = Some(Operand { id: self.int(1), ..size });
                Constraint { kind, lower, upper: Some(size) }
            }
            _ => Constraint::of(kind),
        })
    }

    pub fn formal_constraint(&mut self, formal: &Formal, value: Operand) -> Checked<Constraint> {
        let Some(ty) = &formal.ty else { return Ok(Constraint::of(Kind::Number)) };
        let constraint = self.constraint(ty)?;
        let shape = self.shape(value.id).to_vec();
        for bound in constraint.limits().iter() {
            self.require_fit(bound, &shape, &format!("`{}`", formal.name.text))?;
        }
        Ok(constraint)
    }

    fn note_ordered(&mut self, kind: Kind, last_axis: Option<Size>, span: Span) {
        if let (Kind::Ordered | Kind::PositiveOrdered, Some(size)) = (kind, last_axis) {
            self.need_order(&size, span);
        }
    }

    /// The `K` of a type of ints in `1:K`.
    pub fn category_count(&self, constraint: &Constraint) -> Option<Size> {
        let (lower, upper) = (constraint.lower?.id, constraint.upper?.id);
        let is_counted = constraint.kind.is_int() && self.int_literal(lower) == Some(1);
        self.known[upper].size.clone().filter(|_| is_counted)
    }

    /// `subject` begins each message.
    pub fn conditions(
        &mut self,
        constraint: &Constraint,
        mut value: Operand,
        subject: &str,
    ) -> Checked<Vec<Condition>> {
        self.note_ordered(constraint.kind, self.shape(value.id).last().cloned(), value.span);
        if let Some(count) = self.category_count(constraint)
            && let Some((_, positions)) = self.model.as_label(value.id)
            && !self.labels_along(value.id, &count).is_empty()
        {
            value.id = positions;
        }
        let mut conditions = self.bound_conditions(constraint.limits(), value, subject);
        for &(measure, test, fault) in tests(constraint.kind) {
            let id = measure.map_or(Ok(value.id), |measure| self.helper(measure, &[value.id]))?;
            let holds = self.passes(id, test);
            let message = format!("{subject} {fault}");
            conditions.push(Condition::on(Operand { id, ..value }, holds, message));
        }
        Ok(conditions)
    }

    pub fn bound_conditions(
        &mut self,
        limits: Limits,
        value: Operand,
        what: &str,
    ) -> Vec<Condition> {
        let lower = limits.lower.map(|bound| (bound.id, [bound.id, value.id], "least"));
        let upper = limits.upper.map(|bound| (bound.id, [value.id, bound.id], "most"));
        let conditions = lower.into_iter().chain(upper).map(|(bound, ascending, side)| {
            let holds = self.apply(Scalar::LessEqual, &ascending);
            let message = format!("{what} is {{0}}, but must be at {side} {{1}}");
            Condition { values: vec![value.id, bound], ..Condition::on(value, holds, message) }
        });
        conditions.collect()
    }

    fn passes(&mut self, id: ExprId, test: Test) -> ExprId {
        match test {
            Test::Finite if self.is_int(id) => self.int(1),
            Test::Finite => {
                let size = self.apply(Scalar::Abs, &[id]);
                self.apply_number(size, Scalar::Less, f64::INFINITY)
            }
            Test::AboveZero => self.number_apply(0.0, Scalar::Less, id),
            Test::NotNegative => self.number_apply(0.0, Scalar::LessEqual, id),
            Test::Positive => {
                let above = self.passes(id, Test::AboveZero);
                let finite = self.apply_number(id, Scalar::Less, f64::INFINITY);
                self.apply(Scalar::And, &[above, finite])
            }
            Test::Near(target) => {
                let difference = self.apply_number(id, Scalar::Subtract, target);
                let distance = self.apply(Scalar::Abs, &[difference]);
                self.apply_number(distance, Scalar::LessEqual, TOLERANCE)
            }
        }
    }
}

#[derive(Clone, Copy)]
enum Test {
    Finite,
    AboveZero,
    NotNegative,
    Positive,
    Near(f64),
}

/// For each condition of a kind: the library function that measures the value, if it is not tested
/// as it stands; the test; and the words for a failure.
fn tests(kind: Kind) -> &'static [(Option<&'static str>, Test, &'static str)] {
    use Test::{AboveZero, Finite, Near, NotNegative, Positive};
    const RISES: (Option<&str>, Test, &str) =
        (Some("_row_steps"), AboveZero, "has a step of {0}, but must increase");
    match kind {
        Kind::Real | Kind::Int | Kind::Number | Kind::Index => &[],
        Kind::Positive => &[(None, Positive, "is {0}, but must be positive and finite")],
        Kind::Finite => &[(None, Finite, "is {0}, but must be finite")],
        Kind::Simplex => &[
            (None, NotNegative, "holds {0}, but no element may be negative"),
            (Some("_row_sums"), Near(1.0), "sums to {0}, but must sum to 1"),
        ],
        Kind::Ordered => &[RISES],
        Kind::PositiveOrdered => &[(None, AboveZero, "holds {0}, but must be positive"), RISES],
        Kind::SumToZero => &[(Some("_row_sums"), Near(0.0), "sums to {0}, but must sum to 0")],
        Kind::CorrCholesky => &[
            (Some("_above_diagonal"), Near(0.0), "holds {0} above its diagonal, in place of 0"),
            (Some("diagonal"), AboveZero, "holds {0} on its diagonal, which must be positive"),
            (Some("_row_lengths"), Near(1.0), "has a row of length {0}, in place of 1"),
        ],
    }
}
