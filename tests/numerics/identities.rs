//! Results that are exact, or known in closed form where no reference table reaches.

use serde_json::{Value, json};

use crate::forge;

/// Checks that each claim holds. They may use `one`, a parameter at 1, to keep from being folded.
fn assert_all(claims: &[&str]) {
    let terms: String = claims
        .iter()
        .zip(1..)
        .map(|(claim, i)| format!("target += w[{i}] * ({claim})\n"))
        .collect();
    let model = format!("param one\nparam w: real[{}]\n{terms}", claims.len());
    let at = json!({ "one": 1, "w": vec![0; claims.len()] }).to_string();
    let files = [("model.bfm", &model[..]), ("at.json", &at[..])];
    let (_, printed) = forge(&["eval", "model.bfm", "--at", "at.json"], &files);
    let printed: Value = serde_json::from_str(&printed).unwrap();
    for (i, claim) in claims.iter().enumerate() {
        assert_eq!(printed["gradient"]["w"][i], 1.0, "{claim}");
    }
}

#[test]
fn logarithms_are_exact_at_powers_of_their_base() {
    assert_all(&[
        "sum([log2(one * 2^k) != k for k in -1022:1023]) == 0",
        "sum([log10(one * 10^k) != k for k in -300:300]) == 0",
        "log10(one * 1000) == 3 && log10(one * 1e-5) == -5 && log10(one * 1e23) == 23",
        "log10(one * 999.99999999999) < 3",
    ]);
}

#[test]
fn rounding_takes_halves_away_from_zero() {
    assert_all(&[
        "round(one * 0.5) == 1 && round(one * 2.5) == 3 && round(one * -2.5) == -3",
        "round(one * 4503599627370497.0) == 4503599627370497.0",
        "round(one * inf) == inf && sign(one * 0) == 0",
    ]);
}

#[test]
fn ints_stay_exact() {
    assert_all(&[
        "abs(-9007199254740993) % 10 == 3",
        "max(9007199254740992, 9007199254740993) % 10 == 3",
        "min(9007199254740995, 9007199254740993) % 10 == 3",
    ]);
}

#[test]
fn what_has_no_value_is_nan() {
    let nan = "log(-one)";
    let faulty = [
        format!("min({nan}, 1)"),
        format!("min(1, {nan})"),
        format!("max({nan}, 1)"),
        format!("max(1, {nan})"),
        format!("abs({nan})"),
        format!("sign({nan})"),
        format!("round({nan})"),
        format!("log_add_exp({nan}, 1)"),
        format!("log_add_exp(1, {nan})"),
        format!("lbeta({nan}, 0)"),
        format!("lbeta(0, {nan})"),
        format!("lchoose({nan}, 0)"),
        format!("normal_quantile({nan})"),
        format!("log_cdf(binomial_logit(5, {nan}), 2)"),
        format!("log_ccdf(poisson_log({nan}), 2)"),
        format!("log_ccdf(neg_binomial_log({nan}, 2), 2)"),
        "normal_quantile(1.5 * one)".into(),
        "logit(1.5 * one)".into(),
        "log1m_exp(one)".into(),
        "log_diff_exp(0, one)".into(),
        "digamma(-one)".into(),
        "lbeta(-one, 3)".into(),
        "log_cdf(beta_binomial(1000001, one, 2), 5)".into(),
    ];
    let claims = faulty.map(|value| format!("{value} != {value}"));
    assert_all(&claims.each_ref().map(String::as_str));
}

#[test]
fn vast_shapes_reach_their_limits() {
    let close = [
        ("log_cdf(gamma(1e30 * one, 1), 1e30)", "log(0.5)"),
        ("log_ccdf(gamma(2^100 * one, 1), 2^100 + 2^51)", "log(normal_cdf(-2))"),
        ("log_cdf(beta(1e30 * one, 1e30), 0.5)", "log(0.5)"),
        ("log_cdf(student_t(1e300 * one, 0, 1), -3)", "log(normal_cdf(-3))"),
        ("log_cdf(neg_binomial(9, 1e300 * one), 1)", "log(10) - 9"),
        ("log_cdf(skew_normal(0, 1, 1e300 * one), 1)", "log(erf(sqrt(0.5)))"),
        ("log_cdf(beta_binomial(1000000, one, 1), 9)", "log(10 / 1000001)"),
        ("logpdf(beta_binomial(1000000000000000000, one, 1), 500000)", "-log(1e18)"),
        ("log_ccdf(poisson(1e14 * one), 100000000000000)", "log(0.5 - 2e-7 / 3 / sqrt(2 * pi))"),
    ];
    let claims = close.map(|(got, want)| format!("abs({got} / ({want}) - 1) < 1e-10"));
    assert_all(&claims.each_ref().map(String::as_str));
}
