#![no_main]

use std::sync::LazyLock;

use forge_fuzz::checkpoint::Fixtures;

static FIXTURES: LazyLock<Fixtures> =
    LazyLock::new(|| Fixtures::of(concat!(env!("CARGO_MANIFEST_DIR"), "/../..").as_ref()));

libfuzzer_sys::fuzz_target!(|input: &[u8]| FIXTURES.run(input));
