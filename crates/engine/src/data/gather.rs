//! Gives each declaration its values, from whichever file has them.

use std::ops::Range;

use forge_front::diagnostic::Diagnostic;
use forge_front::model::{Data, DataId, DataKind, From, Model};
use itertools::Itertools;

use super::DataSource;
use super::columns::Selection;
use super::file::{self, FileContents, Located, Lookup, Wanted, WantedAs};
use super::place::Location;
use super::values::{CellType, RawArray, first_few, quote};
use super::window::Window;

pub struct Gathered {
    /// By `DataId`. Each has the declared rank, unless it is an empty array that does not show its
    /// inner axes.
    pub sources: Vec<Located>,
    /// The optional ones that no table has. Their sources show no axis.
    pub absent: Vec<DataId>,
    /// By `DimensionId`: each integer of that name, and its file.
    pub stated: Vec<Vec<(i64, String)>>,
}

/// Every table of every file, and all that was supplied.
pub fn read_all(
    source: &DataSource,
    wanted: &[Wanted],
) -> Result<Vec<FileContents>, Vec<Diagnostic>> {
    let in_files = source.files.iter().map(|one| file::read(one, wanted));
    let supplied = source.supplied.iter().map(|one| {
        let tables = Vec::from_iter(one.name.clone());
        Ok(vec![file::read_as(tables, wanted, |wanted| one.read(wanted))?])
    });
    Ok(all(in_files.chain(supplied))?.into_iter().flatten().collect())
}

/// Whether any table has something that the model declares.
pub fn has_any(model: &Model, source: &DataSource) -> bool {
    let all = model.data.iter().flat_map(wanted_for).map(|one| Wanted { table: None, ..one });
    let tables = read_all(source, &Vec::from_iter(all)).unwrap_or_default();
    tables.iter().flat_map(|table| &table.found).any(Option::is_some)
}

/// `windows` is by `DataId`.
pub fn gather(
    model: &Model,
    source: &DataSource,
    windows: &[Option<Window>],
) -> Result<Gathered, Vec<Diagnostic>> {
    let first_later = source.later.as_ref().map_or(model.data.len(), |later| later.0.0);
    let mut gathered = gather_some(model, 0..first_later, source, windows)?;
    if let Some((_, later)) = &source.later {
        let more = gather_some(model, first_later..model.data.len(), later, windows)?;
        gathered.sources.extend(more.sources);
        gathered.absent.extend(more.absent);
        gathered.stated.iter_mut().zip(more.stated).for_each(|(all, more)| all.extend(more));
    }
    Ok(gathered)
}

/// For the declarations with these `ids`.
fn gather_some(
    model: &Model,
    ids: Range<usize>,
    source: &DataSource,
    windows: &[Option<Window>],
) -> Result<Gathered, Vec<Diagnostic>> {
    let declared = &model.data[ids.clone()];
    let windows = ids.clone().zip(declared).map(|(id, data)| {
        let window = windows.get(id)?.as_ref()?;
        Some(if matches!(data.from, From::Name(_)) { window.clone() } else { window.on_column() })
    });
    let windows: Vec<_> = windows.collect();
    let arrays = declared.iter().enumerate().flat_map(|(id, data)| {
        let window = windows[id].as_ref();
        wanted_for(data).into_iter().map(move |wanted| Wanted { window, ..wanted })
    });
    let all_wanted: Vec<_> = arrays.chain(sizes(model)).collect();
    let (mut contents, mut absent) = (read_all(source, &all_wanted)?, Vec::new());
    if source.is_empty() && !declared.iter().all(|data| data.is_optional) {
        return Err(vec![no_files(declared)]);
    }
    let mut requests = all_wanted.iter().enumerate();
    let mut sources = all(ids.zip(declared).map(|(id, data)| {
        let own = requests.by_ref().take(wanted_for(data).len());
        let parts: Vec<_> =
            own.map(|(number, wanted)| choose(&mut contents, number, wanted)).collect();
        let source =
            parts.into_iter().collect::<Result<_, _>>().and_then(|parts| join(data, parts));
        match source {
            Err(error) if data.is_optional && error.code == "data::missing" => {
                absent.push(DataId(id));
                let values =
                    RawArray { shape: vec![0; data.shape.len().min(1)], ..Default::default() };
                let place = Location::Key { file: "the data".into(), name: data.name.clone() };
                Ok(Located { values, place })
            }
            source => source.map_err(|error| error.label(data.span, "declared here")),
        }
    }))?;
    if source.has_plain_labels {
        sources.iter_mut().for_each(|source| source.values.categories = None);
    }
    let stated = requests.map(|(number, wanted)| {
        // A key that is read as an array is that array, even if it has one element.
        let mut namesakes = all_wanted.iter().filter(|other| other.name == wanted.name);
        let is_array = namesakes.any(|other| matches!(other.role, WantedAs::Array(1..)));
        let found = contents.iter_mut().filter_map(|contents| contents.found[number].take());
        let integers = found.filter(|_| !is_array).filter_map(|found| {
            let RawArray { words, gaps, .. } = found.source.ok()?.values;
            (words.len() == 1 && gaps.is_empty()).then(|| (words[0] as i64, found.file))
        });
        integers.collect()
    });
    Ok(Gathered { sources, absent, stated: stated.collect() })
}

