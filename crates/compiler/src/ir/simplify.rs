//! Constant folding and peephole rules, applied to each node as it is added. Apart from small whole
//! powers, none changes a result by more than the sign of a zero.

use forge_runtime::execute::Combine;

use super::{
    Affine, Binary, Collect, Fill, Graph, Id, Input, Kind, Node, Part, Scope, Substitution, Unary,
    arithmetic,
};

/// The most operations that a map may do per element and still be recomputed at every use.
const VIEW_SIZE: usize = 12;

impl Graph {
    pub fn add(&mut self, mut node: Node) -> Id {
        let simpler = match node {
            Node::Unary(op, a) => self.simplify_unary(op, a),
            Node::Binary(op, a, b) => self.simplify_binary(op, a, b),
            Node::Select(condition, a, b) => self.simplify_select(condition, a, b),
            Node::Load(array, ref at) => self.simplify_load(array, at),
            Node::Collect(ref mut collect) => self.simplify_collect(collect),
            Node::CustomDerivative { value, ref mut partials } => {
                partials.retain(|&(x, _)| self.uses_parameters(x));
                (partials.is_empty() && !self.uses_parameters(value)).then_some(value)
            }
            _ => None,
        };
        simpler.unwrap_or_else(|| self.intern(node))
    }

    fn literal(&self, id: Id) -> Option<u64> {
        match self[id] {
            Node::Literal(_, word) => Some(word),
            _ => None,
        }
    }

    fn number(&self, id: Id) -> Option<f64> {
        self.as_real(id).or(self.as_int(id).map(|n| n as f64))
    }

    fn negated(&self, id: Id) -> Option<Id> {
        match self[id] {
            Node::Unary(Unary::Negate, a) => Some(a),
            _ => None,
        }
    }

    /// A select between two literals, as comparisons give.
    fn literal_choice(&self, id: Id) -> Option<(Id, Id, Id)> {
        match self[id] {
            Node::Select(condition, a, b) => {
                self.literal(a).and(self.literal(b)).map(|_| (condition, a, b))
            }
            _ => None,
        }
    }

    fn simplify_unary(&mut self, op: Unary, a: Id) -> Option<Id> {
        if let Some(word) = self.literal(a) {
            let result = arithmetic::unary(op, self.kind(a), word)?;
            let kind = match op {
                Unary::ToReal => Kind::Real,
                Unary::ToInt => Kind::Int,
                _ => self.kind(a),
            };
            return Some(self.intern(Node::Literal(kind, result)));
        }
        match (op, &self[a]) {
            (Unary::Negate | Unary::Not, &Node::Unary(inner, x)) if inner == op => Some(x),
            (Unary::Abs, &Node::Unary(Unary::Negate, x)) => Some(self.unary(op, x)),
            (Unary::ToReal, _) => {
                let (condition, x, y) = self.literal_choice(a)?;
                let (x, y) = (self.unary(op, x), self.unary(op, y));
                Some(self.select(condition, x, y))
            }
            _ => None,
        }
    }

    fn simplify_binary(&mut self, op: Binary, a: Id, b: Id) -> Option<Id> {
        use Binary::*;
        let kind = self.kind(a);
        let compares = matches!(op, Equal | Less | LessEqual);
        if let (Some(x), Some(y)) = (self.literal(a), self.literal(b))
            && let Some(result) = arithmetic::binary(op, kind, x, y)
        {
            return Some(
                self.intern(Node::Literal(if compares { Kind::Bool } else { kind }, result)),
            );
        }
        // One order for commuting operands, with a literal last.
        let rank = |id| (self.literal(id).is_some(), id);
        if matches!(op, Add | Multiply | Equal | And | Or) && rank(a) > rank(b) {
            return Some(self.binary(op, b, a));
        }
        if compares
            && self.literal(b).is_some()
            && let Some((c, x, y)) = self.literal_choice(a)
        {
            let (x, y) = (self.binary(op, x, b), self.binary(op, y, b));
            return Some(self.select(c, x, y));
        }
        match (op, self.number(a), self.number(b)) {
            (Add | Subtract, _, Some(0.0)) | (Multiply | Divide | Ratio, _, Some(1.0)) => Some(a),
            (Multiply, _, Some(-1.0)) => Some(self.negate(a)),
            (Subtract, Some(0.0), _) => Some(self.negate(b)),
            (Scale, Some(0.0), _) => Some(a),
            (Scale, Some(_), _) => Some(self.times(a, b)),
            (Scale, _, Some(factor)) if factor.is_finite() => Some(self.times(a, b)),
            (Divide | Ratio, _, Some(divisor)) if is_power_of_two(divisor) => {
                let reciprocal = self.real(1.0 / divisor);
                Some(self.times(a, reciprocal))
            }
            (Power, _, Some(exponent)) => self.small_power(a, exponent),
            (And | Or, ..) if a == b => Some(a),
            (And | Or, ..) if self[b] == Node::Unary(Unary::Not, a) => Some(self.boolean(op == Or)),
            (And | Or, ..) => self.literal(b).map(|y| if (y != 0) == (op == And) { a } else { b }),
            _ if kind == Kind::Int => self.simplify_on_ints(op, a, b),
            _ => self.move_negation_out(op, a, b),
        }
    }

