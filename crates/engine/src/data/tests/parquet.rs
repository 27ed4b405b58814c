//! `fixtures/make.py` writes the files, with pyarrow and polars.

use super::*;

const ROWS: &str = "data x: real[N]\ndata y: int[N]\ndata g: index(J)[N]";

fn fixture(name: &str) -> [(&'static str, Vec<u8>); 1] {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/data/tests/fixtures");
    [("d.parquet", std::fs::read(format!("{folder}/{name}.parquet")).unwrap())]
}

#[test]
fn every_codec_and_writer_reads_like_the_csv_file() {
    let clean = loaded(ROWS, &[("d.csv", "x,y,g\n1.5,-2,York\n1,3,Bath\n-0.25,7,York")]);
    for name in ["none", "snappy", "gzip", "zstd", "lz4", "brotli", "encodings", "polars"] {
        assert_eq!(try_load(ROWS, &fixture(name)).unwrap().hash(), clean.hash(), "{name}");
    }
    let [(_, bytes)] = fixture("snappy");
    assert_eq!(try_load(ROWS, &[("part-0", bytes)]).unwrap().hash(), clean.hash());
}

#[test]
fn every_kind_of_column_reads_like_the_csv_file() {
    let matrix = "v.1,v.2\n1,2\n3,4\n5,6";
    for (column, declared, csv) in [
        ("single", "real[N]", "v\n0.5\n-2.25\n3"),
        ("small", "real[N]", "v\n-128\n0\n127"),
        ("unsigned", "int[N]", "v\n4294967295\n0\n1"),
        ("flag", "int[N]", "v\nTRUE\nFALSE\nTRUE"),
        ("price", "real[N]", "v\n0.10\n-12.34\n5"),
        ("day", "index(J)[N]", "v\n2024-02-29\n1969-12-31\n2024-02-29"),
        ("level", "index(J)[N]", "v\nlow\nÅs\nlow"),
        ("dose", "int[N]", "v\n1\n2\n3"),
        ("W", "int[N, K]", matrix),
        ("X", "real[N, K]", matrix),
        ("fixed", "int[N, 2]", matrix),
    ] {
        let read = try_load(&format!("data v: {declared} from \"{column}\""), &fixture("kinds"));
        let clean = loaded(&format!("data v: {declared}"), &[("d.csv", csv)]);
        assert_eq!(read.unwrap().hash(), clean.hash(), "{column}");
    }
}

#[test]
fn rows_run_on_across_batches_pages_and_groups() {
    let dataset = try_load("data n: int[N]\ndata X: int[N, K]", &fixture("long")).unwrap();
    assert!(ints(&dataset, 0).into_iter().eq(0..10_000));
    assert!(ints(&dataset, 1).into_iter().eq((0..10_000).flat_map(|at| [at % 5, 1, 2])));
    assert!(dataset.place(DataId(1), 9_999).ends_with("d.parquet, row 10000, column X"));
}

#[test]
fn dates_and_times_are_days() {
    let dataset = try_load("data day: real[N]\ndata time: real[N]", &fixture("kinds")).unwrap();
    assert_eq!(reals(&dataset, 0)[..2], [19_782.0, -1.0]);
    assert_eq!(reals(&dataset, 1), [19_723.0; 3]);
}

#[test]
fn nulls_can_be_dropped() {
    let drop = |text| load_with(text, &fixture("kinds"), Missing::Drop).unwrap();
    assert_eq!(ints(&drop("data small: int[N]\ndata gappy: real[N]"), 0), [-128, 127]);
    let lists = drop("data holes: int[N, K]");
    assert_eq!(ints(&lists, 0), [3, 4]);
    assert!(lists.place(DataId(0), 0).ends_with("row 2, column holes"));
}

#[test]
fn faults_name_their_row_and_column() {
    let declarations = [
        "huge: int[N]",
        "single: int[N]",
        "level: real[N]",
        "day: int[N]",
        "X: real[N]",
        "ragged: real[N, K]",
        "cube: real[N, 1, 1]",
        "gappy: real[N]",
        "holes: real[N, K]",
        "blank: real[N, K]",
        "flags: int[N]",
    ];
    let fault = |text| try_load(&format!("data {text}"), &fixture("kinds")).unwrap_err();
    let listing = declarations.map(fault).concat();
    insta::assert_snapshot!(listing);
}

#[test]
fn a_damaged_file_is_an_error() {
    let (model, folder) = (model(ROWS), TempDir::new().unwrap());
    let is_refused = |bytes: &[u8]| {
        let path = write(&folder, "d.parquet", bytes);
        load(&model, &DataSource::files(&[path], Missing::Refuse), &[], &mut |_, _| unreachable!())
            .is_err()
    };
    let [(_, whole)] = fixture("none");
    assert!((0..whole.len()).step_by(13).all(|length| is_refused(&whole[..length])));
    // The format has no checksum of its own, so some changes only change a value or a statistic.
    let refused = (0..whole.len()).filter(|&at| {
        let mut bytes = whole.clone();
        bytes[at] ^= [0x01, 0x7e, 0xff][at % 3];
        is_refused(&bytes)
    });
    assert!(refused.count() > whole.len() / 4);
}

#[test]
fn a_page_that_overstates_its_values_is_refused_before_room_is_made_for_them() {
    // Where a dictionary's count lies, and those of the prefixes and the suffixes of some text.
    for (name, at, count) in [("none", 0x0c, 4), ("encodings", 0xe7, 3), ("encodings", 0xf1, 3)] {
        let [(file, mut bytes)] = fixture(name);
        assert_eq!(bytes[at], count);
        if name == "none" {
            // The longer count takes the place of a field that may be left out.
            bytes.splice(at..at + 5, [0xfe, 0x7f, 0x15, 0, 0]);
        } else {
            bytes.splice(at..at + 6, [0xff, 0xff, 0xff, 0xff, 0xff, 0x7f]);
        }
        let error = try_load(ROWS, &[(file, bytes)]).unwrap_err();
        assert!(error.contains("claims more values than it can hold"), "{name} {at}: {error}");
    }
}

#[test]
fn a_page_that_overstates_its_size_is_refused_before_room_is_made_for_it() {
    for name in ["snappy", "gzip", "zstd", "lz4"] {
        let [(file, mut bytes)] = fixture(name);
        assert_eq!([bytes[4], bytes[6], bytes[8]], [0x15; 3]);
        // The first page now claims 2 GB. Its longer header takes the place of its last four bytes.
        let end = 18 + usize::from(bytes[9] / 2);
        bytes.drain(end - 4..end);
        bytes[9] -= 8;
        bytes.splice(7..8, [0xfe, 0xff, 0xff, 0xff, 0x0f]);
        let error = try_load(ROWS, &[(file, bytes)]).unwrap_err();
        assert!(error.contains("claims more bytes than it can hold"), "{name}: {error}");
    }
}

#[test]
fn counts_of_a_unit_of_time_are_refused() {
    for (name, declaration, what) in [
        ("spans", "wait: real[N]", "durations"),
        ("spans", "waits: int[N, K]", "durations"),
        ("spans", "v: real[N] from \"visit.wait\"", "durations"),
        ("polars_spans", "wait: real[N]", "durations"),
        ("spark_spans", "wait: real[N]", "durations"),
        ("periods", "month: int[N]", "periods"),
    ] {
        let error = try_load(&format!("data {declaration}"), &fixture(name)).unwrap_err();
        assert!(error.contains(&format!("holds {what}")), "{error}");
    }
    let beside = "data count: int[N]\ndata v: int[N] from \"visit.number\"";
    assert_eq!(ints(&try_load(beside, &fixture("spans")).unwrap(), 0), [2, 11, 20]);
}

#[test]
fn nan_is_missing_and_totals_are_refused() {
    let error = try_load("data gappy: real[N]", &fixture("spans")).unwrap_err();
    assert!(error.contains("row 2, column gappy: a value is missing"), "{error}");
    let error = try_load("data y: int[N]", &fixture("totals")).unwrap_err();
    assert!(error.contains("row 6: this row holds the totals"), "{error}");
}
