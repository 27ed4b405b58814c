//! The x86 instructions that a wide loop is made of.
//!
//! `rdi` holds the address of the cells, `rsi` that of the tile memory and `rdx` the loop's length.
//! `rax` counts up to that, and `r8` takes a row's index. The addresses that the loop uses most
//! have a register each, and the rest pass through `rcx`.

use std::fmt;

use forge_runtime::kernels::TILE;

use super::encoding::{Address, General, Opcode, Register, Target};
use super::{Instruction, ROWS};

const WORD: i32 = size_of::<f64>() as i32;
const VECTOR_BYTES: usize = ROWS * size_of::<f64>();
const TILE_BYTES: i32 = TILE as i32 * WORD;

const ROW: General = General(0);
const SPARE: General = General(1);
const TILES: General = General(6);
const CELLS: General = General(7);
const INDEX: General = General(8);
/// The first three are free for a function to use. It must restore the others.
const POINTERS: [u8; 8] = [9, 10, 11, 3, 12, 13, 14, 15];
const UNSAVED: usize = 3;

const LOAD_LOW: Opcode = Opcode::scalar("vmovsd", 0x10);
const STORE_LOW: Opcode = Opcode::scalar("vmovsd", 0x11);
const ADD_LOW: Opcode = Opcode::scalar("vaddsd", 0x58);
const LOAD_HIGH: Opcode = Opcode::pair("vmovhpd", 0x16);
const LOWER_HIGH: Opcode = Opcode::pair("vunpckhpd", 0x15);
const STORE: Opcode = Opcode::wide("vmovupd", 1, 0x11);
const BROADCAST: Opcode = Opcode::wide("vbroadcastsd", 2, 0x19);
const JOIN_PAIRS: Opcode = Opcode::wide("vperm2f128", 3, 0x06).with(0x20);
const LOWER_PAIR: Opcode = Opcode::wide("vperm2f128", 3, 0x06).with(0x11);

/// What an instruction's last operand can be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Register(Register),
    Cell(usize),
    Column(i32),
    /// By the cell that holds its address.
    Run(usize),
}

#[derive(Default)]
pub struct Assembled {
    pub bytes: Vec<u8>,
    /// Where the loop starts.
    pub top: usize,
    /// The cells that it uses: the body's, and then those for what the registers cannot hold.
    pub cells: usize,
    /// The instructions as text, if that was asked for.
    pub listing: Option<String>,
    /// The cells whose addresses are in `POINTERS`.
    pub(super) pointers: Vec<usize>,
}

fn opcode(instruction: Instruction) -> Opcode {
    use Instruction::*;
    let plain = |name, number| Opcode::wide(name, 1, number);
    match instruction {
        Copy => plain("vmovupd", 0x10),
        Sqrt => plain("vsqrtpd", 0x51),
        Floor => Opcode::wide("vroundpd", 3, 0x09).with(1),
        Ceil => Opcode::wide("vroundpd", 3, 0x09).with(2),
        Add => plain("vaddpd", 0x58),
        Subtract => plain("vsubpd", 0x5c),
        Multiply => plain("vmulpd", 0x59),
        Divide => plain("vdivpd", 0x5e),
        Max => plain("vmaxpd", 0x5f),
        Min => plain("vminpd", 0x5d),
        Equal => plain("vcmppd", 0xc2).with(0),
        NotEqual => plain("vcmppd", 0xc2).with(4),
        Less => plain("vcmppd", 0xc2).with(1),
        LessEqual => plain("vcmppd", 0xc2).with(2),
        And => plain("vandpd", 0x54),
        Unless => plain("vandnpd", 0x55),
        Or => plain("vorpd", 0x56),
        Xor => plain("vxorpd", 0x57),
        Blend => Opcode::wide("vblendvpd", 3, 0x4b),
    }
}

fn displacement(bytes: usize) -> i32 {
    i32::try_from(bytes).expect("a loop is as small as the model's text")
}

fn cell_address(cell: usize) -> Address {
    Address { base: CELLS, index: None, offset: displacement(cell * VECTOR_BYTES) }
}

impl Assembled {
    fn note(&mut self, text: fmt::Arguments) {
        if let Some(listing) = &mut self.listing {
            *listing += &format!("  {text}\n");
        }
    }

    fn fixed(&mut self, text: &str, bytes: &[u8]) {
        self.bytes.extend(bytes);
        self.note(format_args!("{text}"));
    }

    fn load(&mut self, to: General, from: Address) {
        to.load(&mut self.bytes, from);
        self.note(format_args!("mov {to}, {from}"));
    }

    /// A register with the address that is in a cell, until the next call.
    fn pointer(&mut self, cell: usize) -> General {
        let place = self.pointers.iter().position(|&held| held == cell);
        place.map(|place| General(POINTERS[place])).unwrap_or_else(|| {
            self.load(SPARE, cell_address(cell));
            SPARE
        })
    }

