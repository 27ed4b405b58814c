//! Sizes the dimensions, then checks every shape and index against them.

use forge_front::diagnostic::Diagnostic;
use forge_front::model::{self, Data, DataId, DataKind, DimensionId, Model, Size};

use super::file::Located;
use super::gather::{Gathered, all, describe};
use super::labels::{self, IndexGroup};
use super::missing::{self, Missing};
use super::{Array, DataSource, Dataset, Dimension};

/// What gave a dimension its size.
#[derive(Clone)]
pub struct Witness {
    pub size: usize,
    /// A clause, such as "`x` has 3 rows in d.csv".
    pub reason: String,
    /// The array that did, if it was one.
    pub data: Option<usize>,
}

pub fn settle(
    model: &Model,
    gathered: Gathered,
    source: &DataSource,
    evaluate: &mut super::Evaluate,
) -> Result<Dataset, Vec<Diagnostic>> {
    let Gathered { mut sources, absent, stated } = gathered;
    let drops =
        Vec::from_iter((0..sources.len()).map(|id| source.missing_in(DataId(id)) == Missing::Drop));
    missing::refuse(model, &sources, &drops)?;
    let stated = (0..).map(DimensionId).zip(&stated);
    let mut witnesses =
        all(stated.map(|(id, stated)| witness(model, id, stated, &sources, &absent)))?;
    let warnings = match drops.contains(&true) {
        true => missing::drop_rows(model, &mut sources, &mut witnesses, &drops)?,
        false => Vec::new(),
    };
    let sized = |(witness, declared): (&Option<Witness>, &model::Dimension)| {
        let size = witness.as_ref().map_or(0, |witness| witness.size);
        let stated = declared.labels.as_ref().filter(|_| !source.has_plain_labels);
        let labels = stated.map(|stated| stated.texts.clone()).filter(|all| all.len() == size);
        Some(Dimension { size, labels, spelling: None })
    };
    let mut dataset = Dataset {
        dimensions: witnesses.iter().zip(&model.dimensions).map(sized).collect(),
        arrays: vec![None; sources.len()],
        warnings,
        places: sources.iter().map(|source| source.place.clone()).collect(),
        dated: (0..sources.len()).filter(|&id| sources[id].values.dates > 0).map(DataId).collect(),
        ..Dataset::default()
    };
    all(groups(model).into_iter().map(|(size, members)| {
        let id = model.dimension_of(size);
        let (dimension, witness) =
            (id.map(|id| &model[id]), id.and_then(|id| witnesses[id.0].as_ref()));
        let group = IndexGroup { model, size, members, dimension, witness };
        let labelled = labels::resolve(&group, &mut sources, &mut dataset.warnings)?;
        if let Some((id, labelled)) = id.zip(labelled) {
            let (size, name) = (labelled.size, &model.data[group.members[0]].name);
            let reason = format!("`{name}` has {size} distinct values");
            witnesses[id.0].get_or_insert(Witness { size, reason, data: None });
            dataset.dimensions[id.0] = Some(labelled);
        }
        Ok(())
    }))?;
    dataset.parts = sources.iter().map(|source| source.values.part()).collect();
    let mut errors = Vec::new();
    let replaced = &source.replaced;
    for (id, (data, source)) in model.data.iter().zip(sources).enumerate() {
        let mut measure = |size: &Size| {
            let (length, reason) = match (size.as_constant(), model.dimension_of(size)) {
                (Some(constant), _) => (constant, None),
                (_, Some(id)) => witnesses[id.0]
                    .as_ref()
                    .map_or((0, None), |w| (w.size as i64, Some(w.reason.clone()))),
                // The size may need an array that is at fault.
                _ if !errors.is_empty() => return None,
                _ => (evaluate(&dataset, size).map_err(|error| errors.push(error)).ok()?, None),
            };
            Some((length.max(0) as usize, reason))
        };
        let lengths = data.shape.iter().map(|size| Some(measure(size)?.0));
        let Some(shape) = lengths.collect::<Option<Vec<_>>>() else { continue };
        let range = match &data.kind {
            DataKind::Index(size) => measure(size),
            _ => None,
        };
        if absent.contains(&DataId(id)) {
            if range.as_ref().is_some_and(|range| range.0 == 0) {
                let message = format!("without `{}`, nothing gives its labels", data.name);
                let help = "give its column, or list them, as in `index(K = [\"no\", \"yes\"])`";
                let error = Diagnostic::error("data::missing", message).help(help);
                errors.push(error.label(data.span, "declared here"));
            }
            let mut axes = data.shape.iter().filter_map(|size| model.dimension_of(size));
            if let Some(size) = axes.find(|size| witnesses[size.0].is_none()) {
                let size = &model[size].name;
                let message = format!("without `{}`, nothing gives `{size}`", data.name);
                let help = format!("give its column, another over `{size}`, or a number `{size}`");
                let error = Diagnostic::error("data::missing", message).help(help);
                errors.push(error.label(data.span, "declared here"));
            }
            let words = vec![u64::from(range.is_some()); shape.iter().product()].into();
            dataset.arrays[id] = Some(Array { shape, words });
            continue;
        }
        let checked = check_shape(&data.name, &source, &shape).and_then(|()| {
            range.map_or(Ok(()), |(size, why)| check_range(data, &source, size, why))
        });
        match checked {
            Ok(()) => {
                dataset.arrays[id] = Some(Array { shape, words: source.values.words.share() })
            }
            Err(error) => errors.push(error.label(data.span, "declared here")),
        }
    }
    if !errors.is_empty() {
        return Err(errors);
    }
    for (id, words) in replaced {
        let array = dataset.arrays[id.0].as_mut().expect("all have been loaded");
        assert_eq!(array.words.len(), words.len(), "it was drawn for this data");
        array.words = words.clone();
    }
    Ok(Dataset { absent, ..dataset })
}

