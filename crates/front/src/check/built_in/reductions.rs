//! Reductions, over everything or along one axis.

use crate::check::arguments::Operands;
use crate::check::{Checked, Checker, Operand};
use crate::diagnostic::{Diagnostic, count};
use crate::model::{ExprId, Reduction, Size};

pub fn plain(checker: &mut Checker, name: &str, given: &Operands) -> Checked<ExprId> {
    let array = given.at(0).id;
    let axis = checker.axis(array, given)?;
    let reduction = if name == "sum" { Reduction::Sum } else { Reduction::Product };
    let id = checker.reduce(reduction, array, axis);
    checker.check_exact(Operand { id, span: checker.place.span }, |checker| {
        let reals = checker.real_of(array);
        checker.reduce(reduction, reals, axis)
    });
    Ok(id)
}

pub fn extreme(checker: &mut Checker, name: &str, given: &Operands) -> Checked<ExprId> {
    let array = given.at(0);
    if !given.rest.is_empty() {
        if let Some(axis) = given.named[1].or(given.named[2]) {
            let message = format!("`{name}` of several values works element by element");
            let error = Diagnostic::error("call::arguments", message);
            return checker.fail(error.label(axis.span, "so it takes no axis"));
        }
        let pairwise = format!("_{name}2");
        let result = given.rest.iter().try_fold(array, |so_far, &next| {
            Ok(Operand { id: checker.library_call(&pairwise, &[so_far, next])?, ..next })
        });
        return result.map(|result| result.id);
    }

    let axis = checker.axis(array.id, given)?;
    for (at, size) in checker.shape(array.id).to_vec().iter().enumerate() {
        if axis.is_none_or(|axis| axis == at) {
            checker.check_element(name, array, size);
        }
    }
    let reduction = if name == "max" { Reduction::Max } else { Reduction::Min };
    Ok(checker.reduce(reduction, array.id, axis))
}

/// Calls `_NAME_along(x, axis)`, where the axis counts from 1 and 0 means all of them.
pub fn in_library(checker: &mut Checker, name: &str, given: &Operands) -> Checked<ExprId> {
    let axis_of = |checker: &mut Checker, array| {
        checker.axis(array, given).map(|axis| checker.int(axis.map_or(0, |axis| axis as i64 + 1)))
    };
    let mut arrays = vec![given.at(0)];
    arrays.extend(given.named.get(3).copied().flatten());
    let shape = checker.broadcast(&arrays)?;
    if matches!(name, "variance" | "sd") && checker.is_int(arrays[0].id) {
        let axis = axis_of(checker, arrays[0].id)?;
        arrays[0].id = checker.helper("_less_midrange", &[arrays[0].id, axis])?;
    }
    for array in &mut arrays {
        let reals = checker.real_of(array.id);
        array.id = checker.stretch(reals, &shape);
    }
    let axis = axis_of(checker, arrays[0].id)?;
    match arrays[..] {
        [array, weights] => checker.helper("_weighted_logsumexp", &[array.id, weights.id, axis]),
        [array] if name == "norm" && checker.walker_model.is_some() => {
            checker.helper("_length_along", &[array.id, axis])
        }
        _ => checker.helper(&format!("_{name}_along"), &[arrays[0].id, axis]),
    }
}

impl Checker {
    pub fn check_element(&mut self, name: &str, array: Operand, size: &Size) {
        let message = format!("`{name}` needs at least one element");
        let error = Diagnostic::error("data::empty", message).label(array.span, "this is empty");
        self.check_size(size, 1, error);
    }

    /// The axis, from 0, that the second or third argument picks.
    fn axis(&mut self, array: ExprId, given: &Operands) -> Checked<Option<usize>> {
        let shape = self.shape(array).to_vec();
        let (at, message, help) = match (given.named[1], given.named[2]) {
            (None, None) => return Ok(None),
            (Some(_), Some(axis)) => {
                (axis, "an axis is chosen twice".into(), "give `over` or `axis`, not both".into())
            }
            (Some(over), None) => {
                let size = self.require_size(over, "`over`")?;
                let found: Vec<_> = (0..shape.len()).filter(|&at| shape[at] == size).collect();
                let how_many = match found[..] {
                    [axis] => return Ok(Some(axis)),
                    [] => "no axis",
                    _ => "more than one axis",
                };
                let message = format!("{how_many} has size {}", self.model.describe_size(&size));
                (over, message, "choose one by position, as in `axis = 1`".into())
            }
            (None, Some(axis)) => {
                let position = self.require_size(axis, "`axis`")?.as_constant();
                if let Some(at) = position.filter(|at| (1..=shape.len() as i64).contains(at)) {
                    return Ok(Some(at as usize - 1));
                }
                let axes = count(shape.len(), "axis");
                let message = format!("`axis` must be a constant that picks one of {axes}");
                (axis, message, String::from("axes are counted from 1"))
            }
        };
        let error =
            Diagnostic::error("shape::axis", message).label(at.span, "chosen here").help(help);
        self.fail_with_shapes(error, &[Operand { id: array, ..given.at(0) }])
    }
}
