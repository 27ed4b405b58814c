//! Which expressions the analysis judges, and in what order.

use crate::model::{ExprId, Model, Op, Size};

/// What an expression's value and shape are made from. A parameter is made from its bounds.
pub(super) fn inputs(model: &Model, id: ExprId) -> Vec<ExprId> {
    let mut inputs = model.inputs(id);
    if let Op::Param(param) = model[id].op {
        inputs.push(model[param].constrained);
    }
    inputs
}

/// All that the user wrote, used or not, with inputs first. What only serves a check or the
/// inverse of a transform is left out.
pub(super) fn judged(model: &Model) -> Vec<ExprId> {
    let mut is_service = vec![false; model.exprs.len()];
    let checks = model.checks.iter().flat_map(|check| {
        [model.controls(&check.within), check.values.clone(), vec![check.holds]].concat()
    });
    let inverses = model.params.iter().map(|param| param.unconstrained);
    inputs_first(model, checks.chain(inverses), &mut is_service);

    let terms = (model.terms.iter())
        .flat_map(|term| model.controls(&term.within).into_iter().chain([term.value]));
    let params = (model.params.iter())
        .flat_map(|param| [Some(param.value), param.log_jacobian, param.start])
        .flatten();
    let outputs = model.outputs.iter().map(|output| output.value);
    let sizes = model.data.iter().flat_map(|data| &data.shape).flat_map(Size::atoms);
    let others = (0..model.exprs.len())
        .map(ExprId)
        .filter(|&id| !is_service[id.0] && !matches!(model[id].op, Op::Data(_)));
    let roots = terms.chain(params).chain(outputs).chain(sizes).chain(others);
    inputs_first(model, roots, &mut vec![false; model.exprs.len()])
}

fn inputs_first(
    model: &Model,
    roots: impl Iterator<Item = ExprId>,
    seen: &mut [bool],
) -> Vec<ExprId> {
    let (mut order, mut stack) = (Vec::new(), Vec::new());
    for root in roots {
        stack.push((root, false));
        while let Some((id, is_ready)) = stack.pop() {
            if is_ready {
                order.push(id);
            } else if !std::mem::replace(&mut seen[id.0], true) {
                stack.push((id, true));
                stack.extend(inputs(model, id).into_iter().rev().map(|input| (input, false)));
            }
        }
    }
    order
}
