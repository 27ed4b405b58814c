//! `forge export`.

use std::io::{self, BufWriter};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use forge_engine::Error;
use forge_engine::export::DrawTable;
use forge_engine::fit::Run;
use forge_runtime::temporary::{PLAIN, Pending};

use super::fit::QuestionArgs;
use super::output;
use super::reporter::{Terminal, note};
use super::summary::{note_state, selection};

#[derive(Args)]
pub struct ExportArgs {
    /// A run's folder; the run may be unfinished
    #[arg(value_name = "RUN")]
    folder: PathBuf,

    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// Replace the file in --out
    #[arg(long, requires = "out")]
    force: bool,

    /// [default: parquet if --out ends in .parquet, and else csv]
    #[arg(long, value_enum)]
    format: Option<Format>,

    /// Write only these variables or elements, such as 'sigma,L[2,1]'
    #[arg(long, value_name = "NAMES")]
    only: Vec<String>,

    #[command(flatten)]
    questions: QuestionArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Csv,
    Parquet,
}

pub fn export(args: &ExportArgs) -> Result<(), Error> {
    output::check_free(args.out.as_deref(), args.force)?;
    let extension = args.out.as_ref().and_then(|out| out.extension()?.to_str());
    let format = match (args.format, extension.map(str::to_lowercase).as_deref()) {
        (Some(format), _) => format,
        (None, None | Some("csv" | "txt")) => Format::Csv,
        (None, Some("parquet" | "pq")) => Format::Parquet,
        (None, Some(other)) => {
            return Err(Error::usage(format!(
                "draws are written as .csv or .parquet, not .{other}"
            )));
        }
    };
    let Run::Posterior(run) = Run::open(&args.folder)? else {
        let help = "Its folder has `trace.csv` and `parameters.json`.";
        return Err(Error::with_help("a run of a walker model has no draws", help));
    };
    let run = std::sync::Arc::from(run);
    let asked = args.questions.ask(&args.folder, &run)?;
    note_state(&run);
    let mut table = DrawTable::new(&run, asked.as_ref(), &Terminal)?;
    if !args.only.is_empty() {
        let is_wanted = selection(&Vec::from_iter(table.names()), &args.only)?;
        table.retain(is_wanted);
    }
    let Some(out) = &args.out else {
        return match format {
            Format::Csv => table.write_csv(BufWriter::new(output::Stdout)),
            Format::Parquet => Err(Error::usage("Parquet needs a file: give --out")),
        };
    };
    let unwritable = |cause: io::Error| Error::cannot("write", out, cause);
    let mut file = Pending::new(out, PLAIN).map_err(unwritable)?;
    match format {
        Format::Csv => table.write_csv(&mut file),
        Format::Parquet => table.write_parquet(&mut file),
    }?;
    file.finish().map_err(unwritable)?;
    let [chains, draws] = run.samples();
    note(format_args!("wrote {} draws to {}", chains * draws, out.display()));
    Ok(())
}
