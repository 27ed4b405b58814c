//! A checkpoint, in place of that of the fixture which it is most like. The run is summarised, and
//! one of a posterior goes on for some iterations, with a standard normal for its model.

use std::fs;
use std::path::{Path, PathBuf};

use forge_engine::Silent;
use forge_engine::store::{
    FolderOptions, FolderStore, IfExists, Manifest, PosteriorRun, WalkerRun,
};
use forge_inference::density::{Density, Evaluator, Fault, Variable};
use forge_inference::driver::{Driver, RunLimits};
use forge_inference::nuts::{Nuts, ProcessGroups};
use forge_runtime::cluster::SingleProcess;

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
                drop(WalkerRun::open(out, &manifest).map(|report| report.json()));
            } else if let Ok(PosteriorRun { manifest, .. }) = PosteriorRun::open(out, 1) {
                return resume(manifest, out);
            }
        }
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path())
}

fn resume(manifest: Manifest, out: &Path) {
    let (world, stop_after) = (&SingleProcess, Some(manifest.settings.tuning.warmup + 2));
    let options = FolderOptions {
        path: out,
        if_exists: IfExists::Resume,
        stop_after,
        hand_over: None,
        copies: Default::default(),
        report: &Default::default(),
        threads: 1,
        observer: &Silent,
    };
    let (limits, normal) = (RunLimits { stop_after, ..RunLimits::default() }, Normal(&manifest));
    let mut nuts = Nuts::new(&normal, &manifest.settings, ProcessGroups { world, peers: None }, 1);
    let driver = Driver { world, limits, notify: &|_| (), is_cancelled: &|| false };
    drop(driver.run(&mut nuts, &mut FolderStore::new(manifest.clone(), options)));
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
