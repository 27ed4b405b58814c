//! Comprehensions and scans.

use rustc_hash::FxHashMap;

use super::scope::Value;
use super::{Checked, Checker, Operand, Reported};
use crate::diagnostic::Diagnostic;
use crate::model::{
    DimensionId, Element, ExprId, Loop, LoopId, Need, Op, Scan, ScanId, Size, Stage,
};
use crate::source::Span;
use crate::syntax::ast::{Block, Expr, Name, Range};

/// A state's type depends on the step, which depends on the state's type, so a scan is checked to a
/// fixed point, widening the types. Inner scans resume from the types that they last reached;
/// starting afresh would take time exponential in the depth of nesting.
#[derive(Default)]
pub struct ScanTypes {
    reached: FxHashMap<Site, Vec<StateType>>,
    depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
struct StateType {
    element: Element,
    stage: Stage,
    holds: Holds,
}

/// A state that only ever holds one dimension's labels is carried as their positions.
#[derive(Clone, Copy, PartialEq)]
enum Holds {
    Sentinels,
    Labels(DimensionId),
    Numbers,
}

impl StateType {
    const LEAST: Self =
        Self { element: Element::Int, stage: Stage::Constant, holds: Holds::Sentinels };

    /// The part of it that can change how the step is checked.
    fn seen(self) -> (Element, Stage, Option<DimensionId>) {
        (self.element, self.stage, self.dimension())
    }

    fn dimension(self) -> Option<DimensionId> {
        if let Holds::Labels(dimension) = self.holds { Some(dimension) } else { None }
    }
}

/// The places of a scan and of the calls that lead to it, and the types of its starts.
type Site = (Vec<Span>, Vec<Element>);

/// The lengths of the model's tables, to backtrack to.
pub struct Mark {
    exprs: usize,
    checks: usize,
    loops: usize,
    scans: usize,
    odes: usize,
    calls: usize,
    observations: usize,
    needs: usize,
}

impl Checker {
    pub fn named_loop(&mut self, name: &Name, range: &Range) -> Checked<(LoopId, ExprId)> {
        let (first, length) = self.range(range)?;
        let span = name.span.to(range.last.span);
        self.require_shallow_loop(span)?;
        let name = (!self.place.in_library).then(|| name.text.clone());
        Ok(self.new_loop(Loop { name, span, first, length }))
    }

    /// Error recovery: checks the body of a loop whose head has an error, for errors of its own.
    pub fn recovering<T>(&mut self, names: &[&Name], inner: impl FnOnce(&mut Self) -> T) {
        let checks = self.model.checks.len();
        self.nested(|checker| {
            names.iter().for_each(|name| checker.declare_array(name, Err(Reported)));
            checker.nested(inner);
        });
        self.model.checks.truncate(checks);
    }

    pub fn comprehended(&mut self, body: &Expr, name: &Name, range: &Range) -> Checked<ExprId> {
        let Ok((over, counter)) = self.named_loop(name, range) else {
            self.recovering(&[name], |checker| checker.value(body));
            return Err(Reported);
        };
        let body = self.in_loop(over, |checker| {
            checker.declare_array(name, Ok(counter));
            checker.operand(body)
        })?;
        self.require_rectangular(body.id, over, body.span)?;
        Ok(self.comprehension(over, body.id))
    }

    pub fn require_rectangular(&mut self, item: ExprId, over: LoopId, span: Span) -> Checked<()> {
        if !self.shape(item).iter().flat_map(Size::atoms).any(|atom| self.known.reads(atom, over)) {
            return Ok(());
        }
        let error = Diagnostic::error("shape::ragged", "the rows of this array differ in length")
            .help("reduce each row, as with `sum`, or give all rows one length and mask with `if`");
        self.fail_with_shapes(error, &[Operand { id: item, span }])
    }

    pub fn scan(
        &mut self,
        name: &Name,
        range: &Range,
        states: &[Name],
        start: &Expr,
        body: &Block,
    ) -> Checked<Value> {
        let counter = self.named_loop(name, range);
        let starts =
            self.value(start).and_then(|value| self.unpack(value, states.len(), start.span));
        let (Ok((over, counter)), Ok(starts)) = (counter, starts) else {
            let names: Vec<_> = states.iter().chain([name]).collect();
            self.recovering(&names, |checker| checker.block(body));
            return Err(Reported);
        };
        if !self.place.in_library {
            self.need_along(&self.model[over].length.clone(), Need::Steps, self.model[over].span);
        }
        let results = self.recurrence(over, &starts, |checker, current| {
            checker.declare_array(name, Ok(counter));
            checker.declare_parts(states, Ok(current.to_vec()));
            let next = checker.block(body)?;
            let next = checker.unpack(next, states.len(), body.value.span)?;
            let steps = states.iter().zip(current).zip(&next);
            checker.each(steps, |checker, ((state, &now), &next)| {
                let now = Operand { id: now, span: state.span };
                checker.require_steady(now, Operand { id: next, span: body.value.span })
            })?;
            Ok(next)
        })?;
        Ok(Value::from_parts(results))
    }

    /// The values that a state has had, from its start to this step.
    pub fn earlier_states(&mut self, given: Operand) -> Checked<ExprId> {
        let label = self.model.as_label(given.id);
        let state = label.map_or(given.id, |(_, positions)| positions);
        let Op::State(scan, at) = self.model[state].op else {
            let error = Diagnostic::error("call::arguments", "`earlier` takes a state of a scan")
                .label(given.span, "this is not one")
                .help("call it within the step of a `scan`, on a name that follows `from`");
            return self.fail(error);
        };
        let over = self.model[scan].over;
        let counter = self.model.ids().find(|&id| self.model[id].op == Op::Counter(over));
        let done = self.size(counter.expect("a loop has a counter")) - &self.model[over].first;
        let (steps, _) = self.unnamed_loop(done + &Size::constant(1));
        let (element, shape) = (self.model[state].element, self.shape(state).to_vec());
        let one =
            self.add_at_stage(Op::EarlierState(scan, at, steps), element, shape, self.stage(state));
        self.known[one].provenance.has_sentinel = self.known[state].provenance.has_sentinel;
        let all = self.comprehension(steps, one);
        Ok(label.map_or(all, |(dimension, _)| self.label(dimension, all)))
    }

