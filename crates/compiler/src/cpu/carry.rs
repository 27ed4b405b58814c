//! A recurrence as scalar code. Each step waits for the one before, so a loop-carried scalar
//! stays in a register, and does not wait for a store and a load as well.

use cranelift_codegen::ir::Value;
use cranelift_frontend::Variable;

use super::emitter::{Emitter, scalar_type};
use crate::ir::{Graph, Id, Map, Node};
use crate::schedule::{Loop, Order, Statement, writes};

impl Emitter<'_, '_> {
    pub fn recurrence(&mut self, repeat: &Loop) {
        let (zero, steps) = (self.int(0), self.extent(repeat.counter));
        let start = if repeat.order == Order::Forward { zero } else { steps };
        let (mut by_load, mut by_array) = (Map::default(), Map::default());
        for (load, array) in carried(self.unit.graph, repeat) {
            let (kind, address) = (self.unit.graph.kind(load), self.address(array, &[start]));
            let (state, initial) =
                (self.b.declare_var(scalar_type(kind)), self.read(kind, address, 0));
            self.b.def_var(state, initial);
            by_load.insert(load, state);
            by_array.insert(array, state);
        }
        self.count(repeat.counter, repeat.order, zero..steps, |this| {
            this.step(&repeat.body, &by_load, &by_array)
        });
    }

    fn step(&mut self, body: &[Statement], loads: &Map<Id, Variable>, arrays: &Map<Id, Variable>) {
        let mut next: Vec<(Variable, Value)> = Vec::new();
        for statement in body {
            match statement {
                Statement::Compute(id) if let Some(&state) = loads.get(id) => {
                    let value = self.b.use_var(state);
                    self.define(*id, value);
                }
                Statement::Write(write) if let Some(&state) = arrays.get(&write.to.array) => {
                    let (at, value) = (self.values_of(&write.at), self.value(write.value));
                    let address = self.address(write.to.array, &at);
                    next.push((state, self.write_at(write.to, address, 0, value)));
                }
                _ => self.statement(statement),
            }
        }
        next.into_iter().for_each(|(state, value)| self.b.def_var(state, value));
    }
}

/// The loads that read what the step before is sure to have written, each with its array.
fn carried(graph: &Graph, repeat: &Loop) -> Vec<(Id, Id)> {
    let is_at = |at: &[Id], is_later: bool| match *at {
        [index] if is_later => graph.split_offset(index) == Some((repeat.counter, 1)),
        [index] => index == repeat.counter,
        _ => false,
    };
    let is_forward = repeat.order == Order::Forward;
    let mut is_carried: Map<Id, bool> = Map::default();
    for statement in &repeat.body {
        let is_sure = matches!(statement, Statement::Write(_));
        for write in writes(std::slice::from_ref(statement)) {
            *is_carried.entry(write.to.array).or_insert(true) &=
                is_sure && is_at(&write.at, is_forward);
        }
    }
    let loads = repeat.body.iter().filter_map(|statement| {
        let &Statement::Compute(id) = statement else { return None };
        let Node::Load(array, ref at) = graph[id] else { return None };
        let is_state = matches!(graph[array], Node::Bound { .. }) && is_at(at, !is_forward);
        (is_state && is_carried.get(&array) == Some(&true)).then_some((id, array))
    });
    loads.collect()
}
