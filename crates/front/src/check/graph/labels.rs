//! The value of an index is its label. It is held as `Label(positions)`, and whatever only moves
//! elements about works on the positions within, so that a subscript can still find them.

use crate::check::Checker;
use crate::model::{
    DataKind, DimensionId, Element, ExprId, Need, Op, Reduction, Scalar, Size, Stage,
};
use crate::syntax::ast::Name;

/// Taint tracking: which dimensions' labels or positions a number is computed from.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    /// It is computed from the labels of these.
    pub labels: Vec<DimensionId>,
    /// It is an int that is computed from positions along these.
    pub positions: Vec<DimensionId>,
    /// Each element is a position along this, of an index or of a loop over all of it.
    pub along: Option<DimensionId>,
    /// Some element may be a literal that is no position.
    pub has_sentinel: bool,
}

impl Checker {
    pub fn size_of(&self, dimension: DimensionId) -> Size {
        Size::atom(self.model[dimension].value)
    }

    /// The dimensions that a size grows with, each with its coefficient.
    pub fn dimensions_in(&self, size: &Size) -> Vec<(DimensionId, i64)> {
        let terms = size.terms.iter().filter(|term| term.1 > 0);
        let dimension = |atom| self.model.dimension_of(&Size::atom(atom));
        terms.filter_map(|&(atom, times)| Some((dimension(atom)?, times))).collect()
    }

    pub fn label(&mut self, dimension: DimensionId, position: ExprId) -> ExprId {
        self.apply(Scalar::Label(dimension), &[position])
    }

    /// What a name stands for. That of an `index` array is bound to its positions.
    pub fn labelled(&mut self, name: &Name, id: ExprId) -> ExprId {
        match (&self.model[id].op, self.known[id].provenance.along) {
            // Under any other name it is a category, which a distribution takes as a position.
            (&Op::Data(data), Some(dimension))
                if self.model[data].name == name.text && !self.place.in_library =>
            {
                self.label(dimension, id)
            }
            _ => id,
        }
    }

    /// The same number, but read from labels that need not be whole.
    pub fn real_label(&mut self, id: ExprId) -> ExprId {
        match self.model.as_label(id) {
            Some((dimension, position)) => self.apply(Scalar::RealLabel(dimension), &[position]),
            None => id,
        }
    }

    /// A number such as the 0 of `concat(0, g)`, which is no position and so can stand among them.
    pub fn is_sentinel(&self, id: ExprId) -> bool {
        match &self.model[id].op {
            Op::Stack(items) => items.iter().all(|&item| self.is_sentinel(item)),
            _ => self.int_literal(id).is_some_and(|value| value < 1),
        }
    }

    /// The positions that `id` stands for, if it can stand among the labels of `dimension`.
    pub fn positions_of(&self, id: ExprId, dimension: DimensionId) -> Option<ExprId> {
        match self.model.as_label(id) {
            Some((own, positions)) => (own == dimension).then_some(positions),
            None => (self.is_sentinel(id) || self.known[id].provenance.along == Some(dimension))
                .then_some(id),
        }
    }

    /// What `arrange` makes of `items`, whose elements it must only move.
    pub fn arranged(
        &mut self,
        items: &[ExprId],
        arrange: impl FnOnce(&mut Self, Vec<ExprId>) -> ExprId,
    ) -> ExprId {
        let dimension = items.iter().find_map(|&item| Some(self.model.as_label(item)?.0));
        let positions = dimension.and_then(|dimension| {
            items.iter().map(|&item| self.positions_of(item, dimension)).collect::<Option<_>>()
        });
        match dimension.zip(positions) {
            Some((dimension, positions)) => {
                let positions = arrange(self, positions);
                self.label(dimension, positions)
            }
            None if self.common_element(items) == Element::Real => {
                let items = items.iter().map(|&item| self.real_label(item)).collect();
                arrange(self, items)
            }
            None => arrange(self, items.to_vec()),
        }
    }

