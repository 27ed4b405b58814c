//! Random values from a distribution.

use forge_runtime::kernels::Variate;

use super::tails::Tail;
use super::{Distribution, Form, Limits, Member};
use crate::check::arguments::Unchecked;
use crate::check::call::clause;
use crate::check::formals::Domain;
use crate::check::{Checked, Checker, Operand};
use crate::diagnostic::Diagnostic;
use crate::model::{ExprId, Scalar, Size, Subscript};
use crate::source::Span;
use crate::syntax::ast::{Expr, ExprKind};

/// Enough steps of `_probe` to pin down any real: one each for the lower bound, the sign and the
/// side of 1, eleven to bracket the exponent, ten to find it and fifty-three for the digits.
const BISECTIONS: i64 = 80;

pub fn draw(checker: &mut Checker, _: &str, written: &Unchecked) -> Checked<ExprId> {
    let span = checker.place.span;
    let distribution = checker.distribution_argument(written.at(0));
    let dims = checker.each(written.rest.iter().copied(), Checker::operand);
    checker.require_posterior("`draw`", span)?;
    if !checker.place.in_output {
        let message = "`draw` can stand only in an `output` or a `let`";
        let help = "a `draw` simulates a value for the outputs; an unknown that the density uses \
                    is a `param` with a prior";
        let error = Diagnostic::error("stage::draw", message).label(span, "drawn here");
        return checker.fail(error.help(help));
    }
    let (distribution, dims) = (distribution?, checker.sizes(&dims?)?);
    let id = checker.drawn(&distribution, dims, span)?;
    let id = checker.drawn_variate(id, &distribution);
    checker.known[id].draw = Some(span);
    Ok(id)
}

impl Checker {
    /// A draw in the shape of `value`. Any `logpdf` that a `draw` clause takes observes nothing.
    pub fn replica(&mut self, distribution: &Distribution, value: ExprId) -> Checked<ExprId> {
        let (shape, observations) = (self.shape(value).to_vec(), self.model.observations.len());
        let (batch, event) = shape.split_at(shape.len() - distribution.event_rank());
        self.place.in_output = true;
        let drawn =
            self.map(batch, |checker, position| checker.draw_one(distribution.at(position), event));
        self.model.observations.truncate(observations);
        drawn
    }

    pub fn drawn(
        &mut self,
        distribution: &Distribution,
        dims: Vec<Size>,
        span: Span,
    ) -> Checked<ExprId> {
        let (batch, event) = self.draw_shape(distribution, dims)?;
        self.in_call("draw", true, span, |checker| {
            checker.map(&batch, |checker, position| {
                checker.draw_one(distribution.at(position), &event)
            })
        })
    }

    /// The positions to draw at, and the shape of one value. `dims` may leave the latter out where
    /// the arguments give it.
    fn draw_shape(
        &mut self,
        distribution: &Distribution,
        mut dims: Vec<Size>,
    ) -> Checked<(Vec<Size>, Vec<Size>)> {
        let rank = distribution.event_rank();
        let event = match self.event_shape(distribution) {
            Some(event) if dims.is_empty() => return Ok((distribution.batch.clone(), event)),
            Some(event) if !dims.ends_with(&event) => event,
            _ if dims.len() >= rank => dims.split_off(dims.len() - rank),
            _ => {
                let (name, sizes) = (&distribution.name, ["K"].repeat(rank).join(", "));
                let fault = format!("needs the size of a value, as in `draw({name}(…), {sizes})`");
                return self.lacks(distribution, &fault);
            }
        };
        for batch in self.argument_batches(distribution) {
            self.require_batch_fits(&batch, &dims, "the result")?;
        }
        Ok((dims, event))
    }

    /// The shape of one value, where the arguments or the definition fix it.
    fn event_shape(&self, distribution: &Distribution) -> Option<Vec<Size>> {
        let (function, arguments) = distribution.innermost();
        let given = function.definition.formals[1..].iter().zip(&arguments);
        let sizes = given.flat_map(|(formal, argument)| {
            let written = formal.ty.iter().flat_map(|ty| ty.shape.iter().rev());
            written.zip(self.shape(argument.id).iter().rev())
        });
        let size_of = |wanted: &Expr| match &wanted.kind {
            ExprKind::Int(size) => Some(Size::constant(*size)),
            ExprKind::Name(name) => {
                let is_it =
                    |written: &Expr| written.as_name().is_some_and(|it| it.text == name.text);
                sizes.clone().find(|(written, _)| is_it(written)).map(|(_, size)| size.clone())
            }
            _ => None,
        };
        distribution.value_formal().ty.iter().flat_map(|ty| &ty.shape).map(size_of).collect()
    }