/// Every value, or every error.
pub fn all<T>(
    results: impl Iterator<Item = Result<T, Diagnostic>>,
) -> Result<Vec<T>, Vec<Diagnostic>> {
    let (values, errors): (Vec<_>, Vec<_>) = results.partition_result();
    if errors.is_empty() { Ok(values) } else { Err(errors) }
}

/// What a model reads each of some columns, or else arrays, as: none of the types if it does not.
pub fn wanted(model: &Model, names: &[String], is_table: bool) -> Vec<Vec<CellType>> {
    let all_wanted = Vec::from_iter(model.data.iter().flat_map(wanted_for).chain(sizes(model)));
    if !is_table {
        let of = |name| all_wanted.iter().filter(move |one| one.name == name).map(|one| one.kind);
        return names.iter().map(|name| of(name).collect()).collect();
    }
    let mut types = vec![Vec::new(); names.len()];
    Selection::new("", names, &all_wanted).columns().for_each(|(at, kind, _)| types[at].push(kind));
    types
}

fn sizes(model: &Model) -> impl Iterator<Item = Wanted<'_>> {
    model.dimensions.iter().map(|size| Wanted::whole(&size.name, CellType::Int, WantedAs::Size))
}

fn wanted_for(data: &Data) -> Vec<Wanted<'_>> {
    let kind = match data.kind {
        DataKind::Real => CellType::Real,
        DataKind::Int => CellType::Int,
        DataKind::Index(_) => CellType::Index,
    };
    let (names, rank) = match &data.from {
        From::Name(name) => (std::slice::from_ref(name), data.shape.len()),
        From::Columns(names) => (&names[..], 1),
    };
    let table = data.table.as_deref();
    names
        .iter()
        .map(|name| Wanted { table, ..Wanted::whole(name, kind, WantedAs::Array(rank)) })
        .collect()
}

fn choose(
    contents: &mut [FileContents],
    number: usize,
    wanted: &Wanted,
) -> Result<Located, Diagnostic> {
    let mut found: Vec<Lookup> =
        contents.iter_mut().filter_map(|c| c.found[number].take()).collect();
    let any_exact = found.iter().any(|found| found.exact);
    found.retain(|found| found.exact == any_exact);
    let mut chosen: Option<Located> = None;
    for found in found {
        let Located { mut values, place } = found.source?;
        values.settle_doubtful();
        if values.dates > 0 && values.dates + values.gaps.len() < values.count() {
            let message =
                format!("{} in {} holds both dates and numbers", quote(wanted.name), found.file);
            return Err(
                Diagnostic::error("data::value", message).help("write every date as in 2024-02-29")
            );
        }
        if let WantedAs::Array(rank) = wanted.role {
            unbox(&mut values, rank);
        }
        match &chosen {
            None => chosen = Some(Located { values, place }),
            Some(first) if first.values.same_as(&values) => {}
            Some(first) => {
                let (name, first) = (quote(wanted.name), first.place.file());
                let message =
                    format!("{name} is in both {first} and {}, with different values", found.file);
                return Err(Diagnostic::error("data::ambiguous", message)
                    .help("end the declaration with `in` and the name of its table"));
            }
        }
    }
    chosen.ok_or_else(|| absent(contents, wanted))
}

/// R writes a single value as an array of one, or the reverse.
pub fn unbox(values: &mut RawArray, rank: usize) {
    if rank <= 1 && values.shape.len() <= 1 && values.count() == 1 {
        values.shape = vec![1; rank];
    }
}

/// Whether an array can be of this rank: an empty one does not show its inner axes.
fn has_rank(shape: &[usize], rank: usize) -> bool {
    shape.len() == rank || (shape.len() < rank && shape.last() == Some(&0))
}

pub fn describe(shape: &[usize]) -> String {
    match shape {
        [] => "a single value".into(),
        [length] => format!("an array of length {length}"),
        _ => format!("an array of shape {shape:?}"),
    }
}

