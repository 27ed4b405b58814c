//! Walker models: `walker`, `wavefunction`, `potential` and `antisymmetric`.

use forge_runtime::kernels::Variate;

use super::constraint::{Constraint, Kind};
use super::scope::Value;
use super::{Checked, Checker, Operand};
use crate::diagnostic::Diagnostic;
use crate::model::{Element, ExprId, Op, Particles, Scalar, Size, Stage, VmcProblem, Walker};
use crate::source::Span;
use crate::syntax::ast::{Call, Expr, Statement, StatementKind, Unknown};

/// What has been seen of a walker model so far.
#[derive(Default)]
pub struct VmcDraft {
    /// The first statement that made it one.
    first: Span,
    walkers: Vec<Walker>,
    /// Whether each bounded walker is within its bounds.
    inside: Vec<ExprId>,
    wavefunction: Option<(Span, Checked<ExprId>)>,
    potential: Option<(Span, Checked<ExprId>)>,
    antisymmetric: Option<(Span, Vec<Particles>)>,
    /// What each call of `coulomb` or `repulsion` takes, and its result.
    electrons: Vec<(Particles, ExprId)>,
}

impl VmcDraft {
    /// `None` unless the statements are a walker model's.
    pub fn of(statements: &[Statement]) -> Option<VmcDraft> {
        use StatementKind::{Antisymmetric, Potential, Walker, Wavefunction};
        let is_telling = |statement: &&Statement| {
            matches!(statement.kind, Walker(_) | Wavefunction(_) | Potential(_) | Antisymmetric(_))
        };
        let first = statements.iter().find(is_telling)?.span;
        Some(VmcDraft { first, ..VmcDraft::default() })
    }
}

impl Checker {
    fn draft(&mut self) -> &mut VmcDraft {
        self.walker_model.as_mut().expect("this statement makes it a walker model")
    }

    pub fn walker(&mut self, unknown: &Unknown) -> Checked<()> {
        let (name, index) = (&unknown.name, self.draft().walkers.len());
        let ty = unknown.ty.as_ref();
        let declared = self.declared(ty, &name.text).and_then(|declared| {
            let Some(ty) = ty.filter(|_| declared.0.kind != Kind::Real) else {
                return Ok(declared);
            };
            let error = Diagnostic::error("walker::kind", "a walker is made of plain reals");
            self.fail(error.label(ty.kind.span, "write `real`, with bounds if there are walls"))
        });
        let start = declared.clone().and_then(|(_, shape)| self.first_value(unknown, &shape));
        let value = declared.clone().map(|(_, shape)| {
            self.at_name(name, |checker| checker.add(Op::Walker(index), Element::Real, shape))
        });
        self.declare_array(name, value);
        let ((constraint, shape), value) = (declared?, value?);
        let walker = Walker { name: name.text.clone(), span: name.span, value, start: value };
        self.draft().walkers.push(walker);
        self.expect_use(name);

        for (size, written) in shape.iter().zip(unknown.ty.iter().flat_map(|ty| &ty.shape)) {
            self.check_extent(size, 1, written.span);
        }
        let bounds = constraint.limits().iter();
        self.each(bounds, |checker, bound| checker.require_data(bound, "a walker's bound"))?;
        let walls = [(constraint.lower, true), (constraint.upper, false)];
        let mut start = start?;
        let anywhere = self.at_name(name, |checker| checker.anywhere(&constraint, &shape))?;
        for (bound, is_lower) in walls.into_iter().filter_map(|(at, side)| Some((at?.id, side))) {
            let is_inside = |checker: &mut Self, at| {
                checker.apply(Scalar::Less, &if is_lower { [bound, at] } else { [at, bound] })
            };
            let inside = is_inside(self, value);
            let inside = self.all(inside);
            self.draft().inside.push(inside);
            start = start.map(|start| {
                let inside = is_inside(self, start);
                self.select(inside, start, anywhere)
            });
        }
        self.draft().walkers[index].start = start.unwrap_or(anywhere);
        Ok(())
    }

    /// Where a walker or a parameter starts: at its `=`, or else at a draw from its `~`.
    pub fn first_value(&mut self, unknown: &Unknown, shape: &[Size]) -> Checked<Option<ExprId>> {
        let drawn = unknown.prior.as_ref().map(|prior| {
            let distribution = self.distribution(prior)?;
            self.each(distribution.arguments(), |checker, (_, argument)| {
                checker.require_data(argument, "a start")
            })?;
            let id = self.drawn(&distribution, shape.to_vec(), prior.span)?;
            Ok(Operand { id, span: prior.span })
        });
        let (fixed, drawn) = (self.optional_operand(unknown.start.as_ref()), drawn.transpose());
        match (fixed?, drawn?) {
            (Some(fixed), _) => self.start(fixed, &unknown.name, shape).map(Some),
            (None, Some(drawn)) => {
                self.require_fit(drawn, shape, &format!("`{}`", unknown.name.text))?;
                Ok(Some(self.real_of(drawn.id)))
            }
            (None, None) => Ok(None),
        }
    }

