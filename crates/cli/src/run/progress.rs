//! Progress bars. indicatif draws them only when standard error is a terminal.

use forge_engine::run::{Progress, Settings};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

/// More chains than this share one bar.
const MAX_BARS: usize = 8;

/// Cleared from the screen when dropped.
pub struct Bars {
    bars: Vec<ProgressBar>,
    chains_per_bar: usize,
    warmup: u64,
}

/// It is cleared from the screen when dropped.
pub fn bar(length: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{prefix} {bar:30.cyan/dim} {pos}/{len} {msg}, {eta} left");
    let style = style.expect("the template is valid").progress_chars("━╸─");
    ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
}

impl Bars {
    pub fn new(settings: &Settings, progress: &[Progress]) -> Bars {
        let chains_per_bar = if settings.chains > MAX_BARS { settings.chains } else { 1 };
        let screen = MultiProgress::new();
        let bar = |(index, chains): (usize, &[Progress])| {
            let label = if chains.len() == 1 {
                format!("chain {}", index + 1)
            } else {
                format!("{} chains", chains.len())
            };
            let bar = screen.add(bar(settings.iterations()));
            let bar = bar.with_prefix(label).with_position(mean_iteration(chains));
            // What a resumed run did earlier says nothing about its speed.
            bar.reset_eta();
            bar
        };
        let bars = progress.chunks(chains_per_bar).enumerate().map(bar).collect();
        Bars { bars, chains_per_bar, warmup: settings.tuning.warmup }
    }

    pub fn show(&self, progress: &[Progress]) {
        for (bar, chains) in self.bars.iter().zip(progress.chunks(self.chains_per_bar)) {
            let iteration = mean_iteration(chains);
            bar.set_message(match chains.iter().map(|chain| chain.divergences).sum::<u64>() {
                0 if iteration < self.warmup => "warming up".into(),
                0 => "drawing".into(),
                divergences => format!("drawing, {divergences} divergent"),
            });
            bar.set_position(iteration);
        }
    }
}

fn mean_iteration(chains: &[Progress]) -> u64 {
    chains.iter().map(|chain| chain.iteration).sum::<u64>() / chains.len() as u64
}
