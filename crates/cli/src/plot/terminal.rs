//! Plots in block and braille characters, 80 columns wide.

use std::fmt::Display;

use anstyle::AnsiColor::{self, Blue, BrightBlack, Cyan, Green, Magenta, Red, Yellow};
use anstyle::Style;
use forge_inference::statistics::{nearest_quantile, sorted_finite};

use super::{Grid, Scale};

const ROWS: usize = 6;
const DENSITY_COLUMNS: usize = 34;
const TRACE_COLUMNS: usize = 34;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// For the chains in turn.
const COLOURS: [AnsiColor; 6] = [Blue, Yellow, Green, Magenta, Cyan, Red];

/// The density of all the draws, beside the trace of each chain.
pub fn density_and_trace(name: &str, draws: &[f64], chains: usize, colour: bool) -> String {
    let grid = Grid::covering(draws);
    let (shares, sorted) = (grid.shares(draws), sorted_finite(draws));
    let central = nearest_quantile(&sorted, 0.05)..=nearest_quantile(&sorted, 0.95);
    let tallest = shares.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    let bars = |row: usize| {
        let bar = |column: usize| {
            let place = (column as f64 + 0.5) / DENSITY_COLUMNS as f64;
            let height =
                shares[(place * shares.len() as f64) as usize] / tallest * (8 * ROWS) as f64;
            let eighths = (height.round() as usize).saturating_sub(8 * (ROWS - 1 - row)).min(8);
            let value = grid.scale.at(place);
            let is_central =
                central.contains(&if grid.is_discrete { value.round() } else { value });
            painted(EIGHTHS[eighths], colour.then_some(if is_central { Cyan } else { BrightBlack }))
        };
        (0..DENSITY_COLUMNS).map(bar).collect::<String>()
    };
    let length = draws.len() / chains;
    let traces = traces(draws.chunks(length.max(1)).collect(), TRACE_COLUMNS, colour);
    let rows = traces.iter().enumerate().map(|(row, trace)| format!("\n{}  {trace}", bars(row)));
    let title = if colour { styled(Style::new().bold(), name) } else { name.into() };
    let left = axis(grid.scale, DENSITY_COLUMNS);
    let right = axis(Scale::around([0.0, length as f64]), TRACE_COLUMNS);
    let axes =
        left.iter().zip(&right).map(|(left, right)| format!("\n{left}  {}", right.trim_end()));
    format!("{title}{}{}", rows.collect::<String>(), axes.collect::<String>())
}

/// Rows of braille, each cell two dots across and four down, with the extremes at the right.
fn traces(chains: Vec<&[f64]>, columns: usize, colour: bool) -> Vec<String> {
    const DOTS: [[u32; 4]; 2] = [[0x1, 0x2, 0x4, 0x40], [0x8, 0x10, 0x20, 0x80]];
    let scale = Scale::around(chains.iter().flat_map(|chain| chain.iter().copied()));
    let mut cells = vec![vec![(0, 0); columns]; ROWS];
    for x in 0..2 * columns {
        // No chain is always on top.
        for turn in (0..chains.len()).map(|turn| (turn + x / 2) % chains.len()) {
            // More than a few dots to a column would fill it in.
            let each = (6 / chains.len()).max(1);
            let places =
                (0..each).map(|part| (x * each + part) * chains[turn].len() / (2 * columns * each));
            for value in places.map(|place| chains[turn][place]).filter(|value| value.is_finite()) {
                let y = (((1.0 - scale.fraction(value)) * (4 * ROWS) as f64) as usize)
                    .min(4 * ROWS - 1);
                let cell = &mut cells[y / 4][x / 2];
                *cell = (cell.0 | DOTS[x % 2][y % 4], turn);
            }
        }
    }
    let ticks = scale.ticks(4);
    let row = |(row, cells): (usize, &Vec<(u32, usize)>)| {
        let cells = cells.iter().map(|&(dots, chain)| {
            let character = char::from_u32(0x2800 + dots).filter(|_| dots > 0).unwrap_or(' ');
            painted(character, colour.then_some(COLOURS[chain % COLOURS.len()]))
        });
        let is_here =
            |value| (((1.0 - scale.fraction(value)) * ROWS as f64) as usize).min(ROWS - 1) == row;
        let tick = ticks.iter().find(|(value, _)| is_here(*value));
        cells.collect::<String>() + &tick.map_or("│".into(), |(_, label)| format!("├ {label}"))
    };
    cells.iter().enumerate().map(row).collect()
}

/// A rule with ticks, and a line of their labels.
fn axis(scale: Scale, columns: usize) -> [String; 2] {
    let (mut rule, mut labels) = (vec!['─'; columns], String::new());
    for (value, label) in scale.ticks(columns / 5) {
        let column = ((scale.fraction(value) * columns as f64) as usize).min(columns - 1);
        let start = column.saturating_sub(label.len() / 2).min(columns.saturating_sub(label.len()));
        if labels.is_empty() || start > labels.len() {
            rule[column] = '┬';
            labels = format!("{labels:start$}{label}");
        }
    }
    [rule.into_iter().collect(), format!("{labels:columns$}")]
}

fn painted(character: char, colour: Option<AnsiColor>) -> String {
    match colour {
        Some(colour) if character != ' ' => styled(colour.on_default(), character),
        _ => character.into(),
    }
}

pub fn styled(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}