    fn address(&mut self, source: Source) -> Address {
        let along = |base, offset| Address { base, index: Some((ROW, 1)), offset };
        match source {
            Source::Register(_) => unreachable!("a register has no address"),
            Source::Cell(cell) => cell_address(cell),
            Source::Column(offset) => along(TILES, offset),
            Source::Run(cell) => along(self.pointer(cell), 0),
        }
    }

    fn target(&mut self, source: Source) -> Target {
        match source {
            Source::Register(register) => Target::Register(register),
            memory => Target::Memory(self.address(memory)),
        }
    }

    /// `leading` is all of the operands but the last.
    fn compute(&mut self, opcode: Opcode, to: Register, leading: &[Register], last: Target) {
        opcode.encode(&mut self.bytes, to, leading.last().copied(), last);
        let mask = leading.len().checked_sub(2).map(|place| leading[place]);
        self.bytes.extend(mask.map(|mask| mask << 4));
        let registers = [Some(to), leading.last().copied()].map(|one| one.map(Target::Register));
        let operands = registers.into_iter().chain([Some(last), mask.map(Target::Register)]);
        self.note(format_args!("{}", opcode.with_operands(operands.flatten())));
    }

    fn put(&mut self, opcode: Opcode, to: Target, from: Register) {
        opcode.encode(&mut self.bytes, from, None, to);
        self.note(format_args!("{}", opcode.with_operands([to, Target::Register(from)])));
    }

    pub fn apply(&mut self, what: Instruction, to: Register, leading: &[Register], last: Source) {
        let last = self.target(last);
        self.compute(opcode(what), to, leading, last);
    }

    pub fn store(&mut self, to: Source, from: Register) {
        let to = self.target(to);
        self.put(STORE, to, from);
    }

    /// One row's element of the array whose address is in the cell `start`.
    fn element(&mut self, start: usize, indices: Source, row: usize) -> Target {
        let index = self.address(indices).plus(row as i32 * WORD);
        self.load(INDEX, index);
        let base = self.pointer(start);
        Target::Memory(Address { base, index: Some((INDEX, WORD as u8)), offset: 0 })
    }

    /// AVX2's own gather was slower than four loads on Zen 3.
    pub fn gather(&mut self, [to, spare]: [Register; 2], start: usize, indices: Source) {
        for (half, first) in [(to, 0), (spare, 2)] {
            let low = self.element(start, indices, first);
            self.compute(LOAD_LOW, half, &[], low);
            let high = self.element(start, indices, first + 1);
            self.compute(LOAD_HIGH, half, &[half], high);
        }
        self.compute(JOIN_PAIRS, to, &[to], Target::Register(spare));
    }

    /// Adds to the rows' elements one after another, since they may be the same.
    pub fn scatter(&mut self, [from, upper, sum]: [Register; 3], start: usize, indices: Source) {
        self.compute(LOWER_PAIR, upper, &[from], Target::Register(from));
        for (row, mut term) in [from, from, upper, upper].into_iter().enumerate() {
            if row % 2 == 1 {
                self.compute(LOWER_HIGH, sum, &[term], Target::Register(term));
                term = sum;
            }
            let element = self.element(start, indices, row);
            self.compute(ADD_LOW, sum, &[term], element);
            self.put(STORE_LOW, element, sum);
        }
    }

    /// Asks for the words of a run that lie a tile further on.
    pub fn prefetch(&mut self, run: Source) {
        let ahead = self.address(run).plus(TILE_BYTES);
        ahead.prefetch(&mut self.bytes);
        self.note(format_args!("prefetcht0 {ahead}"));
    }

    /// Puts a cell's first word in every lane.
    pub fn broadcast(&mut self, to: Register, cell: usize) {
        self.compute(BROADCAST, to, &[], Target::Memory(cell_address(cell)));
    }

    /// `pointers` are the cells that hold addresses, the most used first.
    pub fn begin_loop(&mut self, pointers: &[usize]) {
        for (place, (&cell, register)) in pointers.iter().zip(POINTERS.map(General)).enumerate() {
            if place >= UNSAVED {
                register.push(&mut self.bytes);
                self.note(format_args!("push {register}"));
            }
            self.load(register, cell_address(cell));
            self.pointers.push(cell);
        }
        self.fixed("xor eax, eax\ntop:", &[0x31, 0xc0]);
        self.top = self.bytes.len();
    }

    pub fn end_loop(&mut self) {
        self.fixed("add rax, 32", &[0x48, 0x83, 0xc0, VECTOR_BYTES as u8]);
        self.fixed("cmp rax, rdx", &[0x48, 0x39, 0xd0]);
        self.fixed("jb top", &[0x0f, 0x82]);
        let length = displacement(self.bytes.len() + 4 - self.top);
        self.bytes.extend((-length).to_le_bytes());
    }

    pub fn leave(&mut self) {
        for register in
            POINTERS.map(General).into_iter().take(self.pointers.len()).skip(UNSAVED).rev()
        {
            register.pop(&mut self.bytes);
            self.note(format_args!("pop {register}"));
        }
        self.fixed("vzeroupper", &[0xc5, 0xf8, 0x77]);
        self.fixed("ret", &[0xc3]);
    }
}
