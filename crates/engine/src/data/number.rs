//! Numbers as files spell them.

use std::fmt;

use super::values::CellFault;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i64),
    Real(f64),
}

impl Number {
    /// An int, a real, or any spelling of infinity or NaN.
    #[inline]
    pub fn parse(text: &str) -> Result<Number, CellFault> {
        match text.parse() {
            Ok(0) if text.starts_with('-') => Ok(Number::Real(-0.0)),
            Ok(int) => Ok(Number::Int(int)),
            Err(_) => match text.parse::<f64>() {
                Ok(real) if real.is_finite() => Ok(Number::Real(real)),
                Ok(_) if text.bytes().any(|byte| byte.is_ascii_digit()) => Err(CellFault::TooLarge),
                Ok(real) => Ok(Number::Real(if real.is_nan() { f64::NAN } else { real })),
                Err(_) if is_missing(text) => Err(CellFault::Missing),
                Err(_) => Err(CellFault::NotNumber),
            },
        }
    }

    pub fn real(self) -> f64 {
        match self {
            Number::Int(int) => int as f64,
            Number::Real(real) => real,
        }
    }

    pub fn int(self) -> Result<i64, CellFault> {
        match self {
            Number::Int(int) => Ok(int),
            Number::Real(real) if real.fract() != 0.0 => Err(CellFault::NotWhole),
            // From here on, a real may be the rounding of another whole number.
            Number::Real(real) if real.abs() >= (1_u64 << 53) as f64 => Err(CellFault::TooLarge),
            Number::Real(real) => Ok(real as i64),
        }
    }
}

impl From<u64> for Number {
    fn from(int: u64) -> Number {
        i64::try_from(int).map_or(Number::Real(int as f64), Number::Int)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.int() {
            Ok(int) => write!(f, "{int}"),
            Err(_) => write!(f, "{:?}", self.real()),
        }
    }
}

fn is_missing(text: &str) -> bool {
    ["", "NA", "N/A", "#N/A", "null", "None"].iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// A table's cell, with a lone point or comma as its decimal mark. NaN is a missing value.
#[inline]
pub fn read_loosely(text: &str) -> Result<Number, CellFault> {
    match Number::parse(text) {
        Ok(Number::Real(real)) if real.is_nan() => Err(CellFault::Missing),
        Err(CellFault::NotNumber) => read_unusual(text),
        other => other,
    }
}

/// 0 for `false` and 1 for `true`, in any case.
pub fn truth(text: &str) -> Option<Number> {
    let position = ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(text))?;
    Some(Number::Int(position as i64))
}

fn read_unusual(text: &str) -> Result<Number, CellFault> {
    if let Some(number) = truth(text) {
        return Ok(number);
    }
    let usual = |c| match c {
        ',' => '.',
        '−' => '-',
        c => c,
    };
    let plain: String = text.chars().map(usual).collect();
    match Number::parse(&plain) {
        Ok(Number::Real(real)) if real.is_nan() => Err(CellFault::Missing),
        Ok(number) => Ok(number),
        Err(flaw) => {
            let bare = plain.replace(|c: char| c.is_whitespace() || ".'’".contains(c), "");
            Err(if bare.parse::<i64>().is_ok() { CellFault::Grouped } else { flaw })
        }
    }
}
