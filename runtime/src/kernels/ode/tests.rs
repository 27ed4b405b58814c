use libm::{cos, exp, sin};

use super::dormand_prince::inverse_fifth_root;
use super::*;

struct Solution {
    status: Status,
    rows: Vec<f64>,
    evaluations: usize,
}

impl Solution {
    fn failed(&self) -> bool {
        self.status == Status::Failed && self.rows.iter().all(|y| y.is_nan())
    }

    #[track_caller]
    fn assert_near(&self, expected: impl IntoIterator<Item = f64>, tolerance: f64) {
        let expected: Vec<f64> = expected.into_iter().collect();
        assert_eq!((self.status, self.rows.len()), (Status::Done, expected.len()));
        for (found, expected) in self.rows.iter().zip(expected) {
            assert!((found - expected).abs() <= tolerance, "{found} is not {expected}");
        }
    }
}

type Equations = fn(f64, &[f64], &mut [f64]);

fn solve_with(
    solver: &mut Solver,
    f: Equations,
    start: &[f64],
    start_time: f64,
    times: &[f64],
    [rtol, atol]: [f64; 2],
) -> Solution {
    let problem = Problem { start, states: start.len(), start_time, times, rtol, atol };
    solve_switched(solver, f, &[], &problem)
}

/// The value of a comparison with zero, and whether it depends on the time alone.
type Comparison = (fn(f64, &[f64]) -> f64, bool);

fn solve_switched(
    solver: &mut Solver,
    f: Equations,
    comparisons: &[Comparison],
    problem: &Problem,
) -> Solution {
    let Problem { start, start_time, times, .. } = *problem;
    let n = start.len();
    let (mut point, mut slope) = (vec![0.0; Query::WORDS + n], vec![f64::NAN; n]);
    let (mut rows, mut evaluations) = (vec![77.0; n * times.len()], 0);
    let mut status = solver.begin(problem, &mut point, &mut rows);
    while status == Status::Evaluate {
        let (t, y) = (point[Query::Time as usize], &point[Query::WORDS..]);
        assert!((start_time..=times[times.len() - 1]).contains(&t));
        f(t, y, &mut slope);
        let switches = Vec::from_iter(comparisons.iter().flat_map(|&(value, is_timed)| {
            let kind = SwitchKind { is_timed, ..SwitchKind::default() };
            [value(t, y), f64::from(value(t, y) > 0.0), kind.word()]
        }));
        let answer = Answer { slope: &slope, switches: &switches, ..Answer::default() };
        status = solver.advance(&mut point, &answer, &mut rows);
        evaluations += 1;
    }
    Solution { status, rows, evaluations }
}

fn solve(
    f: Equations,
    start: &[f64],
    start_time: f64,
    times: &[f64],
    tolerances: [f64; 2],
) -> Solution {
    solve_with(&mut Solver::default(), f, start, start_time, times, tolerances)
}

const USUAL: [f64; 2] = [1e-6; 2];
const DECAY: Equations = |_, y, slope| slope[0] = -y[0];
const SPRING: Equations = |_, y, slope| [slope[0], slope[1]] = [y[1], -y[0]];

#[test]
fn error_follows_the_tolerance_at_fifth_order_cost() {
    let times: Vec<f64> = (1..=200).map(|i| f64::from(i) / 20.0).collect();
    for tolerance in [1e-4, 1e-6, 1e-9, 1e-12] {
        let solution = solve(SPRING, &[0.0, 1.0], 0.0, &times, [tolerance; 2]);
        solution.assert_near(times.iter().flat_map(|&t| [sin(t), cos(t)]), 20.0 * tolerance);
        assert!((solution.evaluations as f64) < 20.0 * libm::pow(tolerance, -0.2));
    }
}

#[test]
fn the_rough_root_is_within_seven_percent() {
    for x in (-2000..2000).map(|i| exp(f64::from(i) / 7.0)) {
        assert!((inverse_fifth_root(x) * libm::pow(x, 0.2) - 1.0).abs() < 0.07);
    }
}

#[test]
fn the_interpolant_is_exact_for_quartics() {
    let times = [-0.9, -0.2, 0.4, 1.3, 3.0];
    solve(|t, _, slope| slope[0] = 4.0 * t * t * t, &[1.0], -1.0, &times, [1e-2; 2])
        .assert_near(times.map(|t| t * t * t * t), 1e-12);
}

#[test]
fn nonlinear_growth_and_its_sensitivity_match_the_closed_form() {
    let logistic: Equations = |_, y, slope| {
        slope[0] = y[0] * (1.0 - y[0]);
        slope[1] = slope[0] + (1.0 - 2.0 * y[0]) * y[1];
    };
    let times = [0.5, 2.0, 4.5, 12.0];
    let exact = times.map(|t| (t, 1.0 / (1.0 + 99.0 * exp(-t))));
    for tolerances in [[1e-9, 1e-9], [1e-9, 0.0], [0.0, 1e-9]] {
        solve(logistic, &[0.01, 0.0], 0.0, &times, tolerances)
            .assert_near(exact.into_iter().flat_map(|(t, y)| [y, t * y * (1.0 - y)]), 1e-7);
    }
}

#[test]
fn idle_components_do_not_dilute_the_error() {
    let padded: Equations = |t, y, slope| {
        slope.fill(0.0);
        DECAY(t, y, slope);
    };
    let alone = solve(DECAY, &[1.0], 0.0, &[5.0], USUAL);
    assert_eq!(solve(padded, &[1.0; 100], 0.0, &[5.0], USUAL).rows[0], alone.rows[0]);
}

