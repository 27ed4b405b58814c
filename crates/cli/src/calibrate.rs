//! `forge calibrate`.

use clap::Args;
use forge_engine::calibrate::{self, Calibration, Ranks};
use forge_engine::fit::Overrides;
use forge_engine::{Error, Event, Observer, Program, Purpose, Severity};
use indicatif::ProgressBar;

use super::flags::{Format, ModelArgs, probability};
use super::output::print;
use super::reporter::{Terminal, note};
use super::table::aligned;
use super::text::{fixed, printable};

/// The bars of a histogram of ranks, and how many it has.
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const BINS: usize = 10;

#[derive(Args)]
pub struct CalibrateArgs {
    #[command(flatten)]
    model: ModelArgs,

    /// How many data sets to simulate and fit
    #[arg(long, value_name = "N", default_value_t = 200)]
    simulations: usize,

    /// The same seed gives the same ranks [default: random, and shown]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,

    /// Warm-up iterations of each fit's chains [default: 1000]
    #[arg(long, value_name = "N")]
    warmup: Option<u64>,

    /// Closer to 1 gives shorter steps and fewer divergences [default: 0.8]
    #[arg(long, value_name = "P", value_parser = probability)]
    target_accept: Option<f64>,

    /// A table for people, or JSON with every rank for scripts
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// It shows each status on one line, which the next replaces.
struct Counter(ProgressBar);

impl Observer for Counter {
    fn notify(&self, event: Event) {
        match event {
            Event::Message(Severity::Status, text) => self.0.set_message(text.to_string()),
            event => self.0.suspend(|| Terminal.notify(event)),
        }
    }

    fn is_cancelled(&self) -> bool {
        Terminal.is_cancelled()
    }
}

pub fn calibrate(args: &CalibrateArgs) -> Result<(), Error> {
    let program = Program::open(&args.model.path, Purpose::Sample, &Terminal)?;
    let tuning =
        Overrides::default().with("warmup", args.warmup).with("target_accept", args.target_accept);
    let (data, counter) = (args.model.data.source(), Counter(ProgressBar::new_spinner()));
    let found =
        calibrate::calibrate(&program, &data, args.simulations, args.seed, &tuning, &counter);
    counter.0.finish_and_clear();
    let found = found?;
    match args.format {
        Format::Json => print(serde_json::to_string_pretty(&found.json())?),
        Format::Text => print(table(&found).trim_end()),
    }?;
    note(format_args!("{} simulations with seed {}", found.simulations, found.seed));
    found.advise(&Terminal);
    Ok(())
}

fn table(found: &Calibration) -> String {
    let rows = found.elements.iter().map(|one| {
        let [half, most] = [0.5, 0.9].map(|width| fixed(one.coverage(width), 2));
        vec![printable(&one.name), half, most, fixed(one.p_value(), 3), histogram(one)]
    });
    aligned(["", "in 50%", "in 90%", "p", "ranks"], rows)
}

fn histogram(element: &Ranks) -> String {
    let mut counts = [0; BINS];
    element.ranks.iter().for_each(|rank| counts[rank * BINS / (Ranks::DRAWS + 1)] += 1);
    let highest = counts.into_iter().max().unwrap_or(1);
    counts.map(|count: usize| BARS[(count * (BARS.len() - 1)).div_ceil(highest)]).iter().collect()
}
