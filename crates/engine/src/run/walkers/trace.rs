//! `trace.csv`. A checkpoint holds every row so far, so a resumed run writes the file afresh.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use forge_inference::vmc::{TraceRow, VmcPhase, VmcSettings};

use crate::run::folder::{Durability, Folder};
use crate::run::{Error, Manifest};

pub const TRACE: &str = "trace.csv";

pub struct Trace {
    path: PathBuf,
    file: File,
    steps: u64,
}

impl Trace {
    pub fn create(
        folder: &Folder,
        manifest: &Manifest<VmcSettings>,
        history: &[TraceRow],
    ) -> Result<Trace, Error> {
        let VmcSettings { seed, walkers, .. } = manifest.settings;
        let mut text = format!(
            "# seed = {seed}\n# walkers = {walkers}\nstep,phase,energy,variance,acceptance,width,rejected\n"
        );
        text.extend((1..).zip(history).map(|(number, step)| line(number, step)));
        folder.write(TRACE, text.as_bytes(), Durability::Cached)?;
        let path = folder.path().join(TRACE);
        let file = File::options().append(true).open(&path).map_err(Error::writing(&path))?;
        Ok(Trace { path, file, steps: history.len() as u64 })
    }

    pub fn append(&mut self, step: &TraceRow) -> Result<(), Error> {
        self.steps += 1;
        self.file.write_all(line(self.steps, step).as_bytes()).map_err(Error::writing(&self.path))
    }

    pub fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().map_err(Error::writing(&self.path))
    }
}

fn line(number: u64, step: &TraceRow) -> String {
    let TraceRow { phase, energy, variance, acceptance, width, rejected } = step;
    let phase = if *phase == VmcPhase::Optimise { "optimise" } else { "measure" };
    format!("{number},{phase},{energy:?},{variance:?},{acceptance:?},{width:?},{rejected}\n")
}
