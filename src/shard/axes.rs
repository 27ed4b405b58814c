//! A row axis is the leading dimension of data that is observed, or that `shard` names.

use crate::ir::Set;
use crate::model::{DataId, ExprId, Model, Op, Size, Stage};

pub fn row_axes(model: &Model) -> Vec<Size> {
    let named = model.placements.iter().filter(|placement| placement.sharded).map(|p| p.data);
    let observed =
        model.observations.iter().flat_map(|observation| data_in(model, observation.value));
    let mut axes: Vec<Size> = Vec::new();
    for data in named.chain(observed) {
        axes.extend(model[data].shape.first().filter(|&size| !axes.contains(size)).cloned());
    }
    axes
}

/// The data that a value is made from, leaving out what only indexes it.
fn data_in(model: &Model, value: ExprId) -> Vec<DataId> {
    let (mut stack, mut seen, mut found) = (vec![value], Set::default(), Vec::new());
    while let Some(id) = stack.pop() {
        match &model[id].op {
            _ if model[id].stage == Stage::Constant || !seen.insert(id) => {}
            Op::Data(data) => found.push(*data),
            Op::Index { base, .. } => stack.push(*base),
            Op::Param(_) => {}
            op => stack.extend(model.operands(op)),
        }
    }
    found
}
