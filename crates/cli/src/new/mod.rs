//! `forge new`.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use clap::Args;
use forge_engine::Error;
use forge_engine::data::DataSource;
use forge_engine::formula::{self, Family, Written};
use forge_runtime::random::Stream;
use forge_runtime::temporary::uninterrupted;
use itertools::Itertools;

use super::reporter::{Terminal, note};
use super::text::shell_words;

const SITES: [&str; 8] = ["Ash", "Birch", "Cedar", "Elm", "Hazel", "Larch", "Oak", "Yew"];
const ROWS_PER_SITE: usize = 15;

#[derive(Args)]
pub struct NewArgs {
    /// The folder to make, which must not exist yet
    #[arg(value_name = "NAME")]
    folder: PathBuf,

    /// Write the model for a formula, such as 'y ~ rank * sex + s(age) + (1 + x | g)'
    #[arg(long, value_name = "FORMULA", requires = "data")]
    formula: Option<String>,

    /// The table that has the formula's columns
    #[arg(long, value_name = "FILE", requires = "formula")]
    data: Vec<PathBuf>,

    #[command(flatten)]
    family: FamilyArgs,
}

#[derive(Args)]
pub struct FamilyArgs {
    /// The outcome's distribution: normal (the default), student_t, bernoulli, binomial, poisson, neg_binomial, gamma, lognormal or ordinal
    #[arg(long, value_name = "F", requires = "formula")]
    family: Option<String>,
}

impl FamilyArgs {
    pub fn write(&self, formula: &str, files: &[PathBuf]) -> Result<Written, Error> {
        let family = self.family.as_deref().map_or(Ok(Family::Normal), Family::named)?;
        formula::write(formula, family, &DataSource::files(files, Default::default()), &Terminal)
    }
}

pub fn new(NewArgs { folder, formula, data, family }: &NewArgs) -> Result<(), Error> {
    let path = |name| folder.join(name).display().to_string();
    let mut command = vec!["forge".into(), "run".into(), path("model.bfm")];
    let files = match formula {
        Some(formula) => {
            let Written { text, lacks_values } = family.write(formula, data)?;
            command
                .extend(data.iter().flat_map(|file| ["--data".into(), file.display().to_string()]));
            command.extend(lacks_values.then(|| "--drop-missing".into()));
            vec![(path("model.bfm"), text)]
        }
        None => {
            command.extend(["--data".into(), path("data.csv")]);
            vec![
                (path("model.bfm"), include_str!("model.bfm").into()),
                (path("data.csv"), simulate()),
            ]
        }
    };
    let write = || {
        fs::create_dir(folder)?;
        let written = files.iter().try_for_each(|(path, text)| fs::write(path, text));
        // Half a folder would stand in the way of the next attempt.
        written.inspect_err(|_| drop(fs::remove_dir_all(folder)))
    };
    let name = folder.display();
    uninterrupted(write).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => {
            Error::of(format!("{name} exists already; choose another name"))
        }
        _ => Error::cannot("make", folder, error),
    })?;
    let (paths, command) = (files.iter().map(|file| &file.0).join(" and "), shell_words(&command));
    note(format_args!("wrote {paths}. To fit the model:\n  {command}"));
    Ok(())
}

/// With the values that the model's first comment gives.
fn simulate() -> String {
    let mut random = Stream::new(1, 0, 0, 0);
    let mut table = String::from("site,dose,response\n");
    for site in SITES {
        let intercept = 10.0 + 2.0 * random.normal();
        for _ in 0..ROWS_PER_SITE {
            let dose = (40.0 * random.uniform()).round() / 10.0;
            let response = intercept + 1.5 * dose + random.normal();
            table += &format!("{site},{dose:.1},{response:.2}\n");
        }
    }
    table
}
