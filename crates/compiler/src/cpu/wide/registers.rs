//! Register allocation for a wide loop. When registers run out, the value whose next use is furthest
//! away is spilled (Belady's rule). Those that a trial run leaves free hold totals and uniform values.

use std::cmp::Reverse;

use super::assembler::{Assembled, Assembler, Location, Register};
use super::{Action, Body, Cell, Elements, Instruction, Operand, Operation, Place};

const REGISTERS: usize = 16;

pub fn assemble(body: &Body, is_listed: bool) -> Assembled {
    let mut trial = Allocator::new(body, &[], false);
    trial.steps();
    let uses = body.uses();
    let mut cells: Vec<usize> = (0..uses.len()).collect();
    cells.sort_by_key(|&cell| Reverse((body.cells[cell] == Cell::Total, uses[cell])));
    let (pointers, spread): (Vec<usize>, Vec<usize>) =
        cells.iter().partition(|&&cell| body.cells[cell] == Cell::Address);
    let mut pinned = spread.clone();
    pinned.truncate(REGISTERS - trial.busiest);

    let mut allocator = Allocator::new(body, &pinned, is_listed);
    for cell in spread {
        match allocator.source(Place::Cell(cell)) {
            Location::Register(register) => allocator.code.broadcast(register, cell),
            memory => {
                allocator.code.broadcast(0, cell);
                allocator.code.store(memory, 0);
            }
        }
    }
    allocator.code.begin_loop(&pointers);
    for &run in &body.fetches {
        allocator.code.prefetch(allocator.source(run));
    }
    allocator.steps();
    allocator.code.end_loop();
    for (&cell, register) in pinned.iter().zip((0..REGISTERS as Register).rev()) {
        if body.cells[cell] == Cell::Total {
            allocator.code.store(Location::Cell(cell), register);
        }
    }
    allocator.code.finish()
}

/// A step's result, which is in a register, in memory or in both.
#[derive(Clone, Default)]
struct Temporary {
    register: Option<Register>,
    memory: Option<Location>,
    /// The steps that are still to use it, the next one last.
    uses: Vec<usize>,
}

struct Allocator<'b> {
    body: &'b Body,
    /// The cells that live in the last registers, from the very last.
    pinned: &'b [usize],
    values: Vec<Temporary>,
    /// The value in each of the other registers.
    holds: Vec<Option<usize>>,
    /// The registers that the step at hand needs.
    locked: Vec<Register>,
    /// How many registers have been needed at once.
    busiest: usize,
    code: Assembler,
}

impl<'b> Allocator<'b> {
    fn new(body: &'b Body, pinned: &'b [usize], is_listed: bool) -> Self {
        let mut values = vec![Temporary::default(); body.steps.len()];
        for (user, step) in body.steps.iter().enumerate().rev() {
            for operand in &step.operands {
                if let Operand::Step(value) = *operand {
                    values[value].uses.push(user);
                }
            }
        }
        Self {
            body,
            pinned,
            values,
            holds: vec![None; REGISTERS - pinned.len()],
            locked: Vec::new(),
            busiest: 1,
            code: Assembler::new(body.cells.len(), is_listed),
        }
    }

    fn source(&self, place: Place) -> Location {
        match place {
            Place::Column(offset) => Location::Column(offset),
            Place::Cell(cell) if self.body.cells[cell] == Cell::Address => Location::Run(cell),
            Place::Cell(cell) => match self.pinned.iter().position(|&pinned| pinned == cell) {
                Some(place) => Location::Register((REGISTERS - 1 - place) as Register),
                None => Location::Cell(cell),
            },
        }
    }

    fn find(&self, operand: Operand) -> Location {
        match operand {
            Operand::At(place) => self.source(place),
            Operand::Step(value) => {
                let Temporary { register, memory, .. } = self.values[value];
                register.map(Location::Register).or(memory).expect("a value is somewhere")
            }
        }
    }

