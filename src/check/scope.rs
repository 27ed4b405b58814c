//! Names and what they mean. Values, functions and distributions each have a namespace.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::built_in::{self, BuiltIn};
use super::foreign;
use super::limits::MOST_DIAGNOSTICS;
use super::report::closest;
use super::{Checked, Checker, Reported, library};
use crate::diagnostic::Diagnostic;
use crate::model::ExprId;
use crate::source::Span;
use crate::syntax::ast::{self, Definition, DefinitionKind, Name};

#[derive(Clone, Debug)]
pub(super) enum Value {
    Array(ExprId),
    Tuple(Vec<ExprId>),
}

impl Value {
    pub fn parts(&self) -> &[ExprId] {
        match self {
            Self::Array(id) => std::slice::from_ref(id),
            Self::Tuple(parts) => parts,
        }
    }

    pub fn from_parts(parts: Vec<ExprId>) -> Self {
        if let [only] = parts[..] { Self::Array(only) } else { Self::Tuple(parts) }
    }
}

/// A `fn` or `dist`, with the names that it sees.
#[derive(Clone)]
pub(super) struct Function {
    pub definition: Arc<Definition>,
    pub scope: Scope,
    pub built_in: bool,
}

#[derive(Clone)]
pub(super) enum Meaning {
    Value(Value),
    Function(Function),
    /// A `let` in a file brought in by `use`, checked only if one of its functions needs it.
    Deferred(Rc<ast::Expr>, Scope),
    /// Its declaration has an error.
    Broken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Namespace {
    Value,
    Function,
    Distribution,
}

impl Namespace {
    pub fn of(definition: &Definition) -> Self {
        match definition.kind {
            DefinitionKind::Distribution => Self::Distribution,
            DefinitionKind::Function | DefinitionKind::Export => Self::Function,
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Value => "name",
            Self::Function => "function",
            Self::Distribution => "distribution",
        }
    }
}

pub(super) enum Callee {
    Defined(Function),
    BuiltIn(&'static BuiltIn),
}

/// The names visible at one point: a chain of bindings, newest first.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    newest: Option<usize>,
    /// Bindings from this one on belong to the innermost block.
    block: usize,
}

impl Scope {
    pub const EMPTY: Self = Self { newest: None, block: 0 };
}

#[derive(Clone)]
pub(super) struct Binding {
    pub name: Name,
    pub namespace: Namespace,
    pub meaning: Meaning,
    earlier: Option<usize>,
}

#[derive(Default)]
pub(super) struct Names {
    bindings: Vec<Binding>,
    /// Every top-level declaration of the model's file, to explain a use that comes too early.
    pub top_level: FxHashMap<String, Span>,
}

impl Names {
    pub fn open(&self, outer: Scope) -> Scope {
        Scope { block: self.bindings.len(), ..outer }
    }

    fn chain(&self, scope: Scope) -> impl Iterator<Item = usize> {
        std::iter::successors(scope.newest, |&at| self.bindings[at].earlier)
    }

    /// Where the innermost block declares a name.
    fn in_block(&self, scope: Scope, text: &str, namespace: Namespace) -> Option<Span> {
        let block = self.chain(scope).take_while(|&at| at >= scope.block);
        let mut block = block.map(|at| &self.bindings[at]);
        let found = block.find(|old| old.namespace == namespace && old.name.text == text);
        found.map(|found| found.name.span)
    }

    pub fn visible(&self, scope: Scope) -> impl Iterator<Item = &Binding> {
        self.chain(scope).map(|at| &self.bindings[at])
    }
}

const CONSTANTS: [(&str, f64); 3] =
    [("pi", std::f64::consts::PI), ("inf", f64::INFINITY), ("_nan", f64::NAN)];

impl Checker {
    pub(super) fn find(&self, text: &str, namespace: Namespace) -> Option<&Binding> {
        let matches = |found: &&Binding| found.namespace == namespace && found.name.text == text;
        self.names.visible(self.place.scope).find(matches)
    }

    /// Adds a name, which the innermost block must not have already.
    pub(super) fn declare(&mut self, name: &Name, namespace: Namespace, meaning: Meaning) {
        match self.names.in_block(self.place.scope, &name.text, namespace) {
            Some(first) if first == name.span => {}
            Some(first) if name.text != "_" => {
                self.report_duplicate(name, first);
                // Later uses may mean either declaration, so none of them is judged.
                self.bind(name, namespace, Meaning::Broken);
            }
            _ => self.bind(name, namespace, meaning),
        }
    }

    fn report_duplicate(&mut self, name: &Name, first: Span) {
        let text = &name.text;
        let help = if self.model.dimensions.iter().any(|dimension| dimension.span == first) {
            format!(
                "`{text}` already takes its size from the data; declare it earlier or not at all"
            )
        } else {
            "a name is never reassigned; give this one another name".into()
        };
        self.report(
            Diagnostic::error("name::duplicate", format!("`{text}` is declared twice"))
                .label(name.span, "declared again here")
                .label(first, "first declared here")
                .help(help),
        );
    }

    pub(super) fn bind(&mut self, name: &Name, namespace: Namespace, meaning: Meaning) {
        self.note_name(name.span, &meaning);
        let earlier = self.place.scope.newest.replace(self.names.bindings.len());
        self.names.bindings.push(Binding { name: name.clone(), namespace, meaning, earlier });
    }

    pub(super) fn declare_array(&mut self, name: &Name, id: Checked<ExprId>) {
        if let Ok(id) = id {
            // Naming a draw says that sharing it is meant.
            self.known[id].draw = None;
        }
        let meaning = id.map_or(Meaning::Broken, |id| Meaning::Value(Value::Array(id)));
        self.declare(name, Namespace::Value, meaning);
    }

