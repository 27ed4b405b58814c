//! Follows the manual as a reader would, and checks what it says that forge prints.
//!
//! A command that needs a cluster, a GPU or a benchmark's data is only parsed here, and other tools'
//! commands are skipped. `.ci/cluster` runs those for `mpirun` and `forge elastic`.

use clap::error::{ContextKind, ErrorKind};

use super::markdown::{Page, Piece, pages, spans};
use super::project::Project;
use super::tools::{has_program, skip};

/// A command with one of these in it is not run here.
const BEYOND_REACH: [&str; 8] =
    ["mpirun", "srun", "sbatch", "forge elastic", "--coordinator", "cuda", "ptx", "benches/"];

/// Programs whose lines prepare for forge, or use what it has made.
const COMPANIONS: [&str; 5] = ["bash ", "cp ", "printf ", "cc ", "./"];

/// What the words that stand for a reader's own become, in this order.
const PLACEHOLDERS: [(&str, &str); 13] = [
    ("cargo run --release --", "forge"),
    ("source <(forge completions bash)", "bash -ec 'source <(forge completions bash)'"),
    ("RUN…", "RUN RUN"),
    (" RUN", " radon"),
    ("FILE…", "MODEL"),
    ("calibrate MODEL", "calibrate model.bfm --data data.csv --simulations 3"),
    (" MODEL", " plain.bfm"),
    ("--data FILE", "--data data.csv"),
    ("-o FILE", "-o built.forge"),
    ("POINT.json", "point.json"),
    ("new NAME", "new trial"),
    ("SHELL", "bash"),
    ("COMMAND", "run"),
];

