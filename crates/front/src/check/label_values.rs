//! The places where a label's value meets a number that may be meant as a position. Only the whole
//! model shows which those are, since a counter may be compared first and be a subscript later.

use rustc_hash::FxHashMap;

use super::Checker;
use super::label_uses::Lookup;
use crate::diagnostic::Diagnostic;
use crate::model::{DimensionId, ExprId, Need, Op, Reduction, Scalar, Size, Stage, Subscript};
use crate::source::Span;

/// Equal for the copies of one int.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Int {
    Scalar(Size),
    Array(ExprId),
}

/// The ints that are subscripts on axes made from a dimension, each with whether one such axis has
/// just the dimension's positions.
type Subscripts = FxHashMap<(DimensionId, Int), bool>;

/// One operand of an operation holds a dimension's labels, and another does not.
#[derive(Clone, Copy)]
struct Meeting {
    operation: ExprId,
    dimension: DimensionId,
    labels: ExprId,
    other: ExprId,
    span: Span,
}

/// The least and the greatest of the values that a number takes.
struct Extent {
    low: ExprId,
    high: ExprId,
    /// It takes every int between them too.
    is_run: bool,
}

impl Checker {
    /// Takes labels for their positions where that is certain, and guards them where it may be meant.
    pub fn settle_label_values(&mut self) {
        if self.has_errors() || !self.has_index() {
            return;
        }
        let subscripts = self.subscripts_by_dimension();
        for operation in self.live() {
            for meeting in self.meetings(operation) {
                self.settle_meeting(meeting, &subscripts);
            }
        }
    }

    /// A size or a range such as `J - g[i]` or `g[i]:J`, which is no longer an operation.
    pub fn note_mixed_size(&mut self, size: &Size, span: Span) {
        if self.place.in_library {
            return;
        }
        for atom in size.atoms() {
            for dimension in self.known[atom].provenance.labels.clone() {
                let mut others = size.atoms().filter(|&other| !self.has_labels(other, dimension));
                if others.any(|other| self.is_from_positions(other, dimension)) {
                    self.need(dimension, Need::Unmixed, span);
                }
            }
        }
    }

    fn has_labels(&self, id: ExprId, dimension: DimensionId) -> bool {
        self.known[id].provenance.labels.contains(&dimension)
    }

    fn identity(&self, id: ExprId) -> Int {
        self.known[id].size.clone().map_or(Int::Array(id), Int::Scalar)
    }

    fn subscripts_by_dimension(&self) -> Subscripts {
        let (mut found, lookups) = (Subscripts::default(), &self.known.label_uses.lookups);
        for Lookup { dimension, size, .. } in lookups {
            if size.as_constant().is_none() {
                found.insert((*dimension, Int::Scalar(size.clone())), true);
            }
        }
        for id in self.model.ids() {
            let Op::Index { base, subscripts } = &self.model[id].op else { continue };
            for (subscript, axis) in subscripts.iter().zip(self.shape(*base)) {
                let &Subscript::At { index, .. } = subscript else { continue };
                if self.model.built_in_around(id).is_some() || self.int_literal(index).is_some() {
                    continue;
                }
                let own = (self.dimensions_in(axis).into_iter())
                    .filter(|_| axis.terms.len() == 1)
                    .map(|(dimension, _)| (dimension, *axis == self.size_of(dimension)));
                let looked_up = lookups.iter().filter(|lookup| lookup.size == *axis);
                for (dimension, is_exact) in own.chain(looked_up.map(|at| (at.dimension, true))) {
                    *found.entry((dimension, self.identity(index))).or_default() |= is_exact;
                }
            }
        }
        found
    }

    fn meetings(&self, operation: ExprId) -> Vec<Meeting> {
        use Scalar::{Add, Divide, FloorDivide, Multiply, Remainder, Subtract};
        let operands = match &self.model[operation].op {
            _ if !self.is_users_own(self.model[operation].origin) => Vec::new(),
            Op::Apply(scalar, sides) if scalar.is_comparison() => sides.clone(),
            Op::Apply(Add | Subtract | Multiply | Divide | FloorDivide | Remainder, _)
            | Op::If { .. }
            | Op::Stack(_)
            | Op::Concat(_) => self.model.numeric_operands(operation),
            _ => Vec::new(),
        };
        let span = self.model.written(self.model[operation].origin).span;
        let (mut meetings, mut seen) = (Vec::new(), Vec::new());
        for &labels in &operands {
            for dimension in self.bare_labels(labels) {
                if !seen.contains(&dimension) {
                    seen.push(dimension);
                    let others = operands.iter().filter(|&&id| !self.has_labels(id, dimension));
                    let meeting = |&other| Meeting { operation, dimension, labels, other, span };
                    meetings.extend(others.map(meeting));
                }
            }
        }
        meetings
    }

