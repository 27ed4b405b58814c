//! The bytes of the x86 instructions that a wide loop is made of.
//!
//! `rdi` holds the address of the cells, `rsi` that of the tile memory and `rdx` the loop's length.
//! `rax` counts up to that, and `rcx` takes the address of a run.

use std::fmt;

use forge_runtime::kernels::TILE;

use super::{Instruction, ROWS};

const VECTOR_BYTES: usize = ROWS * size_of::<f64>();
const TILE_BYTES: usize = TILE * size_of::<f64>();

pub type Register = u8;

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
}

/// An instruction's name, the map that it is in, its number there, and any byte that follows it.
type Opcode = (&'static str, u8, u8, Option<u8>);

fn opcode(instruction: Instruction) -> Opcode {
    use Instruction::*;
    match instruction {
        Copy => ("vmovupd", 1, 0x10, None),
        Sqrt => ("vsqrtpd", 1, 0x51, None),
        Floor => ("vroundpd", 3, 0x09, Some(1)),
        Ceil => ("vroundpd", 3, 0x09, Some(2)),
        Add => ("vaddpd", 1, 0x58, None),
        Subtract => ("vsubpd", 1, 0x5c, None),
        Multiply => ("vmulpd", 1, 0x59, None),
        Divide => ("vdivpd", 1, 0x5e, None),
        Max => ("vmaxpd", 1, 0x5f, None),
        Min => ("vminpd", 1, 0x5d, None),
        Equal => ("vcmppd", 1, 0xc2, Some(0)),
        NotEqual => ("vcmppd", 1, 0xc2, Some(4)),
        Less => ("vcmppd", 1, 0xc2, Some(1)),
        LessEqual => ("vcmppd", 1, 0xc2, Some(2)),
        And => ("vandpd", 1, 0x54, None),
        Unless => ("vandnpd", 1, 0x55, None),
        Or => ("vorpd", 1, 0x56, None),
        Xor => ("vxorpd", 1, 0x57, None),
        Blend => ("vblendvpd", 3, 0x4b, None),
    }
}

fn displacement(bytes: usize) -> [u8; 4] {
    i32::try_from(bytes).expect("a loop is as small as the model's text").to_le_bytes()
}

impl Assembled {
    fn note(&mut self, text: fmt::Arguments) {
        if let Some(listing) = &mut self.listing {
            *listing += &format!("  {text}\n");
        }
    }

    fn plain(&mut self, text: &str, bytes: &[u8]) {
        self.bytes.extend(bytes);
        self.note(format_args!("{text}"));
    }

    fn prepare(&mut self, source: Source) {
        if let Source::Run(cell) = source {
            self.bytes.extend([0x48, 0x8b, 0x8f]);
            self.bytes.extend(displacement(cell * VECTOR_BYTES));
            self.note(format_args!("mov rcx, {}", Source::Cell(cell)));
        }
    }

    /// `first` is 0 for an instruction that has no such operand.
    fn encode(&mut self, opcode: Opcode, register: Register, first: Register, last: Source) {
        self.prepare(last);
        let (_, map, number, immediate) = opcode;
        let base = if let Source::Register(base) = last { base } else { 0 };
        // The three-byte prefix holds registers' high bits inverted, and asks for 256 bits of reals.
        let high = (!register & 8) << 4 | 0x40 | (!base & 8) << 2;
        self.bytes.extend([0xc4, high | map, (!first & 15) << 3 | 0b101, number]);
        let register = (register & 7) << 3;
        match last {
            Source::Register(_) => self.bytes.push(0xc0 | register | base & 7),
            Source::Cell(cell) => {
                self.bytes.push(0x87 | register);
                self.bytes.extend(displacement(cell * VECTOR_BYTES));
            }
            Source::Column(offset) => {
                self.bytes.extend([0x84 | register, 0x06]);
                self.bytes.extend(offset.to_le_bytes());
            }
            Source::Run(_) => self.bytes.extend([0x04 | register, 0x01]),
        }
        self.bytes.extend(immediate);
    }

    /// `leading` is all of the operands but the last.
    pub fn apply(&mut self, what: Instruction, to: Register, leading: &[Register], last: Source) {
        let opcode @ (name, _, _, immediate) = opcode(what);
        let mode = fmt::from_fn(|f| immediate.map_or(Ok(()), |mode| write!(f, ", {mode}")));
        self.encode(opcode, to, leading.last().copied().unwrap_or(0), last);
        match *leading {
            [] => self.note(format_args!("{name} ymm{to}, {last}{mode}")),
            [first] => self.note(format_args!("{name} ymm{to}, ymm{first}, {last}{mode}")),
            [mask, .., first] => {
                self.bytes.push(mask << 4);
                self.note(format_args!("{name} ymm{to}, ymm{first}, {last}, ymm{mask}"));
            }
        }
    }

    pub fn store(&mut self, to: Source, from: Register) {
        self.encode(("vmovupd", 1, 0x11, None), from, 0, to);
        self.note(format_args!("vmovupd {to}, ymm{from}"));
    }

    /// Asks for the words of a run that lie a tile further on.
    pub fn prefetch(&mut self, run: Source) {
        self.prepare(run);
        self.bytes.extend([0x0f, 0x18, 0x8c, 0x01]);
        self.bytes.extend(displacement(TILE_BYTES));
        self.note(format_args!("prefetcht0 [rcx + rax + {TILE_BYTES}]"));
    }

    /// Puts a cell's first word in every lane.
    pub fn broadcast(&mut self, to: Register, cell: usize) {
        self.encode(("vbroadcastsd", 2, 0x19, None), to, 0, Source::Cell(cell));
        self.note(format_args!("vbroadcastsd ymm{to}, {}", Source::Cell(cell)));
    }

    pub fn begin_loop(&mut self) {
        self.plain("xor eax, eax\ntop:", &[0x31, 0xc0]);
        self.top = self.bytes.len();
    }

    pub fn end_loop(&mut self) {
        self.plain("add rax, 32", &[0x48, 0x83, 0xc0, VECTOR_BYTES as u8]);
        self.plain("cmp rax, rdx", &[0x48, 0x39, 0xd0]);
        self.plain("jb top", &[0x0f, 0x82]);
        let length = i32::from_le_bytes(displacement(self.bytes.len() + 4 - self.top));
        self.bytes.extend((-length).to_le_bytes());
    }

    pub fn leave(&mut self) {
        self.plain("vzeroupper", &[0xc5, 0xf8, 0x77]);
        self.plain("ret", &[0xc3]);
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Source::Register(register) => write!(formatter, "ymm{register}"),
            Source::Cell(cell) => write!(formatter, "[rdi + {}]", cell * VECTOR_BYTES),
            Source::Column(offset) => write!(formatter, "[rsi + rax + {offset}]"),
            Source::Run(_) => formatter.write_str("[rcx + rax]"),
        }
    }
}
