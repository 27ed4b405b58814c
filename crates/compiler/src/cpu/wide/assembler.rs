//! Chooses the x86 instructions of a wide loop, which `iced_x86` encodes.
//!
//! `rdi` holds the address of the cells, `rsi` that of the tile memory and `rdx` the loop's length.
//! `rax` counts up to that, and `r8` takes a row's index. The addresses that the loop uses most
//! have a register each, and the rest pass through `rcx`.

use forge_runtime::kernels::TILE;
use iced_x86::Code::{self, *};
use iced_x86::Register::{self as X86, EAX, K1, R8, RAX, RCX, RDI, RDX, RSI};
use iced_x86::{Encoder, FastFormatter, OpKind};

use super::opcodes::{self, Encoding};
use super::{Cell, Instruction, SUMS};

const WORD: usize = size_of::<f64>();

const ROW: X86 = RAX;
const SPARE: X86 = RCX;
const LENGTH: X86 = RDX;
const TILES: X86 = RSI;
const CELLS: X86 = RDI;
const INDEX: X86 = R8;
/// In the System V calling convention, the caller saves the first three, and the callee the others.
const POINTERS: [X86; 8] =
    [X86::R9, X86::R10, X86::R11, X86::RBX, X86::R12, X86::R13, X86::R14, X86::R15];
const CALLER_SAVED: usize = 3;

/// The truth tables of the three operands of `vpternlogq`.
const TERNARY: [u8; 3] = [0xF0, 0xCC, 0xAA];

/// A vector register, by its number.
pub type Register = u8;

/// What an instruction's last operand can be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Location {
    Register(Register),
    Cell(usize),
    /// A vector's worth of memory after the cells, by its number.
    Spill(usize),
    Column(i32),
    /// Consecutive words, by the cell that holds their address.
    Run(usize),
}

/// An operand, as x86 has them.
#[derive(Clone, Copy)]
enum Argument {
    Register(X86),
    /// At `base + index × scale + offset`.
    Memory {
        base: X86,
        index: X86,
        scale: usize,
        offset: usize,
    },
    /// One word for every lane, so many bytes into the cells.
    Broadcast(usize),
    Immediate(OpKind, usize),
    /// A place in the loop's code.
    Label(usize),
}

fn xmm(register: Register) -> Argument {
    Argument::Register(X86::XMM0 + u32::from(register))
}

fn byte(value: usize) -> Argument {
    Argument::Immediate(OpKind::Immediate8, value)
}

fn among_cells(word: usize) -> Argument {
    Argument::Memory { base: CELLS, index: X86::None, scale: 1, offset: word * WORD }
}

pub struct Assembled {
    pub bytes: Vec<u8>,
    /// Where the loop starts.
    pub top: usize,
    /// The word at which each cell starts.
    pub cells: Vec<usize>,
    /// How many words the cells and the spills take. They are to be aligned like a cache line.
    pub words: usize,
    /// The instructions as text, if that was asked for.
    pub listing: Option<String>,
}

/// A forward jump whose target is still to come, by its place among the instructions.
pub struct Jump(usize);

pub struct Assembler<'b> {
    encoding: Encoding,
    kinds: &'b [Cell],
    /// The word at which each cell starts, and then the first spill.
    starts: Vec<usize>,
    /// The words in a spill.
    pitch: usize,
    spills: usize,
    /// The cells whose addresses are in `POINTERS`.
    pointers: Vec<usize>,
    /// Until they are encoded, their labels are places among them.
    instructions: Vec<iced_x86::Instruction>,
    top: usize,
}

impl<'b> Assembler<'b> {
    pub fn new(kinds: &'b [Cell], encoding: Encoding) -> Self {
        let (mut starts, mut words, pitch) = (Vec::new(), 0usize, encoding.rows());
        for &kind in kinds {
            // AVX2 reads a uniform value from a whole vector of copies.
            let size = if kind == Cell::Total || encoding == Encoding::Vex { SUMS } else { 1 };
            starts.push(words.next_multiple_of(size));
            words = words.next_multiple_of(size) + size;
        }
        starts.push(words.next_multiple_of(pitch));
        let (pointers, instructions) = Default::default();
        Self { encoding, kinds, starts, pitch, spills: 0, pointers, instructions, top: 0 }
    }

    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    /// Has `emit` work on four rows, whatever the loop does.
    pub fn narrowly(&mut self, emit: impl FnOnce(&mut Self)) {
        let whole = self.encoding;
        self.encoding = whole.narrowed();
        emit(self);
        self.encoding = whole;
    }

