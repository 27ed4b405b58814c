//! The role of a `target +=`, analysed from its arithmetic. Where the signs are mixed, the answer is
//! that it is unclear, since a wrong guess would give wrong predictions in silence.

use rustc_hash::{FxHashMap as Map, FxHashSet as Set};

use super::{
    DATA_AND_PARAMETERS, MAY_BE_CENSORED, READS_DATA, Role, ZERO, is_constant, is_of_zero,
};
use crate::model::{
    Access, DataId, Dependencies, Distribution, Enclosing, Expr, ExprId, Loops, Measure, Model,
    Observation, Op, ParamId, Scalar, Size, Stage, Term,
};
use crate::shard;

pub(super) struct Classifier<'m> {
    model: &'m Model,
    loops: Loops,
    /// Each observation, by its result.
    results: Map<ExprId, &'m Observation>,
    /// The densities in the log density, of data and of parameters.
    likelihoods: Vec<&'m Observation>,
    priors: Vec<&'m Observation>,
    /// What the distributions of the data read.
    predictors: Vec<DataId>,
    coefficients: Vec<ParamId>,
    /// The parameters that a distribution is stated for.
    with_priors: Set<ParamId>,
    /// The atoms of the sizes along which data is observed.
    row_counts: Set<ExprId>,
}

impl<'m> Classifier<'m> {
    pub fn new(model: &'m Model) -> Self {
        let density = model.in_terms();
        let taken = model.observations.iter().filter(|taken| density.contains(taken.result));
        let (likelihoods, priors): (Vec<_>, Vec<_>) = taken
            .filter(|taken| taken.measure != Measure::Tail)
            .partition(|taken| model[taken.value].stage <= Stage::Data);
        let read = model
            .dependencies(likelihoods.iter().flat_map(|taken| taken.distribution.all_arguments()));
        Classifier {
            model,
            loops: Loops::new(model),
            // A `dist` that is defined by `logpdf` may share its result, and the outer use stands first.
            results: model.observations.iter().rev().map(|taken| (taken.result, taken)).collect(),
            predictors: read.data(),
            coefficients: read.params(),
            with_priors: priors.iter().filter_map(|it| whole_param(model, it.value)).collect(),
            row_counts: shard::row_axes(model).iter().flat_map(Size::atoms).collect(),
            likelihoods,
            priors,
        }
    }

    /// A parameter that is bounded inside its distribution, and that nothing else reads, brings the
    /// mass within its bounds into the density, as a censored observation does.
    pub fn imputes_censored(&self, term: &Term, taken: &Observation) -> bool {
        let model = self.model;
        let own = model.ingredients([taken.value]).params();
        let others = model.terms.iter().filter(|other| !std::ptr::eq(*other, term));
        let read = model.dependencies(others.map(|other| other.value)).params();
        let given = model.dependencies(taken.distribution.all_arguments()).params();
        !own.iter().any(|param| read.contains(param))
            && given.iter().any(|param| self.coefficients.contains(param))
    }

    pub fn role(&self, value: ExprId, within: &[Enclosing]) -> Role<'m> {
        let model = self.model;
        // What the term computes outside the densities that it takes.
        let around = model.dependencies_until([value], |id| self.results.contains_key(&id));
        let subtracted = self.subtracted(value, &around);
        let taken = around.iter().filter_map(|id| self.results.get(&id).copied());
        let (normalisers, taken): (Vec<_>, Vec<_>) = taken.partition(|taken| {
            taken.measure == Measure::Tail && subtracted.contains(&taken.result)
        });
        let (of_data, of_parameters): (Vec<_>, Vec<_>) =
            taken.into_iter().partition(|taken| model[taken.value].stage <= Stage::Data);

