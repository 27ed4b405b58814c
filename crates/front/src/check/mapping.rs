//! Vectorising: code for one element is mapped over the leading axes of arrays, like `vmap`.

use super::scope::Value;
use super::shapes::is_one;
use super::{Checked, Checker};
use crate::model::{Check, Element, Enclosing, ExprId, Loop, LoopId, Op, Size, Subscript};

impl Checker {
    /// A loop and its counter.
    pub fn new_loop(&mut self, range: Loop) -> (LoopId, ExprId) {
        let over = LoopId(self.model.loops.len());
        self.model.loops.push(range);
        (over, self.add(Op::Counter(over), Element::Int, Vec::new()))
    }

    pub fn unnamed_loop(&mut self, length: Size) -> (LoopId, ExprId) {
        self.new_loop(Loop { name: None, span: self.place.span, first: Size::constant(1), length })
    }

    /// Runs `inner` on a position within `shape`, and gives the loops that the position reads.
    pub fn at_each<T>(
        &mut self,
        shape: &[Size],
        inner: impl FnOnce(&mut Self, &[ExprId]) -> T,
    ) -> (T, Vec<LoopId>) {
        let (loops, position): (Vec<_>, Vec<_>) =
            shape.iter().map(|size| self.unnamed_loop(size.clone())).unzip();
        let (checks, outer) = (self.model.checks.len(), self.loops.len());
        self.loops.extend(&loops);
        let result = self.nested(|checker| inner(checker, &position));
        self.loops.truncate(outer);
        for mut check in self.model.checks.split_off(checks) {
            self.lift(&mut check, &loops);
            self.model.checks.push(check);
        }
        (result, loops)
    }

    /// The array of what `inner` gives at each position within `shape`.
    pub fn map(
        &mut self,
        shape: &[Size],
        inner: impl FnOnce(&mut Self, &[ExprId]) -> Checked<ExprId>,
    ) -> Checked<ExprId> {
        let array = self.map_value(shape, |checker, at| inner(checker, at).map(Value::Array))?;
        Ok(array.parts()[0])
    }

    pub fn map_value(
        &mut self,
        shape: &[Size],
        inner: impl FnOnce(&mut Self, &[ExprId]) -> Checked<Value>,
    ) -> Checked<Value> {
        let (body, loops) = self.at_each(shape, inner);
        let parts = self.each(body?.parts(), |checker, &part| {
            for &over in &loops {
                checker.require_rectangular(part, over, checker.place.span)?;
            }
            Ok(checker.comprehensions(&loops, part))
        });
        parts.map(Value::from_parts)
    }

    /// The array of `body` over `loops`, outermost first.
    pub fn comprehensions(&mut self, loops: &[LoopId], body: ExprId) -> ExprId {
        loops.iter().rfold(body, |body, &over| self.comprehension(over, body))
    }

    /// Like `map`, for code that cannot fail and whose shape is the same everywhere.
    pub fn tabulate(
        &mut self,
        shape: &[Size],
        inner: impl FnOnce(&mut Self, &[ExprId]) -> ExprId,
    ) -> ExprId {
        let (body, loops) = self.at_each(shape, inner);
        self.comprehensions(&loops, body)
    }

    /// The part of `array` at `position`, which aligns with the end of its leading axes.
    pub fn element(&mut self, array: ExprId, core_rank: usize, position: &[ExprId]) -> ExprId {
        let leading = self.rank(array).saturating_sub(core_rank);
        let position = &position[position.len() - leading..];
        let subscripts = position.iter().enumerate().map(|(axis, &index)| {
            if is_one(&self.shape(array)[axis]) {
                Subscript::At { index: self.int(1), proved: true }
            } else {
                Subscript::At { index, proved: matches!(self.model[index].op, Op::Counter(_)) }
            }
        });
        let subscripts = subscripts.collect();
        self.index(array, subscripts)
    }

    /// `array` broadcasts to `shape`.
    pub fn stretch(&mut self, array: ExprId, shape: &[Size]) -> ExprId {
        if self.shape(array) == shape {
            return array;
        }
        self.tabulate(shape, |checker, position| checker.element(array, 0, position))
    }

    /// Like `comprehensions`, but it leaves a constant scalar as it is, and gives `a` for `a[i]`.
    pub fn gather(&mut self, loops: &[LoopId], body: ExprId) -> ExprId {
        if self.rank(body) == 0 && !loops.iter().any(|&over| self.known.reads(body, over)) {
            return body;
        }
        loops.iter().rev().fold(body, |body, &over| match self.without_last_index(body, over) {
            Some(whole) => whole,
            None => self.comprehension(over, body),
        })
    }

    /// `a[…]` for `a[…, i]`, where `i` is the counter of a loop over that whole axis.
    fn without_last_index(&mut self, body: ExprId, over: LoopId) -> Option<ExprId> {
        let Op::Index { base, subscripts } = &self.model[body].op else { return None };
        let (Subscript::At { index, .. }, rest) = subscripts.split_last()? else { return None };
        let is_elsewhere = |subscript: &Subscript| {
            matches!(subscript, Subscript::At { index, .. }
                if self.rank(*index) == 0 && !self.known.reads(*index, over))
        };
        let is_whole = self.model[*index].op == Op::Counter(over)
            && self.shape(*base)[rest.len()] == self.model[over].length
            && !self.known.reads(*base, over)
            && rest.iter().all(is_elsewhere);
        let (base, rest) = (*base, rest.to_vec());
        is_whole.then(|| self.index(base, rest))
    }

    /// Turns a check on one element into a check on arrays, whose rows a report can name and whose
    /// elements an enclosing `if` can mask.
    fn lift(&mut self, check: &mut Check, loops: &[LoopId]) {
        let reads = |checker: &Self, id| loops.iter().any(|&over| checker.known.reads(id, over));
        let shape = self.shape(check.holds).to_vec();
        if !check.within.iter().all(Enclosing::is_branch)
            || shape.iter().flat_map(Size::atoms).any(|atom| reads(self, atom))
        {
            check.within.splice(..0, loops.iter().map(|&over| Enclosing::Loop(over)));
            return;
        }
        if loops.is_empty() {
            return;
        }
        for level in std::mem::take(&mut check.within) {
            if let Enclosing::Branch(condition, taken) = level {
                check.holds = self.masked(check.holds, condition, taken);
            }
        }
        if !reads(self, check.holds) && !check.values.iter().any(|&value| reads(self, value)) {
            return;
        }
        for value in &mut check.values {
            if reads(self, *value) {
                let whole = self.stretch(*value, &shape);
                *value = self.gather(loops, whole);
            }
        }
        check.holds = self.comprehensions(loops, check.holds);
    }
}