    fn draw_one(&mut self, member: Member, event: &[Size]) -> Checked<ExprId> {
        if let Form::Flagged | Form::Weighted = member.of.form {
            return self.draw_one(member.inner(), event);
        }
        self.within(member.of, |checker| {
            let domain = checker.combinator_domain(member)?;
            checker.check_domain(domain);
            let value = match member.of.form {
                Form::Defined(_) => checker.defined_draw(member, event)?,
                Form::Flagged | Form::Weighted => unreachable!("these draw from their parts"),
                Form::Truncated => {
                    let limits = checker.limits(member);
                    checker.inverted(member.inner(), limits)?
                }
                Form::Censored => {
                    let Limits { lower, upper } = checker.limits(member);
                    let mut value = checker.draw_one(member.inner(), event)?;
                    for (choose, bound) in [("_max2", lower), ("_min2", upper)] {
                        let Some(bound) = bound else { continue };
                        value = checker.helper(choose, &[value, bound.id])?;
                    }
                    value
                }
                Form::ZeroInflated => {
                    let chance = checker.probability(member, 0).id;
                    let uniform = checker.random(Variate::Uniform, Vec::new());
                    let (is_zero, zero) =
                        (checker.apply(Scalar::Less, &[uniform, chance]), checker.int(0));
                    let rest = checker.draw_one(member.inner(), event)?;
                    checker.select(is_zero, zero, rest)
                }
                Form::Mixture => {
                    let weights = checker.probability(member, 1).id;
                    let component = checker.helper("_pick", &[weights])?;
                    let position = [member.position, &[component]].concat();
                    checker.draw_one(member.inner().of.at(&position), event)?
                }
            };
            if !member.of.value_kind().is_int() {
                return Ok(checker.real_of(value));
            }
            let message = format!("`{}` drew {{0}}, which does not fit in an int", member.of.name);
            Ok(checker.checked_int(Operand { id: value, span: member.of.span }, &message))
        })
    }

    pub(super) fn check_domain(&mut self, domain: Domain) {
        for condition in domain.into_iter().flatten() {
            self.check_condition("data::domain", condition);
        }
    }

    fn defined_draw(&mut self, member: Member, event: &[Size]) -> Checked<ExprId> {
        let Some(block) = clause(member.of.definition(), "draw") else {
            let fault = match member.of.name.as_str() {
                "multinomial" => "has no total to draw; use `multinomial_trials(n, p)`",
                _ => "has no `draw`",
            };
            return self.lacks(member.of, fault);
        };
        let value = self.placeholder(member.of, event);
        let opened = self.open(member, value)?;
        self.check_domain(opened.domain);
        let value = self.block_operand(block)?;
        if self.shape(value.id) != event {
            let message = format!("`draw` must give one value, which {}", self.shape_phrase(event));
            return self.fail_with_shapes(Diagnostic::error("shape::mismatch", message), &[value]);
        }
        Ok(value.id)
    }

    /// Inverse transform sampling, by bisection. It compares tails on the log scale, from the nearer
    /// end, so it is exact however little mass lies between the limits.
    fn inverted(&mut self, inner: Member, limits: Limits) -> Checked<ExprId> {
        let span = self.place.span;
        let [lower, upper] = self.bounds_or_infinite(limits);
        let below = self.tail(inner, lower, Tail::BELOW)?;
        let above = self.tail(inner, upper, Tail::ABOVE)?;
        let mass = self.mass_within(inner, limits)?;
        let has_mass = self.number_apply(f64::NEG_INFINITY, Scalar::Less, mass);
        let name = &inner.of.name;
        let message =
            format!("`{name}` has no mass between {{0}} and {{1}}, or an argument out of range");
        let error =
            Diagnostic::error("data::domain", message).label(inner.of.span, "nothing to draw");
        self.add_check(has_mass, error, vec![lower.id, upper.id]);

        let uniform = self.random(Variate::Uniform, Vec::new());
        let rest = self.number_apply(1.0, Scalar::Subtract, uniform);
        let from_below = self.helper("_tail_reached", &[below, mass, uniform])?;
        let from_above = self.helper("_tail_reached", &[above, mass, rest])?;
        let use_lower = self.apply(Scalar::Less, &[from_below, from_above]);

        let (over, step) = self.unnamed_loop(Size::constant(BISECTIONS));
        let starts = [lower, upper].map(|bound| self.real_of(bound.id));
        let brackets = self.recurrence(over, &starts, |checker, bracket| {
            let probe =
                Operand { id: checker.helper("_probe", &[step, bracket[0], bracket[1]])?, span };
            let at_most = checker.tail(inner, probe, Tail::AT_MOST)?;
            let beyond = checker.tail(inner, probe, Tail::ABOVE)?;
            let passed_below = checker.apply(Scalar::LessEqual, &[from_below, at_most]);
            let passed_above = checker.apply(Scalar::LessEqual, &[beyond, from_above]);
            let passed = checker.select(use_lower, passed_below, passed_above);
            let low = checker.select(passed, bracket[0], probe.id);
            Ok(vec![low, checker.select(passed, probe.id, bracket[1])])
        })?;
        let index = self.int(BISECTIONS);
        Ok(self.index(brackets[1], vec![Subscript::At { index, proved: true }]))
    }
}
