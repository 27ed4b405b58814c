//! Finds the operation that gives a wavefunction its kink or its jump.

use forge_compiler::lower::{Lowering, Space};
use forge_front::diagnostic::Diagnostic;
use forge_front::model::{Element, ExprId, Loops, Op, Stage, VmcProblem};
use forge_inference::columns::Column;
use forge_inference::density::Variable;
use forge_inference::vmc::audit::{Crossing, Singularity};
use rustc_hash::FxHashSet;

use crate::environment::Environment;

/// The position in `env` is at the crossing.
pub fn explain(
    env: &Environment,
    problem: &VmcProblem,
    walkers: &[Variable],
    crossing: Crossing,
) -> Diagnostic {
    let model = env.model;
    let coordinates = walkers.iter().map(Variable::elements).sum::<usize>();
    let varied = env.position.len() - coordinates + crossing.coordinate;
    let mut elements = walkers.iter().flat_map(|one| (0..one.elements()).map(move |at| (one, at)));
    let (walker, element) = elements.nth(crossing.coordinate).expect("it is a walker's coordinate");
    // Adding zero takes the sign from a rounded −0.
    let value = (env.position[varied] * 1e3).round() / 1e3 + 0.0;
    let place = format!("for one walker, at {} = {value}", Column::at(walker, element).name());

    let culprit = culprit(env, problem.wavefunction.1, varied, crossing);
    let origin = model.written(model[culprit].origin);
    let call = model.built_in_around(culprit).filter(|call| !call.name.starts_with('_'));
    let cause = call.map_or(String::new(), |call| format!(", from `{}`", call.name));
    let (message, label, help) = match crossing.kind {
        Singularity::Kink => (
            format!(
                "the wavefunction has a kink{cause}, whose kinetic energy no walker can sample"
            ),
            "the slope of ψ jumps here",
            "make the pieces join with equal slopes, or round the corner off: `sqrt(x^2 + 0.01)` \
             for `abs(x)`, `log_add_exp` for `max`, `log1p_exp` for `max(x, 0)`",
        ),
        Singularity::Jump => (
            format!("the wavefunction has a jump{cause}, so its kinetic energy is infinite"),
            "ψ jumps here",
            "make the pieces join with equal values and equal slopes, or blend them with `tanh`",
        ),
        Singularity::Edge => (
            "the wavefunction does not vanish at a wall, so its kinetic energy is infinite".into(),
            "ψ ends here without falling to zero",
            "give ψ a factor that is zero at the wall: add `log(x - a)` for a wall below at `a`, \
             and `log(b - x)` for one above at `b`",
        ),
        Singularity::Root => (
            "the wavefunction vanishes too steeply, so its kinetic energy is infinite".into(),
            "ψ falls to zero here no faster than a square root",
            "make ψ vanish in proportion to the distance: `wavefunction` takes log|ψ|, so write \
             `log(abs(x))`, with no factor of 1/2 or less",
        ),
    };
    let error = Diagnostic::error("walker::kink", message).help(help);
    let mut error = error.label(origin.span, format!("{label}: {place}"));
    if let Some(outermost) = model.calls_from(origin.call).last() {
        error = error.label(model[outermost].site.span, "through this call");
    }
    error
}

pub fn pole(problem: &VmcProblem) -> Diagnostic {
    let message = "the wavefunction has a pole, so its kinetic energy is infinite";
    Diagnostic::error("walker::kink", message)
        .label(problem.wavefunction.0, "ψ grows without limit toward some point")
        .help("keep ψ finite where a distance `d` is zero, as with `1 / (d + a)` for `1 / d`")
}

/// Follows operands that are not smooth at the crossing, down to one whose own operands all are. So
/// it passes over a smooth function that has an `abs` or an `if` inside.
fn culprit(env: &Environment, log_psi: ExprId, varied: usize, crossing: Crossing) -> ExprId {
    let (model, loops) = (env.model, Loops::new(env.model));
    let positions = crossing.offsets().map(|offset| {
        let mut position = env.position.to_vec();
        position[varied] += offset;
        position
    });
    let mut lowering = Lowering::new(model, Space::Unconstrained);
    let mut breaks = |id: ExprId| {
        let Some(sum) = lowering.random_projection(id, loops.of(id)) else { return false };
        let values = positions.iter().map(|position| {
            env.at(position, 0).interpreter(&lowering.graph).word(sum).map(f64::from_bits)
        });
        values.collect::<Result<Vec<_>, _>>().is_ok_and(|values| crossing.breaks(&values))
    };
    let (mut culprit, mut seen) = (log_psi, FxHashSet::default());
    let mut condition = None;
    loop {
        condition = Some(culprit).filter(|&id| model[id].element == Element::Int).or(condition);
        let mut operands = match model[culprit].op {
            Op::State(scan, _) | Op::EarlierState(scan, ..) => model.operands(&Op::Scan(scan, 0)),
            Op::CustomDerivative { value, .. } => vec![value],
            ref op => model.operands(op),
        };
        operands.retain(|&id| model[id].stage >= Stage::Parameter && !seen.contains(&id));
        // The one operand that varies is to blame, unless this operation can itself be.
        let next = match (&operands[..], &model[culprit].op) {
            (&[only], Op::Index { .. } | Op::Comprehension { .. }) => Some(only),
            (&[only], Op::CustomDerivative { .. }) => Some(only),
            _ => operands.into_iter().find(|&id| seen.insert(id) && breaks(id)),
        };
        match next {
            Some(operand) => culprit = operand,
            // A scan's state has led round in a circle.
            None if matches!(model[culprit].op, Op::State(..) | Op::EarlierState(..)) => {
                return condition.unwrap_or(culprit);
            }
            None => return culprit,
        }
    }
}
