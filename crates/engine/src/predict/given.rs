//! Reads new data for a fit. It may lack some arrays, and its labels become the fit's positions.

use std::sync::Arc;

use forge_front::diagnostic::Diagnostic;
use forge_front::model::{
    Data, DataId, DataKind, Dimension, DimensionId, Element, Expr, ExprId, Model, Op, Origin,
    Param, Size, Stage,
};
use forge_front::role::Roles;

use super::Fit;
use crate::Error;
use crate::data::{self, DataSource, Dataset, Missing};
use crate::environment::Environment;

pub struct NewData {
    /// The fit's, with all that the files hold in its place. Sizes that are computed are unchecked.
    pub dataset: Dataset,
    /// What the files lack, and the errors that say so.
    pub lacking: Vec<(DataId, Diagnostic)>,
}

pub fn load(fit: &Fit, roles: &Roles, source: &DataSource) -> Result<NewData, Error> {
    let (model, mut ids) = (&fit.model, Vec::from_iter((0..fit.model.data.len()).map(DataId)));
    let source = &DataSource { has_plain_labels: fit.data.has_plain_labels, ..source.clone() };
    // New rows for a fit of one table are that table's, whatever their file is called.
    let ignores_tables = fit.dataset.is_of_one_table();
    let NewData { dataset: mut loaded, lacking } =
        read(roles, &mut ids, source, ignores_tables).map_err(|errors| fit.fail(errors))?;
    let mut dataset = fit.dataset.clone();
    dataset.warnings = std::mem::take(&mut loaded.warnings);
    let mut is_anything_given = !ids.is_empty();
    for (id, old) in fit.dataset.dimensions.iter().enumerate() {
        let (id, new) = (DimensionId(id), loaded.dimensions[id].clone());
        // A size that nothing states is loaded as 0.
        let is_stated = model[id].labels.is_none() && new.as_ref().is_some_and(|new| new.size > 0);
        let is_given = has_axis(model, &ids, id) || is_stated;
        is_anything_given |= is_given;
        let [size, fitted] = [&new, old].map(|dimension| dimension.as_ref().map(|one| one.size));
        match pinning(model, id) {
            Some((param, along)) if is_given && size != fitted => {
                return Err(fit.fail([pinned(model, param, along)]));
            }
            None if has_axis(model, &ids, id) || (is_given && size != fitted) => {
                dataset.dimensions[id.0] = new
            }
            _ => {}
        }
    }
    if !is_anything_given {
        return Err(fit.fail(lacking.into_iter().map(|lack| lack.1)));
    }
    let declared = declaring(model, &ids);
    for (at, &id) in ids.iter().enumerate() {
        let (at, data) = (DataId(at), &model[id]);
        if let (DataKind::Index(size), DataKind::Index(own)) = (&data.kind, &declared[at].kind)
            && let Some(own) = declared.dimension_of(own).filter(|_| own != size)
        {
            relabel(fit, data, size, &mut loaded, at, own).map_err(|error| fit.fail([error]))?;
            let labels = model.dimension_of(size).and_then(|id| fit.dataset.labels(id));
            let is_key = data.shape == [size.clone()] && labels.is_some();
            if is_key && loaded.arrays[at.0] != fit.dataset.arrays[id.0] {
                let name = &data.name;
                let message =
                    format!("the key `{name}` must list the fit's labels in the fit's order");
                let error = Diagnostic::error("predict::label", message);
                return Err(fit.fail([error.label(data.span, "declared here")]));
            }
        }
        let [was_dated, is_dated] = [fit.dataset.dated.contains(&id), loaded.dated.contains(&at)];
        if was_dated != is_dated && !fit.dataset.absent.contains(&id) {
            let [old, new] = [was_dated, is_dated].map(|is| if is { "dates" } else { "numbers" });
            let message = format!(
                "{}: the fit had {old} as `{}`, and these are {new}",
                loaded.place(at, 0),
                data.name
            );
            return Err(fit.fail([
                Diagnostic::error("data::value", message).label(data.span, "declared here")
            ]));
        }
        dataset.replace(id, &mut loaded, at);
        dataset.absent.retain(|&absent| absent != id);
    }
    Ok(NewData { dataset, lacking })
}

/// Takes what the files lack out of `ids`. The data is that of the model `declaring` the rest.
fn read(
    roles: &Roles,
    ids: &mut Vec<DataId>,
    source: &DataSource,
    ignores_tables: bool,
) -> Result<NewData, Vec<Diagnostic>> {
    let model = roles.model;
    let outcomes = model.ingredients(roles.likelihoods().map(|taken| taken.value)).data();
    // An outcome with empty cells is one that is to be predicted, and costs no rows.
    let mut lacking = Vec::new();
    let mut now = DataSource { missing: Missing::Refuse, ..source.clone() };
    loop {
        let mut declared = declaring(model, ids);
        declared.data.iter_mut().filter(|_| ignores_tables).for_each(|data| data.table = None);
        let errors = match data::load(&declared, &now, &[], &mut |_, _| Ok(0)) {
            Ok(dataset) => return Ok(NewData { dataset, lacking }),
            Err(errors) => errors,
        };
        let before = ids.len();
        ids.retain(|&id| {
            let is_lack = |error: &&Diagnostic| {
                let is_blank = error.code == "data::missing_value" && outcomes.contains(&id);
                (error.code == "data::missing" || is_blank)
                    && error.labels.iter().any(|label| label.span == model[id].span)
            };
            let lack = errors.iter().find(is_lack);
            lacking.extend(lack.map(|error| (id, error.clone())));
            lack.is_none()
        });
        if ids.len() == before
            && std::mem::replace(&mut now.missing, source.missing) == source.missing
        {
            return Err(errors);
        }
    }
}

