//! Values for a model's variables: a point to evaluate at, or to start from.

use std::path::Path;

use forge_front::diagnostic::Diagnostic;
use forge_inference::density::Variable;
use itertools::Itertools;

use super::file::{self, FileContents, Lookup, Wanted, WantedAs};
use super::gather::{nearest, unbox};
use super::values::{CellType, quote};
use super::{Supplied, json, missing, shapes};

/// Where values for a model's variables come from.
#[derive(Clone, Copy)]
pub enum PointSource<'a> {
    /// A JSON object of nested arrays.
    File(&'a Path),
    Supplied(&'a Supplied),
}

impl PointSource<'_> {
    /// Each variable's row-major values, if it has any.
    pub fn read(self, variables: &[Variable]) -> Result<Vec<Option<Vec<f64>>>, Diagnostic> {
        let rank = |variable: &Variable| WantedAs::Array(variable.axes.len());
        let wanted =
            variables.iter().map(|one| Wanted::whole(&one.name, CellType::Real, rank(one)));
        let wanted = wanted.collect_vec();
        let contents = match self {
            Self::File(path) => json::read(path.display().to_string(), file::open(path)?, &wanted)?,
            Self::Supplied(arrays) => arrays.read(&wanted)?,
        };
        require_known(&contents, variables)?;
        let read = |(variable, found): (_, Option<_>)| Some(reals(variable, found?));
        variables.iter().zip(contents.found).map(read).map(Option::transpose).collect()
    }
}

fn require_known(contents: &FileContents, variables: &[Variable]) -> Result<(), Diagnostic> {
    let names = || variables.iter().map(|variable| &variable.name);
    let Some(key) = contents.names.iter().find(|key| !names().contains(key)) else { return Ok(()) };
    let parameters = variables.iter().filter(|v| v.is_parameter).map(|v| quote(&v.name)).join(", ");
    let help = match nearest(key, names()) {
        Some(near) => format!("did you mean `{near}`?"),
        None if parameters.is_empty() => "the model has no parameters".into(),
        None => format!("its parameters are {parameters}"),
    };
    let (file, key) = (&contents.file, quote(key));
    let message = format!("{file} has a value for {key}, which is not a variable of the model");
    Err(Diagnostic::error("data::unknown", message).help(help))
}

fn reals(variable: &Variable, found: Lookup) -> Result<Vec<f64>, Diagnostic> {
    let mut source = found.source?;
    if let Some(error) = missing::first_gap(&source) {
        return Err(error);
    }
    let declared: Vec<_> = variable.axes.iter().map(|axis| axis.length).collect();
    unbox(&mut source.values, declared.len());
    shapes::check_shape(&variable.name, &source, &declared)?;
    Ok(source.values.words.iter().copied().map(f64::from_bits).collect())
}
