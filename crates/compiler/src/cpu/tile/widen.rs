//! Writes a sweep as a wide loop, and calls that.

use cranelift_codegen::ir::types::F64X2;
use cranelift_codegen::ir::{InstBuilder, Value};

use super::plan::{Mask, Sweep};
use super::{Tile, UnitStride};
use crate::cpu::emitter::{Emitter, WORD, offset, plain};
use crate::cpu::operations::SIGN;
use crate::cpu::wide::{self, Action, Body, Cell, Elements, Instruction, Operand, Place, Width};
use crate::ir::{Binary, Fill, Id, Kind, Map, Node, Unary};
use crate::schedule::Write;

/// The words in a cache line.
const LINE: usize = 8;

struct Widener<'w, 'p, 'a, 'u> {
    tile: &'w mut Tile<'p>,
    e: &'w mut Emitter<'a, 'u>,
    sweep: &'w Sweep,
    body: Body,
    /// The first word of each cell.
    words: Vec<Value>,
    known: Map<Id, Operand>,
    constants: Map<u64, Operand>,
    runs: Map<UnitStride, Place>,
}

impl Tile<'_> {
    /// Runs a sweep on its first `rows` rows, a positive multiple of four. Gives each total's two pairs.
    pub(super) fn wide_rows(
        &mut self,
        e: &mut Emitter,
        sweep: &Sweep,
        rows: Value,
        width: Width,
    ) -> Vec<Vec<Value>> {
        let (body, words, known, constants, runs) = Default::default();
        let mut widener = Widener { tile: self, e, sweep, body, words, known, constants, runs };
        for &id in &sweep.keeps {
            let (value, column) = (widener.operand(id), widener.column(id));
            widener.body.put(column, Instruction::Copy, &[value]);
        }
        let totals: Vec<Option<usize>> =
            sweep.writes.iter().map(|(write, mask)| widener.write(write, mask)).collect();
        sweep.streams.iter().for_each(|&load| widener.fetch(load));
        let Widener { body, words, .. } = widener;

        let code = wide::assemble(&body, width, e.unit.listing.is_some());
        let (first, starts) = (e.unit.scratch.take_aligned(code.words, LINE), code.cells.clone());
        let word_of = |cell: usize, word: usize| offset(first + starts[cell] + word);
        for (cell, word) in words.into_iter().enumerate() {
            e.store(word, e.scratch, word_of(cell, 0));
        }
        let arguments = [e.plus(e.scratch, offset(first).into()), e.tiles, e.times(rows, WORD)];
        e.call_wide(code, &arguments);
        let pairs = totals.into_iter().map(|total| match total {
            Some(cell) => [0, 2]
                .map(|word| e.b.ins().load(F64X2, plain(), e.scratch, word_of(cell, word)))
                .to_vec(),
            None => Vec::new(),
        });
        pairs.collect()
    }
}

impl Widener<'_, '_, '_, '_> {
    fn new_cell(&mut self, cell: Cell, word: Value) -> usize {
        self.words.push(word);
        self.body.cells.push(cell);
        self.body.cells.len() - 1
    }

    fn cell(&mut self, cell: Cell, word: Value) -> Place {
        Place::Cell(self.new_cell(cell, word))
    }

    fn constant(&mut self, bits: u64) -> Operand {
        if !self.constants.contains_key(&bits) {
            let word = self.e.int(bits as i64);
            let cell = self.cell(Cell::Uniform, word);
            self.constants.insert(bits, Operand::At(cell));
        }
        self.constants[&bits]
    }

    fn column(&mut self, id: Id) -> Place {
        let offset = i32::try_from(self.tile.column_offset(id));
        Place::Column(offset.expect("columns are as few as nodes"))
    }

