mod missing;
mod parquet;
mod tables;
mod totals;

use std::path::PathBuf;

use forge_front::diagnostic::Diagnostic;
use forge_front::model::{DataId, Model, Op, Size};
use forge_inference::density::{Axis, Variable};
use tempfile::TempDir;

use super::{DataSource, Dataset, Missing, PointSource, load};

type Files<'a> = &'a [(&'a str, &'a str)];

const XY: &str = "data x: real[N]\ndata y: real[N]";
const GROUPS: &str = "data g: index(J)[N]";
const KEYED: &str = "data g: index(J)[N]\ndata name: index(J)[J]\ndata w: real[J]";

fn model(text: &str) -> Model {
    let analysis = forge_front::check::analyse("m.bfm", text.into(), &mut |_| unreachable!());
    analysis.model.unwrap_or_else(|| panic!("{text}: {:#?}", analysis.diagnostics))
}

fn write(folder: &TempDir, name: &str, bytes: &[u8]) -> PathBuf {
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

fn try_load(text: &str, files: &[(&str, impl AsRef<[u8]>)]) -> Result<Dataset, String> {
    load_with(text, files, Missing::Refuse)
}

fn load_with(
    text: &str,
    files: &[(&str, impl AsRef<[u8]>)],
    missing: Missing,
) -> Result<Dataset, String> {
    let (model, folder) = (model(text), TempDir::new().unwrap());
    let paths: Vec<_> = files.iter().map(|(name, b)| write(&folder, name, b.as_ref())).collect();
    let mut evaluate = |dataset: &Dataset, size: &Size| {
        let atom = |op: &Op| match *op {
            Op::Dimension(id) => dataset.dimensions[id.0].as_ref().unwrap().size as i64,
            Op::Data(id) => ints(dataset, id.0)[0],
            _ => panic!("{op:?}"),
        };
        Ok(size.constant + size.terms.iter().map(|&(id, n)| n * atom(&model[id].op)).sum::<i64>())
    };
    load(&model, &DataSource::files(&paths, missing), &[], &mut evaluate).map_err(|errors| {
        let text: String = errors.iter().map(show).collect();
        text.replace(&format!("{}/", folder.path().display()), "")
    })
}

fn show(Diagnostic { code, message, help, .. }: &Diagnostic) -> String {
    let help = help.iter().flat_map(|help| help.lines()).map(|line| format!("    {line}\n"));
    format!("  {code}: {message}\n{}", help.collect::<String>())
}

fn loaded(text: &str, files: Files) -> Dataset {
    try_load(text, files).unwrap_or_else(|error| panic!("{files:?}\n{error}"))
}

fn ints(dataset: &Dataset, id: usize) -> Vec<i64> {
    dataset.arrays[id].as_ref().unwrap().words.iter().map(|&word| word as i64).collect()
}

fn reals(dataset: &Dataset, id: usize) -> Vec<f64> {
    ints(dataset, id).into_iter().map(|word| f64::from_bits(word as u64)).collect()
}

fn shapes(dataset: &Dataset) -> Vec<&[usize]> {
    dataset.arrays.iter().flatten().map(|array| &array.shape[..]).collect()
}

/// The labels of the one dimension that has any, separated by spaces.
fn labels(dataset: &Dataset) -> String {
    let all = dataset.dimensions.iter().flatten().filter_map(|d| d.labels.as_ref());
    all.map(|labels| labels.join(" ")).collect()
}

#[test]
fn files_as_people_save_them_read_like_the_clean_one() {
    let clean = loaded(XY, &[("d.csv", "x,y\n1.5,-2\n1,3.25\n")]);
    assert_eq!((reals(&clean, 0), reals(&clean, 1)), (vec![1.5, 1.0], vec![-2.0, 3.25]));
    for file in [
        ("d.csv", "\"\",\"x\",\"y\"\n\"1\",1.5,-2\n\"2\",1,3.25"),
        ("d.csv", "\"x\",\"y\"\n\"1\",1.5,-2\n\"2\",1,3.25"),
        ("d.txt", "x\ty\n1\t1.5\t-2\n2\t1\t3.25\n"),
        ("d.csv", "\u{feff}x;y\r\n1,500;-2\r\n;\r\n1;3,25\r\n;\r\n"),
        ("d.csv", "sep=;\nx;y\n1,5;−2\n1;3,25\n"),
        ("d.csv", "Trial, by y,\nRows,2\n\n X , Y \n1.5, \"-2\"\n   \nTRUE, 3.25\n\n"),
        ("d.csv", "y,note,x,\r-2e0,\"a,\rb\",\"1,5\"\r3.25,NA,+1,,\r"),
        ("d.csv", "X,x,y\n9,1.5,-2\n9,1,3.25\n"),
        ("d.TSV", "x\ty\n1.5\t-2\n1\t3.25\n"),
        ("d.json", r#"{"N": [2], "X": {"a": [NaN, "\"I"]}, "y": [-2, 325e-2], "x": [1.5, true]}"#),
        ("d", "\u{feff} {\"N\": 2.0, \"x\": [1.5, 1], \"y\": [-2, 3.25]}"),
    ] {
        assert_eq!(loaded(XY, &[file]).hash(), clean.hash(), "{file:?}");
    }
    let two = [("a.json", r#"{"x": [1.5, 1]}"#), ("b.csv", "X,y\nNA,-2\n0,3.25")];
    assert_eq!(loaded(XY, &two).hash(), clean.hash());
    assert_eq!(loaded(XY, &[two[0], two[1], ("c.csv", "x\n1.5\n1")]).hash(), clean.hash());
    let text = "\u{feff}x\ty\r\n1.5\t-2\r\n1\t3.25\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(try_load(XY, &[("d.csv", utf16)]).unwrap().hash(), clean.hash());
    assert_ne!(loaded(XY, &[("d.csv", "x,y\n1.5,-2\n1,3.5\n")]).hash(), clean.hash());
}

#[test]
fn numbers_are_exact() {
    let (max, min) = (i64::MAX, i64::MIN);
    for file in [
        ("d.csv", &format!("n\n{max}\n{min}\n2.0\n1e5\nfalse")[..]),
        ("d.json", &format!(r#"{{"n": [{max}, {min}, 2.0, 1e5, false]}}"#)),
    ] {
        assert_eq!(ints(&loaded("data n: int[N]", &[file]), 0), [max, min, 2, 100_000, 0]);
    }
    let json = r#"{"x": [NaN,Infinity,-Infinity, "Inf", "-inf", "NaN", -Inf, -0, 0.1e-320]}"#;
    let read = reals(&loaded("data x: real[N]", &[("d.json", json)]), 0);
    assert_eq!(format!("{read:?}"), "[NaN, inf, -inf, inf, -inf, NaN, -inf, -0.0, 1e-321]");
}

#[test]
fn long_files_read_alike_across_buffer_ends() {
    let x: Vec<f64> =
        (0..60_000).map(|i| [f64::NEG_INFINITY, -f64::from(i) / 7.0][i as usize % 2]).collect();
    let spelt: Vec<_> = x.iter().map(|x| x.to_string().replace("inf", "Infinity")).collect();
    let rows: String = spelt.iter().enumerate().map(|(i, x)| format!("{x},{i}\r\n")).collect();
    let table = loaded("data X: real[N, 2]", &[("d.csv", &format!("X.1,X.2\r\n{rows}"))]);
    let expected: Vec<_> = x.iter().enumerate().flat_map(|(i, &x)| [x, i as f64]).collect();
    assert!(reals(&table, 0) == expected);
    assert!(table.place(DataId(0), 59_999).ends_with("d.csv, line 60001, column X.1 to X.2"));
    let json = format!("{{\"x\": [{}]}}", spelt.join(","));
    assert!(reals(&loaded("data x: real[N]", &[("d.json", &json)]), 0) == x);
}

#[test]
fn rows_keep_their_places() {
    let dataset =
        loaded(XY, &[("d.csv", "Title\r\n\r\nx,y,z\r\n1,2,\r\n\r\n3,4,\"a\r\nb\"\r\n5,6,c")]);
    for (row, line) in [4, 6, 8].into_iter().enumerate() {
        assert!(dataset.place(DataId(1), row).ends_with(&format!("d.csv, line {line}, column y")));
    }
    let dataset =
        loaded("data s: real\ndata x: real[N]", &[("d.json", r#"{"s": 1, "x": [1, 2]}"#)]);
    assert!(dataset.place(DataId(0), 0).ends_with("d.json, s"));
    assert!(dataset.place(DataId(1), 1).ends_with("d.json, x[2]"));
}

#[test]
fn matrices_are_row_major_from_any_source() {
    let listed = "data X: int[N, K] from [\"a\", \"b\"]";
    for (text, file) in [
        ("data X: int[N, K]", ("d.json", r#"{"X": [[1, 2], [3, 4], [5, 6]]}"#)),
        ("data X: int[N, K]", ("d.csv", "X,X.2,X.1\n0,2,1\n0,4,3\n0,6,5")),
        ("data X: int[N, K]", ("d.csv", "x.1, x.2\n1,2\n3,4\n5,6")),
        (listed, ("d.csv", "B,a\n2,1\n4,3\n6,5")),
        (listed, ("d.json", r#"{"a": [1, 3, 5], "b": [2, 4, 6]}"#)),
    ] {
        let dataset = loaded(text, &[file]);
        assert_eq!(
            (shapes(&dataset), ints(&dataset, 0)),
            (vec![&[3, 2][..]], vec![1, 2, 3, 4, 5, 6])
        );
    }
}

#[test]
fn shapes_are_as_declared() {
    let cases: [(&str, Files, &[&[usize]]); 8] = [
        ("data s: real\ndata v: real[N]", &[("d.json", r#"{"s": [1], "v": 2}"#)], &[&[], &[1]]),
        ("data s: real\ndata v: real[N]", &[("d.csv", "s,v,N\n1,2,9\n1,3,9")], &[&[], &[2]]),
        ("data X: real[N, K]", &[("d.json", r#"{"X": []}"#)], &[&[0, 0]]),
        ("data X: real[N, K]", &[("d.json", r#"{"X": [], "K": 3}"#)], &[&[0, 3]]),
        ("data X: real[N, K, 2]", &[("d.json", r#"{"X": [[], []]}"#)], &[&[2, 0, 2]]),
        (
            "data X: real[N, K]\ndata y: real[N]",
            &[("d.json", r#"{"X": [], "y": [1]}"#)],
            &[&[1, 0], &[1]],
        ),
        (XY, &[("d.csv", "x,y")], &[&[0], &[0]]),
        (
            "data k: int\ndata g: index(J)[k]\ndata cuts: real[J - 1]",
            &[("d.json", r#"{"k": 3, "g": [7, 5, 9], "cuts": [0, 1]}"#)],
            &[&[], &[3], &[2]],
        ),
    ];
    for (text, files, expected) in cases {
        assert_eq!(shapes(&loaded(text, files)), expected, "{text} {files:?}");
    }
}

#[test]
fn indices_become_positions_and_labels() {
    let permutation = "data g: index(N)[N]\ndata x: real[N]";
    let cases: [(&str, Files, &[i64], &str); 13] = [
        (
            GROUPS,
            &[("d.csv", "g\nb\nÅs\n10\nA\u{30a}s\n 9 \nZ")],
            &[4, 5, 1, 5, 2, 3],
            "10 9 Z b Ås",
        ),
        (
            GROUPS,
            &[("d.csv", "g\n10\n9.0\n-1\n2.50\n9.0\n007")],
            &[5, 4, 1, 2, 4, 3],
            "-1 2.5 007 9 10",
        ),
        (GROUPS, &[("d.json", r#"{"g": ["10", "9"]}"#)], &[1, 2], "10 9"),
        (GROUPS, &[("d.json", r#"{"g": [2, 1, 2]}"#)], &[2, 1, 2], ""),
        (GROUPS, &[("d.json", r#"{"g": [4, 2], "J": 5}"#)], &[4, 2], ""),
        (GROUPS, &[("d.csv", "g\n4.0\n2"), ("sizes.csv", "J\n5")], &[4, 2], ""),
        (
            GROUPS,
            &[("d.csv", "g\n9007199254740993\n9007199254740992")],
            &[2, 1],
            "9007199254740992 9007199254740993",
        ),
        (
            "data g: index(J)[N]\ndata h: index(J)[N]",
            &[("d.csv", "g,h\nc,a\nb,c")],
            &[3, 2],
            "a b c",
        ),
        ("data g: index(J)[N, 2]", &[("d.csv", "g.1,g.2\n1,x\n2,1")], &[1, 3, 2, 1], "1 2 x"),
        (KEYED, &[("a.csv", "g\na\nz"), ("b.csv", "name,w\nz,1\nm,2\na,3")], &[3, 1], "z m a"),
        (KEYED, &[("a.csv", "g\n1\n1"), ("b.csv", "name,w\n2,1\n1,2")], &[2, 2], "2 1"),
        (
            "data g: index(J)[N]\ndata w: real[J]",
            &[("d.json", r#"{"g": [3], "w": [0, 0, 0]}"#)],
            &[3],
            "",
        ),
        (permutation, &[("d.csv", "g,x\n2,0\n3,0\n1,0")], &[2, 3, 1], ""),
    ];
    for (text, files, positions, expected) in cases {
        let dataset = loaded(text, files);
        assert_eq!(
            (&ints(&dataset, 0)[..], &labels(&dataset)[..]),
            (positions, expected),
            "{files:?}"
        );
        assert_eq!(dataset.warnings, []);
    }
}

#[test]
fn labels_are_told_apart_by_their_text() {
    let pair = "data g: index(J)[N]\ndata h: index(J)[N]";
    let cases: &[(&str, Files, &[i64], &str)] = &[
        (GROUPS, &[("d.csv", "g\n1.2\n1.10\n1.1\n0.50")], &[4, 3, 2, 1], "0.50 1.1 1.10 1.2"),
        (GROUPS, &[("d.csv", "g\n3.9\n3.10")], &[2, 1], "3.10 3.9"),
        (GROUPS, &[("d.csv", "g\n0.25\n0.50")], &[1, 2], "0.25 0.5"),
        (GROUPS, &[("d.csv", "g\n7\n10\n007")], &[2, 3, 1], "007 7 10"),
        (GROUPS, &[("d.json", r#"{"g": ["7", "007", "NA"]}"#)], &[2, 1, 3], "007 7 NA"),
        (GROUPS, &[("d.csv", "g\n\"NA\"\n\"EU\"")], &[2, 1], "EU NA"),
        (GROUPS, &[("d.csv", "n,g\r\n\r\n\"a\"\",b\",\"NA\"\r\n1,EU")], &[2, 1], "EU NA"),
        (GROUPS, &[("d.csv", "g,y\n\"NA\",1\n\"2\",1")], &[2, 1], "2 NA"),
        (GROUPS, &[("d.csv", "g\n2.0\n1.0")], &[2, 1], ""),
        (pair, &[("d.csv", "g,h\n30,20.0\n20,30.0")], &[2, 1], "20 30"),
        (KEYED, &[("a.csv", "g\n1.10"), ("b.csv", "name,w\n1.1,1\n1.10,2")], &[2], "1.1 1.10"),
        (KEYED, &[("a.csv", "g\n20.0"), ("b.csv", "name,w\n30,1\n20,2")], &[2], "30 20"),
    ];
    for &(text, files, positions, expected) in cases {
        let dataset = loaded(text, files);
        assert_eq!((&ints(&dataset, 0)[..], &labels(&dataset)[..]), (positions, expected));
    }

    let refused: &[(&str, Files, &str)] = &[
        (KEYED, &[("a.csv", "g\n7"), ("b.csv", "name,w\n007,1\n8,2")], "did you mean `007`?"),
        (pair, &[("d.csv", "g,h\n007,7\n8,8")], "`g` has the label `007` and `h` has `7`"),
        (
            GROUPS,
            &[("d.csv", "g,y\n\"EU\",\"1\"\nNA,\"2\"")],
            "line 3, column g: a value is missing",
        ),
        (GROUPS, &[("d.csv", "g,y\n\"EU\",1\n\"\",2")], "a value is missing"),
        (GROUPS, &[("d.csv", "g,y\n\"4\",\"1\"\n\"NA\",\"2\"")], "a value is missing (`NA`)"),
        (XY, &[("d.csv", "x,y\n\"NA\",1")], "a value is missing"),
        (GROUPS, &[("d.json", r#"{"g": [4, "NA"]}"#)], "a value is missing"),
        (GROUPS, &[("d.json", r#"{"g": ["a", NaN]}"#)], "a value is missing"),
        (GROUPS, &[("d.json", r#"{"g": ["a", NA]}"#)], "a value is missing"),
    ];
    for &(text, files, words) in refused {
        let error = try_load(text, files).unwrap_err();
        assert!(error.contains(words), "{files:?}: {error}");
    }
}

#[test]
fn a_quoted_gap_among_whole_numbers_is_dropped_and_leaves_no_label() {
    let files = [("d.csv", "g\n\"30\"\n\"NA\"\n\"4\"")];
    let dataset = load_with(GROUPS, &files, Missing::Drop).unwrap();
    assert_eq!((ints(&dataset, 0), labels(&dataset)), (vec![2, 1], "4 30".into()));
}

#[test]
fn a_long_label_or_an_endless_file_does_not_take_all_memory() {
    let [known, unknown] = ["a", "b"].map(|letter| letter.repeat(1 << 20));
    let error = try_load(KEYED, &[("d.csv", format!("g,name,w\n{unknown},{known},1"))]);
    assert!(error.unwrap_err().contains("is not among the labels"));
    let errors = load(
        &model(XY),
        &DataSource::files(&["/dev/zero".into()], Missing::Refuse),
        &[],
        &mut |_, _| Ok(0),
    );
    assert!(errors.unwrap_err()[0].message.contains("it is not UTF-8 text"));
}

#[test]
fn doubts_are_voiced() {
    let codes = |dataset: Dataset| dataset.warnings.iter().map(|w| w.code).collect::<Vec<_>>();
    assert_eq!(codes(loaded(GROUPS, &[("d.csv", "g\nYork\nyork.")])), ["data::similar_labels"]);
}

#[test]
fn faults_name_their_place_and_cause() {
    let (matrix, count) = ("data X: real[N, K]", "data n: int[N]");
    let table = "data g: index(J)[N]\ndata w: real[J]";
    let ordinal = "data y: index(K)[N]\nparam c: ordered[K - 1]\ny ~ ordered_logistic(0, c)";
    let cases: &[(&str, Files)] = &[
        (XY, &[]),
        (XY, &[("d.parquet", "")]),
        (XY, &[("d.csv", "")]),
        (XY, &[("d.json", "")]),
        (XY, &[("d.csv", "x,why\n1,2")]),
        ("data income: real[N]", &[("a.csv", "Title\nage,incme\n1,2"), ("b.json", r#"{"k": 1}"#)]),
        ("data x: real[N]\ndata X: real[N]", &[("d.csv", "x\n1")]),
        (XY, &[("d.csv", "x,y\n1,2\n2,NA\n,4")]),
        (count, &[("d.csv", "n\n1\n\n2")]),
        (XY, &[("d.csv", "x,y\n1 kg,\"1,234.5\"")]),
        (XY, &[("d.csv", "x;y\n1,234;2")]),
        (XY, &[("d.csv", "x;y\n1.234;2,5")]),
        (XY, &[("d.csv", "x,y\n1,5,2\n2,3,25")]),
        (XY, &[("d.csv", "x,y\n1,2\n3")]),
        (XY, &[("d.csv", "x,y,z\n1,2,\"a\n3,4,b\n5,6,c\n")]),
        (XY, &[("d.csv", "who,x,y\na,1,2\nb,3,4\nTotal,4,6")]),
        (XY, &[("d.csv", "x,y,x\n1,2,3")]),
        (XY, &[("a.csv", "x,y\n1,2"), ("b.csv", "y\n3")]),
        (XY, &[("a.csv", "x\n1\n2"), ("b.csv", "y\n3")]),
        (XY, &[("d.json", r#"{"N": 17, "x": [1], "y": [1]}"#)]),
        (XY, &[("d.json", r#"{"x": [1, null], "y": [1, 2]}"#)]),
        (XY, &[("d.json", r#"{"x": [1, 2], "y": [1, "2"]}"#)]),
        (XY, &[("d.json", r#"{"x": {"0": 1}, "y": [[1], [2]]}"#)]),
        (XY, &[("d.json", r#"{"x": [1], "x": [2]}"#)]),
        (XY, &[("d.json", r#"[{"x": 1, "y": 2}]"#)]),
        (XY, &[("d.json", "{\"x\": [1],\n\"y\": [1,]}")]),
        (count, &[("d.json", r#"{"n": [2.5]}"#)]),
        (count, &[("d.json", r#"{"n": [9223372036854775808]}"#)]),
        (count, &[("d.csv", "n\n9007199254740993.0")]),
        ("data s: real", &[("d.csv", "s\n1\n2")]),
        (matrix, &[("d.json", r#"{"X": [[1, 2], [3]]}"#)]),
        (matrix, &[("d.json", r#"{"X": [[], 3]}"#)]),
        (matrix, &[("d.json", r#"{"X": [1, [3]]}"#)]),
        (matrix, &[("d.json", r#"{"X": [], "N": 1, "K": 2}"#)]),
        (matrix, &[("d.csv", "X.1,X.3\n1,2")]),
        (matrix, &[("d.csv", "X.0,X.1\n1,2")]),
        ("data X: real[2, 1]", &[("d.json", r#"{"X": [[1, 2]]}"#)]),
        (GROUPS, &[("d.json", r#"{"g": [], "J": -1}"#)]),
        (GROUPS, &[("d.json", r#"{"g": [0, 1], "J": 2}"#)]),
        (GROUPS, &[("d.json", r#"{"g": ["a"], "J": 1}"#)]),
        ("data k: int\ndata g: index(k)[N]", &[("d.json", r#"{"k": 2, "g": [1, -3]}"#)]),
        ("data g: index(3)[N]", &[("d.csv", "g\na")]),
        (table, &[("d.json", r#"{"w": [1, 2], "g": [1, 41]}"#)]),
        (table, &[("a.csv", "g\nYork\nBath"), ("b.csv", "w\n1\n2")]),
        (ordinal, &[("d.csv", "y\nlow\nhigh")]),
        (KEYED, &[("a.csv", "g\nYrok"), ("b.csv", "name,w\nYork,1")]),
        (KEYED, &[("a.csv", "g\nYork"), ("b.csv", "name,w\nYork,1\nYork,2")]),
        (KEYED, &[("a.csv", "g\n10"), ("b.csv", "name,w\n10,1\n10,2")]),
        ("data a: index(N)[N]\ndata b: index(N)[N]", &[("d.csv", "a,b\n2,1\n1,2")]),
    ];
    let mut listing = String::new();
    for (text, files) in cases {
        listing += &format!("{text:?} {files:?}\n{}", try_load(text, files).expect_err(text));
    }
    listing += &try_load(GROUPS, &[("latin1.csv", b"g\nS\xe3o")]).unwrap_err();
    insta::assert_snapshot!(listing);
}

#[test]
fn a_point_is_checked_against_the_variables() {
    let variable = |name: &str, shape: &[usize]| Variable {
        name: name.into(),
        is_parameter: true,
        is_int: false,
        axes: shape.iter().map(|&length| Axis { name: None, length, labels: None }).collect(),
    };
    let variables = [variable("sigma", &[]), variable("B", &[2, 2]), variable("z", &[0, 3])];
    let folder = TempDir::new().unwrap();
    let read = |json: &str| {
        PointSource::File(&write(&folder, "at.json", json.as_bytes())).read(&variables)
    };
    let point = read(r#"{"B": [[1, 2], [3, "-inf"]], "z": []}"#).unwrap();
    assert_eq!(point, [None, Some(vec![1.0, 2.0, 3.0, f64::NEG_INFINITY]), Some(vec![])]);
    assert_eq!(read(r#"{"B": [1, 2, 3, 4]}"#).unwrap_err().code, "data::shape");
    assert_eq!(read(r#"{"sigam": 1}"#).unwrap_err().help.unwrap(), "did you mean `sigma`?");
}