    /// Standard normal coordinates, mapped into the bounds.
    fn anywhere(&mut self, constraint: &Constraint, shape: &[Size]) -> Checked<ExprId> {
        let free = self.map(shape, |checker, _| Ok(checker.random(Variate::Normal, Vec::new())))?;
        let [lower, upper] = self.bounds_or_infinite(constraint.limits());
        self.helper("_interval_of", &[free, lower.id, upper.id])
    }

    pub fn wavefunction(&mut self, value: &Expr) -> Checked<()> {
        let (span, earlier) = (self.place.span, self.draft().wavefunction.map(|it| it.0));
        let value = self.one_real("wavefunction", value, earlier).and_then(|value| {
            if !self.reads_walker(value.id) && !self.has_errors() {
                let message = "the wavefunction does not depend on a `walker`";
                let help =
                    "declare the coordinates first, as in `walker r: real[3] ~ normal(0, 1)`";
                let error = Diagnostic::error("walker::incomplete", message).help(help);
                return self.fail(error.label(value.span, "this is the same everywhere"));
            }
            self.require_laplacian(value).map(|()| value.id)
        });
        self.draft().wavefunction.get_or_insert((span, value));
        value.map(drop)
    }

    pub fn potential(&mut self, value: &Expr) -> Checked<()> {
        let (span, earlier) = (self.place.span, self.draft().potential.map(|it| it.0));
        let value = self.one_real("potential", value, earlier).and_then(|value| {
            let read = self.model.dependencies([value.id]);
            let Some(param) = self.model.params.iter().find(|param| read.contains(param.value))
            else {
                return Ok(value.id);
            };
            let message = format!("the potential depends on the parameter `{}`", param.name);
            let error = Diagnostic::error("walker::potential", message)
                .label(value.span, "this defines the system, so it must stay fixed")
                .label(param.span, "and this moves to lower the energy")
                .help("give it as `data` or with `let`");
            self.fail(error)
        });
        self.draft().potential.get_or_insert((span, value));
        value.map(drop)
    }

    pub fn antisymmetric(&mut self, groups: &[Expr]) -> Checked<()> {
        let span = self.place.span;
        let groups = self.each(groups, |checker, group| {
            let Operand { id, span } = checker.operand(group)?;
            if checker.is_selection(id) {
                return Ok(Particles { span, value: id });
            }
            let message = "`antisymmetric` takes particles of a walker";
            let error = Diagnostic::error("walker::particles", message)
                .label(span, "this is not a part of a `walker`")
                .help("name a walker or some of its rows, as in `antisymmetric r[1:2], r[3:4]`");
            checker.fail(error)
        })?;
        let Some((earlier, _)) = self.draft().antisymmetric.replace((span, groups)) else {
            return Ok(());
        };
        let help = "list all the groups in one statement, with commas between them";
        self.repeated("antisymmetric", earlier, help)
    }

    fn repeated<T>(&mut self, keyword: &str, first: Span, help: &str) -> Checked<T> {
        let error = Diagnostic::error("walker::repeated", format!("a second `{keyword}`"));
        let error = error.label(self.place.span, "a model has only one").label(first, "the first");
        self.fail(error.help(help))
    }

    /// Whether each element is one of a walker's coordinates, and always the same one.
    fn is_selection(&self, id: ExprId) -> bool {
        use Op::{Comprehension, Concat, Index, Stack, Walker};
        let only_moves = |op: &Op| {
            matches!(op, Walker(_) | Index { .. } | Comprehension { .. } | Stack(_) | Concat(_))
        };
        !self.model.ingredients([id]).has(|op| !only_moves(op))
    }

    /// The library's `coulomb` and `repulsion` are of electrons, which are fermions.
    pub fn note_electrons(&mut self, call: &Call, arguments: &[Operand], result: &Value) {
        if let ("coulomb" | "repulsion", Some(draft), &Value::Array(result)) =
            (call.name.text.as_str(), &mut self.walker_model, result)
        {
            let Operand { id, span } = arguments[0];
            draft.electrons.push((Particles { span, value: id }, result));
        }
    }

