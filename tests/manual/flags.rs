//! The help and the manual cover the same commands, flags and variables.

use std::collections::BTreeSet;

use clap::{Arg, Command};

use super::markdown::{pages, spans};
use super::{files_in, read};

/// Those of `mpirun`, `srun` and Stan's compiler.
const FOREIGN_FLAGS: [&str; 5] = ["--bind-to", "--cpus-per-task", "--hostfile", "--mpi", "--O1"];

fn commands() -> Vec<Command> {
    let mut parser = forge_cli::parser();
    parser.build();
    parser.get_subcommands().cloned().collect()
}

fn flags(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|flag| !flag.is_hide_set() && flag.get_id() != "help")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c))
}

#[test]
fn every_command_and_flag_has_help_of_its_own() {
    forge_cli::parser().debug_assert();
    for command in commands() {
        let name = command.get_name();
        assert!(command.get_about().is_some(), "`forge {name}` has no help");
        let mut seen = BTreeSet::new();
        for flag in flags(&command) {
            let (id, help) = (flag.get_id(), flag.get_help().unwrap_or_default().to_string());
            assert!(help.contains(' '), "`{id}` of `forge {name}` has no help");
            let mut values =
                flag.get_possible_values().into_iter().map(|value| value.get_help().is_some());
            let first = values.next();
            assert!(values.all(|has| Some(has) == first), "some values of `{id}` have no help");
            assert!(seen.insert(help), "`{id}` of `forge {name}` has another flag's help");
        }
    }
}

#[test]
fn every_command_has_a_row_in_the_manual() {
    let page = read("docs/commands.md");
    for name in commands().iter().map(Command::get_name) {
        assert!(page.contains(&format!("| `forge {name}")), "`forge {name}` is left out");
    }
}

#[test]
fn the_manual_names_every_flag_and_no_other() {
    let (commands, pages) = (commands(), pages());
    let real = commands.iter().flat_map(flags).filter_map(Arg::get_long);
    let mut real: BTreeSet<String> = real.map(|long| format!("--{long}")).collect();
    real.insert("--help".into());
    let manual = || pages.iter().filter(|page| !page.path.starts_with("benches/"));

    let text: String = manual().map(|page| read(&page.path)).collect();
    let named: BTreeSet<&str> = words(&text).collect();
    let left_out: Vec<_> = real.iter().filter(|flag| !named.contains(flag.as_str())).collect();
    assert!(left_out.is_empty(), "no page names {left_out:?}");

    let spans = manual().flat_map(|page| page.prose()).flat_map(spans);
    let named = spans.filter(|span| span.starts_with("--")).flat_map(words);
    let is_unknown = |word: &&str| !real.contains(*word) && !FOREIGN_FLAGS.contains(word);
    let unknown: Vec<_> = named.filter(|word| word.starts_with("--")).filter(is_unknown).collect();
    assert!(unknown.is_empty(), "forge has no {unknown:?}");
}

#[test]
fn the_manual_lists_every_variable_that_forge_reads() {
    let (page, sources) = (read("docs/commands.md"), ["crates", "runtime/src", "src"]);
    for file in sources.iter().flat_map(|folder| files_in(folder, ".rs")) {
        let text = read(&file);
        for (at, _) in text.match_indices("\"FORGE_") {
            let name = text[at + 1..].split('"').next().unwrap();
            let is_read = !text[..at].ends_with("env!(") && !name.ends_with('_');
            let is_variable = is_read && words(name).count() == 1 && !file.contains("tests");
            assert!(!is_variable || page.contains(&format!("`{name}`")), "{file} reads {name}");
        }
    }
}
