//! The engine's groups of arrays, as plain values from which Python makes xarray's.

use forge_engine::Error;
use forge_engine::store::arviz::{Coordinates, Group, GroupArray, Kind};
use numpy::PyArray1;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

pub struct Collected {
    name: &'static str,
    samples: Option<[usize; 2]>,
    arrays: Vec<(GroupArray, Vec<f64>)>,
}

impl Collected {
    pub fn of(group: &Group) -> Result<Collected, Error> {
        let arrays = group.arrays.iter().cloned().zip(group.collect()?).collect();
        Ok(Collected { name: group.name, samples: group.samples, arrays })
    }

    pub fn all(groups: &[Group]) -> Result<Vec<Collected>, Error> {
        groups.iter().map(Collected::of).collect()
    }

    /// Arrays that are not over chains and draws.
    pub fn plain(name: &'static str, arrays: Vec<(GroupArray, Vec<f64>)>) -> Collected {
        Collected { name, samples: None, arrays }
    }
}

/// The `Group` of `_forge.pyi`. NumPy takes the values over, without a copy.
impl<'py> IntoPyObject<'py> for Collected {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let arrays = self.arrays.into_iter().map(|(array, values)| {
            let dimensions = array.dimensions().map(|(name, axis)| {
                let labels = match Coordinates::of(axis) {
                    Coordinates::Ints(ints) => PyArray1::from_vec(py, ints).into_any(),
                    Coordinates::Texts(texts) => texts.into_bound_py_any(py)?,
                };
                Ok((name, labels))
            });
            let dimensions = dimensions.collect::<PyResult<Vec<_>>>()?;
            let dtype = match array.kind {
                Kind::Real => "float64",
                Kind::Int => "int64",
                Kind::Bool => "bool",
            };
            let values = PyArray1::from_vec(py, values);
            Ok((array.variable.name, dimensions, values, dtype, array.categories))
        });
        (self.name, self.samples, arrays.collect::<PyResult<Vec<_>>>()?).into_bound_py_any(py)
    }
}