    /// The dimensions whose labels are in a number, short of a real product: `1.0 * g` asks for values.
    fn bare_labels(&self, id: ExprId) -> Vec<DimensionId> {
        use Scalar::{Add, Negate, RealLabel, Subtract, ToReal};
        let labels = |id: ExprId| self.known[id].provenance.labels.clone();
        let terms = self.model.search([id], |id| match &self.model[id].op {
            _ if self.is_int(id) || labels(id).is_empty() => Vec::new(),
            Op::Apply(Add | Subtract | Negate | ToReal, operands) => operands.clone(),
            _ => Vec::new(),
        });
        let is_bare = |&id: &ExprId| {
            self.is_int(id) || matches!(self.model[id].op, Op::Apply(RealLabel(_), _))
        };
        terms.iter().filter(is_bare).flat_map(labels).collect()
    }

    /// The ints that a number is computed from, or none if any real but a literal goes into it.
    fn ints_in(&self, id: ExprId) -> Vec<ExprId> {
        let is_open = |id: ExprId| {
            self.is_int(id)
                || (matches!(self.model[id].op, Op::Apply(..) | Op::Real(_))
                    && self.model.built_in_around(id).is_none())
        };
        let parts = self.model.search([id], |id| match &self.model[id].op {
            _ if !is_open(id) => Vec::new(),
            Op::State(scan, at) | Op::EarlierState(scan, at, _) => {
                self.model[*scan].states.get(*at).map_or(Vec::new(), |state| vec![state.0, state.1])
            }
            _ => self.model.numeric_operands(id),
        });
        let is_pure = parts.iter().all(is_open);
        parts.iter().filter(|&id| is_pure && self.is_int(id)).collect()
    }

    /// Whether a number is computed from a dimension's size, or from positions along it.
    fn is_from_positions(&self, id: ExprId, dimension: DimensionId) -> bool {
        self.ints_in(id).into_iter().any(|id| {
            id == self.model[dimension].value
                || self.known[id].provenance.positions.contains(&dimension)
        })
    }

    fn settle_meeting(&mut self, meeting: Meeting, subscripts: &Subscripts) {
        let Meeting { operation, dimension, labels, other, span } = meeting;
        let comparison = match self.model[operation].op {
            Op::Apply(scalar, _) if scalar.is_comparison() => Some(scalar),
            _ => None,
        };
        let is_exact = |id| subscripts.get(&(dimension, self.identity(id))).copied();
        if let Some((scalar, (_, positions))) = comparison.zip(self.model.as_label(labels)) {
            if self.counts_from_zero(other) && is_exact(other).is_none() {
                return self.check_unmistakable(meeting, scalar);
            }
            if is_exact(other) == Some(true) {
                if let Op::Apply(_, sides) = &mut self.model.exprs[operation.0].op {
                    let at = usize::from(sides[1] == labels);
                    sides[at] = positions;
                }
                if scalar.is_ordering() {
                    self.need(dimension, Need::Order, span);
                }
                return;
            }
        }
        if self.is_from_positions(other, dimension)
            || self.ints_in(other).into_iter().any(|id| is_exact(id).is_some())
        {
            self.need(dimension, Need::Unmixed, span);
        } else if let Some(scalar) = comparison {
            self.check_unmistakable(meeting, scalar);
        } else if let Op::Apply(Scalar::Subtract, _) = self.model[operation].op
            && let Op::Counter(_) = self.model[self.source_of_elements(other)].op
        {
            // The distance from a counter compares with it.
            self.check_unmistakable(meeting, Scalar::Equal);
        }
    }

