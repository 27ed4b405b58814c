//! Statements, and the terms that they add to the log density.

use super::names::Namespace;
use super::scope::{Function, Meaning};
use super::walker::VmcDraft;
use super::{Checked, Checker, Reader, Reported};
use crate::diagnostic::Diagnostic;
use crate::model::{ExprId, Op, Output, Stage, Term};
use crate::source::{FileId, Span};
use crate::syntax::ast::{
    Call, Definition, DefinitionKind, Expr, Let, Name, Range, Statement, StatementKind,
};

impl Checker {
    pub fn program(&mut self, statements: &[Statement], read: Reader) {
        for name in statements.iter().flat_map(declared_by) {
            self.names.top_level.entry(name.text.clone()).or_insert(name.span);
        }
        self.walker_model = VmcDraft::of(statements);
        for statement in statements {
            match &statement.kind {
                StatementKind::Use(path) => self.import(path, read),
                _ => self.statement(statement),
            }
        }
        self.finish_walker_model();
        self.record_globals();
    }

    /// The statements that are asked of a fit, without any that would change it.
    pub fn questions(&mut self) -> Vec<Statement> {
        use StatementKind::{Broken, Data, Definition, Let, Output, Use};
        let all = self.questions.and_then(|file| self.parse(file, None).ok()).unwrap_or_default();
        let (questions, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|one| {
            matches!(
                one.kind,
                Data { .. } | Let(_) | Output { .. } | Definition(_) | Use(_) | Broken { .. }
            )
        });
        for Statement { span, .. } in others {
            let error = Diagnostic::error("predict::question", "this would change the model")
                .label(span, "the draws know nothing of it")
                .help("ask with `data`, `let` and `output`; for anything else, fit again");
            self.report(error);
        }
        questions
    }

    pub fn statement(&mut self, statement: &Statement) {
        if !self.begin_statement(statement.span) {
            return;
        }
        // The error is recorded, and the statements that follow are independent of it.
        let (Ok(()) | Err(Reported)) = match &statement.kind {
            StatementKind::Data { name, ty, from, table } => {
                self.data(name, ty, from.as_ref(), table.as_ref())
            }
            StatementKind::Param(unknown) => self.param(unknown),
            StatementKind::Output { name, value } => self.output(name, value),
            StatementKind::Definition(definition) => self.define(definition),
            StatementKind::Shard(names) => self.place_data(names, true),
            StatementKind::Replicate(names) => self.place_data(names, false),
            StatementKind::Let(binding) => self.let_statement(binding),
            StatementKind::Tilde { value, distribution } => self.tilde(value, distribution),
            StatementKind::Target(value) => self
                .operand(value)
                .and_then(|value| self.add_term(Term::target(statement.span, value.id))),
            StatementKind::For { name, range, body } => self.for_statement(name, range, body),
            StatementKind::If { condition, then, otherwise } => {
                self.if_statement(condition, then, otherwise)
            }
            StatementKind::Walker(unknown) => self.walker(unknown),
            StatementKind::Wavefunction(value) => self.wavefunction(value),
            StatementKind::Potential(value) => self.potential(value),
            StatementKind::Antisymmetric(groups) => self.antisymmetric(groups),
            StatementKind::Broken { declares } => {
                for namespace in Namespace::ALL {
                    declares.iter().for_each(|name| self.bind(name, namespace, Meaning::Broken));
                }
                Ok(())
            }
            // The grammar keeps it at the top level, where `program` has dealt with it.
            StatementKind::Use(_) => Ok(()),
        };
    }

