//! The multilevel structure of a model: the priors whose spread is itself a parameter.
//!
//! A sampler uses it to undo the funnels that such priors make. That is only a change of variables, so
//! what is missed or misjudged here costs speed, and never changes the posterior.

mod factors;
mod squares;

use rustc_hash::FxHashSet as Set;

use crate::model::{
    Enclosing, ExprId, Loops, Model, Observation, Op, Param, ParamId, Size, Stage, Term,
};

const LOCATION_SCALE: [&str; 8] =
    ["normal", "lognormal", "student_t", "cauchy", "laplace", "logistic", "gumbel", "skew_normal"];

pub struct Hierarchy {
    pub priors: Vec<LocationScale>,
    /// The parameters that set no spread, and so can move with those that do. Those with a factor
    /// come first.
    pub latents: Vec<Latent>,
    /// The parameters that set the priors' spreads, or the factors.
    pub group_scales: Vec<ParamId>,
    /// The precision of the observations, if one scale serves them all.
    pub noise: Monomial,
}

/// A part of a term that is roughly `-residual² × precision / 2`, where the residual is
/// `value - location`.
pub struct LocationScale {
    /// Its place in `Model::terms`.
    pub term: usize,
    pub within: Vec<Enclosing>,
    /// Of the residuals in one iteration.
    pub shape: Vec<Size>,
    pub value: ExprId,
    /// Whether the residual takes the logarithm of the value.
    pub is_logarithmic: bool,
    pub location: Option<ExprId>,
    pub spread: Spread,
}

pub enum Spread {
    /// For each element.
    Precision(Monomial),
    /// Along the last axis.
    Covariance(ExprId),
    Cholesky(ExprId),
}

pub struct Latent {
    pub param: ParamId,
    /// What the rest of the model multiplies it by, as `tau` in `mu + tau * z`.
    pub factor: Monomial,
}

/// A number times some expressions, each to a power. They broadcast.
#[derive(Clone, PartialEq)]
pub struct Monomial {
    pub coefficient: f64,
    pub powers: Vec<(ExprId, i32)>,
}

impl Monomial {
    const ONE: Monomial = Monomial { coefficient: 1.0, powers: Vec::new() };

    fn times(mut self, factor: ExprId, power: i32) -> Monomial {
        self.powers.push((factor, power));
        self
    }

    fn factors(&self) -> impl Iterator<Item = ExprId> + '_ {
        self.powers.iter().map(|&(factor, _)| factor)
    }
}

impl Spread {
    fn roots(&self) -> Vec<ExprId> {
        match self {
            Spread::Precision(precision) => precision.factors().collect(),
            Spread::Covariance(matrix) | Spread::Cholesky(matrix) => vec![*matrix],
        }
    }

    fn varies(&self, model: &Model) -> bool {
        self.roots().into_iter().any(|root| model[root].stage > Stage::Data)
    }
}

impl LocationScale {
    /// How many residuals share one matrix of precisions, if they are correlated.
    pub fn event(&self) -> Option<&Size> {
        self.shape.last().filter(|_| !matches!(self.spread, Spread::Precision(_)))
    }

    fn of(
        model: &Model,
        term: usize,
        within: &[Enclosing],
        taken: &Observation,
    ) -> Option<LocationScale> {
        if model[taken.value].stage != Stage::Parameter || model.holds_data(taken.value) {
            return None;
        }
        let mut shape = model[taken.result].shape.clone();
        let spread = match scale_of(taken) {
            Some(scale) => Spread::Precision(Monomial::ONE.times(scale, -2)),
            None => {
                shape.push(model[taken.value].shape.last()?.clone());
                let matrix = |name| argument(taken, name).filter(|&id| model[id].shape.len() == 2);
                match &*taken.distribution.name {
                    "multi_normal" => Spread::Covariance(matrix("cov")?),
                    "multi_student_t" => Spread::Covariance(matrix("scale")?),
                    "multi_normal_cholesky" => Spread::Cholesky(matrix("L")?),
                    _ => return None,
                }
            }
        };
        Some(LocationScale {
            term,
            within: within.to_vec(),
            shape,
            value: taken.value,
            is_logarithmic: taken.distribution.name == "lognormal",
            location: Some(argument(taken, "mu")?),
            spread,
        })
    }

