use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// All that decides what a built model holds, and the bits of a draw. A published package has only
/// `src`, and its version fixes the rest.
const SOURCES: [&str; 8] = [
    "../../Cargo.lock",
    "../../grammar/bfm.lalrpop",
    "../../runtime/src",
    "../../stdlib",
    "../compiler/src",
    "../front/src",
    "../inference/src",
    "src",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut fingerprint = DefaultHasher::new();
    (env::var("TARGET")?, env!("CARGO_PKG_VERSION")).hash(&mut fingerprint);
    for folder in SOURCES.into_iter().filter(|folder| Path::new(folder).exists()) {
        println!("cargo::rerun-if-changed={folder}");
        hash_files(Path::new(folder), &mut fingerprint)?;
    }
    println!("cargo::rustc-env=FORGE_FINGERPRINT={:016x}", fingerprint.finish());
    Ok(())
}

fn hash_files(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        (path, fs::read(path)?).hash(hasher);
    } else if path.is_dir() {
        let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
        let mut paths: Vec<PathBuf> = entries.collect::<io::Result<_>>()?;
        paths.sort();
        paths.iter().try_for_each(|path| hash_files(path, hasher))?;
    }
    Ok(())
}