    fn steps(&mut self) {
        for (index, step) in self.body.steps.iter().enumerate() {
            match (step.action, &step.operands[..]) {
                (Action::Apply(Instruction::Copy, None), &[Operand::At(place)]) => {
                    self.values[index].memory = Some(self.source(place));
                }
                (Action::Apply(Instruction::Copy, Some(place)), &[operand]) => {
                    let register = self.fetch(operand);
                    self.code.store(self.source(place), register);
                    self.release(step);
                }
                (Action::Apply(instruction, into), _) => {
                    self.compute(index, step, instruction, into);
                }
                (Action::Gather(Elements { start, indices }), _) => {
                    let registers = [self.borrow(), self.borrow()];
                    self.code.gather(registers, start, self.source(indices));
                    self.release(step);
                    self.hold(registers[0], index);
                }
                (Action::Scatter(Elements { start, indices }), operands) => {
                    let registers = [self.fetch(operands[0]), self.borrow(), self.borrow()];
                    self.code.scatter(registers, start, self.source(indices));
                    self.release(step);
                }
            }
        }
    }

    fn compute(&mut self, index: usize, step: &Operation, what: Instruction, into: Option<Place>) {
        let mut operands = step.operands.clone();
        if what.commutes() && !matches!(self.find(operands[0]), Location::Register(_)) {
            operands.swap(0, 1);
        }
        let last = operands.pop().expect("every instruction has an operand");
        let leading: Vec<Register> = operands.iter().map(|&operand| self.fetch(operand)).collect();
        if matches!(last, Operand::Step(value) if self.values[value].uses.len() > 1) {
            self.fetch(last);
        }
        let last = self.find(last);
        // An instruction may overwrite what it reads.
        self.release(step);
        let into = into.map(|place| self.source(place));
        let register = match into {
            Some(Location::Register(register)) => register,
            _ => self.vacate(),
        };
        self.code.apply(what, register, &leading, last);
        match into {
            Some(Location::Register(_)) => {}
            Some(memory) => self.code.store(memory, register),
            None => self.hold(register, index),
        }
    }

    /// Brings an operand to a register, where it stays for this step at least.
    fn fetch(&mut self, operand: Operand) -> Register {
        let register = match self.find(operand) {
            Location::Register(register) => register,
            memory => {
                let register = self.vacate();
                self.code.apply(Instruction::Copy, register, &[], memory);
                if let Operand::Step(value) = operand {
                    self.hold(register, value);
                }
                register
            }
        };
        self.locked.push(register);
        register
    }

    /// A register that the step at hand may overwrite.
    fn borrow(&mut self) -> Register {
        let register = self.vacate();
        self.locked.push(register);
        register
    }

    fn hold(&mut self, register: Register, value: usize) {
        self.holds[usize::from(register)] = Some(value);
        self.values[value].register = Some(register);
    }

    fn release(&mut self, step: &Operation) {
        self.locked.clear();
        for operand in &step.operands {
            if let Operand::Step(value) = *operand {
                let Temporary { register, uses, .. } = &mut self.values[value];
                uses.pop();
                if let Some(register) = register.take_if(|_| uses.is_empty()) {
                    self.holds[usize::from(register)] = None;
                }
            }
        }
    }

    /// The first free register, or else one that is made free.
    fn vacate(&mut self) -> Register {
        let next_use = |register: Register| {
            let value = self.holds[usize::from(register)];
            value.and_then(|value| self.values[value].uses.last().copied()).unwrap_or(usize::MAX)
        };
        let unlocked = (0..self.holds.len() as Register).filter(|one| !self.locked.contains(one));
        let register = unlocked.min_by_key(|&register| Reverse(next_use(register)));
        let register = register.expect("the trial left as many registers as a step needs");
        self.busiest = self.busiest.max(usize::from(register) + 1);
        if let Some(value) = self.holds[usize::from(register)].take() {
            self.values[value].register = None;
            if self.values[value].memory.is_none() {
                let spill = self.code.spill_cell();
                self.code.store(spill, register);
                self.values[value].memory = Some(spill);
            }
        }
        register
    }
}
