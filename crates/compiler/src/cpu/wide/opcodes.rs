//! The x86 opcode for each operation, in each encoding.

use iced_x86::Code::{self, *};

use super::Instruction;

/// How vector instructions are written, and how many rows each takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    /// AVX2, with four rows.
    Vex,
    /// AVX-512 with four rows, for totals and for the rows that are left over.
    Evex256,
    Evex512,
}

impl Encoding {
    pub fn rows(self) -> usize {
        if self == Encoding::Evex512 { 8 } else { 4 }
    }

    pub fn registers(self) -> usize {
        if self == Encoding::Vex { 16 } else { 32 }
    }

    /// The same instruction set, with four rows.
    pub fn narrowed(self) -> Self {
        if self == Encoding::Evex512 { Encoding::Evex256 } else { self }
    }

    /// Of three opcodes in the order of the variants.
    pub fn pick(self, codes: [Code; 3]) -> Code {
        codes[self as usize]
    }

    /// Of the VEX and EVEX opcodes of an instruction on one or two lanes.
    pub fn pick_short(self, codes: [Code; 2]) -> Code {
        codes[usize::from(self != Encoding::Vex)]
    }
}

pub const STORE: [Code; 3] =
    [VEX_Vmovupd_ymmm256_ymm, EVEX_Vmovupd_ymmm256_k1z_ymm, EVEX_Vmovupd_zmmm512_k1z_zmm];
pub const BROADCAST: [Code; 3] =
    [VEX_Vbroadcastsd_ymm_m64, EVEX_Vbroadcastsd_ymm_k1z_xmmm64, EVEX_Vbroadcastsd_zmm_k1z_xmmm64];
pub const INSERT_PAIR: [Code; 3] = [
    VEX_Vinsertf128_ymm_ymm_xmmm128_imm8,
    EVEX_Vinsertf64x2_ymm_k1z_ymm_xmmm128_imm8,
    EVEX_Vinsertf64x2_zmm_k1z_zmm_xmmm128_imm8,
];
pub const EXTRACT_PAIR: [Code; 3] = [
    VEX_Vextractf128_xmmm128_ymm_imm8,
    EVEX_Vextractf64x2_xmmm128_k1z_ymm_imm8,
    EVEX_Vextractf64x2_xmmm128_k1z_zmm_imm8,
];
/// AVX2 has no mask registers.
pub const MASK_TO_VECTOR: [Code; 3] = [INVALID, EVEX_Vpmovm2q_ymm_kr, EVEX_Vpmovm2q_zmm_kr];

pub const LOAD_LOW: [Code; 2] = [VEX_Vmovsd_xmm_m64, EVEX_Vmovsd_xmm_k1z_m64];
pub const LOAD_HIGH: [Code; 2] = [VEX_Vmovhpd_xmm_xmm_m64, EVEX_Vmovhpd_xmm_xmm_m64];
pub const STORE_LOW: [Code; 2] = [VEX_Vmovsd_m64_xmm, EVEX_Vmovsd_m64_k1_xmm];
pub const ADD_LOW: [Code; 2] = [VEX_Vaddsd_xmm_xmm_xmmm64, EVEX_Vaddsd_xmm_k1z_xmm_xmmm64_er];
pub const HIGH_LANES: [Code; 2] =
    [VEX_Vunpckhpd_xmm_xmm_xmmm128, EVEX_Vunpckhpd_xmm_k1z_xmm_xmmm128b64];

/// The immediate that selects a rounding or a comparison.
pub fn immediate(instruction: Instruction) -> Option<usize> {
    use Instruction::*;
    match instruction {
        Equal => Some(0),
        Floor | Less => Some(1),
        Ceil | LessEqual => Some(2),
        NotEqual => Some(4),
        _ => None,
    }
}

pub fn of(instruction: Instruction) -> [Code; 3] {
    use Instruction::*;
    match instruction {
        Copy => {
            [VEX_Vmovupd_ymm_ymmm256, EVEX_Vmovupd_ymm_k1z_ymmm256, EVEX_Vmovupd_zmm_k1z_zmmm512]
        }
        Sqrt => [
            VEX_Vsqrtpd_ymm_ymmm256,
            EVEX_Vsqrtpd_ymm_k1z_ymmm256b64,
            EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er,
        ],
        Floor | Ceil => [
            VEX_Vroundpd_ymm_ymmm256_imm8,
            EVEX_Vrndscalepd_ymm_k1z_ymmm256b64_imm8,
            EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae,
        ],
        Add => [
            VEX_Vaddpd_ymm_ymm_ymmm256,
            EVEX_Vaddpd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er,
        ],
        Subtract => [
            VEX_Vsubpd_ymm_ymm_ymmm256,
            EVEX_Vsubpd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er,
        ],
        Multiply => [
            VEX_Vmulpd_ymm_ymm_ymmm256,
            EVEX_Vmulpd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er,
        ],
        Divide => [
            VEX_Vdivpd_ymm_ymm_ymmm256,
            EVEX_Vdivpd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er,
        ],
        Max => [
            VEX_Vmaxpd_ymm_ymm_ymmm256,
            EVEX_Vmaxpd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae,
        ],
        Min => [
            VEX_Vminpd_ymm_ymm_ymmm256,
            EVEX_Vminpd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae,
        ],
        And => [
            VEX_Vandpd_ymm_ymm_ymmm256,
            EVEX_Vandpd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vandpd_zmm_k1z_zmm_zmmm512b64,
        ],
        AndNot => [
            VEX_Vandnpd_ymm_ymm_ymmm256,
            EVEX_Vandnpd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vandnpd_zmm_k1z_zmm_zmmm512b64,
        ],
        Or => [
            VEX_Vorpd_ymm_ymm_ymmm256,
            EVEX_Vorpd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vorpd_zmm_k1z_zmm_zmmm512b64,
        ],
        Xor => [
            VEX_Vxorpd_ymm_ymm_ymmm256,
            EVEX_Vxorpd_ymm_k1z_ymm_ymmm256b64,
            EVEX_Vxorpd_zmm_k1z_zmm_zmmm512b64,
        ],
        Equal | NotEqual | Less | LessEqual => [
            VEX_Vcmppd_ymm_ymm_ymmm256_imm8,
            EVEX_Vcmppd_kr_k1_ymm_ymmm256b64_imm8,
            EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae,
        ],
        Blend => [
            VEX_Vblendvpd_ymm_ymm_ymmm256_ymm,
            EVEX_Vpternlogq_ymm_k1z_ymm_ymmm256b64_imm8,
            EVEX_Vpternlogq_zmm_k1z_zmm_zmmm512b64_imm8,
        ],
    }
}
