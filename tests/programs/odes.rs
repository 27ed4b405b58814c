//! ODEs against closed forms, and the solves that must not run.

use forge_inference::density::Density;
use serde_json::json;

use crate::assert_close;
use crate::case::{Case, evaluate};

const DECLARATIONS: &str = "data given: real[E]\ndata amounts: real[E]\n\
    param k\nparam lag\nparam span\nparam level\nparam one\n\
    fn infused(s, d, t) { -expm1(-k * d) / k * exp(-k * (t - s - d)) }\n";
const DRIVEN: &str = "fn driven(t, y, rate) { u(t) - rate * y }\n\
    fn decayed(t) { ode(driven, [0], 0, [t], k)[1, 1] }\n\
    fn total(t) { ode(driven, [0], 0, [t], 0)[1, 1] }\n";
const POSITION: [f64; 5] = [0.3, 1.3, 0.7, 2.5, 1.0];

#[test]
fn solutions_and_their_gradients_match_closed_forms() {
    let data = json!({ "given": [0, 12, 24.5, 36], "amounts": [4, 3, 2, 1] });
    for text in include_str!("odes.txt").split("\n\n").skip(1) {
        println!("{text}");
        let (definitions, claim) = text.trim_end().rsplit_once('\n').unwrap();
        let (solved, exact) = claim.split_once(" == ").unwrap();
        let driven = if definitions.contains("fn u(") { DRIVEN } else { "" };
        let model = |value| {
            format!("{DECLARATIONS}{definitions}\n{driven}output o = {value}\ntarget += o\n")
        };
        let (case, exact) = (Case::of(&model(solved), &data), Case::of(&model(exact), &data));
        let (compiled, exact) = (case.compile(true), exact.interpreted(&POSITION));
        let got = evaluate(&case.posterior(&compiled), &POSITION);
        let unit = |values: &[f64]| Vec::from_iter(values.iter().map(|x| x / exact.density));
        assert_close("the values", &unit(&[got.density, got.record[5]]), &[1.0; 2], 5e-5);
        assert_close("the gradient", &unit(&got.gradient), &unit(&exact.gradient), 1e-4);
    }
}

#[test]
fn the_interpreter_steps_to_the_same_switches() {
    let model = "param lag\nparam level\n\
        fn f(t, y) { (t % 2 > lag) - (if y > level { 0.6 } else { 0.1 }) * y }\n\
        output o = ode(f, [0], 0, [5])[1, 1]\ntarget += o\n";
    let (case, position) = (Case::of(model, &json!({})), [1.3, 0.8]);
    let got = evaluate(&case.posterior(&case.compile(true)), &position);
    let expected = case.interpreted(&position);
    assert_close("the gradient", &got.gradient, &expected.gradient, 1e-10);
    assert_close("the record", &got.record, &expected.record, 1e-11);
}

/// How many solves fail in a gradient and a record, and the density.
fn failures(statements: &str) -> (u64, f64) {
    // A positive `x` makes the solution blow up.
    let model = format!(
        "data x: real[N]\nparam a\nfn f(t, y, x) {{ a * x * y * y }}\n\
         fn solved(x: real) {{ ode(f, [1], 0, [1], x)[1, 1] }}\n{statements}\n"
    );
    let case = Case::of(&model, &json!({ "x": [-1, 5, -3, 7] }));
    let compiled = case.compile(true);
    let posterior = case.posterior(&compiled);
    let mut evaluator = posterior.evaluator();
    let density = evaluator.gradient(&[1.0], &mut [0.0]).unwrap();
    let elements = posterior.variables().iter().map(|variable| variable.elements()).sum();
    evaluator.record(&[1.0], 0, &mut vec![0; elements]).unwrap();
    (evaluator.failed_solves(), density)
}

#[test]
fn a_solve_in_a_branch_not_taken_does_not_run() {
    for (statements, expected) in [
        ("for i in 1:N { if x[i] < 0 { target += solved(x[i]) } }", 0.75),
        ("output o = if x < 0 { solved(x) } else { 0 }\ntarget += o", 0.75),
        ("let all = solved(x)\ntarget += if a * x > 0 { 0 } else { all }", 0.75),
        ("output o = x < 0 && solved(x) > 0.3\ntarget += a * o", 1.0),
        ("output o = x > 0 || solved(x) > 0.3\ntarget += a * o", 3.0),
        ("target += if x > 9 { x * solved(5) } else { a }", 4.0),
        ("target += if x < 0 {\nlet y = solved(x)\nif y > 0.3 { y } else { 0 }\n} else { 0 }", 0.5),
        ("target += if solved(-1) > 0.9 { solved(5) } else { a }", 1.0),
        ("target += scan i in 1:N from s = 0.0 { if s == 0 { solved(x[i]) } else { 0 } }", 0.75),
    ] {
        let (failed, density) = failures(statements);
        assert_eq!(failed, 0, "{statements}");
        assert_close(statements, &[density], &[expected], 1e-5);
    }
    assert!(failures("target += if x < 6 { solved(x) } else { 0 }").0 > 0);
}

#[test]
fn a_failed_solve_is_named_as_the_cause() {
    let model = "param a\nfn f(t, y) { (sin(1e7 * t) > 0) - a * y }\n\
        target += -a * a\ntarget += ode(f, [1], 0, [5])\n";
    let case = Case::of(model, &json!({}));
    let compiled = case.compile(true);
    let error = case.posterior(&compiled).explain_start(&[1.0]);
    assert!(error.message.contains("the ODE solver gave up"), "{}", error.message);
    assert_eq!(error.labels.len(), 1);
}

#[test]
fn sliding_endless_switching_and_moving_poles_are_failed_solves() {
    let pole = "if t > a { (t - a)^(-0.3) } else { 0 } - y";
    for slope in ["0.5 - a * sign(y)", "(sin(1e7 * t) > 0) - a * y", pole] {
        let statements = format!("fn g(t, y) {{ {slope} }}\ntarget += ode(g, [1], 0, [5])");
        let (failed, density) = failures(&statements);
        assert!(failed > 0 && density == f64::NEG_INFINITY, "{slope}");
    }
}
