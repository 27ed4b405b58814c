//! Turns the values of `index` arrays into positions, and finds their dimension's labels.

use forge_front::diagnostic::Diagnostic;
use forge_front::model::{self, Model, Size};
use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::UnicodeNormalization;

use super::Dimension;
use super::file::Located;
use super::number::Number;
use super::shapes::Witness;
use super::values::{CellFault, RawArray, quote, whole};

const SPELL_ALIKE: &str = "spell them alike if they are one, or list both in a key";

/// The `index` arrays of one size.
pub struct IndexGroup<'a> {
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
    group: &IndexGroup,
    sources: &mut [Located],
    warnings: &mut Vec<Diagnostic>,
) -> Result<Option<Dimension>, Diagnostic> {
    let listed = group.dimension.and_then(|dimension| dimension.labels.as_ref());
    if let Some(listed) = listed.filter(|labels| !labels.are_columns) {
        return group.look_up(&listed.texts, sources).map(Some);
    }
    let key = group.key(sources)?;
    if key.is_none() && (group.dimension.is_none() || group.witness.is_some()) {
        group.check_scale_ascends(sources)?;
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
    let spellings = |ids: &[usize]| -> Vec<&[String]> {
        ids.iter().map(|&id| texts(&sources[id].values)).collect()
    };
    let mut given: Vec<&String> = spellings(givers).into_iter().flatten().collect();
    let scale = group.scale(sources).filter(|_| key.is_none()).map(|(_, scale)| scale);
    let is_numeric = givers.iter().all(|&id| !sources[id].values.quoted)
        && scale.is_none_or(|scale| !scale.quoted)
        && given.iter().all(|text| number(text).is_some());
    let has_order = key.is_some() || scale.is_some();
    let matching = Matching::of(is_numeric, &spellings(&group.members));
    if key.is_none() {
        given.sort_by_cached_key(|text| {
            (number(text).filter(|_| is_numeric).map(order), matching.identify(text))
        });
        given.dedup_by_key(|text| matching.identify(text));
        group.arrange(&mut given, sources, |text| matching.identify(text))?;
    }
    let spelling =
        LabelTexts { matching, texts: given.iter().map(|text| text.nfc().collect()).collect() };
    let labels = if is_numeric { shown(&spelling) } else { spelling.texts.clone() };
    if key.is_none() {
        group.check_spelt_alike(&spelling, is_numeric, sources)?;
        warnings.extend(group.lookalikes(&labels, is_numeric));
    }
    let mut positions = FxHashMap::default();
    for (at, text) in spelling.texts.iter().enumerate() {
        if let Some((key, _)) = key.zip(positions.insert(matching.identify(text), at as u64 + 1)) {
            return Err(group.repeated(key, &sources[key], at));
        }
    }
    for &id in &group.members {
        let values = &sources[id].values;
        let position = |text: &String| positions.get(&matching.identify(text)).copied();
        let table: Vec<_> = texts(values).iter().map(position).collect();
        let unlisted = values.words.iter().position(|&word| table[word as usize].is_none());
        if let Some((key, at)) = key.map(|key| &group.model.data[key]).zip(unlisted) {
            let (place, value) = (sources[id].place_of(at), values.spelling(at));
            let message =
                format!("{place}: {} is not among the labels in `{}`", quote(&value), key.name);
            let error = group.error("data::index", id, message).label(key.span, "the key");
            return Err(Diagnostic { help: spelling.near_match(&value), ..error });
        }
        let RawArray { words, codes, .. } = &mut sources[id].values;
        words.to_mut().iter_mut().for_each(|word| *word = table[*word as usize].unwrap_or(0));
        *codes = None;
    }
    let are_positions = (1..).zip(&labels).all(|(at, label): (usize, _)| *label == at.to_string());
    let (size, labels) = (labels.len(), (!are_positions).then_some(labels));
    if let Some(labels) = &labels {
        group.check_uses(labels, key, has_order)?;
    }
    if key.is_none() {
        let dropped = group.members.iter().flat_map(|&id| &sources[id].values.dropped_labels);
        let lost = dropped.filter(|text| !positions.contains_key(&matching.identify(text)));
        group.check_none_skipped(&spelling.texts, lost)?;
    }
    Ok(Some(Dimension { size, labels, spelling: Some(spelling) }))
}

/// When two spellings are one label.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Matching {
    Exact,
    /// `2.0` is `2`, as well. All labels are numbers, and no one array tells those two apart.
    WholeNumbers,
}

