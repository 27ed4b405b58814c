//! Giving arguments to the formals of a `fn` or `dist`.

use super::constraint::{Condition, Kind};
use super::shapes::Batch;
use super::{Checked, Checker, Operand, call};
use crate::diagnostic::Diagnostic;
use crate::model::{ExprId, Scalar, Size};
use crate::syntax::ast::{Definition, Formal};

/// The conditions on a call's arguments, a group for each argument.
pub type Domain = Vec<Vec<Condition>>;

/// How many last axes a formal uses, like a gufunc's core dimensions. A function's untyped
/// formal takes its argument whole.
pub fn core_rank(definition: &Definition, formal: &Formal) -> Option<usize> {
    formal.ty.as_ref().map(|ty| ty.shape.len()).or(definition.is_distribution().then_some(0))
}

/// All but the value of a `dist`.
fn argument_formals(definition: &Definition) -> &[Formal] {
    &definition.formals[usize::from(definition.is_distribution())..]
}

impl Checker {
    /// Such as "`sigma` in `normal`".
    fn role(&self, definition: &Definition, formal: &Formal) -> String {
        if definition.is_distribution() && formal.name == definition.formals[0].name {
            format!("a value of `{}`", self.callee())
        } else {
            format!("`{}` in `{}`", formal.name.text, self.callee())
        }
    }

    pub fn batches(
        &mut self,
        definition: &Definition,
        arguments: &[Operand],
    ) -> Checked<Vec<Batch>> {
        let typed = argument_formals(definition).iter().zip(arguments);
        let typed = typed.filter_map(|(formal, &argument)| {
            Some((formal, argument, core_rank(definition, formal)?))
        });
        self.each(typed, |checker, (formal, argument, rank)| {
            // One number stands for a whole vector, as in `multi_normal(0, cov)`.
            let fills =
                definition.is_distribution() && rank == 1 && Kind::of(formal).core_rank() == 0;
            if checker.rank(argument.id) < rank && !fills {
                checker.require_axes(argument, rank, &checker.role(definition, formal))?;
            }
            if Kind::of(formal).is_int() && !checker.is_int(argument.id) {
                checker.require_int(argument, &checker.role(definition, formal))?;
            }
            Ok(checker.batch(argument, rank))
        })
    }

