//! A row axis is the leading dimension of data that is observed, or that `shard` names.

use rustc_hash::FxHashSet as Set;

use crate::model::{DataId, ExprId, Model, Op, Size, Stage};
use crate::source::Span;

#[derive(Clone, Debug)]
pub struct RowAxis {
    pub size: Size,
    /// The first data array to make it a row axis, and how.
    pub data: DataId,
    pub witness: Witness,
}

/// The statement that makes an axis a row axis.
#[derive(Clone, Copy, Debug)]
pub enum Witness {
    Observed(Span),
    Named(Span),
}

pub fn row_axes(model: &Model) -> Vec<Size> {
    row_axes_with_witnesses(model).into_iter().map(|axis| axis.size).collect()
}

pub fn row_axes_with_witnesses(model: &Model) -> Vec<RowAxis> {
    // The walkers are the rows of a walker model, and it describes only one of them.
    if model.vmc.is_some() {
        return Vec::new();
    }
    let named = model.placements.iter().filter(|placement| placement.sharded);
    let named = named.map(|placement| (placement.data, Witness::Named(placement.span)));
    let mut seen = Set::default();
    let observed = model.observations.iter().flat_map(|observation| {
        let data = data_in(model, observation.value, &mut seen);
        data.into_iter().map(|data| (data, Witness::Observed(observation.origin.span)))
    });
    let mut axes: Vec<RowAxis> = Vec::new();
    for (data, witness) in named.chain(observed) {
        // An axis of size 1 stretches to meet any other, and has nothing to share out.
        if let Some(size) = model[data].shape.first()
            && size.as_constant().is_none_or(|rows| rows > 1)
            && axes.iter().all(|axis| axis.size != *size)
        {
            axes.push(RowAxis { size: size.clone(), data, witness });
        }
    }
    axes
}

/// Which axis of a data array holds its rows. Any later one is an inner axis.
pub(super) fn row_position(shape: &[Size], row_axes: &[Size]) -> Option<usize> {
    shape.iter().position(|size| row_axes.contains(size))
}

/// The data among a value's ingredients, from left to right, leaving out all that has been `seen`.
fn data_in(model: &Model, value: ExprId, seen: &mut Set<ExprId>) -> Vec<DataId> {
    let ingredients = model.search([value], |id| match &model[id].op {
        _ if model[id].stage == Stage::Constant || !seen.insert(id) => Vec::new(),
        // The length of a scan is no part of what is observed.
        Op::Scan(scan, _) => {
            model[*scan].states.iter().flat_map(|&(start, next)| [next, start]).collect()
        }
        _ => model.value_operands(id).into_iter().rev().collect(),
    });
    let as_data = |id: ExprId| if let Op::Data(data) = model[id].op { Some(data) } else { None };
    ingredients.iter().filter_map(as_data).collect()
}
