//! Building the model's expressions. Nothing here can fail: callers have checked the shapes.

mod facts;
mod fold;
mod labels;
mod sizes;

pub use facts::{Degree, Facts, Knowledge, LONGEST};

use super::Checker;
use super::shapes::joint_shape;
use crate::model::{
    Element, Expr, ExprId, LoopId, Op, Origin, Reduction, Scalar, Size, Stage, Subscript,
};

impl Checker {
    pub fn add(&mut self, op: Op, element: Element, shape: Vec<Size>) -> ExprId {
        let earliest = match op {
            Op::Dimension(_) | Op::Data(_) => Stage::Data,
            Op::Param(_) | Op::Free(_) | Op::Walker(_) => Stage::Parameter,
            Op::OdeTime(_) | Op::OdeState(_) => Stage::Parameter,
            Op::Random { .. } => Stage::Random,
            _ => Stage::Constant,
        };
        self.add_at_stage(op, element, shape, earliest)
    }

    pub fn add_at_stage(
        &mut self,
        op: Op,
        element: Element,
        shape: Vec<Size>,
        earliest: Stage,
    ) -> ExprId {
        let operands = self.model.operands(&op);
        let inputs = operands.iter().copied().chain(shape.iter().flat_map(Size::atoms));
        let stage = inputs.map(|input| self.stage(input)).fold(earliest, Stage::max);
        let id = ExprId(self.model.exprs.len());
        let origin = Origin { span: self.place.span, call: self.place.call };
        self.model.exprs.push(Expr { op, element, shape, stage, origin, rows: None });
        self.model.exprs[id.0].rows = self.rows(id, &operands);
        self.learn(id, &operands);
        self.spent.work += 1 + self.known[id].size.as_ref().map_or(0, |size| size.terms.len() / 4);
        id
    }

    pub fn shape(&self, id: ExprId) -> &[Size] {
        &self.model[id].shape
    }

    pub fn rank(&self, id: ExprId) -> usize {
        self.shape(id).len()
    }

    pub fn stage(&self, id: ExprId) -> Stage {
        self.model[id].stage
    }

    pub fn is_int(&self, id: ExprId) -> bool {
        self.model[id].element == Element::Int
    }

    /// Int if all of `items` are.
    pub fn common_element(&self, items: &[ExprId]) -> Element {
        if items.iter().all(|&item| self.is_int(item)) { Element::Int } else { Element::Real }
    }

    fn common_shape(&self, items: &[ExprId]) -> Vec<Size> {
        items.iter().fold(Vec::new(), |shape, &item| {
            joint_shape(&shape, self.shape(item)).expect("the caller has checked the shapes")
        })
    }

    pub fn int(&mut self, value: i64) -> ExprId {
        self.add(Op::Int(value), Element::Int, Vec::new())
    }

    pub fn real(&mut self, value: f64) -> ExprId {
        self.add(Op::Real(value.to_bits()), Element::Real, Vec::new())
    }

    pub fn apply(&mut self, scalar: Scalar, operands: &[ExprId]) -> ExprId {
        if let Some(folded) = self.fold(scalar, operands) {
            return folded;
        }
        use Scalar::*;
        let element = match scalar {
            Negate | Abs | Add | Subtract | Multiply | FloorDivide | Remainder => {
                self.common_element(operands)
            }
            Equal | NotEqual | Less | LessEqual | And | Or | Not | Rarely | ToInt | Label(_)
            | Position(..) => Element::Int,
            ToReal | Divide | Power | Atan2 | Sqrt | Floor | Ceil | Function(_) | Scale
            | RealLabel(_) => Element::Real,
        };
        let mut operands = operands.to_vec();
        if element == Element::Real || self.common_element(&operands) == Element::Real {
            operands.iter_mut().for_each(|operand| *operand = self.real_label(*operand));
        }
        let shape = self.common_shape(&operands);
        self.add(Op::Apply(scalar, operands), element, shape)
    }

    /// `left SCALAR right`, with the number as an int wherever `left` is one and that is exact.
    pub fn apply_number(&mut self, left: ExprId, scalar: Scalar, right: f64) -> ExprId {
        let right = self.number_like(left, right);
        self.apply(scalar, &[left, right])
    }

    /// `left SCALAR right`, like `apply_number`.
    pub fn number_apply(&mut self, left: f64, scalar: Scalar, right: ExprId) -> ExprId {
        let left = self.number_like(right, left);
        self.apply(scalar, &[left, right])
    }

    fn number_like(&mut self, like: ExprId, number: f64) -> ExprId {
        let whole = self.is_int(like) && number.fract() == 0.0 && number.abs() < 1e15;
        if whole { self.int(number as i64) } else { self.real(number) }
    }

