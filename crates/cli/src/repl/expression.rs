//! Expressions at the prompt: their values, or their draws in the last fit.

use std::path::Path;

use forge_engine::Error;
use forge_engine::evaluate::{Constant, constant};
use forge_engine::fit::{Run, random_seed};
use forge_engine::predict::{self, Fit};
use forge_engine::store::PosteriorRun;
use forge_front::check::Analysis;
use forge_front::diagnostic::{Diagnostic, Label};
use forge_front::model::{Element, Expr, Model, Stage};
use forge_front::source::{File, FileId, Sources, Span};
use forge_front::syntax::fragment;
use forge_inference::columns::Column;
use forge_inference::statistics::{Estimator, VariableSummary};
use itertools::Itertools;

use super::draft::Sort;
use super::editing::analyse;
use super::prompt::has_colour;
use super::{Repl, value};
use crate::output::print;
use crate::plot::{representatives, terminal};
use crate::reporter::{Terminal, note, show};
use crate::table::table;
use crate::text::printable;

/// How many elements of an array are summarised, and how many plotted.
const MOST_SUMMARISED: usize = 30;
const MOST_PLOTTED: usize = 8;

/// A model whose last output is the expression.
struct Expression {
    model: Model,
    sources: Sources,
    seam: Seam,
}

/// Offsets in the text of such a model.
#[derive(Clone, Copy)]
struct Seam {
    model_end: usize,
    expression_start: usize,
}

/// Some elements, each with the draws of every chain end to end.
struct ElementDraws {
    elements: Vec<(String, Vec<f64>)>,
    chains: usize,
    left_out: usize,
}

impl Repl {
    pub(super) fn show_expression(&self, text: &str) -> Result<(), Error> {
        // A label is no expression, but the summary has just shown it as one.
        let labelled = self.current_fit().ok().filter(|_| text.ends_with(']'));
        if let Some(Ok(Run::Posterior(run))) = labelled.map(|fit| Run::open(&fit.folder))
            && let Some(element) =
                run.summary.variables.into_iter().find(|element| element.name == text)
            && analyse(self.source(text, false).0).model.is_none()
        {
            return print(table(&[element], false).text.trim_end());
        }
        let is_walker = self.draft.needed_for(text, false).has(Sort::Walker);
        let query = self.query(text, is_walker)?;
        let is_known = query.expression().stage <= Stage::Data || query.model.params.is_empty();
        let reason = match self.current_fit() {
            _ if is_walker => "it varies with the walker; make it an `output` to see its average",
            _ if self.data.files.is_empty() && !query.model.data.is_empty() => {
                "it needs data; give some with `:data FILE`"
            }
            _ if is_known => return print(self.value(&query)?),
            _ if self.draft.has(Sort::Walker) => "`:summary` has the parameters of a fit",
            Ok(fit) => return self.summarise(text, &fit.folder),
            Err(reason) => reason,
        };
        print(format_args!("{}  ({reason})", query.type_name()))
    }

    fn summarise(&self, text: &str, folder: &Path) -> Result<(), Error> {
        let ElementDraws { elements, chains, left_out } =
            self.sample(text, folder, MOST_SUMMARISED)?;
        let rows = elements.into_iter().map(|(name, draws)| {
            let estimates = Estimator::new(chains, draws.len() / chains).estimate(&draws);
            VariableSummary { name, is_parameter: false, estimates, divergence_score: 0.0 }
        });
        print(table(&rows.collect::<Vec<_>>(), false).text.trim_end())?;
        note_left_out(left_out);
        Ok(())
    }

    /// `text` is empty, names of the fit's variables and elements, or an expression.
    pub(super) fn plot(&self, text: &str) -> Result<(), Error> {
        let folder = &self.last_fit()?.folder;
        let run = match Run::open(folder)? {
            Run::Posterior(run) => run,
            Run::Walkers(run) if matches!(text, "" | "energy") => {
                let energies: Vec<_> = run.history.iter().map(|step| step.energy).collect();
                return print(terminal::density_and_trace("energy", &energies, 1, has_colour()));
            }
            Run::Walkers(_) => {
                let message = "a walker run records only its energy at each step";
                return Err(Error::with_help(message, "Try `:plot`."));
            }
        };
        let PosteriorRun { manifest, summary, .. } = &*run;
        let is_stored =
            |name: &str| summary.variables.iter().any(|element| element.is_called(name));
        let names: Vec<_> = match is_stored(text) {
            true => vec![text],
            false => text.split_whitespace().map(|name| name.trim_end_matches(',')).collect(),
        };
        // An output may have been redefined since the fit.
        let is_output =
            summary.variables.iter().any(|one| !one.is_parameter && one.variable() == text);
        let is_stale = is_output && self.current_fit().is_ok() && self.declares(text);
        let sample = if names.iter().all(|name| is_stored(name)) && !is_stale {
            let is_wanted = |element: &VariableSummary| match names[..] {
                [] => element.is_parameter || manifest.dimension == 0,
                _ => names.iter().any(|name| element.is_called(name)),
            };
            let all = summary.variables.iter().filter(|element| is_wanted(element)).count();
            let wanted = representatives(&summary.variables, is_wanted, MOST_PLOTTED);
            let traces = run.traces(&wanted)?;
            let names = wanted.iter().map(|&at| summary.variables[at].name.clone());
            ElementDraws {
                elements: names.zip(traces.elements).collect(),
                chains: summary.chains.len(),
                left_out: all - wanted.len(),
            }
        } else {
            self.query(text, true)?;
            self.current_fit().map_err(Error::of)?;
            self.sample(text, folder, MOST_PLOTTED)?
        };
        if sample.elements.is_empty() {
            return Err(Error::with_help("there is nothing to plot", "Try `:plot EXPRESSION`."));
        }
        let mut plots = sample.elements.iter().map(|(name, draws)| {
            terminal::density_and_trace(&printable(name), draws, sample.chains, has_colour())
        });
        print(plots.join("\n\n"))?;
        note_left_out(sample.left_out);
        Ok(())
    }

