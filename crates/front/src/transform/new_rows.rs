//! Which reductions over the rows keep their fitted values when new rows take the place of the fit's.
//! Those that the log density uses do, such as the `mean(x)` that centres a predictor, since the
//! parameters were fitted to them. Any other is taken over the new rows.

use rustc_hash::{FxHashMap as Map, FxHashSet as Set};

use crate::model::{
    CallId, DataId, Dependencies, Element, Expr, ExprId, Loops, Model, Op, Scalar, Size, Stage,
};

/// The built-ins that reduce. The reductions within any other are part of its own working.
const REDUCTIONS: [&str; 17] = [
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
    "quantile",
    "median",
    "correlation",
    "smooth",
];

/// What an expression reads of the new files.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reads {
    Nothing,
    /// Only how many rows they have.
    Count,
    Values,
}

/// What the new rows change in a model.
#[derive(Default)]
pub struct RowChange {
    /// Of the fit's model.
    pub loops: Loops,
    /// The arrays whose values have changed.
    changed: Vec<DataId>,
    /// The axes whose positions now stand for other things.
    replaced: Vec<Size>,
    /// Those, and the first axis of any other array whose values have changed.
    rows: Vec<Size>,
    reads: Vec<Reads>,
    /// The reductions that keep their fitted values, in order, with what is computed from them and
    /// the number of rows, such as `sum(x) / N`.
    pub kept: Vec<ExprId>,
    /// Each operation that takes the fit's number of rows, as in `N * w / sum(w)`, with that operand.
    pub counts: Vec<(ExprId, ExprId)>,
    /// The operations in which a number of rows would count as such a factor.
    scalings: Set<ExprId>,
    /// The rows of data that the log density measures other rows against, as in `x - first(x)`.
    origins: Set<ExprId>,
}

/// An output that takes one reduction from the fit and another over the new rows.
pub struct MixedReductions {
    pub fitted: ExprId,
    pub new: ExprId,
}

impl RowChange {
    pub fn new(model: &Model, changed: Vec<DataId>, replaced: Vec<Size>) -> Self {
        let shapes = changed.iter().map(|&id| &model[id].shape);
        let others = shapes.filter(|shape| !shape.iter().any(|size| replaced.contains(size)));
        let rows = others.flat_map(|shape| shape.first()).chain(&replaced).cloned().collect();
        let loops = Loops::new(model);
        let mut change = RowChange { loops, changed, replaced, rows, ..Self::default() };
        change.trace(model, &|id| model[id].stage <= Stage::Data);
        let density = model.dependencies(model.density_roots());
        change.origins = change.origins(model, &density);
        // What goes into the rows of the log density, as `mean(f)` does in `f - mean(f)`. A total of
        // the log density itself does not.
        let given_to_rows =
            model.dependencies(density.iter().filter(|&id| change.is_by_row(model, id)));
        let is_summary = |id: ExprId| model[id].stage <= Stage::Data || given_to_rows.contains(id);
        let is_varying = |id: ExprId| model[id].stage == Stage::Parameter;
        change.trace(model, &|id| is_summary(id) || is_varying(id) && !density.contains(id));
        let repeats = repeats(model, &change.loops, &change.kept, &density);
        let used = model.dependencies(repeats);
        change.scalings = arithmetic_on_reals(model, &given_to_rows);
        change.trace(model, &|id| {
            if density.contains(id) { is_summary(id) } else { used.contains(id) }
        });
        change
    }

    pub fn is_replaced(&self, size: &Size) -> bool {
        self.replaced.contains(size) || self.is_new(size)
    }

    fn is_new(&self, size: &Size) -> bool {
        size.atoms().any(|atom| self.reads[atom.0] > Reads::Nothing)
    }

    fn is_rows(&self, size: &Size) -> bool {
        self.rows.contains(size) || self.is_new(size)
    }