    fn require_steady(&mut self, state: Operand, next: Operand) -> Checked<()> {
        if self.shape(state.id) == self.shape(next.id) {
            return Ok(());
        }
        let name = self.quoted(state.span, "the state");
        let error = Diagnostic::error("shape::mismatch", format!("{name} changes shape in a step"))
            .help("start it with the shape that the step gives, as with `zeros` or `fill`");
        self.fail_with_shapes(error, &[next, state])
    }

    /// Each state after each step. `step` must keep the shapes of the states.
    pub fn recurrence(
        &mut self,
        over: LoopId,
        starts: &[ExprId],
        mut step: impl FnMut(&mut Self, &[ExprId]) -> Checked<Vec<ExprId>>,
    ) -> Checked<Vec<ExprId>> {
        let calls = self.model.calls_from(self.place.call);
        let spans = calls.map(|call| self.model[call].site.span).chain([self.place.span]);
        let key =
            (spans.collect(), starts.iter().map(|&start| self.model[start].element).collect());
        let least = vec![StateType::LEAST; starts.len()];
        let mut types = self.scans.reached.get(&key).cloned().unwrap_or(least);
        self.widen(&mut types, starts);

        self.scans.depth += 1;
        let scan = loop {
            let mark = self.mark();
            match self.attempt(over, starts, &mut types, &mut step) {
                Ok(None) => self.rewind(mark),
                Ok(Some(scan)) => break Ok(scan),
                Err(reported) => break Err(reported),
            }
        };
        self.scans.depth -= 1;
        self.scans.reached.insert(key, types.clone());
        if self.scans.depth == 0 {
            self.scans.reached.clear();
        }

        let scan = scan?;
        let results = starts.iter().zip(types).enumerate().map(|(at, (&start, ty))| {
            let shape = [&[self.model[over].length.clone()], self.shape(start)].concat();
            let states = self.add(Op::Scan(scan, at), ty.element, shape);
            ty.dimension().map_or(states, |dimension| self.label(dimension, states))
        });
        Ok(results.collect())
    }

    /// The scan, unless the step shows that `types` had to be widened.
    fn attempt(
        &mut self,
        over: LoopId,
        starts: &[ExprId],
        types: &mut [StateType],
        step: &mut impl FnMut(&mut Self, &[ExprId]) -> Checked<Vec<ExprId>>,
    ) -> Checked<Option<ScanId>> {
        let scan = ScanId(self.model.scans.len());
        self.model.scans.push(Scan { over, states: Vec::new() });
        let current = starts.iter().zip(&*types).enumerate().map(|(at, (&start, ty))| {
            let shape = self.shape(start).to_vec();
            let state = self.add_at_stage(Op::State(scan, at), ty.element, shape, ty.stage);
            self.known[state].provenance.has_sentinel = self.is_sentinel(start);
            ty.dimension().map_or(state, |dimension| self.label(dimension, state))
        });
        let current: Vec<_> = current.collect();
        let next = self.in_loop(over, |checker| step(checker, &current))?;
        if self.widen(types, &next) {
            return Ok(None);
        }
        for ((&start, next), ty) in starts.iter().zip(next).zip(&*types) {
            let pair = [start, next].map(|id| match ty.dimension() {
                Some(dimension) => self.positions_of(id, dimension).expect("the type covers it"),
                None if ty.element == Element::Real => self.real_of(id),
                None => id,
            });
            self.model.scans[scan.0].states.push(pair.into());
        }
        Ok(Some(scan))
    }

    /// Makes `types` cover `values`, and says whether that changed them.
    fn widen(&self, types: &mut [StateType], values: &[ExprId]) -> bool {
        let mut changed = false;
        for (known, &value) in types.iter_mut().zip(values) {
            let element = if self.is_int(value) { known.element } else { Element::Real };
            let holds = match (known.holds, self.model.as_label(value)) {
                (Holds::Sentinels, Some((dimension, _))) => Holds::Labels(dimension),
                (Holds::Sentinels, None) if self.is_sentinel(value) => Holds::Sentinels,
                (Holds::Labels(own), _) if self.positions_of(value, own).is_some() => known.holds,
                _ => Holds::Numbers,
            };
            let wider = StateType { element, stage: known.stage.max(self.stage(value)), holds };
            changed |= std::mem::replace(known, wider).seen() != wider.seen();
        }
        changed
    }

    pub fn mark(&self) -> Mark {
        let model = &self.model;
        Mark {
            exprs: model.exprs.len(),
            checks: model.checks.len(),
            loops: model.loops.len(),
            scans: model.scans.len(),
            odes: model.odes.len(),
            calls: model.calls.len(),
            observations: model.observations.len(),
            needs: self.known.label_uses.needs.len(),
        }
    }

    pub fn rewind(&mut self, mark: Mark) {
        self.known.truncate(mark.exprs);
        self.known.label_uses.needs.truncate(mark.needs);
        self.model.exprs.truncate(mark.exprs);
        self.model.checks.truncate(mark.checks);
        self.model.loops.truncate(mark.loops);
        self.model.scans.truncate(mark.scans);
        self.model.odes.truncate(mark.odes);
        self.model.calls.truncate(mark.calls);
        self.model.observations.truncate(mark.observations);
    }
}
