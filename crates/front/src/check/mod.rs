//! From text to the typed model. The checker is an abstract interpreter: it runs the program on
//! types and named shapes, inlining each function and distribution where it is called, and records
//! what it does as the model's graph. It reads no data and opens no file.
//!
//! A `require_*` method reports an error now. A `check_*` method adds a `Check`, for when the data is
//! known.

mod arguments;
mod built_in;
mod call;
mod constraint;
mod context;
mod data;
mod distribution;
mod editor;
mod export;
mod expression;
mod foreign;
mod formals;
mod graph;
mod import;
mod inspect;
mod label_names;
mod label_uses;
mod label_values;
mod library;
mod limits;
mod lint;
mod loops;
mod mapping;
mod names;
mod operators;
mod param;
mod positions;
mod report;
mod resolution;
mod scope;
mod shapes;
mod statement;
mod subscripts;
mod walker;

use std::io;
use std::path::Path;

pub use constraint::kind_names;
pub use distribution::Expectation;
pub use editor::Editor;
pub use import::normalised;
pub use inspect::{Named, inspect};
pub use library::{Entry, reference};
use serde::{Deserialize, Serialize};

use crate::diagnostic::{self, Diagnostic};
use crate::model::{CallId, ExprId, LoopId, Model, Stage};
use crate::source::{File, FileId, Sources, Span};

#[derive(Debug, Serialize, Deserialize)]
pub struct Analysis {
    /// The model's own file is the first.
    pub sources: Sources,
    pub diagnostics: Vec<Diagnostic>,
    /// Present unless there is an error.
    pub model: Option<Model>,
}

/// Gives the text of a file named by `use`.
pub type Reader<'a> = &'a mut dyn FnMut(&Path) -> io::Result<String>;

/// Checks the model whose path is `name`, and reports every independent fault.
pub fn analyse(name: &str, text: String, read: Reader) -> Analysis {
    Checker::new(name, text).run(read).finish()
}

/// Like `analyse`, but no prior is renormalised or refused. That serves where the parameters come
/// from a run, which an earlier release may have made. The statements of any `questions` follow the
/// model's, and add nothing to its density.
pub fn analyse_priors_as_written(
    name: &str,
    text: String,
    questions: Option<File>,
    read: Reader,
) -> Analysis {
    let mut checker = Checker { priors_as_written: true, ..Checker::new(name, text) };
    checker.questions = questions.map(|file| checker.sources.add(file));
    checker.run(read).finish()
}

/// An error has been reported. What depends on this result reports none, to avoid a cascade.
#[derive(Clone, Copy, Debug)]
struct Reported;

type Checked<T> = Result<T, Reported>;

/// An array or scalar, and the text at which an error about it should point.
#[derive(Clone, Copy, Debug)]
struct Operand {
    id: ExprId,
    span: Span,
}

/// Where the interpreter stands. Each nested construct restores it on the way out.
#[derive(Clone, Copy, Default)]
struct Place {
    span: Span,
    call: Option<CallId>,
    scope: names::Scope,
    /// The standard library may use primitives, and gets no checks for bounds or overflow.
    in_library: bool,
    in_output: bool,
    /// Within a `dist` over categories, those are positions and have no labels.
    in_categories: bool,
    /// How many custom derivatives enclose this code. Once that is the order to which the model is
    /// differentiated, those of the functions that it calls are never used.
    derivatives_stated: usize,
    /// Whether an `if` statement encloses this code.
    in_if: bool,
    /// The latest stage among the conditions of the enclosing `if` statements.
    branch_stage: Stage,
    depth: usize,
}

#[derive(Default)]
struct Checker {
    model: Model,
    sources: Sources,
    diagnostics: Vec<Diagnostic>,
    place: Place,
    names: names::Names,
    known: graph::Knowledge,
    usage: lint::Usage,
    imports: import::Imports,
    scans: loops::ScanTypes,
    /// The arguments of the user's call into the library that is being inlined.
    given: Vec<Operand>,
    /// The enclosing loops, outermost first.
    loops: Vec<LoopId>,
    spent: limits::Spent,
    random_sites: usize,
    /// Kept only for `inspect`.
    named: Option<Vec<Named>>,
    priors_as_written: bool,
    questions: Option<FileId>,
    walker_model: Option<walker::VmcDraft>,
}

impl Checker {
    /// At the start of a model's own file, with the standard library.
    fn new(name: &str, text: String) -> Self {
        let mut sources = Sources::default();
        sources.add(File { name: name.into(), text, built_in: false });
        library::add_sources(&mut sources);
        Self { sources, ..Self::default() }
    }

    fn run(mut self, read: Reader) -> Self {
        let mut statements = self.parse(FileId(0), None).unwrap_or_default();
        statements.extend(self.questions());
        self.program(&statements, read);
        self.label_columns();
        self.refuse_point_mass_priors();
        self.settle_label_values();
        self.settle();
        if !self.has_errors() {
            self.lint();
        }
        self
    }

    /// The work that needs the whole model.
    fn settle(&mut self) {
        self.settle_checks();
        self.settle_labels();
        self.require_modest_arrays();
    }

    fn finish(self) -> Analysis {
        let failed = self.has_errors();
        let Checker { sources, mut diagnostics, model, .. } = self;
        diagnostics
            .sort_by_key(|found| (!found.is_error(), found.labels.first().map(|at| at.span)));
        diagnostic::shorten(&mut diagnostics);
        Analysis { sources, diagnostics, model: (!failed).then_some(model) }
    }

    /// Runs `inner` in a new scope, and then returns to the present place.
    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.place;
        self.place.scope = self.names.open(outer.scope);
        let result = inner(self);
        self.place = outer;
        result
    }

    /// Checks every item, even after one has failed, so that independent errors are all reported.
    fn each<I, T>(
        &mut self,
        items: impl IntoIterator<Item = I>,
        mut check: impl FnMut(&mut Self, I) -> Checked<T>,
    ) -> Checked<Vec<T>> {
        let results: Vec<_> = items.into_iter().map(|item| check(self, item)).collect();
        results.into_iter().collect()
    }
}
