//! Built-ins whose work is in the library, but which take optional arguments or only data.

use crate::check::arguments::Operands;
use crate::check::{Checked, Checker, Operand};
use crate::diagnostic::Diagnostic;
use crate::model::ExprId;

pub fn which(checker: &mut Checker, _: &str, given: &Operands) -> Checked<ExprId> {
    let (condition, role) = (given.at(0), "the condition of `which`");
    checker.require_rank(condition, 1, role)?;
    checker.require_data(condition, role)?;
    checker.helper("_which", &[condition.id])
}

pub fn correlation(checker: &mut Checker, _: &str, given: &Operands) -> Checked<ExprId> {
    match given.all()[..] {
        [matrix] => checker.library_call("_correlation_matrix", &[matrix]),
        [x, y] => checker.library_call("_correlation", &[x, y]),
        _ => {
            let message = "`correlation` takes two vectors, or one matrix";
            let error = Diagnostic::error("call::arguments", message);
            checker.fail(error.label(given.rest[1].span, "one too many"))
        }
    }
}

pub fn bspline(checker: &mut Checker, name: &str, given: &Operands) -> Checked<ExprId> {
    let (x, knots) = (given.at(0), given.at(1));
    let degree = checker.count(given.named[2], "degree", name, 3, 0)?;
    checker.require_rank(knots, 1, "`knots` in `bspline`")?;
    checker.require_data(knots, "`knots` in `bspline`")?;
    let are_sound = checker.helper("_are_knots", &[knots.id])?;
    let message = "the knots must be finite and ascend, and the last must be above the first";
    let error = Diagnostic::error("data::domain", message).label(knots.span, "these");
    checker.add_check(are_sound, error, Vec::new());
    checker.library_call("_bspline", &[x, knots, degree])
}

pub fn smooth(checker: &mut Checker, name: &str, given: &Operands) -> Checked<ExprId> {
    let (x, size) = (given.at(0), checker.count(given.named[1], "k", name, 10, 2)?);
    checker.require_rank(x, 1, "`x` in `smooth`")?;
    checker.require_data(x, "`x` in `smooth`")?;
    checker.library_call("_smooth", &[x, size])
}

impl Checker {
    /// An optional argument that sizes the result.
    fn count(
        &mut self,
        given: Option<Operand>,
        name: &str,
        callee: &str,
        usual: i64,
        least: i64,
    ) -> Checked<Operand> {
        let Some(given) = given else {
            return Ok(Operand { id: self.int(usual), span: self.place.span });
        };
        let role = format!("`{name}` in `{callee}`");
        let size = self.require_size(given, &role)?;
        let message = format!("{role} is {{0}}, but must be at least {least}");
        let error = Diagnostic::error("data::domain", message).label(given.span, "too small");
        self.check_size(&size, least, error);
        Ok(given)
    }
}
