use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// All that decides what a built model holds, and what its machine code expects of the runtime.
/// A published package has no `runtime/`, whose checksum is then in the lock file.
const COMPILER: [&str; 5] = ["Cargo.lock", "grammar", "runtime/src", "src", "stdlib"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut fingerprint = DefaultHasher::new();
    env::var("TARGET")?.hash(&mut fingerprint);
    for folder in COMPILER.into_iter().filter(|folder| Path::new(folder).exists()) {
        println!("cargo::rerun-if-changed={folder}");
        hash_files(Path::new(folder), &mut fingerprint)?;
    }
    println!("cargo::rustc-env=FORGE_FINGERPRINT={:016x}", fingerprint.finish());
    lalrpop::Configuration::new().set_in_dir("grammar").set_out_dir(env::var("OUT_DIR")?).process()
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
