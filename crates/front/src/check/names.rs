//! The symbol table, as a persistent chain of scopes. Values, functions and distributions each have a
//! namespace.

use std::hash::BuildHasher;
use std::iter::successors;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::scope::Meaning;
use crate::source::Span;
use crate::syntax::ast::{Definition, Name};

/// A block with no more names than this is searched name by name. Each inlined call opens one, and
/// an index of them all would not fit the cache.
const FEW: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Namespace {
    Value,
    Function,
    Distribution,
}

impl Namespace {
    pub const ALL: [Self; 3] = [Self::Value, Self::Distribution, Self::Function];

    pub fn of(definition: &Definition) -> Self {
        if definition.is_distribution() { Self::Distribution } else { Self::Function }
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
#[derive(Clone, Copy, Default)]
pub struct Scope {
    newest: Option<usize>,
    /// Absent at the top level of the model's own file.
    block: Option<usize>,
    /// How many of them are the block's own.
    own: usize,
}

#[derive(Clone)]
pub struct Binding {
    pub name: Name,
    pub namespace: Namespace,
    pub meaning: Meaning,
    /// The previous binding in its scope.
    earlier: Option<usize>,
    /// The previous binding in its hash bucket.
    alike: Option<usize>,
}

/// Nothing is removed, since a function keeps the scope in which it was defined.
#[derive(Default)]
pub struct Names {
    bindings: Vec<Binding>,
    /// The scope around each block.
    around: Vec<Scope>,
    /// In blocks of more than `FEW`, the newest binding by block and by the hash of its text.
    index: FxHashMap<(Option<usize>, u64), usize>,
    /// Every top-level declaration of the model's file, to explain a use that comes too early.
    pub top_level: FxHashMap<String, Span>,
}

impl Names {
    /// A new block.
    pub fn open(&mut self, outer: Scope) -> Scope {
        self.around.push(outer);
        Scope { block: Some(self.around.len() - 1), own: 0, ..outer }
    }

    /// `scope` has seen all that its block declares.
    pub fn add(&mut self, scope: &mut Scope, name: Name, namespace: Namespace, meaning: Meaning) {
        let earlier = scope.newest.replace(self.bindings.len());
        self.bindings.push(Binding { name, namespace, meaning, earlier, alike: None });
        scope.own += 1;
        if scope.own > FEW {
            let unlisted = if scope.own == FEW + 1 { scope.own } else { 1 };
            let places: Vec<usize> = self.places(*scope).take(unlisted).collect();
            for at in places.into_iter().rev() {
                let hash = FxBuildHasher.hash_one(&self.bindings[at].name.text);
                self.bindings[at].alike = self.index.insert((scope.block, hash), at);
            }
        }
    }

    pub fn find(&self, scope: Scope, text: &str, namespace: Namespace) -> Option<&Binding> {
        let mut scopes = successors(Some(scope), |inner| Some(self.around[inner.block?]));
        scopes.find_map(|scope| self.in_block(scope, text, namespace))
    }

    pub fn in_block(&self, scope: Scope, text: &str, namespace: Namespace) -> Option<&Binding> {
        let is_sought = |found: &&Binding| found.namespace == namespace && found.name.text == text;
        if scope.own <= FEW {
            return self.visible(scope).take(scope.own).find(is_sought);
        }
        let newest = scope.newest?;
        let last = self.index.get(&(scope.block, FxBuildHasher.hash_one(text))).copied();
        let visible = successors(last, |&at| self.bindings[at].alike).filter(|&at| at <= newest);
        visible.map(|at| &self.bindings[at]).find(is_sought)
    }

    /// Newest first.
    pub fn visible(&self, scope: Scope) -> impl Iterator<Item = &Binding> {
        self.places(scope).map(|at| &self.bindings[at])
    }

    fn places(&self, scope: Scope) -> impl Iterator<Item = usize> {
        successors(scope.newest, |&at| self.bindings[at].earlier)
    }
}
