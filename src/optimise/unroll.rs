//! Unrolls short loops of known length, so that small arrays dissolve into scalars.

use crate::ir::{Graph, Id, Map, Part, Substitution, rewrite};

const LONGEST: i64 = 8;
/// The most nodes that unrolling one part may make.
const BUDGET: i64 = 600;

pub fn unroll(graph: &mut Graph, roots: &mut [Id]) {
    rewrite(graph, roots, |graph, _, mut node| {
        let mut unroller = Unroller { graph, copies: Map::default() };
        for parts in node.parts_mut() {
            for part in std::mem::take(parts) {
                unroller.expand(part, parts);
            }
        }
        graph.add(node)
    });
}

struct Unroller<'g> {
    graph: &'g mut Graph,
    /// By counter and iteration, so that parts which shared a loop go on sharing their work.
    copies: Map<(Id, i64), Substitution>,
}

impl Unroller<'_> {
    fn length(&self, counter: Id) -> Option<i64> {
        self.graph.as_int(self.graph.extent(counter)).filter(|&length| length <= LONGEST)
    }

    fn fits(&self, part: &Part, counters: &[Id]) -> bool {
        let operands: Vec<Id> = part.operands().collect();
        let body = self.graph.reachable_where(&operands, |id| !self.graph.free(id).is_empty());
        let size = body.into_iter().filter(|&id| self.graph.uses_any(id, counters)).count() as i64;
        counters.iter().filter_map(|&counter| self.length(counter)).fold(size, i64::saturating_mul)
            <= BUDGET
    }

    fn expand(&mut self, mut part: Part, out: &mut Vec<Part>) {
        let short: Vec<Id> =
            part.counters().filter(|&counter| self.length(counter).is_some()).collect();
        let Some(first) = (0..short.len()).find(|&first| self.fits(&part, &short[first..])) else {
            return out.push(part);
        };
        let counter = short[first];
        let depth =
            part.scopes.iter().position(|scope| scope.id() == counter).expect("one of its own");
        let outer: Vec<_> = part.scopes.drain(..=depth).take(depth).collect();
        for iteration in 0..self.length(counter).unwrap_or(0) {
            let index = self.graph.int(iteration);
            let copy = self.copies.entry((counter, iteration));
            let mut part = part.clone();
            copy.or_insert_with(|| Substitution::new([(counter, index)]))
                .apply_to_part(self.graph, &mut part);
            if first == 0 {
                self.expand(part.within(&outer), out);
            } else {
                // The loops further out were found too long, and a smaller body must not change that.
                let mut inner = Vec::new();
                self.expand(part, &mut inner);
                out.extend(inner.iter().map(|part| part.within(&outer)));
            }
        }
    }
}
