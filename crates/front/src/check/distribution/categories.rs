//! A distribution over `1:K` has categories, which an index gives by its positions. Any other takes
//! an index for its labels.

use super::{Distribution, Form};
use crate::check::positions::Axis;
use crate::check::{Checked, Checker, Operand};
use crate::model::{DataKind, DimensionId, ExprId, Need, Size};

impl Checker {
    /// `value` as the distribution takes it. `is_tail` says that the values up to it are summed.
    pub fn variate(
        &mut self,
        value: Operand,
        distribution: &Distribution,
        is_tail: bool,
    ) -> Checked<Operand> {
        let label = self.model.as_label(value.id);
        if label.is_some() && distribution.value_kind().is_real() {
            return Ok(Operand { id: self.real_of(value.id), ..value });
        }
        let Some(size) = self.categories(distribution).filter(|_| self.is_int(value.id)) else {
            return Ok(value);
        };
        if let Some((dimension, _)) = label {
            // The limits of a `truncated` or a `censored` are numbers, and not positions.
            let has_limits =
                |part: &Distribution| matches!(part.form, Form::Truncated | Form::Censored);
            if distribution.nested().any(has_limits) {
                self.need(dimension, Need::Position, distribution.span);
            } else if is_tail || distribution.nested().any(Distribution::has_flags) {
                self.need(dimension, Need::Order, distribution.span);
            }
        }
        let id =
            self.position_on(value, Axis { size: &size, of: None, span: distribution.span })?;
        Ok(Operand { id, ..value })
    }

    /// A drawn category has the label of its position, like one that is observed.
    pub fn drawn_variate(&mut self, id: ExprId, distribution: &Distribution) -> ExprId {
        let size =
            self.categories(distribution).filter(|_| self.is_int(id) && !self.place.in_categories);
        match size.and_then(|size| self.dimension_of_categories(&size)) {
            Some(dimension) => self.label(dimension, id),
            None => id,
        }
    }

    fn dimension_of_categories(&self, size: &Size) -> Option<DimensionId> {
        let is_indexed = (self.model.data.iter())
            .any(|data| matches!(&data.kind, DataKind::Index(range) if range == size));
        let mut lookups = self.known.label_uses.lookups.iter();
        let observed = lookups.find(|lookup| lookup.of_categories && lookup.size == *size);
        let own = self.model.dimension_of(size).filter(|_| is_indexed);
        own.or(observed.map(|lookup| lookup.dimension))
    }

    /// How many categories there are, in a model that has an index to care.
    fn categories(&mut self, distribution: &Distribution) -> Option<Size> {
        (self.has_index() && !self.place.in_library).then(|| self.count_categories(distribution))?
    }

    pub(super) fn count_categories(&mut self, distribution: &Distribution) -> Option<Size> {
        if !distribution.value_kind().is_int() || distribution.event_rank() > 0 {
            return None;
        }
        let (mark, first_made) = (self.mark(), self.model.exprs.len());
        let size = self.within(distribution, |checker| {
            let rank = distribution.innermost().1.iter().map(|given| checker.rank(given.id)).max();
            let position = vec![checker.int(1); rank.unwrap_or(0)];
            let value = checker.placeholder(distribution, &[]);
            let support = checker.open(distribution.at(&position), value).ok()?.support;
            checker.category_count(&support)
        });
        self.rewind(mark);
        // Any other differs from one value to the next.
        size.filter(|size| size.atoms().all(|atom| atom.0 < first_made))
    }
}
