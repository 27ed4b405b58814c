//! Warnings: things that have a meaning, but probably not the one intended.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::constraint::{Constraint, Kind, Limits};
use super::distribution::Distribution;
use super::graph::Degree;
use super::{Checked, Checker, Operand};
use crate::diagnostic::Diagnostic;
use crate::model::{ExprId, Op, Param, ParamId, Size, Stage};
use crate::source::{FileId, Span};
use crate::syntax::ast::Name;

#[derive(Default)]
pub struct Usage {
    /// The names that ought to be used, by where they are declared.
    expected: BTreeMap<Span, String>,
    pub used: FxHashSet<Span>,
    /// For each parameter, its declared constraint and whether its line has a prior.
    pub params: Vec<(Constraint, bool)>,
    /// The constraints that result from the parameters' types and priors together.
    pub constraints: BTreeMap<ParamId, Constraint>,
}

impl Checker {
    /// Other files serve many models, so only names in the model's own file need a use.
    pub fn expect_use(&mut self, name: &Name) {
        if name.span.file == FileId(0) && !name.text.starts_with('_') {
            self.usage.expected.entry(name.span).or_insert_with(|| name.text.clone());
        }
    }

    /// The warnings that need the whole model, and one with no errors.
    pub fn lint(&mut self) {
        let usage = std::mem::take(&mut self.usage);
        let observed = self.model.observations.iter().map(|seen| seen.value);
        let observed = FxHashSet::from_iter(self.model.dependencies(observed).params());
        let priors = usage.params.iter().filter(|(_, has_prior)| *has_prior).count();
        let mut unused = usage.expected;
        unused.retain(|span, _| !usage.used.contains(span));

        let sampled = if self.model.vmc.is_some() { &[][..] } else { &self.model.params };
        let sampled = (0..).map(ParamId).zip(sampled.to_vec());
        for ((id, param), (declared, has_prior)) in sampled.zip(usage.params) {
            // With no other terms, drawing from the priors is the purpose of the model.
            if self.model.terms.len() == priors && (has_prior || is_bounded(&declared)) {
                unused.remove(&param.span);
            }
            if !observed.contains(&id) && !is_bounded(&declared) {
                let message = format!("`{}` has no prior and no bounds", param.name);
                let help = "there is no posterior unless the data pins it down; add a prior";
                let warning = Diagnostic::warning("lint::improper", message).help(help);
                self.report(warning.label(param.span, "flat over all the reals"));
            }
        }
        for (span, name) in unused {
            let is_renormalised = |param: &Param| param.span == span && param.is_renormalised;
            let help = if self.model.params.iter().any(is_renormalised) {
                "its prior is renormalised, so it says nothing of other parameters; for censored \
                 observations, give the `~` a statement of its own"
            } else if self.model.data.iter().any(|data| data.span == span) {
                // The name of data is also that of its column.
                "remove it, or start its name with `_` and name its column with `from`"
            } else {
                "remove it, or start its name with `_`"
            };
            let warning = Diagnostic::warning("lint::unused", format!("`{name}` is never used"));
            self.report(warning.label(span, "declared here").help(help));
        }
    }

    pub fn lint_jacobian(&mut self, value: Operand) {
        if self.known[value.id].degree == Degree::NonLinear {
            let message = "a non-linear function of a parameter stands left of `~`";
            let help = "make this quantity the `param` and derive the other from it, or write \
                        `target += logpdf(…)` and add the log Jacobian";
            let warning = Diagnostic::warning("lint::jacobian", message).help(help);
            self.report(warning.label(value.span, "no Jacobian is added for this"));
        }
    }

    /// A `~` in a statement of its own is not renormalised.
    pub fn lint_cut_prior(&mut self, value: Operand, truncating: Limits, prior: &Distribution) {
        let Op::Param(param) = self.model[value.id].op else { return };
        let Some(bound) = truncating.lower.or(truncating.upper) else { return };
        let message = format!("a bound cuts this distribution of `{}`", self.model[param].name);
        let help = "that is right for censored observations; a prior belongs on the parameter's \
                    own line, where it is renormalised";
        let warning = Diagnostic::warning("lint::cut_prior", message)
            .label(bound.span, "the mass beyond this bound is dropped")
            .label(prior.span, "and how much that is changes with other parameters");
        self.report(warning.help(help));
    }

