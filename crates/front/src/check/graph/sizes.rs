//! Ints as affine sizes, and proofs of inequalities between them.

use super::facts::LONGEST;
use crate::check::Checker;
use crate::model::{DataKind, ExprId, LoopId, Op, Scalar, Size, Stage, Subscript};

/// The most pairs of expressions that one comparison of structure looks at.
const LONGEST_COMPARISON: usize = 1000;
/// How many earlier atoms one that depends on a parameter or a draw is compared with.
const LATEST_VARYING: usize = 2;

pub type Bounds = (Option<Size>, Option<Size>);

/// Whether arithmetic on this size stays far from overflow.
fn is_modest(size: &Size) -> bool {
    let mut numbers = size.terms.iter().map(|term| term.1).chain([size.constant]);
    numbers.all(|number| (-LONGEST..=LONGEST).contains(&number))
}

impl Checker {
    /// `id` is an int scalar.
    pub fn size(&self, id: ExprId) -> Size {
        self.known[id].size.clone().expect("every int scalar has a size")
    }

    pub fn size_value(&mut self, size: &Size) -> ExprId {
        let mut total = None;
        for &(atom, coefficient) in &size.terms {
            let mut term = atom;
            if coefficient != 1 {
                let coefficient = self.int(coefficient);
                term = self.apply(Scalar::Multiply, &[coefficient, atom]);
            }
            total = Some(total.map_or(term, |total| self.apply(Scalar::Add, &[total, term])));
        }
        if let (Some(total), 0) = (total, size.constant) {
            return total;
        }
        let constant = self.int(size.constant);
        total.map_or(constant, |total| self.apply(Scalar::Add, &[total, constant]))
    }

    pub fn derive_size(&mut self, id: ExprId) -> Size {
        if let Some(size) = self.affine(id).filter(is_modest) {
            return size;
        }
        let key = self.known.key(id);
        // An int that the data does not fix is seldom a size, and a model may have thousands alike.
        let most = if self.stage(id) <= Stage::Data { usize::MAX } else { LATEST_VARYING };
        for &atom in self.known.atoms.get(&key).into_iter().flatten().rev().take(most) {
            match self.model.compare(atom, id, Vec::new(), LONGEST_COMPARISON) {
                Some(true) => return Size::atom(atom),
                Some(false) => {}
                // Each copy of so large an expression would be compared with all before it, in vain.
                None => return Size::atom(id),
            }
        }
        self.known.atoms.entry(key).or_default().push(id);
        Size::atom(id)
    }

    fn affine(&self, id: ExprId) -> Option<Size> {
        let (scalar, operands) = match &self.model[id].op {
            Op::Int(value) => return Some(Size::constant(*value)),
            Op::Apply(scalar, operands) => (scalar, operands),
            _ => return None,
        };
        let left = self.known[operands[0]].size.as_ref()?;
        let right = self.known[*operands.last()?].size.as_ref()?;
        match (scalar, left.as_constant(), right.as_constant()) {
            (Scalar::Negate, ..) => Some(left.clone() * -1),
            (Scalar::Add, ..) => Some(left.clone() + right),
            (Scalar::Subtract, ..) => Some(left.clone() - right),
            (Scalar::Multiply, Some(factor), _) => Some(right.clone() * factor),
            (Scalar::Multiply, _, Some(factor)) => Some(left.clone() * factor),
            _ => None,
        }
    }

    /// Whether two expressions have the same structure, whatever their own loops are called.
    pub fn same(&self, a: ExprId, b: ExprId) -> bool {
        self.model.compare(a, b, Vec::new(), LONGEST_COMPARISON) == Some(true)
    }

    /// Bounds on every element of an int.
    pub fn bounds(&self, id: ExprId) -> Bounds {
        match &self.known[id].size {
            Some(size) => (Some(size.clone()), Some(size.clone())),
            None => (self.known[id].low.clone(), self.known[id].high.clone()),
        }
    }

