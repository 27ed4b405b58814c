//! Puts violations into the model's own words, once for each fault.

use rustc_hash::FxHashMap as Map;

use super::Placement;
use super::axes::{RowAxis, Witness};
use super::violation::{Cause, Violation, add_sources, coupling_built_in};
use crate::diagnostic::{Diagnostic, listed};
use crate::model::{DataId, Model, Origin};
use crate::source::{Sources, Span};

/// Beyond this many, further places add nothing but length.
const MOST_PLACES: usize = 4;

/// Violations that the user sees as one.
struct ReportedFault<'m> {
    cause: Cause,
    /// The built-in that the user called, if the violation is inside one.
    name: Option<&'m str>,
    data: Vec<DataId>,
    /// In the user's own text.
    places: Vec<Origin>,
    violations: Vec<usize>,
}

/// The faults in source order, and the index of the one that covers each violation.
pub(super) fn faults(
    model: &Model,
    sources: &Sources,
    axes: &[RowAxis],
    violations: &[Violation],
) -> (Vec<Diagnostic>, Vec<usize>) {
    let mut faults = merged(by_operation(model, violations), sources);
    faults.sort_by_key(|fault| fault.places[0].span);
    let mut fault_of = vec![0; violations.len()];
    for (at, fault) in faults.iter().enumerate() {
        fault.violations.iter().for_each(|&violation| fault_of[violation] = at);
    }
    let mut superseded = vec![Vec::new(); faults.len()];
    for (at, violation) in violations.iter().enumerate().rev() {
        if let Some(better) = violation.superseded_by {
            fault_of[at] = fault_of[better];
            superseded[fault_of[at]].push(violation);
        }
    }
    let reporter = Reporter { model, sources, axes, violations };
    let worded = faults.iter().zip(&superseded).map(|(fault, moves)| reporter.word(fault, moves));
    (worded.collect(), fault_of)
}

/// `placements` are what the data would get with no `replicate`.
pub(super) fn idle_statements(model: &Model, placements: &[Placement]) -> Vec<Diagnostic> {
    let idle = model.placements.iter();
    let idle = idle.filter(|statement| placements[statement.data.0] == Placement::Replicated);
    let warnings = idle.map(|statement| {
        let name = &model[statement.data].name;
        let (verb, reason) = match statement.sharded {
            true => ("shard", "has no more than one row"),
            false => ("replicate", "has no row axis"),
        };
        Diagnostic::warning("shard::no_effect", format!("`{verb} {name}` changes nothing"))
            .label(statement.span, format!("`{name}` {reason}"))
            .help("every device has all of it in any case, so this can be left out")
    });
    warnings.collect()
}

/// A built-in is one operation, however many of its parts are at fault.
fn by_operation<'m>(model: &'m Model, violations: &[Violation]) -> Vec<ReportedFault<'m>> {
    let (mut faults, mut by_call) = (Vec::new(), Map::default());
    for (at, violation) in violations.iter().enumerate() {
        if violation.superseded_by.is_some() {
            continue;
        }
        let call = model.built_ins(violation.origin).last();
        let own = call.map_or(faults.len(), |call| *by_call.entry(call).or_insert(faults.len()));
        if own == faults.len() {
            let (named, cause) = match coupling_built_in(model, violation.origin) {
                Some((named, cause)) => (Some(named), cause),
                None => (call, violation.cause),
            };
            faults.push(ReportedFault {
                cause,
                name: named.map(|call| &model[call].name[..]),
                data: Vec::new(),
                places: vec![model.written(violation.origin)],
                violations: Vec::new(),
            });
        }
        add_sources(&mut faults[own].data, &violation.sources);
        faults[own].violations.push(at);
    }
    faults
}