    fn constant_named(&self, text: &str) -> Option<f64> {
        let found = CONSTANTS.iter().find(|constant| constant.0 == text && self.may_see(text));
        found.map(|constant| constant.1)
    }

    fn may_see(&self, built_in: &str) -> bool {
        self.place.in_library || !built_in.starts_with('_')
    }

    /// The name, if `expr` is just a name that nothing declares.
    pub(super) fn undeclared<'e>(&self, expr: &'e ast::Expr) -> Option<&'e Name> {
        let ast::ExprKind::Name(name) = &expr.kind else { return None };
        let declared = self.find(&name.text, Namespace::Value).is_some()
            || self.constant_named(&name.text).is_some();
        (!declared).then_some(name)
    }

    pub(super) fn note_use(&mut self, name: &Name, namespace: Namespace) {
        if let Some(binding) = self.find(&name.text, namespace) {
            self.usage.mark_used(binding.name.span);
        }
    }

    fn meaning(&mut self, name: &Name, namespace: Namespace) -> Option<Meaning> {
        if !self.place.in_library {
            self.note_use(name, namespace);
        }
        self.find(&name.text, namespace).map(|binding| binding.meaning.clone())
    }

    pub(super) fn value_named(&mut self, name: &Name) -> Checked<Value> {
        match self.meaning(name, Namespace::Value) {
            Some(Meaning::Value(value)) => Ok(value),
            Some(Meaning::Deferred(expr, scope)) => self.nested(|checker| {
                checker.place.scope = scope;
                checker.value(&expr)
            }),
            Some(Meaning::Broken | Meaning::Function(_)) => Err(Reported),
            None => match self.constant_named(&name.text) {
                Some(constant) => Ok(Value::Array(self.real(constant))),
                None => self.unknown(name, Namespace::Value),
            },
        }
    }

    pub(super) fn callee_named(&mut self, name: &Name, namespace: Namespace) -> Checked<Callee> {
        match self.meaning(name, namespace) {
            Some(Meaning::Function(function)) => Ok(Callee::Defined(function)),
            Some(_) => Err(Reported),
            None => match self.standard(&name.text, namespace) {
                Some(callee) => Ok(callee),
                None => self.unknown(name, namespace),
            },
        }
    }

    fn standard(&self, text: &str, namespace: Namespace) -> Option<Callee> {
        let callee = match library::find(text) {
            Some(function) => (Namespace::of(&function.definition), Callee::Defined(function)),
            None => {
                built_in::find(text).map(|found| (found.namespace(), Callee::BuiltIn(found)))?
            }
        };
        (callee.0 == namespace && self.may_see(text)).then_some(callee.1)
    }

    pub(super) fn exists(&self, text: &str, namespace: Namespace) -> bool {
        self.find(text, namespace).is_some() || self.standard(text, namespace).is_some()
    }

    pub(super) fn unknown<T>(&mut self, name: &Name, namespace: Namespace) -> Checked<T> {
        self.report_unknown(name, namespace);
        Err(Reported)
    }

    pub(super) fn report_unknown(&mut self, name: &Name, namespace: Namespace) {
        if namespace != Namespace::Value && self.imports.incomplete {
            return;
        }
        let text = &name.text;
        let later = self
            .names
            .top_level
            .get(text)
            .filter(|later| later.file == name.span.file && later.start > name.span.start);
        if let Some(&later) = later {
            let message = format!("`{text}` is used before it is declared");
            return self.report(
                Diagnostic::error("name::unknown", message)
                    .label(name.span, "used here")
                    .label(later, "declared here")
                    .help("move the declaration above its first use"),
            );
        }
        if let Some(error) = self.misuse(name, namespace) {
            return self.report(error);
        }

        let own = self.names.visible(self.place.scope).filter(|own| own.namespace == namespace);
        let standard = library::names().chain(built_in::names());
        let standard = standard.filter(|text| self.standard(text, namespace).is_some());
        let candidates =
            own.map(|own| own.name.text.as_str()).chain(standard.map(|text| -> &str { text }));
        // The search is slow, and not worth it for an error that will not be shown.
        let candidates = candidates.take_while(|_| self.diagnostics.len() <= MOST_DIAGNOSTICS);
        let message = format!("unknown {} `{text}`", namespace.noun());
        let mut error =
            Diagnostic::error("name::unknown", message).label(name.span, "not declared");
        let is_distribution = |text: &str| self.exists(text, Namespace::Distribution);
        error.help = foreign::advice(text, namespace, is_distribution)
            .or_else(|| closest(text, candidates).map(|near| format!("did you mean `{near}`?")));
        self.report(error);
    }

    /// The error for a name that is known, but as another sort of thing.
    fn misuse(&self, name: &Name, wanted: Namespace) -> Option<Diagnostic> {
        let text = &name.text;
        let all = [Namespace::Value, Namespace::Distribution, Namespace::Function];
        // Built-in names such as `beta` are more often meant as values, left undeclared.
        let found = all.into_iter().find(|&other| match wanted {
            Namespace::Value => self.find(text, other).is_some(),
            _ => self.exists(text, other),
        })?;
        let help = match found {
            Namespace::Value => {
                format!("to index it write `{text}[…]`, and to multiply `{text} * (…)`")
            }
            Namespace::Function => format!("call it in an expression, as `{text}(…)`"),
            Namespace::Distribution => {
                format!("write `x ~ {text}(…)`, `logpdf({text}(…), x)` or `draw({text}(…))`")
            }
        };
        let [is, needed] =
            [found, wanted].map(|one| if one == Namespace::Value { "value" } else { one.noun() });
        let error =
            Diagnostic::error("name::misused", format!("`{text}` is a {is}, not a {needed}"));
        Some(error.label(name.span, format!("a {needed} is needed here")).help(help))
    }
}
