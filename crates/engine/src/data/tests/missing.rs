use super::*;

fn dropped(text: &str, files: Files) -> Dataset {
    load_with(text, files, Missing::Drop).unwrap_or_else(|error| panic!("{files:?}\n{error}"))
}

#[test]
fn dropping_gives_the_file_without_those_rows() {
    let text = "data g: index(J)[N]\ndata X: real[N, 2]\ndata n: int[N]";
    let clean = loaded(text, &[("d.csv", "g,X.1,X.2,n\nb,1,2,3\na,4,5,6")]);
    let json = r#"{"N": 5, "g": ["c", "b", null, "a", "d"], "n": [0, 3, 0, 6, "NA"],
                   "X": [[0, NaN], [1, 2], [0, 0], [4, 5], [0, 0]]}"#;
    let cases: [Files; 3] = [
        &[("d.csv", "g,X.1,X.2,n,note\nc,0,,0,\nb,1,2,3,NA\nNA,0,0,0,\na,4,5,6,\nd,NaN,0,NaN,")],
        &[("d.json", json)],
        &[("a.csv", "g\nc\nb\n\na\nd"), ("b.csv", "X.1,X.2,n\nNA,0,0\n1,2,3\n0,0,0\n4,5,6\n0,0,")],
    ];
    for files in cases {
        let dataset = dropped(text, files);
        assert_eq!(dataset.hash(), clean.hash(), "{files:?}");
        let messages: Vec<_> = dataset.warnings.iter().map(|warning| &warning.message).collect();
        assert_eq!(messages, ["dropped 3 of 5 rows for missing values, so `N` is 2"]);
    }
    assert_eq!(dropped(XY, &[("d.csv", "x,y\n1,2")]).warnings, []);
    assert_eq!(dropped("data x: real[N]", &[("d.csv", "x\n1\n\"\"\n")]).warnings.len(), 1);
}

#[test]
fn rows_go_along_every_axis_of_their_dimension() {
    let text = "data y: int[N]\ndata s: int[M]\ndata C: int[N, N]\ndata Z: int[M, N]";
    let json = r#"{"y": [1, null, 3], "s": [null, 2], "C": [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
                   "Z": [[1, 2, 3], [4, 5, 6]]}"#;
    let dataset = dropped(text, &[("d.json", json)]);
    assert_eq!((ints(&dataset, 2), ints(&dataset, 3)), (vec![1, 3, 7, 9], vec![4, 6]));
    assert_eq!(dataset.warnings.len(), 2);
}

#[test]
fn the_rows_that_stay_keep_their_lines() {
    let dataset = dropped(XY, &[("d.csv", "x,y\nNA,0\n1,2\n\n0,\n,0\n3,4\n")]);
    assert!(dataset.place(DataId(0), 0).ends_with("line 3, column x"));
    assert!(dataset.place(DataId(1), 1).ends_with("line 7, column y"));
    let error = load_with("data g: index(2)[N]", &[("d.csv", "g\nNA\n1\n3")], Missing::Drop);
    assert!(error.unwrap_err().contains("d.csv, line 4, column g: 3 is out of range"));
}

#[test]
fn rows_whose_positions_matter_are_not_dropped() {
    let series = "data y: real[N]\nparam a ~ normal(0, 1)\n";
    let json = r#"{"y": [1, null, 3], "k": 3, "s": null, "at": [3, 1, 1], "two": [1, 2]}"#;
    let load = |text: &str| load_with(text, &[("d.json", json)], Missing::Drop);
    for text in [
        "data s: real",
        "data y: real[3]",
        "data k: int\ndata y: real[k]",
        "data y: real[N]\ndata at: index(N)[M]",
        "data y: real[N]\ndata two: real[N - 1]",
        &format!("{series}data at: int[N]\ny ~ normal(a * y[at], 1)"),
        &format!("{series}y[2:N] ~ normal(a * y[1:N - 1], 1)"),
        &format!("{series}y ~ normal(cumsum(a * y), 1)"),
        &format!("{series}for i in 1:N {{ y[i] ~ normal(a * i, 1) }}"),
        &format!("{series}for i in 1:N {{ if i > 2 {{ y[i] ~ normal(a, 1) }} }}"),
        &format!("{series}for i in 1:N {{ y[i] ~ normal(a * sum(fill(1, i)), 1) }}"),
        &format!("{series}y ~ normal(a * [t for t in 0:N - 1], 1)"),
        &format!("{series}y ~ normal(a * concat([0], fill(1, N - 1)), 1)"),
        &format!("{series}data at: int[M]\ny ~ normal(a * at[1:N], 1)"),
        &format!("{series}data at: int[M]\nfor i in 1:N {{ y[i] ~ normal(a * at[i], 1) }}"),
        &format!("{series}y ~ multi_normal(y, [[a^abs(i - j) for i in 1:N] for j in 1:N])"),
        &format!("{series}data at: int[M]\ny ~ normal(a * bincount(at, size = N), 1)"),
        &format!("{series}output last_trend = sum([y[i] * i for i in 1:N])"),
    ] {
        assert!(load(text).unwrap_err().contains("⟨drop-missing⟩ cannot drop it"), "{text}");
    }
    for rest in [
        "for i in 1:N { y[i] ~ normal(a, 1) }",
        "data at: int[N]\nfor i in 1:N { y[i] ~ normal(sum([a^k for k in 1:at[i]]), 1) }",
        "y ~ normal([sum([if i == j { a } else { y[j] } for j in 1:N]) for i in 1:N], N)",
        "param b: real[N] ~ normal(0, 1)\ny ~ student_t(3, softmax(b) * y, 1)",
        "output replica = draw(truncated(normal(a * y, 1), lower = 0))",
        "(y - mean(y)) / sd(y) ~ normal(a * max(y) + logsumexp(y), 1)",
        "y ~ mixture([0.5, 0.5], normal(columns(a * y, 0), 1))",
        "y ~ multi_normal(fill(a, N), exp_quad_cov(y, 1, 1) + eye(N))",
    ] {
        assert_eq!(reals(&load(&format!("{series}{rest}")).expect(rest), 0), [1.0, 3.0]);
    }
    let nothing_left = load_with(XY, &[("d.csv", "x,y\n1,\n,2")], Missing::Drop);
    assert!(nothing_left.unwrap_err().contains("every row of `N` has a missing value"));
}

#[test]
fn nan_in_a_table_is_missing() {
    for nan in ["nan", "NaN", "-nan", "NAN"] {
        let files = [("d.csv", &format!("x,y\n1,2\n{nan},3\n")[..])];
        let error = try_load(XY, &files).unwrap_err();
        assert!(error.contains("line 3, column x: a value is missing"), "{error}");
        assert_eq!(reals(&dropped(XY, &files), 1), [2.0]);
    }
}
