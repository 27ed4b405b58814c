use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;

const Y: &str = "data y: real[N]";
const ROWS: &str = "a,69,271\nb,81,686\nc,12,774\nd,81,310\ne,51,353\n";

/// The line that is refused, if one is.
fn refused_line(text: &str, table: &str) -> Option<usize> {
    let error = load_with(text, &[("d.csv", table)], Missing::Drop).err()?;
    let place = error.split_once("data::totals: d.csv, line ").expect(&error).1;
    place.split(':').next()?.parse().ok()
}

#[test]
fn totals_are_refused_whatever_their_title() {
    for (rows, line) in [
        (format!("{ROWS},294,2394"), 7),
        (format!("{ROWS}f,294,2394"), 7),
        (format!("{ROWS}Σ,,2394"), 7),
        (format!("{ROWS}all,58.8,2394"), 7),
        (format!("{ROWS}\nall,294,2394\nmean,58.8,478.8\nSource: survey,,"), 8),
        (format!("{ROWS}least,12,271\nmost,81,774\nall,294,2394"), 9),
        (format!("{ROWS}all,295,2393"), 7),
        (format!("{ROWS}all,290,2400"), 7),
        (format!("{ROWS}Mean,58.8,478.8"), 7),
        (format!("World,294,2394\n{ROWS}"), 2),
        (format!("{ROWS}f,294,2394\ng,5,10\nh,7,20\ni,3,45"), 7),
        (format!("f,294,2394\n{ROWS}g,15,75\nh,5,10\ni,7,20\nj,3,45"), 8),
        ("a,1,2\nb,3,4\nSumme,4,6".into(), 4),
        ("a,1,2\nb,3,4\n合计,4,6".into(), 4),
        ("a,1,2\nb,3,4\nNorth total,4,6\nc,1,1\nd,2,2".into(), 4),
        ("a,1,-2.31\nb,1,0.57\nc,1,-1.82\nd,1,0.94\ne,4,-2.62".into(), 6),
    ] {
        for text in [XY, Y, "data site: index(J)[N]"] {
            assert_eq!(refused_line(text, &format!("site,x,y\n{rows}")), Some(line), "{rows}");
        }
    }
}

#[test]
fn totals_are_found_in_long_tables() {
    let group = |rows: usize| {
        let values = (0..rows).map(|row| row * row % 97);
        (values.clone().map(|y| format!("{y}\n")).collect::<String>(), values.sum::<usize>())
    };
    for rows in [4_995, 5_005, 20_000] {
        let (body, sum) = group(rows);
        assert_eq!(refused_line(Y, &format!("y\n{body}")), None);
        assert_eq!(refused_line(Y, &format!("y\n{body}{sum}\n48")), Some(rows + 2));
        assert_eq!(refused_line(Y, &format!("y\n{sum}\n{body}")), Some(2));
        assert_eq!(refused_line(Y, &format!("y\n{body}{sum}\n{body}")), Some(rows + 2));
    }
}

#[test]
fn regular_series_are_not_totals() {
    let listed = [
        "1 2 3",
        "1000 2000 3000",
        "0 0.001 0.002 0.003",
        "10 20 30 60",
        "5 10 15 30 60 120",
        "0 0 0 0 0",
        "0 0 517 0 0 517",
        "1 0 1 0 0 1 1 4",
        "-2 -1 1 2 0",
        "1 1 2 3 5 8 13 21 34 55 89",
        "50 25 15 10",
    ];
    let listed = listed.map(|text| text.split(' ').map(|y| y.parse().unwrap()).collect());
    let series: [fn(f64) -> f64; 7] = [
        f64::exp2,
        |t| t.exp2() - 1.0,
        f64::ln_1p,
        |t| t / 3.0,
        |t| (t * std::f64::consts::TAU / 12.0).sin(),
        |t| 0.994_987_437_106_62 * (-1_f64).powf(t),
        |t| [10.0, 20.0, 30.0, 60.0][t as usize % 4],
    ];
    let computed = series.iter().flat_map(|of| {
        (3..40).map(move |length| (0..length).map(|t| of(t.into())).collect::<Vec<f64>>())
    });
    for values in listed.into_iter().chain(computed) {
        let rows: Vec<_> = values.iter().map(|y| format!("{y},{}\n", 2.0 * y)).collect();
        for rows in [rows.concat(), rows.into_iter().rev().collect()] {
            assert_eq!(refused_line(XY, &format!("x,y\n{rows}")), None, "{rows}");
        }
    }
}

