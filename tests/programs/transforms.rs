//! Model-to-model passes, each compared with the model that a user would write by hand.

use forge_front::model::{Argument, Distribution, Model, Op, Output, Scalar};
use forge_front::source::Sources;
use forge_front::transform::Editor;
use serde_json::json;

use crate::case::{Case, evaluate};

/// Turns `theta ~ d(mu, sigma)` into `z ~ d(0, 1)`, with `mu + sigma * z` in place of `theta`.
fn non_centred(mut model: Model, sources: &Sources, term: usize) -> Model {
    let prior = model.stated(&model.terms[term]).expect("the term is a `~`").clone();
    let (theta, span) = (prior.value, prior.origin.span);
    let Op::Param(slot) = model[theta].op else { panic!("the `~` is on a parameter") };
    model.outputs.push(Output { name: model[slot].name.clone(), span, value: theta });
    model.params[slot.0] = model.new_param(slot, "z".into(), span, &model[theta].clone());
    let z = model[slot].value;

    let mut editor = Editor::new(model, sources);
    let mut standard = prior.distribution.clone();
    let [mu, sigma] = [("mu", 0.0), ("sigma", 1.0)].map(|(name, number)| {
        let argument = standard.arguments.iter_mut().find(|argument| argument.name == name);
        std::mem::replace(&mut argument.unwrap().value, editor.real(number))
    });
    let scaled = editor.apply(Scalar::Multiply, &[sigma, z]).unwrap();
    let shifted = editor.apply(Scalar::Add, &[mu, scaled]).unwrap();
    editor.substitute(theta, shifted);
    editor.restate(term, z, &standard).unwrap();
    editor.finish().unwrap()
}

fn case(text: &str) -> Case {
    let data = json!({"y": [2.8, 0.8, -0.3, 0.7], "se": [1.5, 1.0, 1.6, 1.1]});
    Case::of(&format!("data y: real[J]\ndata se: positive[J]\n{text}"), &data)
}

/// The compiled density, gradient and recorded values agree, up to the order of the additions.
fn assert_same(rewritten: &Case, by_hand: &Case, position: &[f64]) {
    let [ours, theirs] = [rewritten, by_hand].map(|case| {
        let results = evaluate(&case.posterior(&case.compile(true)), position);
        [vec![results.density], results.gradient, results.record].concat()
    });
    let agree = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-12;
    assert!(
        ours.len() == theirs.len() && ours.iter().zip(&theirs).all(agree),
        "{ours:?}\n{theirs:?}"
    );
}

#[test]
fn a_pass_can_write_a_prior_in_its_non_centred_form() {
    const HYPERPRIORS: &str = "let tails = 4
        dist heavy(x | mu, sigma: positive) { logpdf(student_t(tails, mu, sigma), x) }
        param mu ~ normal(0, 5)
        param tau ~ exponential(1)";
    for family in ["normal", "heavy"] {
        let mut centred = case(&format!(
            "{HYPERPRIORS}
             param theta: real[J] ~ {family}(mu, tau)
             y ~ normal(theta, se)"
        ));
        let by_hand = case(&format!(
            "{HYPERPRIORS}
             param z: real[J] ~ {family}(0, 1)
             output theta = mu + tau * z
             y ~ normal(theta, se)"
        ));
        centred.model = non_centred(centred.model, &centred.sources, 2);
        assert_same(&centred, &by_hand, &[0.4, -0.7, 1.2, -0.1, 0.6, -1.5]);
    }
}

#[test]
fn a_restated_term_keeps_its_loops_and_branches() {
    let with = |likelihood: &str| {
        case(&format!("param mu\nfor j in 1:J {{ if y[j] > 0 {{ y[j] ~ {likelihood} }} }}"))
    };
    let mut plain = with("normal(mu, se[j])");
    let stated = plain.model.stated(&plain.model.terms[0]).unwrap().clone();
    let (mut editor, span) = (Editor::new(plain.model, &plain.sources), stated.origin.span);
    let truncated = Distribution {
        name: "truncated".into(),
        span,
        built_in: true,
        arguments: vec![Argument { name: "lower".into(), value: editor.real(0.0), span }],
        inner: Some(stated.distribution.into()),
    };
    editor.restate(0, stated.value, &truncated).unwrap();
    plain.model = editor.finish().unwrap();
    assert_same(&plain, &with("truncated(normal(mu, se[j]), lower = 0)"), &[0.3]);
}
