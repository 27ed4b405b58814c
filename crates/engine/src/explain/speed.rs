//! Where the time of a gradient goes, by the model's lines, and what makes it slow. Both are read from
//! the code that the compiler made. The times are its estimates, and nothing is measured.

use std::collections::BTreeMap;

use forge_compiler::compile::{Cause, Module, Work};
use forge_compiler::ir::Origin;
use forge_front::source::{FileId, Span};

use crate::Program;
use crate::environment::Environment;

/// A cause with a smaller share of the time is left out.
const WORTH_TELLING: f64 = 0.05;

pub struct Speed {
    /// The share of the time, from 0 to 1, for each line that has any, the largest first. It takes
    /// the data's sizes, so there is none without the data.
    pub shares: Option<Vec<(Line, f64)>>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    /// Whether it is in a file that the model uses, and not in the model's own.
    pub is_elsewhere: bool,
    pub file: String,
    /// From 1.
    pub number: usize,
    pub text: String,
}

/// Something that makes the gradient slow.
pub struct Finding {
    pub code: &'static str,
    pub line: Option<Line>,
    /// Of the time, if that is known.
    pub share: Option<f64>,
    pub message: String,
    pub help: &'static str,
}

impl Line {
    pub(super) fn at(Program { sources, .. }: &Program, span: Span) -> Line {
        let (file, number) = (sources.file(span.file), sources.position(span).0);
        let text = file.text.lines().nth(number - 1).unwrap_or_default().trim().into();
        Line { is_elsewhere: span.file != FileId(0), file: file.name.clone(), number, text }
    }

    /// What comes from the standard library belongs to the line that calls it.
    pub(super) fn of(program: &Program, origin: Origin) -> Option<Line> {
        let (model, mut origin) = (&program.model, program.model[origin?].origin);
        while let Some(call) = origin.call.filter(|&call| model[call].built_in) {
            origin = model[call].site;
        }
        Some(Line::at(program, origin.span))
    }
}

impl Speed {
    /// The module was compiled with its profile.
    pub(super) fn of(program: &Program, module: &Module, env: Option<Environment>) -> Speed {
        let repeats = Vec::from_iter(module.profile.iter().map(|work| work.repeats));
        let mut interpreter = env.as_ref().map(|env| env.sizer(&module.graph, &repeats));
        let (mut by_origin, mut by_blame) = (BTreeMap::new(), BTreeMap::new());
        for &Work { origin, blame, repeats, nanoseconds } in &module.profile {
            let repeats =
                interpreter.as_mut().map(|it| it.word(repeats).map_or(0.0, f64::from_bits));
            *by_origin.entry(origin).or_insert(0.0) += nanoseconds * repeats.unwrap_or(1.0);
            *by_blame.entry(blame).or_insert(0.0) += nanoseconds * repeats.unwrap_or(1.0);
        }
        let total = by_origin.values().sum::<f64>().max(f64::MIN_POSITIVE);
        let lines = by_origin
            .into_iter()
            .filter_map(|(origin, time)| Some((Line::of(program, origin)?, time / total)));
        let causes = by_blame.into_iter().filter_map(|(blame, time)| {
            blame.map(|(cause, origin)| ((Line::of(program, origin), cause), time / total))
        });
        let mut causes = largest_first(causes);
        match env {
            Some(_) => causes.retain(|&(_, share)| share >= WORTH_TELLING),
            None => causes.sort_by(|a, b| a.0.cmp(&b.0)),
        }
        let findings = causes.into_iter().map(|((line, cause), share)| Finding {
            line,
            share: env.map(|_| share),
            ..described(cause)
        });
        Speed { shares: env.map(|_| largest_first(lines)), findings: findings.collect() }
    }
}

/// Adds up the shares of equal keys.
fn largest_first<K: Ord>(shares: impl Iterator<Item = (K, f64)>) -> Vec<(K, f64)> {
    let mut totals = BTreeMap::new();
    shares.for_each(|(key, share)| *totals.entry(key).or_insert(0.0) += share);
    let mut totals = Vec::from_iter(totals.into_iter().filter(|&(_, share)| share > 0.0));
    totals.sort_by(|a, b| b.1.total_cmp(&a.1));
    totals
}

fn described(cause: Cause) -> Finding {
    let (code, message, help) = match cause {
        Cause::Scan => (
            "scan",
            "a scan is scalar code, since each step waits for the one before".into(),
            "if the steps need not read the state, write a comprehension or arithmetic on arrays",
        ),
        Cause::Ragged => (
            "ragged_loop",
            "a loop is scalar code, since a slice or loop within it has a different length in each iteration".into(),
            "give every iteration the same length, or put all elements in one array with an index and use `segment_sum`",
        ),
        Cause::MatrixInLoop(name) => (
            "matrix_in_loop",
            format!("a loop is scalar code, since each iteration has its own matrix operation ({name})"),
            "if the matrix is the same in many iterations, compute this once before the loop",
        ),
        Cause::Ode => (
            "ode",
            "an ODE is solved step by step in scalar code, with a sensitivity for each parameter that it reads".into(),
            "looser tolerances take fewer steps, and a closed form takes none",
        ),
        Cause::CopiedState => (
            "copied_state",
            "a scan copies elements of its state from each step to the next".into(),
            "keep in the state only what a step changes",
        ),
        Cause::RepeatedPass => (
            "repeated_pass",
            "each iteration of a loop starts its own pass over the rows".into(),
            "put the loop over the rows outside, or sum a matrix along one axis",
        ),
    };
    Finding { code, line: None, share: None, message, help }
}