/// The `index` arrays, grouped by what they index.
fn groups(model: &Model) -> Vec<(&Size, Vec<usize>)> {
    let mut groups: Vec<(&Size, Vec<usize>)> = Vec::new();
    for (id, data) in model.data.iter().enumerate() {
        let DataKind::Index(size) = &data.kind else { continue };
        match groups.iter_mut().find(|group| group.0 == size) {
            Some(group) => group.1.push(id),
            None => groups.push((size, vec![id])),
        }
    }
    groups
}

/// The axes whose lengths an array shows. An empty one of too low a rank stands for any shape that
/// goes on to a zero somewhere.
fn shown(shape: &[usize], rank: usize) -> &[usize] {
    if shape.len() < rank { &shape[..shape.len() - 1] } else { shape }
}

/// Whether an array of shape `found` is one of shape `declared`.
fn fits(found: &[usize], declared: &[usize]) -> bool {
    let hides_axes = found.len() < declared.len() && found.last() == Some(&0);
    found == declared
        || (hides_axes
            && declared.starts_with(shown(found, declared.len()))
            && declared.contains(&0))
}

/// The size that the stated integers and the arrays agree on, if any of them gives one.
fn witness(
    model: &Model,
    id: DimensionId,
    stated: &[(i64, String)],
    sources: &[Located],
    absent: &[DataId],
) -> Result<Option<Witness>, Diagnostic> {
    let dimension = &model[id];
    let name = &dimension.name;
    let listed = dimension.labels.iter().filter(|labels| !labels.are_columns).map(|labels| {
        let size = labels.texts.len();
        Witness { size, reason: format!("the model lists {size} labels"), data: None }
    });
    let mut witnesses = Vec::from_iter(listed);
    let arrays = model.data.iter().zip(sources).enumerate();
    for (number, (data, source)) in arrays.filter(|(at, _)| !absent.contains(&DataId(*at))) {
        let lengths = shown(&source.values.shape, data.shape.len());
        for (axis, (declared, &size)) in data.shape.iter().zip(lengths).enumerate() {
            if model.dimension_of(declared) == Some(id) {
                let along = match data.shape.len() {
                    1 => String::new(),
                    _ => format!(" along axis {}", axis + 1),
                };
                let reason =
                    format!("`{}` has length {size}{along} in {}", data.name, source.place.file());
                witnesses.push(Witness { size, reason, data: Some(number) });
            }
        }
    }
    for (size, file) in stated {
        let reason = format!("{file} says that `{name}` is {size}");
        let Ok(size) = usize::try_from(*size) else {
            let error =
                Diagnostic::error("data::size", format!("{reason}, but a size cannot be negative"));
            return Err(error.label(dimension.span, "a dimension"));
        };
        witnesses.push(Witness { size, reason, data: None });
    }
    let Some(other) = witnesses.iter().find(|other| other.size != witnesses[0].size) else {
        return Ok(witnesses.into_iter().next());
    };
    let message =
        format!("the data gives `{name}` two sizes: {}, but {}", witnesses[0].reason, other.reason);
    let mut error = Diagnostic::error("data::size", message);
    for witness in [other, &witnesses[0]] {
        let span = witness.data.map_or(dimension.span, |data| model.data[data].span);
        error = error.label(span, format!("`{name}` is {}", witness.size));
    }
    Err(error)
}

pub fn check_shape(name: &str, source: &Located, declared: &[usize]) -> Result<(), Diagnostic> {
    let (found, file) = (&source.values.shape, source.place.file());
    if fits(found, declared) {
        return Ok(());
    }
    let is_transposed = found.iter().rev().eq(declared);
    let help = "it seems transposed: the outermost array is the first axis";
    let [declared, found] = [declared, found].map(describe);
    let message = format!("`{name}` should be {declared}, but in {file} it is {found}");
    let error = Diagnostic::error("data::shape", message);
    Err(if is_transposed { error.help(help) } else { error })
}

/// `reason` says what gave the index its `size`.
fn check_range(
    data: &Data,
    source: &Located,
    size: usize,
    reason: Option<String>,
) -> Result<(), Diagnostic> {
    let words = &source.values.words;
    let Some(at) = words.iter().position(|&word| word == 0 || word > size as u64) else {
        return Ok(());
    };
    let (place, value, name) = (source.place_of(at), words[at] as i64, &data.name);
    let because = reason.map_or(String::new(), |reason| format!(", since {reason}"));
    let message =
        format!("{place}: {value} is out of range: `{name}` must lie in 1:{size}{because}");
    Err(Diagnostic::error("data::index", message).help(match value {
        0 => "indices start at 1",
        _ => "if these are codes and not positions, list them in a key: `data id: index(J)[J]`",
    }))
}
