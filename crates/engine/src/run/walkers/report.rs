//! What a walker run found, by name, and its form in `summary.json`.

use forge_inference::density::Variable;
use forge_inference::statistics::{json_array, json_number};
use forge_inference::vmc::{Average, TraceRow, VmcSettings, VmcSummary, WalkerRecords};
use serde_json::{Map, Value, json};

use super::{Checkpoint, Snapshots};
use crate::run::Manifest;
use crate::run::columns::Column;

#[derive(Clone, Debug)]
pub struct Report {
    pub settings: VmcSettings,
    pub summary: VmcSummary,
    /// With their values, in row-major order.
    pub parameters: Vec<(Variable, Vec<f64>)>,
    /// By element, such as `density[3]`.
    pub outputs: Vec<(String, Average)>,
    pub history: Vec<TraceRow>,
    pub seconds: f64,
}

impl Report {
    pub(super) fn new(
        manifest: &Manifest<VmcSettings>,
        checkpoint: &Checkpoint,
        snapshots: &Snapshots,
    ) -> Report {
        let Checkpoint { state, records, coordinates, declared, seconds, .. } = checkpoint;
        let of_kind =
            |wanted| manifest.variables.iter().filter(move |one| one.is_parameter == wanted);
        let mut values = declared.iter().copied();
        let parameters =
            of_kind(true).map(|one| (one.clone(), values.by_ref().take(one.elements()).collect()));
        let names = of_kind(false)
            .flat_map(|one| (0..one.elements()).map(move |at| Column::at(one, at).name()));
        let names: Vec<String> = names.collect();
        let midway = snapshots.midway(state.measured(&manifest.settings));
        let midway = midway.filter(|midway| midway.len() == records.len());
        let records = WalkerRecords {
            coordinates: *coordinates,
            last: records,
            midway,
            unvisited: snapshots.unvisited,
        };
        let summary = VmcSummary::new(state, records, &names, &manifest.settings);
        Report {
            settings: manifest.settings.clone(),
            parameters: parameters.collect(),
            outputs: names.into_iter().zip(summary.outputs.iter().copied()).collect(),
            summary,
            history: state.trace.clone(),
            seconds: *seconds,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.history.len() as u64 >= self.settings.all_steps()
    }

    /// As `--init` takes them.
    pub fn parameters_json(&self) -> Value {
        let nested = |(variable, values): &(Variable, Vec<f64>)| {
            (variable.name.clone(), json_array(&variable.axes, &mut values.iter().copied()))
        };
        self.parameters.iter().map(nested).collect::<Map<_, _>>().into()
    }

    pub fn json(&self) -> Value {
        let VmcSummary { energy, acceptance, rejected, warnings, .. } = &self.summary;
        let average = |&Average { mean, mcse }| json!({ "mean": json_number(mean), "mcse": json_number(mcse) });
        let outputs = self.outputs.iter().map(|(name, output)| (name.clone(), average(output)));
        let mut with_variance = average(&energy.average);
        with_variance["variance"] = json_number(energy.variance);
        json!({
            "energy": with_variance,
            "parameters": self.parameters_json(),
            "outputs": outputs.collect::<Map<_, _>>(),
            "acceptance": json_number(*acceptance),
            "rejected": rejected,
            "steps": self.history.len(),
            "sampling_seconds": self.seconds,
            "finished": self.is_finished(),
            "warnings": warnings,
        })
    }
}
