//! Alpha-equivalence: whether two expressions are the same but for the names of their own loops.

use rustc_hash::FxHashSet;

use super::{ExprId, LoopId, Loops, Model, Op, Subscript};

/// Loops of the one expression, each with the loop that stands for it in the other.
type Paired = Vec<(LoopId, LoopId)>;

impl Model {
    /// Whether `a` and `b` are the same where they stand in different loops over the same ranges.
    pub fn same_in_loops(&self, a: ExprId, b: ExprId, loops: &Loops) -> bool {
        let paired: Paired = loops.of(a).iter().copied().zip(loops.of(b).iter().copied()).collect();
        loops.of(a).len() == loops.of(b).len()
            && paired.iter().all(|&(l, m)| self.same_range(l, m))
            && self.compare(a, b, paired, usize::MAX) == Some(true)
    }

    /// `None` if more than `most` pairs of expressions would have to be compared.
    pub fn compare(&self, a: ExprId, b: ExprId, mut paired: Paired, most: usize) -> Option<bool> {
        let (mut pending, mut seen) = (vec![(a, b)], FxHashSet::default());
        for _ in 0..most {
            let Some((a, b)) = pending.pop() else { return Some(true) };
            if a == b || !seen.insert((a, b)) {
                continue;
            }
            let [left, right] = [a, b].map(|id| &self[id].op);
            let [ours, theirs] = [left, right].map(|op| self.operands(op));
            if ours.len() != theirs.len() || !self.same_operation(left, right, &mut paired) {
                return Some(false);
            }
            pending.extend(ours.into_iter().zip(theirs));
        }
        None
    }

    fn same_range(&self, l: LoopId, m: LoopId) -> bool {
        self[l].first == self[m].first && self[l].length == self[m].length
    }

    fn same_operation(&self, a: &Op, b: &Op, paired: &mut Paired) -> bool {
        let mut pair = |l: LoopId, m: LoopId| {
            paired.push((l, m));
            self.same_range(l, m)
        };
        match (a, b) {
            (Op::Comprehension { over: l, .. }, Op::Comprehension { over: m, .. }) => pair(*l, *m),
            (Op::Scan(s, i), Op::Scan(t, j)) => i == j && pair(self[*s].over, self[*t].over),
            (Op::Counter(l), Op::Counter(m)) => paired.contains(&(*l, *m)),
            (Op::State(s, i), Op::State(t, j)) => {
                i == j && paired.contains(&(self[*s].over, self[*t].over))
            }
            (Op::EarlierState(s, i, l), Op::EarlierState(t, j, m)) => {
                let loops = [(self[*s].over, self[*t].over), (*l, *m)];
                i == j && loops.iter().all(|pair| paired.contains(pair))
            }
            (Op::Apply(f, _), Op::Apply(g, _)) => f == g,
            (Op::Matrix(f, _), Op::Matrix(g, _)) => f == g,
            (
                Op::Reduce { reduction: f, axis: i, .. },
                Op::Reduce { reduction: g, axis: j, .. },
            ) => f == g && i == j,
            (Op::Index { subscripts: s, .. }, Op::Index { subscripts: t, .. }) => {
                let at = |one: &Subscript| matches!(one, Subscript::At { .. });
                s.len() == t.len() && s.iter().zip(t).all(|(s, t)| s == t || at(s) && at(t))
            }
            (Op::If { .. }, Op::If { .. })
            | (Op::Stack(_), Op::Stack(_))
            | (Op::Concat(_), Op::Concat(_))
            | (Op::Product(..), Op::Product(..))
            | (Op::CustomDerivative { .. }, Op::CustomDerivative { .. })
            | (Op::SegmentSum { .. }, Op::SegmentSum { .. }) => true,
            _ => a == b,
        }
    }
}
