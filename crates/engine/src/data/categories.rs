//! Labels that come in an order of their own, as the levels of a factor do.

use forge_front::diagnostic::Diagnostic;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::file::Located;
use super::labels::{IndexGroup, number, order};
use super::values::{Cell, CellType, RawArray, first_few, quote};

#[derive(Clone, Debug, PartialEq)]
pub struct Categories {
    /// Spelt as an array's codes are. Some may be in no row.
    pub texts: Vec<String>,
    /// Whether the order has a meaning. Programs sort other categories by the alphabet, unasked.
    pub is_ordered: bool,
    /// Whether they are text, even those that look like numbers.
    pub quoted: bool,
}

impl Categories {
    pub fn new<'a>(cells: impl Iterator<Item = Cell<'a>>, is_ordered: bool) -> Categories {
        let mut spelt = RawArray::default();
        spelt.encode();
        // One that cannot be a label is a fault only where a row has it.
        cells.for_each(|cell| spelt.push_cell(CellType::Index, cell).unwrap_or_default());
        let texts = std::mem::take(&mut spelt.encode().texts);
        Categories { texts, is_ordered, quoted: spelt.quoted }
    }
}

impl IndexGroup<'_> {
    /// The longest list of ordered categories, and the array that has it.
    pub(super) fn scale<'s>(&self, sources: &'s [Located]) -> Option<(usize, &'s Categories)> {
        let scales = self.categories(sources).filter(|(_, own)| own.is_ordered);
        scales.max_by_key(|(_, own)| own.texts.len())
    }

    fn categories<'s>(
        &self,
        sources: &'s [Located],
    ) -> impl Iterator<Item = (usize, &'s Categories)> {
        self.members.iter().filter_map(|&id| Some((id, sources[id].values.categories.as_ref()?)))
    }

    /// Where numbers are taken as positions, any order that they come with must be theirs.
    pub(super) fn check_scale_ascends(&self, sources: &[Located]) -> Result<(), Diagnostic> {
        let ascends = |own: &Categories| {
            own.texts.iter().filter_map(|text| number(text)).map(order).is_sorted()
        };
        let mut scales = self.categories(sources).filter(|(_, own)| own.is_ordered && !own.quoted);
        let Some((id, _)) = scales.find(|(_, own)| !ascends(own)) else { return Ok(()) };
        let name = &self.model.data[id].name;
        let message = format!(
            "the values of `{name}` are positions here, but its categories have another order"
        );
        Err(self
            .error("data::needs_key", id, message)
            .help("leave the size to the categories alone"))
    }

    /// Puts the group's `labels` in the order of any categories that have them all. Ordered ones
    /// bring those that no row has, since a scale has no holes. Labels with one identity are one.
    pub(super) fn arrange<'s>(
        &self,
        labels: &mut Vec<&'s String>,
        sources: &'s [Located],
        identify: impl Fn(&str) -> String,
    ) -> Result<(), Diagnostic> {
        let ranks = |own: &Categories| -> FxHashMap<String, usize> {
            own.texts.iter().map(|text| identify(text)).unique().zip(0..).collect()
        };
        let Some((id, scale)) = self.scale(sources) else {
            let mut lists = self.categories(sources).map(|(_, own)| ranks(own));
            let has_all = |ranks: &FxHashMap<_, _>| {
                labels.iter().all(|label| ranks.contains_key(&identify(label)))
            };
            if let Some(ranks) = lists.find(has_all) {
                labels.sort_by_cached_key(|label| ranks[&identify(label)]);
            }
            return Ok(());
        };
        let (ranks, name) = (ranks(scale), &self.model.data[id].name);
        let listed = first_few(scale.texts.iter().map(|text| quote(text)), 6);
        for (other, own) in self.categories(sources).filter(|(_, own)| own.is_ordered) {
            let places = own.texts.iter().filter_map(|text| ranks.get(&identify(text)));
            if !places.unique().is_sorted() {
                let message = format!(
                    "the ordered categories of `{}` are not in the order of those of `{name}` ({listed})",
                    self.model.data[other].name
                );
                let error = self.error("data::ambiguous", other, message);
                return Err(error.help("give them the same categories"));
            }
        }
        if let Some(label) = labels.iter().find(|label| !ranks.contains_key(&identify(label))) {
            let message = format!(
                "the label {} is not among the ordered categories of `{name}` ({listed})",
                quote(label)
            );
            return Err(self.error("data::index", id, message).help("add it in its place"));
        }
        let mut seen = FxHashSet::default();
        *labels = scale.texts.iter().filter(|text| seen.insert(identify(text))).collect();
        Ok(())
    }
}
