//! Finds non-centred effects: arrays of parameters that every use multiplies by the same scale.

use rustc_hash::{FxHashMap as Map, FxHashSet as Set};

use super::{LocationScale, Monomial};
use crate::model::{ExprId, Loops, Model, Op, ParamId, Scalar, Stage};

/// How many operations may stand between a parameter and the last of its factors.
const DEEPEST: usize = 6;

pub fn of_parameters(
    model: &Model,
    loops: &Loops,
    priors: &[LocationScale],
) -> Map<ParamId, Monomial> {
    let (mut effects, mut own_terms) = (Set::default(), Set::default());
    for prior in priors.iter().filter(|prior| !prior.spread.varies(model)) {
        if let Op::Param(param) = model[model.without_subscripts(prior.value)].op
            && model[param].constrained == model[param].free
            && !model[model[param].value].shape.is_empty()
        {
            effects.insert(param);
            own_terms.insert(prior.term);
        }
    }
    let terms = model.terms.iter().enumerate().filter(|(place, _)| !own_terms.contains(place));
    let mut users: Map<ExprId, Vec<ExprId>> = Map::default();
    for id in model.dependencies(terms.map(|(_, term)| term.value)).iter() {
        for operand in model.operands(&model[id].op) {
            users.entry(operand).or_default().push(id);
        }
    }
    let factor = |param: ParamId| {
        let effect = model[param].value;
        let powers = Uses { model, loops, users: &users, effect }.common_factors(effect, true, 0);
        (!powers.is_empty()).then_some((param, Monomial { powers, ..Monomial::ONE }))
    };
    effects.into_iter().filter_map(factor).collect()
}

struct Uses<'a> {
    model: &'a Model,
    loops: &'a Loops,
    users: &'a Map<ExprId, Vec<ExprId>>,
    effect: ExprId,
}

impl Uses<'_> {
    /// `id` is linear in the effect. If it `is_aligned`, each element comes from the matching one.
    fn common_factors(&self, id: ExprId, is_aligned: bool, depth: usize) -> Vec<(ExprId, i32)> {
        let users = self.users.get(&id).filter(|_| depth < DEEPEST).into_iter().flatten();
        let chains = users.map(|&user| self.factors(id, user, is_aligned, depth + 1));
        let common = chains.reduce(|first, other| {
            first.into_iter().zip(other).map_while(|(a, b)| (a == b).then_some(a)).collect()
        });
        common.unwrap_or_default()
    }

    fn factors(
        &self,
        id: ExprId,
        user: ExprId,
        is_aligned: bool,
        depth: usize,
    ) -> Vec<(ExprId, i32)> {
        let model = self.model;
        let is_data = |id: ExprId| model[id].stage <= Stage::Data;
        let (other, power) = match &model[user].op {
            Op::Apply(Scalar::Multiply, sides) => (sides[usize::from(sides[0] == id)], 1),
            Op::Apply(Scalar::Divide, sides) if sides[0] == id => (sides[1], -1),
            &Op::Index { base, .. } if base == id => {
                return self.common_factors(user, false, depth);
            }
            &Op::Product(a, b) if is_data(a) || is_data(b) => {
                return self.common_factors(user, false, depth);
            }
            _ => return Vec::new(),
        };
        let is_aligned = is_aligned && model[user].shape == model[id].shape;
        let is_scale = || {
            (is_aligned || model[other].shape.is_empty())
                && self.loops.of(other).is_empty()
                && model.built_in_around(user).is_none()
                && !model.dependencies([other]).contains(self.effect)
        };
        let own = match is_data(other) {
            true => None,
            false if is_scale() => Some((other, power)),
            false => return Vec::new(),
        };
        own.into_iter().chain(self.common_factors(user, is_aligned, depth)).collect()
    }
}
