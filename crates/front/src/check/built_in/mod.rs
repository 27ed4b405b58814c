//! The built-ins that `.bfm` cannot express: those with optional or any number of arguments, those
//! that take a distribution or a function, and the library's primitives.

mod arrays;
mod ode;
mod primitives;
mod reductions;
mod statistics;
mod table;

use super::arguments::{Operands, Signature, Unchecked};
use super::distribution::Form;
use super::names::Namespace;
use super::{Checked, Checker, Entry};
use crate::model::ExprId;
use crate::syntax::ast::Call;

pub struct BuiltIn {
    /// As `Signature::parse` reads it.
    signature: &'static str,
    group: &'static str,
    documentation: &'static str,
    pub expansion: Expansion,
}

#[derive(Clone, Copy)]
pub enum Expansion {
    /// Of arrays, given its own name.
    Values(fn(&mut Checker, &str, &Operands) -> Checked<ExprId>),
    /// Some argument is not an array.
    Syntax(fn(&mut Checker, &str, &Unchecked) -> Checked<ExprId>),
    Combinator(fn() -> Form),
}

impl BuiltIn {
    pub fn name(&self) -> &'static str {
        self.signature.split('(').next().unwrap_or_default()
    }

    pub fn signature(&self) -> Signature<'static> {
        Signature::parse(self.signature)
    }

    pub fn namespace(&self) -> Namespace {
        match self.expansion {
            Expansion::Combinator(_) => Namespace::Distribution,
            _ => Namespace::Function,
        }
    }
}

pub fn find(name: &str) -> Option<&'static BuiltIn> {
    let is_named = |built_in: &&BuiltIn| {
        built_in.signature.strip_prefix(name).is_some_and(|rest| rest.starts_with('('))
    };
    match name.strip_prefix('_') {
        Some(bare) => {
            primitives::TABLE.iter().find(is_named).or_else(|| primitives::of_one_real(bare))
        }
        None => table::TABLE.iter().find(is_named),
    }
}

pub fn names() -> impl Iterator<Item = &'static str> {
    table::TABLE.iter().chain(primitives::TABLE).map(BuiltIn::name)
}

pub fn entries() -> Vec<Entry> {
    let entries = table::TABLE.iter().map(|built_in| Entry {
        name: built_in.name(),
        group: built_in.group,
        is_distribution: built_in.namespace() == Namespace::Distribution,
        signature: built_in.signature,
        documentation: built_in.documentation.trim().into(),
        clauses: Vec::new(),
    });
    entries.collect()
}

impl Checker {
    pub fn expand(&mut self, built_in: &BuiltIn, call: &Call) -> Checked<ExprId> {
        let name = &call.name.text;
        let written = self.match_call(call, &built_in.signature())?;
        match built_in.expansion {
            Expansion::Values(expand) => {
                let arguments = self.operands(&written)?;
                if name.starts_with('_') {
                    return expand(self, name, &arguments);
                }
                self.in_call(name, true, call.span, |checker| expand(checker, name, &arguments))
            }
            Expansion::Syntax(expand) => expand(self, name, &written),
            Expansion::Combinator(_) => Err(self.unknown(&call.name, Namespace::Function)),
        }
    }
}
