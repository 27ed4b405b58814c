//! What some columns hold, found without a model.

use forge_front::diagnostic::Diagnostic;

use super::DataSource;
use super::file::{FileContents, Wanted, WantedAs};
use super::gather::{absent, read_all};
use super::labels::number;
use super::values::CellType;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ColumnKind {
    Numbers,
    Labels,
    /// Labels in an order that has a meaning.
    Scale,
}

pub struct Probed {
    /// The name of the table that has them all, if another has some.
    pub table: Option<String>,
    /// Every column of that table.
    pub names: Vec<String>,
    pub kinds: Vec<ColumnKind>,
}

/// Finds the one table that has all of the `columns`.
pub fn probe(source: &DataSource, columns: &[String]) -> Result<Probed, Vec<Diagnostic>> {
    let both = |name| {
        [CellType::Real, CellType::Index].map(|kind| Wanted::whole(name, kind, WantedAs::Array(1)))
    };
    let wanted = Vec::from_iter(columns.iter().flat_map(|name| both(name.as_str())));
    let mut tables = read_all(source, &wanted)?;
    let count = |table: &FileContents| table.found.iter().flatten().count();
    let most = tables.iter().map(count).max();
    let has_others = tables.iter().filter(|table| count(table) > 0).count() > 1;
    tables.retain(|table| Some(count(table)) == most);
    if let Some(lacking) =
        (0..wanted.len()).find(|&at| tables.first().is_none_or(|t| t.found[at].is_none()))
    {
        return Err(vec![absent(&tables, &wanted[lacking])]);
    }
    // A sheet that describes the columns has their names too, and no numbers.
    let numbers = |table: &FileContents| {
        table.found.iter().step_by(2).flatten().filter(|one| one.source.is_ok()).count()
    };
    let most = tables.iter().map(numbers).max();
    tables.retain(|table| Some(numbers(table)) == most);
    if let [first, second, ..] = &tables[..] {
        let message = format!("{} and {} both have these columns", first.file, second.file);
        return Err(vec![
            Diagnostic::error("data::ambiguous", message)
                .help("give only one; a sheet is chosen with ⟨data SHEET=FILE⟩"),
        ]);
    }
    let FileContents { names, found, tables: mut own, .. } = tables.remove(0);
    let (mut found, mut kinds) = (found.into_iter().flatten().map(|one| one.source), Vec::new());
    while let Some((reals, labels)) = found.next().zip(found.next()) {
        let labels = match (labels, &reals) {
            (Err(_), Ok(_)) => Default::default(),
            (labels, _) => labels.map_err(|error| vec![error])?.values,
        };
        let texts = labels.codes.as_ref().map_or(&[][..], |codes| &codes.texts);
        let is_number = |text: &&String| number(&text.replace(',', ".")).is_some();
        kinds.push(match (&labels.categories, reals) {
            (Some(categories), _) if categories.is_ordered => ColumnKind::Scale,
            (Some(_), _) => ColumnKind::Labels,
            (_, Ok(_)) => ColumnKind::Numbers,
            // A slip in a column of numbers must not make a factor of it.
            (_, Err(error))
                if texts.iter().filter(is_number).count() * 4 > texts.len() * 3
                    && texts.len() > 5 =>
            {
                return Err(vec![error]);
            }
            // Nor must a mark such as `.` for a missing value.
            (_, Err(error))
                if texts.iter().any(|text| is_number(&text))
                    && texts
                        .iter()
                        .all(|text| is_number(&text) || !text.contains(char::is_alphanumeric)) =>
            {
                return Err(vec![
                    error.help("write a missing value as `NA`, or leave its cell empty"),
                ]);
            }
            (_, Err(error)) if texts.iter().any(|text| super::dates::days(text).is_some()) => {
                return Err(vec![error]);
            }
            _ => ColumnKind::Labels,
        });
    }
    Ok(Probed { table: own.pop().filter(|_| has_others), names, kinds })
}
