//! Compiled code only says that something failed. This finds the statement, the row and the values.

use forge_compiler::ir::Kind;
use forge_compiler::lower::{Lowering, Probe, Space};
use forge_front::diagnostic::Diagnostic;
use forge_front::model::{DataId, DataKind, Enclosing, ExprId, Model, Op, Term};
use forge_inference::density::Fault;
use itertools::Itertools;

use crate::environment::Environment;

/// The first element that a probe finds.
struct Offender {
    /// Such as `t = 3, row 2`; empty for a scalar.
    place: String,
    /// The value of the outermost loop or index.
    outermost: Option<u64>,
    values: Vec<String>,
}

fn find(
    env: &Environment,
    space: Space,
    within: &[Enclosing],
    rows_of: Option<DataId>,
    probe: impl FnOnce(&mut Lowering) -> Option<Probe>,
) -> Option<Offender> {
    let mut lowering = Lowering::new(env.model, space);
    let (Probe { scopes, loops, at, values }, graph) = (probe(&mut lowering)?, &lowering.graph);
    let words =
        env.interpreter(graph).first(&scopes, &[&loops[..], &at, &values].concat()).ok()??;
    let (counters, rest) = words.split_at(loops.len());
    let (at, words) = rest.split_at(at.len());

    let loops = within.iter().filter_map(|enclosing| match enclosing {
        Enclosing::Loop(over) => Some(&env.model[*over]),
        Enclosing::Branch(..) => None,
    });
    // A loop that the compiler made runs along an array, so its counter is an index.
    let (mut place, mut indices) = (Vec::new(), Vec::new());
    for (over, &value) in loops.zip(counters) {
        match &over.name {
            Some(name) => place.push(format!("{name} = {}", value as i64)),
            None => indices.push(value),
        }
    }
    indices.extend(at.iter().map(|index| index + 1));
    match indices[..] {
        [] => {}
        [row] => place.push(format!("row {row}")),
        _ => place.push(format!("element {indices:?}")),
    }
    let mut place = place.join(", ");
    if let Some(data) = rows_of {
        let row = indices.first().map_or(0, |row| row.saturating_sub(1) as usize);
        let file = env.dataset.place(data, row);
        place = if place.is_empty() { file } else { format!("{place}: {file}") };
    }
    let show = |(&id, &word)| match graph.kind(id) {
        Kind::Real => show_real(f64::from_bits(word)),
        _ => (word as i64).to_string(),
    };
    let outermost = counters.first().or(indices.first()).copied();
    Some(Offender { place, outermost, values: values.iter().zip(words).map(show).collect() })
}

fn show_real(x: f64) -> String {
    format!("{x:?}").trim_end_matches(".0").into()
}

fn in_brackets(place: &str) -> String {
    if place.is_empty() { String::new() } else { format!(" ({place})") }
}

/// The error of the first of these checks that fails.
pub fn first_failure(
    env: &Environment,
    space: Space,
    mut checks: impl Iterator<Item = usize>,
) -> Option<Diagnostic> {
    checks.find_map(|check| {
        let check = &env.model.checks[check];
        let found =
            find(env, space, &check.within, check.rows_of, |lowering| lowering.probe_check(check))?;
        let mut error = check.error.clone();
        for (index, value) in found.values.iter().enumerate() {
            error.message = error.message.replace(&format!("{{{index}}}"), value);
        }
        error.message += &in_brackets(&found.place);
        Some(error)
    })
}

/// Like `first_failure`, where compiled code has seen one of them fail.
pub fn failed_check(
    env: &Environment,
    space: Space,
    checks: impl Iterator<Item = usize>,
) -> Diagnostic {
    first_failure(env, space, checks).unwrap_or_else(unexplained)
}

pub fn out_of_memory() -> Diagnostic {
    Diagnostic::error("limit::memory", Fault::Memory.to_string())
        .help("look for a size that is larger than you meant, or an array over pairs of rows")
}

pub fn failed_load(fault: Fault) -> Diagnostic {
    match fault {
        Fault::Memory => out_of_memory(),
        _ => bug("forge has a bug: a process lacks rows that it needs"),
    }
}

