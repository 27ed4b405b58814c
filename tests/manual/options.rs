//! Only the command line names flags. The crates below it mark options, which each door spells.

use clap::Arg;
use forge_runtime::options::NAMES;

use super::project::Project;
use super::{files_in, read};

/// Each line of code below the doors, with its place.
fn library_lines() -> Vec<(String, String)> {
    let files = ["runtime/src", "crates"].into_iter().flat_map(|folder| files_in(folder, ".rs"));
    let files = files.filter(|file| !file.starts_with("crates/cli") && !file.contains("/tests"));
    let mut lines = Vec::new();
    for file in files {
        let text = read(&file);
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code = product.lines().zip(1..).filter(|(line, _)| !line.trim().starts_with("//"));
        lines.extend(code.map(|(line, number)| (format!("{file}:{number}"), line.into())));
    }
    lines
}

fn flags() -> Vec<String> {
    let parser = forge_cli::parser();
    let flags = parser.get_subcommands().flat_map(|command| command.get_arguments());
    flags.filter_map(Arg::get_long).map(String::from).collect()
}

fn first_word(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '-').next().unwrap()
}

#[test]
fn no_library_names_a_flag() {
    let (flags, mut lines) = (flags(), library_lines());
    let is_flag = |text| flags.iter().any(|flag| flag == first_word(text));
    let naming = lines.iter().filter(|(_, line)| line.split("--").skip(1).any(is_flag));
    assert_eq!(Vec::from_iter(naming), Vec::<&(String, String)>::new());

    lines.retain(|(place, _)| !place.starts_with("runtime/src/options.rs"));
    for (place, line) in lines {
        for mark in line.split('⟨').skip(1).map(first_word) {
            assert!(mark.len() < 2 || NAMES.contains(&mark), "{place}: `{mark}` is not spelt");
        }
    }
}

#[test]
fn every_option_is_a_flag() {
    let flags = flags();
    for name in NAMES {
        assert!(flags.iter().any(|flag| flag == name), "there is no --{name}");
    }
}

#[test]
fn marks_are_spelt_on_every_way_out_and_labels_are_not() {
    let model = "data x: real[N]\ndata y: real[N]\nparam b ~ normal(0, 1)\n\
                 y ~ normal(b * cumsum(x), 1)\n";
    let project = Project::holding(&[
        ("m.bfm", model),
        ("d.csv", "x,y\n1,2\n2,1\n"),
        ("odd.csv", "x,y\n1,⟨draws⟩\n"),
    ]);
    project.expect(0, "forge run m.bfm --data d.csv --draws 20 --seed 1 --out r; forge report r");
    for (script, flag) in [
        ("cat r/summary.json", "--draws"),
        ("cat r/report.html", "--shard on"),
        ("cat r/report.html", "--draws"),
        ("forge summary r --format json", "--draws"),
        ("forge summary r", "--draws"),
        ("forge explain m.bfm", "--shard on"),
        ("! forge check m.bfm --shard on --format json", "--shard on"),
        ("! forge run m.bfm --out none", "--data FILE"),
        ("rm d.csv; ! forge loo r", "--fit-data FILE"),
    ] {
        let (stdout, stderr) = project.expect(0, script);
        let said = stdout + &stderr;
        assert!(said.contains(flag) && !said.contains('⟨'), "{script}\n{said}");
    }
    assert!(project.expect(1, "forge check m.bfm --data odd.csv").1.contains("`⟨draws⟩` is not"));
}
