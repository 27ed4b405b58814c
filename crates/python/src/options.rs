//! The keywords of `Model.sample`, as the engine's options.

use std::path::PathBuf;
use std::time::Instant;

use forge_engine::data::{DataSource, PointSource};
use forge_engine::fit::{Destination, FitOptions, Overrides, RunLimits, parse_duration};
use forge_engine::layout::{Backend, LayoutOptions, ShardMode};
use forge_engine::store::IfExists;
use forge_engine::{Error, Job};
use pyo3::prelude::*;
use serde_json::{Map, Value};

use crate::data::Data;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Options {
    /// A JSON object of the method's own.
    settings: String,
    prior: bool,
    /// One file, or one set of arrays.
    init: Option<Py<Data>>,
    pub out: Option<PathBuf>,
    force: bool,
    resume: bool,
    checkpoint_every: Option<String>,
    time_limit: Option<String>,
    stop_after: Option<u64>,
    backend: String,
    devices: Option<usize>,
    shard: String,
    shards: Option<usize>,
}

impl Options {
    pub fn init(&self, py: Python) -> Option<DataSource> {
        self.init.as_ref().map(|data| data.borrow(py).0.clone())
    }

    pub fn for_engine<'a>(&self, init: Option<&'a DataSource>) -> Result<FitOptions<'a>, Error> {
        let settings: Map<String, Value> = serde_json::from_str(&self.settings)?;
        let settings = (settings.iter())
            .fold(Overrides::default(), |all, (name, value)| all.with(name, Some(value)));
        let init = init.and_then(|DataSource { files, supplied, .. }| {
            let in_file = files.first().map(|file| PointSource::File(&file.path));
            in_file.or(supplied.first().map(PointSource::Supplied))
        });
        let (destination, layout, limits) = (self.destination()?, self.layout()?, self.limits()?);
        Ok(FitOptions {
            settings,
            prior: self.prior,
            init,
            destination,
            layout,
            limits,
            job: Job::ALONE,
        })
    }

    fn destination(&self) -> Result<Destination, Error> {
        let if_exists = match (self.resume, self.force) {
            (true, true) => return Err(Error::usage("give ⟨resume⟩ or ⟨force⟩, not both")),
            (true, _) if self.out.is_none() => return Err(Error::usage("⟨resume⟩ needs ⟨out⟩")),
            (true, _) => IfExists::Resume,
            (_, true) => IfExists::Replace,
            _ => IfExists::Refuse,
        };
        Ok(self.out.clone().map_or(Destination::Memory, |out| Destination::Folder(out, if_exists)))
    }

    fn layout(&self) -> Result<LayoutOptions, Error> {
        for (name, count) in [("devices", self.devices), ("shards", self.shards)] {
            if count.is_some_and(|count| !(1..=LayoutOptions::MOST_DEVICES.into()).contains(&count))
            {
                let most = LayoutOptions::MOST_DEVICES;
                return Err(Error::usage(format!("⟨{name}⟩ must be from 1 to {most}")));
            }
        }
        Ok(LayoutOptions {
            backend: choose("backend", &self.backend, Backend::CHOICES)?,
            devices: self.devices,
            shard: choose("shard", &self.shard, ShardMode::CHOICES)?,
            shards: self.shards,
        })
    }

    fn limits(&self) -> Result<RunLimits, Error> {
        let duration = |name: &str, text: &Option<String>| {
            let parsed = text.as_deref().map(parse_duration).transpose();
            parsed.map_err(|expected| Error::usage(format!("for ⟨{name}⟩, {expected}")))
        };
        let every = duration("checkpoint-every", &self.checkpoint_every)?;
        let limit = duration("time-limit", &self.time_limit)?;
        Ok(RunLimits {
            checkpoint_every: every.unwrap_or(RunLimits::default().checkpoint_every),
            deadline: limit.and_then(|limit| Instant::now().checked_add(limit)),
            stop_after: self.stop_after,
        })
    }
}

fn choose<T>(option: &str, given: &str, choices: [(&str, T, &str); 3]) -> Result<T, Error> {
    let [a, b, c] = choices.each_ref().map(|choice| choice.0);
    let found = choices.into_iter().find(|choice| choice.0 == given).map(|choice| choice.1);
    found.ok_or_else(|| Error::usage(format!("⟨{option}⟩ is {a:?}, {b:?} or {c:?}")))
}