impl Matching {
    fn of(is_numeric: bool, arrays: &[&[String]]) -> Matching {
        let distinct = |texts: &[String], part: fn(&str) -> &str| {
            texts.iter().map(|text| part(text)).collect::<FxHashSet<_>>().len()
        };
        let is_plain = |texts: &&[String]| distinct(texts, whole) == distinct(texts, |text| text);
        match is_numeric && arrays.iter().all(is_plain) {
            true => Matching::WholeNumbers,
            false => Matching::Exact,
        }
    }

    fn identify(self, text: &str) -> String {
        match self {
            Matching::Exact => text.nfc().collect(),
            Matching::WholeNumbers => whole(text).into(),
        }
    }
}

/// A dimension's labels as the files wrote them, in order.
#[derive(Clone, Debug, PartialEq)]
pub struct LabelTexts {
    pub texts: Vec<String>,
    matching: Matching,
}

impl LabelTexts {
    /// The position, from 1, of each of some labels from another file.
    pub fn positions(&self, others: &[String]) -> Vec<Option<u64>> {
        let identities = self.texts.iter().map(|text| self.matching.identify(text));
        let positions: FxHashMap<String, u64> = identities.zip(1..).collect();
        others.iter().map(|text| positions.get(&self.matching.identify(text)).copied()).collect()
    }

    /// Advice that names what a label which is not among these may be meant as.
    pub fn near_match(&self, label: &str) -> Option<String> {
        let Some(own) = value(label) else {
            let near = super::gather::nearest(label, self.texts.iter())?;
            return Some(format!("did you mean {}?", quote(near)));
        };
        let near = quote(self.texts.iter().find(|text| value(text) == Some(own))?);
        Some(format!("did you mean {near}? Labels match by their text, so spell them alike"))
    }
}

/// How results show numbers: `0.50` as `0.5`, unless that would confuse two. A code such as `007`
/// keeps its zeros.
fn shown(LabelTexts { texts, .. }: &LabelTexts) -> Vec<String> {
    if same_value(texts).is_some() || are_dotted_codes(texts) {
        return texts.clone();
    }
    let show = |text: &String| match number(text) {
        Some(number) if !text.bytes().all(|byte| byte.is_ascii_digit()) => number.to_string(),
        _ => text.clone(),
    };
    texts.iter().map(show).collect()
}

/// Whether numbers are like `2020.9` and `2020.10`. A program that pads decimals with zeros pads all.
pub(super) fn are_dotted_codes(labels: &[String]) -> bool {
    let fractions = labels.iter().filter_map(|label| Some(label.split_once('.')?.1));
    let fractions = fractions.filter(|&fraction| fraction != "0");
    let is_padded = |fraction: &&str| fraction.ends_with('0') && !fraction.starts_with('0');
    fractions.clone().filter(is_padded).map(str::len).max() > fractions.map(str::len).min()
}

/// The first two labels that spell one number.
pub(super) fn same_value(labels: &[String]) -> Option<[&String; 2]> {
    let mut seen = FxHashMap::default();
    labels.iter().find_map(|label| Some([seen.insert(value(label)?, label)?, label]))
}

/// Equal for the spellings of one number, and ordered as the numbers are.
fn value(label: &str) -> Option<(i64, i64)> {
    number(label).map(order)
}

fn texts(values: &RawArray) -> &[String] {
    values.codes.as_ref().map_or(&[], |codes| &codes.texts)
}

/// The number that a code spells, unless rounding could confuse it with another.
pub(super) fn number(text: &str) -> Option<Number> {
    Number::parse(text).ok().filter(|n| n.real().is_finite() && n.int() != Err(CellFault::TooLarge))
}

/// Sorts as the numbers do: by their nearest real, then by the int that it may have rounded.
pub(super) fn order(number: Number) -> (i64, i64) {
    let bits = (number.real() + 0.0).to_bits() as i64;
    (if bits < 0 { bits ^ i64::MAX } else { bits }, number.int().unwrap_or(0))
}

/// Each element as an int, where it is one.
fn ints(values: &RawArray) -> impl Iterator<Item = Option<i64>> {
    let table: Option<Vec<_>> = (values.codes.as_ref())
        .map(|codes| codes.texts.iter().map(|text| number(text)?.int().ok()).collect());
    values.words.iter().map(move |&word| match &table {
        _ if values.quoted => None,
        Some(table) => table[word as usize],
        None => Some(word as i64),
    })
}

