//! Values and derivatives against the reference table.

use serde_json::{Map, Value, json};

use crate::forge;
use crate::table::{Row, Section, sections};

const RELATIVE: f64 = 1e-10;
/// The rounding of a result that is a small difference of larger terms, relative to those terms.
const ROUNDING: f64 = 1e-13;

/// Evaluates a section in one model. The log density is a single sum, so each row's results are
/// read from the gradient: the value from a weight, and whether it is finite from another.
fn evaluate(section: &Section) -> Value {
    let n = section.rows.len();
    let mut model = String::new();
    let mut data = Map::new();
    let mut at = json!({ "weight": vec![1; n], "kind": vec![0; n] });
    for (i, formal) in section.formals.iter().enumerate() {
        let name = formal.name;
        let column = section.rows.iter().map(|row| row.arguments[i]);
        if formal.is_int {
            model += &format!("data {name}: int[N]\n");
            data.insert(name.into(), column.map(|x| x as i64).collect());
        } else {
            // A parameter cannot be infinite, but data plus a parameter can.
            model += &format!("data at_{name}: real[N]\nparam d_{name}: real[N]\n");
            model += &format!("let {name} = at_{name} + d_{name}\n");
            let number = |x: f64| if x.is_finite() { json!(x) } else { json!(x.to_string()) };
            data.insert(format!("at_{name}"), column.map(number).collect());
            at[format!("d_{name}")] = json!(vec![0; n]);
        }
    }
    model += &format!("let value = {}\n", section.expression);
    model += "param weight: real[N]\nparam kind: real[N]\n";
    model += "target += weight * (if abs(value) < inf { value } else { 0 })\n";
    model += "target += kind * ((value == inf) - (value == -inf) + 2 * (value != value))\n";
    let (data, at) = (Value::from(data).to_string(), at.to_string());
    let (_, printed) = forge(
        &["eval", "model.bfm", "--data", "data.json", "--at", "at.json"],
        &[("model.bfm", &model), ("data.json", &data), ("at.json", &at)],
    );
    serde_json::from_str::<Value>(&printed).unwrap()["gradient"].take()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| value.as_str().unwrap().parse().unwrap())
}

/// The size of the terms that a row's derivatives are made of. A function of one argument is
/// held to relative accuracy alone.
fn term_size(section: &Section, row: &Row) -> f64 {
    if section.formals.len() == 1 {
        return 0.0;
    }
    let elasticities =
        section.reals().zip(&row.derivatives).map(|((i, _), d)| d * row.arguments[i]);
    // Smaller derivatives may pass through an intermediate that underflows.
    let least = if is_density(section) { 1.0 } else { 1e-150 };
    elasticities.chain([row.value]).map(f64::abs).filter(|x| x.is_finite()).fold(least, f64::max)
}

fn is_density(section: &Section) -> bool {
    section.expression.starts_with("logpdf(")
}

fn mismatches(section: &Section) -> Vec<String> {
    let gradient = evaluate(section);
    let mut found = Vec::new();
    for (r, row) in section.rows.iter().enumerate() {
        let mut compare = |what: &str, got: f64, want: f64, slack: f64| {
            let allowed = RELATIVE * want.abs() + slack + 1e-305;
            if !(got == want || want.is_finite() && (got - want).abs() <= allowed) {
                let (expression, at) = (section.expression, &row.arguments);
                found.push(format!("{expression} at {at:?}: {what} is {got:e}, not {want:e}"));
            }
        };
        let value = match number(&gradient["kind"][r]) {
            0.0 => number(&gradient["weight"][r]),
            2.0 => f64::NAN,
            sign => sign * f64::INFINITY,
        };
        compare("the value", value, row.value, if is_density(section) { ROUNDING } else { 0.0 });
        for ((i, name), &want) in section.reals().zip(&row.derivatives) {
            if !want.is_nan() {
                let got = number(&gradient[format!("d_{name}")][r]);
                let slack = ROUNDING * term_size(section, row) / row.arguments[i].abs().max(1.0);
                compare(&format!("the derivative in {name}"), got, want, slack);
            }
        }
    }
    found
}

/// The compiler has separate code for ordinary arguments, which one extreme row turns off.
fn ordinary_part(mut section: Section) -> Section {
    let is_ordinary = |row: &Row| row.arguments.iter().chain([&row.value]).all(|x| x.abs() < 400.0);
    section.rows.retain(is_ordinary);
    section
}

fn check(chosen: impl Fn(&str) -> bool) {
    let selected = || sections().filter(|section| chosen(section.expression));
    let sections: Vec<Section> = selected().chain(selected().map(ordinary_part)).collect();
    assert!(!sections.is_empty());
    let found: Vec<String> = sections.iter().flat_map(mismatches).collect();
    assert!(found.is_empty(), "{} mismatches:\n{}", found.len(), found.join("\n"));
}

#[test]
fn functions() {
    check(|expression| expression.matches('(').count() == 1);
}

#[test]
fn log_densities() {
    check(|expression| expression.starts_with("logpdf("));
}

#[test]
fn lower_tails() {
    check(|expression| expression.starts_with("log_cdf("));
}

#[test]
fn upper_tails() {
    check(|expression| expression.starts_with("log_ccdf("));
}
