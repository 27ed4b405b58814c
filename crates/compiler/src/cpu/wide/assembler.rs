//! Chooses the x86 instructions of a wide loop, which `iced_x86` encodes.
//!
//! `rdi` holds the address of the cells, `rsi` that of the tile memory and `rdx` the loop's length.
//! `rax` counts up to that, and `r8` takes a row's index. The addresses that the loop uses most
//! have a register each, and the rest pass through `rcx`.

use forge_runtime::kernels::TILE;
use iced_x86::Code::{self, *};
use iced_x86::Register::{self as X86, EAX, R8, RAX, RCX, RDI, RDX, RSI};
use iced_x86::{Encoder, FastFormatter, OpKind};

use super::{Instruction, ROWS};

const WORD: usize = size_of::<f64>();
const VECTOR_BYTES: usize = ROWS * WORD;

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

/// A vector register, by its number.
pub type Register = u8;

/// What an instruction's last operand can be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Location {
    Register(Register),
    Cell(usize),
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
    Immediate(OpKind, usize),
    /// A place in the loop's code.
    Label(usize),
}

fn ymm(register: Register) -> Argument {
    Argument::Register(X86::YMM0 + u32::from(register))
}

fn xmm(register: Register) -> Argument {
    Argument::Register(X86::XMM0 + u32::from(register))
}

fn byte(value: usize) -> Argument {
    Argument::Immediate(OpKind::Immediate8, value)
}

fn cell_address(cell: usize) -> Argument {
    Argument::Memory { base: CELLS, index: X86::None, scale: 1, offset: cell * VECTOR_BYTES }
}

/// With the immediate that selects a rounding or a comparison.
fn opcode(instruction: Instruction) -> (Code, Option<usize>) {
    use Instruction::*;
    match instruction {
        Copy => (VEX_Vmovupd_ymm_ymmm256, None),
        Sqrt => (VEX_Vsqrtpd_ymm_ymmm256, None),
        Floor => (VEX_Vroundpd_ymm_ymmm256_imm8, Some(1)),
        Ceil => (VEX_Vroundpd_ymm_ymmm256_imm8, Some(2)),
        Add => (VEX_Vaddpd_ymm_ymm_ymmm256, None),
        Subtract => (VEX_Vsubpd_ymm_ymm_ymmm256, None),
        Multiply => (VEX_Vmulpd_ymm_ymm_ymmm256, None),
        Divide => (VEX_Vdivpd_ymm_ymm_ymmm256, None),
        Max => (VEX_Vmaxpd_ymm_ymm_ymmm256, None),
        Min => (VEX_Vminpd_ymm_ymm_ymmm256, None),
        Equal => (VEX_Vcmppd_ymm_ymm_ymmm256_imm8, Some(0)),
        Less => (VEX_Vcmppd_ymm_ymm_ymmm256_imm8, Some(1)),
        LessEqual => (VEX_Vcmppd_ymm_ymm_ymmm256_imm8, Some(2)),
        NotEqual => (VEX_Vcmppd_ymm_ymm_ymmm256_imm8, Some(4)),
        And => (VEX_Vandpd_ymm_ymm_ymmm256, None),
        AndNot => (VEX_Vandnpd_ymm_ymm_ymmm256, None),
        Or => (VEX_Vorpd_ymm_ymm_ymmm256, None),
        Xor => (VEX_Vxorpd_ymm_ymm_ymmm256, None),
        Blend => (VEX_Vblendvpd_ymm_ymm_ymmm256_ymm, None),
    }
}

#[derive(Default)]
pub struct Assembled {
    pub bytes: Vec<u8>,
    /// Where the loop starts.
    pub top: usize,
    /// The cells that it uses: the body's, and then those for spills.
    pub cells: usize,
    /// The instructions as text, if that was asked for.
    pub listing: Option<String>,
}

pub struct Assembler {
    encoder: Encoder,
    /// How many bytes have been encoded.
    length: usize,
    /// The cells whose addresses are in `POINTERS`.
    pointers: Vec<usize>,
    result: Assembled,
}

impl Assembler {
    pub fn new(cells: usize, is_listed: bool) -> Self {
        let result =
            Assembled { cells, listing: is_listed.then(String::new), ..Default::default() };
        Self { encoder: Encoder::new(64), length: 0, pointers: Vec::new(), result }
    }

    fn emit(&mut self, code: Code, arguments: &[Argument]) {
        let mut instruction = iced_x86::Instruction::new();
        instruction.set_code(code);
        for (place, &argument) in (0..).zip(arguments) {
            match argument {
                Argument::Register(register) => instruction.set_op_register(place, register),
                Argument::Memory { base, index, scale, offset } => {
                    instruction.set_op_kind(place, OpKind::Memory);
                    instruction.set_memory_base(base);
                    instruction.set_memory_index(index);
                    instruction.set_memory_index_scale(scale as u32);
                    instruction.set_memory_displacement64(offset as u64);
                    // The encoder takes more bytes if one is too few.
                    instruction.set_memory_displ_size(1);
                }
                Argument::Immediate(kind, value) => {
                    instruction.set_op_kind(place, kind);
                    instruction.set_immediate_u64(place, value as u64);
                }
                Argument::Label(target) => {
                    instruction.set_op_kind(place, OpKind::NearBranch64);
                    instruction.set_near_branch64(target as u64);
                }
            }
        }
        if let Some(listing) = &mut self.result.listing {
            *listing += &format!("{:6X}h  ", self.length);
            FastFormatter::new().format(&instruction, listing);
            listing.push('\n');
        }
        let encoded = self.encoder.encode(&instruction, self.length as u64);
        self.length += encoded.expect("the operands suit the opcode, and the offsets are small");
    }