/// Joins what one line does in one way to the same data, such as both slices of a lag.
fn merged<'m>(faults: Vec<ReportedFault<'m>>, sources: &Sources) -> Vec<ReportedFault<'m>> {
    let (mut kept, mut by_line): (Vec<ReportedFault>, _) = (Vec::new(), Map::default());
    for fault in faults {
        let (span, code) = (fault.places[0].span, fault.cause.code());
        let line = sources.file(span.file).text[..span.start].rfind('\n');
        let data = (!fault.cause.is_pairwise()).then(|| fault.data.clone());
        let own = *by_line.entry((span.file, line, code, fault.name, data)).or_insert(kept.len());
        match kept.get_mut(own) {
            Some(first) => {
                add_sources(&mut first.data, &fault.data);
                first.places.extend(fault.places);
                first.violations.extend(fault.violations);
            }
            None => kept.push(fault),
        }
    }
    kept
}

struct Reporter<'a> {
    model: &'a Model,
    sources: &'a Sources,
    axes: &'a [RowAxis],
    violations: &'a [Violation],
}

impl Reporter<'_> {
    fn word(&self, fault: &ReportedFault, moves: &[&Violation]) -> Diagnostic {
        let model = self.model;
        let names: Vec<&str> = fault.data.iter().map(|&data| &model[data].name[..]).collect();
        let axes = self.axes_of(&fault.data);
        let axis = axes.first().map_or("N".into(), |axis| model.describe_size(&axis.size));
        let subject = fault.name.map_or("this".into(), |name| format!("`{name}`"));
        let message = message(fault.cause, &subject, &listed(&names), &axis);

        let mut labels: Vec<(Span, String)> = Vec::new();
        let places = fault.places.iter().take(MOST_PLACES);
        labels.extend(places.clone().map(|place| (place.span, label(fault.cause).into())));
        for &violation in fault.violations.iter().take(MOST_PLACES) {
            labels.extend(self.circumstances(fault.cause, &self.violations[violation]));
        }
        for moved in moves.iter().take(MOST_PLACES) {
            labels.push((model.written(moved.origin).span, "its rows are not first here".into()));
        }
        for place in places {
            let calls =
                model.calls_from(place.call).map(|call| &model[call]).filter(|call| !call.built_in);
            labels.extend(calls.map(|call| (call.site.span, format!("through `{}`", call.name))));
        }
        labels.extend(axes.into_iter().flat_map(|axis| self.provenance(axis)));

        let replicate = format!("`replicate {}` gives every device all the rows", names.join(", "));
        let advice = advice(fault.cause, &axis).map_or(String::new(), |advice| advice + "; or ");
        let help = format!(
            "{advice}{replicate}. Without `⟨shard on⟩`, the chains run in parallel instead"
        );
        let mut error =
            Diagnostic::error(fault.cause.code(), format!("cannot shard: {message}")).help(help);
        for (span, text) in labels {
            let is_new = error.labels.iter().all(|label| !self.collide(label.span, span));
            if is_new && !self.sources.file(span.file).built_in {
                error = error.label(span, text);
            }
        }
        error
    }

    /// Labels that overlap within a line cannot both be drawn in their places.
    fn collide(&self, a: Span, b: Span) -> bool {
        let is_one_line = |span| !self.sources.text(span).contains('\n');
        let overlap = a.file == b.file && a.start < b.end && b.start < a.end;
        a == b || overlap && is_one_line(a) && is_one_line(b)
    }

    fn axes_of(&self, data: &[DataId]) -> Vec<&RowAxis> {
        let own = |&data: &DataId| {
            let mut sizes = self.model[data].shape.iter();
            sizes.find_map(|size| self.axes.iter().find(|axis| axis.size == *size))
        };
        data.iter().filter_map(own).collect()
    }

    /// The user's loops and subscripts that lead to a violation.
    fn circumstances(&self, cause: Cause, violation: &Violation) -> Vec<(Span, String)> {
        let model = self.model;
        let loops = violation.loops.iter().map(|&over| &model[over]).filter_map(|range| {
            let name = range.name.as_ref()?;
            let role = if cause.is_pairwise() { "runs over the rows" } else { "is counted here" };
            Some((range.span, format!("`{name}` {role}")))
        });
        let reads = violation.reads.iter().filter_map(|&read| match cause {
            Cause::Declared(_) => Some((model.written(model[read].origin).span, "used here")),
            _ if violation.loops.iter().all(|&over| model[over].name.is_none()) => None,
            _ => Some((model[read].origin.span, "one row is read here")),
        });
        loops.chain(reads.map(|(span, text)| (span, text.into()))).collect()
    }

    fn provenance(&self, axis: &RowAxis) -> [(Span, String); 2] {
        let (data, size) = (&self.model[axis.data], self.model.describe_size(&axis.size));
        let (span, how) = match axis.witness {
            Witness::Observed(span) => (span, "observed"),
            Witness::Named(span) => (span, "named by `shard`"),
        };
        [
            (data.span, format!("{size} is a row axis, because `{}` is {how}", data.name)),
            (span, format!("`{}` is {how} here", data.name)),
        ]
    }
}

