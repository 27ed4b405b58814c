//! The operations that only the standard library may call.

use forge_runtime::kernels::{Function, Matrix, Variate};

use super::{BuiltIn, Expansion};
use crate::check::arguments::Operands;
use crate::check::{Checked, Checker};
use crate::model::{Element, ExprId, Op, Reduction, Scalar, Size, Stage, Subscript};

const fn primitive(
    signature: &'static str,
    expand: fn(&mut Checker, &str, &Operands) -> Checked<ExprId>,
) -> BuiltIn {
    BuiltIn { signature, group: "", documentation: "", expansion: Expansion::Values(expand) }
}

/// An `axis` is a literal that counts from 1, where 0 means all of them.
pub const TABLE: &[BuiltIn] = &[
    primitive("_sqrt(x)", |checker, _, given| checker.arithmetic(Scalar::Sqrt, &given.all())),
    primitive("_floor(x)", |checker, _, given| checker.arithmetic(Scalar::Floor, &given.all())),
    primitive("_ceil(x)", |checker, _, given| checker.arithmetic(Scalar::Ceil, &given.all())),
    primitive("_abs(x)", |checker, _, given| checker.arithmetic(Scalar::Abs, &given.all())),
    primitive("_atan2(y, x)", |checker, _, given| checker.arithmetic(Scalar::Atan2, &given.all())),
    primitive("_scale(a, b)", |checker, _, given| checker.arithmetic(Scalar::Scale, &given.all())),
    primitive("_rarely(x)", |checker, _, given| checker.arithmetic(Scalar::Rarely, &given.all())),
    primitive("_real(x)", |checker, _, given| Ok(checker.real_of(given.at(0).id))),
    primitive("_int(x)", |checker, _, given| Ok(checker.floored(given.at(0).id))),
    primitive("_constant(x)", |checker, _, given| Ok(checker.stop_gradient(given.at(0).id))),
    primitive("_rank(x)", |checker, _, given| Ok(checker.int(checker.rank(given.at(0).id) as i64))),
    primitive("_sum(x, axis)", reduce),
    primitive("_peak(x, axis)", reduce),
    primitive("_count(x, axis)", count),
    primitive("_spread(reduced, axis)", spread),
    primitive("_first_axis_last(x)", rotate),
    primitive("_last_axis_first(x)", rotate),
    primitive("_random_uniform()", random),
    primitive("_random_normal()", random),
    primitive("_random_log_gamma(shape)", random),
    primitive("_random_poisson(rate)", random),
    primitive("_random_binomial(n, p)", random),
    primitive("_matrix_cholesky(a)", matrix),
    primitive("_matrix_solve(a, b)", matrix),
    primitive("_matrix_solve_lower(l, b)", matrix),
    primitive("_matrix_determinant(a)", matrix),
    primitive("_matrix_order(v)", matrix),
];

const OF_ONE_REAL: BuiltIn = primitive("_(x)", |checker, name, given| {
    let function = Function::ALL.iter().find(|function| function.name() == &name[1..]);
    checker.arithmetic(Scalar::Function(*function.expect("it was found by name")), &given.all())
});

/// `_exp`, `_log` and the runtime's other functions, by the name without the underscore.
pub fn of_one_real(name: &str) -> Option<&'static BuiltIn> {
    Function::ALL.iter().any(|function| function.name() == name).then_some(&OF_ONE_REAL)
}

fn axis(checker: &Checker, given: &Operands) -> Option<usize> {
    let axis = checker.int_literal(given.at(1).id).expect("the library passes a literal axis");
    (axis as usize).checked_sub(1)
}

fn reduce(checker: &mut Checker, name: &str, given: &Operands) -> Checked<ExprId> {
    let reduction = if name == "_sum" { Reduction::Sum } else { Reduction::Peak };
    Ok(checker.reduce(reduction, given.at(0).id, axis(checker, given)))
}