    /// Where the rows' elements lie side by side.
    fn run(&mut self, array: Id, at: &[Id], is_tiled: bool) -> Place {
        if at.is_empty() {
            return self.column(array);
        }
        let key = UnitStride { array, at: at.to_vec(), is_tiled };
        if !self.runs.contains_key(&key) {
            let start = self.tile.start_of(self.e, &key);
            let run = self.cell(Cell::Address, start);
            self.runs.insert(key.clone(), run);
        }
        self.runs[&key]
    }

    /// `None` unless it takes a gather or a scatter.
    fn elements(&mut self, array: Id, at: &[Id]) -> Option<Elements> {
        let mut index = self.tile.uniformity.irregular_index(self.e.unit.graph, array, at)?;
        let mut skipped = self.e.int(0);
        // The only ints that a wide sweep computes are loads of consecutive data, plus uniform ints.
        let indices = loop {
            match self.e.unit.graph[index].clone() {
                _ if !self.sweep.computes.contains(&index) => break self.column(index),
                Node::Load(array, at) => {
                    break self.run(array, &at, self.tile.uniformity.is_tiled(index));
                }
                _ => {
                    let split = self.tile.uniformity.split_shift(self.e.unit.graph, index);
                    let (base, shift) = split.expect("it is free");
                    let shift = self.e.value(shift);
                    (index, skipped) = (base, self.e.b.ins().iadd(skipped, shift));
                }
            }
        };
        let first = [self.e.values_of(&at[..at.len() - 1]), vec![skipped]].concat();
        let start = self.e.address(array, &first);
        Some(Elements { start: self.new_cell(Cell::Address, start), indices })
    }

    /// Prefetches in software, since the hardware is slow to foresee the bursts in which a pass reads.
    fn fetch(&mut self, load: Id) {
        if let Node::Load(array, at) = self.e.unit.graph[load].clone()
            && self.e.is_pass
            && self.tile.fetched.insert(load)
        {
            let run = self.run(array, &at, self.tile.uniformity.is_tiled(load));
            self.body.fetches.push(run);
        }
    }

    fn operand(&mut self, id: Id) -> Operand {
        if let Some(&known) = self.known.get(&id) {
            return known;
        }
        let operand = if let Node::Literal(Kind::Real, bits) = self.e.unit.graph[id] {
            self.constant(bits)
        } else if !self.tile.uniformity.varies(self.e.unit.graph, id) {
            let word = self.e.value(id);
            Operand::At(self.cell(Cell::Uniform, word))
        } else if self.sweep.computes.contains(&id) {
            self.compute(id)
        } else {
            let column = self.column(id);
            self.body.apply(Instruction::Copy, &[Operand::At(column)])
        };
        self.known.insert(id, operand);
        operand
    }

    fn compute(&mut self, id: Id) -> Operand {
        let is_zero = |id| self.e.unit.graph[id] == Node::Literal(Kind::Real, 0);
        let (instruction, operands) = match self.e.unit.graph[id].clone() {
            Node::Load(array, at) => {
                if let Some(elements) = self.elements(array, &at) {
                    return self.body.step(Action::Gather(elements), &[]);
                }
                let run = self.run(array, &at, self.tile.uniformity.is_tiled(id));
                (Instruction::Copy, vec![Operand::At(run)])
            }
            Node::Unary(Unary::Rarely, a) => return self.operand(a),
            Node::Unary(op, a) => self.unary(op, a),
            Node::Binary(op, a, b) => {
                let (a, b) = (self.operand(a), self.operand(b));
                self.binary(op, a, b)
            }
            Node::Select(holds, a, b) if is_zero(b) => (Instruction::And, self.all(&[holds, a])),
            Node::Select(holds, a, b) if is_zero(a) => (Instruction::AndNot, self.all(&[holds, b])),
            Node::Select(holds, a, b) => (Instruction::Blend, self.all(&[holds, b, a])),
            _ => unreachable!("a wide sweep has no such node"),
        };
        self.body.apply(instruction, &operands)
    }

    fn all(&mut self, ids: &[Id]) -> Vec<Operand> {
        ids.iter().map(|&id| self.operand(id)).collect()
    }