    fn vector(&self, register: Register) -> Argument {
        let first = if self.encoding == Encoding::Evex512 { X86::ZMM0 } else { X86::YMM0 };
        Argument::Register(first + u32::from(register))
    }

    fn emit(&mut self, code: Code, arguments: &[Argument]) {
        let mut instruction = iced_x86::Instruction::new();
        instruction.set_code(code);
        for (place, &argument) in (0..).zip(arguments) {
            let (base, index, scale, offset) = match argument {
                Argument::Memory { base, index, scale, offset } => (base, index, scale, offset),
                Argument::Broadcast(offset) => {
                    instruction.set_is_broadcast(true);
                    (CELLS, X86::None, 1, offset)
                }
                Argument::Register(register) => {
                    instruction.set_op_register(place, register);
                    continue;
                }
                Argument::Immediate(kind, value) => {
                    instruction.set_op_kind(place, kind);
                    instruction.set_immediate_u64(place, value as u64);
                    continue;
                }
                Argument::Label(target) => {
                    instruction.set_op_kind(place, OpKind::NearBranch64);
                    instruction.set_near_branch64(target as u64);
                    continue;
                }
            };
            instruction.set_op_kind(place, OpKind::Memory);
            instruction.set_memory_base(base);
            instruction.set_memory_index(index);
            instruction.set_memory_index_scale(scale as u32);
            instruction.set_memory_displacement64(offset as u64);
            // The encoder takes more bytes if one is too few.
            instruction.set_memory_displ_size(1);
        }
        self.instructions.push(instruction);
    }

    fn emit_wide(&mut self, codes: [Code; 3], arguments: &[Argument]) {
        self.emit(self.encoding.pick(codes), arguments);
    }

    fn emit_short(&mut self, codes: [Code; 2], arguments: &[Argument]) {
        self.emit(self.encoding.pick_short(codes), arguments);
    }

    fn load(&mut self, to: X86, from: Argument) {
        self.emit(Mov_r64_rm64, &[Argument::Register(to), from]);
    }

    /// A register with the address that is in a cell, until the next call.
    fn pointer(&mut self, cell: usize) -> X86 {
        let place = self.pointers.iter().position(|&held| held == cell);
        place.map(|place| POINTERS[place]).unwrap_or_else(|| {
            self.load(SPARE, among_cells(self.starts[cell]));
            SPARE
        })
    }

    /// Whether instructions read a cell's first word for every lane.
    pub fn is_broadcast(&self, cell: usize) -> bool {
        self.kinds[cell] == Cell::Uniform && self.encoding != Encoding::Vex
    }

    /// A column or a run is taken `ahead` rows on from the iteration's first.
    fn argument(&mut self, source: Location, ahead: usize) -> Argument {
        let (base, start) = match source {
            Location::Register(register) => return self.vector(register),
            Location::Cell(cell) if self.is_broadcast(cell) => {
                return Argument::Broadcast(self.starts[cell] * WORD);
            }
            Location::Cell(cell) => return among_cells(self.starts[cell]),
            Location::Spill(spill) => {
                self.spills = self.spills.max(spill + 1);
                return among_cells(self.starts[self.kinds.len()] + spill * self.pitch);
            }
            Location::Column(offset) => (TILES, offset as usize),
            Location::Run(cell) => (self.pointer(cell), 0),
        };
        Argument::Memory { base, index: ROW, scale: 1, offset: start + ahead * WORD }
    }