/// How many elements a reduction takes in, as a real.
fn count(checker: &mut Checker, _: &str, given: &Operands) -> Checked<ExprId> {
    let shape = checker.shape(given.at(0).id).to_vec();
    let sizes = axis(checker, given).map_or(&shape[..], |axis| &shape[axis..=axis]);
    let mut total = None;
    for size in sizes {
        let value = checker.size_value(size);
        let mut length = checker.real_of(value);
        if !checker.proves_at_least(size, 0) {
            let positive = checker.number_apply(0.0, Scalar::Less, value);
            length = checker.select_or(positive, length, 0.0);
        }
        total =
            Some(total.map_or(length, |total| checker.apply(Scalar::Multiply, &[total, length])));
    }
    Ok(total.unwrap_or_else(|| checker.real(1.0)))
}

/// Puts back the axis that a reduction took, with size 1, like NumPy's `keepdims`.
fn spread(checker: &mut Checker, _: &str, given: &Operands) -> Checked<ExprId> {
    let reduced = given.at(0).id;
    let Some(axis @ 1..) = axis(checker, given) else { return Ok(reduced) };
    let before = checker.shape(reduced)[..axis].to_vec();
    Ok(checker.tabulate(&before, |checker, position| {
        let rest = checker.element(reduced, checker.rank(reduced) - axis, position);
        checker.stack(vec![rest])
    }))
}

fn rotate(checker: &mut Checker, name: &str, given: &Operands) -> Checked<ExprId> {
    let array = given.at(0).id;
    let mut shape = checker.shape(array).to_vec();
    if shape.len() < 2 {
        return Ok(array);
    }
    let by = if name == "_first_axis_last" { 1 } else { shape.len() - 1 };
    shape.rotate_left(by);
    Ok(checker.tabulate(&shape, |checker, position| {
        let mut subscripts: Vec<_> =
            position.iter().map(|&index| Subscript::At { index, proved: true }).collect();
        subscripts.rotate_right(by);
        checker.index(array, subscripts)
    }))
}

fn random(checker: &mut Checker, name: &str, given: &Operands) -> Checked<ExprId> {
    let variate =
        Variate::ALL.iter().find(|variate| name.strip_prefix("_random_") == Some(variate.name()));
    let arguments = checker.each(given.all(), |checker, argument| {
        checker.require_rank(argument, 0, "the argument of a random number")?;
        Ok(checker.real_of(argument.id))
    })?;
    Ok(checker.random(*variate.expect("the table names variates"), arguments))
}

fn matrix(checker: &mut Checker, name: &str, given: &Operands) -> Checked<ExprId> {
    let operation =
        Matrix::ALL.iter().find(|found| name.strip_prefix("_matrix_") == Some(found.name()));
    let operation = *operation.expect("the table names matrix operations");
    let mut operands: Vec<_> = given.all().iter().map(|operand| operand.id).collect();
    if operation != Matrix::Order {
        operands.iter_mut().for_each(|operand| *operand = checker.real_of(*operand));
    }
    let shape = match operation {
        Matrix::Determinant => vec![Size::constant(2)],
        _ => checker.shape(operands[operands.len() - 1]).to_vec(),
    };
    let element = if operation == Matrix::Order { Element::Int } else { Element::Real };
    Ok(checker.add(Op::Matrix(operation, operands), element, shape))
}

impl Checker {
    pub fn random(&mut self, variate: Variate, arguments: Vec<ExprId>) -> ExprId {
        let op =
            Op::Random { variate, arguments, site: self.random_sites, within: self.loops.clone() };
        self.random_sites += 1;
        self.add(op, Element::Real, Vec::new())
    }

    pub fn floored(&mut self, id: ExprId) -> ExprId {
        if self.is_int(id) { id } else { self.apply(Scalar::ToInt, &[id]) }
    }

    pub fn stop_gradient(&mut self, array: ExprId) -> ExprId {
        if self.is_int(array) || self.stage(array) != Stage::Parameter {
            return array;
        }
        let shape = self.shape(array).to_vec();
        self.tabulate(&shape, |checker, position| {
            let value = checker.element(array, 0, position);
            let stopped = Op::CustomDerivative { value, partials: Vec::new() };
            checker.add(stopped, Element::Real, Vec::new())
        })
    }
}
