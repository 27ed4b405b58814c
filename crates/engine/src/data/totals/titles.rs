//! What a text table shows of its totals besides the numbers that the model uses: the titles of
//! its rows, and its other columns.

use std::collections::VecDeque;

use csv::ByteRecord;

use super::{END_ROWS, Excerpt, Search, TotalsRow, head_rows};
use crate::data::number::{self, Number};
use crate::data::values::CellFault;

/// A title only adds to the evidence, which matters in tables of a few small numbers.
const TOTAL_WORDS: &str = "total totals subtotal subtotals sum sums summe gesamt gesamtsumme \
    gesamtergebnis insgesamt zwischensumme totaal somme totaux totale totali somma suma soma \
    totalt summa yhteensä razem celkem összesen toplam jumlah итого всего σύνολο المجموع \
    合计 合計 总计 總計 総計 小计 小計 합계";
const MEAN_WORDS: &str = "mean means average averages avg mittelwert durchschnitt moyenne promedio";
/// In bytes.
const LONGEST_TITLE: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Title {
    Ordinary,
    /// The last row's, where no other row has it.
    Own,
    /// It speaks of a mean, or its first cell is empty or text where most rows' is not.
    Apart,
    Total,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Content {
    #[default]
    Empty,
    Number,
    Text,
}

/// Of one row.
#[derive(Default)]
struct Wording {
    first: Content,
    /// The first cell, in lower case, if it is text.
    name: String,
    says_total: bool,
    says_mean: bool,
}

/// All the cells of the rows at the two ends of a table.
pub struct EndRows {
    head_rows: usize,
    wordings: Vec<Wording>,
    columns: Vec<Excerpt>,
    /// The last rows that are past the head, not yet looked at.
    tail: VecDeque<ByteRecord>,
    is_whole: bool,
}

impl EndRows {
    pub fn new(width: usize) -> EndRows {
        let columns = (0..width).map(|_| Excerpt::new(width)).collect();
        let (wordings, tail) = Default::default();
        EndRows { head_rows: head_rows(width), wordings, columns, tail, is_whole: true }
    }

    /// It may leave an earlier row in place of this one, which saves a copy.
    pub fn push(&mut self, row: &mut ByteRecord) {
        if self.wordings.len() < self.head_rows {
            return self.read(row);
        }
        let is_full = self.tail.len() == END_ROWS;
        self.is_whole &= !is_full;
        let spare = self.tail.pop_front_if(|_| is_full).unwrap_or_default();
        self.tail.push_back(std::mem::replace(row, spare));
    }

    fn read(&mut self, row: &ByteRecord) {
        let mut wording = Wording::default();
        for (at, column) in self.columns.iter_mut().enumerate() {
            let cell = String::from_utf8_lossy(row.get(at).unwrap_or_default().trim_ascii());
            let number = number::read_loosely(&cell);
            column.push(number.map_or(f64::NAN, Number::real));
            let is_text = number.is_err_and(|flaw| flaw != CellFault::Missing);
            if at == 0 && !cell.is_empty() {
                wording.first = if is_text { Content::Text } else { Content::Number };
            }
            if is_text && cell.len() <= LONGEST_TITLE {
                if at == 0 {
                    wording.name = cell.to_lowercase();
                }
                for word in cell.to_lowercase().split(|c: char| !c.is_alphabetic()) {
                    wording.says_total |= TOTAL_WORDS.split(' ').any(|known| known == word);
                    wording.says_mean |= MEAN_WORDS.split(' ').any(|known| known == word);
                }
            }
        }
        self.wordings.push(wording);
    }

    /// In a table too long to be kept whole, only the columns that the model uses have sums.
    pub fn find(mut self, used: &[&Excerpt]) -> Option<TotalsRow> {
        std::mem::take(&mut self.tail).iter().for_each(|row| self.read(row));
        let all: Vec<_> = self.columns.iter().collect();
        let search =
            Search { columns: if self.is_whole { &all } else { used }, titles: &self.titles() };
        // Totals that no longer add up, as after filtering, still have their title.
        let last =
            self.last_name().filter(|name| matches!(*name, "total" | "totals" | "grand total"));
        let titled = || Some(TotalsRow { row: last.and(used.first())?.rows - 1, holds: "totals" });
        search.run().or_else(titled)
    }

    /// The last row's, unless an earlier row has it too.
    fn last_name(&self) -> Option<&str> {
        let (Wording { name, .. }, earlier) = self.wordings.split_last()?;
        let is_own = !earlier.is_empty() && earlier.iter().all(|row| row.name != *name);
        (is_own && !name.is_empty()).then_some(name)
    }

    fn titles(&self) -> Vec<Title> {
        let is_usual = |has: fn(&Wording) -> bool| {
            2 * self.wordings.iter().filter(|row| has(row)).count() > self.wordings.len()
        };
        let (all_total, all_mean) = (is_usual(|row| row.says_total), is_usual(|row| row.says_mean));
        let is_filled = is_usual(|row| row.first != Content::Empty);
        let is_numbered = is_usual(|row| row.first == Content::Number);
        let title = |row: &Wording| match row.first {
            _ if row.says_total && !all_total => Title::Total,
            _ if row.says_mean && !all_mean => Title::Apart,
            Content::Empty if is_filled => Title::Apart,
            Content::Text if is_numbered => Title::Apart,
            _ => Title::Ordinary,
        };
        let mut titles: Vec<_> = self.wordings.iter().map(title).collect();
        if let Some(last @ Title::Ordinary) = self.last_name().and(titles.last_mut()) {
            *last = Title::Own;
        }
        titles
    }
}
