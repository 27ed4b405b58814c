//! A store that writes nothing.

use forge_inference::method::{Checkpoint, Opening, Store};

use super::draws::GrowingDraws;
use super::{CheckpointFile, Manifest, StoredMethod};
use crate::Error;

pub struct MemoryStore<S: StoredMethod> {
    manifest: Manifest<S>,
    draws: GrowingDraws,
    last: Option<CheckpointFile<S::State>>,
    threads: usize,
}

impl<S: StoredMethod> MemoryStore<S> {
    /// It summarises on so many `threads`.
    pub fn new(manifest: Manifest<S>, threads: usize) -> Result<Self, Error> {
        let draws = GrowingDraws::new(&S::streams(&manifest)?);
        Ok(MemoryStore { manifest, draws, last: None, threads })
    }
}

impl<S: StoredMethod> Store<S> for MemoryStore<S> {
    type Results = S::Results;
    type Error = Error;

    fn open(&mut self) -> Result<Opening<S::State>, Error> {
        Ok(Opening::Afresh)
    }

    fn begin(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn append(&self, stream: usize, rows: &[u64]) -> Result<(), Error> {
        self.draws.append(stream, rows);
        Ok(())
    }

    fn save(&mut self, checkpoint: Checkpoint<S::State>) -> Result<(), Error> {
        self.last = Some(CheckpointFile::new(&self.manifest, checkpoint, Vec::new()));
        Ok(())
    }

    fn finish(&mut self) -> Result<S::Results, Error> {
        let last = self.last.take().expect("a finished run has a checkpoint");
        S::summarise(&self.manifest, last, self.draws.take(), self.threads)
    }
}