        if of_parameters.iter().any(|taken| model.holds_data(taken.value)) {
            return Role::Unclear(DATA_AND_PARAMETERS);
        }
        if !of_data.is_empty() {
            let adds_more = !of_parameters.is_empty() || self.adds_other_roles(value, within);
            return self.role_of_data(value, of_data, adds_more);
        }
        if is_constant(model, value, within) {
            return Role::Constant;
        }
        let is_of_likelihood = |tail: &&Observation| self.is_among(tail, &self.likelihoods);
        let is_of_prior = |tail: &&Observation| self.is_among(tail, &self.priors);
        let is_at_data = |tail: &&Observation| model[tail.value].stage <= Stage::Data;
        let normalises_data =
            |tail| is_of_likelihood(tail) || is_at_data(tail) && !is_of_prior(tail);
        if normalisers.iter().any(normalises_data) {
            return Role::Normaliser;
        }
        let only_normalises = of_parameters.is_empty() && !normalisers.is_empty();
        if only_normalises && normalisers.iter().all(is_of_prior) {
            return Role::Prior(Vec::new());
        }
        let mut tails = of_parameters.iter().filter(|taken| taken.measure == Measure::Tail);
        if tails.any(is_of_likelihood) {
            return Role::Unclear(MAY_BE_CENSORED);
        }
        let mut read = Vec::from_iter(around.iter());
        if of_parameters.is_empty() {
            read.extend(model.dependencies(model.controls(within)).iter());
        }
        self.role_by_hand(value, read, &of_parameters, &normalisers)
    }

    fn role_of_data(
        &self,
        value: ExprId,
        of_data: Vec<&'m Observation>,
        adds_more: bool,
    ) -> Role<'m> {
        let model = self.model;
        if of_data.iter().any(|taken| is_of_zero(model, taken)) {
            return Role::Unclear(ZERO);
        }
        if adds_more {
            return Role::Unclear("it adds a density of data to something else");
        }
        let is_lone = |taken: &&Observation| {
            let Expr { op, shape, stage, .. } = &model[taken.value];
            shape.is_empty()
                && taken.result != value
                && (*stage == Stage::Constant || matches!(op, Op::Data(_)))
        };
        if of_data.iter().all(is_lone) {
            return Role::Unclear("this `target +=` counts one value for several observations");
        }
        Role::Likelihood(of_data)
    }

    /// The role of a term that takes no density of data. `read` is what it reads outside the
    /// densities of parameters that it takes.
    fn role_by_hand(
        &self,
        value: ExprId,
        mut read: Vec<ExprId>,
        of_parameters: &[&Observation],
        normalisers: &[&Observation],
    ) -> Role<'m> {
        let model = self.model;
        let counts_rows = read.iter().any(|id| self.row_counts.contains(id));
        read.retain(|id| !self.row_counts.contains(id));
        let read = model.dependencies_until(read, |_| true);
        let (data, mut parameters) = (read.data(), read.params());
        parameters.extend(model.dependencies(normalisers.iter().map(|tail| tail.result)).params());

        // A normaliser reads only what its distribution does, and is nothing else's prior.
        let is_in_likelihood = !parameters.is_empty()
            && parameters.iter().all(|param| self.coefficients.contains(param))
            && data.iter().all(|data| self.predictors.contains(data));
        let mut flat = parameters.iter().filter(|param| !self.with_priors.contains(param));
        let is_all_stated = flat.clone().next().is_none();
        let is_by_row = |&param: &ParamId| {
            let mut atoms = model[model[param].value].shape.iter().flat_map(Size::atoms);
            atoms.any(|atom| self.row_counts.contains(&atom))
        };
        let may_be_prior = match data.is_empty() {
            true => flat.any(is_by_row),
            false => !is_all_stated || is_penalty(model, value, false),
        };
        let stated_by_row = of_parameters
            .iter()
            .any(|taken| model.dependencies([taken.value]).params().iter().any(is_by_row));
        if is_in_likelihood && counts_rows && !may_be_prior && !stated_by_row {
            return Role::Normaliser;
        }
        if !data.is_empty() {
            return Role::Unclear(READS_DATA);
        }
        match of_parameters {
            [] if is_in_likelihood && !is_penalty(model, value, !is_all_stated) => Role::Unclear(
                "this `target +=` may be a prior, or normalise or censor a likelihood",
            ),
            [] => Role::Prior(vec![value]),
            _ => Role::Prior(of_parameters.iter().map(|taken| taken.value).collect()),
        }
    }

    /// Whether one of `others` has the same distribution.
    fn is_among(&self, taken: &Observation, others: &[&Observation]) -> bool {
        let is_same = |ours: &Distribution, theirs: &Distribution| {
            ours.nested().map(|part| &part.name).eq(theirs.nested().map(|part| &part.name))
                && ours.all_arguments().count() == theirs.all_arguments().count()
                && (ours.all_arguments().zip(theirs.all_arguments()))
                    .all(|(a, b)| self.model.same_in_loops(a, b, &self.loops))
        };
        others.iter().any(|other| is_same(&taken.distribution, &other.distribution))
    }

    /// The expressions `around` a value that enter it with a minus sign.
    fn subtracted(&self, value: ExprId, around: &Dependencies) -> Set<ExprId> {
        let model = self.model;
        let order = model.in_order(around.iter());
        let mut is_negative = Map::from_iter([(value, false)]);
        for id in order.into_iter().rev().filter(|id| !self.results.contains_key(id)) {
            let Some(&sign) = is_negative.get(&id) else { continue };
            let operands = model.operands(&model[id].op);
            for (at, &operand) in operands.iter().enumerate() {
                let flips = match model[id].op {
                    _ if model.built_in_around(id).is_some() => false,
                    Op::Apply(Scalar::Negate | Scalar::Subtract, _) => at + 1 == operands.len(),
                    Op::Apply(Scalar::Multiply | Scalar::Divide, _) => {
                        has_minus_sign(model, operands[1 - at])
                    }
                    _ => false,
                };
                is_negative.insert(operand, sign != flips);
            }
        }
        is_negative.into_iter().filter_map(|(id, is_negative)| is_negative.then_some(id)).collect()
    }

    /// Whether a total over the whole data has a part that is no likelihood.
    fn adds_other_roles(&self, value: ExprId, within: &[Enclosing]) -> bool {
        let expr = &self.model[value];
        let Op::Apply(Scalar::Add | Scalar::Subtract, sides) = &expr.op else { return false };
        let is_other = |&side: &ExprId| match self.role(side, within) {
            Role::Likelihood(_) | Role::Constant | Role::Normaliser => false,
            Role::Prior(_) => true,
            // On its own, what is subtracted does not show its sign.
            Role::Unclear(_) => !self.holds_tail(side),
        };
        let is_total = expr.shape.is_empty() && within.iter().all(Enclosing::is_branch);
        is_total
            && self.model.built_in_around(value).is_none()
            && !self.results.contains_key(&value)
            && sides.iter().any(is_other)
    }

    fn holds_tail(&self, value: ExprId) -> bool {
        let is_tail =
            |id| self.results.get(&id).is_some_and(|taken| taken.measure == Measure::Tail);
        self.model.dependencies([value]).iter().any(is_tail)
    }
}