    fn small_power(&mut self, base: Id, exponent: f64) -> Option<Id> {
        match exponent {
            0.0 => Some(self.real(1.0)),
            1.0 => Some(base),
            2.0 => Some(self.times(base, base)),
            3.0 | 4.0 => {
                let square = self.times(base, base);
                Some(self.times(square, if exponent == 3.0 { base } else { square }))
            }
            -1.0 | -2.0 | -3.0 | -4.0 => {
                let one = self.real(1.0);
                let reciprocal = self.over(one, base);
                self.small_power(reciprocal, -exponent)
            }
            _ => None,
        }
    }

    /// Moves signs outward, where they cancel, turn into subtractions or leave the loop.
    fn move_negation_out(&mut self, op: Binary, a: Id, b: Id) -> Option<Id> {
        use Binary::*;
        let (x, y) = match (op, self.negated(a), self.negated(b)) {
            (Add, _, Some(y)) => return Some(self.minus(a, y)),
            (Add, Some(x), _) => return Some(self.minus(b, x)),
            (Subtract, _, Some(y)) => return Some(self.plus(a, y)),
            (Multiply | Scale | Divide | Ratio, Some(x), _) => (x, b),
            (Multiply | Scale | Divide | Ratio, _, Some(y)) => (a, y),
            _ => return None,
        };
        // A sign that has already left a loop stays out of it.
        let stripped = if x == a { b } else { a };
        if self.free(stripped).len() < self.free(a).len().max(self.free(b).len()) {
            return None;
        }
        let result = self.binary(op, x, y);
        Some(self.negate(result))
    }

    /// Splits an int into a part that is not a literal and a literal addend.
    pub(crate) fn split_offset(&self, id: Id) -> Option<(Id, i64)> {
        match self[id] {
            Node::Binary(Binary::Add, base, offset) => Some((base, self.as_int(offset)?)),
            _ => None,
        }
    }

    fn simplify_on_ints(&mut self, op: Binary, a: Id, b: Id) -> Option<Id> {
        use Binary::*;
        match (op, self.as_int(b)) {
            (Multiply, Some(0)) => Some(b),
            (Subtract, Some(n)) => Some(self.offset(a, n.wrapping_neg())),
            (Subtract, _) if a == b => Some(self.int(0)),
            (Equal | LessEqual | Less, _) if a == b => Some(self.boolean(op != Less)),
            (Max, Some(0)) if self.is_nonnegative(a) => Some(a),
            (Add, Some(n)) => {
                let (base, m) = self.split_offset(a)?;
                Some(self.offset(base, m.wrapping_add(n)))
            }
            (Add | Subtract, None) => {
                let (left, right) = (self.split_offset(a), self.split_offset(b));
                left.or(right)?;
                let ((x, m), (y, n)) = (left.unwrap_or((a, 0)), right.unwrap_or((b, 0)));
                let base = self.binary(op, x, y);
                let offset = if op == Add { m.wrapping_add(n) } else { m.wrapping_sub(n) };
                Some(self.offset(base, offset))
            }
            _ => None,
        }
    }

    fn is_nonnegative(&self, id: Id) -> bool {
        match self[id] {
            Node::Input { input: Input::Dimension(_) | Input::Batch, .. }
            | Node::Counter { .. } => true,
            Node::Binary(Binary::Max, _, floor) => self.as_int(floor) == Some(0),
            _ => false,
        }
    }

