//! What Parquet's stored values stand for.

use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::data_type::{ByteArray, FixedLenByteArray};
use parquet::record::Field;
use parquet::schema::types::ColumnDescriptor;

use crate::data::number::Number;
use crate::data::values::{Cell, CellFault};

#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Plain,
    Unsigned,
    /// An int, with this many of its digits after the point.
    Decimal(i32),
    /// Days from 1970, which are read as text such as `2024-02-29`.
    Date,
}

impl Meaning {
    /// The error says what the column holds that cannot be data.
    pub fn of(column: &ColumnDescriptor) -> Result<Meaning, &'static str> {
        use ConvertedType as C;
        match (column.converted_type(), column.logical_type_ref(), column.physical_type()) {
            _ if column.max_rep_level() > 1 => Err("lists of lists"),
            (C::DECIMAL, ..) => Ok(Meaning::Decimal(column.type_scale())),
            (C::DATE, ..) => Ok(Meaning::Date),
            (C::UINT_32 | C::UINT_64, ..) => Ok(Meaning::Unsigned),
            (C::TIME_MILLIS | C::TIME_MICROS | C::TIMESTAMP_MILLIS | C::TIMESTAMP_MICROS, ..)
            | (_, Some(LogicalType::Time(_) | LogicalType::Timestamp(_)), _)
            | (.., Type::INT96) => Err("times"),
            (C::INTERVAL, ..) => Err("durations"),
            (_, Some(LogicalType::_Unknown { .. }), _) => Err("values of an unknown type"),
            (_, Some(LogicalType::Float16), _) => Err("16-bit reals"),
            (.., Type::FIXED_LEN_BYTE_ARRAY) => Err("raw bytes"),
            _ => Ok(Meaning::Plain),
        }
    }
}

pub trait Stored {
    /// `text` is room for a spelling.
    fn cell<'a>(&'a self, meaning: Meaning, text: &'a mut String) -> Result<Cell<'a>, CellFault>;
}

impl Stored for bool {
    fn cell<'a>(&'a self, _: Meaning, _: &mut String) -> Result<Cell<'a>, CellFault> {
        Ok(Cell::Truth(*self))
    }
}

impl Stored for f32 {
    fn cell<'a>(&'a self, _: Meaning, _: &mut String) -> Result<Cell<'a>, CellFault> {
        Ok(Cell::Number(Number::Real((*self).into())))
    }
}

impl Stored for f64 {
    fn cell<'a>(&'a self, _: Meaning, _: &mut String) -> Result<Cell<'a>, CellFault> {
        Ok(Cell::Number(Number::Real(*self)))
    }
}

impl Stored for i32 {
    fn cell<'a>(&'a self, meaning: Meaning, text: &'a mut String) -> Result<Cell<'a>, CellFault> {
        match meaning {
            Meaning::Plain => Ok(Cell::Number(Number::Int((*self).into()))),
            Meaning::Unsigned => Ok(Cell::Number(Number::Int(self.cast_unsigned().into()))),
            Meaning::Decimal(scale) => decimal((*self).into(), scale),
            Meaning::Date => {
                *text = Field::Date(*self).to_string();
                Ok(Cell::Text(text))
            }
        }
    }
}

impl Stored for i64 {
    fn cell<'a>(&'a self, meaning: Meaning, _: &mut String) -> Result<Cell<'a>, CellFault> {
        match meaning {
            Meaning::Unsigned => Ok(Cell::Number(self.cast_unsigned().into())),
            Meaning::Decimal(scale) => decimal((*self).into(), scale),
            _ => Ok(Cell::Number(Number::Int(*self))),
        }
    }
}

impl Stored for ByteArray {
    fn cell<'a>(&'a self, meaning: Meaning, _: &mut String) -> Result<Cell<'a>, CellFault> {
        let Meaning::Decimal(scale) = meaning else {
            return str::from_utf8(self.data()).map(Cell::Text).map_err(|_| CellFault::NotText);
        };
        // Two's complement, with the highest byte first.
        let sign = -i128::from(self.data().first().is_some_and(|&byte| byte >= 0x80));
        let digits = (self.data().iter())
            .try_fold(sign, |high, &byte| high.checked_mul(256)?.checked_add(byte.into()));
        decimal(digits.ok_or(CellFault::TooLarge)?, scale)
    }
}

impl Stored for FixedLenByteArray {
    fn cell<'a>(&'a self, meaning: Meaning, text: &'a mut String) -> Result<Cell<'a>, CellFault> {
        ByteArray::cell(self, meaning, text)
    }
}

/// By way of its spelling, so that it rounds as the same number in a CSV file does.
fn decimal<'a>(digits: i128, scale: i32) -> Result<Cell<'a>, CellFault> {
    let spelling = if scale == 0 { digits.to_string() } else { format!("{digits}e-{scale}") };
    Number::parse(&spelling).map(Cell::Number)
}
