//! Powers with varying exponents, against their closed forms.

use serde_json::json;

use crate::case::{Case, evaluate};

const INF: f64 = f64::INFINITY;

/// The base, the exponent, the power, and its derivatives in the two. That of a negative base in
/// the exponent does not exist.
const KNOWN: [[f64; 5]; 16] = [
    [2.0, 3.0, 8.0, 12.0, 8.0 * std::f64::consts::LN_2],
    [4.0, 0.5, 2.0, 0.25, 4.0 * std::f64::consts::LN_2],
    [1.0, -7.0, 1.0, -7.0, 0.0],
    [0.5, 0.0, 1.0, 0.0, -std::f64::consts::LN_2],
    [0.0, 2.5, 0.0, 0.0, 0.0],
    [0.0, 1.0, 0.0, 1.0, 0.0],
    [0.0, 0.5, 0.0, INF, 0.0],
    [0.0, 0.0, 1.0, 0.0, -INF],
    [-2.0, 3.0, -8.0, 12.0, f64::NAN],
    [-2.0, 6.0, 64.0, -192.0, f64::NAN],
    [-0.5, -1.0, -2.0, -4.0, f64::NAN],
    [INF, -1.5, 0.0, 0.0, 0.0],
    [INF, 0.0, 1.0, 0.0, INF],
    // The power underflows and its derivative does not, and then the base has no reciprocal.
    [1e-200, 2.0, 0.0, 2e-200, 0.0],
    [1e-110, 3.0, 0.0, 3e-220, 0.0],
    [1e-310, 1.0, 1e-310, 1.0, -7.138013788281542e-308],
];

fn assert_near(got: f64, expected: f64, case: [f64; 5]) {
    let is_near = got == expected || (got / expected - 1.0).abs() < 1e-13;
    assert!(is_near || expected.is_nan(), "{got} is not {expected} for {case:?}");
}

#[test]
fn a_power_and_its_derivatives_are_right_at_the_edges() {
    // Each operand differs by row or is the same in all. Every row has the same numbers.
    for (base, exponent) in [("a", "b"), ("a[1]", "b"), ("a", "b[1]")] {
        let model = format!(
            "data w: real[N]\nparam a: real[N]\nparam b: real[N]\n\
            target += sum(w * {base}^{exponent})\n"
        );
        for rows in [1, 13, 131] {
            let case = Case::of(&model, &json!({ "w": vec![1.0; rows] }));
            let compiled = case.compile(true);
            let posterior = case.posterior(&compiled);
            for known @ [a, b, power, in_a, in_b] in KNOWN {
                let got = evaluate(&posterior, &[vec![a; rows], vec![b; rows]].concat());
                let mean = |values: &[f64]| values.iter().sum::<f64>() / rows as f64;
                assert_near(got.density / rows as f64, power, known);
                assert_near(mean(&got.gradient[..rows]), in_a, known);
                assert_near(mean(&got.gradient[rows..]), in_b, known);
            }
        }
    }
}

#[test]
fn rows_at_the_edges_leave_their_neighbours_alone() {
    let model = "data w: real[N]\nparam a: real[N]\ntarget += sum(a^w)\n";
    let rows = Vec::from_iter(KNOWN.into_iter().cycle().take(141));
    let case = Case::of(model, &json!({ "w": Vec::from_iter(rows.iter().map(|row| row[1])) }));
    let bases = Vec::from_iter(rows.iter().map(|row| row[0]));
    let got = evaluate(&case.posterior(&case.compile(true)), &bases);
    for (&got, known) in got.gradient.iter().zip(rows) {
        assert_near(got, known[3], known);
    }
}