    /// `leading` is all of the operands but the last.
    pub fn apply(&mut self, what: Instruction, to: Register, leading: &[Register], last: Location) {
        let is_evex = self.encoding != Encoding::Vex;
        match (what, leading, last) {
            (Instruction::Copy, _, Location::Cell(cell)) if self.is_broadcast(cell) => {
                return self.broadcast(to, cell);
            }
            (_, &[mask, otherwise], _) if is_evex => return self.blend(to, mask, otherwise, last),
            _ => {}
        }
        // AVX-512 compares into a mask register.
        let is_masked = is_evex && what.compares();
        let (result, last) = (self.vector(to), self.argument(last, 0));
        let first = if is_masked { Argument::Register(K1) } else { result };
        let mut arguments = match *leading {
            [mask, otherwise] => vec![first, self.vector(otherwise), last, self.vector(mask)],
            [operand] => vec![first, self.vector(operand), last],
            _ => vec![first, last],
        };
        arguments.extend(opcodes::immediate(what).map(byte));
        self.emit_wide(opcodes::of(what), &arguments);
        if is_masked {
            self.emit_wide(opcodes::MASK_TO_VECTOR, &[result, first]);
        }
    }

    /// The ternary logic of AVX-512 overwrites its first operand, so that is whichever is in `to`.
    fn blend(&mut self, to: Register, mask: Register, otherwise: Register, then: Location) {
        let [a, b, c] = TERNARY;
        let (second, third, [if_, yes, no]) = if to == otherwise {
            (mask, then, [b, c, a])
        } else if then == Location::Register(to) {
            (mask, Location::Register(otherwise), [b, a, c])
        } else {
            if to != mask {
                self.apply(Instruction::Copy, to, &[], Location::Register(mask));
            }
            (otherwise, then, [a, c, b])
        };
        let table = byte(usize::from((if_ & yes) | (!if_ & no)));
        let arguments = [self.vector(to), self.vector(second), self.argument(third, 0), table];
        self.emit_wide(opcodes::of(Instruction::Blend), &arguments);
    }

    pub fn store(&mut self, to: Location, from: Register) {
        let arguments = [self.argument(to, 0), self.vector(from)];
        self.emit_wide(opcodes::STORE, &arguments);
    }

    /// Puts the last four of eight rows first.
    pub fn upper_half(&mut self, to: Register, from: Register) {
        let to = Argument::Register(X86::YMM0 + u32::from(to));
        self.emit(EVEX_Vextractf64x4_ymmm256_k1z_zmm_imm8, &[to, self.vector(from), byte(1)]);
    }

    /// One row's element of the array whose address is in the cell `start`.
    fn element(&mut self, start: usize, indices: Location, row: usize) -> Argument {
        let index = self.argument(indices, row);
        self.load(INDEX, index);
        Argument::Memory { base: self.pointer(start), index: INDEX, scale: WORD, offset: 0 }
    }

    /// The processor's own gather was slower than separate loads on Zen 3.
    pub fn gather(&mut self, [to, spare]: [Register; 2], start: usize, indices: Location) {
        for place in 0..self.encoding.rows() / 2 {
            let pair = xmm(if place == 0 { to } else { spare });
            let low = self.element(start, indices, 2 * place);
            self.emit_short(opcodes::LOAD_LOW, &[pair, low]);
            let high = self.element(start, indices, 2 * place + 1);
            self.emit_short(opcodes::LOAD_HIGH, &[pair, pair, high]);
            if place > 0 {
                let all = self.vector(to);
                self.emit_wide(opcodes::INSERT_PAIR, &[all, all, pair, byte(place)]);
            }
        }
    }

    /// Adds to the rows' elements one after another, since they may be the same.
    pub fn scatter(&mut self, [from, spare, sum]: [Register; 3], start: usize, indices: Location) {
        for row in 0..self.encoding.rows() {
            let mut term = xmm(if row < 2 { from } else { spare });
            if row % 2 == 1 {
                self.emit_short(opcodes::HIGH_LANES, &[xmm(sum), term, term]);
                term = xmm(sum);
            } else if row > 0 {
                self.emit_wide(opcodes::EXTRACT_PAIR, &[term, self.vector(from), byte(row / 2)]);
            }
            let element = self.element(start, indices, row);
            self.emit_short(opcodes::ADD_LOW, &[xmm(sum), term, element]);
            self.emit_short(opcodes::STORE_LOW, &[element, xmm(sum)]);
        }
    }

    /// Prefetches the words of a run that lie a tile further on.
    pub fn prefetch(&mut self, run: Location) {
        let ahead = self.argument(run, TILE);
        self.emit(Prefetcht0_m8, &[ahead]);
    }

