//! Finds a row that holds the totals of other rows, whatever it is called.
//!
//! Honest data has such rows by coincidence, as `1, 2, 3` does. So each match is weighed by how
//! unlikely that is (`sum`) and by the row's text (`titles`), with a Bonferroni correction for the
//! number of places in which a match could have turned up.

mod sum;
mod titles;

use std::collections::VecDeque;

use forge_front::diagnostic::Diagnostic;
use sum::Sum;
pub use titles::EndRows;
use titles::Title;

/// The form of file that is not searched, for `TotalsRow::error`.
pub const JSON: &str = "JSON, which is";

/// Totals, means and notes are looked for in this many rows at each end of a table.
const END_ROWS: usize = 10;
/// The evidence that is enough at either end of a table, and that which is enough anywhere.
const LIKELY: f64 = 3.0;
const SURE: f64 = 7.0;
/// How many columns have the row of their largest number tried as the total of the others.
const SUSPECTS: usize = 8;

/// How many of a table's first rows are kept.
fn head_rows(columns: usize) -> usize {
    (100_000 / columns.max(1)).clamp(3 * END_ROWS, 5_000)
}

/// What is remembered of a column as it goes by: its first and last numbers, and the sum of the rest.
#[derive(Default)]
pub struct Excerpt {
    head_rows: usize,
    head: Vec<f64>,
    middle: Sum,
    tail: VecDeque<f64>,
    rows: usize,
    all: Sum,
    /// The first row past the head that is surely the total of all before it.
    subtotal: Option<usize>,
}

impl Excerpt {
    /// For one of so many columns.
    pub fn new(columns: usize) -> Excerpt {
        Excerpt { head_rows: head_rows(columns), ..Excerpt::default() }
    }

    /// NaN stands for a cell that is not a number.
    #[inline]
    pub fn push(&mut self, value: f64) {
        if self.rows < self.head_rows {
            self.head.push(value);
        } else {
            if self.tail.len() == END_ROWS {
                self.middle.add(self.tail.pop_front().unwrap_or_default());
            }
            self.tail.push_back(value);
            if value.abs() > self.all.largest
                && let Some(evidence) = self.all.evidence(value, 1.0)
                && evidence - (self.rows as f64).log10() >= SURE
            {
                self.subtotal.get_or_insert(self.rows);
            }
        }
        self.all.add(value);
        self.rows += 1;
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    fn kept(&self, at: usize) -> f64 {
        self.head.get(at).copied().unwrap_or_else(|| self.tail[at - self.head.len()])
    }
}

/// A row, from 0, that sums up others.
pub struct TotalsRow {
    pub row: usize,
    holds: &'static str,
}

impl TotalsRow {
    /// `instead` is a form of data that is not searched, and its verb.
    pub fn error(&self, place: &str, instead: &str) -> Diagnostic {
        let message = format!("{place}: this row holds the {} of other rows", self.holds);
        Diagnostic::error("data::totals", message).help(format!(
            "remove it, and any other totals, means or notes; if it is an observation after all, \
             give the data as {instead} not searched for totals",
        ))
    }
}

/// Searches columns that have one length, and no text beside them.
pub fn find(columns: &[&Excerpt]) -> Option<TotalsRow> {
    Search { columns, titles: &[] }.run()
}

/// Rows are counted among those that the excerpts keep.
struct Search<'a> {
    columns: &'a [&'a Excerpt],
    titles: &'a [Title],
}

