//! Inlining functions.

use super::arguments::Signature;
use super::distribution::Guards;
use super::graph::Facts;
use super::names::Namespace;
use super::scope::{Callee, Function, Value};
use super::shapes::Batch;
use super::{Checked, Checker, Operand, library};
use crate::diagnostic::Diagnostic;
use crate::model::{self, CallId, Element, ExprId, Op, Origin, Size, Stage};
use crate::source::Span;
use crate::syntax::ast::{Block, Call, Definition};

/// The library's functions whose int results can be larger than their arguments.
const MAY_OVERFLOW: [&str; 3] = ["abs", "cumsum", "diff"];
/// Those whose results depend on the order of their first argument's rows.
const STEP_ALONG_ROWS: [&str; 4] = ["convolve", "cumsum", "diff", "reverse"];

pub fn clause<'d>(definition: &'d Definition, name: &str) -> Option<&'d Block> {
    definition.clauses.iter().find(|clause| clause.name.text == name).map(|clause| &clause.body)
}

impl Checker {
    pub fn call(&mut self, call: &Call) -> Checked<Value> {
        let callee = self.callee_named(&call.name, Namespace::Function);
        let function = match callee.inspect_err(|_| self.resolve_arguments(call, None))? {
            Callee::BuiltIn(built_in) => return self.expand(built_in, call).map(Value::Array),
            Callee::Defined(function) => function,
        };
        let written = self.match_call(call, &Signature::of(&function.definition.formals))?;
        let arguments = self.operands(&written)?.all();
        if self.place.in_library || !function.built_in {
            return self.inline(&function, &arguments);
        }

        if STEP_ALONG_ROWS.contains(&call.name.text.as_str()) {
            self.need_row_order(arguments[0].id);
        }
        self.given.clone_from(&arguments);
        let value = self.inline(&function, &arguments);
        self.given.clear();
        let value = value?;
        self.note_electrons(call, &arguments, &value);
        if MAY_OVERFLOW.contains(&call.name.text.as_str())
            && let Value::Array(id) = value
        {
            self.check_exact(Operand { id, span: call.span }, |checker| {
                let real = Operand { id: checker.real_of(arguments[0].id), ..arguments[0] };
                checker.library_call(&call.name.text, &[real]).unwrap_or(id)
            });
        }
        Ok(value)
    }

    /// Records that what `inner` makes comes from a call written at `span`.
    pub fn in_call<T>(
        &mut self,
        name: &str,
        built_in: bool,
        span: Span,
        inner: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.nested(|checker| {
            let site = Origin { span, call: checker.place.call };
            checker.place.call = Some(CallId(checker.model.calls.len()));
            checker.place.span = span;
            checker.model.calls.push(model::Call { name: name.into(), built_in, site });
            inner(checker)
        })
    }

    /// Moves into the scope that a function's body sees.
    pub fn enter(&mut self, function: &Function) {
        self.place.scope = self.names.open(function.scope);
        self.place.in_library = function.built_in;
    }

    pub fn library_call(&mut self, name: &str, arguments: &[Operand]) -> Checked<ExprId> {
        let function = library::find(name).expect("the library defines what the checker calls");
        let value = self.inline(&function, arguments)?;
        Ok(self.single(value, self.place.span)?.id)
    }

    /// Calls a function of the library on values that the checker made itself.
    pub fn helper(&mut self, name: &str, arguments: &[ExprId]) -> Checked<ExprId> {
        let span = self.place.span;
        let arguments: Vec<_> = arguments.iter().map(|&id| Operand { id, span }).collect();
        self.nested(|checker| {
            checker.place.in_library = true;
            checker.library_call(name, &arguments)
        })
    }

    /// Maps the function over the axes that its typed formals leave over.
    pub fn inline(&mut self, function: &Function, arguments: &[Operand]) -> Checked<Value> {
        let definition = &*function.definition;
        self.in_call(&definition.name.text, function.built_in, self.place.span, |checker| {
            let batches = checker.batches(definition, arguments)?;
            let shape = checker.broadcast_batches(&batches)?;
            checker.enter(function);
            let value = checker.map_value(&shape, |checker, position| {
                let given = checker.elements(definition, arguments, position);
                let bound = checker.bind_formals(definition, &given)?;
                checker.body(function, &bound)
            })?;
            if !shape.is_empty() {
                value.parts().iter().for_each(|&part| checker.inherit(part, &batches, &shape));
            }
            Ok(value)
        })
    }