    /// Puts a cell's first word in every lane.
    pub fn broadcast(&mut self, to: Register, cell: usize) {
        self.emit_wide(opcodes::BROADCAST, &[self.vector(to), among_cells(self.starts[cell])]);
    }

    /// `pointers` are the cells that hold addresses, the most used first.
    pub fn enter(&mut self, pointers: &[usize]) {
        for (place, (&cell, register)) in pointers.iter().zip(POINTERS).enumerate() {
            if place >= CALLER_SAVED {
                self.emit(Push_r64, &[Argument::Register(register)]);
            }
            self.load(register, among_cells(self.starts[cell]));
            self.pointers.push(cell);
        }
        self.emit(Xor_rm32_r32, &[EAX, EAX].map(Argument::Register));
    }

    fn add_rows(&mut self, code: Code, register: X86, rows: usize) {
        let bytes = Argument::Immediate(OpKind::Immediate8to64, rows * WORD);
        self.emit(code, &[Argument::Register(register), bytes]);
    }

    fn jump(&mut self, code: Code) -> Jump {
        self.emit(code, &[Argument::Label(0)]);
        Jump(self.instructions.len() - 1)
    }

    pub fn land(&mut self, Jump(place): Jump) {
        let target = self.instructions.len() as u64;
        self.instructions[place].set_near_branch64(target);
    }

    /// Shortens the loop by four rows, so that it stops while eight still fit. Jumps if none do.
    pub fn skip_unless_eight(&mut self) -> Jump {
        self.add_rows(Sub_rm64_imm8, LENGTH, SUMS);
        self.jump(Je_rel32_64)
    }

    /// After such a loop, jumps unless it has left four rows.
    pub fn skip_unless_four(&mut self) -> Jump {
        self.emit(Cmp_rm64_r64, &[ROW, LENGTH].map(Argument::Register));
        self.jump(Jne_rel32_64)
    }

    pub fn begin_loop(&mut self) {
        self.top = self.instructions.len();
    }

    pub fn end_loop(&mut self) {
        self.add_rows(Add_rm64_imm8, ROW, self.encoding.rows());
        self.emit(Cmp_rm64_r64, &[ROW, LENGTH].map(Argument::Register));
        self.emit(Jb_rel32_64, &[Argument::Label(self.top)]);
    }

    pub fn finish(mut self, is_listed: bool) -> Assembled {
        for register in POINTERS.into_iter().take(self.pointers.len()).skip(CALLER_SAVED).rev() {
            self.emit(Pop_r64, &[Argument::Register(register)]);
        }
        self.emit(VEX_Vzeroupper, &[]);
        self.emit(Retnq, &[]);
        let (bytes, offsets) = encode(&mut self.instructions);
        let listing = is_listed.then(|| {
            let (mut text, mut formatter) = (String::new(), FastFormatter::new());
            for (instruction, offset) in self.instructions.iter().zip(&offsets) {
                text += &format!("{offset:6X}h  ");
                formatter.format(instruction, &mut text);
                text.push('\n');
            }
            text
        });
        let words = self.starts[self.kinds.len()] + self.spills * self.pitch;
        Assembled { bytes, top: offsets[self.top], cells: self.starts, words, listing }
    }
}

/// Gives the code and where each instruction starts in it, and makes the labels such places too.
fn encode(instructions: &mut [iced_x86::Instruction]) -> (Vec<u8>, Vec<usize>) {
    let put = |encoder: &mut Encoder, instruction: &iced_x86::Instruction, offset: usize| {
        let length = encoder.encode(instruction, offset as u64);
        length.expect("the operands suit the opcode, and the offsets are small")
    };
    let (mut encoder, mut offsets) = (Encoder::new(64), vec![0]);
    for (place, instruction) in instructions.iter().enumerate() {
        offsets.push(offsets[place] + put(&mut encoder, instruction, offsets[place]));
    }
    let mut bytes = encoder.take_buffer();
    for (place, jump) in instructions.iter_mut().enumerate() {
        if jump.op0_kind() == OpKind::NearBranch64 {
            jump.set_near_branch64(offsets[jump.near_branch64() as usize] as u64);
            put(&mut encoder, jump, offsets[place]);
            bytes[offsets[place]..offsets[place + 1]].copy_from_slice(&encoder.take_buffer());
        }
    }
    (bytes, offsets)
}
