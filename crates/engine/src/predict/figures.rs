//! The figures of cross-validation, under the names that every door gives them.

use forge_inference::statistics::json_number;
use serde_json::{Value, json};

use super::{Loo, PointwiseScore, RankedModel, Total};

impl PointwiseScore {
    pub const NAMES: [&str; 5] = ["elpd_loo", "p_loo", "elpd_waic", "p_waic", "pareto_k"];

    /// In the order of the `NAMES`.
    pub fn figures(&self) -> [f64; 5] {
        let PointwiseScore { elpd_loo, lppd, p_waic, pareto_k } = *self;
        [elpd_loo, lppd - elpd_loo, lppd - p_waic, p_waic, pareto_k]
    }
}

impl Loo {
    pub fn largest_k(&self) -> f64 {
        self.points().map(|point| point.pareto_k).fold(f64::NAN, f64::max)
    }

    pub fn totals(&self) -> [(&'static str, Total); 4] {
        [
            ("elpd_loo", self.elpd_loo()),
            ("p_loo", self.p_loo()),
            ("elpd_waic", self.elpd_waic()),
            ("p_waic", self.p_waic()),
        ]
    }

    pub fn json(&self, pointwise: bool) -> Value {
        let mut all = json!({
            "draws": self.draws,
            "observations": self.points().count(),
            "unreliable": self.unreliable(),
            "good_k": self.good_k(),
            "max_pareto_k": json_number(self.largest_k()),
        });
        for (name, total) in self.totals() {
            all[name] = json_number(total.value);
            all[format!("se_{name}")] = json_number(total.se);
        }
        if pointwise {
            all["pointwise"]["name"] = self.named_points().map(|(name, _)| name).collect();
            for (at, name) in PointwiseScore::NAMES.into_iter().enumerate() {
                all["pointwise"][name] =
                    self.points().map(|point| json_number(point.figures()[at])).collect();
            }
        }
        all
    }
}

impl RankedModel {
    /// Each with its name, and the decimals worth showing. `models` are those that were ranked.
    pub fn figures(&self, models: &[Loo]) -> [(&'static str, f64, usize); 7] {
        let (model, difference) = (&models[self.index], self.difference);
        [
            ("elpd_diff", difference.value, 1),
            ("se_diff", difference.se, 1),
            ("weight", self.weight, 2),
            ("elpd_loo", model.elpd_loo().value, 1),
            ("se_elpd_loo", model.elpd_loo().se, 1),
            ("p_loo", model.p_loo().value, 1),
            ("unreliable", model.unreliable() as f64, 0),
        ]
    }

    pub fn json(&self, models: &[Loo]) -> Value {
        let fields = self.figures(models).map(|(key, value, decimals)| {
            (key, if decimals == 0 { json!(value as u64) } else { json_number(value) })
        });
        [("run", json!(models[self.index].name))].into_iter().chain(fields).collect()
    }
}
