//! The fuzzers' harness, on sound inputs and on some that are damaged at random.

#[path = "../../fuzz/harness/mod.rs"]
mod harness;

use std::fs;
use std::path::Path;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

fn read(name: &str) -> Vec<u8> {
    fs::read(Path::new(CHECKOUT).join(name)).unwrap()
}

/// Runs a target, whose own assertions judge it, on a file and on copies with one byte changed.
fn batter(sound: &[u8], copies: usize, target: impl Fn(&[u8])) {
    target(sound);
    for copy in 0..copies {
        let [place, byte] = [0, 1].map(|at| blake3::hash(&[copy as u8, at]).as_bytes()[0]);
        let mut damaged = sound.to_vec();
        damaged[usize::from(place) * sound.len() / 256] = byte;
        target(&damaged);
    }
}

#[test]
fn no_reader_panics_on_a_changed_byte() {
    batter(&read("examples/penguins/model.bfm"), 20, harness::model::run);
    batter(&read("tests/fixtures/v1/model.forge"), 3, harness::built::run);
    for sample in [
        "fuzz/samples/arrays.json",
        "fuzz/samples/codes.tsv",
        "fuzz/samples/spreadsheet.csv",
        "tests/fixtures/copies/v1.bin",
    ] {
        let file = read(sample);
        (0..16).for_each(|choice| batter(&[&[choice], &file[..]].concat(), 4, harness::data::run));
    }
    let fixtures = harness::checkpoint::Fixtures::of(CHECKOUT.as_ref());
    for (_, checkpoint) in &fixtures.0 {
        batter(checkpoint, 5, |input| fixtures.run(input));
    }
}