/// The error for new data along an axis of a parameter.
pub fn pinned(model: &Model, param: &Param, size: &Size) -> Diagnostic {
    let (name, size) = (&param.name, model.describe_size(size));
    let message =
        format!("`{name}` has a value for each of the fit's {size}, and none for the new ones");
    Diagnostic::error("predict::parameter", message).label(param.span, "declared here").help(
        "predict without ⟨data⟩; or give the new cases data of their own in the model, and draw \
         their effects in an `output`",
    )
}

fn has_axis(model: &Model, ids: &[DataId], dimension: DimensionId) -> bool {
    let mut sizes = ids.iter().flat_map(|&id| &model[id].shape);
    sizes.any(|size| model.dimension_of(size) == Some(dimension))
}

/// A parameter whose size is the dimension's, or follows from that alone.
fn pinning(model: &Model, dimension: DimensionId) -> Option<(&Param, &Size)> {
    let is_pinned = |size: &&Size| {
        let read = model.dependencies(size.atoms());
        read.contains(model[dimension].value) && read.data().is_empty()
    };
    let mut params = model.params.iter();
    params.find_map(|param| Some((param, model[param.value].shape.iter().find(is_pinned)?)))
}

/// A model that declares only `ids`. Each size that is computed, and each range of an index whose
/// labels must be the fit's, is a dimension of its own.
fn declaring(model: &Model, ids: &[DataId]) -> Model {
    let mut declared = Model { data: Vec::new(), ..model.clone() };
    for data in ids.iter().map(|&id| &model[id]) {
        let mut own_dimension = || {
            // No column or key can be taken for its size.
            let (name, span) = ("\0".into(), data.span);
            let op = Op::Dimension(DimensionId(declared.dimensions.len()));
            let value = ExprId(declared.exprs.len());
            declared.dimensions.push(Dimension::new(name, span, value));
            let (origin, shape) = (Origin { span, call: None }, Vec::new());
            let (element, stage) = (Element::Int, Stage::Data);
            declared.exprs.push(Expr { op, element, shape, stage, origin, rows: None });
            Size::atom(value)
        };
        let is_plain =
            |size: &Size| size.as_constant().is_some() || model.dimension_of(size).is_some();
        let size_of = |size| if is_plain(size) { size.clone() } else { own_dimension() };
        let shape = data.shape.iter().map(size_of).collect();
        let has_new_labels = |id| has_axis(model, ids, id) && pinning(model, id).is_none();
        let kind = match &data.kind {
            DataKind::Index(size) if !model.dimension_of(size).is_some_and(has_new_labels) => {
                DataKind::Index(own_dimension())
            }
            kind => kind.clone(),
        };
        declared.data.push(Data { shape, kind, is_optional: false, ..data.clone() });
    }
    declared
}

/// Turns the array `at` from positions among its `own` dimension's labels into positions among the
/// fit's. `data` declares it as an index over `size`.
fn relabel(
    fit: &Fit,
    data: &Data,
    size: &Size,
    loaded: &mut Dataset,
    at: DataId,
    own: DimensionId,
) -> Result<(), Diagnostic> {
    let own = loaded.dimensions[own.0].take().and_then(|own| own.spelling);
    let own = own.expect("a dimension that nothing sizes has labels").texts;
    let dimension =
        fit.model.dimension_of(size).and_then(|id| fit.dataset.dimensions[id.0].as_ref());
    let fitted = dimension.and_then(|dimension| dimension.spelling.as_ref());
    let positions = match fitted {
        Some(fitted) => fitted.positions(&own),
        None => {
            let count = Environment::new(&fit.model, &fit.dataset, fit.kernels).length(size);
            let is_position = |at: &f64| at.fract() == 0.0 && (1.0..=count as f64).contains(at);
            own.iter().map(|text| Some(text.parse().ok().filter(is_position)? as u64)).collect()
        }
    };

    let array = loaded.arrays[at.0].as_mut().expect("the data has been loaded");
    let position = |word: u64| positions[word as usize - 1];
    let Some(offset) = array.words.iter().position(|&word| position(word).is_none()) else {
        let words = Arc::make_mut(&mut array.words);
        words.iter_mut().for_each(|word| *word = position(*word).unwrap_or(1));
        return Ok(());
    };
    let label = &own[array.words[offset] as usize - 1];
    let row = offset / array.shape.iter().skip(1).product::<usize>();
    let (place, name) = (loaded.place(at, row), &data.name);
    let message = format!("{place}: the fit has no `{name}` called {}", data::quote(label));
    let help = (fitted.and_then(|fitted| fitted.near_match(label)))
        .unwrap_or_else(|| "to predict for a group with no rows, list its label in the model or in a key, and fit again".into());
    Err(Diagnostic::error("predict::label", message).label(data.span, "declared here").help(help))
}