    fn simplify_select(&mut self, condition: Id, a: Id, b: Id) -> Option<Id> {
        if let Some(word) = self.literal(condition) {
            return Some(if word != 0 { a } else { b });
        }
        if let Node::Unary(Unary::Not, inner) = self[condition] {
            return Some(self.select(inner, b, a));
        }
        if a == b {
            return Some(a);
        }
        if self.kind(a) != Kind::Bool {
            return None;
        }
        let unless = self.not(condition);
        let (then, otherwise) = (self.and(condition, a), self.and(unless, b));
        Some(self.or(then, otherwise))
    }

    fn simplify_load(&mut self, array: Id, at: &[Id]) -> Option<Id> {
        let Node::Collect(collect) = &self[array] else { return None };
        if let Some(part) = self.as_map(array) {
            let safe = self.is_view(array, part) && self.reads_safely(array, at);
            let (counters, value) = (part.at.clone(), part.value);
            let pairs = counters.into_iter().zip(at.iter().copied());
            return safe.then(|| Substitution::new(pairs).apply(self, value));
        }
        let fixed = |at: &[Id]| at.iter().all(|&index| self.as_int(index).is_some());
        if !(fixed(at) && collect.parts.iter().all(|part| fixed(&part.at))) {
            return None;
        }
        let here = collect.parts.iter().filter(|part| part.at == at);
        let parts = here.map(|part| Part::scalar(part.scopes.clone(), part.value)).collect();
        Some(self.collect(collect.kind, &[], collect.fill, parts))
    }

    /// Whether a map's element may be computed at `at`. A clamped index is 0 on an empty axis, and
    /// what was proved about the map's own counter does not cover that.
    pub(crate) fn reads_safely(&self, map: Id, at: &[Id]) -> bool {
        self.shape(map).iter().zip(at).enumerate().all(|(axis, (&extent, &index))| {
            self.as_int(extent).is_some_and(|n| n > 0)
                || self.passes_index_on(map, axis)
                || !self.involves_clamp(index)
                || self.counts_from_one(extent)
        })
    }

    /// Whether an extent is a counter and a positive constant, as in a triangular loop.
    fn counts_from_one(&self, extent: Id) -> bool {
        let Affine { terms, constant } = Affine::of(self, self.unfloored(extent));
        let is_counter =
            |(&id, &factor): (&Id, &i64)| factor == 1 && matches!(self[id], Node::Counter { .. });
        (1..=i64::from(i32::MAX)).contains(&constant) && terms.iter().all(is_counter)
    }

    /// Whether a map is of reals that it loads, at its own index on an axis of the same extent.
    fn passes_index_on(&self, map: Id, axis: usize) -> bool {
        let Some(part) = self.as_map(map).filter(|_| self.kind(map) == Kind::Real) else {
            return false;
        };
        let (Node::Load(array, at), counter) = (&self[part.value], part.at[axis]) else {
            return false;
        };
        let passes = |(&index, &extent): (&Id, &Id)| {
            !self.uses(index, counter) || (index, extent) == (counter, self.extent(counter))
        };
        !self.uses(*array, counter) && at.iter().zip(self.shape(*array)).all(passes)
    }

    fn involves_clamp(&self, index: Id) -> bool {
        let is_step = |id| matches!(self[id], Node::Binary(..) | Node::Select(..) | Node::Load(..));
        self.reachable_where(&[index], is_step).into_iter().any(|id| match self[id] {
            Node::Binary(Binary::Max, a, _) => matches!(self[a], Node::Binary(Binary::Min, ..)),
            // A table's index may have been clamped when the table was formed.
            Node::Load(array, _) => self.table_of(array).is_some(),
            _ => false,
        })
    }

    /// Whether a load from an array may become the computation of that element.
    pub(crate) fn may_inline(&self, array: Id) -> bool {
        self.as_map(array).is_some_and(|part| self.is_view(array, part))
    }

