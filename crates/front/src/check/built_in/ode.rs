//! Ordinary differential equations.

use crate::check::arguments::{Arguments, Operands, Unchecked};
use crate::check::constraint::{Constraint, Kind};
use crate::check::names::Namespace;
use crate::check::scope::{Callee, Function};
use crate::check::{Checked, Checker, Operand};
use crate::diagnostic::{Diagnostic, count};
use crate::model::{Element, Enclosing, ExprId, Ode, OdeId, Op, Scalar, Stage};
use crate::syntax::ast::{Expr, ExprKind};

const DEFAULT_RTOL: f64 = 1e-6;
/// With no absolute tolerance, the solver follows the scale of each state.
const DEFAULT_ATOL: f64 = 0.0;

pub fn solve(checker: &mut Checker, name: &str, written: &Unchecked) -> Checked<ExprId> {
    let function = checker.slope_function(written.at(0), written.rest.len());
    let values = Arguments { named: written.named[1..].to_vec(), rest: written.rest.clone() };
    let given = checker.operands(&values);
    let (function, given) = (function?, given?);
    let roles = [(1, "`y0` in `ode`"), (0, "`t0` in `ode`"), (1, "`times` in `ode`")];
    checker.each(roles.into_iter().enumerate(), |checker, (at, (rank, role))| {
        checker.require_rank(given.at(at), rank, role)
    })?;

    checker.in_call(name, true, checker.place.span, |checker| {
        let [start, start_time, times] = [0, 1, 2].map(|at| checker.real_of(given.at(at).id));
        let relative_tolerance = checker.tolerance(given.named[3], DEFAULT_RTOL, "`rtol`")?;
        let absolute_tolerance = checker.tolerance(given.named[4], DEFAULT_ATOL, "`atol`")?;
        checker.check_ascending(start_time, Operand { id: times, ..given.at(2) })?;

        let ode = OdeId(checker.model.odes.len());
        let slope = start;
        let unfinished =
            Ode { slope, start, start_time, times, relative_tolerance, absolute_tolerance };
        checker.model.odes.push(unfinished);
        checker.place.span = written.at(0).span;
        checker.model.odes[ode.0].slope = checker.slope(ode, &function, &given)?;
        let shape = [checker.shape(times), checker.shape(start)].concat();
        Ok(checker.add(Op::Ode(ode), Element::Real, shape))
    })
}

impl Checker {
    fn slope_function(&mut self, written: &Expr, extra: usize) -> Checked<Function> {
        if let ExprKind::Name(name) = &written.kind
            && let Callee::Defined(function) = self.callee_named(name, Namespace::Function)?
        {
            let formals = function.definition.formals.len();
            if formals == extra + 2 {
                return Ok(function);
            }
            let takes = count(formals, "argument");
            let message =
                format!("`{}` takes {takes}, but `ode` gives it {}", name.text, extra + 2);
            let error = Diagnostic::error("call::arguments", message);
            return self.fail(error.label(name.span, "called as `f(t, y, args...)`"));
        }
        let error = Diagnostic::error("call::arguments", "`ode` starts with the name of a `fn`");
        self.fail(error.label(written.span, "not such a name"))
    }

    fn tolerance(&mut self, given: Option<Operand>, default: f64, role: &str) -> Checked<ExprId> {
        let Some(tolerance) = given else { return Ok(self.real(default)) };
        self.require_rank(tolerance, 0, role)?;
        self.require_data(tolerance, role)?;
        let tolerance = Operand { id: self.real_of(tolerance.id), ..tolerance };
        for condition in self.conditions(&Constraint::of(Kind::Positive), tolerance, role)? {
            self.check_condition("data::domain", condition);
        }
        Ok(tolerance.id)
    }

    fn check_ascending(&mut self, start_time: ExprId, times: Operand) -> Checked<()> {
        if self.stage(start_time).max(self.stage(times.id)) <= Stage::Data {
            let before = self.helper("_times_before", &[start_time, times.id])?;
            let holds = self.apply(Scalar::LessEqual, &[before, times.id]);
            let error = Diagnostic::error("data::domain", "the time {0} comes after {1}")
                .label(times.span, "out of order")
                .help("the times of an `ode` must ascend from `t0`");
            self.add_check(holds, error, vec![times.id, before]);
        }
        Ok(())
    }

    fn slope(&mut self, ode: OdeId, function: &Function, given: &Operands) -> Checked<ExprId> {
        let start = given.at(0);
        let shape = self.shape(start.id).to_vec();
        let time = self.add(Op::OdeTime(ode), Element::Real, Vec::new());
        let state = self.add(Op::OdeState(ode), Element::Real, shape.clone());
        let variables = [Operand { id: time, ..given.at(1) }, Operand { id: state, ..start }];

        let checks = self.model.checks.len();
        let in_output = std::mem::take(&mut self.place.in_output);
        let slope = self.inline(function, &[&variables, &given.rest[..]].concat());
        self.place.in_output = in_output;
        // The time and the state exist only inside the solver, so no check may read them.
        for mut check in self.model.checks.split_off(checks) {
            let is_fixed = |id: ExprId| self.stage(id) <= Stage::Data;
            check.within.retain(|&at| !matches!(at, Enclosing::Branch(on, _) if !is_fixed(on)));
            if is_fixed(check.holds) && check.values.iter().all(|&value| is_fixed(value)) {
                self.model.checks.push(check);
            }
        }

        let slope = self.single(slope?, function.definition.body.value.span)?;
        if self.shape(slope.id) != shape {
            let name = &function.definition.name.text;
            let message = format!("`{name}` must give a slope for each element of the state");
            let error = Diagnostic::error("shape::mismatch", message);
            return self.fail_with_shapes(error, &[slope, start]);
        }
        Ok(self.real_of(slope.id))
    }
}
