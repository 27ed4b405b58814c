//! What the cheap scalar operations mean, on words. Constant folding and the interpreter share it.

use forge_runtime::random::mix;

use super::{Binary, Kind, Unary};

pub fn truth(holds: bool) -> u64 {
    if holds { u64::MAX } else { 0 }
}

/// `None` for an operation that needs a kernel.
pub fn unary(op: Unary, kind: Kind, word: u64) -> Option<u64> {
    let (x, n) = (f64::from_bits(word), word as i64);
    Some(match (op, kind) {
        (Unary::Negate, Kind::Int) => n.wrapping_neg() as u64,
        (Unary::Abs, Kind::Int) => n.wrapping_abs() as u64,
        (Unary::Negate, _) => (-x).to_bits(),
        (Unary::Abs, _) => x.abs().to_bits(),
        (Unary::Not, _) => !word,
        (Unary::Rarely, _) => word,
        (Unary::ToReal, _) => (n as f64).to_bits(),
        (Unary::ToInt, _) => x as i64 as u64,
        (Unary::Sqrt, _) => x.sqrt().to_bits(),
        (Unary::Floor, _) => x.floor().to_bits(),
        (Unary::Ceil, _) => x.ceil().to_bits(),
        (Unary::Function(_), _) => return None,
    })
}

/// `None` for an operation that needs a kernel.
pub fn binary(op: Binary, kind: Kind, a: u64, b: u64) -> Option<u64> {
    match kind {
        Kind::Real => on_reals(op, f64::from_bits(a), f64::from_bits(b)),
        Kind::Int | Kind::Bool => on_ints(op, a as i64, b as i64),
    }
}

fn on_reals(op: Binary, a: f64, b: f64) -> Option<u64> {
    let value = match op {
        Binary::Add => a + b,
        Binary::Subtract => a - b,
        Binary::Scale if a == 0.0 => 0.0,
        Binary::Multiply | Binary::Scale => a * b,
        Binary::Divide | Binary::Ratio => a / b,
        Binary::Max if a < b => b,
        Binary::Min if b < a => b,
        Binary::Max | Binary::Min => a,
        Binary::Equal => return Some(truth(a == b)),
        Binary::Less => return Some(truth(a < b)),
        Binary::LessEqual => return Some(truth(a <= b)),
        _ => return None,
    };
    Some(value.to_bits())
}

fn on_ints(op: Binary, a: i64, b: i64) -> Option<u64> {
    let value = match op {
        Binary::Add => a.wrapping_add(b),
        Binary::Subtract => a.wrapping_sub(b),
        Binary::Multiply => a.wrapping_mul(b),
        Binary::FloorDivide if b == 0 => 0,
        Binary::FloorDivide => {
            let remainder = a.wrapping_rem(b);
            a.wrapping_div(b) - i64::from(remainder != 0 && (remainder < 0) != (b < 0))
        }
        Binary::Max => a.max(b),
        Binary::Min => a.min(b),
        Binary::Mix => return Some(mix(a as u64, b as u64)),
        Binary::Equal => return Some(truth(a == b)),
        Binary::Less => return Some(truth(a < b)),
        Binary::LessEqual => return Some(truth(a <= b)),
        Binary::And => a & b,
        Binary::Or => a | b,
        _ => return None,
    };
    Some(value as u64)
}
