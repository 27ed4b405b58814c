//! Finds what a model needs of each dimension's labels, which loading then tests. What treats all
//! positions alike needs nothing, and nor does a literal subscript, as for a reference level.

use rustc_hash::{FxHashMap, FxHashSet};

use super::positions::Axis;
use super::{Checker, Operand};
use crate::model::{
    DataKind, DimensionId, Element, Enclosing, ExprId, LabelUse, Need, Op, Origin, Scalar, Size,
    Stage, Subscript,
};
use crate::source::Span;

/// An index that picks from an axis of some other size than its dimension.
#[derive(Clone)]
pub struct Lookup {
    pub dimension: DimensionId,
    pub size: Size,
    pub span: Span,
    pub of_categories: bool,
}

#[derive(Clone, Default)]
pub struct LabelUses {
    /// In the order of the text.
    pub needs: Vec<(DimensionId, LabelUse)>,
    pub lookups: Vec<Lookup>,
    /// The sizes with no dimension in them along which order matters.
    ordered: FxHashSet<Size>,
    /// Where a dimension's positions have been taken to start in an array that is longer or shorter.
    pub blocks: FxHashMap<(ExprId, DimensionId), Vec<Size>>,
}

impl Checker {
    pub fn need(&mut self, dimension: DimensionId, need: Need, span: Span) {
        let span = self.model.written(Origin { span, call: self.place.call }).span;
        self.known.label_uses.needs.push((dimension, LabelUse { need, span }));
    }

    /// The order of the positions along an axis of this size matters.
    pub fn need_order(&mut self, size: &Size, span: Span) {
        self.need_along(size, Need::Order, span);
    }

    /// `need` is one that includes the order of the positions along an axis of this size.
    pub fn need_along(&mut self, size: &Size, need: Need, span: Span) {
        let dimensions = self.dimensions_in(size);
        if dimensions.is_empty() {
            self.known.label_uses.ordered.insert(size.clone());
        }
        dimensions.into_iter().for_each(|(dimension, _)| self.need(dimension, need, span));
    }

    /// A built-in steps along the first axis of an array.
    pub fn need_row_order(&mut self, array: ExprId) {
        if !self.place.in_library && !self.is_sorted(array) && self.rank(array) > 0 {
            self.need_along(&self.shape(array)[0].clone(), Need::Steps, self.place.span);
        }
    }

    /// The order of what `sort` gives is its own.
    fn is_sorted(&self, array: ExprId) -> bool {
        self.model.built_in_around(array).is_some_and(|call| call.name == "sort")
    }

    pub fn note_lookup(&mut self, lookup: Lookup) {
        let lookups = &mut self.known.label_uses.lookups;
        let key = (lookup.dimension, &lookup.size, lookup.of_categories);
        if !lookups.iter().any(|other| (other.dimension, &other.size, other.of_categories) == key) {
            lookups.push(lookup);
        }
    }

    /// The dimensions that an axis holds once, or none if its order is not theirs.
    fn dimensions_on(&self, axis: Axis) -> Vec<DimensionId> {
        let is_sorted = axis.of.is_some_and(|array| self.is_sorted(array));
        let terms = self.dimensions_in(axis.size).into_iter();
        terms.filter(|term| term.1 == 1 && !is_sorted).map(|term| term.0).collect()
    }

    /// A subscript that holds no label of the axis's dimensions.
    pub fn note_subscript(&mut self, index: Operand, axis: Axis) {
        let counter = self.known[index.id].size.as_ref().and_then(|size| match size.terms[..] {
            [(atom, 1)] if let Op::Counter(over) = self.model[atom].op => Some(over),
            _ => None,
        });
        let is_whole = counter
            .is_some_and(|over| self.model[over].covers(axis.size, self.size(index.id).constant));
        if is_whole || self.int_literal(index.id).is_some() {
            return;
        }
        if counter.is_some() && self.dimensions_in(axis.size).is_empty() {
            self.need_order(axis.size, index.span);
        }
        for dimension in self.dimensions_on(axis) {
            let is_moving = self.known[index.id].provenance.positions.contains(&dimension);
            if let Some(offset) = self.offset(index.id, dimension) {
                self.note_block(axis, dimension, offset, index.span);
            } else if is_moving {
                self.need(dimension, Need::Steps, index.span);
            } else if *axis.size == self.size_of(dimension) {
                self.need(dimension, Need::Order, index.span);
            }
        }
    }

