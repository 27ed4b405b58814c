//! How far to trust cross-validation, and what a comparison shows.

use forge_front::diagnostic::{count, printable};
use forge_runtime::options::escape;
use itertools::Itertools;

use super::{Loo, PointwiseScore, RankedModel, Total};
use crate::Observer;

impl Loo {
    /// Tells the observer of any estimates that are unreliable.
    pub fn advise(&self, observer: &dyn Observer) {
        warn_of_k(self, observer);
        let wide = self.unreliable_for_waic();
        if wide > 0 {
            observer.note(format_args!(
            "WAIC is unreliable here, since the log likelihood varies too much at {}; go by elpd_loo",
            count(wide, "observation")
        ));
        }
    }
}

/// The same, for models that are compared.
pub fn advise_on_comparison(models: &[Loo], observer: &dyn Observer) {
    models.iter().for_each(|model| warn_of_k(model, observer));
    if models[0].points().count() < 100 {
        observer.note("with fewer than 100 observations, the standard errors tend to be too small");
    }
}

/// What a ranking of two or more `models` says, in a sentence.
pub fn verdict(models: &[Loo], ranking: &[RankedModel]) -> String {
    let [best, next] = [0, 1].map(|place| &models[ranking[place].index].name);
    let Total { value, se } = ranking[1].difference;
    if value > -4.0 {
        format!("{best} and {next} predict about equally well: they differ by less than 4.")
    } else if value > -2.0 * se {
        format!("{best} is ahead of {next}, but by less than two standard errors.")
    } else {
        format!("{best} predicts best, {:.1} standard errors ahead of {next}.", -value / se)
    }
}

fn warn_of_k(loo: &Loo, observer: &dyn Observer) {
    const NAMED: usize = 5;
    let mut worst: Vec<_> =
        loo.named_points().filter(|(_, point)| !loo.is_reliable(point)).collect();
    if worst.is_empty() {
        return;
    }
    worst.sort_by(|a, b| b.1.pareto_k.total_cmp(&a.1.pareto_k));
    let show = |(name, point): &(String, &PointwiseScore)| match point.pareto_k {
        k if k.is_nan() => {
            format!("{} (too large or too rough to estimate)", escape(&printable(name)))
        }
        k => format!("{} ({k:.2})", escape(&printable(name))),
    };
    let help = if worst[0].1.pareto_k <= 0.7 {
        "More draws would make these reliable."
    } else {
        "Each of these sways the fit too much to be left out by reweighting, so elpd_loo is probably \
         too high. Look for an outlier, too light a tail, or a parameter that only this row informs."
    };
    let (run, limit, all) = (&loo.name, loo.good_k(), count(worst.len(), "observation"));
    let most = worst.iter().take(NAMED).map(show).join(", ");
    observer.warn(format_args!(
        "in {run}, Pareto k is above {limit:.2} at {all}, most at {most}\n  help: {help}"
    ));
}
