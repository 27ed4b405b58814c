//! Sizes that rounding could change, such as `sum(x > mean(x))`. Each program adds reals in its own
//! order, and all must agree on the lengths of the arrays that they share. So the host computes such
//! a size once, and gives it to each as an input.

use forge_front::model::{DataKind, ExprId, Model, Size, Stage};

use super::Lowering;
use crate::ir::{Id, Input, Kind, Map};

#[derive(Default)]
pub struct GivenSizes {
    rounding: Map<Id, bool>,
    /// Found when first needed, which in most models is never.
    atoms: Option<Vec<ExprId>>,
}

impl Lowering<'_> {
    /// What the host computes for `Input::Size` of this expression.
    pub fn definition_of_size(&mut self, id: ExprId) -> Id {
        self.lower(id)
    }

    /// The input that stands for an expression, if it is such a size.
    pub(super) fn given_size(&mut self, id: ExprId, lowered: Id) -> Option<Id> {
        let (model, graph, given) = (self.model, &self.graph, &mut self.given_sizes);
        let is_open = (graph.kind(lowered), graph.is_scalar(lowered)) == (Kind::Int, true)
            && model[id].stage <= Stage::Data
            && graph.is_known_at_load(lowered)
            && graph.depends_on_rounding(lowered, &mut given.rounding);
        is_open.then_some(())?;
        // The checker takes a copy of a size's expression for that size, as in proving an index.
        let is_copy =
            |&&atom: &&ExprId| model.compare(atom, id, Vec::new(), usize::MAX) == Some(true);
        let &atom = given.atoms.get_or_insert_with(|| atoms(model)).iter().find(is_copy)?;
        Some(self.input(Input::Size(atom.0), Kind::Int, Vec::new()))
    }
}

/// Those of all the sizes that the data fixes.
fn atoms(model: &Model) -> Vec<ExprId> {
    let shapes = model.exprs.iter().flat_map(|expr| &expr.shape);
    let loops = model.loops.iter().flat_map(|over| [&over.first, &over.length]);
    let declared = model.data.iter().flat_map(|data| {
        let range = if let DataKind::Index(size) = &data.kind { Some(size) } else { None };
        data.shape.iter().chain(range)
    });
    let mut atoms = Vec::from_iter(shapes.chain(loops).chain(declared).flat_map(Size::atoms));
    atoms.retain(|&atom| model[atom].stage <= Stage::Data);
    atoms.sort_unstable();
    atoms.dedup();
    atoms
}
