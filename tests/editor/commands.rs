use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use assert_cmd::Command;
use serde_json::Value;
use tempfile::TempDir;

use crate::tools::has_program;

const MESSY: &str = "let a=1 # one\n";
const TIDY: &str = "let a = 1  # one\n";

pub fn forge(folder: &TempDir, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_forge"));
    command.current_dir(folder).args(words.split(' '));
    command
}

#[test]
fn fmt_rewrites_what_it_can_and_leaves_the_rest() {
    let folder = TempDir::new().unwrap();
    let path = |name| folder.path().join(name);
    let files =
        [("a.bfm", MESSY), ("b.bfm", TIDY), ("broken.bfm", "let a=(1\n"), ("locked.bfm", MESSY)];
    for ((name, text), mode) in files.into_iter().zip([0o664, 0o644, 0o644, 0o444]) {
        fs::write(path(name), text).unwrap();
        fs::set_permissions(path(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    symlink("a.bfm", path("link.bfm")).unwrap();
    let texts = || files.map(|(name, _)| fs::read_to_string(path(name)).unwrap());

    forge(&folder, "fmt --check a.bfm b.bfm").assert().code(1).stdout("a.bfm\n");
    assert_eq!(texts(), files.map(|file| file.1));
    forge(&folder, "fmt broken.bfm locked.bfm absent.bfm link.bfm").assert().code(1).stdout("");
    assert_eq!(texts(), [TIDY, TIDY, files[2].1, MESSY]);
    forge(&folder, "fmt --check a.bfm b.bfm").assert().success();
    assert!(path("link.bfm").is_symlink());
    assert_eq!(path("a.bfm").metadata().unwrap().permissions().mode() & 0o777, 0o664);
    assert_eq!(folder.path().read_dir().unwrap().count(), 5);
}

#[test]
fn fmt_filters_standard_input() {
    let folder = TempDir::new().unwrap();
    forge(&folder, "fmt").write_stdin(MESSY).assert().success().stdout(TIDY);
    forge(&folder, "fmt -").write_stdin("").assert().success().stdout("");
    forge(&folder, "fmt --check").write_stdin(MESSY).assert().code(1);
    forge(&folder, "fmt").write_stdin("let a = (").assert().code(1).stdout("");
}

#[test]
fn the_starter_model_fits_and_is_never_overwritten() {
    let folder = TempDir::new().unwrap();
    let advice = String::from_utf8(forge(&folder, "new trial").unwrap().stderr).unwrap();
    let (_, command) = advice.trim().rsplit_once("  forge ").unwrap();
    let output = forge(&folder, &format!("{command} --seed 1 --out fit")).unwrap();
    assert!(!String::from_utf8_lossy(&output.stderr).contains("warning"), "{output:?}");
    let summary = fs::read(folder.path().join("fit/summary.json")).unwrap();
    let summary: Value = serde_json::from_slice(&summary).unwrap();
    for (name, truth) in [("mu", 10.0), ("tau", 2.0), ("slope", 1.5), ("sigma", 1.0)] {
        let [mean, sd] =
            ["mean", "sd"].map(|key| summary["variables"][name][key].as_f64().unwrap());
        assert!((mean - truth).abs() < 3.0 * sd, "{name}: {mean} ± {sd}");
    }
    let model = folder.path().join("trial/model.bfm");
    fs::write(&model, "mine").unwrap();
    forge(&folder, "new trial").assert().code(1);
    assert_eq!(fs::read_to_string(model).unwrap(), "mine");
}

#[test]
fn bash_completes_commands_and_flags() {
    let folder = TempDir::new().unwrap();
    let script = String::from_utf8(forge(&folder, "completions bash").unwrap().stdout).unwrap();
    let trial =
        "COMP_WORDS=(forge run --drop); COMP_CWORD=2; _forge forge --drop run; echo $COMPREPLY";
    if has_program("bash") {
        let mut bash = Command::new("bash");
        bash.write_stdin(format!("{script}\n{trial}")).assert().stdout("--drop-missing\n");
    }
    forge(&folder, "completions sh").assert().code(2);
}