#[test]
fn times_may_repeat_equal_the_start_or_be_absent() {
    let times = [1e9, 1e9, 1e9_f64.next_up(), 1e9 + 1.0, 1e9 + 1.0];
    for count in 0..=times.len() {
        let expected = times[..count].iter().map(|t| exp(1e9 - t));
        solve(DECAY, &[1.0], 1e9, &times[..count], USUAL).assert_near(expected, 1e-5);
    }
    solve(DECAY, &[0.0], 0.0, &[1e-320, 1e300], USUAL).assert_near([0.0; 2], 0.0);
    solve(DECAY, &[], 0.0, &[1.0], USUAL).assert_near([], 0.0);
}

#[test]
fn shorter_steps_get_past_a_jump_and_a_stray_nan() {
    solve(|t, _, slope| slope[0] = f64::from(t > 1.0), &[0.0], 0.0, &[3.0], [1e-8; 2])
        .assert_near([2.0], 1e-5);
    let guarded: Equations = |_, y, slope| slope[0] = -y[0].sqrt() * y[0].sqrt();
    solve(guarded, &[1.0], 0.0, &[100.0], USUAL).assert_near([0.0], 1e-6);
}

#[test]
fn bad_arguments_fail_at_once() {
    for (start, start_time, times, tolerances) in [
        (1.0, 0.0, [2.0, 1.0], USUAL),
        (1.0, 1.5, [1.0, 2.0], USUAL),
        (1.0, 0.0, [1.0, f64::INFINITY], USUAL),
        (1.0, f64::NAN, [1.0, 2.0], USUAL),
        (f64::NAN, 0.0, [1.0, 2.0], USUAL),
        (1.0, 0.0, [1.0, 2.0], [0.0, 0.0]),
        (1.0, 0.0, [1.0, 2.0], [-1e-6, 1.0]),
        (1.0, 0.0, [1.0, 2.0], [1e-6, f64::NAN]),
    ] {
        let solution = solve(DECAY, &[start], start_time, &times, tolerances);
        assert!(solution.failed() && solution.evaluations == 0);
    }
}

#[test]
fn hopeless_equations_fail_in_bounded_time_and_leave_no_trace() {
    let hopeless: [Equations; 5] = [
        |t, y, slope| slope[0] = 1e9 * (cos(t) - y[0]),
        |_, y, slope| slope[0] = y[0] * y[0],
        |_, y, slope| slope[0] = 1e3 * y[0],
        |t, _, slope| slope[0] = (-t).sqrt(),
        |_, _, slope| slope[0] = f64::INFINITY,
    ];
    let fresh = solve(SPRING, &[0.0, 1.0], 0.0, &[3.0], USUAL);
    let solver = &mut Solver::default();
    for f in hopeless {
        let solution = solve_with(solver, f, &[1.0], 0.0, &[0.0, 0.5, 2.0], USUAL);
        assert!(solution.failed() && solution.evaluations < 101_000);
        assert_eq!(solve_with(solver, SPRING, &[0.0, 1.0], 0.0, &[3.0], USUAL).rows, fresh.rows);
    }
}

fn from_zero<'a>(start: &'a [f64], times: &'a [f64]) -> Problem<'a> {
    Problem { start, states: start.len(), start_time: 0.0, times, rtol: 1e-6, atol: 0.0 }
}

#[test]
fn following_the_scale_costs_little_more_than_an_absolute_tolerance() {
    // Lotka and Volterra's equations, with their sensitivity to the first rate.
    let predation: Equations = |_, y, slope| {
        let (growth, decline) = (0.55 - 0.028 * y[1], 0.024 * y[0] - 0.8);
        [slope[0], slope[1]] = [growth * y[0], decline * y[1]];
        slope[2] = growth * y[2] - 0.028 * y[0] * y[3] + y[0];
        slope[3] = 0.024 * y[1] * y[2] + decline * y[3];
    };
    let [absolute, scaled] = [1e-6, 0.0].map(|atol| {
        solve(predation, &[34.0, 5.9, 0.0, 0.0], 0.0, &[20.0], [1e-6, atol]).evaluations
    });
    assert!(10 * scaled <= 11 * absolute, "{scaled} against {absolute}");
}

#[test]
fn the_steps_do_not_depend_on_the_units() {
    let [whole, tiny] = [1.0, 2f64.powi(-100)].map(|unit| {
        let solution = solve(DECAY, &[unit], 0.0, &[100.0], [1e-6, 0.0]);
        solution.rows[0] / unit
    });
    assert!(whole == tiny && (whole * exp(100.0) - 1.0).abs() < 1e-4, "{whole} and {tiny}");
}

#[test]
fn an_event_is_found_to_the_last_place_in_few_evaluations() {
    let solver = &mut Solver::default();
    let late: Equations = |t, _, slope| slope[0] = f64::from(t > 1.3);
    let solution =
        solve_switched(solver, late, &[(|t, _| t - 1.3, true)], &from_zero(&[0.0], &[5.0]));
    solution.assert_near([3.7], 1e-14);
    assert!(solution.evaluations < 70, "{}", solution.evaluations);

    let drain: Equations = |_, y, slope| slope[0] = if y[0] > 0.0 { -1.0 - y[0] } else { 0.0 };
    let solution =
        solve_switched(solver, drain, &[(|_, y| y[0], false)], &from_zero(&[1.0], &[5.0]));
    solution.assert_near([0.0], 1e-14);
    assert!(solution.evaluations < 120, "{}", solution.evaluations);
}

#[test]
fn sliding_fails_in_bounded_time() {
    let solver = &mut Solver::default();
    let sliding: Equations = |_, y, slope| slope[0] = if y[0] > 0.0 { -1.0 } else { 0.5 };
    let solution =
        solve_switched(solver, sliding, &[(|_, y| y[0], false)], &from_zero(&[1.0], &[5.0]));
    assert!(solution.failed() && solution.evaluations < 5_000, "{}", solution.evaluations);
}
