//! `forge._forge`: the engine, as the Python package in `python/forge` calls it.
//!
//! Nothing here is for users. `python/forge/_forge.pyi` describes it for the package's own sake.

mod call;
mod data;
mod density;
mod groups;
mod model;
mod options;
mod run;

use forge_runtime::cuda::nvrtc;
use pyo3::prelude::*;

#[pymodule]
fn _forge(module: &Bound<PyModule>) -> PyResult<()> {
    // This library has a panic hook of its own, which no other part of the process shares.
    forge_engine::data::silence_contained_panics();
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<call::Watch>()?;
    module.add_class::<data::Array>()?;
    module.add_class::<data::Data>()?;
    module.add_class::<density::Density>()?;
    module.add_class::<model::Program>()?;
    module.add_class::<run::Run>()?;
    module.add_function(wrap_pyfunction!(model::formula_reads, module)?)?;
    module.add_function(wrap_pyfunction!(model::write_formula, module)?)?;
    module.add_function(wrap_pyfunction!(run::compare, module)?)?;
    module.add_function(wrap_pyfunction!(nvrtc_version, module)?)?;
    module.add_function(wrap_pyfunction!(find_nvrtc_in, module)?)
}

#[pyfunction]
fn find_nvrtc_in(packages: Vec<std::path::PathBuf>) {
    nvrtc::search_packages(packages);
}

/// Without a GPU, nothing else shows whether it is found.
#[pyfunction]
fn nvrtc_version() -> Option<(i32, i32)> {
    nvrtc::version().ok()
}
