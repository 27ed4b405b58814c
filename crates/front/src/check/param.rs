//! Parameters, and the transforms between their values and unconstrained coordinates.

use super::constraint::{Constraint, Kind, Limits};
use super::distribution::Distribution;
use super::{Checked, Checker, Operand};
use crate::diagnostic::Diagnostic;
use crate::model::{Element, ExprId, Op, Param, ParamId, Scalar, Size, Stage};
use crate::source::Span;
use crate::syntax::ast::{Name, Unknown};

impl Checker {
    pub fn param(&mut self, unknown: &Unknown) -> Checked<()> {
        let name = &unknown.name;
        self.reserve_column(name);
        let declared = self.declared(unknown.ty.as_ref(), &name.text);
        // In a walker model, `~` is no prior.
        let is_vmc = self.walker_model.is_some();
        let start = self.optional_operand(unknown.start.as_ref().filter(|_| !is_vmc));
        let prior = unknown.prior.as_ref().filter(|_| !is_vmc);
        let prior = prior.map(|prior| self.distribution(prior)).transpose();
        let declared = declared.and_then(|(constraint, shape)| {
            let prior = prior.as_ref().ok().and_then(Option::as_ref);
            self.require_continuous(unknown, constraint.kind, prior)?;
            match prior.filter(|prior| unknown.ty.is_none() && prior.event_rank() > 0) {
                Some(prior) => Ok((constraint, self.shape_from_prior(name, prior)?)),
                None => Ok((constraint, shape)),
            }
        });

        let first_value = declared.as_ref().ok().filter(|_| is_vmc);
        let first_value = first_value.map(|(_, shape)| self.first_value(unknown, shape));

        // A fault in the prior or the start leaves the type known, so later lines are checked.
        let param = ParamId(self.model.params.len());
        let value = declared.clone().map(|(_, shape)| {
            self.at_name(name, |checker| checker.add(Op::Param(param), Element::Real, shape))
        });
        self.declare_array(name, value);
        let ((declared, shape), value) = (declared?, value?);
        self.model.params.push(Param::plain(name.text.clone(), name.span, value, value));
        self.usage.params.push((declared, unknown.prior.is_some()));
        self.expect_use(name);

        let start = first_value.unwrap_or_else(|| {
            start.and_then(|start| start.map(|start| self.start(start, name, &shape)).transpose())
        });
        let value = Operand { id: value, span: name.span };
        let prior = prior?;
        let constraint = self.with_prior(param, declared, value, prior.as_ref())?;
        self.usage.constraints.insert(param, constraint);
        if let Some(prior) = &prior {
            self.lint_support(value, prior)?;
        }
        for (at, size) in shape.iter().enumerate() {
            let is_sized_by_kind =
                at + 1 == shape.len() && matches!(constraint.kind, Kind::Simplex | Kind::SumToZero);
            let span = unknown.ty.as_ref().map_or(name.span, |ty| ty.shape[at].span);
            self.check_extent(size, is_sized_by_kind.into(), span);
        }
        self.at_name(name, |checker| checker.constrain(param, &constraint))?;
        self.known[value.id].height = self.known[self.model[param].constrained].height;
        self.model.params[param.0].has_finite_volume = self.leaves_finite_volume(&constraint);
        self.model.params[param.0].start = start?;
        Ok(())
    }

    fn leaves_finite_volume(&self, constraint: &Constraint) -> bool {
        let is_finite = |bound: Option<Operand>| {
            bound.is_some_and(|bound| self.literal(bound.id).is_none_or(f64::is_finite))
        };
        matches!(constraint.kind, Kind::Simplex | Kind::CorrCholesky)
            || (is_finite(constraint.lower) && is_finite(constraint.upper))
    }

    fn require_continuous(
        &mut self,
        unknown: &Unknown,
        kind: Kind,
        prior: Option<&Distribution>,
    ) -> Checked<()> {
        let (span, label) = match (&unknown.ty, prior) {
            (Some(ty), _) if kind.is_int() => (ty.span, "this is a type of ints"),
            (_, Some(prior)) if prior.value_kind().is_int() => {
                (prior.span, "this is a distribution of ints")
            }
            _ => return Ok(()),
        };
        let message =
            format!("`{}` is discrete, but parameters must be continuous", unknown.name.text);
        self.fail(Diagnostic::error("param::discrete", message).label(span, label).help(
            "sum it out with `mixture`, or with `target += logsumexp([… for k in 1:K])`, where \
             each item is the log probability of one value and of the data given that value",
        ))
    }

    /// The shape of one value of a multivariate prior.
    fn shape_from_prior(&mut self, name: &Name, prior: &Distribution) -> Checked<Vec<Size>> {
        let size = prior.sizing_argument().and_then(|argument| self.shape(argument.id).last());
        if let Some(size) = size.filter(|_| prior.batch.is_empty()) {
            return Ok(vec![size.clone()]);
        }
        let axes = prior.batch.iter().map(|size| self.model.describe_size(size));
        let last = size.map_or("K".into(), |size| self.model.describe_size(size));
        let axes: Vec<_> = axes.chain(vec![last; prior.event_rank()]).collect();
        let (text, kind) = (&name.text, prior.value_kind().name());
        let help = format!("give it a type, as in `param {text}: {kind}[{}]`", axes.join(", "));
        let error = Diagnostic::error("shape::rank", format!("`{text}` needs a shape"));
        self.fail(error.label(prior.span, "this is a distribution of arrays").help(help))
    }

