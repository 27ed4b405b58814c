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
use crate::syntax::ast::{Block, Call, Expr, ExprKind, Formal, Name};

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

    fn is_in_library(&self) -> bool {
        !matches!(&self.form, Form::Defined(defined) if !defined.function.built_in)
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
        let argument = |(name, Operand { id, span }): (&str, _)| model::Argument {
            name: name.into(),
            value: id,
            span,
        };
        model::Distribution {
            name: self.name.clone(),
            span: self.span,
            built_in: self.is_in_library(),
            arguments: self.own_arguments().into_iter().map(argument).collect(),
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
        match callee.inspect_err(|_| self.survey_arguments(call))? {
            Callee::Defined(function) => {
                let written =
                    self.match_call(call, &Signature::of(&function.definition.formals[1..]))?;
                let arguments = self.operands(&written)?.all();
                self.defined(function, arguments, call.span)
            }
            Callee::BuiltIn(built_in) => {
                let signature = built_in.signature();
                let at = inner_position(built_in);
                let mut written = self.match_call(
                    call,
                    &Signature { positional: signature.names.len(), ..signature },
                )?;
                let inner = self.distribution_argument(written.at(at));
                written.named.remove(at);
                let given = self.operands(&written)?;
                self.combined(built_in, inner?, given, call.span)
            }
        }
    }

    /// The inverse of `Distribution::node`.
    pub(super) fn resolve(&mut self, node: &model::Distribution) -> Checked<Distribution> {
        let name = Name { text: node.name.clone(), span: node.span };
        let callee =
            match self.standard(&name.text, Namespace::Distribution).filter(|_| node.built_in) {
                Some(callee) => callee,
                None => self.callee_named(&name, Namespace::Distribution)?,
            };
        let operand = |name: &str| {
            node.argument(name).map(|given| Operand { id: given.value, span: given.span })
        };
        self.nested(|checker| {
            // As in the library, shapes that a user would have to spell out are taken as they are.
            checker.place.in_library = true;
            match callee {
                Callee::Defined(function) => {
                    let formals = function.definition.formals[1..].iter();
                    let arguments =
                        formals.map(|formal| operand(&formal.name.text)).collect::<Option<_>>();
                    checker.defined(
                        function,
                        arguments.expect("a node has every argument"),
                        node.span,
                    )
                }
                Callee::BuiltIn(built_in) => {
                    let inner =
                        checker.resolve(node.inner.as_ref().expect("a combinator has a part"))?;
                    let mut named: Vec<_> =
                        built_in.signature().names.into_iter().map(operand).collect();
                    named.remove(inner_position(built_in));
                    checker.combined(
                        built_in,
                        inner,
                        Arguments { named, rest: Vec::new() },
                        node.span,
                    )
                }
            }
        })
    }

    fn distribution_argument(&mut self, written: &Expr) -> Checked<Distribution> {
        if let ExprKind::Call(call) = &written.kind {
            return self.deeper(written.span, |checker| checker.distribution(call));
        }
        let error = Diagnostic::error("call::arguments", "a distribution is needed here");
        self.fail(error.label(written.span, "write one with its arguments, such as `normal(0, 1)`"))
    }

    fn defined(
        &mut self,
        function: Function,
        arguments: Vec<Operand>,
        span: Span,
    ) -> Checked<Distribution> {
        let (definition, name) = (&*function.definition, function.definition.name.text.clone());
        let batch = self.in_call(&name, function.built_in, span, |checker| {
            let batches = checker.batches(definition, &definition.formals[1..], &arguments)?;
            checker.broadcast_batches(&batches)
        })?;
        Ok(Distribution { name, span, batch, form: Form::Defined(Defined { function, arguments }) })
    }

    fn combined(
        &mut self,
        built_in: &BuiltIn,
        inner: Distribution,
        given: Arguments<Operand>,
        span: Span,
    ) -> Checked<Distribution> {
        let Expansion::Combinator(combinator) = built_in.expansion else {
            unreachable!("the other built-ins are functions")
        };
        let (name, inner) = (String::from(built_in.name()), Box::new(inner));
        let batch = if combinator == Combinator::Mixture {
            self.mixture_batch(&inner, given.at(0))?
        } else if inner.event_rank() > 0 {
            return self.lacks(&inner, &format!("is not scalar, so it cannot be `{name}`"));
        } else {
            let mut batches = self.argument_batches(&inner);
            batches.extend(given.all().into_iter().map(|operand| self.batch(operand, 0)));
            self.broadcast_batches(&batches)?
        };
        let limits = || Limits { lower: given.named[0], upper: given.named[1] };
        let form = match combinator {
            Combinator::Truncated => Form::Truncated(inner, limits()),
            Combinator::Censored => Form::Censored(inner, limits()),
            Combinator::ZeroInflated => Form::ZeroInflated(inner, given.at(0)),
            Combinator::Mixture => Form::Mixture(inner, given.at(0)),
        };
        Ok(Distribution { name, span, batch, form })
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
        self.in_call(&distribution.name, distribution.is_in_library(), distribution.span, inner)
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
}

/// Which argument of a combinator is a distribution.
fn inner_position(combinator: &BuiltIn) -> usize {
    usize::from(combinator.signature().names[0] != "distribution")
}