    fn load(&mut self, to: X86, from: Argument) {
        self.emit(Mov_r64_rm64, &[Argument::Register(to), from]);
    }

    /// A register with the address that is in a cell, until the next call.
    fn pointer(&mut self, cell: usize) -> X86 {
        let place = self.pointers.iter().position(|&held| held == cell);
        place.map(|place| POINTERS[place]).unwrap_or_else(|| {
            self.load(SPARE, cell_address(cell));
            SPARE
        })
    }

    /// A column or a run is taken `ahead` rows on from the iteration's first.
    fn argument(&mut self, source: Location, ahead: usize) -> Argument {
        let (base, start) = match source {
            Location::Register(register) => return ymm(register),
            Location::Cell(cell) => return cell_address(cell),
            Location::Column(offset) => (TILES, offset as usize),
            Location::Run(cell) => (self.pointer(cell), 0),
        };
        Argument::Memory { base, index: ROW, scale: 1, offset: start + ahead * WORD }
    }

    pub fn spill_cell(&mut self) -> Location {
        self.result.cells += 1;
        Location::Cell(self.result.cells - 1)
    }

    /// `leading` is all of the operands but the last.
    pub fn apply(&mut self, what: Instruction, to: Register, leading: &[Register], last: Location) {
        let ((code, immediate), last) = (opcode(what), self.argument(last, 0));
        let mut arguments = match *leading {
            [mask, otherwise] => vec![ymm(to), ymm(otherwise), last, ymm(mask)],
            [first] => vec![ymm(to), ymm(first), last],
            _ => vec![ymm(to), last],
        };
        arguments.extend(immediate.map(byte));
        self.emit(code, &arguments);
    }

    pub fn store(&mut self, to: Location, from: Register) {
        let to = self.argument(to, 0);
        self.emit(VEX_Vmovupd_ymmm256_ymm, &[to, ymm(from)]);
    }

    /// One row's element of the array whose address is in the cell `start`.
    fn element(&mut self, start: usize, indices: Location, row: usize) -> Argument {
        let index = self.argument(indices, row);
        self.load(INDEX, index);
        Argument::Memory { base: self.pointer(start), index: INDEX, scale: WORD, offset: 0 }
    }

    /// AVX2's own gather was slower than four loads on Zen 3.
    pub fn gather(&mut self, [to, spare]: [Register; 2], start: usize, indices: Location) {
        for (half, first) in [(xmm(to), 0), (xmm(spare), 2)] {
            let low = self.element(start, indices, first);
            self.emit(VEX_Vmovsd_xmm_m64, &[half, low]);
            let high = self.element(start, indices, first + 1);
            self.emit(VEX_Vmovhpd_xmm_xmm_m64, &[half, half, high]);
        }
        let low_halves = [ymm(to), ymm(to), ymm(spare), byte(0x20)];
        self.emit(VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, &low_halves);
    }

    /// Adds to the rows' elements one after another, since they may be the same.
    pub fn scatter(&mut self, [from, upper, sum]: [Register; 3], start: usize, indices: Location) {
        let high_half = [ymm(upper), ymm(from), ymm(from), byte(0x11)];
        self.emit(VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, &high_half);
        for (row, mut term) in [from, from, upper, upper].map(xmm).into_iter().enumerate() {
            if row % 2 == 1 {
                self.emit(VEX_Vunpckhpd_xmm_xmm_xmmm128, &[xmm(sum), term, term]);
                term = xmm(sum);
            }
            let element = self.element(start, indices, row);
            self.emit(VEX_Vaddsd_xmm_xmm_xmmm64, &[xmm(sum), term, element]);
            self.emit(VEX_Vmovsd_m64_xmm, &[element, xmm(sum)]);
        }
    }

    /// Prefetches the words of a run that lie a tile further on.
    pub fn prefetch(&mut self, run: Location) {
        let ahead = self.argument(run, TILE);
        self.emit(Prefetcht0_m8, &[ahead]);
    }

    /// Puts a cell's first word in every lane.
    pub fn broadcast(&mut self, to: Register, cell: usize) {
        self.emit(VEX_Vbroadcastsd_ymm_m64, &[ymm(to), cell_address(cell)]);
    }

    /// `pointers` are the cells that hold addresses, the most used first.
    pub fn begin_loop(&mut self, pointers: &[usize]) {
        for (place, (&cell, register)) in pointers.iter().zip(POINTERS).enumerate() {
            if place >= CALLER_SAVED {
                self.emit(Push_r64, &[Argument::Register(register)]);
            }
            self.load(register, cell_address(cell));
            self.pointers.push(cell);
        }
        self.emit(Xor_rm32_r32, &[EAX, EAX].map(Argument::Register));
        self.result.top = self.length;
    }

    pub fn end_loop(&mut self) {
        let step = Argument::Immediate(OpKind::Immediate8to64, VECTOR_BYTES);
        self.emit(Add_rm64_imm8, &[Argument::Register(ROW), step]);
        self.emit(Cmp_rm64_r64, &[ROW, LENGTH].map(Argument::Register));
        self.emit(Jb_rel32_64, &[Argument::Label(self.result.top)]);
    }

    pub fn finish(mut self) -> Assembled {
        for register in POINTERS.into_iter().take(self.pointers.len()).skip(CALLER_SAVED).rev() {
            self.emit(Pop_r64, &[Argument::Register(register)]);
        }
        self.emit(VEX_Vzeroupper, &[]);
        self.emit(Retnq, &[]);
        Assembled { bytes: self.encoder.take_buffer(), ..self.result }
    }
}
