//! The inlined calls through which each expression was made.

use super::{Call, CallId, ExprId, Model, Origin};

impl Model {
    /// A call and those through which it was inlined, innermost first.
    pub fn calls_from(&self, innermost: Option<CallId>) -> impl Iterator<Item = CallId> + '_ {
        std::iter::successors(innermost, |&call| self[call].site.call)
    }

    /// The built-ins between an operation and the user's own text, innermost first.
    pub fn built_ins(&self, origin: Origin) -> impl Iterator<Item = CallId> + '_ {
        self.calls_from(origin.call).take_while(|&call| self[call].built_in)
    }

    /// The call of a built-in, in the user's own text, that an operation is part of.
    pub fn built_in_around(&self, id: ExprId) -> Option<&Call> {
        self.built_ins(self[id].origin).last().map(|call| &self[call])
    }

    /// Where the user wrote an operation, or the call of the built-in that holds it.
    pub fn written(&self, origin: Origin) -> Origin {
        self.built_ins(origin).last().map_or(origin, |call| self[call].site)
    }
}
