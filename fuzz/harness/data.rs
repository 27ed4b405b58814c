//! A byte that chooses the model, what becomes of missing values and the file's name; then the file.

use std::sync::LazyLock;

use forge_engine::bind::{declared_sizes, load_data};
use forge_engine::data::{self, DataSource, Dataset, Missing, Window};
use forge_front::check::{Analysis, analyse};
use forge_front::model::{DataId, Model};
use forge_runtime::kernels::{Isa, Kernels};

use super::{raw_and_resealed, show};

/// Each with the number of its first arrays of which a process may hold only some rows.
const MODELS: [(&str, usize); 8] = [
    ("data x: real[N]\ndata y: int[N]\ndata g: index(J)[N]", 3),
    ("data X: real[N, K]\ndata W: int[N, 2]\ndata holes: index(J)[N, L]", 3),
    ("data X: real[N, K]\ndata M: index(J)[N, 2] from [\"g\", \"y\"]", 2),
    ("data g: index(J)[N]\ndata name: index(J)[J]\ndata w: real", 1),
    ("data w: int\ndata z: real[3 * w]\ndata cube: real[A, w, B]\ndata pairs: index(w)[N, 2]", 0),
    ("data price: real[N]\ndata day: index(D)[N]\ndata level: index(L)[N]\ndata flag: int[N]", 4),
    ("data X: index(K)[N, K]\ndata x: real[N]", 0),
    ("data species: index(S)[N]\ndata sex: index(G)[N]\ndata body_mass_g: int[N]", 3),
];
const NAMES: [&str; 4] = ["d.csv", "d.tsv", "d.json", "d.parquet"];

static ANALYSES: LazyLock<[Analysis; 8]> = LazyLock::new(|| {
    MODELS.map(|(text, _)| analyse("m.bfm", text.into(), &mut |_| unreachable!()))
});

pub fn run(input: &[u8]) {
    let Some((&choice, file)) = input.split_first() else { return };
    // A run's copy of its data has a checksum.
    let files = raw_and_resealed(file);
    let count = if file.starts_with(b"forge data") { 2 } else { 1 };
    files[..count].iter().for_each(|file| read(choice.into(), file));
}

fn read(choice: usize, file: &[u8]) {
    data::silence_contained_panics();
    let Analysis { model, sources, .. } = &ANALYSES[choice % 8];
    let missing = [Missing::Refuse, Missing::Drop][choice / 8 % 2];
    let folder = tempfile::tempdir().unwrap();
    let paths = [folder.path().join(NAMES[choice / 16 % 4])];
    std::fs::write(&paths[0], file).unwrap();

    let (model, kernels) = (model.as_ref().unwrap(), Kernels::new(Isa::detect().unwrap()).unwrap());
    let source = DataSource::files(&paths, missing);
    let whole = match load_data(model, &source, kernels) {
        Ok(whole) => whole,
        Err(errors) => return show(&errors, sources),
    };
    show(&whole.warnings, sources);
    let by_row = (0..MODELS[choice % 8].1).map(DataId);
    let windows: Vec<Option<Window>> = by_row.map(|id| whole.window(id, |n| n / 2..n)).collect();
    let part = data::load(model, &source, &windows, &mut declared_sizes(model, kernels));
    assert_is_part_of(model, &part.unwrap(), &whole);
}

fn assert_is_part_of(model: &Model, part: &Dataset, whole: &Dataset) {
    assert!(part.has_shapes_of(whole));
    for id in (0..model.data.len()).map(DataId) {
        let ((offset, held), (_, all)) = (part.words(id), whole.words(id));
        assert_eq!(held, &all[offset..]);
    }
}
