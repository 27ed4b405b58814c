//! `forge new`.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use clap::Args;
use forge_engine::Error;
use forge_runtime::random::Stream;
use forge_runtime::temporary::uninterrupted;

use super::reporter::note;
use super::text::shell_words;

const SITES: [&str; 8] = ["Ash", "Birch", "Cedar", "Elm", "Hazel", "Larch", "Oak", "Yew"];
const ROWS_PER_SITE: usize = 15;

#[derive(Args)]
pub struct NewArgs {
    /// The folder to make, which must not exist yet
    #[arg(value_name = "NAME")]
    folder: PathBuf,
}

pub fn new(NewArgs { folder }: &NewArgs) -> Result<(), Error> {
    let [model, data] =
        ["model.bfm", "data.csv"].map(|name| folder.join(name).display().to_string());
    let write = || {
        fs::create_dir(folder)?;
        fs::write(folder.join("model.bfm"), include_str!("model.bfm"))
            .and_then(|()| fs::write(folder.join("data.csv"), simulate()))
            // Half a folder would stand in the way of the next attempt.
            .inspect_err(|_| drop(fs::remove_dir_all(folder)))
    };
    let name = folder.display();
    uninterrupted(write).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => {
            Error::of(format!("{name} exists already; choose another name"))
        }
        _ => Error::cannot("make", folder, error),
    })?;
    let command = shell_words(&["forge", "run", &model, "--data", &data]);
    note(format_args!("wrote {model} and {data}. To fit the model:\n  {command}"));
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
