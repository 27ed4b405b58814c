//! Keeping the fit's value of each reduction of its data over rows that are being replaced, so that
//! `(x - mean(x)) / sd(x)` means on new rows what it meant in the fit.

use super::graph::mixes_rows;
use super::{Error, Fit};
use crate::data::{Array, Dataset};
use crate::lower::{Lowering, Space};
use crate::model::{
    Data, DataId, DataKind, Element, Expr, ExprId, From, Loops, Model, Op, Size, Stage, Subscript,
};
use crate::posterior::Reference;

/// The built-ins whose reductions are kept. Those within any other are part of its own working.
const REDUCTIONS: [&str; 13] = [
    "sum",
    "mean",
    "prod",
    "min",
    "max",
    "logsumexp",
    "variance",
    "sd",
    "norm",
    "softmax",
    "log_softmax",
    "segment_sum",
    "bincount",
];

/// What an expression reads of the new files.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reads {
    Nothing,
    /// Only how many rows they have.
    Count,
    Values,
}

pub struct Novelty {
    /// The axes whose positions now stand for other things.
    replaced: Vec<Size>,
    /// Those, and the first axis of any other array whose values have changed.
    rows: Vec<Size>,
    reads: Vec<Reads>,
}

impl Novelty {
    pub fn is_replaced(&self, size: &Size) -> bool {
        self.replaced.contains(size) || self.is_new(size)
    }

    fn is_new(&self, size: &Size) -> bool {
        size.atoms().any(|atom| self.reads[atom.0] > Reads::Nothing)
    }

    fn is_rows(&self, size: &Size) -> bool {
        self.rows.contains(size) || self.is_new(size)
    }

    /// The first expression beneath `roots`, at a stage up to `latest`, that depends on which of
    /// the new rows come together, on their order, or on their number.
    pub fn first_mixing(&self, model: &Model, roots: Vec<ExprId>, latest: Stage) -> Option<ExprId> {
        let mixes = |&id: &ExprId| {
            let is_count = |operand: &ExprId| self.reads[operand.0] == Reads::Count;
            let counts = model[id].element == Element::Real
                && matches!(&model[id].op, Op::Apply(_, operands) if operands.iter().any(is_count));
            let is_rows = |size: &Size| size.as_constant().is_none() && self.is_replaced(size);
            model[id].stage <= latest
                && ((counts && latest > Stage::Data) || mixes_rows(model, id, &is_rows))
        };
        model.reached(roots).into_iter().filter(mixes).min()
    }
}

/// Makes data of each such reduction in `model`, with its fitted value in `dataset`.
pub fn keep(
    fit: &Fit,
    (model, dataset): (&mut Model, &mut Dataset),
    changed: &[DataId],
    replaced: Vec<Size>,
) -> Result<Novelty, Error> {
    let shapes = changed.iter().map(|&id| &fit.model[id].shape);
    let others = shapes.filter(|shape| !shape.iter().any(|size| replaced.contains(size)));
    let rows = others.flat_map(|shape| shape.first()).chain(&replaced).cloned().collect();
    let mut novelty = Novelty { replaced, rows, reads: Vec::new() };
    let loops = Loops::new(&fit.model);
    let kept = find(&fit.model, &loops, changed, &mut novelty);

    // Within loops, a reduction has a value for each iteration.
    let mut tabulating = fit.model.clone();
    let tables = kept.iter().map(|&id| {
        loops.of(id).iter().rev().fold(id, |body, &over| {
            let shape = [&[tabulating[over].length.clone()], &tabulating[body].shape[..]].concat();
            let op = Op::Comprehension { over, body };
            push(&mut tabulating, op, shape, body)
        })
    });
    let tables: Vec<ExprId> = tables.collect();
    let mut lowering = Lowering::new(&tabulating, Space::Declared);
    let lowered: Vec<_> = tables.iter().map(|&table| lowering.expr(table)).collect();
    let reference = Reference::new(&tabulating, &fit.dataset, fit.kernels);
    let mut interpreter = reference.interpreter(&lowering.graph);

    for ((&id, table), lowered) in kept.iter().zip(tables).zip(lowered) {
        let value = interpreter.value(lowered).map_err(|fault| {
            Error::refused(fault.to_string(), "Look for an array over pairs of rows.")
        })?;
        let Expr { shape, element, origin, .. } = tabulating[table].clone();
        let extents = shape.iter().map(|size| reference.length(size)).collect();
        dataset.arrays.push(Some(Array { shape: extents, words: value.words.clone() }));
        let (name, span) = (fit.sources.text(origin.span).to_owned(), origin.span);
        let kind = if element == Element::Int { DataKind::Int } else { DataKind::Real };
        let mut op = Op::Data(DataId(model.data.len()));
        model.data.push(Data {
            from: From::Name(name.clone()),
            name,
            span,
            kind,
            shape: shape.clone(),
        });
        if table != id {
            let counter = |&over| model.exprs.iter().position(|expr| expr.op == Op::Counter(over));
            let counters = loops.of(id).iter().filter_map(counter);
            let subscripts =
                counters.map(|at| Subscript::At { index: ExprId(at), proved: false }).collect();
            op = Op::Index { base: push(model, op, shape, id), subscripts };
        }
        model.exprs[id.0].op = op;
    }
    Ok(novelty)
}

