//! Questions about what the model's expressions read.

use forge_front::model::{DataId, ExprId, Model, Op, ParamId, Size, Subscript};

/// The data among the ingredients of an expression.
pub fn made_of(model: &Model, id: ExprId) -> Vec<DataId> {
    data_among(model, &model.ingredients([id], |_| true))
}

pub fn data_among(model: &Model, ids: &[ExprId]) -> Vec<DataId> {
    let data = ids.iter().filter_map(|&id| match model[id].op {
        Op::Data(data) => Some(data),
        _ => None,
    });
    let mut data: Vec<_> = data.collect();
    data.sort_unstable();
    data
}

pub fn parameters_among(model: &Model, ids: &[ExprId]) -> Vec<ParamId> {
    let parameters = ids.iter().filter_map(|&id| match model[id].op {
        Op::Param(param) => Some(param),
        _ => None,
    });
    parameters.collect()
}

/// Whether an operation takes in more than one row at a time, or picks rows by their position.
pub fn mixes_rows(model: &Model, id: ExprId, is_rows: &dyn Fn(&Size) -> bool) -> bool {
    let shape = |id: &ExprId| &model[*id].shape;
    let keeps_rows = |size: &Size, subscript: &Subscript| match subscript {
        Subscript::At { index, .. } => matches!(model[*index].op, Op::Counter(_)),
        Subscript::Slice { length, .. } => length == size,
    };
    match &model[id].op {
        Op::Reduce { array, axis: Some(axis), .. } => is_rows(&shape(array)[*axis]),
        Op::Reduce { array, .. } => shape(array).iter().any(is_rows),
        Op::Product(_, rows) | Op::SegmentSum { values: rows, .. } => is_rows(&shape(rows)[0]),
        Op::Matrix(_, operands) => operands.iter().flat_map(shape).any(is_rows),
        Op::Scan(scan, _) => is_rows(&model[model[*scan].over].length),
        Op::Index { base, subscripts } => (shape(base).iter().zip(subscripts))
            .any(|(size, subscript)| is_rows(size) && !keeps_rows(size, subscript)),
        _ => false,
    }
}