    pub fn real_of(&mut self, id: ExprId) -> ExprId {
        let id = self.real_label(id);
        if self.is_int(id) { self.apply(Scalar::ToReal, &[id]) } else { id }
    }

    pub fn not(&mut self, id: ExprId) -> ExprId {
        self.apply(Scalar::Not, &[id])
    }

    /// Whether all of some truth values hold, element by element.
    pub fn conjunction(&mut self, items: &[ExprId]) -> ExprId {
        let joined =
            items.iter().copied().reduce(|all, item| self.apply(Scalar::And, &[all, item]));
        joined.unwrap_or_else(|| self.int(1))
    }

    /// Whether any of an array of truth values holds, along one axis or anywhere.
    pub fn any(&mut self, truths: ExprId, axis: Option<usize>) -> ExprId {
        if self.rank(truths) == 0 {
            return truths;
        }
        let count = self.reduce(Reduction::Sum, truths, axis);
        self.apply_number(count, Scalar::NotEqual, 0.0)
    }

    /// Whether every element is true.
    pub fn all(&mut self, truths: ExprId) -> ExprId {
        if self.rank(truths) == 0 {
            return truths;
        }
        let failures = self.not(truths);
        let count = self.reduce(Reduction::Sum, failures, None);
        self.not(count)
    }

    pub fn select(&mut self, condition: ExprId, then: ExprId, otherwise: ExprId) -> ExprId {
        let element = self.common_element(&[then, otherwise]);
        let shape = self.common_shape(&[condition, then, otherwise]);
        let chosen = self.truth(condition).map(|truth| if truth { then } else { otherwise });
        match chosen.filter(|&chosen| self.shape(chosen) == shape) {
            Some(chosen) if element == Element::Real => self.real_of(chosen),
            Some(chosen) => chosen,
            None => self.arranged(&[then, otherwise], |checker, arms| {
                checker.add(Op::If { condition, then: arms[0], otherwise: arms[1] }, element, shape)
            }),
        }
    }

    /// `then` where `condition` holds, and the number `otherwise` elsewhere.
    pub fn select_or(&mut self, condition: ExprId, then: ExprId, otherwise: f64) -> ExprId {
        let otherwise = self.real(otherwise);
        self.select(condition, then, otherwise)
    }

    pub fn reduce(&mut self, reduction: Reduction, array: ExprId, axis: Option<usize>) -> ExprId {
        let mut shape = self.shape(array).to_vec();
        match axis {
            _ if shape.is_empty() && reduction == Reduction::Peak => {
                return self.stop_gradient(array);
            }
            _ if shape.is_empty() => return array,
            Some(axis) => drop(shape.remove(axis)),
            None => shape.clear(),
        }
        let element = self.model[array].element;
        if reduction == Reduction::Sum && shape.is_empty() && self.shape(array) == [Size::default()]
        {
            return self.number_like(array, 0.0);
        }
        let axis = axis.filter(|_| !shape.is_empty());
        self.add(Op::Reduce { reduction, array, axis }, element, shape)
    }

    /// `items` are not empty, and have one shape.
    pub fn stack(&mut self, items: Vec<ExprId>) -> ExprId {
        let shape = [&[Size::constant(items.len() as i64)], self.shape(items[0])].concat();
        let element = self.common_element(&items);
        self.arranged(&items, |checker, items| checker.add(Op::Stack(items), element, shape))
    }

    pub fn comprehension(&mut self, over: LoopId, body: ExprId) -> ExprId {
        let shape = [&[self.model[over].length.clone()], self.shape(body)].concat();
        let element = self.model[body].element;
        self.arranged(&[body], |checker, body| {
            checker.add(Op::Comprehension { over, body: body[0] }, element, shape)
        })
    }

    pub fn index(&mut self, base: ExprId, subscripts: Vec<Subscript>) -> ExprId {
        if subscripts.is_empty() {
            return base;
        }
        let mut gathered = self.common_shape(&Vec::from_iter(Subscript::indices(&subscripts)));
        let mut shape = Vec::new();
        for subscript in &subscripts {
            match subscript {
                Subscript::At { index, .. } if self.rank(*index) > 0 => shape.append(&mut gathered),
                Subscript::At { .. } => {}
                Subscript::Slice { length, .. } => shape.push(length.clone()),
            }
        }
        shape.extend_from_slice(&self.shape(base)[subscripts.len()..]);
        let element = self.model[base].element;
        self.arranged(&[base], |checker, base| {
            checker.add(Op::Index { base: base[0], subscripts }, element, shape)
        })
    }
}