    fn is_by_row(&self, model: &Model, id: ExprId) -> bool {
        let lengths = self.loops.of(id).iter().map(|&over| &model[over].length);
        lengths.chain(&model[id].shape).any(|size| self.is_replaced(size))
    }

    /// Single rows of predictors that go, by arithmetic alone, into every row. One that is repeated
    /// outside the log density is a candidate too.
    fn origins(&self, model: &Model, density: &Dependencies) -> Set<ExprId> {
        let is_arithmetic = |id: ExprId| matches!(model[id].op, Op::Apply(..));
        let rows = density.iter().filter(|&id| is_arithmetic(id) && self.is_by_row(model, id));
        let used = model.dependencies_until(rows, |id| !is_arithmetic(id));
        let observed = model.ingredients(model.observations.iter().map(|taken| taken.value)).data();
        let is_origin = |&id: &ExprId| {
            matches!(model[id].op, Op::Index { .. })
                && model[id].stage <= Stage::Data
                && is_written_or_in(model, id, &["first", "last"])
                && !self.is_by_row(model, id)
                && self.joins_rows(model, id)
                && !model.ingredients([id]).data().iter().any(|data| observed.contains(data))
        };
        let outside = model.ids().filter(|&id| !density.contains(id));
        used.iter().chain(outside).filter(is_origin).collect()
    }

    /// A forward data-flow pass. It finds what each expression reads of the new rows, if the
    /// reductions that `may_keep` allows are kept.
    fn trace(&mut self, model: &Model, may_keep: &dyn Fn(ExprId) -> bool) {
        // These say how many rows the data has, as `sum(n)` does in `real[sum(n)]`.
        let lengths: Vec<_> =
            model.data.iter().flat_map(|data| &data.shape).flat_map(Size::atoms).collect();
        let mut is_fitted = vec![false; model.exprs.len()];
        (self.reads, self.kept, self.counts) =
            (vec![Reads::Nothing; model.exprs.len()], vec![], vec![]);
        for id in model.in_order(model.ids()) {
            let expr = &model[id];
            let inputs = model.inputs(id);
            let mut reads = match expr.op {
                Op::Dimension(_) if self.replaced.contains(&Size::atom(id)) => Reads::Count,
                Op::Data(data) if self.changed.contains(&data) => Reads::Values,
                Op::Data(_) if expr.shape.iter().any(|size| self.is_replaced(size)) => {
                    Reads::Values
                }
                _ => inputs.iter().map(|input| self.reads[input.0]).max().unwrap_or(Reads::Nothing),
            };
            if lengths.contains(&id) {
                reads = reads.min(Reads::Count);
            }
            let is_tabular = |over: &_| {
                model.scans.iter().all(|scan| scan.over != *over)
                    && model[*over].first.as_constant() == Some(1)
                    && !self.is_replaced(&model[*over].length)
            };
            let can_keep = may_keep(id)
                && !lengths.contains(&id)
                && !expr.shape.iter().any(|size| self.is_new(size))
                && self.loops.of(id).iter().all(is_tabular)
                && self.loops.are_rectangular(model, id);
            let is_reduction = self.origins.contains(&id)
                || reduces(model, id) && model.mixes_rows(id, |size| self.is_rows(size));
            let follows = inputs.iter().any(|input| is_fitted[input.0]);
            let is_scaled = follows && reads == Reads::Count && expr.element == Element::Real;
            // `mean` goes on to divide by a count, whatever that is made of.
            let is_finishing = reducing_call(model, id).is_some_and(|call| {
                let is_within = |input: ExprId| reducing_call(model, input) == Some(call);
                inputs.iter().any(|&input| is_fitted[input.0] && is_within(input))
            });
            let keeps =
                can_keep && reads > Reads::Nothing && (is_reduction || is_scaled || is_finishing);
            if keeps {
                self.kept.push(id);
                reads = Reads::Nothing;
            } else if self.scalings.contains(&id) {
                let (counts, others): (Vec<_>, Vec<_>) =
                    model.operands(&expr.op).into_iter().partition(|&operand| {
                        let Expr { element, shape, .. } = &model[operand];
                        self.reads[operand.0] == Reads::Count
                            && (*element, shape.len(), self.loops.of(operand).len())
                                == (Element::Int, 0, 0)
                    });
                if !counts.is_empty() {
                    reads =
                        others.iter().map(|id| self.reads[id.0]).max().unwrap_or(Reads::Nothing);
                    self.counts.extend(counts.into_iter().map(|count| (id, count)));
                }
            }
            is_fitted[id.0] = keeps || (follows && can_keep && reads == Reads::Nothing);
            self.reads[id.0] = reads;
        }
        self.kept.sort_unstable();
    }

