//! Arrow's own files, which are also called Feather. The wanted columns become a table in memory.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Date32Type;
use arrow_array::{Array, Int64Array, RecordBatch, downcast_integer_array};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{ArrowError, DataType, Field, SchemaRef, TimeUnit};
use forge_front::diagnostic::Diagnostic;
use rustc_hash::FxHashMap;

use super::columns::Selection;
use super::file::{FileContents, Wanted, unreadable};
use super::parquet::without_panics;
use super::{Cells, Order, Supplied, SuppliedArray, Value, dates};

pub fn read(
    file: &str,
    path: &Path,
    is_stream: bool,
    wanted: &[Wanted],
) -> Result<FileContents, Diagnostic> {
    let opened = without_panics(|| batches(File::open(path)?, is_stream));
    let (schema, batches) = (opened.ok_or_else(|| unreadable(file, "it is damaged")))?
        .map_err(|cause| unreadable(file, cause))?;
    let names = Vec::from_iter(schema.fields().iter().map(|field| field.name().clone()));
    let mut columns = Vec::from_iter(names.iter().map(|name| (name.clone(), None)));
    for (at, ..) in Selection::new(file, &names, wanted).columns() {
        let parts = batches.iter().map(|batch| batch.column(at).as_ref());
        let array = column(schema.field(at), parts).map_err(|what| {
            let message =
                format!("{file}, column {} holds {what}, which forge does not read", names[at]);
            Diagnostic::error("data::value", message)
                .help("a column holds numbers, booleans, text or dates; store times as numbers")
        })?;
        columns[at].1 = Some(array);
    }
    Supplied::table(file, columns).read(wanted)
}

fn batches(file: File, is_stream: bool) -> Result<(SchemaRef, Vec<RecordBatch>), ArrowError> {
    if is_stream {
        let reader = StreamReader::try_new_buffered(file, None)?;
        return Ok((reader.schema(), reader.collect::<Result<_, _>>()?));
    }
    let reader = FileReader::try_new_buffered(file, None)?;
    Ok((reader.schema(), reader.collect::<Result<_, _>>()?))
}

/// The error says what the column holds.
fn column<'a>(
    field: &Field,
    parts: impl Iterator<Item = &'a dyn Array>,
) -> Result<SuppliedArray, String> {
    let (mut words, mut gaps, mut values) = (Vec::new(), Vec::new(), Vec::new());
    let mut codes = FxHashMap::default();
    let mut code = |value: Value| {
        *codes.entry(format!("{value:?}")).or_insert_with(|| {
            values.push(value);
            values.len() as u64 - 1
        })
    };
    let (is_real, is_int) =
        (field.data_type().is_floating(), field.data_type().is_signed_integer());
    for part in parts {
        let dictionary = part.as_any_dictionary_opt();
        let own = cells(dictionary.map_or(part, |dictionary| dictionary.values()))?;
        let own = Vec::from_iter(own.into_iter().map(|cell| match cell? {
            Value::Real(real) if real.is_nan() => None,
            Value::Real(real) if is_real => Some(real.to_bits()),
            Value::Int(int) if is_int => Some(int.cast_unsigned()),
            value => Some(code(value)),
        }));
        let keys = dictionary.filter(|_| !own.is_empty()).map(|all| all.normalized_keys());
        for row in 0..part.len() {
            let at = keys.as_ref().map_or(row, |keys| keys[row]);
            let word = own.get(at).copied().flatten().filter(|_| part.is_valid(row));
            gaps.extend(word.is_none().then_some(words.len()));
            words.push(word.unwrap_or(0));
        }
    }
    // A polars `Categorical` has its labels in the order in which they were met.
    let is_arbitrary = field.metadata().keys().any(|key| key.starts_with("_PL_CATEGORICAL"));
    let order = match field.dict_is_ordered().filter(|_| !is_arbitrary) {
        None => Order::Arbitrary,
        Some(false) => Order::Listed,
        Some(true) => Order::Ordered,
    };
    let (shape, words) = (vec![words.len()], Arc::new(words));
    let cells = match (is_real, is_int) {
        (true, _) => Cells::Reals(words),
        (_, true) => Cells::Ints(words),
        _ => Cells::Coded { codes: words, values, order },
    };
    Ok(SuppliedArray { shape, cells, gaps })
}

fn cells(array: &dyn Array) -> Result<Vec<Option<Value>>, String> {
    fn each<T>(
        cells: impl Iterator<Item = Option<T>>,
        value: impl Fn(T) -> Value,
    ) -> Vec<Option<Value>> {
        cells.map(|cell| cell.map(&value)).collect()
    }
    let text = |text: &str| Value::Text(text.into());
    let int = |int: i128| i64::try_from(int).map_or(Value::Real(int as f64), Value::Int);
    Ok(downcast_integer_array!(
        array => each(array.iter(), |cell| int(cell.into())),
        DataType::Float64 => each(array.as_primitive::<arrow_array::types::Float64Type>().iter(), Value::Real),
        DataType::Float32 => each(array.as_primitive::<arrow_array::types::Float32Type>().iter(), |x| Value::Real(x.into())),
        DataType::Boolean => each(array.as_boolean().iter(), Value::Truth),
        DataType::Utf8 => each(array.as_string::<i32>().iter(), text),
        DataType::LargeUtf8 => each(array.as_string::<i64>().iter(), text),
        DataType::Utf8View => each(array.as_string_view().iter(), text),
        DataType::Date32 => each(array.as_primitive::<Date32Type>().iter(), |days| {
            Value::Text(dates::spelling(days.into()).unwrap_or_default())
        }),
        DataType::Date64 | DataType::Timestamp(_, None) => {
            let per_second = match array.data_type() {
                DataType::Timestamp(TimeUnit::Second, _) => 1,
                DataType::Timestamp(TimeUnit::Microsecond, _) => 1_000_000,
                DataType::Timestamp(TimeUnit::Nanosecond, _) => 1_000_000_000,
                _ => 1000,
            };
            let ticks = array.to_data().into_builder().data_type(DataType::Int64).build();
            let ticks = Int64Array::from(ticks.map_err(|error| error.to_string())?);
            each(ticks.iter(), |ticks| Value::Text(dates::moment(ticks, per_second).unwrap_or_default()))
        }
        other => return Err(format!("values of the type {other}")),
    ))
}
