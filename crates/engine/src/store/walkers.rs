//! How a walker run is stored: its trace, its parameters and a summary.

use std::io::Write;
use std::path::Path;

use forge_inference::columns::Column;
use forge_inference::density::Variable;
use forge_inference::method::Settings;
use forge_inference::statistics::{json_array, json_number};
use forge_inference::vmc::{Average, SavedWalkers, TraceRow, VmcPhase, VmcSettings, VmcSummary};
use serde_json::{Map, Value, json};

use super::folder::SUMMARY;
use super::{
    CheckpointFile, Draws, Durability, Folder, Manifest, ShardReport, StoredMethod, Streams,
};
use crate::{Error, Observer};

pub const PARAMETERS: &str = "parameters.json";

/// What a walker run found, by name.
#[derive(Clone, Debug)]
pub struct WalkerRun {
    pub manifest: Manifest<VmcSettings>,
    pub summary: VmcSummary,
    /// With their values, in row-major order.
    pub parameters: Vec<(Variable, Vec<f64>)>,
    /// By element, such as `density[3]`.
    pub outputs: Vec<(String, Average)>,
    pub history: Vec<TraceRow>,
    pub seconds: f64,
    pub report: ShardReport,
    pub(super) last: CheckpointFile<SavedWalkers>,
}

impl WalkerRun {
    /// What the run had found at its last checkpoint.
    pub fn open(folder: &Path, manifest: &Manifest<VmcSettings>) -> Result<WalkerRun, Error> {
        match (CheckpointFile::read(folder, manifest)?, &manifest.failure) {
            (Some(checkpoint), _) => {
                let report = ShardReport::read(folder).unwrap_or_default();
                Ok(WalkerRun { report, ..WalkerRun::new(manifest, checkpoint) })
            }
            (None, Some(failure)) => Err(Error::of(format!("this run failed: {failure}"))),
            (None, None) => {
                Err(Error::of("the run has no checkpoint yet; its trace.csv has each step so far"))
            }
        }
    }

    fn new(
        manifest: &Manifest<VmcSettings>,
        checkpoint: CheckpointFile<SavedWalkers>,
    ) -> WalkerRun {
        let outputs = manifest.variables.iter().filter(|one| !one.is_parameter);
        let names =
            outputs.flat_map(|one| (0..one.elements()).map(move |at| Column::at(one, at).name()));
        let (names, saved) = (Vec::from_iter(names), &checkpoint.state);
        let summary = saved.summary(&names, &manifest.settings);
        WalkerRun {
            manifest: manifest.clone(),
            parameters: parameters(manifest, saved),
            outputs: names.into_iter().zip(summary.outputs.iter().copied()).collect(),
            summary,
            history: saved.shared.trace.clone(),
            seconds: checkpoint.seconds,
            report: ShardReport::default(),
            last: checkpoint,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.history.len() as u64 >= self.manifest.settings.total_steps()
    }

    pub fn json(&self) -> Value {
        let VmcSummary { energy, acceptance, rejected, warnings, .. } = &self.summary;
        let average = |&Average { mean, mcse }| json!({ "mean": json_number(mean), "mcse": json_number(mcse) });
        let outputs = self.outputs.iter().map(|(name, output)| (name.clone(), average(output)));
        let mut with_variance = average(&energy.average);
        with_variance["variance"] = json_number(energy.variance);
        json!({
            "energy": with_variance,
            "parameters": parameters_json(&self.parameters),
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

fn parameters(manifest: &Manifest<VmcSettings>, saved: &SavedWalkers) -> Vec<(Variable, Vec<f64>)> {
    let mut values = saved.declared.iter().copied();
    let parameters = manifest.variables.iter().filter(|one| one.is_parameter);
    parameters.map(|one| (one.clone(), values.by_ref().take(one.elements()).collect())).collect()
}

/// In the form of starting values.
fn parameters_json(parameters: &[(Variable, Vec<f64>)]) -> Value {
    let nested = |(variable, values): &(Variable, Vec<f64>)| {
        (variable.name.clone(), json_array(&variable.axes, &mut values.iter().copied()))
    };
    parameters.iter().map(nested).collect::<Map<_, _>>().into()
}

impl StoredMethod for VmcSettings {
    const FORMAT: &str = "forge walker run";
    const SIGNATURE: &[u8] = b"forge walker checkpoint";
    const RESULTS: &[&str] = &[SUMMARY, PARAMETERS];
    type Results = WalkerRun;

    fn stream_files(&self) -> Vec<String> {
        vec!["trace.csv".into()]
    }

    fn streams(manifest: &Manifest<Self>) -> Result<Streams, Error> {
        let VmcSettings { seed, walkers, .. } = manifest.settings;
        let header = "step,phase,energy,variance,acceptance,width,rejected";
        Ok(Streams {
            preambles: vec![format!("# seed = {seed}\n# walkers = {walkers}\n{header}\n")],
            is_int: vec![true, true, false, false, false, false, true],
            rows: 0,
        })
    }

    fn write_row(row: &[u64], _: &[bool], text: &mut Vec<u8>) {
        let phase = if row[1] == VmcPhase::Optimise as u64 { "optimise" } else { "measure" };
        let [energy, variance, acceptance, width] = [2, 3, 4, 5].map(|at| f64::from_bits(row[at]));
        let (number, rejected) = (row[0], row[6]);
        writeln!(
            text,
            "{number},{phase},{energy:?},{variance:?},{acceptance:?},{width:?},{rejected}"
        )
        .expect("it is written to memory");
    }

    fn rows_in(saved: &SavedWalkers) -> Option<Vec<u64>> {
        Some(
            saved
                .shared
                .trace
                .iter()
                .zip(1..)
                .flat_map(|(row, number)| row.words(number))
                .collect(),
        )
    }

    fn summarise(
        manifest: &Manifest<Self>,
        checkpoint: CheckpointFile<SavedWalkers>,
        _: Draws,
        _: usize,
    ) -> Result<WalkerRun, Error> {
        Ok(WalkerRun::new(manifest, checkpoint))
    }

    fn write_interim(
        manifest: &Manifest<Self>,
        saved: &SavedWalkers,
        folder: &Folder,
        durability: Durability,
    ) -> Result<(), Error> {
        folder.write_json(PARAMETERS, &parameters_json(&parameters(manifest, saved)), durability)
    }

    fn write_results(
        run: &WalkerRun,
        folder: &Folder,
        durability: Durability,
        _: &dyn Observer,
    ) -> Result<(), Error> {
        folder.write_json(SUMMARY, &run.json(), durability)
    }
}

/// Whether resuming with these settings would add steps to a run of an earlier version of the language.
pub fn extends_earlier_language(folder: &Path, settings: &VmcSettings) -> bool {
    let Ok(Some(recorded)) = Manifest::<VmcSettings>::read_as(folder) else { return false };
    let is_short =
        |saved: CheckpointFile<SavedWalkers>| saved.state.shared.steps() < settings.total_steps();
    recorded.is_of_earlier_language()
        && recorded.failure.is_none()
        && CheckpointFile::read(folder, &recorded).is_ok_and(|saved| saved.is_some_and(is_short))
}