    fn counts_rows(&self, model: &Model, id: ExprId) -> bool {
        let is_count = |&operand: &ExprId| {
            self.reads.get(operand.0) == Some(&Reads::Count)
                && !self.counts.contains(&(id, operand))
        };
        model[id].element == Element::Real
            && matches!(&model[id].op, Op::Apply(_, operands) if operands.iter().any(is_count))
    }

    fn joins_rows(&self, model: &Model, id: ExprId) -> bool {
        model.mixes_rows(id, |size| size.as_constant().is_none() && self.is_replaced(size))
    }

    /// The first expression beneath the `roots` of a `~` that depends on which of the new rows come
    /// together, on their order, or on their number.
    pub fn first_joining(&self, model: &Model, roots: Vec<ExprId>) -> Option<ExprId> {
        let joins = |&id: &ExprId| self.counts_rows(model, id) || self.joins_rows(model, id);
        model.dependencies(roots).iter().filter(joins).min()
    }

    /// The same for an output, in which reductions and all that parameters go into are meant to
    /// take in the new rows together.
    pub fn first_stepping(&self, model: &Model, roots: Vec<ExprId>) -> Option<ExprId> {
        let steps = |&id: &ExprId| {
            model[id].stage <= Stage::Data && !reduces(model, id) && self.joins_rows(model, id)
        };
        model.dependencies(roots).iter().filter(steps).min()
    }

    /// Whether `output`, in the fit's own `model`, combines the two kinds of reduction. A fitted one
    /// does not count where it is part of what a distribution is given, as in the mean of a linear
    /// predictor, nor where it reads `absent` data and so can have no other meaning.
    pub fn mixed_reductions_in(
        &self,
        model: &Model,
        output: ExprId,
        absent: &[DataId],
    ) -> Option<MixedReductions> {
        let is_kept = |id: ExprId| self.kept.binary_search(&id).is_ok();
        let own = model.dependencies_until([output], is_kept);
        let is_new = |&id: &ExprId| {
            !is_kept(id)
                && (self.counts_rows(model, id) || reduces(model, id) && self.joins_rows(model, id))
        };
        if !own.iter().any(is_kept) || !own.iter().any(|id| is_new(&id)) {
            return None;
        }

        let density = model.dependencies(model.density_roots());
        let taken = model.observations.iter().filter(|taken| density.contains(taken.result));
        let given = model.dependencies(
            taken.flat_map(|taken| taken.distribution.all_arguments().chain([taken.value])),
        );
        let is_given = |id: ExprId| {
            !is_kept(id) && given.iter().any(|other| model.same_in_loops(id, other, &self.loops))
        };
        let data_of = |id: ExprId| model.dependencies([id]).data();
        let is_raw = |&id: &ExprId| {
            model[id].stage <= Stage::Data && !model.dependencies([id]).iter().any(is_kept)
        };
        let summarised: Vec<_> =
            own.iter().filter(is_new).filter(is_raw).flat_map(data_of).collect();
        // Even in a column that a distribution is given, `w / sum(w)` is a share of the fit's rows,
        // and the fit's `mean(x)` does not go with a new `sd(x)`.
        let exposed = |column: ExprId| {
            let beneath = model.dependencies([column]);
            let is_divisor = |id| {
                beneath.has(|op| matches!(op, Op::Apply(Scalar::Divide, sides) if sides[1] == id))
            };
            let is_total = |id| {
                reducing_call(model, id)
                    .is_some_and(|call| matches!(&*model[call].name, "sum" | "mean"))
            };
            let is_summarised = |id| data_of(id).iter().any(|data| summarised.contains(data));
            let kept = beneath.iter().filter(|&id| is_kept(id));
            kept.filter(|&id| is_total(id) && is_divisor(id) || is_summarised(id)).collect()
        };
        let open = model.search([output], |id| match model[id].stage {
            _ if is_kept(id) => Vec::new(),
            Stage::Parameter if is_given(id) => Vec::new(),
            Stage::Data if self.is_by_row(model, id) && is_given(id) => exposed(id),
            _ => model.inputs(id),
        });
        let has_new_value = |id: ExprId| !data_of(id).iter().any(|data| absent.contains(data));
        let fitted = open.iter().filter(|&id| is_kept(id) && has_new_value(id)).min()?;
        Some(MixedReductions { fitted, new: open.iter().filter(is_new).min()? })
    }
}