    /// A parameter that can leave the support of its distribution meets a wall there.
    pub fn lint_support(&mut self, value: Operand, prior: &Distribution) -> Checked<()> {
        let whole = match self.model[value.id].op {
            Op::Index { base, .. } => base,
            _ => value.id,
        };
        let Op::Param(param) = self.model[whole].op else { return Ok(()) };
        let Some(&own) = self.usage.constraints.get(&param) else { return Ok(()) };
        if self.place.branch_stage > Stage::Data {
            return Ok(());
        }
        let (name, declared_at) = (self.model[param].name.clone(), self.model[param].span);
        if prior.name == "von_mises" && !is_bounded(&own) && value.span == declared_at {
            let message = format!("the angle `{name}` has no bounds");
            let warning = Diagnostic::warning("lint::improper", message)
                .label(prior.span, "this repeats over all the reals");
            self.report(warning.help("declare it as `real(lower = -pi, upper = pi)`"));
        }
        let wanted = prior.value_kind();
        let help = if wanted.core_rank() > 0 {
            (own.kind.core_rank() == 0).then(|| format!("declare it as a `{}`", wanted.name()))
        } else {
            let support = self.support_of(value.id, prior)?;
            self.escapes_support(&own, support).then(|| match own.kind {
                Kind::Ordered => "declare it as `positive_ordered`, or choose another prior".into(),
                kind if kind.core_rank() > 0 => {
                    format!("choose a prior that covers all that a `{}` can hold", kind.name())
                }
                _ => "give it the same bounds in its type, such as `real(lower = 0)`, or declare \
                      none and put the prior on its own line"
                    .into(),
            })
        };
        if let Some(help) = help {
            let message = format!("`{name}` can leave the support of `{}`", prior.name);
            let warning = Diagnostic::warning("lint::support", message)
                .label(prior.span, "the sampler diverges at the edge of this");
            self.report(warning.label(declared_at, "nothing here keeps it inside").help(help));
        }
        Ok(())
    }

    /// Bounds that are not both plain numbers are taken to agree.
    fn escapes_support(&self, own: &Constraint, support: Limits) -> bool {
        let implied = match own.kind {
            Kind::PositiveOrdered => [Some(0.0), None],
            Kind::Simplex => [Some(0.0), Some(1.0)],
            Kind::CorrCholesky => [Some(-1.0), Some(1.0)],
            _ => [None, None],
        };
        let sides = [(own.lower, support.lower, -1.0), (own.upper, support.upper, 1.0)];
        sides.into_iter().zip(implied).any(|((bound, end, outward), implied)| {
            let Some(end) = end.map(|end| self.literal(end.id)) else { return false };
            let reach = bound
                .map_or(implied.or(Some(f64::INFINITY * outward)), |bound| self.literal(bound.id));
            match (reach, end) {
                (Some(reach), Some(end)) => reach * outward > end * outward,
                (reach, _) => reach.is_some_and(f64::is_infinite),
            }
        })
    }

    /// A `~` in a loop, with the same left side each time round.
    pub fn lint_repeated(&mut self, value: Operand, distribution: &Distribution) {
        let Some(&over) = self.loops.last().filter(|_| !self.place.in_if) else { return };
        let moves = |operand: Operand| self.known.reads(operand.id, over);
        // One number may be compared with each row in turn, as in `0 ~ normal(residual[i], 1)`.
        let is_compared = self.rank(value.id) == distribution.event_rank()
            && distribution.arguments().any(|(_, argument)| moves(argument));
        if moves(value) || is_compared || self.stage(value.id) == Stage::Constant {
            return;
        }
        let message = format!("{} is counted once per iteration", self.value_subject(value));
        let warning = Diagnostic::warning("lint::repeated", message)
            .label(value.span, "this is the same each time")
            .label(self.model[over].span, "in this loop")
            .help("index it by the loop's variable, or move the statement out of the loop");
        self.report(warning);
    }

    /// `value` is being stretched to `shape`.
    pub fn lint_shared_draw(&mut self, value: ExprId, shape: &[Size]) {
        let is_stretched = self.shape(value) != shape && !self.place.in_library;
        if let Some(span) = self.known[value].draw.filter(|_| is_stretched) {
            let shape = self.model.describe_shape(shape);
            let sizes = &shape[1..shape.len() - 1];
            let message = format!("one draw is repeated over shape {shape}");
            let warning =
                Diagnostic::warning("lint::shared_draw", message).label(span, "drawn once");
            self.report(warning.help(format!(
                "write `draw(…, {sizes})` for independent draws, or name it as an `output` of its \
                 own if it is meant to be shared"
            )));
        }
    }
}

fn is_bounded(declared: &Constraint) -> bool {
    declared.lower.or(declared.upper).is_some()
        || !matches!(declared.kind, Kind::Real | Kind::Finite | Kind::Ordered | Kind::SumToZero)
}
