//! The summary as a table for people.

use forge_engine::summary::Row;
use forge_inference::statistics::{Estimates, VariableSummary};

use super::text::{fixed, printable, rounded};

const HEADINGS: [&str; 10] =
    ["", "mean", "mcse", "sd", "5%", "50%", "95%", "ess_bulk", "ess_tail", "r_hat"];

/// A longer table is abridged: arrays with more than `LONG_ARRAY` elements show their first few.
pub const LONG_TABLE: usize = 40;
pub const LONG_ARRAY: usize = 10;
pub const FIRST_FEW: usize = 4;

pub struct SummaryTable {
    pub text: String,
    /// How many elements were left out.
    pub hidden: usize,
}

pub fn table(elements: &[VariableSummary], abridge: bool) -> SummaryTable {
    under(HEADINGS, elements, abridge)
}

/// With any intervals in place of the outer quantiles.
pub fn with_intervals(rows: &[Row], abridge: bool) -> SummaryTable {
    let mut headings = HEADINGS;
    let elements = Vec::from_iter(rows.iter().map(|Row { element, interval }| {
        let mut element = element.clone();
        if let Some(ends) = interval {
            [element.estimates.quantiles[0], element.estimates.quantiles[4]] = *ends;
            [headings[4], headings[6]] = ["lower", "upper"];
        }
        element
    }));
    under(headings, &elements, abridge)
}

fn under(
    headings: [&str; HEADINGS.len()],
    elements: &[VariableSummary],
    abridge: bool,
) -> SummaryTable {
    let arrays = elements.chunk_by(|a, b| a.variable() == b.variable()).map(|array| {
        let is_long = abridge && elements.len() > LONG_TABLE && array.len() > LONG_ARRAY;
        array.split_at(if is_long { FIRST_FEW } else { array.len() })
    });
    let rows = arrays.clone().flat_map(|(shown, _)| shown).map(|element| cells(element).into());
    let aligned = aligned(headings, rows);
    let mut lines = aligned.split_inclusive('\n');
    let mut table = SummaryTable { text: lines.next().unwrap_or_default().into(), hidden: 0 };
    for (shown, rest) in arrays {
        table.text.extend(lines.by_ref().take(shown.len()));
        table.text.extend((!rest.is_empty()).then(|| remark(rest)));
        table.hidden += rest.len();
    }
    table
}

/// Rows of a name and some figures, under their headings. Each line ends in a newline.
pub fn aligned<'a>(
    headings: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut lines = vec![Vec::from_iter(headings.into_iter().map(String::from))];
    lines.extend(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect()));
    let width = |column: usize| {
        lines.iter().filter_map(|line| Some(line.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..lines[0].len()).map(width).collect();
    lines.iter().map(|line| padded(line, &widths) + "\n").collect()
}

fn padded(cells: &[String], widths: &[usize]) -> String {
    let pad = |(column, (cell, &width)): (usize, (&String, &usize))| match column {
        0 => format!("{cell:<width$}"),
        _ => format!("  {cell:>width$}"),
    };
    cells.iter().zip(widths).enumerate().map(pad).collect()
}

/// The name and the figures, in the order of the headings.
pub fn cells(element: &VariableSummary) -> [String; HEADINGS.len()] {
    let Estimates { mean, sd, mcse_mean, ess_bulk, ess_tail, r_hat, .. } = element.estimates;
    let [q5, _, q50, _, q95] = element.estimates.quantiles;
    let spread = spread(&element.estimates);
    let value = |value| rounded(value, spread);
    [
        printable(&element.name),
        if mean.is_nan() { "nan".into() } else { value(mean) },
        rounded(mcse_mean, 0.1 * spread),
        value(sd),
        value(q5),
        value(q50),
        value(q95),
        fixed(ess_bulk, 0),
        fixed(ess_tail, 0),
        fixed(r_hat, 3),
    ]
}

/// Stands for the elements that are left out, so that the worst of them cannot hide.
fn remark(rest: &[VariableSummary]) -> String {
    let estimates = || rest.iter().map(|element| element.estimates);
    let ess = fixed(estimates().map(|e| e.least_ess()).fold(f64::NAN, f64::min), 0);
    let r_hat = fixed(estimates().map(|e| e.r_hat).fold(f64::NAN, f64::max), 3);
    format!("  … {} more: lowest ess {ess}, highest r_hat {r_hat}\n", rest.len())
}

/// Heavy tails inflate the standard deviation, which would round the quantiles away.
pub fn spread(&Estimates { sd, quantiles: [q5, .., q95], .. }: &Estimates) -> f64 {
    if q95 > q5 { sd.min(q95 - q5) } else { sd }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn element(name: &str, mean: f64, sd: f64, r_hat: f64) -> VariableSummary {
        let quantiles = [-1.6, -0.7, 0.0, 0.7, 1.6].map(|z| mean + z * sd);
        let ess = 4000.0 / r_hat;
        let estimates = Estimates {
            mean,
            sd,
            quantiles,
            mcse_mean: sd / ess.sqrt(),
            ess_bulk: ess,
            ess_tail: ess,
            r_hat,
        };
        VariableSummary { name: name.into(), is_parameter: true, estimates, divergence_score: 0.0 }
    }

    #[test]
    fn digits_follow_the_spread_and_long_arrays_are_abridged() {
        let mut elements = vec![
            element("mu", 1234.5678, 0.25, 1.0),
            element("tiny", 3.21e-9, 1e-10, 1.0),
            element("huge", 4.321e12, 2e11, 1.0),
            element("fixed", 1.0, 0.0, f64::NAN),
            element("a[two\nlines]", -12.34, 5.0, 1.0),
        ];
        elements.extend(
            (1..=50).map(|i| element(&format!("z[{i}]"), 0.5, 1.0, 1.0 + f64::from(i) / 1000.0)),
        );
        let abridged = table(&elements, true);
        assert_eq!(abridged.hidden, 46);
        insta::assert_snapshot!(abridged.text, @r"
                          mean     mcse       sd       5%      50%      95%  ess_bulk  ess_tail  r_hat
        mu             1234.57    0.004     0.25  1234.17  1234.57  1234.97      4000      4000  1.000
        tiny           3.21e-9  1.6e-12  1.0e-10  3.05e-9  3.21e-9  3.37e-9      4000      4000  1.000
        huge           4.32e12    3.2e9   2.0e11  4.00e12  4.32e12  4.64e12      4000      4000  1.000
        fixed            1.000        -        0    1.000    1.000    1.000         -         -      -
        a[two\nlines]    -12.3     0.08      5.0    -20.3    -12.3     -4.3      4000      4000  1.000
        z[1]               0.5     0.02      1.0     -1.1      0.5      2.1      3996      3996  1.001
        z[2]               0.5     0.02      1.0     -1.1      0.5      2.1      3992      3992  1.002
        z[3]               0.5     0.02      1.0     -1.1      0.5      2.1      3988      3988  1.003
        z[4]               0.5     0.02      1.0     -1.1      0.5      2.1      3984      3984  1.004
          … 46 more: lowest ess 3810, highest r_hat 1.050
        ");
        assert_eq!(table(&elements, false).text.lines().count(), 56);
    }
}
