//! The shard plan, as text.

use forge_front::diagnostic::{count, render};
use forge_front::model::{Data, Model};
use forge_front::shard::{self, Placement, RowAxis, ShardPlan, Verdict, Witness};
use forge_front::source::{FileId, Sources, Span};
use forge_runtime::options::Spelling;
use itertools::Itertools;

/// The most characters of a statement that are shown.
const WIDEST: usize = 56;

pub fn shard_plan(model: &Model, sources: &Sources, spelling: Spelling) -> String {
    let plan = &shard::analyse(model, sources);
    let axes = shard::row_axes_with_witnesses(model);
    let axes = axes.iter().map(|axis| row_axis(model, sources, axis));
    let data = model.data.iter().zip(&plan.placements);
    let data = data.map(|(data, &placement)| array(model, plan, data, placement));
    let terms = model.terms.iter().zip(&plan.terms).map(|(term, verdict)| {
        let verdict = match verdict {
            Verdict::Sharded(axis) => format!("sharded over {}", model.describe_size(axis)),
            Verdict::Replicated => "replicated".into(),
            &Verdict::Unsafe(fault) => {
                let fault = &plan.faults[fault];
                format!("unsafe: {} at {}", fault.code, place(sources, fault.labels[0].span))
            }
        };
        let text = sources.text(term.span).split_whitespace().join(" ");
        vec![place(sources, term.span), shortened(&text, WIDEST), verdict]
    });
    let mut sections = vec![
        section("Row axes", axes.collect()),
        section("Data", data.collect()),
        section("Terms", terms.collect()),
        conclusion(plan),
    ];
    for found in plan.faults.iter().chain(&plan.warnings) {
        sections.push(render(&found.spelt(spelling), sources, false).trim_end().into());
    }
    sections.join("\n\n")
}

fn conclusion(plan: &ShardPlan) -> String {
    match (plan.faults.len(), plan.rounds) {
        (1.., _) => "Not safe to shard, so chains run in parallel instead.".into(),
        _ if !plan.placements.contains(&Placement::Sharded) => {
            "There is nothing to shard, so chains run in parallel.".into()
        }
        (_, rounds) => {
            format!("Safe to shard, with {} of communication per gradient.", count(rounds, "round"))
        }
    }
}

fn row_axis(model: &Model, sources: &Sources, axis: &RowAxis) -> Vec<String> {
    let (how, span) = match axis.witness {
        Witness::Observed(span) => ("observed", span),
        Witness::Named(span) => ("named by `shard`", span),
    };
    let reason = format!("`{}` is {how} at {}", model[axis.data].name, place(sources, span));
    vec![model.describe_size(&axis.size), reason]
}

fn array(model: &Model, plan: &ShardPlan, data: &Data, placement: Placement) -> Vec<String> {
    let rows = data.shape.iter().position(|size| plan.row_axes.contains(size));
    let axis = |at: usize| model.describe_size(&data.shape[at]);
    let reason = match (placement, rows) {
        (Placement::ReplicatedByCaller, _) => "`replicate` names it".into(),
        (_, None) => "it has no row axis".into(),
        (Placement::Replicated, Some(_)) => "no term or output uses it".into(),
        (Placement::Sharded, Some(0)) => format!("its first axis is the row axis {}", axis(0)),
        (Placement::Sharded, Some(at)) => {
            format!("it has the row axis {}, but not first", axis(at))
        }
    };
    let shape =
        if data.shape.is_empty() { String::new() } else { model.describe_shape(&data.shape) };
    let placement = if placement == Placement::Sharded { "sharded" } else { "replicated" };
    vec![format!("{}{shape}", data.name), placement.into(), reason]
}

fn place(sources: &Sources, span: Span) -> String {
    let (line, _) = sources.position(span);
    match span.file {
        FileId(0) => format!("line {line}"),
        file => format!("line {line} of {}", sources.file(file).name),
    }
}

/// With `…` for its end, if it has more than `most` characters.
pub fn shortened(text: &str, most: usize) -> String {
    if text.chars().count() <= most {
        return text.into();
    }
    text.chars().take(most - 1).chain(['…']).collect()
}

/// A heading over rows of aligned cells.
fn section(heading: &str, rows: Vec<Vec<String>>) -> String {
    let Some(first) = rows.first() else { return format!("{heading}\n  none") };
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<usize> = (0..first.len()).filter_map(width).collect();
    let lines = rows.iter().map(|row| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("  {cell:width$}"));
        format!("\n{}", cells.collect::<String>().trim_end())
    });
    format!("{heading}{}", lines.collect::<String>())
}

#[cfg(test)]
mod tests {
    use forge_front::check;

    use super::*;

    fn explained(text: &str) -> String {
        let analysis = check::analyse("model.bfm", text.into(), &mut |_| Ok(String::new()));
        let (model, sources) = (analysis.model.unwrap(), analysis.sources);
        shard_plan(&model, &sources, forge_runtime::options::flag)
    }

    #[test]
    fn the_plan_gives_each_placement_and_verdict() {
        let safe = "data x: real[N]\ndata y: real[N]\ndata z: real[N]\ndata scale: real\n\
                    replicate z\nparam b ~ normal(0, scale)\n\
                    y ~ normal(softmax(b * x) + cumsum(z), 1)\n";
        let models = [safe, &safe.replace("replicate z", "replicate scale"), "output two = 2"];
        insta::assert_snapshot!(models.map(explained).join("\n\n--------\n"));
    }
}
