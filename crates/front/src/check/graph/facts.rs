//! The abstract value of each expression beyond its type: affine size, interval, degree and so on.

use std::hash::{Hash, Hasher};
use std::ops::{Index, IndexMut};

use rustc_hash::{FxHashMap, FxHasher};

use super::labels::Provenance;
use crate::check::Checker;
use crate::check::label_uses::LabelUses;
use crate::model::{
    DataId, DataKind, Element, ExprId, LARGEST_LABEL, LoopId, Loops, Op, Reduction, Scalar, Size,
    Stage, Subscript,
};
use crate::source::Span;

/// No array is longer than this, and no loop runs more often.
pub const LONGEST: i64 = 1 << 40;

/// A value's degree as a polynomial in the parameters, for the lint on missing Jacobians.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Degree {
    #[default]
    Constant,
    Linear,
    NonLinear,
}

#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// The value of an int scalar.
    pub size: Option<Size>,
    /// Bounds on every element of an int, which hold whether or not any check passes.
    pub low: Option<Size>,
    pub high: Option<Size>,
    /// No element of an int is further from zero, once the checks have passed.
    pub magnitude: f64,
    /// `J`, for elements of an `index(J)` array.
    pub groups: Option<Size>,
    pub provenance: Provenance,
    /// The longest chain of operations that leads to it.
    pub height: usize,
    pub degree: Degree,
    /// Whether `columns` went into it, so that an axis of size 1 is surely meant to stretch.
    pub column: bool,
    /// The `draw` that it is made from element by element, with no name in between.
    pub draw: Option<Span>,
    /// A structural hash, which is equal for alpha-equivalent expressions.
    pub fingerprint: u64,
}

#[derive(Clone, Default)]
pub struct Knowledge {
    facts: Vec<Facts>,
    pub loops: Loops,
    pub label_uses: LabelUses,
    /// Value numbering for sizes: the atoms, by fingerprint and by the loops that they read.
    pub atoms: FxHashMap<(u64, Vec<LoopId>), Vec<ExprId>>,
}

impl Index<ExprId> for Knowledge {
    type Output = Facts;

    fn index(&self, id: ExprId) -> &Facts {
        &self.facts[id.0]
    }
}

impl IndexMut<ExprId> for Knowledge {
    fn index_mut(&mut self, id: ExprId) -> &mut Facts {
        &mut self.facts[id.0]
    }
}

impl Knowledge {
    /// Forgets all but the first `count` expressions.
    pub fn truncate(&mut self, count: usize) {
        for id in (count..self.facts.len()).map(ExprId) {
            if let Some(atoms) = self.atoms.get_mut(&self.key(id)) {
                atoms.retain(|atom| atom.0 < count);
            }
        }
        self.facts.truncate(count);
        self.loops.truncate(count);
        self.label_uses.blocks.retain(|(array, _), _| array.0 < count);
    }

    /// Where an expression would be among the `atoms`.
    pub fn key(&self, id: ExprId) -> (u64, Vec<LoopId>) {
        (self[id].fingerprint, self.loops.of(id).to_vec())
    }

    pub fn reads(&self, id: ExprId, over: LoopId) -> bool {
        self.loops.of(id).contains(&over)
    }

    pub fn is_truth_value(&self, id: ExprId) -> bool {
        self[id].low == Some(Size::constant(0)) && self[id].high == Some(Size::constant(1))
    }
}

impl Checker {
    pub fn learn(&mut self, id: ExprId, operands: &[ExprId]) {
        self.known.loops.insert(&self.model, id, operands);
        let heights = operands.iter().map(|&operand| self.known[operand].height + 1);
        let mut facts = Facts {
            height: heights.max().unwrap_or(0),
            degree: self.degree(id, operands),
            column: self.rank(id) > 0 && operands.iter().any(|&operand| self.known[operand].column),
            fingerprint: self.fingerprint(id, operands),
            provenance: self.provenance(id),
            ..Facts::default()
        };
        let expr = &self.model[id];
        if let Op::Apply(..) = expr.op {
            facts.draw = operands.iter().find_map(|&operand| self.known[operand].draw);
        }
        facts.groups = match expr.op {
            Op::Data(data) if let DataKind::Index(size) = &self.model[data].kind => {
                Some(size.clone())
            }
            Op::Index { base, .. } => self.known[base].groups.clone(),
            Op::Apply(Scalar::Label(dimension), _) => Some(self.size_of(dimension)),
            _ => None,
        };
        if expr.element == Element::Int {
            (facts.low, facts.high) = self.derive_bounds(id);
            facts.magnitude = self.magnitude(id, operands);
        }
        self.known.facts.resize_with(self.model.exprs.len(), Facts::default);
        self.known[id] = facts;
        if self.is_int(id) && self.rank(id) == 0 {
            self.known[id].size = Some(self.derive_size(id));
        }
    }

