//! Array functions, multivariate distributions and combinators, through `forge run`. Each paragraph
//! of a table is one model. Its lines are declarations, or claims `GOT => WANTED`, which may end in
//! `within TOLERANCE`.

use std::fs;

use assert_cmd::cargo::cargo_bin_cmd;

const RELATIVE_TOLERANCE: f64 = 1e-11;

/// The name and value of each column in the one draw of a model.
fn simulate(model: &str) -> Vec<(String, f64)> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("model.bfm"), model).unwrap();
    let arguments = "run model.bfm --chains 1 --draws 1 --seed 1 --out fit".split(' ');
    cargo_bin_cmd!("forge").current_dir(&folder).args(arguments).assert().success();
    let text = fs::read_to_string(folder.path().join("fit/chain-1.csv")).unwrap();
    let mut lines = text.lines().filter(|line| !line.starts_with('#')).map(|line| line.split(','));
    let cells = lines.next().unwrap().zip(lines.next().unwrap());
    cells.map(|(name, cell)| (name.into(), cell.parse().unwrap())).collect()
}

fn check_table(table: &str) {
    for paragraph in table.split("\n\n") {
        let (mut model, mut claims) = (String::new(), Vec::new());
        for (at, line) in paragraph.lines().enumerate() {
            let Some((got, rest)) = line.split_once(" => ") else {
                model += &format!("{line}\n");
                continue;
            };
            let (wanted, within) = rest.split_once(" within ").unwrap_or((rest, "0"));
            model += &format!("output got{at} = {got}\noutput wanted{at} = {wanted}\n");
            claims.push((at, line, within.parse::<f64>().unwrap()));
        }

        let cells = simulate(&model);
        let elements = |name: String| -> (Vec<_>, Vec<_>) {
            let own = cells.iter().filter(|cell| cell.0.split('.').next() == Some(&name));
            own.map(|cell| (&cell.0[name.len()..], cell.1)).unzip()
        };
        for (at, line, within) in claims {
            let (got, wanted) = (elements(format!("got{at}")), elements(format!("wanted{at}")));
            assert!(!got.0.is_empty() && got.0 == wanted.0, "{line}: the shapes differ");
            let agree = |(&got, &wanted): (&f64, &f64)| match wanted.is_finite() {
                true => (got - wanted).abs() <= within + RELATIVE_TOLERANCE * wanted.abs().max(1.0),
                false => got == wanted || got.is_nan() && wanted.is_nan(),
            };
            assert!(got.1.iter().zip(&wanted.1).all(agree), "{line}: got {:?}", got.1);
        }
    }
}

#[test]
fn arrays_have_their_values() {
    check_table(include_str!("arrays.txt"));
}

#[test]
fn distributions_have_their_values() {
    check_table(include_str!("distributions.txt"));
}

#[test]
fn draws_have_their_moments() {
    check_table(include_str!("draws.txt"));
}
