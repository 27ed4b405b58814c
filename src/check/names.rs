//! The store of declared names. Values, functions and distributions each have a namespace.

use std::hash::BuildHasher;
use std::iter::successors;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::scope::Meaning;
use crate::source::Span;
use crate::syntax::ast::{Definition, DefinitionKind, Name};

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

    pub fn noun(self) -> &'static str {
        match self {
            Self::Value => "name",
            Self::Function => "function",
            Self::Distribution => "distribution",
        }
    }
}

/// The names visible at one point: those that its block has so far, and those around the block.
#[derive(Clone, Copy)]
pub(super) struct Scope {
    newest: Option<usize>,
    /// Absent at the top level of the model's own file.
    block: Option<usize>,
}

impl Scope {
    pub const EMPTY: Self = Self { newest: None, block: None };
}

#[derive(Clone)]
pub(super) struct Binding {
    pub name: Name,
    pub namespace: Namespace,
    pub meaning: Meaning,
    /// The one that was newest in its scope.
    earlier: Option<usize>,
    /// The one before it with its block and hash.
    alike: Option<usize>,
}

/// Nothing is removed, since a function keeps the scope in which it was defined.
#[derive(Default)]
pub(super) struct Names {
    bindings: Vec<Binding>,
    /// The scope around each block.
    around: Vec<Scope>,
    /// The newest binding, by block and by the hash of its text.
    index: FxHashMap<(Option<usize>, u64), usize>,
    /// Every top-level declaration of the model's file, to explain a use that comes too early.
    pub top_level: FxHashMap<String, Span>,
}

impl Names {
    /// A new block.
    pub fn open(&mut self, outer: Scope) -> Scope {
        self.around.push(outer);
        Scope { block: Some(self.around.len() - 1), ..outer }
    }

    /// `scope` has seen all that its block declares.
    pub fn add(&mut self, scope: &mut Scope, name: Name, namespace: Namespace, meaning: Meaning) {
        let (at, hash) = (self.bindings.len(), FxBuildHasher.hash_one(&name.text));
        let (earlier, alike) =
            (scope.newest.replace(at), self.index.insert((scope.block, hash), at));
        self.bindings.push(Binding { name, namespace, meaning, earlier, alike });
    }

    pub fn find(&self, scope: Scope, text: &str, namespace: Namespace) -> Option<&Binding> {
        let mut scopes = successors(Some(scope), |inner| Some(self.around[inner.block?]));
        scopes.find_map(|scope| self.in_block(scope, text, namespace))
    }

    pub fn in_block(&self, scope: Scope, text: &str, namespace: Namespace) -> Option<&Binding> {
        let newest = scope.newest?;
        let last = self.index.get(&(scope.block, FxBuildHasher.hash_one(text))).copied();
        let visible = successors(last, |&at| self.bindings[at].alike).filter(|&at| at <= newest);
        let mut bindings = visible.map(|at| &self.bindings[at]);
        bindings.find(|found| found.namespace == namespace && found.name.text == text)
    }

    /// Newest first.
    pub fn visible(&self, scope: Scope) -> impl Iterator<Item = &Binding> {
        successors(scope.newest, |&at| self.bindings[at].earlier).map(|at| &self.bindings[at])
    }
}
