//! A process keeps only its own rows, and still knows all that there is to know of the rest.

use forge_engine::bind::ShardReader;
use forge_engine::data::{DataSource, Missing};
use forge_engine::environment::Environment;
use forge_engine::posterior::Posterior;
use forge_front::model::DataId;
use forge_inference::density::Density;
use forge_runtime::cluster::on_threads;
use forge_runtime::execute::{Peers, Share};
use serde_json::json;

use super::{DATA, ONE_ROUND, case, data, read_share};
use crate::case::Case;

const MATRIX: &str = "data X: real[N, K]\ndata y: real[N]\ndata g: index(J)[N]\n\
    param b: real[K]\nparam a: real[J]\ny ~ normal(a[g] + X @ b, 1)\n";
const QUARTERS: [Share; 4] = {
    let of = 4;
    [Share { place: 0, of }, Share { place: 1, of }, Share { place: 2, of }, Share { place: 3, of }]
};

/// Reads a table of 5,120 rows whole, then in quarters. `edit` may replace a line.
fn read_table(
    model: &str,
    missing: Missing,
    edit: impl Fn(usize) -> Option<&'static str>,
) -> Vec<Result<forge_engine::data::Dataset, String>> {
    let case = Case::of(model, &json!({ "X": [[1, 2]], "y": [1], "g": [1] }));
    let line = |row| format!("{row},{},{}.5,g{}", row % 7, row % 11, 9 - row / 600);
    let lines = (0..5120).map(|row| edit(row).map_or_else(|| line(row), String::from) + "\n");
    let file = tempfile::Builder::new().suffix(".csv").tempfile().unwrap();
    std::fs::write(&file, format!("X.1,X.2,y,g\n{}", lines.collect::<String>())).unwrap();
    let (compiled, paths) = (case.compile(true), &[file.path().into()]);
    let files = ShardReader {
        model: &case.model,
        source: &DataSource::files(paths, missing),
        kernels: case.kernels,
    };
    let shares = QUARTERS.map(|share| read_share(files, &compiled, &[], share));
    let all = [files.read_all()].into_iter().chain(shares);
    all.map(|read| read.map_err(|errors| errors[0].message.clone())).collect()
}

#[test]
fn the_shares_of_a_table_make_up_the_whole_with_the_same_labels() {
    let gaps = |row| match row {
        0 => Some("NA,1,1,lost"),
        2000 | 2001 => Some("1,NaN,1,gone"),
        5119 => Some("1,1,1,"),
        _ => None,
    };
    for (missing, has_gaps) in [(Missing::Refuse, false), (Missing::Drop, true)] {
        let read = read_table(MATRIX, missing, |row| gaps(row).filter(|_| has_gaps));
        let [whole, shares @ ..] = &read.into_iter().map(Result::unwrap).collect::<Vec<_>>()[..]
        else {
            unreachable!()
        };
        for (place, share) in shares.iter().enumerate() {
            assert_eq!(share.dimensions, whole.dimensions);
            assert_eq!(share.fingerprint(), shares[0].fingerprint());
            assert_eq!(share.held(DataId(0)).unwrap().start, 1280 * place);
            assert_eq!(
                share.place(DataId(1), 3000).split_once(','),
                whole.place(DataId(1), 3000).split_once(',')
            );
        }
        for data in (0..3).map(DataId) {
            let bound: Vec<u64> = shares.iter().flat_map(|s| s.words(data).1).copied().collect();
            assert!(bound == whole.words(data).1);
        }
    }
}

#[test]
fn a_window_on_parquet_leaves_out_rows_whose_lists_are_null() {
    let model = "data holes: real[N, K]\nparam b\nholes ~ normal(b, 1)\n";
    let case = Case::of(model, &json!({ "holes": [[1]] }));
    let (model, kernels) = (&case.model, case.kernels);
    let paths = &["crates/engine/src/data/tests/fixtures/kinds.parquet".into()];
    let files = ShardReader { model, source: &DataSource::files(paths, Missing::Drop), kernels };
    let share = read_share(files, &case.compile(true), &[], QUARTERS[0]).unwrap();
    assert_eq!(share.held(DataId(0)), Some(0..1));
    assert_eq!(share.words(DataId(0)).1, [3.0, 4.0].map(f64::to_bits));
}

