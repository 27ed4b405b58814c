//! Turns the values of `index` arrays into positions, and finds their dimension's labels.

use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::UnicodeNormalization;

use super::Dimension;
use super::file::Source;
use super::number::Number;
use super::shapes::Witness;
use super::values::{Flaw, Values, quote};
use crate::diagnostic::Diagnostic;
use crate::model::{self, Model, Size};

/// The `index` arrays of one size.
pub struct Group<'a> {
    pub model: &'a Model,
    pub size: &'a Size,
    /// Their `DataId`s, of which there is at least one.
    pub members: Vec<usize>,
    /// Absent where the size is a constant or is computed.
    pub dimension: Option<&'a model::Dimension>,
    /// Absent where nothing but these arrays can size the dimension.
    pub witness: Option<&'a Witness>,
}

/// Leaves the group's arrays holding ints, whose range is still to be checked. Gives the dimension
/// if it was their labels that made it.
pub fn resolve(
    group: &Group,
    sources: &mut [Source],
    warnings: &mut Vec<Diagnostic>,
) -> Result<Option<Dimension>, Diagnostic> {
    let key = group.key(sources)?;
    if key.is_none() && (group.dimension.is_none() || group.witness.is_some()) {
        group.check_no_flawed_key(sources)?;
        for &id in &group.members {
            group.take_as_positions(id, &mut sources[id])?;
        }
        return Ok(None);
    }
    for &id in &group.members {
        sources[id].values.encode();
    }
    let givers = key.as_ref().map_or(&group.members[..], std::slice::from_ref);
    let spellings = || givers.iter().flat_map(|&id| texts(&sources[id].values));
    let is_numeric = givers.iter().all(|&id| !sources[id].values.quoted)
        && spellings().all(|text| number(text).is_some());
    let identify = |text: &str| match number(text).filter(|_| is_numeric) {
        Some(number) => number.to_string(),
        None => text.nfc().collect(),
    };
    // Each label's identity and how it is shown: a code such as 007 keeps its zeros.
    let mut labels: Vec<(String, String)> = spellings()
        .map(|text| {
            (
                identify(text),
                if text.bytes().all(|b| b.is_ascii_digit()) {
                    text.clone()
                } else {
                    identify(text)
                },
            )
        })
        .collect();
    if key.is_none() {
        if is_numeric {
            labels.sort_by_cached_key(|label| number(&label.0).map(order));
        } else {
            group.check_not_ordinal()?;
            labels.sort();
        }
        labels.dedup_by(|a, b| a.0 == b.0);
    }
    let mut positions = FxHashMap::default();
    for (at, (identity, _)) in labels.iter().enumerate() {
        if let Some((key, _)) = key.zip(positions.insert(identity.as_str(), at as u64 + 1)) {
            return Err(group.repeated(key, &sources[key], at));
        }
    }
    for &id in &group.members {
        let Source { values, place } = &mut sources[id];
        let table: Vec<_> = texts(values)
            .iter()
            .map(|text| positions.get(identify(text).as_str()).copied())
            .collect();
        if let Some((key, at)) =
            key.zip(values.words.iter().position(|&word| table[word as usize].is_none()))
        {
            let (place, value) =
                (place.element(&values.shape, values.offset(at)), values.spelling(at));
            let message = format!(
                "{place}: {} is not among the labels in `{}`",
                quote(&value),
                group.model.data[key].name
            );
            let error = group
                .error("data::index", id, message)
                .label(group.model.data[key].span, "the key");
            return Err(
                match super::gather::nearest(&value, labels.iter().map(|label| &label.1)) {
                    Some(near) if !is_numeric => {
                        error.help(format!("did you mean {}?", quote(near)))
                    }
                    _ => error,
                },
            );
        }
        values.words.iter_mut().for_each(|word| *word = table[*word as usize].unwrap_or(0));
        values.codes = None;
    }
    let labels: Vec<_> = labels.into_iter().map(|label| label.1).collect();
    if key.is_none() && !is_numeric {
        warnings.extend(group.lookalikes(&labels));
    }
    let are_positions = (1..).zip(&labels).all(|(at, label): (usize, _)| *label == at.to_string());
    Ok(Some(Dimension { size: labels.len(), labels: (!are_positions).then_some(labels) }))
}

