//! What Parquet's stored values stand for.

use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use parquet::record::Field;
use parquet::schema::types::ColumnDescriptor;

use crate::data::dates;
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
    /// A time with no zone, in so many parts of a second, which is read as text too.
    Moment(i64),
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
            (_, Some(LogicalType::Timestamp(time)), _) if !time.is_adjusted_to_u_t_c => {
                Ok(Meaning::Moment(match time.unit {
                    TimeUnit::MILLIS => 1000,
                    TimeUnit::MICROS => 1_000_000,
                    TimeUnit::NANOS => 1_000_000_000,
                }))
            }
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

    /// `text` is room for a spelling.
    pub fn of_i32(self, stored: i32, text: &mut String) -> Result<Cell<'_>, CellFault> {
        match self {
            Meaning::Plain | Meaning::Moment(_) => Ok(Cell::Number(Number::Int(stored.into()))),
            Meaning::Unsigned => Ok(Cell::Number(Number::Int(stored.cast_unsigned().into()))),
            Meaning::Decimal(scale) => decimal(stored.into(), scale),
            Meaning::Date => {
                *text = Field::Date(stored).to_string();
                Ok(Cell::Text(text))
            }
        }
    }

    pub fn of_i64(self, stored: i64, text: &mut String) -> Result<Cell<'_>, CellFault> {
        match self {
            Meaning::Moment(per_second) => {
                *text = dates::moment(stored, per_second).ok_or(CellFault::TooLarge)?;
                Ok(Cell::Text(text))
            }
            Meaning::Unsigned => Ok(Cell::Number(stored.cast_unsigned().into())),
            Meaning::Decimal(scale) => decimal(stored.into(), scale),
            _ => Ok(Cell::Number(Number::Int(stored))),
        }
    }

    pub fn of_bytes(self, stored: &[u8]) -> Result<Cell<'_>, CellFault> {
        let Meaning::Decimal(scale) = self else {
            return str::from_utf8(stored).map(Cell::Text).map_err(|_| CellFault::NotText);
        };
        // Two's complement, with the highest byte first.
        let sign = -i128::from(stored.first().is_some_and(|&byte| byte >= 0x80));
        let append = |high: i128, &byte: &u8| high.checked_mul(256)?.checked_add(byte.into());
        decimal(stored.iter().try_fold(sign, append).ok_or(CellFault::TooLarge)?, scale)
    }
}

/// By way of its spelling, so that it rounds as the same number in a CSV file does.
fn decimal<'a>(digits: i128, scale: i32) -> Result<Cell<'a>, CellFault> {
    let spelling = if scale == 0 { digits.to_string() } else { format!("{digits}e-{scale}") };
    Number::parse(&spelling).map(Cell::Number)
}
