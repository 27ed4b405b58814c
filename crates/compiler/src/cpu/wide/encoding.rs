//! How x86 spells operands and opcodes, as bytes and as text.

use std::fmt;

/// A vector register, by its number.
pub type Register = u8;

/// A register for addresses and ints, by its number.
#[derive(Clone, Copy)]
pub struct General(pub u8);

#[derive(Clone, Copy)]
pub struct Address {
    pub base: General,
    /// With the bytes that one step of it takes.
    pub index: Option<(General, u8)>,
    pub offset: i32,
}

/// The one operand of an instruction that may be in memory.
#[derive(Clone, Copy)]
pub enum Target {
    Register(Register),
    Memory(Address),
}

/// An AVX instruction on reals.
#[derive(Clone, Copy)]
pub struct Opcode {
    name: &'static str,
    map: u8,
    number: u8,
    lanes: u8,
    immediate: Option<u8>,
}

impl General {
    pub fn load(self, bytes: &mut Vec<u8>, from: Address) {
        bytes.extend([0x48 | Target::Memory(from).high_bits(self.0), 0x8b]);
        from.encode(bytes, self.0);
    }

    pub fn push(self, bytes: &mut Vec<u8>) {
        bytes.extend([0x40 | self.0 >> 3, 0x50 | self.0 & 7]);
    }

    pub fn pop(self, bytes: &mut Vec<u8>) {
        bytes.extend([0x40 | self.0 >> 3, 0x58 | self.0 & 7]);
    }
}

impl Address {
    pub fn plus(self, bytes: i32) -> Address {
        Address { offset: self.offset + bytes, ..self }
    }

    pub fn prefetch(self, bytes: &mut Vec<u8>) {
        bytes.extend([0x40 | Target::Memory(self).high_bits(0), 0x0f, 0x18]);
        self.encode(bytes, 1);
    }

    /// It always takes the form with an index byte and an offset, in which no base is special.
    fn encode(self, bytes: &mut Vec<u8>, register: u8) {
        const NO_INDEX: General = General(4);
        let (index, scale) = self.index.unwrap_or((NO_INDEX, 1));
        let (mode, length) = if i8::try_from(self.offset).is_ok() { (1, 1) } else { (2, 4) };
        bytes.push(mode << 6 | (register & 7) << 3 | 4);
        bytes.push((scale.ilog2() as u8) << 6 | (index.0 & 7) << 3 | self.base.0 & 7);
        bytes.extend(&self.offset.to_le_bytes()[..length]);
    }
}

impl Target {
    /// The fourth bits of the other register, the index and the base, which go in a prefix.
    fn high_bits(self, register: u8) -> u8 {
        let (index, base) = match self {
            Target::Register(base) => (0, base),
            Target::Memory(at) => (at.index.map_or(0, |(index, _)| index.0), at.base.0),
        };
        register >> 3 << 2 | index >> 3 << 1 | base >> 3
    }
}

impl Opcode {
    pub const fn wide(name: &'static str, map: u8, number: u8) -> Opcode {
        Opcode { name, map, number, lanes: 4, immediate: None }
    }

    pub const fn pair(name: &'static str, number: u8) -> Opcode {
        Opcode { lanes: 2, ..Opcode::wide(name, 1, number) }
    }

    pub const fn scalar(name: &'static str, number: u8) -> Opcode {
        Opcode { lanes: 1, ..Opcode::wide(name, 1, number) }
    }

    /// With a byte that follows the operands.
    pub const fn with(self, immediate: u8) -> Opcode {
        Opcode { immediate: Some(immediate), ..self }
    }

    pub fn encode(self, bytes: &mut Vec<u8>, register: u8, first: Option<Register>, last: Target) {
        let width = match self.lanes {
            1 => 0b011,
            2 => 0b001,
            _ => 0b101,
        };
        // The three-byte prefix holds the registers' bits inverted.
        let (high, first) = (!last.high_bits(register) << 5, !first.unwrap_or(0) & 15);
        bytes.extend([0xc4, high | self.map, first << 3 | width, self.number]);
        match last {
            Target::Register(last) => bytes.push(0xc0 | (register & 7) << 3 | last & 7),
            Target::Memory(address) => address.encode(bytes, register),
        }
        bytes.extend(self.immediate);
    }

    pub fn with_operands(
        self,
        operands: impl IntoIterator<Item = Target> + Clone,
    ) -> impl fmt::Display {
        let kind = if self.lanes == 4 { "ymm" } else { "xmm" };
        fmt::from_fn(move |formatter| {
            let operands = operands.clone().into_iter().map(|operand| match operand {
                Target::Register(register) => format!("{kind}{register}"),
                Target::Memory(address) => address.to_string(),
            });
            let all: Vec<_> = operands.chain(self.immediate.map(|byte| byte.to_string())).collect();
            write!(formatter, "{} {}", self.name, all.join(", "))
        })
    }
}

impl fmt::Display for General {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"].get(usize::from(self.0)) {
            Some(name) => write!(formatter, "r{name}"),
            None => write!(formatter, "r{}", self.0),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "[{}", self.base)?;
        match self.index {
            Some((index, 1)) => write!(formatter, " + {index}")?,
            Some((index, scale)) => write!(formatter, " + {index} * {scale}")?,
            None => {}
        }
        if self.offset != 0 {
            write!(formatter, " + {}", self.offset)?;
        }
        formatter.write_str("]")
    }
}