    /// Whether a map only moves elements about, as a slice, gather or broadcast does.
    fn is_view(&self, map: Id, part: &Part) -> bool {
        // In a group-sorted batch, one gather serves all of the rows, so it is not repeated for each.
        let is_batch = |&v: &Id| matches!(self[v], Node::Counter { extent, .. } if self.batch_depth(extent) > 1);
        if self.uses_parameters(map) && self.free(map).iter().any(is_batch) {
            return false;
        }
        // A whole array of data is converted once, at load. A broadcast or a gather could be far larger.
        if let Node::Unary(Unary::ToReal, element) = self[part.value]
            && let Node::Load(_, at) = &self[element]
            && self.is_known_at_load(map)
            && part.at.iter().all(|counter| at.contains(counter))
        {
            return false;
        }
        // A column of data is better gathered, clamped and converted once, at load.
        // So is a table that is no larger than some array that it reads.
        let covers = |id: Id| match &self[id] {
            Node::Load(_, at) => part.at.iter().all(|counter| at.contains(counter)),
            _ => false,
        };
        let body = || self.reachable_where(&[part.value], |id| self.uses_any(id, &part.at));
        let is_column =
            self.is_known_at_load(map) && (part.at.len() == 1 || body().into_iter().any(covers));
        let (mut stack, mut has_load) = (vec![part.value], false);
        for _ in 0..VIEW_SIZE {
            stack.retain(|&id| self.uses_any(id, &part.at));
            let Some(id) = stack.pop() else { return true };
            match self[id] {
                Node::Counter { .. } => {}
                Node::Load(..) if std::mem::replace(&mut has_load, true) && is_column => {
                    return false;
                }
                Node::Unary(..) | Node::Binary(Binary::Min | Binary::Max, ..) if is_column => {
                    return false;
                }
                Node::Load(..) | Node::Unary(Unary::ToReal, _) => stack.extend(self.operands(id)),
                Node::Binary(Binary::Add | Binary::Subtract | Binary::Min | Binary::Max, a, b)
                    if self.kind(id) == Kind::Int =>
                {
                    stack.extend([a, b]);
                }
                _ => return false,
            }
        }
        false
    }

    /// The array of which `collect` is a plain copy. A scan's past is not one: it goes on changing.
    fn copied_array(&self, collect: &Collect) -> Option<Id> {
        let [part] = &collect.parts[..] else { return None };
        let Node::Load(source, ref at) = self[part.value] else { return None };
        let is_copy = *at == part.at
            && part.scopes == Scope::loops(at)
            && at.iter().map(|&counter| self.extent(counter)).eq(collect.shape.iter().copied())
            && self.shape(source) == collect.shape
            && !self.uses_any(source, at)
            && !matches!(self[source], Node::Bound { .. });
        is_copy.then_some(source)
    }

    fn simplify_collect(&mut self, collect: &mut Collect) -> Option<Id> {
        let sums = collect.fill == Fill::SUM;
        collect.parts.retain_mut(|part| {
            let always = |scope: &Scope| self.literal(scope.id()).is_some_and(|word| word != 0);
            part.scopes.retain(|scope| !always(scope));
            let never = part.scopes.iter().any(|scope| match *scope {
                Scope::Loop(counter) => self.as_int(self.extent(counter)) == Some(0),
                Scope::When(condition) => self.literal(condition).is_some(),
            });
            let adds_nothing = sums && self.number(part.value) == Some(0.0);
            !(never || adds_nothing)
        });
        if let Some(source) = self.copied_array(collect) {
            return Some(source);
        }
        if !collect.shape.is_empty() || collect.parts.iter().any(|part| !part.scopes.is_empty()) {
            return None;
        }
        let mut values = collect.parts.iter().map(|part| part.value);
        let Fill::Combine(combine) = collect.fill else {
            return Some(values.next().unwrap_or_else(|| self.zero(collect.kind)));
        };
        let identity = combine.identity(collect.kind == Kind::Int);
        let identity = self.intern(Node::Literal(collect.kind, identity));
        Some(values.fold(identity, |total, value| self.binary(combine.into(), total, value)))
    }
}

impl From<Combine> for Binary {
    fn from(combine: Combine) -> Binary {
        match combine {
            Combine::Sum => Binary::Add,
            Combine::Product => Binary::Multiply,
            Combine::Max => Binary::Max,
            Combine::Min => Binary::Min,
        }
    }
}

fn is_power_of_two(x: f64) -> bool {
    x.is_normal() && (1.0 / x).is_normal() && x.to_bits() << 12 == 0
}
