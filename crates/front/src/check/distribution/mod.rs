//! Distributions: those defined by a `dist`, and the combinators over them. Each use maps scalar
//! code over the positions to which the arguments and the value broadcast.

mod categories;
mod density;
mod draw;
mod expectation;
mod prior;
mod rows;
mod support;
mod tails;
mod uses;

pub use density::Guards;
pub use draw::draw;
pub use expectation::Expectation;
pub use uses::function_of;

use super::arguments::Signature;
use super::built_in::Expansion;
use super::constraint::{Constraint, Kind, Limits};
use super::formals::Domain;
use super::names::Namespace;
use super::scope::{Callee, Function};
use super::shapes::{Batch, is_one, joint_shape};
use super::{Checked, Checker, Operand};
use crate::diagnostic::Diagnostic;
use crate::model::{self, Argument, ExprId, LoopId, Size};
use crate::source::Span;
use crate::syntax::ast::{Block, Call, Definition, Expr, ExprKind, Formal, Name};

#[derive(Clone)]
pub enum Form {
    Defined(Function),
    Truncated,
    Censored,
    /// `censored` with flags in place of bounds.
    Flagged,
    Weighted,
    ZeroInflated,
    Mixture,
}

/// A `model::Distribution` whose name is resolved and whose arguments are known to broadcast.
pub struct Distribution {
    pub name: String,
    pub span: Span,
    /// The batch shape: that over which its arguments make separate distributions.
    pub batch: Vec<Size>,
    form: Form,
    arguments: Vec<Argument>,
    /// What a combinator is applied to.
    inner: Option<Box<Distribution>>,
}

/// One distribution of a batch: that of the arguments at one position.
#[derive(Clone, Copy)]
struct Member<'d> {
    of: &'d Distribution,
    position: &'d [ExprId],
}

/// A `dist` whose formals are in scope.
struct Opened {
    domain: Domain,
    value: Operand,
    support: Constraint,
}

impl Member<'_> {
    fn inner(self) -> Self {
        Self { of: self.of.inner.as_deref().expect("a combinator has a part"), ..self }
    }
}

impl Distribution {
    fn at<'d>(&'d self, position: &'d [ExprId]) -> Member<'d> {
        Member { of: self, position }
    }

    /// This one and those inside it, outermost first.
    fn nested(&self) -> impl Iterator<Item = &Distribution> {
        std::iter::successors(Some(self), |outer| outer.inner.as_deref())
    }

    /// The `dist` inside all the combinators, and its arguments.
    fn innermost(&self) -> (&Function, Vec<Operand>) {
        match (&self.form, &self.inner) {
            (Form::Defined(function), _) => {
                (function, self.arguments.iter().map(operand).collect())
            }
            (_, inner) => inner.as_ref().expect("a combinator has a part").innermost(),
        }
    }

    fn definition(&self) -> &Definition {
        &self.innermost().0.definition
    }

    fn is_in_library(&self) -> bool {
        !matches!(&self.form, Form::Defined(function) if !function.built_in)
    }

    fn value_formal(&self) -> &Formal {
        &self.definition().formals[0]
    }

    pub fn value_kind(&self) -> Kind {
        Kind::of(self.value_formal())
    }

    /// How many last axes one value has.
    pub fn event_rank(&self) -> usize {
        declared_rank(self.value_formal())
    }

    /// The argument whose last axis is named like the only axis of a value.
    pub fn sizing_argument(&self) -> Option<Operand> {
        fn last_axis(formal: &Formal) -> Option<&str> {
            Some(&formal.ty.as_ref()?.shape.last()?.as_name()?.text)
        }
        let (function, arguments) = self.innermost();
        let axis = last_axis(self.value_formal()).filter(|_| self.event_rank() == 1)?;
        let formals = function.definition.formals[1..].iter();
        let sized = formals.zip(arguments).filter(|(formal, _)| last_axis(formal) == Some(axis));
        sized.map(|(_, argument)| argument).next_back()
    }

    /// Every argument by name, outermost first.
    pub fn arguments(&self) -> impl Iterator<Item = (&str, Operand)> {
        self.nested().flat_map(|part| &part.arguments).map(|given| (&*given.name, operand(given)))
    }

    /// One of its own, and not its inner distribution's.
    fn argument(&self, name: &str) -> Option<Operand> {
        self.arguments.iter().find(|given| given.name == name).map(operand)
    }

    /// What the typed model keeps of it.
    fn node(&self) -> model::Distribution {
        model::Distribution {
            name: self.name.clone(),
            span: self.span,
            built_in: self.is_in_library(),
            arguments: self.arguments.clone(),
            inner: self.inner.as_ref().map(|inner| inner.node().into()),
        }
    }
}

