//! Matching the arguments of a call to the names that it takes.

use super::report::closest;
use super::{Checked, Checker, Operand, Reported};
use crate::diagnostic::{Diagnostic, count, listed};
use crate::source::Span;
use crate::syntax::ast::{Argument, Call, Expr, Formal};

pub struct Signature<'a> {
    /// The required ones come first.
    pub names: Vec<&'a str>,
    pub required: usize,
    /// How many of `names` may be given by position.
    pub positional: usize,
    /// Whether it takes any number of further positional arguments.
    pub variadic: bool,
}

impl<'a> Signature<'a> {
    pub fn of(formals: &'a [Formal]) -> Self {
        let names: Vec<_> = formals.iter().map(|formal| formal.name.text.as_str()).collect();
        Self { required: names.len(), positional: names.len(), variadic: false, names }
    }

    /// From a form such as `f(a, more..., option = 1)`. Options must be given by name.
    pub fn parse(text: &'a str) -> Self {
        let inside = text.split(['(', ')']).nth(1).unwrap_or_default();
        let entries =
            inside.split(", ").filter(|entry| !entry.is_empty() && !entry.ends_with("..."));
        let required = entries.clone().filter(|entry| !entry.contains('=')).count();
        let names = entries.filter_map(|entry| entry.split(' ').next()).collect();
        Self { names, required, positional: required, variadic: inside.contains("...") }
    }
}

pub struct Arguments<T> {
    /// One for each name in the signature.
    pub named: Vec<Option<T>>,
    pub rest: Vec<T>,
}

pub type Operands = Arguments<Operand>;
/// For a built-in that takes a function or a distribution, which is no operand.
pub type Unchecked<'e> = Arguments<&'e Expr>;

impl<T: Copy> Arguments<T> {
    /// A required argument.
    pub fn at(&self, position: usize) -> T {
        self.named[position].expect("matching has found every required argument")
    }

    pub fn all(&self) -> Vec<T> {
        self.named.iter().flatten().chain(&self.rest).copied().collect()
    }
}

impl Checker {
    /// On failure, it still looks for unknown names in the arguments.
    pub fn match_call<'e>(
        &mut self,
        call: &'e Call,
        signature: &Signature,
    ) -> Checked<Unchecked<'e>> {
        self.match_arguments(&call.name.text, call.span, &call.arguments, signature)
            .inspect_err(|_| self.resolve_arguments(call, None))
    }

    pub fn match_arguments<'e>(
        &mut self,
        callee: &str,
        span: Span,
        given: &'e [Argument],
        signature: &Signature,
    ) -> Checked<Unchecked<'e>> {
        let names = &signature.names;
        let fault = |message: String, span: Span, label: &str| {
            let takes = if names.is_empty() { "no arguments".into() } else { listed(names) };
            let error = Diagnostic::error("call::arguments", message).label(span, label);
            error.help(format!("`{callee}` takes {takes}"))
        };
        let mut matched = Arguments { named: vec![None; names.len()], rest: Vec::new() };
        for (position, argument) in given.iter().enumerate() {
            let value = &argument.value;
            let slot = match &argument.name {
                None if given[..position].iter().any(|earlier| earlier.name.is_some()) => {
                    let message = "a positional argument follows a named one".into();
                    return self.fail(fault(message, value.span, "name this, or move it forward"));
                }
                None if position < signature.positional => position,
                None if signature.variadic => {
                    matched.rest.push(value);
                    continue;
                }
                None => {
                    let most = count(signature.positional, "argument");
                    let manner =
                        if signature.positional < names.len() { " by position" } else { "" };
                    let message = format!("`{callee}` takes {most}{manner}");
                    return self.fail(fault(message, value.span, "one too many"));
                }
                Some(name) => match names.iter().position(|known| *known == name.text) {
                    Some(slot) => slot,
                    None => {
                        let message = format!("`{callee}` has no argument `{}`", name.text);
                        let near = closest(&name.text, names.iter().copied());
                        let label =
                            near.map_or("unknown".into(), |near| format!("did you mean `{near}`?"));
                        return self.fail(fault(message, name.span, &label));
                    }
                },
            };
            if matched.named[slot].replace(value).is_some() {
                let message = format!("`{callee}` is given `{}` twice", names[slot]);
                return self.fail(fault(message, value.span, "given again here"));
            }
        }

        let missing = (0..signature.required).filter(|&at| matched.named[at].is_none());
        let missing: Vec<_> = missing.map(|at| names[at]).collect();
        if missing.is_empty() {
            return Ok(matched);
        }
        let message = format!("`{callee}` is missing {}", listed(&missing));
        self.fail(fault(message, span, "too few arguments"))
    }

    pub fn operands(&mut self, written: &Unchecked) -> Checked<Operands> {
        let named = self.each(&written.named, |checker, &slot| checker.optional_operand(slot));
        match (named, self.each(written.rest.iter().copied(), Self::operand)) {
            (Ok(named), Ok(rest)) => Ok(Arguments { named, rest }),
            _ => Err(Reported),
        }
    }

    pub fn optional_operand(&mut self, expr: Option<&Expr>) -> Checked<Option<Operand>> {
        expr.map(|expr| self.operand(expr)).transpose()
    }
}