    /// Positions along one dimension pick from the axis of another, as in `[1, 2][j]`.
    pub fn note_foreign_positions(&mut self, Operand { id, span }: Operand, axis: Axis) {
        for dimension in self.known[id].provenance.positions.clone() {
            if !self.factors(axis.size).contains(self.model[dimension].value) {
                let size = axis.size.clone();
                self.note_lookup(Lookup { dimension, size, span, of_categories: false });
            }
        }
    }

    pub fn note_slice(&mut self, first: &Size, length: &Size, axis: Axis, span: Span) {
        if length == axis.size {
            return;
        }
        if self.dimensions_in(axis.size).is_empty() {
            self.need_order(axis.size, span);
        }
        for dimension in self.dimensions_on(axis) {
            let own = self.size_of(dimension);
            let is_moving =
                |atom: ExprId| self.known[atom].provenance.positions.contains(&dimension);
            let is_part = length.atoms().any(|atom| Some(atom) == own.as_atom());
            let moves = first.atoms().chain(length.atoms()).any(is_moving);
            if *length == own {
                self.note_block(axis, dimension, first.clone() + -1, span);
            } else if *axis.size == own || is_part || moves {
                self.need(dimension, Need::Steps, span);
            }
        }
    }

    /// A dimension's positions are read from `offset` on. That is a lag if they overlap with
    /// themselves, as read from elsewhere or as `concat` placed them.
    pub fn note_block(&mut self, axis: Axis, dimension: DimensionId, offset: Size, span: Span) {
        let own = self.size_of(dimension);
        let mut others = Vec::new();
        if *axis.size == own {
            others.push(Size::default());
        } else if let Some(array) = axis.of {
            if let Op::Concat(pieces) = &self.model[array].op {
                let mut start = Size::default();
                for length in pieces.iter().map(|&piece| &self.shape(piece)[0]) {
                    others.extend((*length == own).then(|| start.clone()));
                    start = start + length;
                }
            }
            let earlier = self.known.label_uses.blocks.entry((array, dimension)).or_default();
            if earlier.contains(&offset) {
                return;
            }
            others.extend(earlier.iter().cloned());
            earlier.push(offset.clone());
        }
        let overlaps = |other: Size| {
            let shift = other - &offset;
            shift != Size::default() && !shift.atoms().any(|atom| Some(atom) == own.as_atom())
        };
        if others.into_iter().any(overlaps) {
            self.need(dimension, Need::Steps, span);
        }
    }

    pub fn has_index(&self) -> bool {
        self.model.data.iter().any(|data| matches!(data.kind, DataKind::Index(_)))
    }

    /// Gives each dimension its uses.
    pub fn settle_labels(&mut self) {
        if self.has_errors() || !self.has_index() {
            return;
        }
        self.note_numbers();
        let lookups = std::mem::take(&mut self.known.label_uses.lookups);
        for Lookup { dimension, size, span, .. } in lookups {
            if self.tells_positions_apart(&size) {
                self.need(dimension, Need::Order, span);
            }
        }
        for (dimension, found) in std::mem::take(&mut self.known.label_uses.needs) {
            let uses = &mut self.model.dimensions[dimension.0].uses;
            if uses.iter().all(|earlier| earlier.need != found.need) {
                uses.push(found);
            }
        }
    }

    /// Whether the model gives the positions along an axis of this size an order, or values of their own.
    fn tells_positions_apart(&self, size: &Size) -> bool {
        let is_ordered =
            (-1..=1).any(|by| self.known.label_uses.ordered.contains(&(size.clone() + by)));
        is_ordered
            || self.model.ids().any(|id| match &self.model[id].op {
                Op::Data(_) => self.shape(id).contains(size),
                Op::Stack(items) if self.shape(id)[0] == *size => {
                    self.model.built_in_around(id).is_none_or(|call| call.name == "columns")
                        && items.iter().any(|&item| !self.same(item, items[0]))
                }
                _ => false,
            })
    }