fn operand(argument: &Argument) -> Operand {
    Operand { id: argument.value, span: argument.span }
}

fn declared_rank(formal: &Formal) -> usize {
    formal.ty.as_ref().map_or(0, |ty| ty.shape.len())
}

impl Checker {
    pub fn distribution(&mut self, call: &Call) -> Checked<Distribution> {
        let callee = self.callee_named(&call.name, Namespace::Distribution);
        let callee = callee.inspect_err(|_| self.resolve_arguments(call, None))?;
        let mut signature = match &callee {
            Callee::Defined(function) => Signature::of(&function.definition.formals[1..]),
            Callee::BuiltIn(built_in) => built_in.signature(),
        };
        signature.positional = signature.names.len();
        let written = self.match_call(call, &signature)?.named.into_iter().zip(signature.names);
        let (inner, written): (Vec<_>, Vec<_>) = written
            .filter_map(|(written, name)| Some((written?, name)))
            .partition(|&(_, name)| name == "distribution" && matches!(callee, Callee::BuiltIn(_)));
        let inner = inner.first().map(|inner| self.distribution_argument(inner.0)).transpose();
        let arguments = self.each(written, |checker, (written, name)| {
            let Operand { id, span } = checker.operand(written)?;
            Ok(Argument { name: name.into(), value: id, span })
        });
        self.instantiate(callee, call.span, arguments?, inner?)
    }

    /// The inverse of `Distribution::node`.
    pub fn reinstantiate(&mut self, node: &model::Distribution) -> Checked<Distribution> {
        let name = Name { text: node.name.clone(), span: node.span };
        let callee = self.standard(&name.text, Namespace::Distribution).filter(|_| node.built_in);
        let callee =
            callee.map_or_else(|| self.callee_named(&name, Namespace::Distribution), Ok)?;
        let inner = node.inner.as_ref().map(|inner| self.reinstantiate(inner)).transpose()?;
        self.nested(|checker| {
            // As in the library, shapes that a user would have to spell out are taken as they are.
            checker.place.in_library = true;
            checker.instantiate(callee, node.span, node.arguments.clone(), inner)
        })
    }

    fn distribution_argument(&mut self, written: &Expr) -> Checked<Distribution> {
        if let ExprKind::Call(call) = &written.kind {
            return self.deeper(written.span, |checker| checker.distribution(call));
        }
        let error = Diagnostic::error("call::arguments", "a distribution is needed here");
        self.fail(error.label(written.span, "write one with its arguments, such as `normal(0, 1)`"))
    }

    fn instantiate(
        &mut self,
        callee: Callee,
        span: Span,
        arguments: Vec<Argument>,
        inner: Option<Distribution>,
    ) -> Checked<Distribution> {
        let (name, form) = match callee {
            Callee::Defined(function) => {
                (function.definition.name.text.clone(), Form::Defined(function))
            }
            Callee::BuiltIn(built_in) => match built_in.expansion {
                Expansion::Combinator(form) => (built_in.name().into(), form()),
                _ => unreachable!("the other built-ins are functions"),
            },
        };
        let inner = inner.map(Box::new);
        let mut made = Distribution { name, span, batch: Vec::new(), form, arguments, inner };
        if matches!(made.form, Form::Censored) && made.has_flags() {
            made.form = Form::Flagged;
        }
        self.require_sound_rows(&made)?;
        made.batch = match (&made.form, &made.inner) {
            (_, None) => self.within(&made, |checker| {
                let batches = checker.batches(made.definition(), &made.innermost().1)?;
                checker.broadcast_batches(&batches)
            }),
            (Form::Mixture, Some(inner)) => self.mixture_batch(inner, operand(&made.arguments[0])),
            (form, Some(inner)) if inner.event_rank() > 0 && !matches!(form, Form::Weighted) => {
                self.lacks(inner, &format!("is not scalar, so it cannot be `{}`", made.name))
            }
            _ => self.broadcast_batches(&self.argument_batches(&made)),
        }?;
        Ok(made)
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
        self.fail_with_shapes(error, &[weights])
    }

    /// The parts that make up a distribution's batch, to blame when something does not match it.
    fn argument_batches(&self, distribution: &Distribution) -> Vec<Batch> {
        let inner = distribution.inner.as_ref();
        let mut batches = inner.map_or(Vec::new(), |inner| self.argument_batches(inner));
        for (at, argument) in distribution.arguments.iter().enumerate() {
            let formal = inner.is_none().then(|| &distribution.definition().formals[at + 1]);
            batches.push(self.batch(operand(argument), formal.map_or(0, declared_rank)));
        }
        if let Form::Mixture = distribution.form {
            batches.iter_mut().for_each(|batch| drop(batch.shape.pop()));
        }
        batches
    }

