//! A run's folder, opened into its model, data and draws.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use forge_compiler::compile::{self, Options, Purpose};
use forge_front::check::{self, Analysis};
use forge_front::diagnostic::Diagnostic;
use forge_front::model::Model;
use forge_front::source::Sources;
use forge_inference::statistics::Summary;
use forge_runtime::kernels::Kernels;

use super::{Error, prior};
use crate::bind;
use crate::data::{DataSource, Dataset, Missing};
use crate::posterior::Posterior;
use crate::run::{self, LastDraws, Manifest, Source};

pub struct Fit {
    pub folder: PathBuf,
    pub manifest: Manifest,
    /// It also says which draws are used: equally many from each chain that has any.
    pub summary: Summary,
    pub sources: Sources,
    /// The whole model, also where the run is of its prior.
    pub model: Model,
    pub dataset: Dataset,
    pub kernels: Kernels,
    pub threads: usize,
}

impl Fit {
    /// The run may be unfinished. Its data is read from `moved`, or if that is empty, from where
    /// the run found it, and must be what the run had.
    pub fn open(
        folder: &Path,
        moved: &[PathBuf],
        kernels: Kernels,
        threads: usize,
    ) -> Result<Fit, Error> {
        let (manifest, summary) = run::summarise_folder(folder, threads)?;
        require_draws(folder, &manifest, &summary)?;
        let Analysis { sources, diagnostics, model } =
            analyse(&run::read_sources(folder, &manifest)?);
        let Some(model) = model else { return Err(Error::Model(diagnostics, sources)) };
        let (folder, dataset) = (folder.into(), Dataset::default());
        let mut fit = Fit { folder, manifest, summary, sources, model, dataset, kernels, threads };
        fit.dataset = fit.load(moved)?;
        fit.require_same_meaning()?;
        Ok(fit)
    }

    /// The draws of an earlier release say nothing of a likelihood that has changed since. A prior
    /// that is now renormalised makes no difference here, and `self.model` has it as written.
    fn require_same_meaning(&self) -> Result<(), Error> {
        let Some(stored) = LastDraws::of(&self.folder, &self.manifest) else { return Ok(()) };
        let sampled = match self.manifest.prior {
            true if let Ok(prior) = prior(&self.model) => prior.model,
            // Which statements the run left out can no longer be told.
            true => return Ok(()),
            false => self.model.clone(),
        };
        let compiled = compile::compile(&sampled, Options::new(Purpose::Sample))?;
        let posterior = Posterior::new(&sampled, &compiled, &self.dataset, self.kernels)
            .map_err(|error| self.fail([error]))?;
        match posterior.change_of_density(&stored) {
            Some(change) => Err(Error::refused(
                format!("the draws in {} cannot be used further: {change}", self.folder.display()),
                "Fit the model again. `forge summary` still reads this run.",
            )),
            None => Ok(()),
        }
    }

    /// How many draws there are, in all chains together.
    pub fn draws(&self) -> usize {
        self.summary.chains.len() * self.summary.draws_per_chain
    }

    /// Hands over each draw's chain and number, both from 1, and its parameters. These lie end to
    /// end, each in row-major order.
    pub fn each_draw<E: From<run::Error>>(
        &self,
        mut take: impl FnMut(usize, usize, &[f64]) -> Result<(), E>,
    ) -> Result<(), E> {
        for chain in self.summary.chains.iter().map(|chain| chain.chain) {
            let (wanted, mut number) = ((chain - 1, self.summary.draws_per_chain), 0);
            run::each_draw(&self.folder, &self.manifest, wanted, |position| {
                number += 1;
                take(chain, number, position)
            })?;
        }
        Ok(())
    }

    pub(super) fn fail(&self, errors: impl IntoIterator<Item = Diagnostic>) -> Error {
        Error::Model(errors.into_iter().collect(), self.sources.clone())
    }

    fn load(&self, moved: &[PathBuf]) -> Result<Dataset, Error> {
        const HELP: &str = "Give the data that the run had with ⟨fit-data FILE⟩.";
        let (folder, recorded) = (self.folder.display(), &self.manifest.data_files);
        let files: Vec<PathBuf> = match moved {
            [] => recorded.paths.iter().map(PathBuf::from).collect(),
            _ => moved.to_vec(),
        };
        if let Some(gone) = files.iter().find(|file| moved.is_empty() && !file.is_file()) {
            let message = format!("{folder} read its data from {}, which is gone", gone.display());
            return Err(Error::refused(message, HELP));
        }
        if files.is_empty() && !self.model.data.is_empty() {
            return Err(Error::refused(format!("{folder} does not say where its data is"), HELP));
        }
        let missing = Missing::dropped_if(recorded.drop_missing);
        let dataset =
            bind::load_data(&self.model, &DataSource::files(&files, missing), self.kernels)
                .map_err(|errors| self.fail(errors))?;
        if blake3::Hash::from(dataset.hash()).to_string() != self.manifest.data_hash {
            let files: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
            let (files, reread) = (files.join(" and "), self.manifest.or_reread());
            let message = format!("the data in {files} is not what {folder} had{reread}");
            return Err(Error::refused(message, HELP));
        }
        Ok(dataset)
    }
}

fn require_draws(folder: &Path, manifest: &Manifest, summary: &Summary) -> Result<(), Error> {
    let (folder, keep) = (folder.display(), &manifest.settings.keep);
    if let Some(failure) = &manifest.failure {
        let message = format!("the run in {folder} failed: {failure}");
        return Err(Error::refused(message, "Mend the model, and run it again."));
    }
    if summary.draws_per_chain == 0 {
        let message = format!("the run in {folder} has no draws yet");
        return Err(Error::refused(message, "Wait for it, or go on with `forge run ⟨resume⟩`."));
    }
    let mut parameters = manifest.variables.iter().filter(|variable| variable.is_parameter);
    match parameters.find(|parameter| !keep.is_empty() && !keep.contains(&parameter.name)) {
        Some(lost) => Err(Error::refused(
            format!("the run in {folder} did not keep the parameter `{}`", lost.name),
            "Run it again without ⟨keep⟩, or with every parameter in it.",
        )),
        None => Ok(()),
    }
}

/// The model in a run's copies of its files.
pub fn analyse(copies: &[Source]) -> Analysis {
    let (name, text) = copies.first().map_or(("", ""), |own| (&own.name, &own.text));
    check::analyse_to_predict(name, text.into(), &mut |path| {
        let copy = copies.iter().find(|copy| Path::new(&copy.name) == path);
        copy.map(|copy| copy.text.clone()).ok_or(ErrorKind::NotFound.into())
    })
}