fn texts(values: &Values) -> &[String] {
    values.codes.as_ref().map_or(&[], |codes| &codes.texts)
}

/// The number that a code spells, unless rounding could confuse it with another.
fn number(text: &str) -> Option<Number> {
    Number::parse(text).ok().filter(|n| n.real().is_finite() && n.int() != Err(Flaw::TooLarge))
}

/// Sorts as the numbers do: by their nearest real, then by the int that it may have rounded.
fn order(number: Number) -> (i64, i64) {
    let bits = (number.real() + 0.0).to_bits() as i64;
    (if bits < 0 { bits ^ i64::MAX } else { bits }, number.int().unwrap_or(0))
}

/// Each element as an int, where it is one.
fn ints(values: &Values) -> impl Iterator<Item = Option<i64>> {
    let table: Option<Vec<_>> = (values.codes.as_ref())
        .map(|codes| codes.texts.iter().map(|text| number(text)?.int().ok()).collect());
    values.words.iter().map(move |&word| match &table {
        _ if values.quoted => None,
        Some(table) => table[word as usize],
        None => Some(word as i64),
    })
}

/// Whether every element is an int, kept or not.
fn are_ints(values: &Values) -> bool {
    !values.quoted && texts(values).iter().all(|text| number(text).is_some_and(|n| n.int().is_ok()))
}

/// The offset of the first element that repeats an earlier one.
fn first_repeat(values: &Values) -> Option<usize> {
    let mut seen = FxHashSet::default();
    values.words.iter().position(|&word| !seen.insert(word))
}

fn is_permutation(values: &Values) -> bool {
    let mut seen = vec![false; values.words.len()];
    ints(values).all(|int| {
        let slot = int.and_then(|int| seen.get_mut(usize::try_from(int).ok()?.checked_sub(1)?));
        slot.is_some_and(|slot| !std::mem::replace(slot, true))
    })
}

