//! Register allocation for a wide loop. When registers run out, the value whose next use is furthest
//! away is spilled (Belady's rule). Those that a trial run leaves free hold totals and uniform values.

use std::cmp::Reverse;

use super::assembler::{Assembled, Assembler, Location, Register};
use super::opcodes::Encoding;
use super::{Action, Body, Cell, Elements, Instruction, Operand, Operation, Place, Width};

pub fn assemble(body: &Body, width: Width, is_listed: bool) -> Assembled {
    let encoding = if width == Width::Eight { Encoding::Evex512 } else { Encoding::Vex };
    let busiest = Allocator::new(body, &[], &mut Assembler::new(&body.cells, encoding)).steps();
    let uses = body.uses();
    let mut cells: Vec<usize> = (0..uses.len()).collect();
    cells.sort_by_key(|&cell| Reverse((body.cells[cell] == Cell::Total, uses[cell])));
    let (pointers, spread): (Vec<usize>, Vec<usize>) =
        cells.iter().partition(|&&cell| body.cells[cell] == Cell::Address);
    let pinned = &spread[..spread.len().min(encoding.registers() - busiest)];
    let homes = || pinned.iter().copied().zip((0..encoding.registers() as Register).rev());

    let mut code = Assembler::new(&body.cells, encoding);
    homes().for_each(|(cell, register)| code.broadcast(register, cell));
    code.narrowly(|code| {
        for &cell in &spread[pinned.len()..] {
            if !code.is_broadcast(cell) {
                code.broadcast(0, cell);
                code.store(Location::Cell(cell), 0);
            }
        }
    });
    code.enter(&pointers);
    let skip = (width == Width::Eight).then(|| code.skip_unless_eight());
    code.begin_loop();
    let allocator = Allocator::new(body, pinned, &mut code);
    for &run in &body.fetches {
        allocator.code.prefetch(allocator.source(run));
    }
    allocator.steps();
    code.end_loop();
    code.narrowly(|code| {
        if let Some(skip) = skip {
            code.land(skip);
            let done = code.skip_unless_four();
            Allocator::new(body, pinned, code).steps();
            code.land(done);
        }
        for (cell, register) in homes().filter(|&(cell, _)| body.cells[cell] == Cell::Total) {
            code.store(Location::Cell(cell), register);
        }
    });
    code.finish(is_listed)
}

/// A step's result, which is in a register, in memory or in both.
#[derive(Clone, Default)]
struct Temporary {
    register: Option<Register>,
    memory: Option<Location>,
    /// The steps that are still to use it, the next one last.
    uses: Vec<usize>,
}

struct Allocator<'a, 'b> {
    body: &'a Body,
    /// The cells that live in the last registers, from the very last.
    pinned: &'a [usize],
    values: Vec<Temporary>,
    /// The value in each of the other registers.
    holds: Vec<Option<usize>>,
    /// The registers that the step at hand needs.
    locked: Vec<Register>,
    /// How many registers have been needed at once.
    busiest: usize,
    /// How many spills there are, and those that hold nothing any longer.
    spills: usize,
    free_spills: Vec<usize>,
    code: &'a mut Assembler<'b>,
}

impl<'a, 'b> Allocator<'a, 'b> {
    fn new(body: &'a Body, pinned: &'a [usize], code: &'a mut Assembler<'b>) -> Self {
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
            holds: vec![None; code.encoding().registers() - pinned.len()],
            locked: Vec::new(),
            busiest: 1,
            spills: 0,
            free_spills: Vec::new(),
            code,
        }
    }

    fn source(&self, place: Place) -> Location {
        match place {
            Place::Column(offset) => Location::Column(offset),
            Place::Cell(cell) if self.body.cells[cell] == Cell::Address => Location::Run(cell),
            Place::Cell(cell) => match self.pinned.iter().position(|&pinned| pinned == cell) {
                Some(place) => {
                    Location::Register((self.code.encoding().registers() - 1 - place) as Register)
                }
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

    /// Gives how many registers they needed at once.
    fn steps(mut self) -> usize {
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
                (Action::Fold(instruction, total), operands) => {
                    self.fold(instruction, total, operands[0]);
                    self.release(step);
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
        self.busiest
    }

    /// Four rows at a time at any width, so that the same four sums come out.
    fn fold(&mut self, what: Instruction, total: usize, operand: Operand) {
        let mut quads = vec![self.fetch(operand)];
        if self.code.encoding() == Encoding::Evex512 {
            quads.push(self.borrow());
            self.code.upper_half(quads[1], quads[0]);
        }
        let home = self.source(Place::Cell(total));
        let sum = if let Location::Register(register) = home { register } else { self.borrow() };
        self.code.narrowly(|code| {
            for (quad, old) in quads.into_iter().zip([home, Location::Register(sum)]) {
                code.apply(what, sum, &[quad], old);
            }
            if home != Location::Register(sum) {
                code.store(home, sum);
            }
        });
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
        // An instruction may overwrite a register that it reads, but a spill must wait for it.
        self.free_registers(step);
        let register = self.vacate();
        self.code.apply(what, register, &leading, last);
        match into {
            Some(place) => self.code.store(self.source(place), register),
            None => self.hold(register, index),
        }
        self.free_spills(step);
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
        self.free_registers(step);
        self.free_spills(step);
    }

    fn free_spills(&mut self, step: &Operation) {
        for operand in &step.operands {
            if let Operand::Step(value) = *operand
                && self.values[value].uses.is_empty()
                && let Some(Location::Spill(spill)) = self.values[value].memory.take()
            {
                self.free_spills.push(spill);
            }
        }
    }

    fn free_registers(&mut self, step: &Operation) {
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
                let spill = Location::Spill(self.free_spills.pop().unwrap_or(self.spills));
                self.spills += usize::from(spill == Location::Spill(self.spills));
                self.code.store(spill, register);
                self.values[value].memory = Some(spill);
            }
        }
        register
    }
}
