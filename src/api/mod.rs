//! The public Rust API: a thin layer that keeps the compiler's own types out of sight.

mod draws;
mod sample;
mod values;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, io};

pub use draws::{Draws, Loo, Predictions};
use forge_engine::data::{DataSource, PointSource};
use forge_engine::evaluate::{LogDensity, OwnedPosterior};
use forge_engine::{Event, Program, Purpose, Silent};
use forge_front::diagnostic::{Diagnostic, render};
use forge_front::source::Sources;
use forge_front::{check, deep_stack};
use forge_inference::density::Variable;
use forge_runtime::options::spell;
use ndarray::{ArrayD, ArrayViewD};
pub use sample::{Backend, IfExists, Observer, Sampler, ShardMode};
pub use values::{Element, Values};

/// Why something could not be done. It displays as the `forge` command would show it.
#[derive(Clone)]
pub struct Error {
    code: Option<&'static str>,
    text: String,
    is_stop: bool,
}

impl Error {
    /// The code of the first diagnostic, such as `shape::mismatch`, if the model or its data is at
    /// fault. The manual's page of diagnostics lists them.
    pub fn code(&self) -> Option<&str> {
        self.code
    }

    /// Whether a fit was cancelled, or stopped by a limit that it was given.
    pub fn is_stop(&self) -> bool {
        self.is_stop
    }

    fn of(cause: impl fmt::Display) -> Error {
        forge_engine::Error::of(cause).into()
    }
}

#[doc(hidden)]
impl From<forge_engine::Error> for Error {
    fn from(error: forge_engine::Error) -> Error {
        let forge_engine::Error { diagnostics, sources, message, help, .. } = error;
        let mut text: String = diagnostics.iter().map(|one| rendered(one, &sources)).collect();
        text.extend(message.map(|message| spell(&message, field)));
        text.extend(help.map(|help| format!("\n  help: {}", spell(&help, field))));
        Error { code: diagnostics.first().map(|first| first.code), text, is_stop: false }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// The same as `Display`, so that `unwrap` shows a diagnostic as it is meant to be read.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {}

/// An option as this API's fields and arguments are named.
fn field(name: &str, value: Option<&str>) -> String {
    match (name, value) {
        ("resume", _) => "IfExists::Resume".into(),
        ("force", _) => "IfExists::Replace".into(),
        (_, Some(value)) => format!("{} = {value}", name.replace('-', "_")),
        (_, None) => name.replace('-', "_"),
    }
}

fn rendered(diagnostic: &Diagnostic, sources: &Sources) -> String {
    render(&diagnostic.spelt(field), sources, false)
}

/// What an event has to say to people.
fn texts(event: Event) -> Vec<String> {
    match event {
        Event::Diagnostics(found, sources) => {
            found.iter().map(|one| rendered(one, sources)).collect()
        }
        Event::Message(_, text) => vec![spell(text, field)],
        Event::Started(_) | Event::Run(_) => Vec::new(),
    }
}

/// Keeps the warnings that the engine gives.
#[derive(Default)]
struct Warnings(Mutex<Vec<String>>);

impl forge_engine::Observer for Warnings {
    fn notify(&self, event: Event) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).extend(texts(event));
    }
}

impl Warnings {
    fn into_texts(self) -> Vec<String> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The compiler recurses further than a caller's thread may allow.
fn deeply<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    deep_stack::on_deep_stack(work).map_err(Error::of)?
}

/// A model in machine code, which takes any data that fits its types. Its clones share that code.
#[derive(Clone)]
pub struct Model(Arc<Programs>);

struct Programs {
    warnings: Vec<String>,
    for_evaluating: Arc<Program>,
    for_sampling: Program,
}

