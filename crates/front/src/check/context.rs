//! Checks, and the loops and branches around them. A check or term is recorded with none, and each
//! enclosing construct adds itself once its body is done.

use super::shapes::{is_one, stretches_to};
use super::{Checker, Operand};
use crate::diagnostic::Diagnostic;
use crate::model::{Check, Enclosing, ExprId, LoopId, Op, Scalar, Size};

impl Checker {
    pub fn add_check(&mut self, holds: ExprId, error: Diagnostic, values: Vec<ExprId>) {
        if self.truth(holds) != Some(true) {
            let (error, in_output) = (self.located(error), self.place.in_output);
            let check =
                Check { within: Vec::new(), holds, error, values, rows_of: None, in_output };
            self.model.checks.push(check);
        }
    }

    /// Checks that `size >= least`. In the message, `{0}` is the size.
    pub fn check_size(&mut self, size: &Size, least: i64, error: Diagnostic) {
        if !self.place.in_library && !self.proves_at_least(size, least) {
            let value = self.size_value(size);
            let holds = self.number_apply(least as f64, Scalar::LessEqual, value);
            self.add_check(holds, error, vec![value]);
        }
    }

    /// Checks an int for overflow, by comparing it with the same calculation on reals.
    pub fn check_exact(&mut self, result: Operand, on_reals: impl FnOnce(&mut Self) -> ExprId) {
        const SAFE: f64 = (1_u64 << 62) as f64;
        if self.place.in_library || !self.is_int(result.id) {
            return;
        }
        // A folded literal has lost the record of how large its operands were.
        if self.known[result.id].magnitude < SAFE && self.literal(result.id).is_none() {
            return;
        }
        let exact = on_reals(self);
        let difference = self.apply(Scalar::Subtract, &[exact, result.id]);
        let distance = self.apply(Scalar::Abs, &[difference]);
        let wrapped = self.number_apply(SAFE, Scalar::Less, distance);
        let holds = self.not(wrapped);
        let error = Diagnostic::error("data::overflow", "{0} is too large for an int")
            .label(result.span, "this overflows")
            .help("ints have 64 bits; multiply an operand by 1.0 to work with reals");
        self.add_check(holds, error, vec![exact]);
    }

    pub fn in_loop<T>(&mut self, over: LoopId, inner: impl FnOnce(&mut Self) -> T) -> T {
        let (checks, terms) = (self.model.checks.len(), self.model.terms.len());
        self.loops.push(over);
        let result = self.nested(inner);
        self.loops.pop();
        if self.model[over].length.as_constant().is_some_and(|length| length <= 0) {
            self.model.checks.truncate(checks);
        }
        self.enclose(checks, terms, Enclosing::Loop(over));
        result
    }

    /// Runs `inner` as the code that counts only where the truth of `condition` is `taken`.
    pub fn in_branch<T>(
        &mut self,
        condition: ExprId,
        taken: bool,
        inner: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let (checks, terms) = (self.model.checks.len(), self.model.terms.len());
        let result = self.nested(inner);
        match self.truth(condition) {
            Some(truth) if truth == taken => {}
            Some(_) => {
                self.model.checks.truncate(checks);
                self.model.terms.truncate(terms);
            }
            None if self.rank(condition) == 0 => {
                self.enclose(checks, terms, Enclosing::Branch(condition, taken));
            }
            None => {
                for at in checks..self.model.checks.len() {
                    let holds = self.masked(self.model.checks[at].holds, condition, taken);
                    self.model.checks[at].holds = holds;
                }
            }
        }
        result
    }

    fn enclose(&mut self, checks: usize, terms: usize, level: Enclosing) {
        let checks = self.model.checks[checks..].iter_mut().map(|check| &mut check.within);
        let terms = self.model.terms[terms..].iter_mut().map(|term| &mut term.within);
        checks.chain(terms).for_each(|within| within.insert(0, level));
    }

    /// `holds`, or true wherever the branch is not taken.
    pub fn masked(&mut self, holds: ExprId, condition: ExprId, taken: bool) -> ExprId {
        let test = if taken { Scalar::NotEqual } else { Scalar::Equal };
        let mut live = self.apply_number(condition, test, 0.0);
        let (ours, theirs) = (self.shape(holds).to_vec(), self.shape(live).to_vec());
        if !stretches_to(&ours, &theirs) && !stretches_to(&theirs, &ours) {
            // Rows that are gathered whole have one index each, but a condition for each element.
            let by_row = theirs.starts_with(&ours) && !ours.iter().all(is_one);
            while self.rank(live) > if by_row { ours.len() } else { 0 } {
                live = self.any(live, Some(self.rank(live) - 1));
            }
        }
        let dead = self.not(live);
        self.apply(Scalar::Or, &[dead, holds])
    }

    /// Reports the checks that fail whatever the data, and says whose rows the others test.
    pub fn settle_checks(&mut self) {
        for mut check in std::mem::take(&mut self.model.checks) {
            let branches = check.within.iter().any(Enclosing::is_branch);
            if self.truth(check.holds) == Some(false) && !branches {
                for (at, &value) in check.values.iter().enumerate() {
                    let text = self.describe_value(value);
                    check.error.message = check.error.message.replace(&format!("{{{at}}}"), &text);
                }
                self.report(check.error);
            } else {
                let sources = [&check.values[..], &[check.holds]].concat();
                check.rows_of = self.rows_among(&sources, self.shape(check.holds));
                self.model.checks.push(check);
            }
        }
    }

    fn describe_value(&self, id: ExprId) -> String {
        match (&self.model[id].op, &self.known[id].size) {
            (Op::Real(bits), _) => {
                format!("{:?}", f64::from_bits(*bits)).trim_end_matches(".0").into()
            }
            (_, Some(size)) => self.model.describe_size(size),
            (_, None) => self.quoted(self.model[id].origin.span, "a value"),
        }
    }
}