    /// Electrons with an axis for each loop that they vary with. `None` where none can be checked,
    /// which is an error unless they are too few to need it.
    fn in_all_iterations(&mut self, Particles { span, value }: Particles) -> Option<Particles> {
        let [.., rows, _] = self.shape(value) else { return None };
        if rows.as_constant().is_some_and(|rows| rows < 3) {
            return None;
        }
        let loops = self.known.loops.of(value).to_vec();
        let is_carried = |op: &Op| matches!(*op, Op::State(scan, _) | Op::EarlierState(scan, ..) if loops.contains(&self.model[scan].over));
        let is_rectangular = self.known.loops.are_rectangular(&self.model, value);
        if is_rectangular && !self.model.dependencies([value]).has(is_carried) {
            let value = self.comprehensions(&loops, value);
            return Some(Particles { span, value });
        }
        let message = "these electrons cannot be checked for antisymmetry";
        let error = Diagnostic::error("walker::particles", message)
            .label(span, "these come from a scan, or from loops of varying length")
            .help(
                "give all the electrons to one call. For particles that are not identical \
                 fermions, or to go without the check, use `electrostatic(r, charges)`",
            );
        self.report(error);
        None
    }

    fn one_real(&mut self, keyword: &str, value: &Expr, earlier: Option<Span>) -> Checked<Operand> {
        let value = self.operand(value)?;
        if let Some(earlier) = earlier {
            return self.repeated(keyword, earlier, "add the two expressions in one statement");
        }
        if self.rank(value.id) > 0 {
            let error = Diagnostic::error("shape::rank", format!("the {keyword} must be a scalar"));
            return self.fail_with_shapes(error.help("add up its terms with `sum`"), &[value]);
        }
        Ok(Operand { id: self.real_of(value.id), ..value })
    }

    fn reads_walker(&self, id: ExprId) -> bool {
        self.model.dependencies([id]).has(|op| matches!(op, Op::Walker(_)))
    }

    /// Refuses an ODE of a walker, since the solver does not control the error in second derivatives.
    fn require_laplacian(&mut self, value: Operand) -> Checked<()> {
        let read = self.model.dependencies([value.id]);
        let moves = |&id: &ExprId| matches!(self.model[id].op, Op::Ode(_)) && self.reads_walker(id);
        let Some(ode) = read.iter().filter(moves).min() else { return Ok(()) };
        let error = Diagnostic::error("walker::laplacian", "an `ode` of a walker has no Laplacian")
            .label(self.model[ode].origin.span, "the wavefunction uses this")
            .help("take fixed steps with `scan`");
        self.fail(error)
    }

    pub fn require_no_walker(&mut self, bound: Operand) -> Checked<()> {
        if self.walker_model.is_none() || !self.reads_walker(bound.id) {
            return Ok(());
        }
        let error = Diagnostic::error("param::bounds", "a parameter's bound depends on a walker");
        self.fail(error.label(bound.span, "all walkers share one value of the parameter"))
    }

    /// Refuses, in a walker model, what only a posterior has.
    pub fn require_posterior(&mut self, what: &str, span: Span) -> Checked<()> {
        let Some(VmcDraft { first, .. }) = self.walker_model else { return Ok(()) };
        let error = Diagnostic::error("walker::mixed", format!("a walker model has no {what}"))
            .label(span, "this belongs in a Bayesian model")
            .label(first, "and this makes it a walker model");
        self.fail(error)
    }

    pub fn finish_walker_model(&mut self) {
        let Some(draft) = self.walker_model.take() else { return };
        let VmcDraft { first, walkers, inside, antisymmetric, mut electrons, .. } = draft;
        let is_whole = !self.has_errors();
        let mut stated = |part: Option<(Span, Checked<ExprId>)>, keyword: &str, help: &str| {
            if part.is_none() && is_whole {
                let message = format!("this walker model has no `{keyword}`");
                let error = Diagnostic::error("walker::incomplete", message);
                self.report(error.label(first, "this makes it a walker model").help(help));
            }
            part.and_then(|(span, value)| Some((span, value.ok()?)))
        };
        let help = "give log|ψ|, as in `wavefunction -norm(r)`";
        let wavefunction = stated(draft.wavefunction, "wavefunction", help);
        let help = "give it, as in `potential -1 / norm(r)`, or `potential 0`";
        let potential = stated(draft.potential, "potential", help);
        let (Some((span, mut log_psi)), Some(potential)) = (wavefunction, potential) else {
            return;
        };
        for inside in inside {
            log_psi = self.select_or(inside, log_psi, f64::NEG_INFINITY);
        }
        // What a start draws is tested where it is used.
        let exprs = &self.model.exprs;
        self.model.checks.retain(|check| exprs[check.holds.0].stage < Stage::Random);
        let in_potential = self.model.dependencies([potential.1]);
        electrons.retain(|&(_, result)| in_potential.contains(result));
        let electrons = electrons.into_iter().filter_map(|(one, _)| self.in_all_iterations(one));
        let electrons = electrons.collect();
        self.model.vmc = Some(VmcProblem {
            walkers,
            wavefunction: (span, log_psi),
            potential,
            antisymmetric: antisymmetric.map_or(Vec::new(), |(_, groups)| groups),
            electrons,
        });
    }
}