    /// The part of each argument that its formal takes at `position`.
    pub fn elements<'d>(
        &mut self,
        definition: &'d Definition,
        arguments: &[Operand],
        position: &[ExprId],
    ) -> Vec<(&'d Formal, Operand)> {
        let given = argument_formals(definition).iter().zip(arguments);
        let parts = given.map(|(formal, &argument)| match core_rank(definition, formal) {
            Some(rank) => (formal, self.part(argument, rank, position)),
            None => (formal, argument),
        });
        parts.collect()
    }

    /// Declares the formals and the sizes that their shapes name, and gives each formal's value.
    pub fn bind_formals(
        &mut self,
        definition: &Definition,
        given: &[(&Formal, Operand)],
    ) -> Checked<Vec<Operand>> {
        let mut sources = Vec::new();
        for &(formal, argument) in given {
            let written = formal.ty.iter().flat_map(|ty| &ty.shape);
            for (written, size) in written.zip(self.shape(argument.id).to_vec()) {
                if let Some(name) = self.undeclared(written)
                    && !definition.formals.iter().any(|formal| formal.name.text == name.text)
                {
                    let value = self.size_value(&size);
                    self.declare_array(name, Ok(value));
                    sources.push(argument);
                }
            }
        }

        let mut bound = Vec::new();
        for &(formal, argument) in given {
            let mut id = argument.id;
            if let Some(ty) = &formal.ty {
                if self.rank(id) < ty.shape.len() && self.undeclared(&ty.shape[0]).is_some() {
                    self.require_axes(argument, 1, &self.role(definition, formal))?;
                }
                let shape = self.declared_shape(ty)?;
                if self.rank(id) == 0 {
                    id = self.stretch(id, &shape);
                } else if self.shape(id) != shape {
                    let role = self.role(definition, formal);
                    return self.wrong_shape(role, argument, &shape, &sources);
                }
            }
            if Kind::of(formal) == Kind::Index && self.place.in_library {
                id = self.positions_for(formal, Operand { id, ..argument })?;
            }
            if Kind::of(formal).is_real() {
                id = self.real_of(id);
            }
            // A formal is not a name that the caller chose, so it leaves a draw unnamed.
            let draw = self.known[id].draw;
            self.declare_array(&formal.name, Ok(id));
            self.known[id].draw = draw;
            bound.push(Operand { id, ..argument });
        }
        Ok(bound)
    }

    /// The library takes an `index` for its positions, so it must be one over the formal's own size.
    fn positions_for(&mut self, formal: &Formal, argument: Operand) -> Checked<ExprId> {
        let Some((dimension, positions)) = self.model.as_label(argument.id) else {
            return Ok(argument.id);
        };
        let size = self.formal_constraint(formal, argument)?.upper.map(|size| self.size(size.id));
        if size == Some(self.size_of(dimension)) {
            return Ok(positions);
        }
        let (own, size) = (&self.model[dimension].name, size.unwrap_or_default());
        let message = format!(
            "`{}` in `{}` must be an `index({})`",
            formal.name.text,
            self.callee(),
            self.model.describe_size(&size)
        );
        let label = format!("this is an `index({own})`");
        self.fail(Diagnostic::error("shape::factor", message).label(argument.span, label))
    }

    fn wrong_shape<T>(
        &mut self,
        role: String,
        argument: Operand,
        wanted: &[Size],
        sources: &[Operand],
    ) -> Checked<T> {
        let ending = |id| format!("this ends in {}", self.model.describe_shape(self.shape(id)));
        let message = format!("{role} must end in shape {}", self.model.describe_shape(wanted));
        let mut error =
            Diagnostic::error("shape::mismatch", message).label(argument.span, ending(argument.id));
        if let Some(source) = sources.iter().find(|source| source.span != argument.span) {
            error = error.label(source.span, ending(source.id));
        }
        self.fail(error)
    }

    /// What the types of the formals, which are in scope, and a `requires` clause ask of them.
    pub fn domain(&mut self, definition: &Definition, bound: &[Operand]) -> Checked<Domain> {
        let (formals, mut domain) = (argument_formals(definition), Vec::new());
        for (formal, &argument) in formals.iter().zip(bound) {
            let is_plain = formal.ty.as_ref().is_none_or(|ty| {
                ty.arguments.is_empty()
                    && matches!(Kind::of(formal), Kind::Real | Kind::Int | Kind::Number)
            });
            if is_plain && !definition.is_distribution() {
                continue;
            }
            let constraint = self.formal_constraint(formal, argument)?;
            let role = self.role(definition, formal);
            let mut conditions = self.conditions(&constraint, argument, &role)?;
            if is_plain && !self.is_int(argument.id) {
                let holds = self.apply(Scalar::Equal, &[argument.id, argument.id]);
                let message = format!("{role} is {{0}}, but must be a number");
                let condition = Condition::on(argument, holds, message);
                conditions.push(Condition { only_at_load: true, ..condition });
            }
            domain.push(conditions);
        }
        if let Some(block) = call::clause(definition, "requires") {
            let holds = self.block_operand(block)?;
            domain.push(vec![self.requirement(holds, formals, bound)]);
        }
        Ok(domain)
    }

    fn requirement(&mut self, holds: Operand, formals: &[Formal], bound: &[Operand]) -> Condition {
        let text =
            self.excerpt(holds.span).map(|text| format!("`{}`", text.trim_start_matches('_')));
        let text = text.unwrap_or_else(|| "its `requires` clause to hold".into());
        let mut message = format!("`{}` needs {text}", self.callee());
        let mut values = Vec::new();
        for (formal, argument) in formals.iter().zip(bound) {
            if self.rank(argument.id) == 0 {
                let joint = if values.is_empty() { ", but has" } else { "," };
                message += &format!("{joint} {} = {{{}}}", formal.name.text, values.len());
                values.push(argument.id);
            }
        }
        let holds = self.apply_number(holds.id, Scalar::NotEqual, 0.0);
        Condition { holds, values, message, span: self.place.span, only_at_load: false }
    }
}
