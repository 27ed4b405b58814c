//! The transfer functions. A rule says where an operation puts the rows of its operands. One with
//! no rule may take only replicated values and those of a single row.

use rustc_hash::FxHashSet as Set;

use super::flow::{Flow, Sharding};
use super::violation::{Cause, Violation, coupling_built_in};
use crate::model::{Access, ExprId, LoopId, Op, Origin, Size, Subscript};

type Ruling<T> = Result<T, Box<Violation>>;
type Shardings = Ruling<Vec<Sharding>>;

impl Flow<'_> {
    pub fn sharding(&self, id: ExprId, inputs: &[ExprId]) -> Ruling<Sharding> {
        let (model, origin) = (self.model, self.model[id].origin);
        let rank = |id: ExprId| model[id].shape.len();
        let mut rows: Vec<Sharding> = inputs.iter().map(|&input| self[input].sharding).collect();
        rows.retain(|sharding| matches!(sharding, Sharding::Row { .. }));

        let placed = match &model[id].op {
            &Op::Data(data) => vec![self.data_sharding(data)],
            Op::Apply(..) if self.is_joint_value(origin, inputs) => {
                self.without_rule(Cause::Density, origin, inputs)?
            }
            Op::Apply(..) | Op::If { .. } | Op::Param(_) => {
                self.shifted(inputs, |input| rank(id) - rank(input))
            }
            Op::Stack(items) => self.shifted(items, |_| 1),
            &Op::Comprehension { over, body } => match self[body].sharding {
                Sharding::Row { over: own, .. } if own == over => {
                    rows.retain(|&row| row != self[body].sharding);
                    vec![Sharding::Axis(0)]
                }
                _ => self.shifted(&[body], |_| 1),
            },
            Op::Index { base, subscripts } => self.indexed(id, *base, subscripts)?,
            &Op::Reduce { array, axis, .. } => self.reduced(origin, array, axis)?,
            &Op::Product(left, right) => self.multiplied(id, left, right)?,
            &Op::Scan(scan, _) => {
                let own = model[scan].over;
                let is_step =
                    |id| matches!(self[id].sharding, Sharding::Row { over, .. } if over == own);
                let steps: Vec<ExprId> = inputs.iter().copied().filter(|&id| is_step(id)).collect();
                if !steps.is_empty() {
                    return Err(self.violation(Cause::Recurrence, origin, &steps));
                }
                self.without_rule(Cause::Moved, origin, inputs)?
            }
            Op::Matrix(..) => self.without_rule(Cause::Matrix, origin, inputs)?,
            Op::SegmentSum { .. } => self.without_rule(Cause::Groups, origin, inputs)?,
            _ => self.without_rule(Cause::Along, origin, inputs)?,
        };
        self.agree(placed.into_iter().chain(rows), origin, inputs)
    }

    /// Joins the operands' shardings. Two that differ would bring different rows together.
    pub fn agree(
        &self,
        mut shardings: impl Iterator<Item = Sharding>,
        origin: Origin,
        inputs: &[ExprId],
    ) -> Ruling<Sharding> {
        shardings.try_fold(Sharding::Replicated, |so_far, next| match (so_far, next) {
            (Sharding::Replicated, only) | (only, Sharding::Replicated) => Ok(only),
            (Sharding::Axis(a), Sharding::Axis(b)) if a == b => Ok(so_far),
            (Sharding::Row { over: a, .. }, Sharding::Row { over: b, .. }) if a == b => Ok(so_far),
            _ => Err(self.violation(Cause::TwoRows, origin, inputs)),
        })
    }

    pub fn nested(&self, origin: Origin, culprits: &[ExprId], loops: &[LoopId]) -> Box<Violation> {
        let mut violation = self.violation(Cause::Nested, origin, culprits);
        violation.loops.extend(loops);
        violation
    }

    fn axis(&self, id: ExprId) -> Option<usize> {
        if let Sharding::Axis(axis) = self[id].sharding { Some(axis) } else { None }
    }

    /// Whether a multivariate distribution takes the rows of one of `inputs` as its own axis.
    fn is_joint_value(&self, origin: Origin, inputs: &[ExprId]) -> bool {
        inputs.iter().any(|&input| self.axis(input).is_some())
            && matches!(coupling_built_in(self.model, origin), Some((_, Cause::Density)))
    }

    /// The row axes of `items`, once the result has put `by` new axes before each.
    fn shifted(&self, items: &[ExprId], by: impl Fn(ExprId) -> usize) -> Vec<Sharding> {
        items.iter().filter_map(|&item| Some(Sharding::Axis(self.axis(item)? + by(item)))).collect()
    }

    fn without_rule(&self, cause: Cause, origin: Origin, inputs: &[ExprId]) -> Shardings {
        let sharded: Vec<ExprId> =
            inputs.iter().copied().filter(|&input| self.axis(input).is_some()).collect();
        if sharded.is_empty() {
            return Ok(Vec::new());
        }
        let leads = sharded.iter().any(|&input| self.axis(input) == Some(0));
        Err(self.violation(if leads { cause } else { Cause::Moved }, origin, &sharded))
    }

    fn reduced(&self, origin: Origin, array: ExprId, axis: Option<usize>) -> Shardings {
        let Some(rows) = self.axis(array) else { return Ok(Vec::new()) };
        if let Some(axis) = axis.filter(|&axis| axis != rows) {
            return Ok(vec![Sharding::Axis(rows - usize::from(axis < rows))]);
        }
        match (coupling_built_in(self.model, origin), &self[array].loops[..]) {
            (Some((_, cause)), _) => Err(self.violation(cause, origin, &[array])),
            (None, []) => Ok(Vec::new()),
            (None, loops) => Err(self.nested(origin, &[array], loops)),
        }
    }

    fn multiplied(&self, id: ExprId, left: ExprId, right: ExprId) -> Shardings {
        let inner = self.model[left].shape.len() - 1;
        let sums = |side, axis| (self.axis(side) == Some(axis)).then_some(side);
        let summed: Vec<ExprId> = sums(left, inner).into_iter().chain(sums(right, 0)).collect();
        if !summed.is_empty() {
            return Err(self.violation(Cause::Contraction, self.model[id].origin, &summed));
        }
        let kept = [self.axis(left), self.axis(right).map(|_| inner)];
        Ok(kept.into_iter().flatten().map(Sharding::Axis).collect())
    }

    /// Rows are taken all together, or each by its own iteration of a loop over them all.
    fn indexed(&self, id: ExprId, base: ExprId, subscripts: &[Subscript]) -> Shardings {
        let (model, rows) = (self.model, self.axis(base));
        let rank = |id: ExprId| model[id].shape.len();
        let gathered = Subscript::indices(subscripts).map(rank).max().unwrap_or(0);
        // `next` is the result's next axis, and `end` the one after those of the index arrays.
        let (mut placed, mut next, mut end) = (Vec::new(), 0, None);
        for (axis, subscript) in subscripts.iter().enumerate() {
            if rows == Some(axis) {
                placed.push(self.rows_at(id, base, &model[base].shape[axis], subscript, next)?);
            }
            match *subscript {
                Subscript::Slice { .. } => next += 1,
                Subscript::At { index, .. } if rank(index) > 0 => {
                    let end = *end.get_or_insert_with(|| {
                        next += gathered;
                        next
                    });
                    placed.extend(self.shifted(&[index], |index| end - rank(index)));
                }
                Subscript::At { .. } => {}
            }
        }
        let beyond = rows.and_then(|rows| rows.checked_sub(subscripts.len()));
        placed.extend(beyond.map(|beyond| Sharding::Axis(next + beyond)));
        Ok(placed)
    }

    /// What a subscript on the row axis leaves of it.
    fn rows_at(
        &self,
        id: ExprId,
        base: ExprId,
        rows: &Size,
        subscript: &Subscript,
        axis: usize,
    ) -> Ruling<Sharding> {
        let (model, origin) = (self.model, self.model[id].origin);
        let (cause, chosen_by) = match (subscript, model.access(subscript, rows)) {
            (Subscript::Slice { proved: true, .. }, Access::Whole) => {
                return Ok(Sharding::Axis(axis));
            }
            (Subscript::At { proved: true, .. }, Access::Counter { over, covers: true, .. }) => {
                return match &self[base].loops[..] {
                    [] => Ok(Sharding::Row { over, read: id }),
                    loops => Err(self.nested(origin, &[base], loops)),
                };
            }
            (Subscript::Slice { first, length, .. }, _) => {
                (Cause::Slice, first.atoms().chain(length.atoms()).collect())
            }
            (&Subscript::At { index, .. }, _) => (
                if model[index].shape.is_empty() { Cause::Element } else { Cause::Gather },
                vec![index],
            ),
        };
        let (loops, is_looked_up) = self.trace(chosen_by);
        let cause = if cause == Cause::Element && is_looked_up { Cause::Gather } else { cause };
        Err(Box::new(Violation { loops, ..*self.violation(cause, origin, &[base]) }))
    }

    /// The loops that indices move with, and whether they do so by way of an array.
    fn trace(&self, indices: Vec<ExprId>) -> (Vec<LoopId>, bool) {
        let mut stack: Vec<_> = indices.into_iter().map(|index| (index, false)).collect();
        let (mut seen, mut loops, mut is_looked_up) = (Set::default(), Vec::new(), false);
        while let Some((id, in_subscript)) = stack.pop() {
            match &self.model[id].op {
                _ if !seen.insert((id, in_subscript)) => {}
                &Op::Counter(over) => {
                    loops.push(over);
                    is_looked_up |= in_subscript;
                }
                op @ (Op::Apply(..) | Op::If { .. } | Op::Index { .. })
                    if self.model[id].shape.is_empty() =>
                {
                    let in_subscript = in_subscript || matches!(op, Op::Index { .. });
                    stack.extend(self.model.operands(op).into_iter().map(|id| (id, in_subscript)));
                }
                _ => {}
            }
        }
        (loops, is_looked_up)
    }
}
