//! The places that take an index for its position: subscripts, groups, categories and comparisons.

use super::graph::Facts;
use super::label_uses::Lookup;
use super::{Checked, Checker, Operand};
use crate::diagnostic::Diagnostic;
use crate::model::{
    DataKind, Dependencies, DimensionId, ExprId, Need, Op, Origin, Reduction, Scalar, Size,
};
use crate::source::Span;

/// How many operations deep a subscript is searched for the indices in it.
const DEEPEST: usize = 12;

/// An axis on which something is picked by position.
#[derive(Clone, Copy)]
pub struct Axis<'s> {
    pub size: &'s Size,
    /// The array that has it, or whose groups it is. Absent for categories.
    pub of: Option<ExprId>,
    /// The text that has the axis.
    pub span: Span,
}

impl Checker {
    /// The positions that an int picks on an axis.
    pub fn position_on(&mut self, index: Operand, axis: Axis) -> Checked<ExprId> {
        let is_sized_by_labels = |atom| !self.known[atom].provenance.labels.is_empty();
        if self.place.in_library || axis.size.atoms().any(is_sized_by_labels) {
            return Ok(index.id);
        }
        self.require_own_factor(index, axis)?;
        let labels = self.labels_along(index.id, axis.size);
        Ok(match self.model.as_label(index.id) {
            Some((dimension, positions)) => {
                match labels[..] {
                    [] => self.look_up(index, dimension, axis),
                    _ => self.note_block(axis, dimension, Size::default(), index.span),
                }
                positions
            }
            None if labels.is_empty() => {
                self.note_subscript(index, axis);
                self.note_foreign_positions(index, axis);
                index.id
            }
            None => self.computed_position(index, axis, &labels),
        })
    }

    pub fn slice_on(&mut self, first: &Size, length: &Size, axis: Axis, span: Span) {
        if self.place.in_library {
            return;
        }
        for atom in first.atoms().chain(length.atoms()) {
            for dimension in self.labels_along(atom, axis.size) {
                self.need_positions(atom, dimension, span);
            }
        }
        self.note_slice(first, length, axis, span);
    }

    /// The labels in an int must be their positions, or be text, which `Label` gives as positions.
    /// So those in its sizes have the same bounds.
    fn need_positions(&mut self, id: ExprId, dimension: DimensionId, span: Span) {
        self.need(dimension, Need::Position, span);
        let atoms = self.model.search([id], |id| match &self.model[id].op {
            op @ Op::Counter(_) => self.model.operands(op),
            _ => self.known[id].size.iter().flat_map(Size::atoms).collect(),
        });
        for atom in Vec::from_iter(atoms.iter()) {
            if let Some((_, position)) =
                self.model.as_label(atom).filter(|label| label.0 == dimension)
            {
                let Facts { low, high, .. } = self.known[position].clone();
                (self.known[atom].low, self.known[atom].high) = (low, high);
            }
        }
    }

    /// The dimensions that make up `size`, and from whose labels `id` is computed.
    pub fn labels_along(&self, id: ExprId, size: &Size) -> Vec<DimensionId> {
        let mut labels = self.known[id].provenance.labels.clone();
        if !labels.is_empty() {
            let factors = self.factors(size);
            labels.retain(|&dimension| factors.contains(self.model[dimension].value));
        }
        labels
    }