    /// Interval analysis. It ignores declared bounds, since the code that tests those must be safe
    /// on data that breaks them.
    pub fn derive_bounds(&self, id: ExprId) -> Bounds {
        let (low, high) = match &self.model[id].op {
            Op::Dimension(_) => (Some(Size::constant(0)), None),
            Op::Data(data) if let DataKind::Index(size) = &self.model[*data].kind => {
                (Some(Size::constant(1)), Some(size.clone()))
            }
            Op::Counter(over) => {
                let range = &self.model[*over];
                (Some(range.first.clone()), Some(range.first.clone() + &range.length + -1))
            }
            Op::Index { base, subscripts } if subscripts.iter().all(is_proved) => {
                self.bounds(*base)
            }
            Op::Stack(items) => {
                let values: Option<Vec<_>> = items.iter().map(|&at| self.int_literal(at)).collect();
                let values = values.iter().flatten().copied();
                (values.clone().min().map(Size::constant), values.max().map(Size::constant))
            }
            Op::Apply(scalar, operands) => match scalar {
                Scalar::Add | Scalar::Subtract if self.rank(id) > 0 => {
                    let ((low, high), (least, most)) =
                        (self.bounds(operands[0]), self.bounds(operands[1]));
                    let (sign, down, up) =
                        if *scalar == Scalar::Add { (1, least, most) } else { (-1, most, least) };
                    let shift = |(bound, by): (Size, Size)| bound + &(by * sign);
                    (low.zip(down).map(shift), high.zip(up).map(shift))
                }
                _ if scalar.is_test() => (Some(Size::constant(0)), Some(Size::constant(1))),
                _ => (None, None),
            },
            _ => (None, None),
        };
        (low.filter(is_modest), high.filter(is_modest))
    }

    /// Whether `small <= large` for any data. It assumes that a loop runs only if one of the sizes
    /// `used` reads its counter, since an expression may be moved out of any other loop.
    pub fn proves_at_most(&self, small: &Size, large: &Size, used: &[&Size]) -> bool {
        let is_running = |over: &LoopId| {
            used.iter().flat_map(|size| size.atoms()).any(|atom| self.known.reads(atom, *over))
        };
        let mut slack = large.clone() - small;
        // An atom's bounds mention only earlier atoms, so this ends.
        while let Some((atom, coefficient)) = slack.terms.pop() {
            let facts = &self.known[atom];
            let worst = if coefficient > 0 { &facts.low } else { &facts.high };
            let is_bounded = self.known.loops.of(atom).iter().all(is_running);
            let Some(worst) = worst.as_ref().filter(|_| is_bounded) else { return false };
            slack = slack + &(worst.clone() * coefficient);
            if !is_modest(&slack) {
                return false;
            }
        }
        slack.constant >= 0
    }

    /// The least and greatest values of a size as the loops that it reads run, if they are known.
    pub fn extremes(&self, size: &Size) -> Option<[Size; 2]> {
        let [low, high] = [-1, 1].map(|sign| {
            let mut size = size.clone();
            let is_moving = |term: &(ExprId, i64)| !self.known.loops.of(term.0).is_empty();
            while let Some(at) = size.terms.iter().rposition(is_moving) {
                let (atom, coefficient) = size.terms.remove(at);
                let Op::Counter(_) = self.model[atom].op else { return None };
                let facts = &self.known[atom];
                let end = if coefficient * sign > 0 { &facts.high } else { &facts.low };
                size = Some(size + &(end.clone()? * coefficient)).filter(is_modest)?;
            }
            Some(size)
        });
        Some([low?, high?])
    }

    pub fn proves_at_least(&self, size: &Size, least: i64) -> bool {
        self.proves_at_most(&Size::constant(least), size, &[size])
    }
}

fn is_proved(subscript: &Subscript) -> bool {
    let (Subscript::At { proved, .. } | Subscript::Slice { proved, .. }) = subscript;
    *proved
}