/// Whether every element is an int, kept or not.
fn are_ints(values: &RawArray) -> bool {
    !values.quoted && texts(values).iter().all(|text| number(text).is_some_and(|n| n.int().is_ok()))
}

/// The offset of the first element that repeats an earlier one.
fn first_repeat(values: &RawArray) -> Option<usize> {
    let mut seen = FxHashSet::default();
    values.words.iter().position(|&word| !seen.insert(word))
}

fn is_permutation(values: &RawArray) -> bool {
    let mut seen = vec![false; values.words.len()];
    ints(values).all(|int| {
        let slot = int.and_then(|int| seen.get_mut(usize::try_from(int).ok()?.checked_sub(1)?));
        slot.is_some_and(|slot| !std::mem::replace(slot, true))
    })
}

impl IndexGroup<'_> {
    pub(super) fn error(&self, code: &'static str, id: usize, message: String) -> Diagnostic {
        Diagnostic::error(code, message).label(self.model.data[id].span, "declared here")
    }

    /// For a dimension whose labels the model lists.
    fn look_up(&self, listed: &[String], sources: &mut [Located]) -> Result<Dimension, Diagnostic> {
        let dimension = self.dimension.expect("it has the list");
        self.members.iter().for_each(|&id| _ = sources[id].values.encode());
        let arrays = self.members.iter().map(|&id| texts(&sources[id].values));
        let is_numeric = listed.iter().all(|text| number(text).is_some());
        let matching = Matching::of(is_numeric, &Vec::from_iter(arrays.chain([listed])));
        let spelling = LabelTexts { matching, texts: listed.to_vec() };
        for &id in &self.members {
            let table = spelling.positions(texts(&sources[id].values));
            let position = |&word: &u64| table[word as usize];
            if let Some(at) =
                sources[id].values.words.iter().position(|word| position(word).is_none())
            {
                let (place, value) = (sources[id].place_of(at), sources[id].values.spelling(at));
                let message = format!(
                    "{place}: {} is not among the labels of `{}`",
                    quote(&value),
                    dimension.name
                );
                let error =
                    self.error("data::index", id, message).label(dimension.span, "listed here");
                return Err(Diagnostic { help: spelling.near_match(&value), ..error });
            }
            let RawArray { words, codes, .. } = &mut sources[id].values;
            words.to_mut().iter_mut().for_each(|word| *word = position(word).unwrap_or(0));
            *codes = None;
            // The rest of its table would be out of step with the labels.
            let values = &sources[id].values;
            if self.has_key_shape(id) && is_permutation(values) && !values.words.is_sorted() {
                let (name, size) = (&self.model.data[id].name, &dimension.name);
                let message =
                    format!("the key `{name}` is not in the order of the labels of `{size}`");
                return Err(self
                    .error("data::index", id, message)
                    .help("sort its table, or list them so"));
            }
        }
        let are_positions =
            (1..).zip(listed).all(|(at, label): (usize, _)| *label == at.to_string());
        let labels = (!are_positions).then(|| listed.to_vec());
        labels.iter().try_for_each(|labels| self.check_uses(labels, None, true))?;
        Ok(Dimension { size: listed.len(), labels, spelling: Some(spelling) })
    }

    fn has_key_shape(&self, id: usize) -> bool {
        self.size.as_constant().is_none() && self.model.data[id].shape == [self.size.clone()]
    }

    pub(super) fn key_help(&self) -> String {
        let name = self.dimension.map_or("J", |dimension| &dimension.name);
        format!("list the labels in their order, in a key: `data name: index({name})[{name}]`")
    }

    /// The first array of shape `[J]` with distinct values, where it makes a difference. One that
    /// reorders `1:J` is a key only if there are other arrays to look up in it: alone, it can only
    /// be meant as a permutation.
    fn key(&self, sources: &[Located]) -> Result<Option<usize>, Diagnostic> {
        let permutes = |id: usize| self.has_key_shape(id) && is_permutation(&sources[id].values);
        let is_distinct = |id: usize| first_repeat(&sources[id].values).is_none();
        let is_key = |&id: &usize| permutes(id) || (self.has_key_shape(id) && is_distinct(id));
        let Some(key) = self.members.iter().copied().find(is_key) else { return Ok(None) };
        if !permutes(key) {
            return Ok(Some(key));
        }
        let is_identity = ints(&sources[key].values).zip(1..).all(|(int, at)| int == Some(at));
        let others: Vec<_> = self.members.iter().copied().filter(|&id| id != key).collect();
        let are_all_ints = others.iter().all(|&id| are_ints(&sources[id].values));
        if others.is_empty() || (is_identity && are_all_ints) {
            return Ok(None);
        }
        if !others.iter().all(|&id| permutes(id)) {
            return Ok(Some(key));
        }
        let (first, second) = (&self.model.data[key].name, &self.model.data[others[0]].name);
        let message =
            format!("`{first}` may be a permutation, or the key in which `{second}` is looked up");
        let help = "declare a permutation as `int[N]`, or sort the rows by the key";
        Err(self.error("data::ambiguous", key, message).help(help))
    }

    /// An array of shape `[J]` that repeats something other than a position was meant as a key.
    fn check_no_flawed_key(&self, sources: &[Located]) -> Result<(), Diagnostic> {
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

    fn take_as_positions(&self, id: usize, source: &mut Located) -> Result<(), Diagnostic> {
        let Some(at) = ints(&source.values).position(|int| int.is_none()) else {
            if source.values.codes.is_some() {
                *source.values.words.to_mut() =
                    ints(&source.values).flatten().map(|int| int as u64).collect();
                source.values.codes = None;
            }
            return Ok(());
        };
        let (place, value) = (source.place_of(at), source.values.spelling(at));
        let (is_text, value) = (source.values.quoted || number(&value).is_none(), quote(&value));
        let Some(Witness { reason, data, .. }) = self.witness.filter(|_| is_text) else {
            let name = &self.model.data[id].name;
            let message =
                format!("{place}: {value} is not a position, as the values of `{name}` must be");
            return Err(self.error("data::index", id, message).help(
                "an index holds labels where its dimension is a new name that only a key or the labels themselves size",
            ));
        };
        let message =
            format!("{place}: nothing says which position the label {value} has, and {reason}");
        let error = self.error("data::needs_key", id, message);
        Err(match *data {
            Some(other) => error
                .label(self.model.data[other].span, "the order of its values is unknown")
                .help(self.key_help()),
            None => error.help(format!("remove the size from the data, or {}", self.key_help())),
        })
    }

    fn repeated(&self, key: usize, source: &Located, at: usize) -> Diagnostic {
        let (place, value) = (source.place.at(&[at]), quote(&source.values.spelling(at)));
        let message =
            format!("{place}: {value} is in the key `{}` twice", self.model.data[key].name);
        self.error("data::index", key, message).help("a key lists each label once")
    }

    /// Two arrays that each spell a number in their own way most likely come from two programs.
    fn check_spelt_alike(
        &self,
        spelling: &LabelTexts,
        is_numeric: bool,
        sources: &[Located],
    ) -> Result<(), Diagnostic> {
        let Some(pair) = same_value(&spelling.texts).filter(|_| is_numeric) else { return Ok(()) };
        let arrays = || self.members.iter().map(|&id| (id, texts(&sources[id].values)));
        if arrays().any(|(_, texts)| same_value(texts).is_some_and(|[a, b]| a != b)) {
            return Ok(());
        }
        let holder = |label| arrays().find(|array| array.1.contains(label)).map(|array| array.0);
        let [first, second] = pair.map(|label| holder(label).unwrap_or(self.members[0]));
        let [a, b] = [first, second].map(|id| &self.model.data[id].name);
        let [x, y] = pair.map(|label| quote(label));
        let message =
            format!("`{a}` has the label {x} and `{b}` has {y}, which may be one label or two");
        Err(self.error("data::ambiguous", second, message).help(SPELL_ALIKE))
    }

    /// Warns of two labels that differ only in case, spacing, width or a final point, or as `2` and
    /// `2.0` do.
    fn lookalikes(&self, labels: &[String], is_numeric: bool) -> Option<Diagnostic> {
        let mut seen = FxHashMap::default();
        let (a, b) = labels.iter().find_map(|label| {
            let bare = if is_numeric { whole(label) } else { label.trim_end_matches('.') };
            let visible = bare.nfkc().filter(|c| !c.is_whitespace() && !c.is_control());
            let folded: String = visible.flat_map(char::to_lowercase).collect();
            Some((seen.insert(folded, label)?, label))
        })?;
        let message = format!("{} and {} are taken as different labels", quote(a), quote(b));
        let warning = Diagnostic::warning("data::similar_labels", message);
        let span = self.model.data[self.members[0]].span;
        Some(warning.label(span, "declared here").help(SPELL_ALIKE))
    }
}