impl Group<'_> {
    fn error(&self, code: &'static str, id: usize, message: String) -> Diagnostic {
        Diagnostic::error(code, message).label(self.model.data[id].span, "declared here")
    }

    fn has_key_shape(&self, id: usize) -> bool {
        self.size.as_constant().is_none() && self.model.data[id].shape == [self.size.clone()]
    }

    fn key_help(&self) -> String {
        let name = self.dimension.map_or("J", |dimension| &dimension.name);
        format!("list the labels in their order, in a key: `data name: index({name})[{name}]`")
    }

    /// The first array of shape `[J]` with distinct values, where it makes a difference. One that
    /// reorders `1:J` is a key only if there are other arrays to look up in it: alone, it can only
    /// be meant as a permutation.
    fn key(&self, sources: &[Source]) -> Result<Option<usize>, Diagnostic> {
        let permutes = |id: usize| self.has_key_shape(id) && is_permutation(&sources[id].values);
        let is_key = |&id: &usize| {
            permutes(id) || (self.has_key_shape(id) && first_repeat(&sources[id].values).is_none())
        };
        let Some(key) = self.members.iter().copied().find(is_key) else { return Ok(None) };
        if !permutes(key) {
            return Ok(Some(key));
        }
        let is_identity = ints(&sources[key].values).zip(1..).all(|(int, at)| int == Some(at));
        let others: Vec<_> = self.members.iter().copied().filter(|&id| id != key).collect();
        if others.is_empty()
            || (is_identity && others.iter().all(|&id| are_ints(&sources[id].values)))
        {
            return Ok(None);
        }
        if !others.iter().all(|&id| permutes(id)) {
            return Ok(Some(key));
        }
        let (first, second) = (&self.model.data[key].name, &self.model.data[others[0]].name);
        let message =
            format!("`{first}` may be a permutation, or the key in which `{second}` is looked up");
        Err(self
            .error("data::ambiguous", key, message)
            .help("declare a permutation as `int[N]`, or sort the rows by the key"))
    }

    /// An array of shape `[J]` that repeats something other than a position was meant as a key.
    fn check_no_flawed_key(&self, sources: &[Source]) -> Result<(), Diagnostic> {
        for &id in self.members.iter().filter(|&&id| self.has_key_shape(id)) {
            let values = &sources[id].values;
            let is_label = |int: Option<i64>| int.is_none_or(|int| int > values.words.len() as i64);
            if ints(values).any(is_label)
                && let Some(at) = first_repeat(values)
                && ints(values).nth(at).is_some_and(is_label)
            {
                return Err(self.repeated(id, &sources[id], at));
            }
        }
        Ok(())
    }

    fn take_as_positions(&self, id: usize, source: &mut Source) -> Result<(), Diagnostic> {
        let Some(at) = ints(&source.values).position(|int| int.is_none()) else {
            if source.values.codes.is_some() {
                source.values.words =
                    ints(&source.values).flatten().map(|int| int as u64).collect();
                source.values.codes = None;
            }
            return Ok(());
        };
        let (place, value) = (
            source.place.element(&source.values.shape, source.values.offset(at)),
            source.values.spelling(at),
        );
        let (is_text, value) = (source.values.quoted || number(&value).is_none(), quote(&value));
        let Some(witness) = self.witness.filter(|_| is_text) else {
            let message = format!(
                "{place}: {value} is not a position, as the values of `{}` must be",
                self.model.data[id].name
            );
            return Err(self.error("data::index", id, message).help(
                "an index holds labels where its dimension is a new name that only a key or the labels themselves size",
            ));
        };
        let message = format!(
            "{place}: nothing says which position the label {value} has, and {}",
            witness.reason
        );
        let error = self.error("data::needs_key", id, message);
        Err(match witness.data {
            Some(other) => error
                .label(self.model.data[other].span, "the order of its values is unknown")
                .help(self.key_help()),
            None => error.help(format!("remove the size from the data, or {}", self.key_help())),
        })
    }

    fn repeated(&self, key: usize, source: &Source, at: usize) -> Diagnostic {
        let (place, value) = (source.place.at(&[at]), quote(&source.values.spelling(at)));
        self.error(
            "data::index",
            key,
            format!("{place}: {value} is in the key `{}` twice", self.model.data[key].name),
        )
        .help("a key lists each label once")
    }

    fn check_not_ordinal(&self) -> Result<(), Diagnostic> {
        let Some(ordinal) = self.dimension.and_then(|dimension| dimension.ordinal_use) else {
            return Ok(());
        };
        let id = self.members[0];
        let message = format!(
            "`{}` holds text, and nothing gives the order of its categories",
            self.model.data[id].name
        );
        Err(self
            .error("data::needs_key", id, message)
            .label(ordinal, "their order matters here")
            .help(self.key_help()))
    }

    /// Warns of two labels that differ only in case, spacing, width or a final point.
    fn lookalikes(&self, labels: &[String]) -> Option<Diagnostic> {
        let mut seen = FxHashMap::default();
        let (a, b) = labels.iter().find_map(|label| {
            let visible = label
                .trim_end_matches('.')
                .nfkc()
                .filter(|c| !c.is_whitespace() && !c.is_control());
            Some((
                seen.insert(visible.flat_map(char::to_lowercase).collect::<String>(), label)?,
                label,
            ))
        })?;
        let message = format!("{} and {} are taken as different labels", quote(a), quote(b));
        let warning = Diagnostic::warning("data::similar_labels", message);
        Some(
            warning
                .label(self.model.data[self.members[0]].span, "declared here")
                .help("spell them alike if they are one, or list both in a key"),
        )
    }
}
