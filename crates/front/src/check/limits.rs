//! Bounds on a model's text, on what inlining makes of it and on what is said of it, which keep
//! checking quick whatever it is.

use super::{Checked, Checker, Reported};
use crate::diagnostic::{Diagnostic, MOST_SHOWN};
use crate::model::{ExprId, Size};
use crate::source::{FileId, Span};
use crate::syntax::ast::Statement;
use crate::syntax::{self};

const DEEPEST_USE: usize = 64;
/// Of nested expressions, counted through calls. Any more could overflow the checker's stack.
const DEEPEST: usize = 250;
/// Of operations that each take the last one's result. Later stages recurse along it.
const LONGEST_CHAIN: usize = 100_000;
/// Of an array, and of loops around one another.
const MOST_AXES: usize = 64;
// Expressions visited and made. Inlining can make them exponential in the length of the text.
const MOST_WORK: usize = 6_000_000;
const MOST_WORK_IN_A_STATEMENT: usize = 1_000_000;

/// How much of each limit has been used.
#[derive(Clone, Default)]
pub struct Spent {
    text: syntax::Length,
    pub work: usize,
    /// As the present statement began.
    earlier_work: usize,
    pub errors: usize,
    /// The codes of the limits that have been reached.
    reported: Vec<&'static str>,
}

impl Checker {
    /// Parses a file, unless it makes the model's text too long. That is blamed on `cause`.
    pub fn parse(&mut self, file: FileId, cause: Option<Span>) -> Checked<Vec<Statement>> {
        let text = &self.sources.file(file).text;
        if let Err(mut error) = self.spent.text.add(text) {
            if let Some(cause) = cause {
                error = error.label(cause, "this file takes it past the limit");
            }
            return self.fail(error);
        }
        let (statements, errors) = syntax::parse(file, text);
        self.spent.errors += errors.len();
        self.diagnostics.extend(errors);
        Ok(statements)
    }

    /// Starts a statement's budget of work. Says whether it is worth checking at all.
    pub fn begin_statement(&mut self, span: Span) -> bool {
        self.place.span = span;
        self.spent.earlier_work = self.spent.work;
        !self.spent.reported.contains(&"limit::size") && !self.has_said_enough()
    }

    pub fn has_said_enough(&self) -> bool {
        self.spent.errors > MOST_SHOWN
    }

    /// Goes one level into the text at `span`, unless that passes a limit.
    pub fn deeper<T>(
        &mut self,
        span: Span,
        inner: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<T> {
        self.spent.work += 1;
        if self.spent.work > MOST_WORK.min(self.spent.earlier_work + MOST_WORK_IN_A_STATEMENT) {
            return Err(self.too_much_work(span));
        }
        let (what, advice) = ("expressions and calls are nested", "name inner parts with `let`");
        self.require_depth(self.place.depth + 1, DEEPEST, what, advice, span)?;
        let outer = std::mem::replace(&mut self.place.span, span);
        self.place.depth += 1;
        let value = inner(self);
        self.place.depth -= 1;
        self.place.span = outer;
        value
    }

    pub fn require_shallow_use(&mut self, span: Span) -> Checked<()> {
        let advice = "look for a link that leads in a circle";
        self.require_depth(self.place.depth, DEEPEST_USE, "files use each other", advice, span)
    }

    pub fn require_shallow_loop(&mut self, span: Span) -> Checked<()> {
        let advice = "let one loop do the work of several";
        self.require_depth(self.loops.len() + 1, MOST_AXES, "loops are nested", advice, span)
    }

    pub fn require_few_axes(&mut self, rank: usize, span: Span) -> Checked<()> {
        let advice = "let one axis do the work of several";
        self.require_depth(rank, MOST_AXES, "an array's axes are nested", advice, span)
    }

    pub fn require_short_chain(&mut self, id: ExprId, span: Span) -> Checked<()> {
        let (what, advice) = ("values depend on one another", "repeat a step with `scan`");
        self.require_depth(self.known[id].height, LONGEST_CHAIN, what, advice, span)
    }

    /// Applies the limits on arrays to the sizes that the text gives.
    pub fn require_modest_arrays(&mut self) {
        if !self.has_errors()
            && let Some(error) = self.model.oversized(Size::as_constant)
        {
            self.report(error);
        }
    }

    /// Out of line, since its callers recurse and their frames must stay small.
    #[inline(never)]
    fn require_depth(
        &mut self,
        depth: usize,
        most: usize,
        what: &str,
        advice: &str,
        span: Span,
    ) -> Checked<()> {
        if depth <= most {
            return Ok(());
        }
        let error = Diagnostic::error("limit::depth", format!("{what} too deeply"));
        Err(self.report_once(error.help(format!("the limit is {most} levels; {advice}")), span))
    }

    #[cold]
    fn too_much_work(&mut self, span: Span) -> Reported {
        let message = "the model is too large once its functions are inlined";
        let help = format!(
            "each call copies its function, up to {MOST_WORK_IN_A_STATEMENT} operations in a \
             statement and {MOST_WORK} in all; name repeated calls with `let`, or use arrays"
        );
        self.report_once(Diagnostic::error("limit::size", message).help(help), span)
    }

    /// Each limit is reported once, since most later statements would reach it too.
    fn report_once(&mut self, error: Diagnostic, span: Span) -> Reported {
        if !self.spent.reported.contains(&error.code) {
            self.spent.reported.push(error.code);
            self.report(error.label(span, "the limit is reached here"));
        }
        Reported
    }
}
