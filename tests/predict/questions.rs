//! Questions to a saved run: `--expr`, `--with`, `--expected`, `export` and the REPL.

use super::*;

const STATES: &str = "data state: index(S)[N] from \"state\" in survey\ndata y: real[N]\n\
                      param a: real[S] ~ normal(0, 100)\ny ~ normal(a[state], 0.05)\n";

fn surveyed() -> Project {
    let rows = format!("state,y\n{}", "OH,1\nTX,2\n\"U,T\",5\n".repeat(4));
    let project = Project::holding(&[("model.bfm", STATES), ("survey.csv", &rows)]);
    project.forge(0, "run model.bfm --data survey.csv --seed 1 --out run");
    project
}

fn json_of(project: &Project, script: &str) -> Value {
    serde_json::from_str(&project.expect(0, &format!("{script} --format json")).0).unwrap()
}

#[track_caller]
fn assert_near(found: &Value, wanted: f64, within: f64) {
    assert!((found.as_f64().unwrap() - wanted).abs() < within, "{found} is not {wanted}");
}

#[test]
fn an_expression_has_its_interval_in_every_format() {
    let (project, ask) = (surveyed(), r#"run --expr 'gap = a["U,T"] - a["OH"]'"#);
    let gap =
        &json_of(&project, &format!("forge summary {ask} --interval 0.95"))["variables"]["gap"];
    let half = 1.959964 * 0.05 / 2f64.sqrt();
    assert_near(&gap["lower"], 4.0 - half, 0.008);
    assert_near(&gap["upper"], 4.0 + half, 0.008);

    let table = project.expect(0, &format!("forge summary {ask} --interval 0.95 --format csv")).0;
    let lines = Vec::from_iter(table.lines());
    assert!(lines[0].starts_with("variable,mean,sd,") && lines[0].ends_with(",lower,upper"));
    assert!(lines[3].starts_with("\"a[U,T]\",") && lines[4].ends_with(&gap["upper"].to_string()));

    project.expect(0, &format!("forge export {ask} > draws.csv"));
    let columns = project.columns("draws.csv");
    let names = Vec::from_iter(columns.iter().map(|column| &column.0));
    assert_eq!(names, ["chain__", "draw__", "a[OH]", "a[TX]", "a[U,T]", "gap"]);
    assert!((0..4000).all(|row| columns[5].1[row] == columns[4].1[row] - columns[2].1[row]));
    let first = project.columns("run/chain-1.csv").into_iter().find(|column| column.0 == "a.1");
    assert_eq!(columns[2].1[..1000], first.unwrap().1);

    project.write("mean.bfm", "data gap: real[N]\noutput m = mean(gap)");
    project.expect(0, &format!("forge export {ask} --only gap --out draws.parquet"));
    project.forge(0, "run mean.bfm --data draws.parquet --chains 1 --draws 4 --out mean");
    assert_near(
        &project.json("summary mean")["variables"]["m"]["mean"],
        gap["mean"].as_f64().unwrap(),
        1e-12,
    );

    let said = project.expect(1, r#"forge summary run --expr 'a["Oh"]'"#).1;
    assert!(said.contains("did you mean `OH`"), "{said}");
    assert!(project.expect(0, r#"echo 'a["TX"] > a["OH"]' | forge repl run"#).0.contains(" 1.00"));
}

#[test]
fn more_lines_read_more_data_and_may_not_change_the_model() {
    let project = surveyed();
    let cells = "data cell: index(S)[M] from \"state\" in census\ndata n: real[M]\n";
    project.write("post.bfm", &format!("{cells}output all = sum(n * a[cell]) / sum(n)"));
    project.write("cells.csv", "state,n\nTX,10\nOH,60\nTX,30\n");
    let found = project.json("predict run --with post.bfm --data census=cells.csv");
    assert_eq!(found["variables"].as_object().unwrap().len(), 1);
    assert_near(&found["variables"]["all"]["mean"], 1.4, 0.002);

    assert!(
        project.forge(1, "predict run --with post.bfm --data cells.csv").1.contains("census=FILE")
    );
    project.write("census.csv", "state,n\nTX,1\nOH,NA\n");
    project.forge(1, "predict run --with post.bfm --data census.csv");
    let found = project.json("predict run --with post.bfm --data census.csv --drop-missing");
    assert_near(&found["variables"]["all"]["mean"], 2.0, 0.002);
    project.write("census.csv", "state,n\nAK,1\n");
    assert!(project.forge(1, "predict run --with post.bfm --data census.csv").1.contains("`AK`"));
    project.write("post.bfm", "data n: real[N]\noutput all = sum(n * a[state]) / sum(n)");
    let found = project.json("predict run --with post.bfm --data cells.csv");
    assert_near(&found["variables"]["all"]["mean"], 1.4, 0.002);
    project.forge(1, "predict run --with post.bfm --data survey.csv");
    project.write("post.bfm", "a ~ normal(0, 1)\noutput o = 1");
    assert!(project.forge(1, "predict run --with post.bfm").1.contains("predict::question"));
}

#[test]
fn an_expected_value_is_the_mean_of_the_draws() {
    let cases = [
        ("real", "normal(p, 2)"),
        ("real", "lognormal(p, 0.5)"),
        ("real", "gamma(3, p)"),
        ("real", "weibull(1.5, p)"),
        ("real", "student_t(5, p, 1)"),
        ("real", "weighted(2, exponential(p))"),
        ("real", "mixture([0.3, 0.7], normal([p, 4], 1))"),
        ("int", "poisson_log(p)"),
        ("int", "neg_binomial_log(p, 3)"),
        ("int", "binomial_logit(7, p)"),
        ("int", "bernoulli_logit(p)"),
        ("int", "zero_inflated(0.3, poisson(4 * p))"),
    ];
    let lines = cases.iter().enumerate().map(|(at, (kind, distribution))| {
        format!("data y{at}: {kind} from \"y\"\ny{at} ~ {distribution}\n")
    });
    let project = Project::new(json!({ "y": 1 }));
    project
        .write("model.bfm", &format!("param p ~ normal(0.8, 1e-6)\n{}", String::from_iter(lines)));
    project.forge(0, "run model.bfm --data data.json --seed 1 --draws 5000 --out run");
    let [drawn, expected] =
        ["", " --expected"].map(|flag| project.json(&format!("predict run{flag}")));
    for at in 0..cases.len() {
        let [drawn, expected] = [&drawn, &expected].map(|all| &all["variables"][format!("y{at}")]);
        assert_near(&expected["sd"], 0.0, 1e-4);
        assert_near(
            &expected["mean"],
            drawn["mean"].as_f64().unwrap(),
            drawn["sd"].as_f64().unwrap() / 35.0,
        );
    }

    project.write("model.bfm", "data y: real\nparam p ~ normal(0, 1)\ny ~ cauchy(p, 1)");
    project.forge(0, "run model.bfm --data data.json --seed 1 --out heavy");
    assert!(project.forge(1, "predict heavy --expected").1.contains("predict::expected"));
}

#[test]
fn a_censored_outcome_is_predicted_whole_and_with_no_flag() {
    let project =
        Project::new(json!({ "t": [1, 2, 3, 6], "alive": [0, 0, 1, 1], "x": [1, 1, 1, 1] }));
    let model = "data t: real[N]\ndata alive: int[N]\ndata x: real[N]\nparam rate ~ gamma(6, 4)\n\
                 t ~ censored(exponential(rate * x), right = alive)";
    project.write("model.bfm", model);
    project.write("new.csv", "x\n2\n");
    project.forge(0, "run model.bfm --data data.json --seed 1 --out run");
    // The rate is gamma(6 + 2, 4 + 12), so that the mean of its inverse is 16 / 7.
    for flag in ["", " --expected"] {
        let found = project.json(&format!("predict run --data new.csv{flag}"));
        assert_near(&found["variables"]["t[1]"]["mean"], 8.0 / 7.0, 0.09);
    }
}

#[test]
fn the_prior_and_calibration_need_no_outcome() {
    let project = Project::new(json!({ "x": [1, 2, 3] }));
    let model =
        |prior: &str| format!("data x: real[N]\ndata y: real[N]\n{prior}\ny ~ normal(b * x, 1)");
    project.write("model.bfm", &model("param b ~ normal(0, 2)"));
    project.forge(0, "run model.bfm --data data.json --prior --seed 1 --out run");
    assert_near(&project.json("predict run")["variables"]["y[3]"]["sd"], 37f64.sqrt(), 0.4);
    assert!(
        project.forge(1, "run model.bfm --data data.json --out other").1.contains("data::missing")
    );

    assert!(project.forge(1, "summary run --expr mean(y)").1.contains("its data has no `y`"));
    project.write("own.bfm", "data y: real[J]\nparam a: real[J] ~ normal(0, 1)\ny ~ normal(a, 1)");
    assert!(project.forge(1, "run own.bfm --prior --out other").1.contains("nothing gives `J`"));

    let calibrate = "calibrate model.bfm --data data.json --seed 1 --simulations 150 --warmup 150";
    let found = &project.json(calibrate)["variables"]["b"];
    assert_eq!(found["suspect"], false);
    assert_near(&found["coverage_90"], 0.9, 0.08);

    // Its draws are four times as wide as its density says.
    let wrong = "dist off(y | mu) { logpdf(normal(mu, 1), y) } draw { draw(normal(mu, 4)) }";
    project.write(
        "model.bfm",
        &model(&format!("{wrong}\nparam b ~ normal(0, 2)"))
            .replace("y ~ normal(b * x, 1)", "y ~ off(b * x)"),
    );
    assert!(project.forge(0, calibrate).1.contains("the ranks of b are uneven"));
}