/// The files that pages take a reader to have. `model.bfm` is the README's.
fn desk() -> Project {
    let readme = Page::read("README.md".into());
    let rows = (0..40).map(|row| {
        let (county, floor) = (["AITKIN", "ANOKA", "BECKER", "BENTON"][row % 4], row % 3 / 2);
        (county, floor, (row % 4) as f64 - 0.6 * floor as f64 + 0.3 * (row as f64).sin())
    });
    let table = rows.clone().map(|(county, floor, radon)| format!("{county},{floor},{radon}\n"));
    let (county, floor, log_radon): (Vec<_>, Vec<_>, Vec<_>) = rows.collect();
    let object = serde_json::json!({ "county": county, "floor": floor, "log_radon": log_radon });
    let project = Project::holding(&[
        ("model.bfm", readme.blocks("bfm").next().unwrap()),
        ("data.csv", &format!("county,floor,log_radon\n{}", table.collect::<String>())),
        ("data.json", &object.to_string()),
        ("plain.bfm", "param mu ~ normal(0, 1)\n"),
        ("point.json", r#"{"mu": 1}"#),
        ("constants.json", r#"{"stiffness": 2}"#),
        ("host.c", "#include \"libfield.h\"\nint main(void) { return !energy_arguments(); }\n"),
    ]);
    project.expect(0, "ln -s \"$ROOT/examples\" examples");
    project
}

/// Makes what `line` takes for granted, if it is not there yet.
fn prepare(project: &Project, line: &str) {
    let fit = |out| format!("forge run model.bfm --data data.csv --seed 1 --draws 300 --out {out}");
    let needs = [
        (" radon", "radon", fit("radon")),
        ("forge report fit", "fit", fit("fit")),
        ("old.forge", "old.forge", "forge build plain.bfm -o old.forge".into()),
    ];
    for (mention, name, script) in needs {
        if line.contains(mention) && !project.has(name) {
            project.expect(0, &script);
        }
    }
}

fn filled_in(line: &str) -> String {
    PLACEHOLDERS.iter().fold(line.trim().into(), |line, (old, new)| line.replace(old, new))
}

/// The words from `forge` on, if the line runs it.
fn call_in(line: &str) -> Option<Vec<String>> {
    let line = line.replace("examples/slurm.sh", "forge run --resume");
    let words = shlex::split(&line)?.into_iter().skip_while(|word| word != "forge");
    let words: Vec<_> = words.take_while(|word| !["|", ">", "&&"].contains(&&**word)).collect();
    (words.len() > 1 && !line.contains("cargo ")).then_some(words)
}

fn parse(words: &[String]) -> Result<(), clap::Error> {
    forge_cli::parser().try_get_matches_from(words)?;
    match words.iter().position(|word| word == "--") {
        Some(at) => parse(&[&words[..1], &words[at + 1..]].concat()),
        None => Ok(()),
    }
}

/// Gives all that it printed, if it could be run.
fn obey(project: &Project, page: &str, line: &str) -> Option<String> {
    let call = call_in(line);
    let is_ours = call.is_some() || COMPANIONS.iter().any(|start| line.starts_with(start));
    if !is_ours || BEYOND_REACH.iter().any(|word| line.contains(word)) {
        let parsed = call.map_or(Ok(()), |words| parse(&words));
        parsed.unwrap_or_else(|error| panic!("{page}: {line}\n{error}"));
        skip(&format!("`{line}`"));
        return None;
    }
    if (line.contains("--lib") || line.starts_with("cc ")) && !has_program("cc") {
        return None;
    }
    prepare(project, line);
    let (printed, said) = project.expect(0, &format!("{line} # {page}"));
    Some(printed + &said)
}

/// The name, mean and standard deviation, if this is a row of a summary.
fn estimate(line: &str) -> Option<(String, f64, f64)> {
    let words: Vec<_> = line.split_whitespace().collect();
    let (name, figures) = words.split_last_chunk::<9>()?;
    Some((name.join(" "), figures[0].parse().ok()?, figures[2].parse().ok()?))
}

/// Estimates may differ by several times their Monte Carlo error, and a warning in its counts.
fn assert_printed(page: &str, shown: &str, printed: &str) {
    let loosely = |text: &str| match shown.starts_with("warning") {
        true => text.replace(char::is_numeric, "").replace(' ', ""),
        false => text.replace(' ', ""),
    };
    for line in shown.lines().filter(|line| !line.starts_with("forge> ")) {
        let is_there = match estimate(line) {
            None => loosely(printed).contains(&loosely(line)),
            Some((name, mean, sd)) => printed.lines().filter_map(estimate).any(|found| {
                found.0 == name && (found.1 - mean).abs().max((found.2 - sd).abs()) < 0.25 * sd
            }),
        };
        assert!(is_there, "{page} shows\n{line}\nand forge prints\n{printed}");
    }
}

/// A model goes into the file that the page has last named. Gives how many commands were run.
fn follow(page: &Page) -> usize {
    let (project, path) = (desk(), page.path.as_str());
    let (mut file, mut printed, mut count) = (None, String::new(), 0);
    for piece in &page.pieces {
        let (language, text) = match piece {
            Piece::Block { language, text } => (language.as_str(), text),
            Piece::Prose(prose) => {
                let is_model = |span: &&str| span.ends_with(".bfm") && !span.contains([' ', '/']);
                file = spans(prose).filter(is_model).last().or(file);
                continue;
            }
        };
        match language {
            "bfm" => file.iter().for_each(|file| project.write(file, text)),
            "sh" => {
                let lines: Vec<_> = text.replace("\\\n", "").lines().map(filled_in).collect();

                let outputs = lines.iter().flat_map(|line| obey(&project, path, line));
                printed = outputs.inspect(|_| count += 1).collect();
            }
            "text" if text.starts_with("forge> ") => {
                let typed = text.lines().filter_map(|line| line.strip_prefix("forge> "));
                project.write("typed", &typed.collect::<Vec<_>>().join("\n"));
                assert_printed(path, text, &project.expect(0, "forge repl < typed 2>&1").0);
            }
            "text" if text.starts_with("warning: ") || text.contains(" mcse ") => {
                assert_printed(path, text, &printed);
            }
            _ => {}
        }
    }
    count
}

#[test]
fn each_page_s_commands_work_in_order_and_print_what_it_shows() {
    let pages = pages();
    let count: usize =
        pages.iter().filter(|page| !page.path.starts_with("benches/")).map(follow).sum();
    assert!(count >= 25, "only {count} commands were run");
}

/// Running text may leave out what is required, or name a value such as `N` or `a|b`.
#[test]
fn each_command_in_running_text_is_run_if_it_is_whole_and_otherwise_parsed() {
    let is_a_name = |word: &str| word.contains(['|', '…']) || word.contains(char::is_uppercase);
    // The signatures of binary files start as commands do.
    let signatures = [" checkpoint", " unkept parameters", " walker snapshots", " data\\0"];
    let is_a_command = |span: &&str| {
        span.starts_with("forge ") && !signatures.iter().any(|ending| span.ends_with(ending))
    };
    let (pages, project, mut done) = (pages(), desk(), Vec::new());
    // `examples` runs those of its page.
    for page in pages.iter().filter(|page| page.path != "examples/README.md") {
        for span in page.prose().flat_map(spans).filter(is_a_command) {
            let line = filled_in(&span.replace(['[', ']', '\\'], "").replace(" …", ""));
            let Some(words) = call_in(&line).filter(|words| words.len() > 2) else {
                let name = line.split(' ').nth(1).unwrap();
                let is_known = forge_cli::parser().find_subcommand(name).is_some();
                assert!(is_known, "{}: {span}", page.path);
                continue;
            };
            let Err(error) = parse(&words) else {
                if !words.iter().any(|word| is_a_name(word)) && !done.contains(&line) {
                    obey(&project, &page.path, &line);
                    done.push(line);
                }
                continue;
            };
            let value = error.get(ContextKind::InvalidValue).map(ToString::to_string);
            let is_excused = match error.kind() {
                ErrorKind::MissingRequiredArgument | ErrorKind::DisplayHelp => true,
                _ => value.is_some_and(|value| value.is_empty() || is_a_name(&value)),
            };
            assert!(is_excused, "{}: {span}\n{error}", page.path);
        }
    }
    assert!(done.len() >= 15, "only these were run: {done:#?}");
}
