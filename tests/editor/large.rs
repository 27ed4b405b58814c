//! Models of thousands of statements, whose code is cut into many functions and passes.

use forge::ndarray::Array1;
use forge::{Model, Values};

const ROWS: usize = 300;

#[test]
fn two_thousand_statements_give_the_closed_form() {
    let series = 0..670;
    let mut text = String::from("param s\n");
    let (mut data, mut point) = (Values::new(), Values::new().scalar("s", 2.0));
    let (mut density, mut by_scale, mut by_mean) = (0.0, 0.0, Vec::new());
    for n in series.clone() {
        // Every other series has an axis of its own, and the rest share one.
        let rows = if n % 2 == 0 { "N".into() } else { format!("N{n}") };
        text += &format!("data y{n}: real[{rows}]\nparam m{n}: real[{rows}]\n");
        text += &format!("y{n} ~ normal(m{n}, s)\n");
        let y = Array1::from_shape_fn(ROWS, |row| ((n * ROWS + row) as f64).sin());
        let mean = Array1::from_elem(ROWS, n as f64 / 1000.0);
        let z = (&y - &mean) / 2.0;
        density -= z.dot(&z) / 2.0 + ROWS as f64 * (2.0 * std::f64::consts::TAU.sqrt()).ln();
        by_scale += (z.dot(&z) - ROWS as f64) / 2.0;
        by_mean.push(z / 2.0);
        (data, point) = (data.array(&format!("y{n}"), &y), point.array(&format!("m{n}"), &mean));
    }
    let model = Model::compile(&text).unwrap();
    let found = model.bind(&data).unwrap().evaluate(&point).unwrap();
    assert!((found.log_density() / density - 1.0).abs() < 1e-12);
    assert!((found.gradient("s").unwrap()[[]] / by_scale - 1.0).abs() < 1e-12);
    for (n, expected) in series.zip(by_mean) {
        let errors = &found.gradient(&format!("m{n}")).unwrap() - &expected;
        assert!(errors.iter().all(|error| error.abs() < 1e-14), "m{n}");
    }
}

#[test]
fn one_pass_adds_up_hundreds_of_totals() {
    let column = |n: usize| Array1::from_shape_fn(5000, |row| ((n * row) as f64).cos());
    let (mut text, mut terms) = (String::new(), Vec::new());
    let (mut data, mut point, mut rate) = (Values::new(), Values::new(), Array1::zeros(5000));
    for n in 0..200 {
        text += &format!("data x{n}: real[N]\nparam b{n}\n");
        terms.push(format!("b{n} * x{n}"));
        data = data.array(&format!("x{n}"), &column(n));
        point = point.scalar(&format!("b{n}"), 0.01);
        rate.scaled_add(0.01, &column(n));
    }
    text += &format!("shard x0\ntarget += sum(exp({}))", terms.join(" + "));
    let model = Model::compile(&text).unwrap();
    let found = model.bind(&data).unwrap().evaluate(&point).unwrap();
    for n in 0..200 {
        let expected = column(n).dot(&rate.mapv(f64::exp));
        assert!((found.gradient(&format!("b{n}")).unwrap()[[]] - expected).abs() < 1e-8, "b{n}");
    }
}

#[test]
fn two_thousand_costly_distributions_are_within_the_limits() {
    let text = "param s ~ exponential(1)\n".to_owned() + &"1 ~ student_t(s, 0, s)\n".repeat(2000);
    let analysis = forge_front::check::analyse("m.bfm", text, &mut |_| unreachable!());
    assert_eq!(analysis.diagnostics, []);
}