pub fn bug(bug: impl ToString) -> Diagnostic {
    Diagnostic::error("run::compiler", bug.to_string())
}

/// A fault in the words of its cause, where that is known.
pub fn caused(code: &'static str, fault: Fault, cause: Option<impl ToString>) -> Diagnostic {
    Diagnostic::error(code, cause.map_or(fault.to_string(), |cause| cause.to_string()))
}

pub fn unexplained() -> Diagnostic {
    let message = "a check on the model's values failed, by no more than rounding";
    Diagnostic::error("run::check", message)
}

/// The first statement that adds something that is not finite.
pub fn broken_term(
    env: &Environment,
    space: Space,
    failed_solves: u64,
    report: impl Fn(String) -> Diagnostic,
) -> Option<Diagnostic> {
    let (model, terms) = (env.model, &env.model.terms);
    // The interpreter would take minutes to give up on a solve as compiled code did.
    if failed_solves > 0 {
        let solving = terms.iter().filter(|term| solves_ode(model, term.value));
        let report = report("the ODE solver gave up, which makes the density zero".into()).help(
            "look for times that do not ascend, a slope that is not finite, a stiff or exploding \
                 solution, or a switch that changes without end",
        );
        let label = |report: Diagnostic, term: &Term| report.label(term.span, "uses an `ode`");
        return Some(solving.fold(report, label));
    }
    let (term, found) =
        terms.iter().find_map(|term| Some((term, find_in_term(env, space, term)?)))?;
    let density = if found.values[0] == "inf" { "infinite" } else { "zero" };
    let shown = term.shown.iter().zip(&found.values[1..]);
    let shown = shown.map(|((name, _), value)| format!("{name} = {value}")).join(", ");
    let text = if shown.is_empty() { format!("this adds {}", found.values[0]) } else { shown };
    let message =
        format!("this statement makes the density {density}{}", in_brackets(&found.place));
    let help = found.outermost.and_then(|row| other_columns(env, term, row));
    Some(Diagnostic { help, ..report(message).label(term.span, text) })
}

fn find_in_term(env: &Environment, space: Space, term: &Term) -> Option<Offender> {
    let model = env.model;
    let rows_of = term.shown.first().and_then(|&(_, value)| match model[value].op {
        Op::Data(data) => Some(data),
        _ => None,
    });
    find(env, space, &term.within, rows_of, |lowering| lowering.probe_term(term))
}

/// One row, from 1, of the numbers that a term reads besides what it observes. The fault may lie
/// there, as with a weight of 0.
fn other_columns(env: &Environment, term: &Term, row: u64) -> Option<String> {
    const SHOWN: usize = 8;
    let Environment { model, dataset, .. } = env;
    let outer = Enclosing::loops(&term.within).next().map(|over| &model[over].length);
    let rows = outer.or(model[term.value].shape.first())?;
    let mut read = Vec::from_iter(model.dependencies([term.value]).iter());
    read.retain(|&id| term.shown.first().is_none_or(|observed| observed.1 != id));
    read.sort_unstable();
    let cells = read.into_iter().filter_map(|id| {
        let Op::Data(data) = model[id].op else { return None };
        (model[data].shape == std::slice::from_ref(rows)).then_some(())?;
        let (first, words) = dataset.words(data);
        let word = *words.get((row as usize).checked_sub(1 + first)?)?;
        let value = match model[data].kind {
            DataKind::Real => show_real(f64::from_bits(word)),
            DataKind::Int => (word as i64).to_string(),
            DataKind::Index(_) => return None,
        };
        Some(format!("{} = {value}", model[data].name))
    });
    let cells = Some(cells.take(SHOWN).join(", ")).filter(|cells| !cells.is_empty())?;
    let advice = "if the fault is there, mend that row or skip it with `if`";
    Some(format!("row {row} of the data has {cells}; {advice}"))
}

pub fn solves_ode(model: &Model, root: ExprId) -> bool {
    model.dependencies([root]).has(|op| matches!(op, Op::Ode(_)))
}

pub fn cannot_start(message: String) -> Diagnostic {
    Diagnostic::error("run::start", format!("cannot start: {message}"))
}

pub fn not_finite(values: &[f64]) -> bool {
    values.iter().any(|x| !x.is_finite())
}
