//! Opens a finished model again, so that a pass can add typed expressions and inline distributions.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::path::Path;

use super::names::Namespace;
use super::scope::{Meaning, Value};
use super::{Checked, Checker, Expectation, Operand};
use crate::diagnostic::Diagnostic;
use crate::model::{
    Check, Distribution, Enclosing, ExprId, Global, Model, ObservationId, Op, Scalar, Term,
};
use crate::source::{FileId, Sources, Span};
use crate::syntax::ast::{Name, StatementKind};

type Edited<T> = Result<T, Diagnostic>;

/// A model under edit. What is added to a statement counts as written there, provided that
/// statements are taken in order: its checks and its draws go before those of later statements.
pub struct Editor {
    checker: Checker,
    /// The checks and the `Op::Random`s that follow the latest statement to be edited.
    later_checks: VecDeque<Check>,
    later_draws: VecDeque<ExprId>,
    added_sites: usize,
}

impl Editor {
    pub fn new(mut model: Model, sources: &Sources) -> Self {
        let own = sources.file(FileId(0));
        let later_checks = std::mem::take(&mut model.checks).into();
        let later_draws =
            model.ids().filter(|&id| matches!(model[id].op, Op::Random { .. })).collect();
        let mut checker = Checker { model, ..Checker::new(&own.name, own.text.clone()) };
        for id in checker.model.in_order(checker.model.ids()) {
            checker.learn(id, &checker.model.operands(&checker.model[id].op));
        }
        checker.restore_globals(sources);
        Self { checker, later_checks, later_draws, added_sites: 0 }
    }

    pub fn finish(mut self) -> Result<Model, Vec<Diagnostic>> {
        self.advance_to(ExprId(usize::MAX));
        self.checker.settle();
        let analysis = self.checker.finish();
        analysis.model.ok_or(analysis.diagnostics)
    }

    pub fn real(&mut self, value: f64) -> ExprId {
        self.checker.real(value)
    }

    /// An operation element by element, which broadcasts as in the language.
    pub fn apply(&mut self, scalar: Scalar, operands: &[ExprId]) -> Edited<ExprId> {
        let span = self.checker.model[operands[0]].origin.span;
        let operands: Vec<_> = operands.iter().map(|&id| Operand { id, span }).collect();
        self.try_edit(span, |checker| checker.arithmetic(scalar, &operands))
    }

    /// Has every user of `old` use `new`. It panics unless that meets the conditions of `Model::redefine`.
    pub fn substitute(&mut self, old: ExprId, new: ExprId) {
        let Checker { model, known, .. } = &mut self.checker;
        let [was, is] = [&model[old], &model[new]];
        assert!((was.element, &was.shape) == (is.element, &is.shape) && is.stage <= was.stage);
        assert!(known.loops.of(new).iter().all(|&over| known.reads(old, over)));
        assert!(!model.dependencies([new]).contains(old));
        model.redefine(old, is.op.clone());
    }

    /// Makes the term at `term` the statement `value ~ distribution`, in the same loops and branches.
    /// All of the old term goes, even a prior's renormalisation, but its checks of the data stay.
    pub fn restate(&mut self, term: usize, value: ExprId, stated: &Distribution) -> Edited<()> {
        let old = self.checker.model.terms[term].clone();
        self.in_statement(&old, |checker| {
            let distribution = checker.reinstantiate(stated)?;
            checker.add_density(Operand { id: value, span: old.span }, &distribution)
        })?;
        self.checker.model.terms.swap_remove(term);
        Ok(())
    }

    /// A draw from an observation's distribution in the shape of its value, as an `output` beside
    /// `term` would make it.
    pub fn draw(&mut self, observation: ObservationId, term: &Term) -> Edited<ExprId> {
        let observed = self.checker.model[observation].clone();
        self.in_statement(term, |checker| {
            let distribution = checker.reinstantiate(&observed.distribution)?;
            checker.replica(&distribution, observed.value)
        })
    }