    fn unary(&mut self, op: Unary, a: Id) -> (Instruction, Vec<Operand>) {
        let (instruction, a, bits) = match (op, &self.e.unit.graph[a]) {
            (Unary::Negate, &Node::Unary(Unary::Abs, signed))
                if self.sweep.computes.contains(&a) =>
            {
                (Instruction::Or, signed, Some(SIGN))
            }
            (Unary::Negate, _) => (Instruction::Xor, a, Some(SIGN)),
            (Unary::Abs, _) => (Instruction::And, a, Some(!SIGN)),
            (Unary::Not, _) => (Instruction::Xor, a, Some(u64::MAX)),
            (Unary::Sqrt, _) => (Instruction::Sqrt, a, None),
            (Unary::Floor, _) => (Instruction::Floor, a, None),
            (Unary::Ceil, _) => (Instruction::Ceil, a, None),
            _ => unreachable!("a wide sweep has no such operation"),
        };
        let mut operands = vec![self.operand(a)];
        operands.extend(bits.map(|bits| self.constant(bits)));
        (instruction, operands)
    }

    fn binary(&mut self, op: Binary, a: Operand, b: Operand) -> (Instruction, Vec<Operand>) {
        let instruction = match op {
            Binary::Scale => {
                let zero = self.constant(0);
                let counts = self.body.apply(Instruction::NotEqual, &[a, zero]);
                let product = self.body.apply(Instruction::Multiply, &[a, b]);
                return (Instruction::And, vec![counts, product]);
            }
            Binary::Max => return (Instruction::Max, vec![b, a]),
            Binary::Min => return (Instruction::Min, vec![b, a]),
            Binary::Add => Instruction::Add,
            Binary::Subtract => Instruction::Subtract,
            Binary::Multiply => Instruction::Multiply,
            Binary::Divide | Binary::Ratio => Instruction::Divide,
            Binary::Equal => Instruction::Equal,
            Binary::Less => Instruction::Less,
            Binary::LessEqual => Instruction::LessEqual,
            Binary::And => Instruction::And,
            Binary::Or => Instruction::Or,
            _ => unreachable!("a wide sweep has no such operation"),
        };
        (instruction, vec![a, b])
    }

    /// Gives the cell of the write's total, if it has one.
    fn write(&mut self, write: &Write, mask: &Mask) -> Option<usize> {
        if let Some(elements) = self.elements(write.to.array, &write.at) {
            let value = self.operand(write.value);
            self.body.step(Action::Scatter(elements), &[value]);
            return None;
        }
        let conditions = self.all(mask).into_iter();
        let mut mask = conditions.reduce(|a, b| self.body.apply(Instruction::And, &[a, b]));
        let mut value = self.operand(write.value);
        if let Some(mask) = mask.take_if(|_| write.to.fill == Fill::SUM) {
            value = self.body.apply(Instruction::And, &[mask, value]);
        }
        if let (Some(identity), Fill::Combine(combine)) =
            (self.tile.start_of_total(self.e, write), write.to.fill)
        {
            if let Some(mask) = mask {
                let nothing = self.constant(combine.identity(false));
                value = self.body.apply(Instruction::Blend, &[mask, nothing, value]);
            }
            let total = self.new_cell(Cell::Total, identity);
            let (instruction, _) = self.binary(combine.into(), value, value);
            self.body.step(Action::Fold(instruction, total), &[value]);
            return Some(total);
        }
        let place = self.run(write.to.array, &write.at, false);
        let old = Operand::At(place);
        let (mut instruction, mut operands) = (Instruction::Copy, vec![value]);
        if let Fill::Combine(combine) = write.to.fill {
            (instruction, operands) = self.binary(combine.into(), old, value);
        }
        if let Some(mask) = mask {
            if instruction != Instruction::Copy {
                value = self.body.apply(instruction, &operands);
            }
            (instruction, operands) = (Instruction::Blend, vec![mask, old, value]);
        }
        self.body.put(place, instruction, &operands);
        None
    }
}
