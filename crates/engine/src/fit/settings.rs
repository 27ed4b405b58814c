//! From the settings that a user gives to all that a method needs.

use std::hash::{BuildHasher, RandomState};

use forge_front::model::Model;
use forge_inference::method::Settings;
use forge_inference::nuts::NutsSettings;
use forge_inference::vmc::VmcSettings;
use serde_json::{Map, Value};

use crate::Error;

/// Settings under their names in `run.json`, such as `max_depth`.
#[derive(Clone, Debug, Default)]
pub struct Overrides(Map<String, Value>);

impl Overrides {
    /// Gives a setting, unless there is no `value`.
    #[must_use]
    pub fn with(mut self, name: &str, value: Option<impl serde::Serialize>) -> Overrides {
        let value = value.map(|value| serde_json::to_value(value).expect("it is plain data"));
        self.0.extend(value.map(|value| (name.into(), value)));
        self
    }

    /// `misplaced` ends the sentence about a setting that this method does not have.
    fn over<S: Settings>(&self, base: S, misplaced: &str) -> Result<S, Error> {
        let mut all = serde_json::to_value(base)?;
        for (name, value) in &self.0 {
            let option = format!("⟨{}⟩", name.replace('_', "-"));
            let slot =
                all.get_mut(name).ok_or_else(|| Error::usage(format!("{option} {misplaced}")))?;
            slot.clone_from(value);
            // JSON has no NaN, which arrives here as null.
            if value.is_null() || S::deserialize(&all).is_err() {
                return Err(Error::usage(format!("{option} cannot have that value")));
            }
        }
        let settings = S::deserialize(all)?;
        settings.fault().map_or(Ok(settings), |fault| Err(Error::usage(fault)))
    }
}

/// Short enough to retype, and for any JSON reader to hold exactly.
pub fn random_seed() -> u64 {
    RandomState::new().hash_one(()) >> 32
}

/// The settings that were `given`, over the `recorded` ones or else the defaults.
pub fn override_nuts(
    given: &Overrides,
    recorded: Option<NutsSettings>,
) -> Result<NutsSettings, Error> {
    let base = recorded.unwrap_or_else(|| NutsSettings::new(random_seed()));
    given.over(base, "is for walker models, and this is one with no `wavefunction`")
}

/// The same for a walker model.
pub fn override_vmc(
    given: &Overrides,
    recorded: Option<VmcSettings>,
    model: &Model,
) -> Result<VmcSettings, Error> {
    let base = recorded.unwrap_or_else(|| {
        let defaults = VmcSettings::new(random_seed());
        let steps = given.0.get("steps").and_then(Value::as_u64).filter(|&steps| steps > 0);
        VmcSettings {
            steps: if model.params.is_empty() { 0 } else { defaults.steps },
            measure_steps: steps.unwrap_or(defaults.measure_steps),
            ..defaults
        }
    });
    given.over(base, "is for Bayesian models, and this is a walker model")
}