/// Whether parameters enter a term only through squares, absolute values and, if `with_logs`,
/// logarithms of their sums and ratios. Priors are written so, and probabilities of events are not.
fn is_penalty(model: &Model, value: ExprId, with_logs: bool) -> bool {
    let varies = |id: ExprId| model[id].stage > Stage::Data;
    let call = |id: ExprId| model.built_in_around(id).map(|call| &*call.name);
    // `None` for an operation that no penalty has.
    let curves = |id: ExprId| match (&model[id].op, call(id)) {
        (Op::Param(_), _) => Some(false),
        (_, Some("square" | "abs" | "norm")) => Some(true),
        (_, Some("log")) => with_logs.then_some(true),
        (_, Some("sum" | "mean" | "diff" | "sqrt")) => Some(false),
        (_, Some(_)) => None,
        (Op::Apply(Scalar::Power, sides), _) => (!varies(sides[1])).then_some(true),
        (Op::Apply(Scalar::Multiply, sides), _) => Some(varies(sides[0]) && varies(sides[1])),
        (&Op::Product(left, right), _) => Some(varies(left) && varies(right)),
        (Op::Apply(Scalar::Divide, sides), _) => Some(varies(sides[0]) && varies(sides[1])),
        _ => Some(false),
    };
    let varying = |id: ExprId| model.inputs(id).into_iter().filter(|&id| varies(id)).collect();
    let straight =
        model.search([value], |id| if curves(id) == Some(false) { varying(id) } else { vec![] });
    model.search([value], varying).iter().all(|id| curves(id).is_some())
        && straight.params().is_empty()
}

/// Whether a factor is written as `-N` or `-2` is.
fn has_minus_sign(model: &Model, factor: ExprId) -> bool {
    match &model[factor].op {
        Op::Int(number) => *number < 0,
        Op::Real(bits) => f64::from_bits(*bits) < 0.0,
        Op::Apply(Scalar::Negate, inner) => !has_minus_sign(model, inner[0]),
        Op::Apply(Scalar::Multiply | Scalar::Divide, sides) => {
            has_minus_sign(model, sides[0]) != has_minus_sign(model, sides[1])
        }
        _ => false,
    }
}

/// The parameter that a value is all of, at once or element by element.
fn whole_param(model: &Model, value: ExprId) -> Option<ParamId> {
    let is_counter = |(subscript, axis)| {
        matches!(model.access(subscript, axis), Access::Counter { offset: 0, .. })
    };
    match &model[value].op {
        Op::Param(param) => Some(*param),
        Op::Index { base, subscripts }
            if subscripts.iter().zip(&model[*base].shape).all(is_counter) =>
        {
            whole_param(model, *base)
        }
        _ => None,
    }
}