    pub fn start(&mut self, start: Operand, name: &Name, shape: &[Size]) -> Checked<ExprId> {
        self.require_data(start, "a start")?;
        self.require_fit(start, shape, &format!("`{}`", name.text))?;
        let reals = self.real_of(start.id);
        Ok(self.stretch(reals, shape))
    }

    /// Adds the prior's term, and gives the constraint that results from it and the declared one.
    fn with_prior(
        &mut self,
        param: ParamId,
        declared: Constraint,
        value: Operand,
        prior: Option<&Distribution>,
    ) -> Checked<Constraint> {
        let mut constraint = declared;
        if declared.kind == Kind::Positive {
            constraint.lower = Some(Operand { id: self.real(0.0), ..value });
        }
        if let Some(prior) = prior {
            self.model.params[param.0].is_renormalised =
                self.add_prior(value, &constraint, prior)?;
        }
        match prior.filter(|_| declared.kind.core_rank() == 0) {
            Some(prior) if prior.value_kind().core_rank() > 0 => {
                constraint = Constraint::of(prior.value_kind());
                if let Some(bound) = declared.lower.or(declared.upper) {
                    let (name, kind) = (&prior.name, constraint.kind.name());
                    let message = format!("`{name}` makes this a `{kind}`, which takes no bounds");
                    let error = Diagnostic::error("param::bounds", message);
                    return self.fail(error.label(bound.span, "leave this out"));
                }
            }
            Some(prior) => {
                let Limits { lower, upper } = self.support_of(value.id, prior)?;
                (constraint.lower, constraint.upper) =
                    (constraint.lower.or(lower), constraint.upper.or(upper));
            }
            None => {}
        }
        let bounds = constraint.limits().iter();
        self.each(bounds, |checker, bound| {
            checker.require_no_walker(bound)?;
            checker.require_no_draw(bound.id, bound.span)
        })?;
        if let Some(written) = declared.upper.or(declared.lower) {
            self.check_room(&constraint, written.span);
        }
        Ok(constraint)
    }

    fn check_room(&mut self, constraint: &Constraint, span: Span) {
        let (Some(lower), Some(upper)) = (constraint.lower, constraint.upper) else { return };
        let holds = self.apply(Scalar::Less, &[lower.id, upper.id]);
        if self.stage(holds) <= Stage::Data {
            let message = "the lower bound {0} is not below the upper bound {1}";
            let error =
                Diagnostic::error("param::bounds", message).label(span, "this leaves no room");
            self.add_check(holds, error, vec![lower.id, upper.id]);
        }
    }

    pub fn bounds_or_infinite(&mut self, limits: Limits) -> [Operand; 2] {
        let span = self.place.span;
        [(limits.lower, f64::NEG_INFINITY), (limits.upper, f64::INFINITY)]
            .map(|(bound, end)| bound.unwrap_or_else(|| Operand { id: self.real(end), span }))
    }

    /// Gives a parameter its transform from unconstrained coordinates. The library has `_KIND_of(free)`,
    /// `_KIND_log_jacobian(free)` and `_KIND_free(value)`, each followed by the same further arguments.
    fn constrain(&mut self, param: ParamId, constraint: &Constraint) -> Checked<()> {
        let value = self.model[param].value;
        let mut shape = self.shape(value).to_vec();
        let mut further = Vec::new();
        let mut name = constraint.kind.name();
        match constraint.kind {
            Kind::Simplex | Kind::SumToZero => {
                let last = shape.len() - 1;
                shape[last].constant -= 1;
            }
            Kind::CorrCholesky => {
                let size = self.size_value(&shape.split_off(shape.len() - 2)[0]);
                let count = self.helper("_pair_count", &[size])?;
                shape.push(self.size(count));
                further = vec![size, count];
            }
            Kind::Ordered | Kind::PositiveOrdered => {}
            _ => {
                let ends = self.bounds_or_infinite(constraint.limits()).map(|end| end.id);
                match ends.map(|end| self.literal(end)) {
                    [Some(f64::NEG_INFINITY), Some(f64::INFINITY)] => name = "real",
                    [Some(0.0), Some(f64::INFINITY)] => name = "positive",
                    _ => (name, further) = ("interval", ends.to_vec()),
                }
            }
        }

        let free = self.add(Op::Free(param), Element::Real, shape);
        let mut entry = Param { free, constrained: free, ..self.model[param].clone() };
        let mut call = |suffix: &str, argument: ExprId| {
            self.helper(&format!("_{name}_{suffix}"), &[&[argument], &further[..]].concat())
        };
        if name != "real" {
            let is_isometry = constraint.kind == Kind::SumToZero;
            entry.constrained = call("of", free)?;
            entry.log_jacobian = (!is_isometry).then(|| call("log_jacobian", free)).transpose()?;
            entry.unconstrained = call("free", value)?;
        }
        self.model.params[param.0] = entry;
        Ok(())
    }
}
