//! `export fn`. Each becomes a model of its own, whose one term is the function's value and whose
//! last parameters are its arguments. The file's own model is left as it was.

use super::constraint::Kind;
use super::scope::Function;
use super::{Checked, Checker, Operand};
use crate::diagnostic::Diagnostic;
use crate::model::{Element, Enclosing, Export, ExprId, Op, Param, ParamId, Stage, Term};
use crate::syntax::ast::{Definition, Formal};

impl Checker {
    pub fn export(&mut self, function: &Function) -> Checked<()> {
        let name = &function.definition.name;
        let earlier = std::mem::take(&mut self.model.exports);
        let (mut outer, known) = (self.model.clone(), self.known.clone());
        outer.exports = earlier;
        self.spent.work += outer.exprs.len();
        // Of all that stands above, only the checks of the data still apply.
        self.model.checks.retain(|check| {
            outer[check.holds].stage <= Stage::Data
                && !check.within.iter().any(Enclosing::is_branch)
        });
        (self.model.terms, self.model.outputs) = Default::default();
        let first_argument = ParamId(outer.params.len());
        let outcome = self.at_name(name, |checker| checker.apply_to_arguments(function));
        self.settle();
        std::mem::swap(&mut self.model, &mut outer);
        self.known = known;
        let (name, span) = (name.text.clone(), name.span);
        outcome
            .map(|()| self.model.exports.push(Export { name, span, first_argument, model: outer }))
    }

    fn apply_to_arguments(&mut self, function: &Function) -> Checked<()> {
        let (definition, first_made) = (&function.definition, self.model.exprs.len());
        let types = definition.formals.iter().flat_map(|formal| &formal.ty);
        types.flat_map(|ty| &ty.shape).for_each(|size| self.introduce_dimension(size));
        let arguments = self.each(&definition.formals, Self::argument)?;
        let (value, span) = (self.inline(function, &arguments)?, definition.body.value.span);
        self.check_arguments(definition, &arguments)?;
        let value = self.single(value, span)?;
        self.require_rank(value, 0, "the result of an `export fn`")?;
        let conditions = self.model.checks.iter().map(|check| check.holds);
        let read = self.model.dependencies(conditions.chain([value.id]));
        let is_unknown = |&id: &ExprId| id.0 < first_made && self.stage(id) > Stage::Data;
        if let Some(unknown) = read.iter().filter(is_unknown).min() {
            let message = "an `export fn` can use only its arguments, data and constants";
            let error = Diagnostic::error("export::unknown", message)
                .label(definition.name.span, "this function")
                .label(self.model[unknown].origin.span, "depends on this");
            return self.fail(error.help("make it an argument of the function"));
        }
        self.require_no_draw(value.id, span)?;
        let value = self.real_of(value.id);
        self.model.terms.push(Term::target(span, value));
        Ok(())
    }

    /// A call only makes its value NaN outside the domain. As checks, the gradient has that too.
    fn check_arguments(&mut self, definition: &Definition, arguments: &[Operand]) -> Checked<()> {
        let given: Vec<_> = definition.formals.iter().zip(arguments.iter().copied()).collect();
        self.in_call(&definition.name.text, false, definition.name.span, |checker| {
            let bound = checker.bind_formals(definition, &given)?;
            let domain = checker.domain(definition, &bound)?;
            for condition in domain.into_iter().flatten() {
                if checker.stage(condition.holds) == Stage::Parameter {
                    checker.check_condition("data::domain", condition);
                }
            }
            Ok(())
        })
    }

    fn argument(&mut self, formal: &Formal) -> Checked<Operand> {
        let (name, ty) = (&formal.name, formal.ty.as_ref().expect("the grammar requires a type"));
        if Kind::of(formal).is_int() {
            let message = "the arguments of an `export fn` are reals";
            let error = Diagnostic::error("export::argument", message).label(ty.span, "ints");
            return self.fail(error.help("declare it as `data`, and give it when building"));
        }
        let (shape, param) = (self.declared_shape(ty)?, ParamId(self.model.params.len()));
        let [id, free] = [Op::Param(param), Op::Free(param)]
            .map(|op| self.at_name(name, |checker| checker.add(op, Element::Real, shape.clone())));
        self.model.params.push(Param::plain(name.text.clone(), name.span, id, free));
        Ok(Operand { id, span: name.span })
    }
}
