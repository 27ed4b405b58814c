//! Calls the kernel of a function, for all the rows of a tile.

use forge_runtime::execute::Routine;
use forge_runtime::kernels::Shared;

use super::Tile;
use crate::cpu::emitter::Emitter;
use crate::ir::{Binary, Id, Node, Unary};

impl Tile<'_> {
    pub(super) fn kernel(&mut self, e: &mut Emitter, id: Id) {
        match e.unit.graph[id] {
            Node::Unary(Unary::Function(function), input) => {
                let arguments = [self.column(e, input), self.column(e, id), self.rows];
                let routine = match self.plan.by_row.contains(&id) {
                    true => Routine::Tile(function),
                    false => Routine::TileSummed(function),
                };
                e.call(routine, &arguments, None);
            }
            Node::Binary(Binary::Power, a, b) => self.of_two(e, Routine::TilePower, [a, b], id),
            Node::Binary(Binary::Atan2, a, b) => self.of_two(e, Routine::TileAtan2, [a, b], id),
            _ => unreachable!("only a function has a kernel"),
        }
    }

    /// A uniform operand goes in the first word of its column.
    fn of_two(&mut self, e: &mut Emitter, routine: Routine, operands: [Id; 2], result: Id) {
        let (mut arguments, mut shared) = (Vec::new(), Shared::Neither);
        for (operand, side) in operands.into_iter().zip([Shared::First, Shared::Second]) {
            let column = self.column(e, operand);
            if !self.uniformity.varies(e.unit.graph, operand) {
                let value = e.value(operand);
                e.store(value, column, 0);
                shared = side;
            }
            arguments.push(column);
        }
        arguments.extend([self.column(e, result), self.rows, e.int(shared as i64)]);
        e.call(routine, &arguments, None);
    }
}