    fn lacks<T>(&mut self, distribution: &Distribution, fault: &str) -> Checked<T> {
        let message = format!("`{}` {fault}", distribution.name);
        let error = Diagnostic::error("distribution::lacking", message);
        self.fail(error.label(distribution.span, "used here"))
    }

    /// Records that what `inner` makes belongs to `distribution`.
    fn within<T>(&mut self, distribution: &Distribution, inner: impl FnOnce(&mut Self) -> T) -> T {
        self.in_call(&distribution.name, distribution.is_in_library(), distribution.span, inner)
    }

    /// Enters the innermost `dist`, with one value.
    fn open(&mut self, member: Member, value: Operand) -> Checked<Opened> {
        let (function, arguments) = member.of.innermost();
        let (definition, value_formal) = (&*function.definition, member.of.value_formal());
        self.enter(function);
        let mut given = self.elements(definition, &arguments, member.position);
        given.push((value_formal, value));
        let bound = self.bind_formals(definition, &given)?;
        let value = bound[arguments.len()];
        let domain = self.domain(definition, &bound)?;
        let support = self.formal_constraint(value_formal, value)?;
        self.place.in_categories = self.category_count(&support).is_some();
        Ok(Opened { domain, value, support })
    }

    /// A value for `open` where the clause that is wanted has no use for one.
    fn placeholder(&mut self, distribution: &Distribution, event: &[Size]) -> Operand {
        let zero = self.int(0);
        Operand { id: self.stretch(zero, event), span: distribution.span }
    }

    /// The scalar that a body or clause gives.
    fn scalar_block(&mut self, block: &Block) -> Checked<ExprId> {
        let value = self.block_operand(block)?;
        self.require_rank(value, 0, "the log density or probability of one value")?;
        Ok(self.real_of(value.id))
    }

    pub fn part(&mut self, operand: Operand, core_rank: usize, position: &[ExprId]) -> Operand {
        Operand { id: self.element(operand.id, core_rank, position), ..operand }
    }

    /// The `p_zero` of a `zero_inflated`, or the `weights` of a mixture, with `core_rank` last axes.
    fn probability(&mut self, member: Member, core_rank: usize) -> Operand {
        self.part(operand(&member.of.arguments[0]), core_rank, member.position)
    }

    /// Those of a `truncated` or a `censored`.
    fn limits(&mut self, member: Member) -> Limits {
        let [lower, upper] = ["lower", "upper"].map(|name| member.of.argument(name));
        self.limits_at(Limits { lower, upper }, member.position)
    }

    fn limits_at(&mut self, limits: Limits, position: &[ExprId]) -> Limits {
        let [lower, upper] =
            [limits.lower, limits.upper].map(|bound| Some(self.part(bound?, 0, position)));
        Limits { lower, upper }
    }

    /// What a combinator asks of its own arguments.
    fn combinator_domain(&mut self, member: Member) -> Checked<Domain> {
        let role = |argument: &str| format!("`{argument}` in `{}`", member.of.name);
        Ok(vec![match member.of.form {
            Form::Defined(_) => Vec::new(),
            Form::Flagged | Form::Weighted => self.row_conditions(member)?,
            Form::Truncated | Form::Censored => match self.limits(member) {
                Limits { lower: lower @ Some(_), upper: Some(upper) } => {
                    self.bound_conditions(Limits { lower, upper: None }, upper, &role("upper"))
                }
                _ => Vec::new(),
            },
            Form::ZeroInflated => {
                let chance = self.probability(member, 0);
                let [lower, upper] =
                    [0.0, 1.0].map(|end| Some(Operand { id: self.real(end), ..chance }));
                self.bound_conditions(Limits { lower, upper }, chance, &role("p_zero"))
            }
            Form::Mixture => {
                let weights = self.probability(member, 1);
                self.conditions(&Constraint::of(Kind::Simplex), weights, &role("weights"))?
            }
        }])
    }

    /// Runs `each` on the component at the counter of a new loop over those of a mixture.
    fn each_component<T>(
        &mut self,
        mixture: Member,
        each: impl FnOnce(&mut Self, Member) -> T,
    ) -> (T, LoopId) {
        let weights = self.shape(mixture.of.arguments[0].value);
        let count = weights[weights.len() - 1..].to_vec();
        let (result, loops) = self.at_each(&count, |checker, component| {
            each(checker, mixture.inner().of.at(&[mixture.position, component].concat()))
        });
        (result, loops[0])
    }
}
