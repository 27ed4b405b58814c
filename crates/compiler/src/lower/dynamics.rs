//! Scans and ODEs. A scan's state is kept for every step, with its start in row 0.

use forge_front::model::{ExprId, LoopId, OdeId, ScanId, Stage};
use forge_runtime::kernels::ode::Query;

use super::switches::{self, Variables};
use super::{Lowering, kind};
use crate::ir::{BindingTime, Fill, Id, Kind, Node, Ode, Recurrence, Track};

impl Lowering<'_> {
    /// That of a variable whose values come from `sources`.
    fn binding_time(&self, mut sources: impl Iterator<Item = ExprId>) -> BindingTime {
        let varies = sources.any(|id| self.model[id].stage >= Stage::Parameter);
        if varies { BindingTime::Parameter } else { BindingTime::Data }
    }

    fn past(&mut self, id: ScanId, state: usize) -> Id {
        if let Some(&past) = self.pasts.get(&(id, state)) {
            return past;
        }
        let (model, scan) = (self.model, &self.model[id]);
        let steps = self.extent(&model[scan.over].length);
        let states = scan.states.iter().flat_map(|&(start, next)| [start, next]);
        let binding_time = self.binding_time(states).max(self.graph.binding_time(steps));
        let next = scan.states[state].1;
        let shape = [vec![self.graph.offset(steps, 1)], self.shape_of(next)].concat();
        let past = self.graph.bound(kind(model[next].element), shape, binding_time);
        self.pasts.insert((id, state), past);
        past
    }

    /// A state before the step that the loop `steps` has reached.
    pub(super) fn state(&mut self, id: ScanId, state: usize, steps: LoopId) -> Id {
        let scan = &self.model[id];
        let (past, step) = (self.past(id, state), self.counter(steps));
        self.build(scan.states[state].1, |this, at| this.graph.load(past, &[&[step], at].concat()))
    }

    fn recurrence(&mut self, id: ScanId) -> Id {
        if let Some(&recurrence) = self.recurrences.get(&id) {
            return recurrence;
        }
        let scan = &self.model[id];
        let counter = self.counter(scan.over);
        let tracks = scan.states.iter().enumerate().map(|(state, &(start, next))| {
            let past = self.past(id, state);
            let kind = self.graph.kind(past);
            let start = self.copy(start, kind, |graph, at| [&[graph.int(0)], at].concat());
            let step =
                self.copy(next, kind, |graph, at| [&[graph.offset(counter, 1)], at].concat());
            Track { past, start: vec![start], step: vec![step] }
        });
        let recurrence =
            Recurrence { counter, backward: false, fill: Fill::Set, tracks: tracks.collect() };
        let recurrence = self.graph.add(Node::Recurrence(recurrence));
        self.recurrences.insert(id, recurrence);
        recurrence
    }

    /// Each state's array as a step sees it, and as it is once the scan has run.
    pub(super) fn histories(&mut self, id: ScanId) -> Vec<(Id, Id)> {
        let (recurrence, states) = (self.recurrence(id), self.model[id].states.len());
        let pair = |state| (self.past(id, state), self.graph.add(Node::History(recurrence, state)));
        (0..states).map(pair).collect()
    }

    pub(super) fn scan(&mut self, expr: ExprId, id: ScanId, state: usize) -> Id {
        let history = self.histories(id)[state].1;
        self.build(expr, |this, at| {
            let row = this.graph.offset(at[0], 1);
            this.graph.load(history, &[&[row], &at[1..]].concat())
        })
    }

    /// The time and the state.
    pub(super) fn ode_variables(&mut self, id: OdeId) -> (Id, Id) {
        if let Some(&variables) = self.ode_variables.get(&id) {
            return variables;
        }
        let ode = &self.model[id];
        let inputs = [ode.slope, ode.start, ode.start_time, ode.times];
        let binding_time = self.binding_time(inputs.into_iter());
        let shape = self.shape_of(ode.start);
        let time = self.graph.bound(Kind::Real, Vec::new(), binding_time);
        let state = self.graph.bound(Kind::Real, shape, binding_time);
        self.ode_variables.insert(id, (time, state));
        (time, state)
    }

    pub(super) fn ode(&mut self, id: OdeId) -> Id {
        let (ode, (time, state)) = (&self.model[id], self.ode_variables(id));
        let slope = self.expr(ode.slope);
        let (start, start_time, times) =
            (self.expr(ode.start), self.reals(ode.start_time), self.expr(ode.times));
        let tolerances = [ode.relative_tolerance, ode.absolute_tolerance].map(|id| self.reals(id));
        let graph = &mut self.graph;
        let words = graph.int(Query::WORDS as i64);
        let query = graph.bound(Kind::Real, vec![words], graph.binding_time(state));
        let variables = Variables { time, state, query };
        let (slope, switches) = switches::find(graph, slope, variables, &self.composites);
        let (states, none) = (graph.shape(state)[0], graph.join(&[]));
        let mut ode = Ode {
            time,
            state,
            query,
            slope,
            switches,
            rounding: none,
            gradient: none,
            start,
            states,
            start_time,
            times,
            tolerances,
            is_needed: graph.boolean(true),
        };
        ode.rounding = graph.rounding_in_slope(&ode);
        graph.add(Node::Ode(ode))
    }
}
