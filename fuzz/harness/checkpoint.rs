//! A checkpoint, in place of that of the fixture which it is most like. The run is summarised, and
//! one of a posterior goes on for some iterations, with a standard normal for its model.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use forge_engine::run::{self, IfExists, Manifest, Options, Provenance, walkers};
use forge_inference::density::{Density, Evaluator, Fault, Variable};

use super::raw_and_resealed;

/// Folders, with their checkpoints.
pub struct Fixtures(pub Vec<(PathBuf, Vec<u8>)>);

impl Fixtures {
    pub fn of(checkout: &Path) -> Fixtures {
        let folders =
            entries(&checkout.join("tests/fixtures")).flat_map(|version| entries(&version));
        let with_checkpoint =
            |run: PathBuf| fs::read(run.join("checkpoint")).ok().map(|own| (run, own));
        Fixtures(folders.filter_map(with_checkpoint).collect())
    }

    pub fn run(&self, input: &[u8]) {
        let likeness = |own: &[u8]| own.iter().zip(input).take_while(|(a, b)| a == b).count();
        let (fixture, _) = self.0.iter().max_by_key(|(_, own)| likeness(own)).unwrap();
        let scratch = tempfile::tempdir().unwrap();
        let out = scratch.path();
        for file in entries(fixture).filter(|path| path.is_file()) {
            fs::copy(&file, out.join(file.file_name().unwrap())).unwrap();
        }
        for checkpoint in raw_and_resealed(input) {
            fs::write(out.join("checkpoint"), checkpoint).unwrap();
            if let Ok(Some(manifest)) = Manifest::read_as(out) {
                drop(walkers::report_folder(out, &manifest).map(|report| report.unwrap().json()));
            } else if let Ok((manifest, _)) = run::summarise_folder(out, 1) {
                return resume(fixture, manifest, out);
            }
        }
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path())
}

fn resume(fixture: &Path, manifest: Manifest, out: &Path) {
    let provenance = Provenance {
        sources: run::read_sources(fixture, &manifest).unwrap(),
        prior: manifest.prior,
        data_files: manifest.data_files.clone(),
        data_hash: manifest.data_hash.clone(),
        init_hash: manifest.init_hash.clone(),
        platform: manifest.platforms[0].clone(),
    };
    let options = Options {
        out,
        if_exists: IfExists::Resume,
        devices: 1,
        report: &Default::default(),
        checkpoint_every: Duration::MAX,
        deadline: None,
        stop_after: Some(manifest.settings.tuning.warmup + 2),
        interrupt: &AtomicBool::new(false),
        crews: None,
        hand_over: None,
    };
    drop(run::sample(&Normal(&manifest), &manifest.settings, &provenance, &options, &mut |_| {}));
}

#[derive(Clone)]
struct Normal<'a>(&'a Manifest);

impl Density for Normal<'_> {
    fn dimension(&self) -> usize {
        self.0.dimension
    }

    fn variables(&self) -> &[Variable] {
        &self.0.variables
    }

    fn evaluator(&self) -> Box<dyn Evaluator + '_> {
        Box::new(self.clone())
    }
}

impl Evaluator for Normal<'_> {
    fn gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> Result<f64, Fault> {
        assert_eq!([position.len(), gradient.len()], [self.dimension(); 2]);
        gradient.iter_mut().zip(position).for_each(|(slope, at)| *slope = -at);
        Ok(position.iter().map(|at| -0.5 * at * at).sum())
    }

    fn record(&mut self, _: &[f64], _: u64, _: &mut [u64]) -> Result<(), Fault> {
        Ok(())
    }

    fn start(&mut self, _: &mut [f64]) -> Result<(), Fault> {
        Ok(())
    }

    fn failed_solves(&self) -> u64 {
        0
    }
}
