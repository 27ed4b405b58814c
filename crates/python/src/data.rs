//! NumPy's arrays as the engine's. This is the one copy that is made of each.

use std::path::PathBuf;
use std::sync::Arc;

use forge_engine::Error;
use forge_engine::data::{
    self, CellType, Cells, DataFile, DataSource, Missing, Order, Supplied, SuppliedArray, Value,
};
use forge_front::model::Model;
use numpy::{Element, PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArray};
use numpy::{PyUntypedArrayMethods, ndarray::ArrayViewD};
use pyo3::prelude::*;
use pyo3::types::PyBool;

use crate::call::exception;

/// For each name: `None` if the model does not read it, and else whether it reads it as reals alone.
pub fn wanted(model: &Model, names: &[String], is_table: bool) -> Vec<Option<bool>> {
    let are_reals = |types: Vec<_>| {
        Some(types.iter().max_by_key(|&&one| one != CellType::Real)? == &CellType::Real)
    };
    data::wanted(model, names, is_table).into_iter().map(are_reals).collect()
}

#[pyclass(frozen, module = "forge._forge")]
pub struct Array(SuppliedArray);

#[derive(FromPyObject)]
enum Label<'py> {
    Truth(Bound<'py, PyBool>),
    Int(i64),
    Real(f64),
    Text(String),
}

#[pymethods]
impl Array {
    /// A NaN is missing, and so is whatever `missing` marks.
    #[staticmethod]
    fn numbers(
        values: &Bound<PyUntypedArray>,
        missing: Option<PyReadonlyArrayDyn<bool>>,
        as_reals: bool,
    ) -> PyResult<Array> {
        let int = |int: i64| if as_reals { (int as f64).to_bits() } else { int.cast_unsigned() };
        let reals =
            words(values, f64::to_bits).or_else(|| words(values, |x: f32| f64::from(x).to_bits()));
        let is_real = as_reals || reals.is_some();
        let words = (reals.or_else(|| words(values, int)))
            .or_else(|| words(values, |x: i32| int(x.into())))
            .or_else(|| words(values, |x: u32| int(x.into())))
            .or_else(|| words(values, |x: i16| int(x.into())))
            .or_else(|| words(values, |x: u16| int(x.into())))
            .or_else(|| words(values, |x: i8| int(x.into())))
            .or_else(|| words(values, |x: u8| int(x.into())))
            .ok_or_else(|| exception(Error::usage("the array has an unknown type")))?;
        let mut gaps = missing.map_or_else(Vec::new, |marks| offsets(marks.as_array(), |&is| is));
        if is_real {
            gaps.extend((0..words.len()).filter(|&at| f64::from_bits(words[at]).is_nan()));
            gaps.sort_unstable();
            gaps.dedup();
        }
        let cells = if is_real { Cells::Reals(words.into()) } else { Cells::Ints(words.into()) };
        Array::checked(SuppliedArray { shape: values.shape().into(), cells, gaps })
    }

    /// A negative code is missing. `is_ordered` is `None` unless the labels are categories.
    #[staticmethod]
    fn coded(
        codes: PyReadonlyArrayDyn<i64>,
        labels: Vec<Label>,
        is_ordered: Option<bool>,
    ) -> PyResult<Array> {
        let values = labels.into_iter().map(|label| match label {
            Label::Truth(truth) => Value::Truth(truth.is_true()),
            Label::Int(int) => Value::Int(int),
            Label::Real(real) => Value::Real(real),
            Label::Text(text) => Value::Text(text),
        });
        let order = match is_ordered {
            None => Order::Arbitrary,
            Some(false) => Order::Listed,
            Some(true) => Order::Ordered,
        };
        let (shape, codes) = (codes.shape().into(), codes.as_array());
        let gaps = offsets(codes.view(), |&code| code < 0);
        let codes = Arc::new(codes.iter().map(|&code| code.max(0) as u64).collect());
        let cells = Cells::Coded { codes, values: values.collect(), order };
        Array::checked(SuppliedArray { shape, cells, gaps })
    }
}

impl Array {
    fn checked(array: SuppliedArray) -> PyResult<Array> {
        match array.is_sound() {
            true => Ok(Array(array)),
            false => Err(exception(Error::usage("the parts of an array do not agree"))),
        }
    }
}

/// In row-major order, whatever the strides. `None` if the array is of another type.
fn words<T: Element + Copy>(
    array: &Bound<PyUntypedArray>,
    word: impl Fn(T) -> u64,
) -> Option<Vec<u64>> {
    let array = array.cast::<PyArrayDyn<T>>().ok()?.try_readonly().ok()?;
    let mut words = Vec::with_capacity(array.len());
    array.as_array().iter().for_each(|&value| words.push(word(value)));
    Some(words)
}

fn offsets<T>(array: ArrayViewD<T>, is_wanted: impl Fn(&T) -> bool) -> Vec<usize> {
    array.iter().enumerate().filter(|(_, value)| is_wanted(value)).map(|(at, _)| at).collect()
}

type Named<'py> = Vec<(String, Option<PyRef<'py, Array>>)>;

#[pyclass(module = "forge._forge")]
pub struct Data(pub DataSource);

#[pymethods]
impl Data {
    #[new]
    fn new(drop_missing: bool) -> Data {
        Data(DataSource::files(&[], Missing::dropped_if(drop_missing)))
    }

    /// `name` is what a model calls the table.
    fn add_file(&mut self, path: PathBuf, name: Option<String>) {
        self.0.files.push(DataFile { path, name });
    }

    fn add_table(&mut self, origin: &str, columns: Named, name: Option<String>) {
        let columns = columns.into_iter().map(|(name, one)| (name, one.map(|one| one.0.clone())));
        self.0.supplied.push_mut(Supplied::table(origin, columns.collect())).name = name;
    }

    fn add_arrays(&mut self, origin: &str, arrays: Named) {
        let supplied = self.0.supplied.push_mut(Supplied::new(origin));
        arrays
            .iter()
            .for_each(|(name, one)| supplied.insert(name, one.as_ref().map(|one| one.0.clone())));
    }
}
