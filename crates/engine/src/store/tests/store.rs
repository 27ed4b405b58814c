//! `posterior.zarr`, decoded as the Zarr specification says. `.ci/python` opens it with ArviZ.

use serde_json::{Value, json};

use super::*;
use crate::store::folder::{Durability, Folder};

fn description(trial: &Trial, node: &str) -> Value {
    let read = |name: &str| serde_json::from_str::<Value>(&trial.text(name)).unwrap();
    let own = read(&format!("posterior.zarr/{node}/zarr.json"));
    assert_eq!(read("posterior.zarr/zarr.json")["consolidated_metadata"]["metadata"][node], own);
    own
}

fn element(trial: &Trial, node: &str, index: &[usize]) -> f64 {
    let description = description(trial, node);
    let chunk = description["chunk_grid"]["configuration"]["chunk_shape"].clone();
    let chunk: Vec<usize> = serde_json::from_value(chunk).unwrap();
    let key: String = index.iter().zip(&chunk).map(|(i, size)| format!(".{}", i / size)).collect();
    let offset = index.iter().zip(&chunk).fold(0, |offset, (i, size)| offset * size + i % size);
    let bytes = fs::read(trial.out.join(format!("posterior.zarr/{node}/c{key}"))).unwrap();
    let words = bytes.as_chunks().0;
    assert_eq!(words.len(), chunk.iter().product::<usize>());
    match description["data_type"].as_str().unwrap() {
        "int64" => i64::from_le_bytes(words[offset]) as f64,
        _ => f64::from_le_bytes(words[offset]),
    }
}

fn assert_holds_the_draws(trial: &Trial) {
    for (chain, file) in trial.chain_files().iter().enumerate() {
        let rows: Vec<_> = file.lines().filter(|line| !line.starts_with(['#', 'l'])).collect();
        assert_eq!(description(trial, "posterior/grid")["shape"], json!([3, rows.len(), 2, 3]));
        for draw in [0, 66, 67, rows.len() - 1] {
            let fields: Vec<f64> = rows[draw].split(',').map(|x| x.parse().unwrap()).collect();
            let stored =
                |node, own: &[usize]| element(trial, node, &[&[chain, draw], own].concat());
            assert_eq!(stored("sample_stats/lp", &[]), fields[0]);
            assert_eq!(stored("sample_stats/n_steps", &[]), fields[4]);
            assert_eq!(stored("posterior/mu", &[1]), fields[8]);
            assert_eq!(stored("posterior/grid", &[0, 1]), 1.2);
            assert_eq!(stored("posterior/grid", &[1, 0]), 2.1);
            assert_eq!(stored("posterior/count", &[]), fields[15]);
        }
    }
}

#[test]
fn the_store_holds_the_draws_however_it_is_cut_into_chunks() {
    let mut trial = Trial::new();
    trial.finish(IfExists::Refuse);
    assert_holds_the_draws(&trial);
    assert_eq!(
        trial.text("posterior.zarr/posterior/county/c.0"),
        "\x02\0\0\0\x06\0\0\0AITKIN\x05\0\0\0ANOKA"
    );

    let mut run = PosteriorRun::open(&trial.out, 1).unwrap();
    let seventy_rows = 70 * run.groups().unwrap()[0].width();
    run.draws = draws::Draws::Files { folder: trial.out.clone(), max_numbers: seventy_rows };
    let folder = Folder::lock(&trial.out).unwrap();
    zarr::write(&folder, &run, Durability::Cached, &crate::Silent).unwrap();
    assert!(trial.out.join("posterior.zarr/posterior/mu/c.2.2.0").exists());
    assert_holds_the_draws(&trial);
}

const GROUP: &str = r#"{"zarr_format": 3, "node_type": "group"}"#;

fn add(trial: &Trial, name: &str) {
    let path = trial.out.join("posterior.zarr").join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, GROUP).unwrap();
}

#[test]
fn an_extension_keeps_the_old_store_until_it_finishes_and_the_users_groups_for_good() {
    let mut trial = Trial::new();
    trial.finish(IfExists::Refuse);
    ["mine/zarr.json", "mine/inner/zarr.json", "notes.txt"].iter().for_each(|one| add(&trial, one));
    trial.settings.draws = 300;
    trial.stop_at(350);
    assert_eq!(description(&trial, "sample_stats/lp")["shape"], json!([3, 200]));
    trial.finish(IfExists::Resume);
    assert_holds_the_draws(&trial);
    assert_eq!(description(&trial, "mine/inner")["node_type"], "group");
    assert_eq!(trial.text("posterior.zarr/notes.txt"), GROUP);
    assert!(matches!(&trial.notes()[..], [kept] if kept.ends_with("new draws: mine, notes.txt")));
}

#[test]
fn a_store_whose_additions_would_not_fit_the_new_draws_is_set_aside() {
    let mut trial = Trial::new();
    trial.finish(IfExists::Refuse);
    for (number, (addition, if_exists)) in (1..).zip([
        ("posterior/derived", IfExists::Resume),
        ("posterior/mu/notes.txt", IfExists::Resume),
        ("log_likelihood", IfExists::Replace),
    ]) {
        add(&trial, addition);
        trial.settings.draws += 1;
        trial.finish(if_exists);
        assert_holds_the_draws(&trial);
        let to = trial.out.join(format!("posterior-old-{number}.zarr"));
        assert!(to.join(addition).exists());
        let note = format!(
            "the old posterior.zarr is now {}, since it holds what forge did not write: {addition}",
            to.display()
        );
        assert_eq!(trial.notes(), [note]);
    }
}

#[test]
fn names_that_clash_give_way() {
    let mut trial = Trial::new();
    let [mu, grid, count] = &mut trial.toy.variables[..] else { unreachable!() };
    (mu.name, grid.name, count.name) = ("draw".into(), "__grid".into(), "K".into());
    grid.axes.iter_mut().for_each(|axis| axis.name = Some("K".into()));
    trial.finish(IfExists::Refuse);
    let dimensions = |node| description(&trial, node)["dimension_names"].clone();
    assert_eq!(dimensions("posterior/draw_"), json!(["chain", "draw", "county"]));
    assert_eq!(dimensions("posterior/x__grid"), json!(["chain", "draw", "K_", "K_bis"]));
    assert_eq!(dimensions("posterior/K"), json!(["chain", "draw"]));
    assert_eq!(element(&trial, "posterior/K_bis", &[2]), 3.0);
    trial.finish(IfExists::Replace);
    assert!(trial.notes().is_empty());
}