impl Model {
    /// Checks and compiles the text of a `.bfm` file. It reads no file, so the text cannot `use` one.
    ///
    /// ```
    /// let error = forge::Model::compile("param mu ~ normul(0, 1)").err().unwrap();
    /// assert_eq!(error.code(), Some("name::unknown"));
    /// assert!(error.to_string().contains("did you mean `normal`?"));
    /// ```
    pub fn compile(source: &str) -> Result<Model, Error> {
        deeply(|| {
            let no_files = &mut |_: &_| Err(io::Error::other("this model is not in a file"));
            let (analysis, warnings) =
                (check::analyse("model.bfm", source.into(), no_files), Warnings::default());
            let for_sampling = Program::compile(analysis, Purpose::Sample, &warnings)?;
            if for_sampling.model.vmc.is_some() {
                return Err(Error::of(
                    "this API takes Bayesian models; a walker model needs `forge run`",
                ));
            }
            let for_evaluating =
                for_sampling.recompile(for_sampling.model.clone(), Purpose::Evaluate)?.into();
            Ok(Model(Arc::new(Programs {
                warnings: warnings.into_texts(),
                for_evaluating,
                for_sampling,
            })))
        })
    }

    /// What has a meaning, but perhaps not the one intended.
    pub fn warnings(&self) -> &[String] {
        &self.0.warnings
    }

    /// Checks data against the model's declarations, by the rules for a JSON file.
    ///
    /// ```
    /// use forge::ndarray::array;
    ///
    /// let model = forge::Model::compile("data k: int(lower = 0)[N]\nk ~ poisson(3)")?;
    /// let error = model.bind(&forge::Values::new().array("k", &array![2, -1])).err().unwrap();
    /// assert_eq!(error.code(), Some("data::bounds"));
    /// assert!(error.to_string().contains("k[2]"));
    /// # Ok::<(), forge::Error>(())
    /// ```
    pub fn bind(&self, data: &Values) -> Result<Posterior, Error> {
        let (program, data) = (self.0.for_evaluating.clone(), DataSource::supplied(&data.0));
        let owned = deeply(|| Ok(OwnedPosterior::new(program, &data, &Silent)?))?;
        Ok(Posterior { model: self.clone(), data, owned })
    }
}

/// A model with its data. Several threads may use it at once.
pub struct Posterior {
    model: Model,
    data: DataSource,
    owned: OwnedPosterior,
}

impl Posterior {
    /// The log density and its gradient, as `forge eval` gives them: with each parameter on its
    /// declared scale, and no Jacobian.
    ///
    /// ```
    /// let model = forge::Model::compile("param rate ~ exponential(2)")?;
    /// let posterior = model.bind(&forge::Values::new())?;
    /// let result = posterior.evaluate(&forge::Values::new().scalar("rate", 3.0))?;
    /// assert!((result.log_density() - (2f64.ln() - 6.0)).abs() < 1e-12);
    /// assert_eq!(result.gradient("rate").unwrap()[[]], -2.0);
    /// # Ok::<(), forge::Error>(())
    /// ```
    pub fn evaluate(&self, point: &Values) -> Result<Evaluation, Error> {
        let LogDensity { value, gradient, .. } =
            self.owned.log_density(PointSource::Supplied(&point.0))?;
        let gradient = gradient
            .into_iter()
            .map(|(parameter, own)| (parameter.name.clone(), shaped(&[], &parameter, own)));
        Ok(Evaluation { log_density: value, gradient: gradient.collect() })
    }

    /// What the data calls each position along one axis of a parameter or output, counted from 0.
    /// `None` where the positions are just numbered.
    pub fn labels(&self, variable: &str, axis: usize) -> Option<&[String]> {
        let variable = self.owned.variables().iter().find(|known| known.name == variable)?;
        variable.axes.get(axis)?.labels.as_deref()
    }
}

/// A variable's elements as an array, with `outer` axes before its own.
fn shaped(outer: &[usize], variable: &Variable, elements: Vec<f64>) -> ArrayD<f64> {
    let shape = outer.iter().copied().chain(variable.axes.iter().map(|axis| axis.length));
    ArrayD::from_shape_vec(shape.collect::<Vec<_>>(), elements)
        .expect("there is one for each place")
}

/// The log density at a point, and its gradient.
#[derive(Clone, Debug)]
pub struct Evaluation {
    log_density: f64,
    gradient: BTreeMap<String, ArrayD<f64>>,
}

impl Evaluation {
    /// With every normalising constant. It is `-inf` outside the support.
    pub fn log_density(&self) -> f64 {
        self.log_density
    }

    /// The derivatives in one parameter, in its shape. They are NaN where the log density is not
    /// finite.
    pub fn gradient(&self, parameter: &str) -> Option<ArrayViewD<'_, f64>> {
        Some(self.gradient.get(parameter)?.view())
    }
}
