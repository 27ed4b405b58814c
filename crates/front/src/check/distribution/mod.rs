//! Distributions: those defined by a `dist`, and the combinators over them. Each use maps scalar
//! code over the positions to which the arguments and the value broadcast.

mod categories;
mod density;
mod draw;
mod prior;
mod support;
mod tails;
mod uses;

pub(super) use density::Guards;
pub(super) use draw::draw;
pub(super) use uses::function_of;

use super::arguments::{Arguments, Signature};
use super::built_in::{BuiltIn, Expansion};
use super::constraint::{Constraint, Kind};
use super::formals::Domain;
use super::names::Namespace;
use super::scope::{Callee, Function};
use super::shapes::{Batch, is_one, joint_shape};
use super::{Checked, Checker, Operand};
use crate::diagnostic::Diagnostic;
use crate::model::{self, ExprId, Size};
use crate::source::Span;
use crate::syntax::ast::{Block, Call, Expr, ExprKind, Formal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Combinator {
    Truncated,
    Censored,
    ZeroInflated,
    Mixture,
}

pub(super) struct Distribution {
    pub name: String,
    pub span: Span,
    /// The shape over which its arguments make separate distributions.
    pub batch: Vec<Size>,
    form: Form,
}

enum Form {
    Defined(Defined),
    Truncated(Box<Distribution>, Limits),
    Censored(Box<Distribution>, Limits),
    ZeroInflated(Box<Distribution>, Operand),
    Mixture(Box<Distribution>, Operand),
}

struct Defined {
    function: Function,
    arguments: Vec<Operand>,
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub lower: Option<Operand>,
    pub upper: Option<Operand>,
}

/// A `dist` whose formals are in scope.
struct Opened {
    domain: Domain,
    value: Operand,
    support: Constraint,
}

impl Distribution {
    fn inner(&self) -> Option<&Distribution> {
        match &self.form {
            Form::Defined(_) => None,
            Form::Truncated(inner, _)
            | Form::Censored(inner, _)
            | Form::ZeroInflated(inner, _)
            | Form::Mixture(inner, _) => Some(inner),
        }
    }

    /// The `dist` inside all the combinators.
    fn innermost(&self) -> &Defined {
        match (&self.form, self.inner()) {
            (Form::Defined(defined), _) => defined,
            (_, inner) => inner.expect("a combinator has a part").innermost(),
        }
    }

    fn value_formal(&self) -> &Formal {
        &self.innermost().function.definition.formals[0]
    }

    pub fn value_kind(&self) -> Kind {
        Kind::of(self.value_formal())
    }

    /// How many last axes one value has.
    pub fn event_rank(&self) -> usize {
        self.value_formal().ty.as_ref().map_or(0, |ty| ty.shape.len())
    }

    /// The argument whose last axis is named like the only axis of a value.
    pub fn sizing_argument(&self) -> Option<Operand> {
        fn last_axis(formal: &Formal) -> Option<&str> {
            match &formal.ty.as_ref()?.shape.last()?.kind {
                ExprKind::Name(name) => Some(&name.text),
                _ => None,
            }
        }
        let Defined { function, arguments } = self.innermost();
        let axis = last_axis(self.value_formal()).filter(|_| self.event_rank() == 1)?;
        let formals = function.definition.formals[1..].iter();
        let sized = formals.zip(arguments).filter(|(formal, _)| last_axis(formal) == Some(axis));
        sized.map(|(_, &argument)| argument).next_back()
    }

    /// Every argument by name, outermost first.
    pub fn arguments(&self) -> Vec<(&str, Operand)> {
        let mut all = self.own_arguments();
        all.extend(self.inner().into_iter().flat_map(Distribution::arguments));
        all
    }

    /// What the typed model keeps of it.
    fn node(&self) -> model::Distribution {
        model::Distribution {
            name: self.name.clone(),
            span: self.span,
            arguments: self.own_arguments().iter().map(|argument| argument.1.id).collect(),
            inner: self.inner().map(|inner| inner.node().into()),
        }
    }

    fn own_arguments(&self) -> Vec<(&str, Operand)> {
        match &self.form {
            Form::Defined(Defined { function, arguments }) => {
                let names =
                    function.definition.formals[1..].iter().map(|formal| formal.name.text.as_str());
                names.zip(arguments.iter().copied()).collect()
            }
            Form::Truncated(_, limits) | Form::Censored(_, limits) => {
                let named = [("lower", limits.lower), ("upper", limits.upper)];
                named.into_iter().filter_map(|(name, bound)| Some((name, bound?))).collect()
            }
            Form::ZeroInflated(_, chance) => vec![("p_zero", *chance)],
            Form::Mixture(_, weights) => vec![("weights", *weights)],
        }
    }
}

impl Checker {
    pub(super) fn distribution(&mut self, call: &Call) -> Checked<Distribution> {
        let callee = self.callee_named(&call.name, Namespace::Distribution);
        let (batch, form) = match callee.inspect_err(|_| self.survey_arguments(call))? {
            Callee::Defined(function) => self.defined(function, call)?,
            Callee::BuiltIn(built_in) => self.combined(built_in, call)?,
        };
        Ok(Distribution { name: call.name.text.clone(), span: call.span, batch, form })
    }

    fn distribution_argument(&mut self, written: &Expr) -> Checked<Distribution> {
        if let ExprKind::Call(call) = &written.kind {
            return self.deeper(written.span, |checker| checker.distribution(call));
        }
        let error = Diagnostic::error("call::arguments", "a distribution is needed here");
        self.fail(error.label(written.span, "write one with its arguments, such as `normal(0, 1)`"))
    }

    fn defined(&mut self, function: Function, call: &Call) -> Checked<(Vec<Size>, Form)> {
        let definition = &*function.definition;
        let formals = &definition.formals[1..];
        let written = self.match_call(call, &Signature::of(formals))?;
        let arguments = self.operands(&written)?.all();
        let batch = self.in_call(&call.name.text, function.built_in, call.span, |checker| {
            let batches = checker.batches(definition, formals, &arguments)?;
            checker.broadcast_batches(&batches)
        })?;
        Ok((batch, Form::Defined(Defined { function, arguments })))
    }

    fn combined(&mut self, built_in: &BuiltIn, call: &Call) -> Checked<(Vec<Size>, Form)> {
        let Expansion::Combinator(combinator) = built_in.expansion else {
            return self.unknown(&call.name, Namespace::Distribution);
        };
        let signature = built_in.signature();
        let mut written =
            self.match_call(call, &Signature { positional: signature.names.len(), ..signature })?;
        let at = usize::from(matches!(combinator, Combinator::ZeroInflated | Combinator::Mixture));
        let inner = self.distribution_argument(written.at(at));
        written.named.remove(at);
        let (given, inner) = (self.operands(&written)?, Box::new(inner?));

        if combinator == Combinator::Mixture {
            let batch = self.mixture_batch(&inner, given.at(0))?;
            return Ok((batch, Form::Mixture(inner, given.at(0))));
        }
        if inner.event_rank() > 0 {
            return self
                .lacks(&inner, &format!("is not scalar, so it cannot be `{}`", call.name.text));
        }
        let mut batches = self.argument_batches(&inner);
        batches.extend(given.all().into_iter().map(|operand| self.batch(operand, 0)));
        let batch = self.broadcast_batches(&batches)?;
        let limits =
            |given: &Arguments<Operand>| Limits { lower: given.named[0], upper: given.named[1] };
        Ok(match combinator {
            Combinator::Truncated => (batch, Form::Truncated(inner, limits(&given))),
            Combinator::Censored => (batch, Form::Censored(inner, limits(&given))),
            _ => (batch, Form::ZeroInflated(inner, given.at(0))),
        })
    }

    fn mixture_batch(&mut self, inner: &Distribution, weights: Operand) -> Checked<Vec<Size>> {
        self.require_axes(weights, 1, "`weights` in `mixture`")?;
        let shape = self.shape(weights.id);
        let stretches = shape.last().is_some_and(is_one)
            && inner.batch.last().is_some_and(|last| !is_one(last));
        if let Some(mut joint) = joint_shape(shape, &inner.batch).filter(|_| !stretches) {
            joint.pop();
            return Ok(joint);
        }
        let components = format!("these have shape {}", self.model.describe_shape(&inner.batch));
        let error = Diagnostic::error("shape::mismatch", "the weights do not match the components")
            .label(inner.span, components)
            .help("components run along the last axis; `columns(a, b)` makes two for each row");
        let error = self.with_shape(error, weights);
        self.fail(error)
    }

    /// The parts that make up a distribution's batch, to blame when something does not match it.
    fn argument_batches(&self, distribution: &Distribution) -> Vec<Batch> {
        let own = |operand: Operand| self.batch(operand, 0);
        let mut batches =
            distribution.inner().map_or(Vec::new(), |inner| self.argument_batches(inner));
        match &distribution.form {
            Form::Defined(Defined { function, arguments }) => {
                let formals = function.definition.formals[1..].iter();
                let ranks = formals.map(|formal| formal.ty.as_ref().map_or(0, |ty| ty.shape.len()));
                batches.extend(
                    arguments.iter().zip(ranks).map(|(&operand, rank)| self.batch(operand, rank)),
                );
            }
            Form::Truncated(_, limits) | Form::Censored(_, limits) => {
                batches.extend(limits.lower.into_iter().chain(limits.upper).map(own));
            }
            Form::ZeroInflated(_, chance) => batches.push(own(*chance)),
            Form::Mixture(_, weights) => {
                batches.push(own(*weights));
                batches.iter_mut().for_each(|batch| drop(batch.shape.pop()));
            }
        }
        batches
    }

    fn lacks<T>(&mut self, distribution: &Distribution, fault: &str) -> Checked<T> {
        let message = format!("`{}` {fault}", distribution.name);
        self.fail(
            Diagnostic::error("distribution::lacking", message)
                .label(distribution.span, "used here"),
        )
    }

    /// Records that what `inner` makes belongs to `distribution`.
    fn within<T>(&mut self, distribution: &Distribution, inner: impl FnOnce(&mut Self) -> T) -> T {
        let built_in = match &distribution.form {
            Form::Defined(defined) => defined.function.built_in,
            _ => true,
        };
        self.in_call(&distribution.name, built_in, distribution.span, inner)
    }

    /// Enters a `dist`, with its arguments at `position` and one value.
    fn open(&mut self, defined: &Defined, value: Operand, position: &[ExprId]) -> Checked<Opened> {
        let definition = &*defined.function.definition;
        let (value_formal, formals) = (&definition.formals[0], &definition.formals[1..]);
        self.enter(&defined.function);
        let mut given = self.elements(definition, formals, &defined.arguments, position);
        given.push((value_formal, value));
        let bound = self.bind_formals(definition, &given)?;
        let value = bound[formals.len()];
        let domain = self.domain(definition, formals, &bound)?;
        let support = self.formal_constraint(value_formal, value)?;
        self.place.in_categories = self.category_count(&support).is_some();
        Ok(Opened { domain, value, support })
    }

    /// A value for `open` where the clause that is wanted has no use for one.
    fn stand_in(&mut self, distribution: &Distribution, event: &[Size]) -> Operand {
        let zero = self.int(0);
        Operand { id: self.stretch(zero, event), span: distribution.span }
    }

    /// The scalar that a body or clause gives.
    fn scalar_block(&mut self, block: &Block) -> Checked<ExprId> {
        let value = self.block(block)?;
        let value = self.single(value, block.value.span)?;
        self.require_rank(value, 0, "the log density or probability of one value")?;
        Ok(self.real_of(value.id))
    }

    fn part(&mut self, operand: Operand, core_rank: usize, position: &[ExprId]) -> Operand {
        Operand { id: self.element(operand.id, core_rank, position), ..operand }
    }

    fn limits_at(&mut self, limits: Limits, position: &[ExprId]) -> Limits {
        let [lower, upper] =
            [limits.lower, limits.upper].map(|bound| Some(self.part(bound?, 0, position)));
        Limits { lower, upper }
    }

    /// What a combinator asks of its own arguments.
    fn combinator_domain(
        &mut self,
        distribution: &Distribution,
        position: &[ExprId],
    ) -> Checked<Domain> {
        let role = |argument: &str| format!("`{argument}` in `{}`", distribution.name);
        Ok(vec![match &distribution.form {
            Form::Defined(_) => Vec::new(),
            Form::Truncated(_, limits) | Form::Censored(_, limits) => {
                let Limits { lower, upper } = self.limits_at(*limits, position);
                match (lower, upper) {
                    (Some(_), Some(upper)) => {
                        self.bound_conditions(lower, None, upper, &role("upper"))
                    }
                    _ => Vec::new(),
                }
            }
            Form::ZeroInflated(_, chance) => {
                let chance = self.part(*chance, 0, position);
                let [zero, one] =
                    [0.0, 1.0].map(|end| Some(Operand { id: self.real(end), ..chance }));
                self.bound_conditions(zero, one, chance, &role("p_zero"))
            }
            Form::Mixture(_, weights) => {
                let weights = self.part(*weights, 1, position);
                self.conditions(&Constraint::of(Kind::Simplex), weights, &role("weights"))?
            }
        }])
    }

    /// The array of what `each` gives for the components of a mixture, at their positions.
    fn components(
        &mut self,
        weights: Operand,
        position: &[ExprId],
        each: impl FnOnce(&mut Self, &[ExprId]) -> Checked<ExprId>,
    ) -> Checked<ExprId> {
        let count = self.shape(weights.id)[self.rank(weights.id) - 1..].to_vec();
        self.map(&count, |checker, component| each(checker, &[position, component].concat()))
    }

    /// log Σ weight × exp(`each`).
    fn mixed(
        &mut self,
        weights: Operand,
        position: &[ExprId],
        each: impl FnOnce(&mut Self, &[ExprId]) -> Checked<ExprId>,
    ) -> Checked<ExprId> {
        let terms = self.components(weights, position, |checker, position| {
            let weight = checker.element(weights.id, 0, position);
            let log_value = each(checker, position)?;
            checker.helper("_weighted", &[weight, log_value])
        })?;
        let everything = self.int(0);
        self.helper("_logsumexp_along", &[terms, everything])
    }
}