    /// All that a size is computed from by arithmetic.
    pub fn factors(&self, size: &Size) -> Dependencies<'_> {
        self.model.search(size.atoms(), |id| match &self.model[id].op {
            Op::Apply(_, operands) => operands.clone(),
            _ => Vec::new(),
        })
    }

    /// A subscript such as `g - 1` or `(g - 1) * K + k`, on an axis that `g` runs along.
    fn computed_position(&mut self, index: Operand, axis: Axis, labels: &[DimensionId]) -> ExprId {
        let id = self.on_positions(index.id, labels, DEEPEST);
        for &dimension in labels {
            let own = self.size_of(dimension);
            let is_shifted = axis.size.terms == own.terms;
            if self.known[id].provenance.labels.contains(&dimension) {
                self.need_positions(id, dimension, index.span);
            } else if let Some(choices) = self.choices(id, dimension) {
                if choices.contains(self.model[dimension].value) {
                    self.need(dimension, Need::Order, index.span);
                }
            } else if *axis.size == own {
                let is_step = self.offset(id, dimension).is_some();
                let need = if is_step { Need::Consecutive } else { Need::Position };
                self.need(dimension, need, index.span);
            } else if is_shifted && !self.proves_in_range(id, axis.size) {
                self.need(dimension, Need::Position, index.span);
            } else {
                self.note_subscript(Operand { id, ..index }, axis);
            }
        }
        id
    }

    /// Its parts, if it only chooses among positions and literals, as `if treated { g } else { 1 }`
    /// and `max(g)` do.
    fn choices(&self, id: ExprId, dimension: DimensionId) -> Option<Dependencies<'_>> {
        let chooses = |id: ExprId| match self.model[id].op {
            Op::Reduce { reduction, .. } => matches!(reduction, Reduction::Min | Reduction::Max),
            Op::If { .. } | Op::Index { .. } => true,
            _ => false,
        };
        let parts = self.model.search([id], |id| match chooses(id) {
            true => self.model.numeric_operands(id),
            false => Vec::new(),
        });
        let is_allowed = |id: ExprId| {
            chooses(id)
                || self.int_literal(id).is_some()
                || id == self.model[dimension].value
                || self.known[id].provenance.along.is_some()
        };
        let only_chooses = parts.iter().all(is_allowed);
        only_chooses.then_some(parts)
    }

    /// The `c` of an int that is `c` more than the positions along a dimension.
    pub fn offset(&self, mut id: ExprId, dimension: DimensionId) -> Option<Size> {
        let is_moving = |id: ExprId| self.known[id].provenance.positions.contains(&dimension);
        let mut total = Size::default();
        loop {
            let (moving, by, sign) = match &self.model[id].op {
                _ if self.known[id].provenance.along == Some(dimension) => return Some(total),
                Op::Counter(over) if self.model[*over].length == self.size_of(dimension) => {
                    return Some(total + &self.model[*over].first + -1);
                }
                Op::Apply(Scalar::Add, sides) if is_moving(sides[1]) => (sides[1], sides[0], 1),
                Op::Apply(Scalar::Add, sides) => (sides[0], sides[1], 1),
                Op::Apply(Scalar::Subtract, sides) => (sides[0], sides[1], -1),
                _ => return None,
            };
            total = total + &(self.known[by].size.clone().filter(|_| !is_moving(by))? * sign);
            id = moving;
        }
    }

    /// The name of the data that an index is picked from, in backticks.
    fn index_name(&self, index: Operand) -> String {
        let id = self.model.as_label(index.id).map_or(index.id, |label| label.1);
        match self.model[self.source_of_elements(id)].op {
            Op::Data(data) => format!("`{}`", self.model[data].name),
            _ => self.quoted(index.span, "this index"),
        }
    }

    /// Sizes match by name, so an index must not pick from an axis that is named otherwise.
    fn require_own_factor(&mut self, index: Operand, axis: Axis) -> Checked<()> {
        let (Some(range), &[(atom, 1)]) = (&self.known[index.id].groups, &axis.size.terms[..])
        else {
            return Ok(());
        };
        let own = Size::atom(atom);
        let theirs = (self.model.data.iter())
            .find(|data| matches!(&data.kind, DataKind::Index(size) if *size == own));
        let is_dimension = self.model.dimension_of(&own).is_some() && range.as_constant().is_none();
        let is_related = self.factors(range).contains(atom)
            || range.atoms().any(|atom| self.factors(&own).contains(atom));
        if is_related || (theirs.is_none() && !is_dimension) {
            return Ok(());
        }
        let name = self.index_name(index);
        let [range, size] = [range, axis.size].map(|size| self.model.describe_size(size));
        let own = self.model.describe_size(&own);
        let help = match theirs {
            Some(data) => format!(
                "`{}` runs over {own}; if both mean one set of groups, give them one size",
                data.name
            ),
            None => {
                format!("sizes match by name; if these are the same, declare it as `index({own})`")
            }
        };
        let message = format!("{name} runs over {range}, but picks from an axis of size {size}");
        let error = Diagnostic::error("shape::factor", message)
            .label(index.span, format!("this is an `index({range})`"))
            .label(axis.span, format!("this runs over {size}"));
        self.fail(error.help(help))
    }

    /// An index picks from an axis whose size is a number of its own, as in `[0.5, 2][g]`. Its
    /// positions fit there if there are equally many, or if they are its values or it has none.
    fn look_up(&mut self, index: Operand, dimension: DimensionId, axis: Axis) {
        let (span, of_categories) = (index.span, axis.of.is_none());
        self.note_lookup(Lookup { dimension, size: axis.size.clone(), span, of_categories });
        let (own, size) = (self.model[dimension].value, self.size_value(axis.size));
        let ways = [self.labels_are_positions(dimension), self.apply(Scalar::Equal, &[own, size])];
        let holds = self.apply(Scalar::Or, &ways);
        let (name, own_name) = (self.index_name(index), &self.model[dimension].name);
        let message = format!(
            "{name} has {{0}} labels, which are not 1 to {{0}}, but picks among {{1}} positions"
        );
        let error = Diagnostic::error("data::label_value", message)
            .label(span, "this could mean its labels or their positions")
            .help(format!(
                "give the axis the size `{own_name}`; or, if the values are positions, declare them as `int`"
            ));
        self.add_check(holds, error, vec![own, size]);
    }

    /// Whether a dimension's labels are 1 to its size, or are no numbers at all.
    pub fn labels_are_positions(&mut self, dimension: DimensionId) -> ExprId {
        let each = self.tabulate(&[self.size_of(dimension)], |checker, position| {
            let label = checker.apply(Scalar::RealLabel(dimension), position);
            checker.apply(Scalar::Equal, &[label, position[0]])
        });
        self.all(each)
    }

    /// Whether the user chose an operation's operands, as those that `min` and `max` compare are.
    pub fn is_users_own(&self, origin: Origin) -> bool {
        let call = self.model.built_ins(origin).last();
        call.is_none_or(|call| matches!(self.model[call].name.as_str(), "min" | "max" | "concat"))
    }

    /// A counter that starts below 1 stands for values, and not for positions.
    pub fn counts_from_zero(&self, id: ExprId) -> bool {
        let Op::Counter(over) = self.model[id].op else { return false };
        self.model[over].first.as_constant().is_some_and(|first| first < 1)
    }

    /// What it takes to compare an index by position with an int that is made from the size of its
    /// dimension, or from positions along it.
    fn need_to_compare(&self, id: ExprId, dimension: DimensionId) -> Need {
        let (id, own) = (self.source_of_elements(id), self.size_of(dimension));
        let Some([low, high]) = self.known[id].size.as_ref().and_then(|size| self.extremes(size))
        else {
            return Need::Position;
        };
        let starts_at = |least| low.terms == own.terms || self.proves_at_least(&low, least);
        let ends_by = |past| self.proves_at_most(&high, &(own.clone() + past), &[]);
        if starts_at(1) && ends_by(0) {
            Need::Within { reaches_last: high == own }
        } else if starts_at(0) && ends_by(1) {
            Need::Apart
        } else {
            Need::Position
        }
    }

    /// The two sides of a comparison, as positions if they are positions along one dimension.
    pub fn compared(&mut self, scalar: Scalar, sides: [ExprId; 2]) -> [ExprId; 2] {
        let (is_ordered, span) = (scalar.is_ordering(), self.place.span);
        let is_users_own = self.is_users_own(Origin { span, call: self.place.call });
        for (own, other) in [(0, 1), (1, 0)] {
            let Some((dimension, positions)) = self.model.as_label(sides[own]) else { continue };
            let Facts { provenance: theirs, size, .. } = self.known[sides[other]].clone();
            let is_position = theirs.positions.contains(&dimension)
                || size.is_some_and(|size| size.terms == self.size_of(dimension).terms);
            let (partner, need) = match self.model.as_label(sides[other]) {
                Some((same, partner)) if same == dimension => {
                    let has_sentinel = |id: ExprId| self.known[id].provenance.has_sentinel;
                    if has_sentinel(positions) || has_sentinel(partner) {
                        self.need(dimension, Need::Positive, span);
                    }
                    (partner, is_ordered.then_some(Need::Ascending))
                }
                _ if !is_users_own || !is_position => continue,
                _ if theirs.along == Some(dimension) => {
                    (sides[other], is_ordered.then_some(Need::Order))
                }
                _ if self.counts_from_zero(sides[other]) => return sides,
                _ => (sides[other], Some(self.need_to_compare(sides[other], dimension))),
            };
            need.into_iter().for_each(|need| self.need(dimension, need, span));
            return if own == 0 { [positions, partner] } else { [partner, positions] };
        }
        if !self.place.in_library {
            self.note_comparison(scalar, sides);
        }
        sides
    }

    /// A comparison of numbers, which may be computed from positions.
    fn note_comparison(&mut self, scalar: Scalar, sides: [ExprId; 2]) {
        let (is_ordered, span) = (scalar.is_ordering(), self.place.span);
        for (own, other) in [(sides[0], sides[1]), (sides[1], sides[0])] {
            let [ours, theirs] = [own, other].map(|id| self.known[id].provenance.clone());
            // `j == 1` and `j > 1` set one position apart, as `a[1]` does.
            let singles_out = match self.int_literal(other) {
                Some(literal) => {
                    !is_ordered || (scalar == Scalar::Less && other == sides[0] && literal == 1)
                }
                None => !is_ordered && theirs.along == ours.along,
            };
            for dimension in ours.positions {
                if theirs.labels.contains(&dimension) {
                    self.need(dimension, Need::Position, span);
                } else if !singles_out || ours.along != Some(dimension) {
                    self.need(dimension, Need::Order, span);
                }
            }
        }
    }
}