impl Search<'_> {
    fn run(&self) -> Option<TotalsRow> {
        let Excerpt { head, tail, rows, .. } = self.columns.first()?;
        let down: Vec<usize> = (0..head.len() + tail.len()).collect();
        let up: Vec<usize> = down.iter().rev().copied().collect();
        let skipped = rows - down.len();
        let totals = |row| TotalsRow { row, holds: "totals" };
        let subtotal = match skipped {
            0 => self.subtotal(&down, true).or_else(|| self.subtotal(&up, true)),
            _ => self.subtotal(&down[..head.len()], false),
        };
        // A title that many rows have is that of a group, or else of subtotals.
        let is_rare = self.titles.iter().filter(|&&title| title == Title::Total).count() <= 2;
        let at_end = || self.at_end(&down, is_rare).or_else(|| self.at_end(&up, is_rare));
        let in_middle = || self.in_middle(&down, is_rare).filter(|_| skipped == 0).map(totals);
        let found = subtotal.map(totals).or_else(at_end).or_else(in_middle);
        let in_file = |at| if at < head.len() { at } else { at + skipped };
        let found = found.map(|found| TotalsRow { row: in_file(found.row), ..found });
        found.or_else(|| self.columns.iter().filter_map(|column| column.subtotal).min().map(totals))
    }

    /// One of the last rows in this order that sums up the table, which may end some rows earlier.
    fn at_end(&self, order: &[usize], is_rare: bool) -> Option<TotalsRow> {
        let mut sums: Vec<Sum> = self.columns.iter().map(|column| column.middle.clone()).collect();
        let (body, end) = order.split_at(order.len().saturating_sub(END_ROWS));
        body.iter().for_each(|&row| self.add(&mut sums, row));
        for (first, &next) in end.iter().enumerate() {
            // The more rows that would have to be set aside, the more chances for a coincidence.
            let needed = LIKELY + 2.0 * ((end.len() - first) as f64).log10();
            for &row in &end[first..] {
                let title = self.title(row, is_rare);
                let [once, twice] = [1.0, 2.0].map(|times| self.evidence(&sums, row, title, times));
                if once.max(twice - 1.0) >= needed {
                    return Some(TotalsRow { row, holds: "totals" });
                }
                // These are of an ordinary size, so they need many digits or a text that sets them apart.
                let is_apart = matches!(title, Title::Apart | Title::Total);
                let needed = needed + if is_apart { 0.0 } else { SURE };
                for (holds, of_spread) in [("means", false), ("standard deviations", true)] {
                    if self.evidence_of_moments(&sums, row, of_spread) >= needed {
                        return Some(TotalsRow { row, holds });
                    }
                }
            }
            self.add(&mut sums, next);
        }
        None
    }

    /// A row that sums up all the others, as where a table has been sorted by name.
    fn in_middle(&self, rows: &[usize], is_rare: bool) -> Option<usize> {
        let largest = self.columns.iter().filter_map(|column| {
            let numbers = rows.iter().copied().filter(|&row| column.kept(row).is_finite());
            numbers.max_by(|&a, &b| column.kept(a).abs().total_cmp(&column.kept(b).abs()))
        });
        largest.take(SUSPECTS).find(|&suspect| {
            let mut sums = vec![Sum::default(); self.columns.len()];
            rows.iter().filter(|&&row| row != suspect).for_each(|&row| self.add(&mut sums, row));
            let evidence = self.evidence(&sums, suspect, self.title(suspect, is_rare), 1.0);
            evidence - (rows.len() as f64).log10() >= LIKELY + 1.0
        })
    }

    /// The first of the rows in this order that each hold the totals of those since the last.
    fn subtotal(&self, order: &[usize], is_whole: bool) -> Option<usize> {
        let mut sums = vec![Sum::default(); self.columns.len()];
        let (mut first, mut start, mut weights) = (None, 0, Vec::new());
        let mut trusts_words = true;
        for (at, &row) in order.iter().enumerate() {
            let title = self.title(row, trusts_words);
            let weight = self.evidence(&sums, row, title, 1.0) - ((at - start) as f64).log10();
            if weight > 0.3 {
                first.get_or_insert(row);
                weights.push(weight);
                start = at + 1;
                sums.fill(Sum::default());
            } else {
                trusts_words &= title != Title::Total;
                self.add(&mut sums, row);
            }
        }
        let reaches_end = is_whole && weights.len() > 1 && start + END_ROWS / 2 >= order.len();
        first.filter(|_| combined(weights) >= if reaches_end { LIKELY } else { SURE })
    }

    fn add(&self, sums: &mut [Sum], row: usize) {
        sums.iter_mut().zip(self.columns).for_each(|(sum, column)| sum.add(column.kept(row)));
    }

    /// The row's numbers, each with its column's sum, unless that is of zeros alone.
    fn cells<'a>(&'a self, sums: &'a [Sum], row: usize) -> impl Iterator<Item = (f64, &'a Sum)> {
        let cells = self.columns.iter().map(move |column| column.kept(row)).zip(sums);
        cells.filter(|(value, sum)| value.is_finite() && sum.terms > 0)
    }

    fn title(&self, row: usize, trusts_words: bool) -> Title {
        match self.titles.get(row) {
            Some(Title::Total) if !trusts_words => Title::Apart,
            title => title.copied().unwrap_or(Title::Ordinary),
        }
    }

    /// That a row holds these sums, in which everything is counted `times` times.
    fn evidence(&self, sums: &[Sum], row: usize, title: Title, times: f64) -> f64 {
        let (mut matches, mut others, mut terms) = (Vec::new(), 0, 0);
        for (value, sum) in self.cells(sums, row) {
            match sum.evidence(value, times) {
                Some(evidence) => {
                    matches.push(evidence);
                    terms = terms.max(sum.terms);
                }
                None => others += 1,
            }
        }
        // Any three evenly spaced numbers from 0 on make a sum, in every column.
        let is_short = (terms as f64) < 3.0 * times;
        let title = match title {
            _ if matches.is_empty() || (is_short && times > 1.0) => return f64::NEG_INFINITY,
            Title::Total => 6.0,
            Title::Ordinary | Title::Own if is_short => -3.0,
            Title::Apart | Title::Own => 1.5,
            Title::Ordinary => 0.0,
        };
        // The ways to choose the columns that match.
        let choices = (1..=matches.len()).map(|k| (1.0 + others as f64 / k as f64).log10());
        title - choices.sum::<f64>() - f64::from(others > 0) + combined(matches)
    }

    fn evidence_of_moments(&self, sums: &[Sum], row: usize, of_spread: bool) -> f64 {
        let cells = self.cells(sums, row).filter(|(_, sum)| sum.count > 2);
        let all: Option<Vec<_>> =
            cells.map(|(value, sum)| sum.evidence_of_moment(value, of_spread)).collect();
        all.map_or(0.0, combined)
    }
}

/// Equal pieces of evidence count once, since they come from copies or multiples of the same numbers.
fn combined(mut pieces: Vec<f64>) -> f64 {
    pieces.sort_by(f64::total_cmp);
    pieces.dedup_by(|a, b| *a - *b < 1e-6);
    pieces.iter().sum()
}
