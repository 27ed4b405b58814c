//! Each model that the manual prints stands alone, checks cleanly and runs.

use std::collections::BTreeMap;

use forge_front::check::analyse;
use forge_front::model::{DataKind, From, Model, Size};
use serde_json::{Map, Value, json};

use super::markdown::pages;
use super::project::Project;

/// Of every dimension.
const LENGTH: i64 = 6;

/// Values that most bounds allow: 0 and 1 for ints, and reals between them.
fn made_up(model: &Model, kind: &DataKind, shape: &[i64], count: &mut i64) -> Value {
    if let [length, inner @ ..] = shape {
        return (0..*length).map(|_| made_up(model, kind, inner, count)).collect();
    }
    *count += 1;
    match kind {
        DataKind::Real => json!((*count * 7 % 10 + 1) as f64 / 11.0),
        DataKind::Int => json!(*count % 2),
        DataKind::Index(size) => {
            let own = model.dimension_of(size).map(|id| &model[id]);
            let named =
                Vec::from_iter(own.iter().flat_map(|own| &own.named).map(|named| named.0.clone()));
            match own.and_then(|own| own.labels.as_ref()).map_or(&named, |listed| &listed.texts) {
                labels if labels.is_empty() => json!(*count % 3 + 1),
                labels => json!(labels[*count as usize % labels.len()]),
            }
        }
    }
}

/// Each table, by its name.
fn data_for(model: &Model) -> BTreeMap<String, Map<String, Value>> {
    let (mut tables, mut count) = (BTreeMap::<_, Map<_, _>>::new(), 0);
    for data in &model.data {
        let length = |size: &Size| size.as_constant().unwrap_or(LENGTH);
        let shape: Vec<i64> = data.shape.iter().map(length).collect();
        let (names, shape) = match &data.from {
            From::Name(name) => (std::slice::from_ref(name), &shape[..]),
            From::Columns(names) => (&names[..], &shape[..1]),
        };
        let all = tables.entry(data.table.clone().unwrap_or("data".into())).or_default();
        all.extend(
            names.iter().map(|name| (name.clone(), made_up(model, &data.kind, shape, &mut count))),
        );
    }
    tables
}

#[test]
fn every_model_has_no_errors_or_warnings_and_runs() {
    let mut count = 0;
    for page in pages() {
        for text in page.blocks("bfm") {
            let analysis = analyse(&page.path, text.into(), &mut forge_front::source::read);
            assert_eq!(analysis.diagnostics, [], "{}:\n{text}", page.path);
            let model = analysis.model.unwrap();
            let flags = match &model.vmc {
                // The page's own command builds it.
                _ if !model.exports.is_empty() => continue,
                Some(_) => "--walkers 128 --steps 10",
                None => "--chains 1 --warmup 30 --draws 10 --max-depth 5",
            };
            let project = Project::holding(&[("model.bfm", text)]);
            let mut run = format!("forge run model.bfm --seed 1 {flags}");
            for (name, table) in data_for(&model) {
                project.write(&format!("{name}.json"), &Value::from(table).to_string());
                run += &format!(" --data {name}.json");
            }
            project.expect(0, &format!("{run} # {}", page.path));
            count += 1;
        }
    }
    assert!(count >= 20, "only {count} models were found");
}
