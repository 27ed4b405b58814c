//! The page of a walker model.

use std::path::Path;

use forge_engine::Error;
use forge_engine::store::{Verdict, WalkerRun};
use forge_inference::columns::Column;
use serde_json::{Value, json};

use super::{duration, grouped, setting};
use crate::plot::energy;
use crate::text::{printable, rounded, with_error};

pub fn page(folder: &Path, report: &WalkerRun) -> Result<Value, Error> {
    let WalkerRun { manifest, summary, history, .. } = report;
    let settings = &manifest.settings;
    let parameters = report.parameters.iter().flat_map(|(variable, values)| {
        let row = |(at, &value)| [printable(&Column::at(variable, at).name()), rounded(value, 0.0)];
        values.iter().enumerate().map(row)
    });
    let outputs = report.outputs.iter().map(|(name, mean)| [printable(name), with_error(*mean)]);
    let tiles = [
        ("Energy", with_error(summary.energy.average), "hartree, with its standard error"),
        ("Variance", rounded(summary.energy.variance, 0.0), "of the local energy"),
        ("Acceptance", rounded(summary.acceptance, 0.1), "of the walkers' moves"),
        ("Left out", grouped(summary.rejected), "values that were not finite"),
    ];
    let tile = |(name, value, remark)| json!({ "name": name, "value": value, "remark": remark });
    Ok(json!({
        "run": setting(folder, &manifest.read_sources(folder)?),
        "kind": "Variational Monte Carlo",
        "facts": [
            ["Walkers", grouped(settings.walkers)],
            ["Steps", format!("{} + {}", grouped(settings.steps), grouped(settings.measure_steps))],
            ["Time", duration(report.seconds)],
            ["Seed", settings.seed.to_string()],
        ],
        "verdict": verdict(report),
        "tiles": tiles.map(tile),
        "walk": {
            "energy": energy::trace(history),
            "late": energy::late(history, summary.energy.average.mean),
            "variance": energy::variance(history),
            "values": [
                { "name": "parameters", "rows": parameters.collect::<Vec<_>>() },
                { "name": "outputs", "rows": outputs.collect::<Vec<_>>() },
            ],
        },
    }))
}

fn verdict(report: &WalkerRun) -> Value {
    let (Verdict { level, headline, text }, warnings) =
        (report.verdict(), &report.summary.warnings);
    json!({ "level": level, "headline": headline, "text": text, "warnings": warnings })
}
