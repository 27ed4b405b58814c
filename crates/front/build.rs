use std::env;
use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A package holds copies of these folders. A checkout has links to them, except on Windows.
    let root = Path::new(if Path::new("grammar").is_dir() { "." } else { "../.." });
    println!("cargo::rustc-env=FORGE_STDLIB={}", root.join("stdlib").display());
    println!("cargo::rerun-if-changed={}", root.join("grammar/bfm.lalrpop").display());
    let (grammar, out) = (root.join("grammar"), env::var("OUT_DIR")?);
    lalrpop::Configuration::new().set_in_dir(grammar).set_out_dir(out).process()
}
