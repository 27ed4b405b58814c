//! `forge loo` and `forge compare`.

use std::path::PathBuf;

use clap::Args;
use forge_engine::Error;
use forge_engine::predict::{self, Fit, Loo, PointwiseScore, RATIOS_IN_MEMORY, groups};
use forge_engine::store::{self, arviz::Group};
use itertools::Itertools;
use serde_json::{Value, json};

use super::fit::{FitArgs, note_if_not_stored};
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
    fn score(&self, fit: &Fit) -> Result<Loo, Error> {
        let loo = predict::loo(fit, &self.only, RATIOS_IN_MEMORY, &Terminal)?;
        show(&loo.warnings, &fit.sources);
        Ok(loo)
    }
}

pub fn loo(args: &LooArgs) -> Result<(), Error> {
    let fit = args.scoring.fit.open(&args.folder)?;
    let loo = args.scoring.score(&fit)?;
    let status = match args.scoring.format {
        Format::Json => print(serde_json::to_string_pretty(&loo.json(args.pointwise))?),
        Format::Text => print(to_text(&loo, args.pointwise)),
    };
    loo.advise(&Terminal);
    let add = |groups: &[Group]| store::add_groups(&args.folder, &fit.run, groups);
    let stored = groups::log_likelihood(&fit, &args.scoring.only, &Terminal, add);
    note_if_not_stored("the log likelihood", stored);
    status
}

pub fn compare(args: &CompareArgs) -> Result<(), Error> {
    let score = |folder: &PathBuf| args.scoring.score(&args.scoring.fit.open(folder)?);
    let models: Vec<Loo> = args.folders.iter().map(score).try_collect()?;
    let name = |index: usize| models[index].name.clone();
    let ranking = predict::compare(&models)?;
    let status = match args.scoring.format {
        Format::Json => {
            let runs = ranking.iter().map(|ranked| ranked.json(&models));
            print(serde_json::to_string_pretty(&json!({ "runs": runs.collect::<Value>() }))?)
        }
        Format::Text => {
            let headings =
                [""].into_iter().chain(ranking[0].figures(&models).map(|figure| figure.0));
            let rows = ranking.iter().map(|ranked| {
                let cells =
                    ranked.figures(&models).map(|(_, value, decimals)| fixed(value, decimals));
                [name(ranked.index)].into_iter().chain(cells).collect()
            });
            let verdict = predict::verdict(&models, &ranking);
            print(format_args!("{}\n{verdict}", aligned(headings, rows)))
        }
    };
    predict::advise_on_comparison(&models, &Terminal);
    status
}

fn to_text(loo: &Loo, pointwise: bool) -> String {
    let mut text = String::new();
    if pointwise {
        let rows = loo.named_points().map(|(name, point)| {
            [name].into_iter().chain(point.figures().map(|value| fixed(value, 2))).collect()
        });
        text = aligned([""].into_iter().chain(PointwiseScore::NAMES), rows) + "\n";
    }
    let rows = loo
        .totals()
        .map(|(name, total)| vec![name.into(), fixed(total.value, 1), fixed(total.se, 1)]);
    let (all, largest) = (loo.points().count(), loo.largest_k());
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
