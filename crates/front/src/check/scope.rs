//! Declaring names, and finding what they mean.

use std::rc::Rc;
use std::sync::Arc;

use super::built_in::{self, BuiltIn};
use super::names::{Binding, Namespace, Scope};
use super::report::closest;
use super::{Checked, Checker, Reported, foreign, library};
use crate::diagnostic::Diagnostic;
use crate::model::ExprId;
use crate::source::Span;
use crate::syntax::ast::{self, Definition, Name};

#[derive(Clone, Debug)]
pub enum Value {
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
pub struct Function {
    pub definition: Arc<Definition>,
    pub scope: Scope,
    pub built_in: bool,
}

#[derive(Clone)]
pub enum Meaning {
    Value(Value),
    Function(Function),
    /// A `let` in a file brought in by `use`, checked only if one of its functions needs it.
    Deferred(Rc<ast::Expr>, Scope),
    /// Its declaration has an error.
    Broken,
}

pub enum Callee {
    Defined(Function),
    BuiltIn(&'static BuiltIn),
}

const CONSTANTS: [(&str, f64); 3] =
    [("pi", std::f64::consts::PI), ("inf", f64::INFINITY), ("_nan", f64::NAN)];

impl Checker {
    pub fn find(&self, text: &str, namespace: Namespace) -> Option<&Binding> {
        self.names.find(self.place.scope, text, namespace)
    }

    /// Adds a name, which the innermost block must not have already.
    pub fn declare(&mut self, name: &Name, namespace: Namespace, meaning: Meaning) {
        let first = self.names.in_block(self.place.scope, &name.text, namespace);
        match first.map(|first| first.name.span) {
            Some(first) if first == name.span => {}
            Some(first) if name.text != "_" => {
                self.report_duplicate(name, first);
                // Later uses may mean either declaration, so none of them is analysed.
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
        let error = Diagnostic::error("name::duplicate", format!("`{text}` is declared twice"));
        let error = error.label(name.span, "declared again here");
        self.report(error.label(first, "first declared here").help(help));
    }

    pub fn bind(&mut self, name: &Name, namespace: Namespace, meaning: Meaning) {
        self.note_name(name.span, &meaning);
        self.names.add(&mut self.place.scope, name.clone(), namespace, meaning);
    }

    pub fn declare_array(&mut self, name: &Name, id: Checked<ExprId>) {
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
    pub fn undeclared<'e>(&self, expr: &'e ast::Expr) -> Option<&'e Name> {
        let name = expr.as_name()?;
        let declared = self.find(&name.text, Namespace::Value).is_some()
            || self.constant_named(&name.text).is_some();
        (!declared).then_some(name)
    }

    pub fn note_use(&mut self, name: &Name, namespace: Namespace) {
        if let Some(binding) = self.find(&name.text, namespace) {
            self.usage.used.insert(binding.name.span);
        }
    }

    fn meaning(&mut self, name: &Name, namespace: Namespace) -> Option<Meaning> {
        if !self.place.in_library {
            self.note_use(name, namespace);
        }
        self.find(&name.text, namespace).map(|binding| binding.meaning.clone())
    }

    pub fn value_named(&mut self, name: &Name) -> Checked<Value> {
        match self.meaning(name, Namespace::Value) {
            Some(Meaning::Value(value)) => Ok(value),
            Some(Meaning::Deferred(expr, scope)) => self.nested(|checker| {
                checker.place.scope = scope;
                checker.value(&expr)
            }),
            Some(Meaning::Broken | Meaning::Function(_)) => Err(Reported),
            None => match self.constant_named(&name.text) {
                Some(constant) => Ok(Value::Array(self.real(constant))),
                None => Err(self.unknown(name, Namespace::Value)),
            },
        }
    }

    pub fn callee_named(&mut self, name: &Name, namespace: Namespace) -> Checked<Callee> {
        match self.meaning(name, namespace) {
            Some(Meaning::Function(function)) => Ok(Callee::Defined(function)),
            Some(_) => Err(Reported),
            None => {
                self.standard(&name.text, namespace).ok_or_else(|| self.unknown(name, namespace))
            }
        }
    }

    pub fn standard(&self, text: &str, namespace: Namespace) -> Option<Callee> {
        let (own, callee) = match library::find(text) {
            Some(function) => (Namespace::of(&function.definition), Callee::Defined(function)),
            None => built_in::find(text).map(|it| (it.namespace(), Callee::BuiltIn(it)))?,
        };
        (own == namespace && self.may_see(text)).then_some(callee)
    }

    pub fn exists(&self, text: &str, namespace: Namespace) -> bool {
        self.find(text, namespace).is_some() || self.standard(text, namespace).is_some()
    }

    pub fn unknown(&mut self, name: &Name, namespace: Namespace) -> Reported {
        self.report_unknown(name, namespace);
        Reported
    }

    pub fn report_unknown(&mut self, name: &Name, namespace: Namespace) {
        if namespace != Namespace::Value && self.imports.incomplete {
            return;
        }
        let text = &name.text;
        if let Some(&later) = self.names.top_level.get(text)
            && later.file == name.span.file
            && later.start > name.span.start
        {
            let message = format!("`{text}` is used before it is declared");
            let error = Diagnostic::error("name::unknown", message).label(name.span, "used here");
            let help = "move the declaration above its first use";
            return self.report(error.label(later, "declared here").help(help));
        }
        if let Some(error) = self.misuse(name, namespace) {
            return self.report(error);
        }

        let own = self.names.visible(self.place.scope).filter(|own| own.namespace == namespace);
        let standard = library::names().chain(built_in::names());
        let standard = standard.filter(|text| self.standard(text, namespace).is_some());
        let candidates =
            standard.map(|text| -> &str { text }).chain(own.map(|own| own.name.text.as_str()));
        // The search is slow, and not worth it for an error that will not be shown.
        let candidates = candidates.take_while(|_| !self.has_said_enough());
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
        // Built-in names such as `beta` are more often meant as values, left undeclared.
        let found = Namespace::ALL.into_iter().find(|&other| match wanted {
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