    /// A comparison with what could be positions must make sense as one with labels.
    fn check_unmistakable(&mut self, meeting: Meeting, scalar: Scalar) {
        use Scalar::{And, Equal, Less, LessEqual, NotEqual, Or};
        let Meeting { operation, dimension, span, .. } = meeting;
        let is_ordered = scalar.is_ordering();
        let Some((index, Extent { low, high, is_run })) = self.compared_extent(meeting, is_ordered)
        else {
            return;
        };
        let size = self.model[dimension].value;
        let labels = self.tabulate(&[self.size_of(dimension)], |checker, position| {
            checker.apply(Scalar::RealLabel(dimension), position)
        });
        let is_senseless = if is_run {
            let ends = [[low, labels], [labels, high]].map(|pair| self.apply(LessEqual, &pair));
            let is_inside = self.conjunction(&ends);
            let count = self.reduce(Reduction::Sum, is_inside, None);
            let steps = self.apply(Scalar::Subtract, &[high, low]);
            self.apply(LessEqual, &[count, steps])
        } else if is_ordered {
            // All labels fall on one side of the cut, where not all positions would.
            let is_left = self.model.operands(&self.model[operation].op)[0] == meeting.labels;
            let [above, below] =
                if is_left == (scalar == Less) { [LessEqual, Less] } else { [Less, LessEqual] };
            let one = self.int(1);
            let sides = [(above, [high, labels], [high, one]), (below, [labels, low], [size, low])];
            // `min` and `max` may well cap at the last label.
            let is_cap = self.model.built_in_around(operation).is_some();
            let sides = sides.map(|(scalar, of_labels, of_positions)| {
                let tests =
                    [(if is_cap { Less } else { scalar }, of_labels), (scalar, of_positions)];
                let [labels, positions] = tests.map(|(scalar, pair)| {
                    let truths = self.apply(scalar, &pair);
                    self.all(truths)
                });
                let differs = self.not(positions);
                self.apply(And, &[labels, differs])
            });
            self.apply(Or, &sides)
        } else {
            let ends = [low, high].map(|end| {
                let differs = self.apply(NotEqual, &[labels, end]);
                self.all(differs)
            });
            self.apply(Or, &ends)
        };
        // Only a loop that starts at 0 and depends on the size could be meant to reach below 1.
        let first = if self.is_from_positions(meeting.other, dimension) { 0.0 } else { 1.0 };
        let are_positions = self.labels_are_positions(dimension);
        let signs = [
            self.number_apply(first, LessEqual, low),
            self.apply(LessEqual, &[low, high]),
            self.apply(LessEqual, &[high, size]),
            self.apply_number(are_positions, Equal, 0.0),
            is_senseless,
        ];
        let is_ambiguous = self.conjunction(&signs);
        let holds = self.not(is_ambiguous);

        let name = self.name_among(index, dimension);
        let what = if low == high { "{0}" } else { "{0} to {1}" };
        let reason = match (is_ordered && !is_run, low == high) {
            (true, _) => "its labels are all on one side of that",
            (false, true) => "that is none of its labels",
            (false, false) => "not all of those are among its labels",
        };
        let own = &self.model[dimension].name;
        let message = format!("`{name}` is compared with {what}, but {reason}");
        let error = Diagnostic::error("data::label_value", message)
            .label(span, "this compares labels, and may be meant for positions")
            .help(format!(
                "for its position, compare `[j for j in 1:{own}][{name}]`; for its label, give one \
                 that occurs, or compare `1.0 * {name}`"
            ));
        self.add_check(holds, error, vec![low, high]);
    }

    /// The name of an index over a dimension that goes into a value, or else a name for one.
    fn name_among(&self, id: ExprId, dimension: DimensionId) -> &str {
        let name = |id: ExprId| match self.model[id].op {
            Op::Data(data) if self.known[id].provenance.along == Some(dimension) => {
                Some(self.model[data].name.as_str())
            }
            _ => None,
        };
        self.model.ingredients([id]).iter().find_map(name).unwrap_or("index")
    }

    /// The index in `g == x` or `g - x == y`, and the values that it is in effect compared with.
    fn compared_extent(&mut self, meeting: Meeting, is_ordered: bool) -> Option<(ExprId, Extent)> {
        let Meeting { mut labels, other, dimension, .. } = meeting;
        let mut size = self.known[other].size.clone();
        while let Op::Apply(scalar @ (Scalar::Add | Scalar::Subtract), sides) =
            &self.model[labels].op
        {
            let at = usize::from(!self.has_labels(sides[0], dimension));
            let by = self.known[sides[1 - at]].size.as_ref()?;
            size = Some(match scalar {
                Scalar::Add => size? - by,
                _ if at == 0 => size? + by,
                _ if is_ordered => return None,
                _ => by.clone() - &size?,
            });
            labels = sides[at];
        }
        let index = match self.model[labels].op {
            Op::Reduce { reduction: Reduction::Min | Reduction::Max, array, .. }
                if self.model.as_label(array).is_some() =>
            {
                array
            }
            Op::Apply(Scalar::Label(_), _) => labels,
            Op::Apply(Scalar::RealLabel(_), ref positions) => positions[0],
            _ => return None,
        };
        if let Some(size) = size {
            let is_fixed = |atom: ExprId| self.stage(atom) <= Stage::Data;
            if let Some([low, high]) = self.extremes(&size).filter(|_| size.atoms().all(is_fixed)) {
                let is_run = low != high && size.terms.iter().all(|term| term.1.abs() == 1);
                let is_single = low == high;
                let low = self.size_value(&low);
                let high = if is_single { low } else { self.size_value(&high) };
                return Some((index, Extent { low, high, is_run }));
            }
        }
        if labels != meeting.labels {
            return None;
        }
        if let Some(value) = self.literal(other) {
            let extent = Extent { low: other, high: other, is_run: false };
            return (is_ordered || value.fract() == 0.0).then_some((index, extent));
        }
        let source = self.source_of_elements(other);
        if source != other && self.known[source].size.is_some() {
            return self.compared_extent(Meeting { other: source, ..meeting }, is_ordered);
        }
        let is_fixed = self.stage(source) <= Stage::Data && self.known.loops.of(source).is_empty();
        (self.is_int(source) && is_fixed).then(|| {
            let [low, high] =
                [Reduction::Min, Reduction::Max].map(|end| self.reduce(end, source, None));
            (index, Extent { low, high, is_run: false })
        })
    }
}