/// Adds an expression with the element type, stage and origin of `like`.
fn push(model: &mut Model, op: Op, shape: Vec<Size>, like: ExprId) -> ExprId {
    model.exprs.push(Expr { op, shape, ..model[like].clone() });
    ExprId(model.exprs.len() - 1)
}

/// The reductions, and what is computed from them and the number of rows, such as `sum(x) / N`.
fn find(model: &Model, loops: &Loops, changed: &[DataId], novelty: &mut Novelty) -> Vec<ExprId> {
    // These say how many rows the data has, as `sum(n)` does in `real[sum(n)]`.
    let lengths: Vec<_> =
        model.data.iter().flat_map(|data| &data.shape).flat_map(Size::atoms).collect();
    let (mut kept, mut is_fitted) = (Vec::new(), Vec::new());
    for (id, expr) in model.exprs.iter().enumerate().map(|(id, expr)| (ExprId(id), expr)) {
        let inputs = model.inputs(id);
        let mut reads = match expr.op {
            Op::Dimension(_) if novelty.replaced.contains(&Size::atom(id)) => Reads::Count,
            Op::Data(data) if changed.contains(&data) => Reads::Values,
            Op::Data(_) if expr.shape.iter().any(|size| novelty.is_replaced(size)) => Reads::Values,
            _ => inputs.iter().map(|input| novelty.reads[input.0]).max().unwrap_or(Reads::Nothing),
        };
        if lengths.contains(&id) {
            reads = reads.min(Reads::Count);
        }
        let is_tabular = |over: &_| {
            model.scans.iter().all(|scan| scan.over != *over)
                && model[*over].first.as_constant() == Some(1)
                && !novelty.is_replaced(&model[*over].length)
        };
        let can_keep = expr.stage <= Stage::Data
            && !lengths.contains(&id)
            && !expr.shape.iter().any(|size| novelty.is_new(size))
            && loops.of(id).iter().all(is_tabular)
            && loops.are_rectangular(model, id);
        let call = model.built_in_around(id);
        let is_reduction = match (&expr.op, call) {
            (Op::Reduce { .. } | Op::SegmentSum { .. }, Some(call)) => {
                REDUCTIONS.contains(&&*call.name)
            }
            (Op::Product(..), call) => call.is_none(),
            _ => false,
        } && mixes_rows(model, id, &|size| novelty.is_rows(size));
        let follows = inputs.iter().any(|input| is_fitted[input.0]);
        let is_scaled = follows && reads == Reads::Count && expr.element == Element::Real;
        // `mean` goes on to divide by a count, whatever that is made of.
        let is_finishing = call.is_some_and(|call| {
            let is_within = |input: ExprId| {
                model.built_in_around(input).is_some_and(|other| other.site == call.site)
            };
            REDUCTIONS.contains(&&*call.name)
                && inputs.iter().any(|&input| is_fitted[input.0] && is_within(input))
        });
        let keeps =
            can_keep && reads > Reads::Nothing && (is_reduction || is_scaled || is_finishing);
        if keeps {
            kept.push(id);
            reads = Reads::Nothing;
        }
        is_fitted.push(keeps || (follows && can_keep && reads == Reads::Nothing));
        novelty.reads.push(reads);
    }
    kept
}
