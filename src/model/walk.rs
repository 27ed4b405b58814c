//! The edges of the expression graph.

use super::{DimensionId, ExprId, LoopId, Model, Op, Size, Subscript};

impl Model {
    /// Everything that `op` reads, including the atoms in the ranges of its slices and loops. A
    /// scan or an ODE reads all the parts of its definition; a `State` reads only its range.
    pub fn operands(&self, op: &Op) -> Vec<ExprId> {
        let range = |over: LoopId| self[over].first.atoms().chain(self[over].length.atoms());
        match op {
            Op::Int(_)
            | Op::Real(_)
            | Op::Dimension(_)
            | Op::Data(_)
            | Op::Param(_)
            | Op::Free(_)
            | Op::Walker(_)
            | Op::OdeTime(_)
            | Op::OdeState(_) => Vec::new(),
            Op::Counter(over) => range(*over).collect(),
            Op::State(scan, _) => range(self[*scan].over).collect(),
            Op::Scan(scan, _) => {
                let states = self[*scan].states.iter().flat_map(|&(start, next)| [start, next]);
                states.chain(range(self[*scan].over)).collect()
            }
            Op::Ode(ode) => {
                let ode = &self[*ode];
                let tolerances = [ode.relative_tolerance, ode.absolute_tolerance];
                [&[ode.slope, ode.start, ode.start_time, ode.times], &tolerances[..]].concat()
            }
            Op::Apply(_, items)
            | Op::Stack(items)
            | Op::Concat(items)
            | Op::Matrix(_, items)
            | Op::Random { arguments: items, .. } => items.clone(),
            Op::If { condition, then, otherwise } => vec![*condition, *then, *otherwise],
            Op::Index { base, subscripts } => {
                let mut operands = vec![*base];
                for subscript in subscripts {
                    match subscript {
                        Subscript::At { index, .. } => operands.push(*index),
                        Subscript::Slice { first, length, .. } => {
                            operands.extend(first.atoms().chain(length.atoms()));
                        }
                    }
                }
                operands
            }
            Op::Comprehension { over, body } => [*body].into_iter().chain(range(*over)).collect(),
            Op::Reduce { array, .. } => vec![*array],
            Op::Product(left, right) => vec![*left, *right],
            Op::SegmentSum { values, groups } => vec![*values, *groups],
            Op::Derived { value, partials } => {
                let partials = partials.iter().flat_map(|&(input, partial)| [input, partial]);
                [*value].into_iter().chain(partials).collect()
            }
        }
    }

    /// The dimension that `size` is exactly.
    pub fn dimension_of(&self, size: &Size) -> Option<DimensionId> {
        match self[size.as_atom()?].op {
            Op::Dimension(dimension) => Some(dimension),
            _ => None,
        }
    }
}
