//! Which expressions the analysis visits, and in what order.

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
pub(super) fn analysed(model: &Model) -> Vec<ExprId> {
    let inputs = |id| inputs(model, id);
    let checks =
        model.checks.iter().flat_map(|check| [model.check_roots(check), check.values.clone()]);
    let inverses = model.params.iter().map(|param| param.unconstrained);
    let services = model.search(checks.flatten().chain(inverses), inputs);

    let terms = model.terms.iter().flat_map(|term| model.term_roots(term));
    let params = (model.params.iter())
        .flat_map(|param| [Some(param.value), param.log_jacobian, param.start])
        .flatten();
    let outputs = model.outputs.iter().map(|output| output.value);
    let sizes = model.data.iter().flat_map(|data| &data.shape).flat_map(Size::atoms);
    let others =
        model.ids().filter(|&id| !services.contains(id) && !matches!(model[id].op, Op::Data(_)));
    model.postorder(terms.chain(params).chain(outputs).chain(sizes).chain(others), inputs)
}