    /// The same sums and products, of the positions along `dimensions` in place of their labels.
    /// It looks `depth` operations deep.
    pub fn on_positions(&mut self, id: ExprId, dimensions: &[DimensionId], depth: usize) -> ExprId {
        let labels = &self.known[id].provenance.labels;
        if depth == 0 || !labels.iter().any(|own| dimensions.contains(own)) {
            return id;
        }
        let inner = |checker: &mut Self, id| checker.on_positions(id, dimensions, depth - 1);
        match self.model[id].op.clone() {
            Op::Apply(Scalar::Label(_), positions) => positions[0],
            Op::Apply(scalar @ (Scalar::Add | Scalar::Subtract | Scalar::Multiply), sides) => {
                let sides = [inner(self, sides[0]), inner(self, sides[1])];
                self.apply(scalar, &sides)
            }
            Op::If { condition, then, otherwise } => {
                let [then, otherwise] = [inner(self, then), inner(self, otherwise)];
                self.select(condition, then, otherwise)
            }
            Op::Index { base, subscripts } => {
                let base = inner(self, base);
                self.index(base, subscripts)
            }
            Op::Reduce { reduction: end @ (Reduction::Min | Reduction::Max), array, axis }
                if let Some((dimension, positions)) = self.model.as_label(array) =>
            {
                let span = self.model.written(self.model[id].origin).span;
                self.need(dimension, Need::Ascending, span);
                self.reduce(end, positions, axis)
            }
            _ => id,
        }
    }

    /// What each element is taken from, however it was picked or collected.
    pub fn source_of_elements(&self, mut id: ExprId) -> ExprId {
        while let Op::Index { base: inner, .. } | Op::Comprehension { body: inner, .. } =
            self.model[id].op
        {
            id = inner;
        }
        id
    }

    pub fn provenance(&self, id: ExprId) -> Provenance {
        let (expr, mut own) = (&self.model[id], Provenance::default());
        if expr.stage == Stage::Parameter && expr.element == Element::Real {
            return own;
        }
        let ingredients = self.model.numeric_operands(id);
        let theirs = || ingredients.iter().map(|&ingredient| &self.known[ingredient].provenance);
        for other in theirs() {
            own.labels.extend(&other.labels);
            own.positions.extend(other.positions.iter().filter(|_| expr.element == Element::Int));
        }
        match &expr.op {
            Op::Apply(Scalar::Label(dimension) | Scalar::RealLabel(dimension), _) => {
                own.labels.push(*dimension);
            }
            Op::Apply(Scalar::Position(dimension, _), _) => own.along = Some(*dimension),
            Op::Data(data) if let DataKind::Index(size) = &self.model[*data].kind => {
                own.along = self.model.dimension_of(size);
            }
            // The library's own loops and those that map a function treat all positions alike.
            Op::Counter(over) if self.model[*over].name.is_some() => {
                let range = &self.model[*over];
                let last = range.first.clone() + &range.length;
                own.positions.extend(self.dimensions_in(&last).iter().map(|term| term.0));
                let is_from_one = range.first.as_constant() == Some(1);
                own.along = self.model.dimension_of(&range.length).filter(|_| is_from_one);
            }
            Op::Index { .. }
            | Op::Comprehension { .. }
            | Op::Stack(_)
            | Op::Concat(_)
            | Op::If { .. } => {
                let first = theirs().next().and_then(|first| first.along);
                own.along = first.filter(|_| theirs().all(|other| other.along == first));
                own.has_sentinel = theirs().any(|other| other.has_sentinel);
            }
            Op::Scan(..) => own.has_sentinel = theirs().any(|other| other.has_sentinel),
            Op::Int(_) => own.has_sentinel = self.is_sentinel(id),
            _ => {}
        }
        own.positions.extend(own.along);
        for dimensions in [&mut own.labels, &mut own.positions] {
            dimensions.sort_unstable();
            dimensions.dedup();
        }
        own
    }
}