    /// What is expected of an observation's value, as an `output` beside `term` would compute it.
    pub fn expectation(&mut self, observation: ObservationId, term: &Term) -> Edited<Expectation> {
        let observed = self.checker.model[observation].clone();
        self.in_statement(term, |checker| {
            let distribution = checker.reinstantiate(&observed.distribution)?;
            checker.expectation(&distribution, observed.value)
        })
    }

    fn in_statement<T>(
        &mut self,
        term: &Term,
        edit: impl FnOnce(&mut Checker) -> Checked<T>,
    ) -> Edited<T> {
        self.advance_to(term.value);
        let sites = self.checker.random_sites;
        let result = self.try_edit(term.span, |checker| checker.enclosed(&term.within, edit));
        self.added_sites += self.checker.random_sites - sites;
        result
    }

    /// Moves past all that is written up to the expression `last`. A draw's site keys its random
    /// stream, and sites are numbered in source order, so the later ones make room.
    fn advance_to(&mut self, last: ExprId) {
        let Checker { model, random_sites, .. } = &mut self.checker;
        while let Some(check) = self.later_checks.pop_front_if(|check| check.holds <= last) {
            model.checks.push(check);
        }
        while let Some(id) = self.later_draws.pop_front_if(|id| *id <= last) {
            if let Op::Random { site, .. } = &mut model.exprs[id.0].op {
                *site += self.added_sites;
                *random_sites = *site + 1;
            }
        }
    }

    /// An edit that fails is no fault of the model, and leaves no checks behind.
    fn try_edit<T>(
        &mut self,
        span: Span,
        edit: impl FnOnce(&mut Checker) -> Checked<T>,
    ) -> Edited<T> {
        let checker = &mut self.checker;
        let checks = checker.model.checks.len();
        (checker.place.span, checker.spent) = (span, Default::default());
        let result = checker.nested(edit);
        let error =
            std::mem::take(&mut checker.diagnostics).into_iter().rfind(Diagnostic::is_error);
        checker.spent = Default::default();
        result.map_err(|_| {
            checker.model.checks.truncate(checks);
            error.expect("a failure has been reported")
        })
    }
}

impl Checker {
    pub fn record_globals(&mut self) {
        for binding in self.names.visible(self.place.scope) {
            if let Meaning::Value(value) = &binding.meaning {
                let global = Global { span: binding.name.span, parts: value.parts().to_vec() };
                self.model.globals.push(global);
            }
        }
        self.model.globals.reverse();
    }

    /// Declares the top level's names again, in order, so that each definition sees what it saw.
    fn restore_globals(&mut self, sources: &Sources) {
        let read = &mut |path: &Path| {
            let file =
                sources.files().iter().find(|file| !file.built_in && Path::new(&file.name) == path);
            file.map(|file| file.text.clone()).ok_or(ErrorKind::NotFound.into())
        };
        let mut globals = VecDeque::from(self.model.globals.clone());
        for statement in self.parse(FileId(0), None).unwrap_or_default() {
            match &statement.kind {
                StatementKind::Use(path) => self.import(path, read),
                StatementKind::Definition(definition) => {
                    let meaning = Meaning::Function(self.closure(definition));
                    self.bind(&definition.name, Namespace::of(definition), meaning);
                }
                _ => {}
            }
            while let Some(Global { span, parts }) =
                globals.pop_front_if(|next| next.span.end <= statement.span.end)
            {
                let name = Name { text: sources.text(span).into(), span };
                self.bind(&name, Namespace::Value, Meaning::Value(Value::from_parts(parts)));
            }
        }
    }

    /// Runs `inner` inside the loops and branches of a statement.
    fn enclosed<T>(&mut self, within: &[Enclosing], inner: impl FnOnce(&mut Self) -> T) -> T {
        match *within {
            [] => inner(self),
            [Enclosing::Loop(over), ref rest @ ..] => {
                self.in_loop(over, |checker| checker.enclosed(rest, inner))
            }
            [Enclosing::Branch(condition, taken), ref rest @ ..] => {
                self.in_if(condition, taken, |checker| checker.enclosed(rest, inner))
            }
        }
    }
}
