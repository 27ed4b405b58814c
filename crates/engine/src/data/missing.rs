//! Missing values: an error, or on request the end of their rows.

use std::sync::Arc;

use forge_front::diagnostic::Diagnostic;
use forge_front::model::{Data, DataKind, DimensionId, Model};
use forge_front::source::Span;
use itertools::Itertools;

use super::file::Located;
use super::gather::all;
use super::place::Location;
use super::positions::{self, involves};
use super::shapes::Witness;
use super::values::CellFault;

/// What becomes of a row in which a value is missing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Missing {
    #[default]
    Refuse,
    /// A NaN in JSON is missing too, as it always is in a table.
    Drop,
}

impl Missing {
    pub fn dropped_if(drop: bool) -> Missing {
        if drop { Missing::Drop } else { Missing::Refuse }
    }
}

/// The error for the first missing value, if there is one.
pub fn first_gap(Located { values, place }: &Located) -> Option<Diagnostic> {
    let place = place.element(&values.shape, *values.gaps.first()?);
    Some(CellFault::Missing.error(&place, &values.gap_spelling))
}

/// `drops` says of each array whether its missing values end their rows instead.
pub fn refuse(model: &Model, sources: &[Located], drops: &[bool]) -> Result<(), Vec<Diagnostic>> {
    let checked = model.data.iter().zip(sources).zip(drops).map(|((data, source), drops)| {
        let Some(error) = first_gap(source).filter(|_| !drops) else { return Ok(()) };
        let help = match (rows_of(model, data), source.values.gaps.len()) {
            (Err(_), _) => "fill it in".into(),
            (_, 1) => "fill it in, or leave its row out with ⟨drop-missing⟩".into(),
            (_, count) => format!(
                "`{}` lacks {count} values; fill them in, or leave their rows out with ⟨drop-missing⟩",
                data.name
            ),
        };
        Err(error.help(help).label(data.span, "declared here"))
    });
    all(checked).map(drop)
}

/// Takes each row with a missing value out of every array over its dimension, and says how many
/// there were. The arrays must agree with `witnesses`, which are kept true.
pub fn drop_rows(
    model: &Model,
    sources: &mut [Located],
    witnesses: &mut [Option<Witness>],
    drops: &[bool],
) -> Result<Vec<Diagnostic>, Vec<Diagnostic>> {
    let losses =
        all(model.data.iter().zip(&mut *sources).zip(drops).map(|((data, source), drops)| {
            if *drops && matches!(data.kind, DataKind::Real) {
                source.values.take_nan_as_missing();
            }
            let Some(gap) = first_gap(source) else { return Ok(None) };
            rows_of(model, data).map(Some).map_err(|(span, reason)| {
                let help = "⟨drop-missing⟩ cannot drop it: fill it in, or mend the file by hand; a \
                        model that needs the rows' numbers can read them from a column";
                gap.label(span, reason).help(help)
            })
        }))?;
    let mut drops = Vec::new();
    for (id, witness) in witnesses.iter_mut().enumerate() {
        let id = DimensionId(id);
        let lacking: Vec<_> = (0..sources.len()).filter(|&at| losses[at] == Some(id)).collect();
        let Some(witness) = witness.as_mut().filter(|_| !lacking.is_empty()) else { continue };
        let (dropped, report) = survey(model, id, witness.size, &lacking, sources);
        if dropped.len() == witness.size {
            let message = format!("every row of `{}` has a missing value", model[id].name);
            let error = Diagnostic::error("data::missing_value", message);
            return Err(vec![Diagnostic { labels: report.labels, ..error }]);
        }
        witness.size -= dropped.len();
        witness.reason = format!("⟨drop-missing⟩ leaves {} rows", witness.size);
        drops.push((id, dropped, report));
    }
    for (data, Located { values, place }) in model.data.iter().zip(sources) {
        for (axis, size) in data.shape.iter().enumerate() {
            let drop = drops.iter().find(|drop| Some(drop.0) == model.dimension_of(size));
            // An empty array need not show its inner axes.
            if let Some((_, dropped, _)) = drop.filter(|_| values.shape.get(axis) > Some(&0)) {
                if matches!(data.kind, DataKind::Index(_)) {
                    values.note_dropped_labels(axis, dropped);
                }
                // Gaps are only in dropped rows, which are along the first axis.
                values.gaps = Vec::new();
                values.remove(axis, dropped);
                let (whole, dropped) = (Box::new(place.clone()), dropped.clone());
                *place = Location::Thinned { whole, axis, dropped };
            }
        }
    }
    Ok(drops.into_iter().map(|(.., report)| report).collect())
}

/// The rows that go, in order, and the report of that.
fn survey(
    model: &Model,
    id: DimensionId,
    rows: usize,
    lacking: &[usize],
    sources: &[Located],
) -> (Arc<[usize]>, Diagnostic) {
    let mut report = Diagnostic::warning("data::dropped", "");
    let mut dropped = Vec::new();
    for &at in lacking {
        let Located { values, place } = &sources[at];
        let width = values.count() / rows;
        let own = values.gaps.iter().map(|offset| offset / width).dedup().collect_vec();
        let text = match (own.len(), place.at(&[own[0]])) {
            (1, first) => format!("missing at {first}"),
            (count, first) => format!("missing in {count} rows, first at {first}"),
        };
        report = report.label(model.data[at].span, text);
        dropped.extend(own);
    }
    dropped.sort_unstable();
    dropped.dedup();
    let (count, left, name) = (dropped.len(), rows - dropped.len(), &model[id].name);
    report.message =
        format!("dropped {count} of {rows} rows for missing values, so `{name}` is {left}");
    (dropped.into(), report)
}

/// The dimension from which a row of `data` can be dropped, or else where and why it cannot.
fn rows_of(model: &Model, data: &Data) -> Result<DimensionId, (Span, String)> {
    let Some(rows) = data.shape.first() else {
        return Err((data.span, "a single value has no row to drop".into()));
    };
    let Some(id) = model.dimension_of(rows) else {
        return Err((data.span, "its length is not a dimension that the data sizes".into()));
    };
    let name = &model[id].name;
    for other in &model.data {
        if matches!(&other.kind, DataKind::Index(size) if involves(model, size, id)) {
            return Err((other.span, format!("this refers to the rows of `{name}`")));
        }
        if other.shape.iter().any(|size| size != rows && involves(model, size, id)) {
            return Err((other.span, format!("its size is computed from `{name}`")));
        }
    }
    match positions::first_use(model, rows, id) {
        Some((span, what)) => Err((span, format!("this {what} of the rows of `{name}`"))),
        None => Ok(id),
    }
}
