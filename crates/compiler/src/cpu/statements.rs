//! Statements as scalar code. Loops are handed to `nest`.

use std::ops::Range;

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, Value};
use forge_runtime::execute::{Reduction, Routine};
use forge_runtime::kernels::Matrix;
use forge_runtime::kernels::ode::Query;

use super::Import;
use super::emitter::{Emitter, WORD, offset};
use crate::ir::{Id, Kind, Node};
use crate::schedule::{Order, Pass, Statement, past_of, walk};

/// A pass with more totals leaves them in memory. Cranelift's compile time grows with the live
/// values times the blocks.
const MOST_HELD_TOTALS: usize = 128;
/// So does one with more totals times branches.
const MOST_HELD_IN_BRANCHES: usize = 512;

impl Emitter<'_, '_> {
    pub fn pass(&mut self, pass: &Pass, reductions: &[Reduction]) {
        let mut scalars = Vec::new();
        let branches = walk(&pass.rows.body).filter(|one| matches!(one, Statement::When { .. }));
        let is_crowded = reductions.len() > MOST_HELD_TOTALS
            || reductions.len() * branches.count() > MOST_HELD_IN_BRANCHES;
        for (storage, reduction) in pass.reduced.iter().zip(reductions) {
            if is_crowded {
                self.partials.insert(storage.array, reduction.partial);
                continue;
            }
            let (array, partial) = (storage.array, self.read_scratch(reduction.partial));
            if self.unit.graph.is_scalar(array) {
                let initial = self.read(self.unit.graph.kind(array), partial, 0);
                self.start_variable(array, initial);
                scalars.push((array, reduction.partial));
            } else {
                self.values.insert(array, partial);
            }
        }
        self.row_loop(&pass.rows, self.rows.clone());
        for (array, slot) in scalars {
            let (total, partial) = (self.value(array), self.read_scratch(slot));
            self.store(total, partial, 0);
        }
    }

    pub fn statements(&mut self, statements: &[Statement]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    pub fn statement(&mut self, statement: &Statement) {
        match statement {
            &Statement::Compute(id) => {
                let value = self.compute(id);
                self.define(id, value);
            }
            &Statement::Declare(storage) => self.declare(storage),
            Statement::Write(write) => {
                let (at, value) = (self.values_of(&write.at), self.value(write.value));
                self.write(write.to, &at, value);
            }
            Statement::Loop(repeat) if repeat.order == Order::Any => self.serial_loop(repeat),
            Statement::Loop(repeat) => self.recurrence(repeat),
            Statement::When { condition, body } => {
                let condition = self.value(*condition);
                self.when(condition, |this| this.statements(body));
            }
            Statement::Solve { ode, body } => self.solve(*ode, body),
        }
    }

    pub fn extent(&mut self, counter: Id) -> Value {
        self.value(self.unit.graph.extent(counter))
    }

    /// Runs `body` with `counter` at each index in turn.
    pub fn count(
        &mut self,
        counter: Id,
        order: Order,
        range: Range<Value>,
        body: impl FnOnce(&mut Self),
    ) {
        self.repeat(range.clone(), 1, |this, mut index| {
            if order == Order::Backward {
                let top = this.plus(range.end, -1);
                index = this.b.ins().isub(top, index);
            }
            this.values.insert(counter, index);
            body(this);
        });
    }

    fn compute(&mut self, id: Id) -> Value {
        match self.unit.graph[id].clone() {
            Node::Coordinates { offset, shape, .. } => {
                let (position, offset) = (self.import(Import::Position), self.value(offset));
                let address = self.advance(position, offset);
                if shape.is_empty() { self.read(Kind::Real, address, 0) } else { address }
            }
            Node::Load(array, at) => {
                let at = self.values_of(&at);
                let address = self.address(array, &at);
                self.read(self.unit.graph.kind(id), address, 0)
            }
            Node::History(recurrence, track) => {
                self.value(past_of(self.unit.graph, recurrence, track))
            }
            Node::Matrix(op, arguments) => self.matrix(id, op, &arguments),
            _ => {
                let operands = self.unit.graph.operands(id).to_vec();
                let operands = self.values_of(&operands);
                self.operation(id, &operands)
            }
        }
    }

    pub fn matrix(&mut self, id: Id, op: Matrix, arguments: &[Id]) -> Value {
        let (out, shape) = (self.allocate(id, 1), self.shape(id));
        let (length, a) = (self.product(&shape), self.value(arguments[0]));
        let [n, k, _] = self.unit.graph.matrix_sizes(op, arguments).map(|size| self.value(size));
        let k = if op == Matrix::Order { self.int(1) } else { k };
        let (b, m) = match arguments.get(1) {
            Some(&b) => (self.value(b), shape[1]),
            None => (a, self.int(0)),
        };
        let (state, index) = (self.read_scratch(Routine::STATE), self.int(op as i64));
        self.call(Routine::Matrix, &[state, index, n, k, m, a, b, out, length], None);
        out
    }

    /// The solver asks for one slope at a time, so the slope's code stands inline.
    fn solve(&mut self, id: Id, body: &[Statement]) {
        let Node::Ode(ode) = self.unit.graph[id].clone() else {
            unreachable!("only an ODE is solved")
        };
        // The query precedes the state. With this many words for each component, even one has room.
        let point = self.allocate(ode.state, 1 + Query::WORDS as i64);
        let (out, shape) = (self.allocate(id, 1), self.shape(id));
        let (state, solver) =
            (self.read_scratch(Routine::STATE), self.int(self.unit.solvers as i64));
        self.unit.solvers += 1;
        let common = [state, solver, point, out];
        let [start, times, states, is_needed] =
            [ode.start, ode.times, ode.states, ode.is_needed].map(|id| self.value(id));
        let is_needed = self.b.ins().uextend(I64, is_needed);
        let reals = self.values_of(&[ode.start_time, ode.tolerances[0], ode.tolerances[1]]);
        let problem = [start, shape[1], times, shape[0], states, is_needed];
        let begins =
            self.call_for(I64, Routine::BeginSolve, &[&common[..], &problem, &reals].concat());

        let (evaluate, done) = (self.b.create_block(), self.b.create_block());
        self.b.ins().brif(begins, evaluate, &[], done, &[]);
        self.b.switch_to_block(evaluate);
        let time = self.read(Kind::Real, point, offset(Query::Time as usize));
        let components = self.plus(point, Query::WORDS as i64 * WORD);
        self.values.extend([(ode.time, time), (ode.state, components), (ode.query, point)]);
        self.nested(|this| this.statements(body));
        let [slope, switches, rounding, gradient] = ode.answer().map(|id| self.value(id));
        let answer = [slope, switches, self.shape(ode.switches)[0], rounding, gradient];
        let goes_on = self.call_for(I64, Routine::AdvanceSolve, &[&common[..], &answer].concat());
        self.b.ins().brif(goes_on, evaluate, &[], done, &[]);
        self.b.switch_to_block(done);
        self.define(id, out);
    }
}
