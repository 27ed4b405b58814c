//! A fit's model and data, with the rows that other files hold in place of its own.

use forge_front::diagnostic::Diagnostic;
use forge_front::model::{DataId, DataKind, DimensionId, Model, Size};
use forge_front::role::Roles;
use forge_front::shard;
use forge_front::transform::{Outcomes, RowChange, predictive};

use super::Fit;
use super::fitted::{self, Varying};
use super::given::{self, NewData};
use crate::data::{Array, DataSource, Dataset};
use crate::environment::Environment;
use crate::{Error, Observer};

pub struct NewRows {
    /// The reductions over the rows that its log density uses are the fit's.
    pub model: Model,
    pub(super) predictive: Outcomes,
    pub varying: Varying,
    pub dataset: Dataset,
    pub change: RowChange,
    /// The arrays over the new rows that the files lack, and the errors that say so. Their values
    /// mean nothing, and nothing checks them.
    pub absent: Vec<(DataId, Diagnostic)>,
}

impl NewRows {
    pub fn load(fit: &Fit, source: &DataSource, observer: &dyn Observer) -> Result<NewRows, Error> {
        let roles = Roles::new(&fit.model);
        let NewData { mut dataset, lacking } = given::load(fit, &roles, source)?;
        let (mut model, old) = (fit.model.clone(), &fit.dataset);
        let changed = (0..model.data.len()).filter(|&id| dataset.arrays[id] != old.arrays[id]);
        let changed: Vec<DataId> = changed.map(DataId).collect();
        let replaced = replaced(fit, &dataset, &changed);
        let change = RowChange::new(&fit.model, changed, replaced);
        let varying = fitted::keep(fit, &change, &mut model, &mut dataset)?;
        for param in &fit.model.params {
            let shape = &model[param.value].shape;
            if let Some(size) = shape.iter().find(|size| change.is_replaced(size)) {
                return Err(fit.fail([given::pinned(&model, param, size)]));
            }
        }

        let (mut absent, mut kept) = (Vec::new(), Vec::new());
        for (id, data) in fit.model.data.iter().enumerate().map(|(id, data)| (DataId(id), data)) {
            let env = Environment::new(&model, &dataset, fit.kernels);
            let extent = |size: &Size| env.length(size);
            let shape: Vec<usize> = data.shape.iter().map(extent).collect();
            let range = if let DataKind::Index(size) = &data.kind { Some(size) } else { None };
            let lack = lacking.iter().find(|lack| lack.0 == id);
            if let Some(lack) = lack
                && (old.absent.contains(&id)
                    || data.shape.iter().chain(range).any(|size| change.is_replaced(size)))
            {
                let words = vec![u64::from(range.is_some()); shape.iter().product()].into();
                dataset.arrays[id.0] = Some(Array { shape, words });
                absent.push(lack.clone());
                continue;
            }
            kept.extend(lack.map(|_| data.name.clone()));
            // Generated code trusts both, and sizes that are computed have not been tried yet.
            let array = dataset.arrays[id.0].as_ref().expect("the data has been loaded");
            let is_outside = |last: usize| array.words.iter().any(|&word| word > last as u64);
            if array.shape != shape || range.map(extent).is_some_and(is_outside) {
                let (name, found) = (&data.name, &array.shape);
                let message = match range.filter(|_| *found == shape) {
                    Some(size) => format!("`{name}` must lie in 1:{}", extent(size)),
                    None => format!("`{name}` should have shape {shape:?}, but has {found:?}"),
                };
                let error =
                    Diagnostic::error("data::shape", message).label(data.span, "declared here");
                return Err(fit.fail([error]));
            }
        }

        let mut checks = std::mem::take(&mut model.checks);
        checks.retain(|check| {
            let read = model.dependencies(model.check_roots(check)).data();
            absent.iter().all(|(id, _)| !read.contains(id))
        });
        model.checks = checks;
        observer.show(&dataset.warnings, &fit.sources);
        if !kept.is_empty() {
            observer
                .note(format!("not in the new data, and so as in the fit: {}", kept.join(", ")));
        }
        let predictive = predictive(&roles, &fit.sources);
        Ok(NewRows { model, predictive, varying, dataset, change, absent })
    }

    /// The first of some arrays that is absent.
    pub fn first_absent(&self, among: &[DataId]) -> Option<&(DataId, Diagnostic)> {
        self.absent.iter().find(|(id, _)| among.contains(id))
    }
}

/// The dimensions whose sizes or labels have changed, and the row axes of each array that has
/// changed with none of those.
fn replaced(fit: &Fit, dataset: &Dataset, changed: &[DataId]) -> Vec<Size> {
    let (model, rows) = (&fit.model, shard::row_axes(&fit.model));
    let differs = |id: DimensionId| dataset.dimensions[id.0] != fit.dataset.dimensions[id.0];
    let atoms = model.ids().map(Size::atom);
    let resized: Vec<Size> =
        atoms.filter(|size| model.dimension_of(size).is_some_and(differs)).collect();
    let shapes = changed.iter().map(|&id| &model[id].shape);
    let refilled = shapes.filter(|shape| !shape.iter().any(|size| resized.contains(size)));
    refilled.flatten().filter(|size| rows.contains(size)).chain(&resized).cloned().collect()
}
