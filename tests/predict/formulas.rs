//! Models that are written from formulas, against estimates that have closed forms.

use super::*;

/// The summary's variables, from a fit to `rows`.
fn fitted(rows: &str, arguments: &str) -> (Project, Value) {
    let project = Project::holding(&[("rows.csv", rows)]);
    project.expect(0, &format!("forge new m --data rows.csv --formula {arguments}"));
    assert!(project.forge(0, "check m/model.bfm --data rows.csv").1.contains("no problems"));
    project.forge(0, "fmt --check m/model.bfm");
    project.forge(0, "run m/model.bfm --data rows.csv --seed 1 --chains 2 --draws 500 --out run");
    let variables = project.json("summary run")["variables"].take();
    (project, variables)
}

/// Within a third of a posterior standard deviation.
#[track_caller]
fn assert_estimates(variables: &Value, wanted: &[(&str, f64)]) {
    for (name, wanted) in wanted {
        let [mean, sd] = ["mean", "sd"].map(|field| variables[name][field].as_f64().expect(name));
        assert!((mean - wanted).abs() < sd / 3.0, "{name} is {mean} ± {sd}, not {wanted}");
    }
}

fn table(header: &str, count: usize, row: impl Fn(usize) -> String) -> String {
    (0..count).fold(format!("{header}\n"), |text, at| text + &row(at) + "\n")
}

/// Each row has a twin with the opposite error, so that least squares gives the true values.
fn error(row: usize) -> f64 {
    (row as f64 / 2.0).floor().sin() * if row.is_multiple_of(2) { 1.0 } else { -1.0 }
}

#[test]
fn coefficients_are_in_the_data_s_units_by_name() {
    let rows = table("rank,Sex,start year,pay", 240, |row| {
        let (rank, is_male, year) = (row / 2 % 3, row / 6 % 2, 1980 + row / 12);
        let pay = 400 * year
            + [0, 20_000, 50_000][rank]
            + is_male * (1000 + 3000 * usize::from(rank == 2));
        format!(
            "{},{},{year},{}",
            ["junior", "assoc", "full"][rank],
            ["F", "M"][is_male],
            pay as f64 + 2000.0 * error(row)
        )
    });
    let formula = r#"'pay ~ factor(rank, c("junior", "assoc", "full")) * sex + `start year`'"#;
    let (project, found) = fitted(&rows, formula);
    let ranks =
        [("b_rank_assoc", 20_000.0), ("b_rank_full", 50_000.0), ("b_rank_full_sex_M", 3000.0)];
    assert_estimates(&found, &ranks);
    assert_estimates(&found, &[("intercept", 0.0), ("b_start_year", 400.0), ("b_sex_M", 1000.0)]);
    project.write("new.csv", "rank,sex,start year\nfull,M,2000\n");
    assert_estimates(
        &project.json("predict run --data new.csv --expected")["variables"],
        &[("pay[1]", 854_000.0)],
    );
}

#[test]
fn each_family_has_its_link() {
    // In the second group the odds, and the rate for each hour, are three times those in the first.
    let rows = table("g,hit,hits,n,hours,grade,size", 400, |row| {
        let (g, rest) = (row % 2, row / 2 % 4);
        let hit = usize::from(rest < 2 + g);
        let size = (1 + 2 * g) as f64 * [0.5, 0.8, 1.25, 2.0][rest];
        format!(
            "{},{},{},{},{},{hit},{size}",
            ["a", "b"][g],
            ["no", "yes"][hit],
            (1 + rest) * (2 + g),
            4 * (1 + rest),
            2 - g
        )
    });
    let cases = [
        ("'hit ~ g' --family bernoulli", 3.0),
        ("'grade ~ g' --family binomial", 3.0),
        ("'cbind(hits, n - hits) ~ g' --family binomial", 3.0),
        ("'hits | trials(n) ~ g' --family binomial", 3.0),
        ("'hits ~ g + offset(log(hours))' --family poisson", 3.0),
        ("'hits ~ g' --family neg_binomial", 1.5),
        ("'size ~ g' --family gamma", 3.0),
        ("'size ~ g' --family lognormal", 3.0),
        ("'log(size) ~ g' --family student_t", 3.0),
        ("'grade ~ g' --family ordinal", 3.0f64),
    ];
    for (arguments, ratio) in cases {
        assert_estimates(&fitted(&rows, arguments).1, &[("b_g_b", ratio.ln())]);
    }
}