    /// The part of the model that is needed, with `text` as an output, and the seam between them.
    fn source(&self, text: &str, density: bool) -> (String, Seam) {
        let model = self.draft.needed_for(text, density).text(Path::new("."));
        let mut name = String::from("_it");
        while model.contains(&name) || text.contains(&name) {
            name.push('t');
        }
        let head = format!("{model}output {name} = ");
        (format!("{head}{text}"), Seam { model_end: model.len(), expression_start: head.len() })
    }

    fn query(&self, text: &str, density: bool) -> Result<Expression, Error> {
        let (source, seam) = self.source(text, density);
        let Analysis { sources, mut diagnostics, model } = analyse(source);
        let is_own = |Label { span, .. }: &Label| {
            span.file == FileId(0) && span.start >= seam.expression_start
        };
        diagnostics.retain(|one| one.is_error() || (!density && one.labels.iter().any(is_own)));
        if model.is_none() && !diagnostics.iter().any(Diagnostic::is_error) {
            return Err(Error::of("this needs the model's `wavefunction` and `potential` first"));
        }
        show_apart(diagnostics, &sources, seam);
        Ok(Expression { model: model.ok_or(Error::reported())?, sources, seam })
    }

    fn value(&self, query: &Expression) -> Result<String, Error> {
        let constant = constant(&query.model, &query.sources, &self.data.source(), random_seed());
        let Constant { variable, words, labels } = constant.map_err(|error| query.apart(error))?;
        Ok(value::describe(&variable, &words, &labels))
    }

    /// The first elements of the expression, at each draw of the fit in `folder`.
    fn sample(&self, text: &str, folder: &Path, most: usize) -> Result<ElementDraws, Error> {
        let query = self.query(text, true)?;
        let fit = Fit::open(folder, &Default::default())?;
        if fit.run.manifest.prior {
            note("note: these are draws of the prior");
        }
        let fit = fit
            .with_model(query.model.clone(), query.sources.clone())
            .map_err(|error| query.apart(error))?;
        let (mut variable, draws) =
            predict::last_output(&fit, most, &Terminal).map_err(|error| query.apart(error))?;
        let is_bare = variable.axes.is_empty() || fragment::words(text).len() == 1;
        let text = text.split_whitespace().join(" ");
        variable.name = if is_bare { text } else { format!("({text})") };
        let names = (0..).map(|at| Column::at(&variable, at).name());
        let (left_out, chains) = (variable.elements() - draws.len(), fit.run.summary.chains.len());
        Ok(ElementDraws {
            elements: names.take(draws.len()).zip(draws).collect(),
            chains,
            left_out,
        })
    }
}

impl Expression {
    fn expression(&self) -> &Expr {
        &self.model[self.model.outputs.last().expect("the expression is an output").value]
    }

    fn type_name(&self) -> String {
        let expression = self.expression();
        let kind = if expression.element == Element::Int { "int" } else { "real" };
        format!("{kind}{}", self.model.describe_shape(&expression.shape).replace("[]", ""))
    }

    /// Shows any diagnostics, and gives the rest of the error.
    fn apart(&self, error: Error) -> Error {
        show_apart(error.diagnostics, &self.sources, self.seam);
        Error { diagnostics: Vec::new(), ..error }
    }
}

/// Shows the expression as a text of its own, without the `output` that was put around it.
fn show_apart(mut diagnostics: Vec<Diagnostic>, whole: &Sources, seam: Seam) {
    let Seam { model_end: end, expression_start: start } = seam;
    let (mut sources, own) = (Sources::default(), whole.file(FileId(0)));
    sources.add(File { text: own.text[..end].into(), ..own.clone() });
    for file in &whole.files()[1..] {
        sources.add(file.clone());
    }
    let input =
        sources.add(File { name: "input".into(), text: own.text[start..].into(), built_in: false });
    for label in diagnostics.iter_mut().flat_map(|found| &mut found.labels) {
        let span = label.span;
        if span.file == FileId(0) && span.start >= end {
            let shifted = |at: usize| at.saturating_sub(start);
            label.span = Span { file: input, start: shifted(span.start), end: shifted(span.end) };
        }
    }
    show(&diagnostics, &sources);
}

fn note_left_out(count: usize) {
    if count > 0 {
        note(format_args!(
            "note: {count} more elements are left out; name or index them to see them"
        ));
    }
}
