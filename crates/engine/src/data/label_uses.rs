//! The numbers that labels stand for, and whether labels give what the model needs of them.

use forge_front::diagnostic::{Diagnostic, listed};
use forge_front::model::{Element, LARGEST_LABEL, LabelUse, Need};
use itertools::Itertools;

use super::Dimension;
use super::labels::{IndexGroup, are_dotted_codes, number, order, same_value};
use super::number::{Number, truth};
use super::values::{first_few, quote};

impl Dimension {
    /// Whether its labels stand for numbers of this type.
    pub fn has_values(&self, element: Element) -> bool {
        self.labels.as_ref().is_none_or(|labels| words(labels, element).is_some())
    }

    /// The bits of the number that each label stands for, or else of its position.
    pub fn values(&self, element: Element) -> Vec<u64> {
        let position = |at: u64| if element == Element::Int { at } else { (at as f64).to_bits() };
        (self.labels.as_ref().and_then(|labels| words(labels, element)))
            .unwrap_or_else(|| (1..=self.size as u64).map(position).collect())
    }
}

fn value(label: &str) -> Option<Number> {
    truth(label).or_else(|| number(label))
}

fn word(label: &str, element: Element) -> Option<u64> {
    let is_small = |int: &i64| int.unsigned_abs() <= LARGEST_LABEL;
    match element {
        Element::Real => Some(value(label)?.real().to_bits()),
        Element::Int => Some(value(label)?.int().ok().filter(is_small)? as u64),
    }
}

fn words(labels: &[String], element: Element) -> Option<Vec<u64>> {
    labels.iter().map(|label| word(label, element)).collect()
}

/// `2024-02` or `2024-02-29`, which sort as time does.
fn is_date(label: &str) -> bool {
    let pattern = label.bytes().map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
    matches!(&pattern.collect::<Vec<_>>()[..], b"0000-00" | b"0000-00-00")
        && ("01"..="12").contains(&&label[5..7])
}

/// A dimension's labels, which are not just its positions.
struct Labels<'a> {
    texts: &'a [String],
    /// Absent unless all are numbers.
    values: Option<Vec<Number>>,
    /// Whether a key gives their order, or ordered categories do.
    has_key: bool,
}

impl Labels<'_> {
    fn ascend(&self) -> bool {
        (self.values.as_ref())
            .is_some_and(|values| values.windows(2).all(|pair| order(pair[0]) < order(pair[1])))
    }

    fn have_order(&self) -> bool {
        self.has_key
            || (self.ascend() && !are_dotted_codes(self.texts))
            || (self.texts.iter().all(|text| is_date(text)) && self.texts.is_sorted())
            || self.texts.len() < 2
    }

    /// The step from each value to the next, if that is always the same.
    fn step(&self) -> Option<f64> {
        let values = self.values.as_ref()?;
        let mut steps = values.windows(2).map(|pair| pair[1].real() - pair[0].real());
        let first = steps.next().unwrap_or(1.0);
        steps.all(|step| (step - first).abs() <= 1e-9 * first.abs()).then_some(first)
    }

    /// Whether a value is so small that it could be meant as a position, counted from 0 or from 1.
    fn resemble_positions(&self) -> bool {
        let positions = 0.0..=self.texts.len() as f64;
        self.values.iter().flatten().any(|value| positions.contains(&value.real()))
    }
}