#[test]
fn slopes_vary_by_group_and_a_smooth_follows_a_curve() {
    let rows = table("g,x,y,wave", 320, |row| {
        let (g, x) = (row / 40, (row / 2 % 20) as f64 / 3.0);
        let y = (g as f64).sin() + (2.0 + (g as f64 - 3.5) / 4.0) * x;
        format!("s{g},{x},{},{}", y + 0.2 * error(row), x.sin() + 0.2 * error(row))
    });
    for bar in ["|", "||"] {
        let (project, found) = fitted(&rows, &format!("'y ~ x + (1 + x {bar} g)'"));
        assert_estimates(&found, &[("b_x", 2.0)]);
        project.write("new.csv", "g,x\ns7,3\n");
        let predicted = project.json("predict run --data new.csv --expected");
        assert_estimates(&predicted["variables"], &[("y[1]", 7f64.sin() + 8.625)]);
    }
    let (project, _) = fitted(&rows, "'wave ~ s(x)'");
    project.write("new.csv", "x\n1.5\n4.5\n");
    let predicted = project.json("predict run --data new.csv --expected");
    for (name, x) in [("wave[1]", 1.5f64), ("wave[2]", 4.5)] {
        assert!((predicted["variables"][name]["mean"].as_f64().unwrap() - x.sin()).abs() < 0.02);
    }
}

#[test]
fn labels_and_dates_keep_their_meaning() {
    let rows = table("blood,day,dots,ok", 120, |row| {
        let ok = row / 2 % 4 < 1 + 2 * (row % 2);
        format!(
            "{},2024-03-{:02},{},{}",
            ["A+", "A-"][row % 2],
            1 + row / 8,
            [".", "1", "2"][row % 3],
            if ok { "Yes" } else { "no" }
        )
    });
    let (project, found) = fitted(&rows, "'ok ~ blood + day' --family bernoulli");
    assert_estimates(&found, &[("b_blood_A_minus", 9f64.ln())]);
    project.write("new.csv", "blood,day\nA+,2024\n");
    assert!(project.forge(1, "predict run --data new.csv").1.contains("the fit had dates"));
    assert!(project.forge(1, "new other --data rows.csv --formula day~dots").1.contains("`NA`"));
}

#[test]
fn a_faulty_formula_says_why_and_writes_nothing() {
    let project = Project::holding(&[("rows.csv", "g,x,y\na,0,1.5\nb,2,2\na,3,-1\n")]);
    let cases = [
        ("'y ~ z'", "`z`"),
        ("'y ~ log(x)'", "where `x` is 0"),
        ("'y ~ (0 | g)'", "no effect"),
        ("'y ~ (1 | g) + (x | g)'", "repeats an effect"),
        ("'y ~ x^2'", "I(x^2)"),
        ("'y ~ x + I(2 * x)'", "follows from the terms before it"),
        ("'y ~ x' --family poisson", "must be a count"),
        ("'g ~ x' --family ordinal", "in a known order"),
        ("'y ~ log(g)'", "holds labels"),
        ("'y ~ x + 1 | g'", "in brackets"),
    ];
    for (arguments, words) in cases {
        let said =
            project.expect(1, &format!("forge new m --data rows.csv --formula {arguments}")).1;
        assert!(said.contains(words) && !project.has("m"), "{arguments}: {said}");
    }
    let typed = ":data rows.csv\n:formula y > 0 ~ x --family bernoulli\n:fit --draws 50\n";
    project.write("typed", typed);
    assert!(project.expect(0, "forge repl < typed").0.contains("bernoulli_logit(eta)"));
}
