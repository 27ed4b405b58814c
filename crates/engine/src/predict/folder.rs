//! A run, with its model and data, as a [`Fit`].

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use forge_compiler::compile::{self, Options, Purpose};
use forge_front::check::Analysis;
use forge_front::diagnostic::Diagnostic;
use forge_front::model::Model;
use forge_front::source::{self, Sources};
use forge_front::transform::{analyse_to_predict, make_outcomes_optional, prior};

use super::Fit;
use crate::data::{DataSource, Missing};
use crate::environment::Environment;
use crate::posterior::Posterior;
use crate::program::accepted;
use crate::store::{self, LastDraws, Manifest, PosteriorRun, Source};
use crate::{Error, Job, Silent, bind};

const GIVE_DATA: &str = "Give the data that the run had with ⟨fit-data FILE⟩.";

impl Fit {
    /// The run may be unfinished. Its data comes from `data`, or if that is empty, from where the
    /// run found it, and must be what the run had.
    pub fn open(folder: &Path, data: &DataSource) -> Result<Fit, Error> {
        Fit::in_folder(folder, PosteriorRun::open(folder, Job::ALONE.cores())?.into(), data)
    }

    /// The same, for a run that has been read from `folder`.
    pub fn in_folder(
        folder: &Path,
        run: Arc<PosteriorRun>,
        data: &DataSource,
    ) -> Result<Fit, Error> {
        let (name, copies) = (folder.display().to_string(), run.manifest.read_sources(folder)?);
        let data = if data.is_empty() { &run.manifest.data_files.source(folder) } else { data };
        let fit = Fit::of_run(name, run, &copies, data, Job::ALONE.cores());
        let fit = fit.and_then(|fit| {
            let stored = LastDraws::of(folder, &fit.run.manifest);
            require_same_meaning(stored.as_ref(), &fit).map(|()| fit)
        });
        fit.map_err(|error| store::explain_if_earlier(folder, error))
    }

    /// Takes the model in a file, which has the same density and data but perhaps other outputs.
    pub fn with_model_in(self, path: &Path) -> Result<Fit, Error> {
        let text = source::read(path).map_err(|cause| Error::cannot("read", path, cause))?;
        let analysis =
            analyse_to_predict(&path.display().to_string(), text, None, &mut source::read);
        let (model, sources) = accepted(analysis, &Silent)?;
        self.with_model(model, sources)
    }

    /// The same for a model at hand. Its outputs cannot read an outcome that the data lacked.
    pub fn with_model(self, mut model: Model, sources: Sources) -> Result<Fit, Error> {
        if self.run.manifest.prior {
            make_outcomes_optional(&mut model);
        }
        let fit = Fit { model, sources, ..self };
        let mut absent = fit.dataset.absent.iter().map(|&id| &fit.model[id]);
        let Some(data) = absent.find(|data| !data.is_optional) else { return Ok(fit) };
        let message =
            format!("{} is a run of the prior, and its data has no `{}`", fit.name, data.name);
        Err(fit.fail([
            Diagnostic::error("data::missing", message).label(data.span, "an output needs it")
        ]))
    }

    /// The same as `open`, for a run at hand, `copies` of its model's files and its data. Messages
    /// call it `name`.
    pub fn of_run(
        name: String,
        run: Arc<PosteriorRun>,
        copies: &[Source],
        data: &DataSource,
        threads: usize,
    ) -> Result<Fit, Error> {
        let (manifest, kernels) = (&run.manifest, Job::ALONE.kernels()?);
        require_draws(&name, &run)?;
        let (mut model, sources) = accepted(analyse(copies), &Silent)?;
        if manifest.prior {
            make_outcomes_optional(&mut model);
        }
        let source = data_source(&name, manifest, data)?;
        if source.is_empty() && !model.data.iter().all(|data| data.is_optional) {
            let message = format!("{name} does not say where its data is");
            return Err(Error::with_help(message, GIVE_DATA));
        }
        let dataset = bind::load_data(&model, &source, kernels);
        let dataset = dataset.map_err(|errors| Error::diagnosed(&errors, &sources))?;
        if blake3::Hash::from(dataset.hash()).to_string() != manifest.data_hash {
            let message = format!("{source} is not what {name} had{}", manifest.or_reread());
            return Err(Error::with_help(message, GIVE_DATA));
        }
        Ok(Fit {
            name,
            model,
            sources,
            data: source,
            dataset,
            questions: None,
            kernels,
            threads,
            run,
        })
    }
}

fn require_draws(name: &str, run: &PosteriorRun) -> Result<(), Error> {
    let PosteriorRun { manifest, summary, .. } = run;
    if let Some(failure) = &manifest.failure {
        let message = format!("the run in {name} failed: {failure}");
        return Err(Error::with_help(message, "Mend the model, and run it again."));
    }
    if summary.draws_per_chain == 0 {
        let message = format!("the run in {name} has no draws yet");
        return Err(Error::with_help(message, "Wait for it, or go on with it by ⟨resume⟩."));
    }
    let mut parameters = manifest.variables.iter().filter(|one| one.is_parameter);
    let Some(lost) = parameters.find(|one| !manifest.settings.keeps(one)) else { return Ok(()) };
    let message = format!("the run in {name} did not keep the parameter `{}`", lost.name);
    Err(Error::with_help(message, "Run it again without ⟨keep⟩, or with every parameter in it."))
}

fn data_source(name: &str, manifest: &Manifest, given: &DataSource) -> Result<DataSource, Error> {
    let recorded = &manifest.data_files;
    let mut paths = given.files.iter().map(|file| &file.path);
    let Some(gone) = paths
        .find(|path| !path.exists() && recorded.paths.iter().any(|own| Path::new(own) == *path))
    else {
        let (missing, has_plain_labels) =
            (Missing::dropped_if(recorded.drop_missing), !recorded.stated_labels);
        return Ok(DataSource { missing, has_plain_labels, ..given.clone() });
    };
    let gone = gone.display();
    Err(Error::with_help(format!("{name} read its data from {gone}, which is gone"), GIVE_DATA))
}

/// The draws of an earlier release say nothing of a likelihood that has changed since. A prior
/// that is now renormalised makes no difference here, and `fit.model` has it as written.
pub(crate) fn require_same_meaning(stored: Option<&LastDraws>, fit: &Fit) -> Result<(), Error> {
    let Some(stored) = stored else { return Ok(()) };
    let sampled = match fit.run.manifest.prior {
        true if let Ok(prior) = prior(&fit.model) => prior.model,
        // Which statements the run left out can no longer be told.
        true => return Ok(()),
        false => fit.model.clone(),
    };
    let compiled = compile::compile(&sampled, Options::new(Purpose::Sample))?;
    let env = Environment::new(&sampled, &fit.dataset, fit.kernels);
    let posterior = Posterior::new(env, &compiled).map_err(|error| fit.fail([error]))?;
    let Some(change) = posterior.change_of_density(stored) else { return Ok(()) };
    let message = format!("the draws in {} cannot be used further: {change}", fit.name);
    Err(Error::with_help(message, "Fit the model again. `forge summary` still reads this run."))
}

/// The model in a run's copies of its files.
pub fn analyse(copies: &[Source]) -> Analysis {
    let (name, text) = copies.first().map_or(("", ""), |own| (&own.name, &own.text));
    analyse_to_predict(name, text.into(), None, &mut |path| {
        let copy = copies.iter().find(|copy| Path::new(&copy.name) == path);
        copy.map(|copy| copy.text.clone()).ok_or(ErrorKind::NotFound.into())
    })
}