impl IndexGroup<'_> {
    /// `labels` are in their order. `has_key` says whether that was stated, in the `key` or by
    /// ordered categories.
    pub(super) fn check_uses(
        &self,
        labels: &[String],
        key: Option<usize>,
        has_key: bool,
    ) -> Result<(), Diagnostic> {
        let uses = self.dimension.map_or(&[][..], |dimension| &dimension.uses);
        if uses.is_empty() {
            return Ok(());
        }
        let values = labels.iter().map(|label| value(label)).collect();
        let labels = Labels { texts: labels, values, has_key };
        let mut named = self.members.iter().copied().filter(|&id| Some(id) != key).collect_vec();
        if named.is_empty() {
            named.extend(key);
        }
        let names: Vec<&str> = named.iter().map(|&id| self.model.data[id].name.as_str()).collect();
        // A key would not mend these, so they come first.
        let (numbers, others): (Vec<&LabelUse>, Vec<_>) =
            uses.iter().partition(|found| matches!(found.need, Need::Reals | Need::Ints));
        let mut faults = numbers.into_iter().chain(others);
        match faults.find_map(|&found| self.fault(found, &labels, &names)) {
            Some(error) => Err(error.label(self.model.data[named[0]].span, "declared here")),
            None => Ok(()),
        }
    }

    /// A label that only dropped rows had would take a step out of a walk or a lag, unless it comes
    /// after all that stay. Those are in their order.
    pub(super) fn check_none_skipped<'t>(
        &self,
        staying: &[String],
        lost: impl Iterator<Item = &'t String>,
    ) -> Result<(), Diagnostic> {
        let mut uses = self.dimension.iter().flat_map(|dimension| &dimension.uses);
        let steps = uses.find(|found| matches!(found.need, Need::Steps | Need::Consecutive));
        let (Some(steps), Some(last)) = (steps, staying.last()) else { return Ok(()) };
        let place = |text: &'_ String| (value(text).map(order), text.clone());
        let skipped = lost.filter(|&text| place(text) < place(last));
        let Some(label) = skipped.min_by_key(|&text| place(text)) else { return Ok(()) };
        let (name, label) = (&self.model.data[self.members[0]].name, quote(label));
        let message = format!(
            "⟨drop-missing⟩ drops every row in which `{name}` is {label}, and so a step of the model"
        );
        Err((self.error("data::needs_key", self.members[0], message))
            .label(steps.span, "this steps from each label to the next")
            .help(self.key_help()))
    }

    fn fault(&self, found: LabelUse, labels: &Labels, names: &[&str]) -> Option<Diagnostic> {
        let LabelUse { need, span } = found;
        let (all, name) = (listed(names), names[0]);
        let size = self.dimension.map_or("J", |dimension| &dimension.name);
        let is_numeric = labels.values.is_some();
        let first = first_few(labels.texts.iter().map(|text| quote(text)), 4);
        let position = format!("`[j for j in 1:{size}][{name}]`");
        let not_a_value = |message: String, label: &str, help: String| {
            Some(Diagnostic::error("data::label_value", message).label(span, label).help(help))
        };
        let needs_key = |message: String, label: &str, help: String| {
            Some(Diagnostic::error("data::needs_key", message).label(span, label).help(help))
        };
        match need {
            Need::Count if is_numeric => {
                self.fault(LabelUse { need: Need::Ints, span }, labels, names)
            }
            Need::Positive => {
                let is_low = |text: &&String| value(text).is_some_and(|value| value.real() < 1.0);
                let text = labels.texts.iter().filter(|_| is_numeric).find(is_low)?;
                let message = format!(
                    "a number that is joined to {all} could be a label, such as {}, or stand for none",
                    quote(text)
                );
                let help = format!("join it to `1 * {name}` to compare values");
                not_a_value(message, "it is compared here", help)
            }
            Need::Reals | Need::Ints => {
                let label = "an index is used as a number here";
                if let Some(text) = labels.texts.iter().find(|text| value(text).is_none()) {
                    let help = format!(
                        "give each label an effect, as in `b[{name}]` with `param b: real[{size}]`, or \
                         add a column of numbers; with a key, {position} is its position"
                    );
                    let message = format!("the label {} of {all} is not a number", quote(text));
                    return not_a_value(message, label, help);
                }
                if let Some([a, b]) =
                    same_value(labels.texts).map(|pair| pair.map(|one| quote(one)))
                {
                    let message = format!("{a} and {b} are two labels of {all}, but one number");
                    let help = "spell them alike if they are one, or add a column of numbers";
                    return not_a_value(message, label, help.into());
                }
                let mut texts = labels.texts.iter().filter(|_| need == Need::Ints);
                let text = quote(texts.find(|text| word(text, Element::Int).is_none())?);
                let message = format!("the label {text} of {all} cannot be used as an int");
                let help = format!("write `1.0 * {name}` for its labels as reals");
                not_a_value(message, "an index is used as an int here", help)
            }
            Need::Spacing if is_numeric && labels.have_order() && !labels.has_key => {
                let message = format!(
                    "the labels of {all} ({first}) are not evenly spaced, as their positions are"
                );
                let help = format!(
                    "use `{name}` itself as the number; or, if equal steps are meant, {}",
                    self.key_help()
                );
                let label = "a position is used as a number here";
                needs_key(message, label, help).filter(|_| labels.step().is_none())
            }
            Need::Ascending if is_numeric && labels.has_key && !labels.ascend() => {
                let message =
                    format!("the key of {all} ({first}) is not in the order of its values");
                let help = format!(
                    "compare `1.0 * {name}` for the values, or {position} for the positions"
                );
                not_a_value(message, "this could compare by either order", help)
            }
            Need::Consecutive
            | Need::Within { .. }
            | Need::Apart
            | Need::Position
            | Need::Unmixed
                if is_numeric =>
            {
                let are_apart = labels.have_order() && !labels.resemble_positions();
                let is_clear = match need {
                    Need::Consecutive => are_apart && labels.step() == Some(1.0),
                    Need::Within { reaches_last } => {
                        let is_from_one = value(&labels.texts[0]).is_some_and(|n| n.real() >= 1.0);
                        are_apart || (labels.ascend() && (reaches_last || is_from_one))
                    }
                    _ => need == Need::Apart && are_apart,
                };
                let last = labels.texts.len();
                let message =
                    format!("the labels of {all} ({first}) are not their positions, 1 to {last}");
                let help = match need {
                    Need::Unmixed => format!(
                        "write {position} for the position of `{name}`, or `1.0 * {name}` for its label"
                    ),
                    _ => format!(
                        "as a subscript, `{name}` alone finds its label's position; to compute with that position, write {position}"
                    ),
                };
                not_a_value(message, "this could mean either", help).filter(|_| !is_clear)
            }
            _ => {
                let needs_steps = matches!(need, Need::Spacing | Need::Consecutive | Need::Count);
                let is_met = labels.has_key || (labels.have_order() && !needs_steps);
                let message = format!(
                    "nothing gives the order of the labels of {all}, which sort as {first}"
                );
                let help = self.key_help() + "; a table's column may be an ordered factor instead";
                needs_key(message, "their order matters here", help).filter(|_| !is_met)
            }
        }
    }
}