#[test]
fn random_tables_are_hardly_ever_taken_for_totals() {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[1; 32]);
    let kinds: [fn(f64) -> String; 6] = [
        |u| format!("{}", u8::from(u < 0.3)),
        |u| format!("{}", (-2.0 * u.ln()).floor()),
        |u| format!("{:.0}", 1000.0 * u),
        |u| format!("{:.1}", (u / (1.0 - u)).ln()),
        |u| format!("{:.4}", (u / (1.0 - u)).ln()),
        |u| format!("{:.2}", 1.0 / u),
    ];
    let (model, folder, mut refused) = (model(Y), TempDir::new().unwrap(), Vec::new());
    for case in 0..1_800 {
        let (kind, length) = (kinds[case % 6], [4, 6, 12, 40, 200][case / 6 % 5]);
        let width = [1, 1, 2, 8][case / 30 % 4];
        let mut cell = |_| kind((f64::from(random.next_u32()) + 0.5) / 2_f64.powi(32));
        let rows = (0..length).map(|_| Vec::from_iter((0..width).map(&mut cell)).join(","));
        let table = format!("y{}\n{}", ",z".repeat(width - 1), Vec::from_iter(rows).join("\n"));
        let path = write(&folder, "d.csv", table.as_bytes());
        if load(
            &model,
            &DataSource::files(&[path], Missing::Refuse),
            &[],
            &mut |_, _| unreachable!(),
        )
        .is_err()
        {
            refused.push(table);
        }
    }
    assert!(refused.len() <= 1, "{refused:#?}");
}

#[test]
fn a_group_may_be_called_total() {
    let row = |at: usize| {
        let y = (at * at * 7_919 % 41) as f64 / 10.0 - 2.0;
        format!("{},{y:.1}\n", ["HDL", "LDL", "total"][at % 3])
    };
    let table = format!("kind,y\n{}", (0..3_000).map(row).collect::<String>());
    assert_eq!(refused_line(Y, &table), None);
}

#[test]
fn the_total_of_small_counts_needs_no_title() {
    assert_eq!(refused_line(Y, &format!("y\n{}10", "1\n0\n".repeat(10))), Some(22));
    assert_eq!(refused_line(Y, &format!("y\n{}40", "1\n0\n2\n7\n".repeat(4))), Some(18));
}

#[test]
fn a_short_column_ends_in_its_total_under_any_name() {
    for (rows, line) in [
        ("a,13\nb,24\nc,35\nd,8\nUSA,80", Some(6)),
        ("a,130\nb,240\nc,350\nAlle,720", Some(5)),
        ("a,3\nb,4\nc,5\nAll,12", Some(5)),
        ("a,3\nb,4\nc,5\nTotal,99", Some(5)),
        ("a,1\nb,2\nc,3", None),
        ("a,3\nb,4\nc,5\nd,13", None),
    ] {
        assert_eq!(refused_line(Y, &format!("site,y\n{rows}")), line, "{rows}");
    }
}

#[test]
fn a_total_is_found_in_the_middle_of_a_sorted_table() {
    let values: Vec<usize> = (0..30).map(|row| 11 + row * row * 7 % 89).collect();
    let mut rows: Vec<_> = values.iter().map(usize::to_string).collect();
    rows.insert(15, values.iter().sum::<usize>().to_string());
    assert_eq!(refused_line(Y, &format!("y\n{}", rows.join("\n"))), Some(17));
}