    fn is_rectangular(&self, model: &Model, loops: &Loops) -> bool {
        let lengths = Enclosing::loops(&self.within).map(|over| &model[over].length);
        lengths.chain(&self.shape).flat_map(Size::atoms).all(|atom| loops.of(atom).is_empty())
    }
}

fn argument(taken: &Observation, name: &str) -> Option<ExprId> {
    let mut arguments = taken.distribution.arguments.iter().filter(|_| taken.distribution.built_in);
    arguments.find(|argument| argument.name == name).map(|argument| argument.value)
}

fn scale_of(taken: &Observation) -> Option<ExprId> {
    argument(taken, "sigma").filter(|_| LOCATION_SCALE.contains(&&*taken.distribution.name))
}

/// `None` if no spread depends on parameters.
pub fn hierarchy(model: &Model) -> Option<Hierarchy> {
    let (loops, mut priors) = (Loops::new(model), squares::in_targets(model));
    for (place, term) in model.terms.iter().enumerate() {
        priors.extend(
            model.stated(term).and_then(|one| LocationScale::of(model, place, &term.within, one)),
        );
    }
    priors.retain(|prior| prior.is_rectangular(model, &loops));
    let mut factors = factors::of_parameters(model, &loops, &priors);
    let is_scaled = |prior: &LocationScale| {
        matches!(model[model.without_subscripts(prior.value)].op,
            Op::Param(param) if factors.contains_key(&param))
    };
    priors.retain(|prior| prior.spread.varies(model) || is_scaled(prior));

    let noise = noise(model, &loops);
    let spreads = priors.iter().flat_map(|prior| prior.spread.roots());
    let beneath = |roots: Vec<ExprId>| {
        model.search(roots, |id| match model[id].op {
            Op::Param(param) => vec![model[param].constrained],
            _ => model.inputs(id),
        })
    };
    let in_spreads = beneath(spreads.chain(factors.values().flat_map(Monomial::factors)).collect());
    let in_noise = beneath(noise.factors().collect());
    let in_values = model.ingredients(priors.iter().map(|prior| prior.value));
    let is_latent = |param: &Param| {
        !in_spreads.contains(param.value)
            && !in_noise.contains(param.value)
            && (param.log_jacobian.is_none() || in_values.contains(param.value))
    };
    let latents = (0..model.params.len()).map(ParamId).filter(|&param| is_latent(&model[param]));
    let latent = |param| Latent { param, factor: factors.remove(&param).unwrap_or(Monomial::ONE) };
    let mut latents: Vec<Latent> = latents.map(latent).collect();
    latents.sort_by_key(|latent| latent.factor == Monomial::ONE);

    let params: Set<ParamId> = latents.iter().map(|latent| latent.param).collect();
    let is_on_latent = |prior: &LocationScale| {
        model.ingredients([prior.value]).params().iter().any(|param| params.contains(param))
    };
    priors.retain(is_on_latent);
    (!priors.is_empty()).then_some(Hierarchy {
        priors,
        latents,
        group_scales: in_spreads.params(),
        noise,
    })
}

fn noise(model: &Model, loops: &Loops) -> Monomial {
    let is_observed = |taken: &&Observation| model[taken.value].stage <= Stage::Data;
    let stated = model.terms.iter().filter_map(|term: &Term| model.stated(term));
    let mut scales = stated.filter(is_observed).map(scale_of);
    match scales.next().flatten() {
        Some(scale)
            if scales.all(|other| other == Some(scale))
                && model[scale].shape.is_empty()
                && loops.of(scale).is_empty() =>
        {
            Monomial::ONE.times(scale, -2)
        }
        _ => Monomial::ONE,
    }
}