#[test]
fn processes_that_read_different_files_can_tell() {
    let [first, second] = [None, Some("0,0,0.25,g9")].map(|line| {
        let mut read = read_table(MATRIX, Missing::Refuse, |row| line.filter(|_| row == 0));
        read.pop().unwrap().unwrap()
    });
    assert!(first.arrays == second.arrays && first.fingerprint() != second.fingerprint());
}

#[test]
fn a_fault_in_a_table_is_told_with_its_line() {
    let by_number = MATRIX.replace("index(J)", "index(3)").replace("real[J]", "real[3]");
    let line = |row, odd| Some(if row == 4000 { odd } else { "1,1,1,2" });
    let said = |model: &str, edit: &dyn Fn(usize) -> Option<&'static str>| -> Vec<String> {
        let errors = read_table(model, Missing::Refuse, edit).into_iter().filter_map(Result::err);
        errors.map(|error| error.split_once(", ").unwrap().1.into()).collect()
    };
    // Every process parses every cell, but only the one that holds an index checks its range.
    for (odd, finders) in [("1,1,1,4", 1), ("1,1,1,two", 1), ("1,x,1,2", 4), ("1,1,,2", 4)] {
        let said = said(&by_number, &|row| line(row, odd));
        assert!(said[0].starts_with("line 4002"), "{said:?}");
        assert_eq!(said, vec![said[0].clone(); 1 + finders]);
    }
    let totals = said(MATRIX, &|row| Some(if row == 5119 { "0,0,5119,Total" } else { "1,1,1,a" }));
    assert!(totals.len() == 5 && totals.iter().all(|error| error.contains("holds the totals")));
}

#[test]
fn the_interpreter_fetches_rows_to_explain_a_check_or_to_find_a_start() {
    let mut data = data(5500);
    data["x"][4321] = json!(-50);
    let at_load = Case::of(
        &format!("{DATA}y ~ normal(b, exp(x - mean(x)) - 1e-9)\n")
            .replace("x: real", "x: real(lower = -9)"),
        &data,
    );
    at_load.assert_alike(3, |_| unreachable!("the data is out of bounds"));
    let no_start = Case::of(&format!("{DATA}y ~ normal(b, (x - mean(x) + 9) * exp(b))\n"), &data);
    let said = no_start.posterior(&no_start.compile(true)).explain_start(&[0.0]).message;
    assert!(said.contains("row 4322"), "{said}");
    no_start.assert_alike(3, |posterior| posterior.explain_start(&[0.0]).message);
    case("param top: real(lower = max(y))\ny ~ normal(b, top)\n").assert_alike(
        2,
        |mut posterior| {
            let mut position = [0.0; 2];
            posterior.bound.start_at(vec![None, Some(vec![9.0])]);
            posterior.evaluator().start(&mut position).unwrap();
            format!("{position:?}")
        },
    );
}

#[test]
fn every_row_is_answered_for_once() {
    let case = case(ONE_ROUND);
    let compiled = case.compile(true);
    let whole = case.posterior(&compiled).owned_ranges().remove(0);
    let shares = on_threads(3, |world| {
        let peers = Peers::new(world.split(0));
        case.among(&compiled, Some(&peers), |posterior| posterior.unwrap().owned_ranges().remove(0))
    });
    let rows: Vec<_> = shares.iter().map(|share| share.rows.clone()).collect();
    assert_eq!(rows, [0..1280, 1280..3840, 3840..5500]);
    assert_eq!(
        shares.iter().fold(0, |sum, share| share.checksum.wrapping_add(sum)),
        whole.checksum
    );
}

#[test]
fn rows_that_are_not_held_are_never_read() {
    let case = case(ONE_ROUND);
    let (compiled, paths) = (case.compile(true), &[case.file.path().into()]);
    let files = ShardReader {
        model: &case.model,
        source: &DataSource::files(paths, Missing::Refuse),
        kernels: case.kernels,
    };
    let quarter = read_share(files, &compiled, &[], QUARTERS[1]).unwrap();
    let alone = Posterior::new(Environment::new(&case.model, &quarter, case.kernels), &compiled);
    assert!(alone.err().unwrap().message.contains("lacks rows"));
}
