//! Name resolution alone, for code that is not being inlined: a definition, which may never be called,
//! and the arguments of a call that has failed.

use super::names::Namespace;
use super::report::closest;
use super::scope::Meaning;
use super::{Checked, Checker, Reported};
use crate::diagnostic::{Diagnostic, listed};
use crate::syntax::ast::{
    Block, Call, Definition, DefinitionKind, Expr, ExprKind, Name, Range, Subscript,
};

/// The definition being resolved, which may not call itself.
pub type Owner<'d> = Option<&'d Definition>;

impl Checker {
    pub fn resolve_definition(&mut self, definition: &Definition) -> Checked<()> {
        let before = self.spent.errors;
        let owner = Some(definition).filter(|_| !self.place.in_library);
        self.nested(|checker| {
            checker.resolve_formals(definition, owner);
            let formals = checker.place.scope;
            checker.place.scope = checker.names.open(formals);
            checker.resolve_open_block(&definition.body, owner);
            let body = checker.place.scope;
            for (at, clause) in definition.clauses.iter().enumerate() {
                checker.resolve_clause_name(definition, at);
                checker.place.scope = if clause.name.text == "derivative" { body } else { formals };
                checker.resolve_block(&clause.body, owner);
            }
        });
        if self.spent.errors == before { Ok(()) } else { Err(Reported) }
    }

    fn resolve_formals(&mut self, definition: &Definition, owner: Owner) {
        for formal in &definition.formals {
            self.declare(&formal.name, Namespace::Value, Meaning::Broken);
        }
        let types = || definition.formals.iter().filter_map(|formal| formal.ty.as_ref());
        for size in types().flat_map(|ty| &ty.shape) {
            if let Some(name) = self.undeclared(size) {
                self.declare(name, Namespace::Value, Meaning::Broken);
            }
        }
        for ty in types() {
            if self.kind(ty).is_ok() {
                let bounds = ty.arguments.iter().map(|argument| &argument.value);
                bounds.chain(&ty.shape).for_each(|expr| self.resolve_expr(expr, owner));
            }
        }
    }

    fn resolve_clause_name(&mut self, definition: &Definition, at: usize) {
        let allowed: &[&str] = match definition.kind {
            DefinitionKind::Distribution => &["log_cdf", "log_ccdf", "draw", "mean", "requires"],
            _ => &["derivative", "requires"],
        };
        let Name { text, span } = &definition.clauses[at].name;
        let (message, help) = if !allowed.contains(&text.as_str()) {
            let help = match closest(text, allowed.iter().copied()) {
                Some(near) => format!("did you mean `{near}`?"),
                None => format!("the clauses that it can have are {}", listed(allowed)),
            };
            (format!("`{}` cannot have a clause `{text}`", definition.name.text), help)
        } else if definition.clauses[..at].iter().any(|earlier| earlier.name.text == *text) {
            (format!("`{}` has two clauses `{text}`", definition.name.text), "keep one".into())
        } else {
            return;
        };
        let error = Diagnostic::error("definition::clause", message);
        self.report(error.label(*span, "this clause").help(help));
    }

    pub fn resolve_arguments(&mut self, call: &Call, owner: Owner) {
        for argument in &call.arguments {
            match &argument.value.kind {
                ExprKind::Name(name)
                    if call.name.text == "ode" && self.undeclared(&argument.value).is_some() =>
                {
                    self.resolve_callee(name, owner);
                }
                ExprKind::Name(name) if call.name.text == "ode" => {
                    self.note_use(name, Namespace::Function);
                    self.note_use(name, Namespace::Value);
                }
                _ => self.resolve_expr(&argument.value, owner),
            }
        }
    }

    fn resolve_callee(&mut self, name: &Name, owner: Owner) {
        let namespaces = [Namespace::Function, Namespace::Distribution];
        let is_known = |namespace| self.exists(&name.text, namespace);
        if let Some(owner) = owner.filter(|owner| owner.name.text == name.text)
            && !namespaces.into_iter().any(|other| other != Namespace::of(owner) && is_known(other))
        {
            let error =
                Diagnostic::error("name::recursion", format!("`{}` calls itself", name.text));
            let help = "there is no recursion; write a recurrence with `scan`";
            return self.report(error.label(name.span, "called here").help(help));
        }
        if namespaces.into_iter().any(is_known) {
            namespaces.into_iter().for_each(|namespace| self.note_use(name, namespace));
        } else {
            self.report_unknown(name, Namespace::Function);
        }
    }

    fn resolve_expr(&mut self, mut expr: &Expr, owner: Owner) {
        while let ExprKind::Infix { left, right, .. } = &expr.kind {
            self.resolve_expr(right, owner);
            expr = left;
        }
        match &expr.kind {
            ExprKind::Int(_) | ExprKind::Real(_) | ExprKind::Text(_) | ExprKind::Infix { .. } => {}
            ExprKind::Name(name) if self.undeclared(expr).is_some() => {
                self.report_unknown(name, Namespace::Value)
            }
            ExprKind::Name(name) => self.note_use(name, Namespace::Value),
            ExprKind::Prefix(_, operand) => self.resolve_expr(operand, owner),
            ExprKind::Call(call) => {
                self.resolve_callee(&call.name, owner);
                self.resolve_arguments(call, owner);
            }
            ExprKind::Index { base, subscripts } => {
                self.resolve_expr(base, owner);
                for subscript in subscripts {
                    match subscript {
                        Subscript::At(index) => self.resolve_expr(index, owner),
                        Subscript::Range(range) => self.resolve_range(range, owner),
                        Subscript::Whole => {}
                    }
                }
            }
            ExprKind::Tuple(items) | ExprKind::Stack(items) => {
                items.iter().for_each(|item| self.resolve_expr(item, owner));
            }
            ExprKind::Block(block) => self.resolve_block(block, owner),
            ExprKind::Comprehension { body, name, range } => {
                self.resolve_range(range, owner);
                self.recovering(&[name], |checker| checker.resolve_expr(body, owner));
            }
            ExprKind::If { condition, then, otherwise } => {
                self.resolve_expr(condition, owner);
                self.resolve_block(then, owner);
                self.resolve_block(otherwise, owner);
            }
            ExprKind::Scan { name, range, states, start, body } => {
                self.resolve_range(range, owner);
                self.resolve_expr(start, owner);
                let names: Vec<_> = [name].into_iter().chain(states).collect();
                self.recovering(&names, |checker| checker.resolve_block(body, owner));
            }
        }
    }

    fn resolve_range(&mut self, range: &Range, owner: Owner) {
        self.resolve_expr(&range.first, owner);
        self.resolve_expr(&range.last, owner);
    }

    fn resolve_block(&mut self, block: &Block, owner: Owner) {
        self.nested(|checker| checker.resolve_open_block(block, owner));
    }

    fn resolve_open_block(&mut self, block: &Block, owner: Owner) {
        for binding in &block.lets {
            self.resolve_expr(&binding.value, owner);
            self.declare_parts(&binding.names, Err(Reported));
            if let [name] = &binding.names[..] {
                self.expect_use(name);
            }
        }
        self.resolve_expr(&block.value, owner);
    }
}