    /// A vectorised call keeps what is known of its arguments, as an operator's result does.
    fn inherit(&mut self, result: ExprId, batches: &[Batch], shape: &[Size]) {
        for batch in batches {
            let Facts { column, draw, .. } = self.known[batch.operand.id];
            let facts = &mut self.known[result];
            facts.column |= column;
            facts.draw = facts.draw.or(draw);
            let rows = self.model[batch.operand.id].rows.filter(|_| batch.shape == shape);
            self.model.exprs[result.0].rows = self.model[result].rows.or(rows);
        }
    }

    fn body(&mut self, function: &Function, bound: &[Operand]) -> Checked<Value> {
        let definition = &*function.definition;
        let domain = self.domain(definition, bound)?;
        let varies = |argument: &Operand| self.stage(argument.id) == Stage::Parameter;
        let order = if self.walker_model.is_some() { 2 } else { 1 };
        let derivative = clause(definition, "derivative")
            .filter(|_| self.place.derivatives_stated < order && bound.iter().any(varies));
        let first_made = self.model.exprs.len();

        self.place.scope = self.names.open(self.place.scope);
        self.place.derivatives_stated += usize::from(derivative.is_some());
        let mut value = self.open_block(&definition.body)?;
        if let Some(derivative) = derivative {
            let result = self.single(value, definition.body.value.span)?;
            if !function.built_in {
                self.require_closed(first_made, result, bound)?;
            }
            value = Value::Array(self.custom_derivative(result, derivative, bound)?);
        }
        if domain.iter().flatten().all(|condition| condition.only_at_load) {
            return Ok(value);
        }
        let result = self.single(value, definition.body.value.span)?;
        let is_checked = !function.built_in && self.place.branch_stage <= Stage::Data;
        let guards = if is_checked { Guards::Checked } else { Guards::Added };
        Ok(Value::Array(self.guard_domain(result.id, domain, guards)))
    }

    fn custom_derivative(
        &mut self,
        result: Operand,
        derivative: &Block,
        bound: &[Operand],
    ) -> Checked<ExprId> {
        if self.is_int(result.id) {
            return Ok(result.id);
        }
        self.require_rank(result, 0, "the value of a function with a `derivative`")?;
        let span = derivative.value.span;
        let stated = self.block(derivative)?;
        let stated = self.unpack(stated, bound.len(), span)?;
        let mut partials = Vec::new();
        for (&argument, id) in bound.iter().zip(stated) {
            if self.stage(argument.id) == Stage::Parameter && !self.is_int(argument.id) {
                self.require_rank(argument, 0, "an argument of a function with a `derivative`")?;
                self.require_rank(Operand { id, span }, 0, "a stated derivative")?;
                partials.push((argument.id, self.real_of(id)));
            }
        }
        Ok(self.add(Op::CustomDerivative { value: result.id, partials }, Element::Real, Vec::new()))
    }

    /// A custom derivative has no entry for a parameter that the body captures from outside. `first`
    /// is the number of the body's first expression.
    fn require_closed(&mut self, first: usize, result: Operand, bound: &[Operand]) -> Checked<()> {
        let made = self.model.exprs[first..].iter();
        let mut read = made.flat_map(|expr| self.model.operands(&expr.op)).chain([result.id]);
        let is_captured = |id: ExprId| {
            id.0 < first
                && self.stage(id) == Stage::Parameter
                && !bound.iter().any(|argument| argument.id == id)
        };
        if !read.any(is_captured) {
            return Ok(());
        }
        let message = "a function with a `derivative` uses a parameter that is not an argument";
        let error = Diagnostic::error("definition::derivative", message)
            .label(result.span, "the derivative in that parameter would be lost");
        self.fail(error.help("pass it as an argument, and state the derivative in it too"))
    }
}
