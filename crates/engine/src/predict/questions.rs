//! What is asked of a fit afterwards: more outputs, perhaps on more data, and expected values.

use std::io::ErrorKind;
use std::path::Path;

use forge_front::diagnostic::Diagnostic;
use forge_front::model::{DataId, DimensionId, Model};
use forge_front::source::{self, File, FileId, Sources};
use forge_front::syntax::fragment;
use forge_front::transform::{analyse_to_predict, with_expectations};
use itertools::Itertools;

use super::Fit;
use crate::data::{self, DataSource, Dataset, quote};
use crate::program::accepted;
use crate::store::Source;
use crate::{Error, Observer, Silent, bind};

impl Fit {
    /// The model with the lines in `text` after its own. Messages call that `name`.
    pub fn extended(&self, name: &str, text: String) -> Result<(Model, Sources), Error> {
        let copies = Source::copies(&self.sources);
        let mut read = |path: &Path| match copies.iter().find(|copy| Path::new(&copy.name) == path)
        {
            Some(copy) => Ok(copy.text.clone()),
            None => source::read(path),
        };
        let own = copies.first().ok_or(std::io::Error::from(ErrorKind::NotFound))?;
        let file = Some(File { name: name.into(), text, built_in: false });
        accepted(analyse_to_predict(&own.name, own.text.clone(), file, &mut read), &Silent)
    }

    /// The same fit, which now predicts only the outputs in `text`, and any new rows to do so on.
    /// `data` is new rows unless it is for the `data` lines alone: if those have a size of their own,
    /// or it has nothing of the model's. With no `data` they read the fit's.
    fn with_questions(
        &self,
        name: &str,
        text: String,
        data: DataSource,
        observer: &dyn Observer,
    ) -> Result<(Fit, DataSource), Error> {
        let (model, sources) = self.extended(name, text)?;
        let Some(output) = model.outputs.get(self.model.outputs.len()) else {
            return Err(Error::with_help(format!("{name} asks nothing"), "Give it an `output`."));
        };
        let (questions, first) = (output.span.file, DataId(self.model.data.len()));
        let mut fit =
            Fit { questions: Some(questions), ..self.clone() }.with_model(model, sources)?;
        if fit.model.data.len() == first.0 {
            return Ok((fit, data));
        }
        let (has_own, has_new_size) = (
            data::has_any(&self.model, &data),
            fit.model.dimensions.len() > self.model.dimensions.len(),
        );
        let (later, new_rows) = match data.is_empty() {
            true => (self.data.clone(), data),
            false if has_own && !has_new_size => (DataSource::default(), data),
            false => (data, DataSource::default()),
        };
        // What comes with new rows is absent from the fit's.
        let mut declared = fit.model.clone();
        declared.data[first.0..]
            .iter_mut()
            .for_each(|data| data.is_optional = !new_rows.is_empty());
        let source = DataSource { later: Some((first, later.into())), ..self.data.clone() };
        fit.dataset =
            bind::load_data(&declared, &source, fit.kernels).map_err(|errors| fit.fail(errors))?;
        fit.require_fitted_data(&self.dataset)?;
        observer.show(&own_warnings(&fit.dataset.warnings, questions), &fit.sources);
        let asked = fit.model.outputs[self.model.outputs.len()..].iter().map(|output| output.value);
        let kept = fit.model.ingredients(asked).data().into_iter().filter(|id| id.0 < first.0);
        let kept = kept.map(|id| &fit.model[id].name).join(", ");
        if has_own && has_new_size && !kept.is_empty() {
            observer.note(format_args!(
                "these are the fit's own, since {name} has a size of its own: {kept}"
            ));
        }
        Ok((fit, new_rows))
    }

    /// The fit that predicts what is asked, and any new rows in `data` to do so on.
    pub fn ask(
        &self,
        questions: Option<(&str, String)>,
        is_expected: bool,
        data: DataSource,
        observer: &dyn Observer,
    ) -> Result<(Fit, DataSource), Error> {
        let (fit, new_rows) = match questions {
            Some((name, text)) => self.with_questions(name, text, data, observer)?,
            None => (self.clone(), data),
        };
        Ok((if is_expected { fit.with_expectations()? } else { fit }, new_rows))
    }

    /// The same fit, which now predicts only these expressions, each of which may start with `name =`.
    pub fn with_expressions(&self, expressions: &[String]) -> Result<Fit, Error> {
        let is_named = |text: &str| {
            text.split_once('=').is_some_and(|(name, rest)| {
                fragment::is_name(name.trim()) && !rest.starts_with('=')
            })
        };
        let lines = expressions.iter().zip(1..).map(|(text, number)| match is_named(text) {
            true => format!("output {}\n", text.trim()),
            false => format!("output _expression_{number} = {}\n", text.trim()),
        });
        let (mut fit, _) =
            self.with_questions("the expression", lines.collect(), DataSource::default(), &Silent)?;
        for (output, text) in
            fit.model.outputs[self.model.outputs.len()..].iter_mut().zip(expressions)
        {
            if !is_named(text) {
                output.name = format!("({})", text.trim());
            }
        }
        Ok(fit)
    }

    /// The same fit, which now predicts each outcome's mean, or the probabilities of its categories.
    fn with_expectations(&self) -> Result<Fit, Error> {
        let model =
            with_expectations(self.model.clone(), &self.sources).map_err(|all| self.fail(all))?;
        Ok(Fit { model, ..self.clone() })
    }

    /// More data must leave the fit's own as it was, or the draws would be of other things.
    fn require_fitted_data(&self, fitted: &Dataset) -> Result<(), Error> {
        for (id, old) in (0..).map(DimensionId).zip(&fitted.dimensions) {
            let [labels, known] = [&self.dataset, fitted]
                .map(|dataset| dataset.labels(id).cloned().unwrap_or_default());
            let [size, fitted] =
                [&self.dataset.dimensions[id.0], old].map(|one| one.as_ref().map(|one| one.size));
            let name = &self.model[id].name;
            let message = match labels.iter().find(|label| !known.contains(label)) {
                Some(label) => format!("the fit has no `{name}` called {}", quote(label)),
                None if (size, &labels) == (fitted, &known) => continue,
                None => {
                    format!("the further data gives `{name}` another size or order than the fit's")
                }
            };
            let error = Diagnostic::error("predict::label", message)
                .label(self.model[id].span, "declared here");
            return Err(self
                .fail([error.help("give the fit all of the tables, so that it has every label")]));
        }
        match self.dataset.arrays.iter().zip(&fitted.arrays).all(|(new, old)| new == old) {
            true => Ok(()),
            false => Err(Error::of("the further data changes what the fit's own means")),
        }
    }
}

pub(super) fn own_warnings(all: &[Diagnostic], questions: FileId) -> Vec<Diagnostic> {
    let is_own = |one: &&Diagnostic| one.labels.iter().any(|label| label.span.file == questions);
    all.iter().filter(is_own).cloned().collect()
}
