//! Where a walker model's work runs.

use forge_front::model::Model;
use forge_inference::vmc::Quantity;

use crate::{Error, Program};

/// What stands in for the shard plan.
pub fn on_devices(model: &Model) -> String {
    let walkers = model.vmc.iter().flat_map(|problem| &problem.walkers);
    let mut lines =
        vec!["The walkers are independent, so they are shared out over all devices.".to_owned()];
    for walker in walkers {
        let shape = model.describe_shape(&model[walker.value].shape).replace("[]", "");
        lines.push(format!("  {}: real{shape} for each walker", walker.name));
    }
    let params = model.params.iter().map(|param| &param.name);
    let names = model.data.iter().map(|data| &data.name).chain(params);
    lines.extend(names.map(|name| format!("  {name}: the same on every device")));
    lines.join("\n")
}

pub fn on_gpus(Program { model, compiled, .. }: &Program) -> Result<String, Error> {
    let mut lines = Vec::new();
    for quantity in Quantity::ESSENTIAL {
        let place = compiled.walkers(model, quantity, true)?.on_host().next();
        let place = place
            .map_or("runs on the GPUs".into(), |why| format!("stays on the host, since {why}"));
        lines.push(format!("  the {} {place}", quantity.name()));
    }
    lines.push("  proposals and the optimiser stay on the host".into());
    Ok(lines.join("\n"))
}