fn join(data: &Data, mut parts: Vec<Located>) -> Result<Located, Diagnostic> {
    let (name, rank) = (&data.name, data.shape.len());
    let source = if matches!(data.from, From::Name(_)) || (parts.len() == 1 && rank == 1) {
        parts.remove(0)
    } else {
        let length = [parts[0].values.count()];
        if let Some(odd) = parts.iter().position(|part| part.values.shape != length) {
            let From::Columns(names) = &data.from else { unreachable!("one name gives one part") };
            let (column, Located { values, place }) = (quote(&names[odd]), &parts[odd]);
            let (found, file) = (describe(&values.shape), place.file());
            let message = format!(
                "the columns of `{name}` must be vectors of one length, but {column} in {file} is {found}"
            );
            return Err(Diagnostic::error("data::shape", message));
        }
        Located::side_by_side(parts)
    };
    if has_rank(&source.values.shape, rank) {
        return Ok(source);
    }
    let declared = match rank {
        0 => "as a single value".into(),
        1 => "with one axis".into(),
        _ => format!("with {rank} axes"),
    };
    let (file, found) = (source.place.file(), describe(&source.values.shape));
    let message = format!("`{name}` is declared {declared}, but in {file} it is {found}");
    let error = Diagnostic::error("data::shape", message);
    Err(match source.place {
        Location::Column { .. } | Location::Field { .. } if rank > 2 => {
            error.help("an array with more than two axes comes from JSON")
        }
        _ if rank == 0 => error.help("give its type a shape, as in `real[N]`"),
        _ => error,
    })
}

fn no_files(declared: &[Data]) -> Diagnostic {
    let names = first_few(declared.iter().map(|data| quote(&data.name)), 6);
    Diagnostic::error("data::missing", format!("the model needs data for {names}"))
        .label(declared[0].span, "declared here")
        .help("give a file, such as a CSV file or a workbook, with `⟨data FILE⟩`")
}

pub fn absent(contents: &[FileContents], wanted: &Wanted) -> Diagnostic {
    const LISTED: usize = 12;
    let name = quote(wanted.name);
    if let Some(table) =
        wanted.table.filter(|table| !contents.iter().any(|one| one.is_called(table)))
    {
        let known = contents.iter().filter_map(|one| one.tables.last());
        let known = first_few(known.map(|name| quote(name)), LISTED);
        let known = if known.is_empty() { known } else { format!("; those given are {known}") };
        let message = format!("{name} is in the table {}, which is not given", quote(table));
        return Diagnostic::error("data::missing", message)
            .help(format!("name a table with ⟨data {table}=FILE⟩{known}"));
    }
    let contents =
        contents.iter().filter(|one| wanted.table.is_none_or(|table| one.is_called(table)));
    let contents = &Vec::from_iter(contents);
    let files = contents.iter().map(|contents| &contents.file).join(" or ");
    let mut help = Vec::new();
    if let Some(near) = nearest(wanted.name, contents.iter().flat_map(|c| &c.names)) {
        help.push(format!("did you mean {}? Add `from {near:?}` to the declaration", quote(near)));
    }
    if wanted.role == WantedAs::Array(2) {
        help.push(format!("in a table, a matrix is the columns `{0}.1`, `{0}.2`, …", wanted.name));
    }
    for FileContents { file, names, .. } in contents.iter().filter(|one| !one.names.is_empty()) {
        let listed = names.iter().take(LISTED).map(|name| quote(name)).join(", ");
        help.push(match names.len().saturating_sub(LISTED) {
            0 => format!("{file} has {listed}"),
            more => format!("{file} has {listed} and {more} more"),
        });
    }
    let error = Diagnostic::error("data::missing", format!("{name} is not in {files}"));
    if help.is_empty() { error } else { error.help(help.join("\n")) }
}

/// The name that `name` is most likely a slip for, if any is close.
pub fn nearest<'a>(name: &str, names: impl Iterator<Item = &'a String>) -> Option<&'a str> {
    let bare = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    // A distance takes the product of two lengths in time and memory.
    let is_short = |name: &str| name.len() <= 200;
    let name = Some(bare(name)).filter(|name| is_short(name))?;
    let distances = (names.filter(|other| is_short(other)))
        .map(|other| (strsim::damerau_levenshtein(&name, &bare(other)), other.as_str()));
    let (distance, nearest) = distances.min_by_key(|&(distance, _)| distance)?;
    (distance <= name.chars().count() / 3).then_some(nearest)
}