    fn statements(&mut self, statements: &[Statement]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    /// Readers of the chain files take a column that ends in `__` for one of the sampler's own.
    pub fn reserve_column(&mut self, name: &Name) {
        if name.text.ends_with("__") {
            let message = "names that end in `__` are kept for the sampler's columns";
            let error = Diagnostic::error("name::duplicate", message);
            self.report(error.label(name.span, "choose another name"));
        }
    }

    fn output(&mut self, name: &Name, value: &Expr) -> Checked<()> {
        self.reserve_column(name);
        self.place.in_output = true;
        let value = self.operand(value).map(|value| value.id);
        self.place.in_output = false;
        self.declare_array(name, value);
        self.model.outputs.push(Output { name: name.text.clone(), span: name.span, value: value? });
        Ok(())
    }

    /// A `let` may draw, and then serves only outputs, so its checks must not narrow the posterior.
    fn let_statement(&mut self, binding: &Let) -> Checked<()> {
        let (exprs, checks) = (self.model.exprs.len(), self.model.checks.len());
        self.place.in_output = true;
        let bound = self.bind_let(binding);
        self.place.in_output = false;
        if self.model.exprs[exprs..].iter().all(|expr| expr.stage < Stage::Random) {
            self.model.checks[checks..].iter_mut().for_each(|check| check.in_output = false);
        }
        bound
    }

    /// A user's definition, with the names that are now in scope.
    pub fn closure(&self, definition: &Definition) -> Function {
        Function { definition: definition.clone().into(), scope: self.place.scope, built_in: false }
    }

    pub fn define(&mut self, definition: &Definition) -> Checked<()> {
        let sound = self.resolve_definition(definition);
        let function = self.closure(definition);
        // To a file that uses it, an exported function is like any other.
        let is_exported =
            definition.kind == DefinitionKind::Export && definition.name.span.file == FileId(0);
        let sound = sound.and_then(|()| if is_exported { self.export(&function) } else { Ok(()) });
        let meaning = sound.map_or(Meaning::Broken, |()| Meaning::Function(function));
        self.declare(&definition.name, Namespace::of(definition), meaning);
        if !is_exported {
            self.expect_use(&definition.name);
        }
        sound
    }

    fn tilde(&mut self, value: &Expr, distribution: &Call) -> Checked<()> {
        let (value, distribution) = (self.operand(value), self.distribution(distribution));
        let (value, distribution) = (value?, distribution?);
        let value = self.variate(value, &distribution, false)?;
        self.add_density(value, &distribution)?;
        self.note_truncation(value, &distribution)?;
        self.lint_jacobian(value);
        self.lint_repeated(value, &distribution);
        self.lint_support(value, &distribution)
    }

    pub fn add_term(&mut self, term: Term) -> Checked<()> {
        self.require_posterior("log density to add to", term.span)?;
        self.require_no_draw(term.value, term.span)?;
        let value = self.real_of(term.value);
        self.model.terms.push(Term { value, ..term });
        Ok(())
    }

    pub fn require_no_draw(&mut self, value: ExprId, span: Span) -> Checked<()> {
        if self.stage(value) < Stage::Random {
            return Ok(());
        }
        let mut error = Diagnostic::error("stage::draw", "the density cannot depend on a `draw`")
            .label(span, "this is part of the density")
            .help("an unknown that the density uses is a `param` with a prior");
        let read = self.model.dependencies([value]);
        if let Some(id) = read.iter().find(|&id| matches!(self.model[id].op, Op::Random { .. })) {
            error = error.label(self.model.written(self.model[id].origin).span, "drawn here");
        }
        self.fail(error)
    }

    fn for_statement(&mut self, name: &Name, range: &Range, body: &[Statement]) -> Checked<()> {
        let Ok((over, counter)) = self.named_loop(name, range) else {
            self.recovering(&[name], |checker| checker.statements(body));
            return Err(Reported);
        };
        self.in_loop(over, |checker| {
            checker.declare_array(name, Ok(counter));
            checker.nested(|checker| checker.statements(body));
        });
        Ok(())
    }

    /// Runs `inner` in one branch of an `if` statement.
    pub fn in_if<T>(
        &mut self,
        condition: ExprId,
        taken: bool,
        inner: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.in_branch(condition, taken, |checker| {
            checker.place.in_if = true;
            checker.place.branch_stage = checker.place.branch_stage.max(checker.stage(condition));
            inner(checker)
        })
    }

    fn if_statement(
        &mut self,
        condition: &Expr,
        then: &[Statement],
        otherwise: &[Statement],
    ) -> Checked<()> {
        let condition = self.operand(condition).and_then(|condition| {
            self.require_rank(condition, 0, "the condition of an `if` statement")?;
            self.require_no_draw(condition.id, condition.span).map(|()| condition.id)
        });
        for (taken, body) in [(true, then), (false, otherwise)] {
            match condition {
                Ok(condition) => self.in_if(condition, taken, |checker| checker.statements(body)),
                Err(Reported) => self.recovering(&[], |checker| checker.statements(body)),
            }
        }
        Ok(())
    }
}

fn declared_by(statement: &Statement) -> &[Name] {
    use std::slice::from_ref;
    match &statement.kind {
        StatementKind::Data { name, .. } | StatementKind::Output { name, .. } => from_ref(name),
        StatementKind::Param(unknown) | StatementKind::Walker(unknown) => from_ref(&unknown.name),
        StatementKind::Definition(definition) => from_ref(&definition.name),
        StatementKind::Let(binding) => &binding.names,
        _ => &[],
    }
}
