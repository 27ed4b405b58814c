//! Values for a model's variables: a point to evaluate at, or to start from.

use std::path::Path;

use forge_front::diagnostic::Diagnostic;
use forge_inference::density::Variable;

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
        let wanted = wanted(variables);
        let contents = match self {
            Self::File(path) => json::read(path.display().to_string(), file::open(path)?, &wanted)?,
            Self::Supplied(arrays) => arrays.read(&wanted),
        };
        values_in(contents, variables)
    }
}

fn wanted(variables: &[Variable]) -> Vec<Wanted<'_>> {
    let wanted = variables.iter().map(|v| Wanted {
        window: None,
        name: &v.name,
        kind: CellType::Real,
        role: WantedAs::Array(v.axes.len()),
    });
    wanted.collect()
}

fn values_in(
    contents: FileContents,
    variables: &[Variable],
) -> Result<Vec<Option<Vec<f64>>>, Diagnostic> {
    let names = || variables.iter().map(|variable| &variable.name);
    if let Some(key) = contents.names.iter().find(|&key| names().all(|name| name != key)) {
        let message = format!(
            "{} has a value for {}, which is not a variable of the model",
            contents.file,
            quote(key)
        );
        let parameters: Vec<_> =
            variables.iter().filter(|v| v.is_parameter).map(|v| quote(&v.name)).collect();
        return Err(Diagnostic::error("data::unknown", message).help(
            match nearest(key, names()) {
                Some(near) => format!("did you mean `{near}`?"),
                None if parameters.is_empty() => "the model has no parameters".into(),
                None => format!("its parameters are {}", parameters.join(", ")),
            },
        ));
    }
    variables
        .iter()
        .zip(contents.found)
        .map(|(variable, found)| found.map(|f| reals(variable, f)).transpose())
        .collect()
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
