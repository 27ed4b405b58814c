//! A bound model's log density. Python's `Density` inherits its call, which so runs no Python code.

use forge_engine::Error;
use forge_engine::free_density::FreeDensity;
use forge_engine::store::arviz::{Group, GroupArray, TakeRow};
use forge_runtime::random::mix;
use numpy::{AllowTypeChange, PyArray1, PyArrayLikeDyn, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use std::sync::Arc;

use crate::call::{Watch, call, exception, guarded};
use crate::data::Data;
use crate::groups::Collected;
use crate::model::Program;

#[pyclass(frozen, subclass, module = "forge._forge")]
pub struct Density(Arc<FreeDensity>);

#[pymethods]
impl Density {
    #[staticmethod]
    fn bind(py: Python, program: &Program, data: &Data, watch: &Watch) -> PyResult<Density> {
        call(py, || Ok(Density(FreeDensity::new(program.0.clone(), &data.0, watch)?.into())))
    }

    #[new]
    fn new(bound: &Density) -> Density {
        Density(bound.0.clone())
    }

    /// The number of unconstrained coordinates.
    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    fn __call__<'py>(
        &self,
        py: Python<'py>,
        x: PyArrayLikeDyn<'py, f64, AllowTypeChange>,
    ) -> PyResult<(f64, Bound<'py, PyArray1<f64>>)> {
        if x.ndim() != 1 {
            let message = format!("`x` must be a vector, but its shape is {:?}", x.shape());
            return Err(exception(Error::usage(message)));
        }
        // Another thread could change the array once the GIL is released.
        let position = Vec::from_iter(x.as_array().iter().copied());
        let (value, gradient) = py.detach(|| guarded(|| self.0.gradient(&position)))?;
        Ok((value, PyArray1::from_vec(py, gradient)))
    }

    /// Each row of `positions` is a draw of one chain.
    fn _constrain(
        &self,
        py: Python,
        positions: PyReadonlyArray2<f64>,
        seed: Option<u64>,
    ) -> PyResult<Collected> {
        let positions = positions.as_array().to_owned();
        let seed = seed.unwrap_or_else(forge_engine::fit::random_seed);
        call(py, || {
            let each_row = Box::new(|take: &mut TakeRow| {
                positions.rows().into_iter().zip(0..).try_for_each(|(position, number)| {
                    take(&self.0.constrain(&position.to_vec(), mix(seed, number))?)
                })
            });
            let arrays = self.0.variables().iter().map(GroupArray::of).collect();
            let samples = Some([1, positions.nrows()]);
            Collected::of(&Group { name: "posterior", samples, arrays, each_row })
        })
    }
}
