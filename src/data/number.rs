//! Numbers as files spell them.

use std::fmt;

use super::values::{Flaw, quote};
use crate::diagnostic::Diagnostic;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i64),
    Real(f64),
}

impl Number {
    /// An int, a real, or any spelling of infinity or NaN.
    #[inline]
    pub fn parse(text: &str) -> Result<Number, Flaw> {
        match text.parse() {
            Ok(0) if text.starts_with('-') => Ok(Number::Real(-0.0)),
            Ok(int) => Ok(Number::Int(int)),
            Err(_) => match text.parse::<f64>() {
                Ok(real) if real.is_finite() => Ok(Number::Real(real)),
                Ok(_) if text.bytes().any(|byte| byte.is_ascii_digit()) => Err(Flaw::TooLarge),
                Ok(real) => Ok(Number::Real(if real.is_nan() { f64::NAN } else { real })),
                Err(_) if is_missing(text) => Err(Flaw::Missing),
                Err(_) => Err(Flaw::NotNumber),
            },
        }
    }

    pub fn real(self) -> f64 {
        match self {
            Number::Int(int) => int as f64,
            Number::Real(real) => real,
        }
    }

    pub fn int(self) -> Result<i64, Flaw> {
        match self {
            Number::Int(int) => Ok(int),
            Number::Real(real) if real.fract() != 0.0 => Err(Flaw::NotWhole),
            // From here on, a real may be the rounding of another whole number.
            Number::Real(real) if real.abs() >= (1_u64 << 53) as f64 => Err(Flaw::TooLarge),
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

/// A cell that shows how a table writes its numbers.
#[derive(Debug)]
struct Example {
    line: u64,
    column: String,
    text: String,
}

/// The first cell in which a mark can only be the decimal one, and the first in which it could
/// also stand between thousands.
#[derive(Debug, Default)]
struct Evidence {
    sure: Option<Example>,
    doubtful: Option<Example>,
}

impl Evidence {
    #[inline]
    fn note(&mut self, mark: u8, text: &str, line: u64, column: &str) {
        let digits = text.strip_prefix(['-', '+', '−']).unwrap_or(text).as_bytes();
        let doubtful = (5..=7).contains(&digits.len())
            && digits[digits.len() - 4] == mark
            && digits[0] != b'0'
            && digits.iter().all(|&byte| byte.is_ascii_digit() || byte == mark);
        let slot = if doubtful { &mut self.doubtful } else { &mut self.sure };
        if slot.is_none() && digits.contains(&mark) {
            *slot = Some(Example { line, column: column.to_owned(), text: text.to_owned() });
        }
    }
}

/// Reads a table's numbers, taking a lone point or comma as the decimal mark, and says afterwards
/// whether the table as a whole bears that out.
#[derive(Debug, Default)]
pub struct Notation {
    point: Evidence,
    comma: Evidence,
}

impl Notation {
    #[inline]
    pub fn read(&mut self, text: &str, line: u64, column: &str) -> Result<Number, Flaw> {
        match Number::parse(text) {
            Ok(Number::Real(real)) => {
                self.point.note(b'.', text, line, column);
                Ok(Number::Real(real))
            }
            Err(Flaw::NotNumber) => self.read_unusual(text, line, column),
            other => other,
        }
    }

    fn read_unusual(&mut self, text: &str, line: u64, column: &str) -> Result<Number, Flaw> {
        if let Some(truth) = ["false", "true"].iter().position(|t| t.eq_ignore_ascii_case(text)) {
            return Ok(Number::Int(truth as i64));
        }
        let plain: String = text
            .chars()
            .map(|c| match c {
                ',' => '.',
                '−' => '-',
                c => c,
            })
            .collect();
        let number = Number::parse(&plain).map_err(|flaw| {
            let bare = plain.replace(|c: char| c.is_whitespace() || ".'’".contains(c), "");
            if bare.parse::<i64>().is_ok() { Flaw::Grouped } else { flaw }
        })?;
        self.comma.note(b',', text, line, column);
        self.point.note(b'.', text, line, column);
        Ok(number)
    }

    /// An error where a number can be read two ways, or a warning where only the semicolons
    /// between the cells suggest so.
    pub fn doubt(&self, file: &str, delimiter: u8) -> Option<Diagnostic> {
        let (point, comma) = (&self.point, &self.comma);
        let message = |example: &Example, mark: char| {
            let Example { line, column, text } = example;
            let (small, large) = (text.replace(mark, "."), text.replace(mark, ""));
            let text = quote(text);
            format!(
                "{file}, line {line}, column {column}: {text} is ambiguous: it may mean {small} or {large}"
            )
        };
        let help = "save the file with no thousands separators, and with `.` as the decimal mark";
        let doubt = match (&comma.doubtful, &point.doubtful) {
            (Some(example), _) if comma.sure.is_none() || point.sure.is_some() => {
                Diagnostic::error("data::ambiguous", message(example, ','))
            }
            (_, Some(example)) if comma.sure.is_some() => {
                Diagnostic::error("data::ambiguous", message(example, '.'))
            }
            (_, Some(example)) if delimiter == b';' && point.sure.is_none() => {
                let message = message(example, '.') + ", and is read as the first";
                let help = "if the points stand between thousands, save the file without them";
                return Some(Diagnostic::warning("data::ambiguous", message).help(help));
            }
            _ => return None,
        };
        Some(doubt.help(help))
    }
}
