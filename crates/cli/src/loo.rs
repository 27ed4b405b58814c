//! `forge loo` and `forge compare`.

use std::path::{Path, PathBuf};

use clap::Args;
use forge_engine::Error;
use forge_engine::predict::{self, Loo, PointwiseScore, RATIOS_IN_MEMORY, RankedModel, Total};
use forge_inference::statistics::json_number;
use itertools::Itertools;
use serde_json::{Value, json};

use super::fit::FitArgs;
use super::flags::Format;
use super::output::print;
use super::reporter::{Terminal, show};
use super::table::aligned;
use super::text::fixed;

#[derive(Args)]
pub struct LooArgs {
    /// A run's folder
    #[arg(value_name = "RUN")]
    folder: PathBuf,

    /// Show each observation's figures too
    #[arg(long)]
    pointwise: bool,

    #[command(flatten)]
    scoring: ScoringArgs,
}

#[derive(Args)]
pub struct CompareArgs {
    /// The folders of two or more runs on the same observations
    #[arg(value_name = "RUN", num_args = 2.., required = true)]
    folders: Vec<PathBuf>,

    #[command(flatten)]
    scoring: ScoringArgs,
}

#[derive(Args)]
struct ScoringArgs {
    /// Score only this observed variable, as the model writes it; may be repeated
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,

    /// A table for people, or JSON for scripts
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    #[command(flatten)]
    fit: FitArgs,
}

impl ScoringArgs {
    fn score(&self, folder: &Path) -> Result<Loo, Error> {
        let fit = self.fit.open(folder)?;
        let loo = predict::loo(&fit, &self.only, RATIOS_IN_MEMORY, &Terminal)?;
        show(&loo.warnings, &fit.sources);
        Ok(loo)
    }
}

pub fn loo(args: &LooArgs) -> Result<(), Error> {
    let loo = args.scoring.score(&args.folder)?;
    let status = match args.scoring.format {
        Format::Json => print(serde_json::to_string_pretty(&to_json(&loo, args.pointwise))?),
        Format::Text => print(to_text(&loo, args.pointwise)),
    };
    loo.advise(&Terminal);
    status
}

pub fn compare(args: &CompareArgs) -> Result<(), Error> {
    let models: Vec<Loo> = args.folders.iter().map(|run| args.scoring.score(run)).try_collect()?;
    let name = |index: usize| models[index].name.clone();
    let ranking = predict::compare(&models)?;
    let figures = |RankedModel { index, difference, weight }: &RankedModel| {
        let (elpd, p_loo) = (models[*index].elpd_loo(), models[*index].p_loo().value);
        [
            ("elpd_diff", difference.value, 1),
            ("se_diff", difference.se, 1),
            ("weight", *weight, 2),
            ("elpd_loo", elpd.value, 1),
            ("se_elpd_loo", elpd.se, 1),
            ("p_loo", p_loo, 1),
            ("unreliable", models[*index].unreliable() as f64, 0),
        ]
    };
    let status = match args.scoring.format {
        Format::Json => {
            let runs = ranking.iter().map(|ranked| {
                let fields = figures(ranked).map(|(key, value, decimals)| {
                    (key, if decimals == 0 { json!(value as u64) } else { json_number(value) })
                });
                Value::from_iter([("run", name(ranked.index).into())].into_iter().chain(fields))
            });
            print(serde_json::to_string_pretty(&json!({ "runs": runs.collect::<Value>() }))?)
        }
        Format::Text => {
            let headings = [""].into_iter().chain(figures(&ranking[0]).map(|figure| figure.0));
            let rows = ranking.iter().map(|ranked| {
                let cells = figures(ranked).map(|(_, value, decimals)| fixed(value, decimals));
                [name(ranked.index)].into_iter().chain(cells).collect()
            });
            let verdict = predict::verdict(&models, &ranking);
            print(format_args!("{}\n{verdict}", aligned(headings, rows)))
        }
    };
    predict::advise_on_comparison(&models, &Terminal);
    status
}

fn largest_k(loo: &Loo) -> f64 {
    loo.points().map(|point| point.pareto_k).fold(f64::NAN, f64::max)
}

fn totals(loo: &Loo) -> [(&'static str, Total); 4] {
    [
        ("elpd_loo", loo.elpd_loo()),
        ("p_loo", loo.p_loo()),
        ("elpd_waic", loo.elpd_waic()),
        ("p_waic", loo.p_waic()),
    ]
}

const POINTWISE: [&str; 5] = ["elpd_loo", "p_loo", "elpd_waic", "p_waic", "pareto_k"];

fn figures(point: &PointwiseScore) -> [f64; POINTWISE.len()] {
    let PointwiseScore { elpd_loo, lppd, p_waic, pareto_k } = *point;
    [elpd_loo, lppd - elpd_loo, lppd - p_waic, p_waic, pareto_k]
}

fn to_text(loo: &Loo, pointwise: bool) -> String {
    let mut text = String::new();
    if pointwise {
        let rows = loo.named_points().map(|(name, point)| {
            [name].into_iter().chain(figures(point).map(|value| fixed(value, 2))).collect()
        });
        text = aligned([""].into_iter().chain(POINTWISE), rows) + "\n";
    }
    let rows = totals(loo)
        .map(|(name, total)| vec![name.into(), fixed(total.value, 1), fixed(total.se, 1)]);
    let (all, largest) = (loo.points().count(), largest_k(loo));
    format!(
        "{text}{}\nFrom {} draws, and {}.\nThe estimate is reliable for {} of {all}: \
         the largest Pareto k is {largest:.2}, and the limit is {:.2}.",
        aligned(["", "estimate", "se"], rows),
        loo.draws,
        loo.describe_observations(),
        all - loo.unreliable(),
        loo.good_k(),
    )
}

fn to_json(loo: &Loo, pointwise: bool) -> Value {
    let mut all = json!({
        "draws": loo.draws,
        "observations": loo.points().count(),
        "unreliable": loo.unreliable(),
        "good_k": loo.good_k(),
        "max_pareto_k": json_number(largest_k(loo)),
    });
    for (name, total) in totals(loo) {
        all[name] = json_number(total.value);
        all[format!("se_{name}")] = json_number(total.se);
    }
    if pointwise {
        all["pointwise"]["name"] = loo.named_points().map(|(name, _)| name).collect();
        for (at, name) in POINTWISE.into_iter().enumerate() {
            all["pointwise"][name] =
                loo.points().map(|point| json_number(figures(point)[at])).collect();
        }
    }
    all
}