    fn degree(&self, id: ExprId, operands: &[ExprId]) -> Degree {
        let degrees = || operands.iter().map(|&operand| self.known[operand].degree);
        let fixed = |at: usize| self.known[operands[at]].degree == Degree::Constant;
        let linear = match &self.model[id].op {
            _ if self.stage(id) < Stage::Parameter => return Degree::Constant,
            Op::Apply(Scalar::Add | Scalar::Subtract | Scalar::Negate | Scalar::ToReal, _) => true,
            Op::Apply(Scalar::Multiply, _) | Op::Product(..) => fixed(0) || fixed(1),
            Op::Apply(Scalar::Divide, _) => fixed(1),
            Op::If { .. } => fixed(0),
            Op::Reduce { reduction, .. } => *reduction == Reduction::Sum,
            Op::Apply(..) | Op::Matrix(..) | Op::CustomDerivative { .. } | Op::Ode(_) => false,
            _ => true,
        };
        if linear { degrees().fold(Degree::Linear, Degree::max) } else { Degree::NonLinear }
    }

    pub fn rows(&self, id: ExprId, operands: &[ExprId]) -> Option<DataId> {
        match &self.model[id].op {
            _ if self.rank(id) == 0 => None,
            Op::Data(data) => Some(*data),
            Op::Apply(..) | Op::If { .. } => self.rows_among(operands, self.shape(id)),
            Op::Index { base, subscripts } => match &subscripts[0] {
                Subscript::At { index, .. } => self.model[*index].rows,
                Subscript::Slice { length, .. } if *length == self.shape(*base)[0] => {
                    self.model[*base].rows
                }
                Subscript::Slice { .. } => None,
            },
            _ => None,
        }
    }

    /// The data array whose rows are those of an elementwise result of this shape.
    pub fn rows_among(&self, items: &[ExprId], shape: &[Size]) -> Option<DataId> {
        let aligned = |item: ExprId| {
            self.rank(item) == shape.len() && self.shape(item).first() == shape.first()
        };
        items.iter().filter(|&&item| aligned(item)).find_map(|&item| self.model[item].rows)
    }

    fn fingerprint(&self, id: ExprId, operands: &[ExprId]) -> u64 {
        let mut hasher = FxHasher::default();
        let op = &self.model[id].op;
        match op {
            Op::Apply(scalar, _) => scalar.hash(&mut hasher),
            Op::Int(_) | Op::Real(_) => op.hash(&mut hasher),
            Op::Dimension(_) | Op::Data(_) | Op::Param(_) | Op::Walker(_) => op.hash(&mut hasher),
            _ => std::mem::discriminant(op).hash(&mut hasher),
        }
        for &operand in operands {
            self.known[operand].fingerprint.hash(&mut hasher);
        }
        hasher.finish()
    }

    fn magnitude(&self, id: ExprId, operands: &[ExprId]) -> f64 {
        let of = |at: usize| self.known[operands[at]].magnitude;
        let largest = |from: usize| (from..operands.len()).map(of).fold(0.0, f64::max);
        let length = |size: &Size| size.as_constant().unwrap_or(LONGEST).max(0) as f64;
        match &self.model[id].op {
            Op::Int(value) => value.unsigned_abs() as f64,
            Op::Dimension(_) => LONGEST as f64,
            Op::Counter(over) => {
                let range = &self.model[*over];
                range.first.constant.unsigned_abs() as f64
                    + length(&range.length)
                    + range.first.terms.len() as f64 * LONGEST as f64
            }
            Op::Apply(scalar, _) => match scalar {
                Scalar::Add | Scalar::Subtract => of(0) + of(1),
                Scalar::Multiply => of(0) * of(1),
                Scalar::Negate | Scalar::Abs | Scalar::FloorDivide => of(0),
                Scalar::Remainder => of(1),
                Scalar::ToInt => f64::MAX,
                Scalar::Position(..) => LONGEST as f64,
                Scalar::Label(_) => (LARGEST_LABEL as f64).max(of(0)),
                _ => 1.0,
            },
            Op::Reduce { reduction: Reduction::Sum, array, .. } => {
                let count: f64 = self.shape(*array).iter().map(length).product();
                of(0) * count.min(LONGEST as f64)
            }
            Op::Reduce { reduction: Reduction::Product, .. } if of(0) > 1.0 => f64::MAX,
            Op::SegmentSum { .. } => of(0) * LONGEST as f64,
            Op::Reduce { .. } | Op::Index { .. } | Op::Comprehension { .. } => of(0),
            Op::Stack(_) | Op::Concat(_) => largest(0),
            Op::If { .. } => largest(1),
            _ => f64::MAX,
        }
    }
}
