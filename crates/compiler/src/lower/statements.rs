//! The log density, and the checks.

use forge_front::model::{Check, Enclosing, ExprId, Op, Reduction, ScanId, Term};

use super::{Lowering, Space};
use crate::ir::{Fill, Id, Kind, Map, Part, Scope, Substitution};

/// Branches that are nested deeper than this, as in a chain of `else if`s, are one branch on the
/// conjunction of their conditions. The arms of a chain share all of that but its last step.
const MOST_NESTED: usize = 4;

/// A search for the first element at which something is wrong.
pub struct Probe {
    /// Has one iteration for each such element.
    pub scopes: Vec<Scope>,
    /// The value of each enclosing loop's variable, outermost first.
    pub loops: Vec<Id>,
    /// The element's indices, from 0.
    pub at: Vec<Id>,
    pub values: Vec<Id>,
}

impl Lowering<'_> {
    pub(super) fn scopes(&mut self, within: &[Enclosing]) -> Vec<Scope> {
        let shared =
            self.nest.iter().zip(within).take_while(|(known, new)| known.0 == **new).count();
        self.nest.truncate(shared);
        let mut scopes = self.nest.last().map_or(Vec::new(), |(_, scopes)| scopes.clone());
        for &enclosing in &within[shared..] {
            let scope = match enclosing {
                Enclosing::Loop(over) => Scope::Loop(self.counter(over)),
                Enclosing::Branch(condition, taken) => {
                    let condition = self.expr(condition);
                    let is_zero = self.graph.is_zero(condition);
                    let holds = if taken { self.graph.not(is_zero) } else { is_zero };
                    let branches =
                        scopes.iter().rev().take_while(|scope| scope.counter().is_none());
                    let is_deep = branches.count() == MOST_NESTED;
                    let outer = scopes.pop_if(|_| is_deep);
                    Scope::When(outer.map_or(holds, |outer| self.graph.and(outer.id(), holds)))
                }
            };
            scopes.push(scope);
            self.nest.push((enclosing, scopes.clone()));
        }
        scopes
    }

    /// The sum of the terms and, for a sampler, the log Jacobians. Ask for it before any check.
    pub fn density(&mut self) -> Id {
        let model = self.model;
        let mut summands: Vec<(&[Enclosing], ExprId)> =
            model.terms.iter().map(|term| (&term.within[..], term.value)).collect();
        if self.space != Space::Declared {
            summands.extend(model.params.iter().filter_map(|p| Some((&[][..], p.log_jacobian?))));
        }
        // Statements over the same axis share a counter, and with it whatever else they share.
        let mut outermost = Map::default();
        let parts =
            summands.into_iter().map(|(within, value)| self.summand(within, value, &mut outermost));
        let parts = parts.collect();
        self.graph.collect(Kind::Real, &[], Fill::SUM, parts)
    }

    fn summand(
        &mut self,
        within: &[Enclosing],
        mut value: ExprId,
        outermost: &mut Map<Id, Id>,
    ) -> Part {
        while let Op::Reduce { reduction: Reduction::Sum, array, .. } = self.model[value].op {
            value = array;
        }
        // The shape may use the outermost loop's counter, so that is shared first.
        if let Some(over) = Enclosing::loops(within).next() {
            let extent = self.extent(&self.model[over].length);
            let shared = *outermost.entry(extent).or_insert_with(|| self.graph.counter(extent));
            self.counters.entry(over).or_insert(shared);
        }
        let shape = self.shape_of(value);
        let mut at = self.graph.counters(&shape);
        let mut scopes = self.scopes(within);
        if let Some(first) = at.first_mut()
            && scopes.iter().all(|scope| scope.counter().is_none())
        {
            *first = *outermost.entry(shape[0]).or_insert(*first);
        }
        scopes.extend(Scope::loops(&at));
        let element = self.element(value, &at);
        Part::scalar(scopes, self.graph.as_kind(Kind::Real, element))
    }

    /// Finds the elements of a term that are not finite. Its values are the element, then
    /// whatever the term shows.
    pub fn probe_term(&mut self, term: &Term) -> Option<Probe> {
        let shown = term.shown.iter().map(|&(_, value)| value);
        let values: Vec<ExprId> = [term.value].into_iter().chain(shown).collect();
        self.probe(&term.within, term.value, &values, |this, element| {
            let element = this.graph.as_kind(Kind::Real, element);
            let spread = this.graph.minus(element, element);
            this.graph.is_nonzero(spread)
        })
    }

    /// `None` for a check on the inside of an ODE, which has no place at which to be made.
    pub fn probe_check(&mut self, check: &Check) -> Option<Probe> {
        self.probe(&check.within, check.holds, &check.values, |this, holds| {
            this.graph.is_zero(holds)
        })
    }

    /// How many elements fail a check, as a real.
    pub(crate) fn failures(&mut self, check: &Check) -> Id {
        let Some(Probe { mut scopes, .. }) = self.probe_check(check) else {
            return self.graph.real(0.0);
        };
        let fails = scopes.pop().expect("a probe ends in its condition").id();
        let failure = self.graph.indicator(fails);
        self.graph.sum(scopes, failure)
    }

    pub(super) fn probe(
        &mut self,
        within: &[Enclosing],
        array: ExprId,
        values: &[ExprId],
        is_wrong: impl FnOnce(&mut Self, Id) -> Id,
    ) -> Option<Probe> {
        let model = self.model;
        let (mut scopes, shape) = (self.scopes(within), self.shape_of(array));
        let at = self.graph.counters(&shape);
        let element = self.element(array, &at);
        scopes.extend(Scope::loops(&at));
        scopes.push(Scope::When(is_wrong(self, element)));

        let loops: Vec<_> = Enclosing::loops(within).collect();
        let mut wanted = Vec::new();
        for &over in &loops {
            let (first, counter) = (self.size(&model[over].first), self.counter(over));
            wanted.push(self.graph.plus(first, counter));
        }
        wanted.extend(&at);
        wanted.extend(values.iter().map(|&value| self.element(value, &at)));

        // The probe gets loops of its own, and reads each scan's states from its finished history.
        let mut part = Part { scopes, at: wanted, value: element };
        for &over in loops.iter().rev() {
            let counter = self.counter(over);
            let renaming = self.probe_loops.entry(counter).or_insert_with(|| Substitution::new([]));
            renaming.rename(&mut self.graph, counter);
            renaming.apply_to_operands(&mut self.graph, &mut part);
            if let Some(scan) = model.scans.iter().position(|scan| scan.over == over) {
                Substitution::new(self.histories(ScanId(scan)))
                    .apply_to_operands(&mut self.graph, &mut part);
            }
        }
        let counters: Vec<Id> = part.counters().collect();
        if !part.operands().all(|id| self.graph.uses_only(id, &counters)) {
            return None;
        }
        let values = part.at.split_off(loops.len() + at.len());
        let at = part.at.split_off(loops.len());
        Some(Probe { scopes: part.scopes, loops: part.at, at, values })
    }
}