    /// The live expressions, in order. Many a label is dead, since a subscript took its positions.
    pub fn live(&self) -> Vec<ExprId> {
        let roots = self.results().into_iter().chain(self.stated_sizes());
        self.model.in_order(self.model.dependencies(roots.map(|root| root.id)).iter())
    }

    /// Finds the labels and positions that the results use as numbers.
    fn note_numbers(&mut self) {
        let (results, sizes, live) = (self.results(), self.stated_sizes(), self.live());
        sizes.into_iter().for_each(|size| self.note_label(size, Need::Count));
        for user in live {
            let span = self.model.written(self.model[user].origin).span;
            let values = match &self.model[user].op {
                Op::Counter(_) | Op::State(..) | Op::EarlierState(..) => Vec::new(),
                Op::Comprehension { .. } | Op::Scan(..) => self.model.numeric_operands(user),
                Op::Index { subscripts, .. } => Subscript::indices(subscripts).collect(),
                op => self.model.operands(op),
            };
            values.into_iter().for_each(|id| self.note_label(Operand { id, span }, Need::Ints));
            for id in self.model.inputs(user) {
                self.note_label(Operand { id, span }, Need::Count);
            }
            if self.model[user].element == Element::Real {
                for ingredient in self.model.numeric_operands(user) {
                    for dimension in self.known[ingredient].provenance.positions.clone() {
                        self.need(dimension, Need::Spacing, span);
                    }
                }
            }
        }
        for result in results {
            self.note_label(result, Need::Ints);
            for dimension in self.known[result.id].provenance.positions.clone() {
                if self.stage(result.id) < Stage::Random {
                    self.need(dimension, Need::Order, result.span);
                }
            }
        }
    }

    /// `of_int` is what is needed of a label that is read as an int.
    fn note_label(&mut self, Operand { id, span }: Operand, of_int: Need) {
        match self.model[id].op {
            Op::Apply(Scalar::Label(dimension), _) => self.need(dimension, of_int, span),
            Op::Apply(Scalar::RealLabel(dimension), _) => self.need(dimension, Need::Reals, span),
            _ => {}
        }
    }

    /// The atoms in the sizes of the data, and in the loops around terms.
    fn stated_sizes(&self) -> Vec<Operand> {
        let model = &self.model;
        let of_data = model.data.iter().flat_map(|data| {
            let range = if let DataKind::Index(size) = &data.kind { Some(size) } else { None };
            let atoms = data.shape.iter().chain(range).flat_map(Size::atoms);
            atoms.map(|id| Operand { id, span: data.span })
        });
        let loops = model.terms.iter().flat_map(|term| Enclosing::loops(&term.within));
        let of_loops = loops.flat_map(|over| {
            let atoms = model.operands(&Op::Counter(over)).into_iter();
            atoms.map(move |id| Operand { id, span: model[over].span })
        });
        of_data.chain(of_loops).collect()
    }

    /// All that the model computes for its own sake, and not to check something.
    fn results(&self) -> Vec<Operand> {
        let (model, mut results) = (&self.model, Vec::new());
        let mut add =
            |span, ids: Vec<ExprId>| results.extend(ids.into_iter().map(|id| Operand { id, span }));
        for param in &model.params {
            add(param.span, [param.constrained].into_iter().chain(param.start).collect());
        }
        for term in &model.terms {
            let branches: Vec<_> =
                term.within.iter().copied().filter(Enclosing::is_branch).collect();
            add(term.span, [vec![term.value], model.controls(&branches)].concat());
        }
        for output in &model.outputs {
            // A category that is drawn is recorded by its position, if its label is no number.
            let drawn =
                model.as_label(output.value).filter(|_| self.stage(output.value) == Stage::Random);
            add(output.span, vec![drawn.map_or(output.value, |label| label.1)]);
        }
        if let Some(vmc) = &model.vmc {
            for (span, id) in [vmc.wavefunction, vmc.potential] {
                add(span, vec![id]);
            }
            vmc.walkers.iter().for_each(|walker| add(walker.span, vec![walker.start]));
        }
        results
    }
}