fn message(cause: Cause, subject: &str, data: &str, axis: &str) -> String {
    use Cause::*;
    match cause {
        Element => format!("{subject} picks a row of {data} by its position"),
        Slice => format!("{subject} takes only some rows of {data}"),
        Recurrence => format!("this `scan` carries a state from one row of {data} to the next"),
        Along => format!("{subject} works along the rows of {data}"),
        TwoRows => format!("{subject} pairs each row with other rows of {data}"),
        Nested => format!("{subject} goes over all the rows of {data} once for each row"),
        Contraction => format!("`@` sums over the rows of {data}"),
        Matrix => format!("{subject} needs all the rows of {data} at once"),
        Density => format!("{subject} makes the rows of {data} one joint value"),
        Gather => format!("{subject} looks up rows of {data} by index"),
        Groups => format!("{subject} adds up the rows of {data} by group"),
        Moved => format!("{subject} puts another axis before the rows of {data}"),
        Declared(_) => format!("{data} has the row axis {axis}, but not in first place"),
    }
}

fn label(cause: Cause) -> &'static str {
    match cause {
        Cause::Element => "that row may be on another device",
        Cause::Slice => "a slice shifts rows between devices",
        Cause::Recurrence => "each row waits for the one before it",
        Cause::Along => "this needs the rows in order, on one device",
        Cause::TwoRows => "two rows meet here",
        Cause::Nested => "a loop over rows inside another",
        Cause::Contraction => "the row axis is the inner axis of this product",
        Cause::Matrix => "linear algebra across rows",
        Cause::Density => "its rows are not independent",
        Cause::Gather => "those rows may be on other devices",
        Cause::Groups => "a group's rows may be on several devices",
        Cause::Moved => "the row axis must stay first",
        Cause::Declared(_) => "only a first axis can be shared out",
    }
}

fn advice(cause: Cause, axis: &str) -> Option<String> {
    use Cause::*;
    let lag = "a lag can be a column of the data, and `if` can leave rows out";
    Some(match cause {
        Element => format!("a loop over all of `1:{axis}` may read its own row, so {lag}"),
        Slice => lag.into(),
        Recurrence | Along => "independent series can each be one row, as in `real[N, T]`".into(),
        TwoRows => "rows can meet through a reduction, such as `sum` or `mean`".into(),
        Nested => "a `sum` over the rows works if it is the same for every row".into(),
        Contraction => format!(
            "write it as a `sum`: `sum(u * v)` for `u @ v`, and \
             `sum(columns(v) * X, over = {axis})` for `v @ X`"
        ),
        Density => "rows that are independent given a parameter for each can be sharded".into(),
        Groups => "a `sum` for each group works, as in `[sum(x * (g == j)) for j in 1:J]`".into(),
        Moved => "keep the rows first, as `columns(a, b)` and `X @ beta` do".into(),
        Declared(_) => format!("store it with {axis} first"),
        Matrix | Gather => return None,
    })
}