/// Whether the user wrote an operation, or the call of one of `built_ins` that it is part of.
fn is_written_or_in(model: &Model, id: ExprId, built_ins: &[&str]) -> bool {
    model.built_in_around(id).is_none_or(|call| built_ins.contains(&&*call.name))
}

/// The arithmetic that the user wrote to give reals, and its products of ints. Other arithmetic on
/// ints may be for a size or a subscript.
fn arithmetic_on_reals(model: &Model, among: &Dependencies) -> Set<ExprId> {
    let is_written = |id| is_written_or_in(model, id, &["sqrt", "log", "square"]);
    let is_real =
        |id: ExprId| matches!(model[id].op, Op::Apply(..)) && model[id].element == Element::Real;
    let on_reals = among.iter().filter(|&id| is_real(id) && is_written(id));
    let is_product =
        |&id: &ExprId| matches!(model[id].op, Op::Apply(Scalar::Multiply, _)) && is_written(id);
    let products =
        |id: ExprId| model.operands(&model[id].op).into_iter().filter(is_product).collect();
    model.search(on_reals, products).iter().collect()
}

/// The user's call of one of `REDUCTIONS` that an operation is part of.
fn reducing_call(model: &Model, id: ExprId) -> Option<CallId> {
    let call = model.built_ins(model[id].origin).last();
    call.filter(|&call| REDUCTIONS.contains(&&*model[call].name))
}

/// Whether an operation is a reduction that the user wrote, along whichever axis.
fn reduces(model: &Model, id: ExprId) -> bool {
    match model[id].op {
        Op::Reduce { .. } | Op::SegmentSum { .. } => reducing_call(model, id).is_some(),
        Op::Product(..) => model.built_in_around(id).is_none(),
        _ => false,
    }
}

/// Those of the `candidates` outside the density that are written again inside it. The mean that
/// `sd(x)` takes on its way is no `mean(x)`, so what a call does not end in matches only its like.
fn repeats(
    model: &Model,
    loops: &Loops,
    candidates: &[ExprId],
    density: &Dependencies,
) -> Vec<ExprId> {
    let last: Map<CallId, ExprId> =
        candidates.iter().filter_map(|&id| Some((reducing_call(model, id)?, id))).collect();
    let part_of = |id: ExprId| {
        let call = reducing_call(model, id).filter(|call| last[call] != id);
        call.map(|call| &model[call].name)
    };
    let (inside, outside): (Vec<ExprId>, Vec<ExprId>) =
        candidates.iter().partition(|&&id| density.contains(id));
    let is_repeat = |&id: &ExprId| {
        let is_same = |&other: &ExprId| {
            part_of(id) == part_of(other) && model.same_in_loops(id, other, loops)
        };
        inside.iter().any(is_same)
    };
    outside.into_iter().filter(is_repeat).collect()
}
