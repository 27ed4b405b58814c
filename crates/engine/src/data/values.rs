//! One array as it is read, before its shape and labels are settled.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use forge_front::diagnostic::Diagnostic;
use forge_runtime::options;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::categories::Categories;
use super::dates;
use super::number::Number;
use super::quoting::Quoting;
use super::window::RowFilter;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CellType {
    Real,
    Int,
    Index,
}

impl CellType {
    /// The number that a word stands for.
    pub fn real(self, word: u64) -> f64 {
        if self == CellType::Real { f64::from_bits(word) } else { word as i64 as f64 }
    }
}

/// A value from a file that tells numbers from text.
#[derive(Clone, Copy, Debug)]
pub enum Cell<'a> {
    Null,
    Truth(bool),
    Number(Number),
    Text(&'a str),
}

impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Cell::Null => f.write_str("null"),
            Cell::Truth(truth) => truth.fmt(f),
            Cell::Number(number) => number.fmt(f),
            Cell::Text(text) => text.fmt(f),
        }
    }
}

/// Why a cell cannot be used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CellFault {
    Missing,
    NotNumber,
    Quoted,
    Grouped,
    NotWhole,
    TooLarge,
    NotText,
    Date,
}

impl CellFault {
    pub fn error(self, place: &str, cell: impl fmt::Display) -> Diagnostic {
        let cell = quote(&cell.to_string());
        let value =
            |what: &str| Diagnostic::error("data::value", format!("{place}: {cell} {what}"));
        match self {
            CellFault::Missing => {
                let shown = if cell == "``" { "the cell is empty".into() } else { cell };
                Diagnostic::error("data::missing_value", format!("{place}: a value is missing ({shown})"))
            }
            CellFault::NotNumber => value("is not a number")
                .help("a column of categories is declared as `index(J)[N]`; a number stands alone in its cell"),
            CellFault::Quoted => value("is text, not a number").help("store it as a number, with no quotes"),
            CellFault::Grouped => value("seems to have a separator between thousands")
                .help("save the numbers without thousands separators"),
            CellFault::NotWhole => value("is not a whole number, which an `int` must be"),
            CellFault::TooLarge => value("is too large to hold exactly")
                .help("an `int` has 64 bits, and beyond 2^53 it is written without a point or exponent"),
            CellFault::Date => value("could have its day or its month first")
                .help("write dates as in 2024-02-29"),
            CellFault::NotText => value("is not UTF-8 text").help("save the file as UTF-8"),
        }
    }
}

pub fn ragged(message: String) -> Diagnostic {
    Diagnostic::error("data::shape", message).help("every row of an array has the same length")
}

/// Users' text in backticks, on one line and of a readable length.
pub fn quote(text: &str) -> String {
    const LONGEST: usize = 60;
    let mut quoted = String::from("`");
    for c in text.chars().take(LONGEST) {
        if c.is_control() { quoted.extend(c.escape_debug()) } else { quoted.push(c) }
    }
    options::escape(&quoted) + if text.chars().nth(LONGEST).is_some() { "…`" } else { "`" }
}

/// With commas between them, and `…` for any after the `most`.
pub fn first_few(mut items: impl Iterator<Item = String>, most: usize) -> String {
    items.by_ref().take(most).join(", ") + items.next().map_or("", |_| ", …")
}

fn means_missing(label: &str) -> bool {
    matches!(label, "" | "NA" | "NaN" | "nan" | "#N/A")
}

/// `2` for `2.0`, which is how many programs write a whole number in a column with gaps.
pub fn whole(label: &str) -> &str {
    match label.split_once('.') {
        Some((int, zeros)) if zeros.bytes().all(|byte| byte == b'0') => int,
        _ => label,
    }
}

/// The distinct spellings in an `index` array, in order of appearance.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Codes {
    pub texts: Vec<String>,
    numbers: FxHashMap<String, u64>,
}

impl Codes {
    fn number_of(&mut self, text: &str) -> u64 {
        self.numbers.get(text).copied().unwrap_or_else(|| {
            let number = self.texts.len() as u64;
            self.texts.push(text.to_owned());
            self.numbers.insert(text.to_owned(), number);
            number
        })
    }
}

/// Copy on write, so that a supplied array which needs no change is never copied.
#[derive(Clone, Debug)]
pub enum Words {
    Own(Vec<u64>),
    Shared(Arc<Vec<u64>>),
}

impl Default for Words {
    fn default() -> Self {
        Words::Own(Vec::new())
    }
}

impl Deref for Words {
    type Target = Vec<u64>;

    fn deref(&self) -> &Vec<u64> {
        match self {
            Words::Own(words) => words,
            Words::Shared(words) => words,
        }
    }
}

impl Words {
    #[inline]
    pub fn to_mut(&mut self) -> &mut Vec<u64> {
        match self {
            Words::Own(words) => words,
            Words::Shared(words) => Arc::make_mut(words),
        }
    }

    pub fn share(self) -> Arc<Vec<u64>> {
        match self {
            Words::Own(mut words) => {
                words.shrink_to_fit();
                words.into()
            }
            Words::Shared(words) => words,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct RawArray {
    pub shape: Vec<usize>,
    /// The bits of numbers, or positions in `codes` if there are any.
    pub words: Words,
    pub codes: Option<Codes>,
    /// Present where the file lists the labels in an order of their own.
    pub categories: Option<Categories>,
    /// Whether the file says that the codes are text, even those that look like numbers.
    pub quoted: bool,
    /// The offsets of the missing values, in order. Their words mean nothing.
    pub gaps: Vec<usize>,
    /// How the file writes the first of them.
    pub gap_spelling: String,
    /// How many of the values are dates.
    pub dates: usize,
    /// The offsets of labels such as a quoted `NA`, which among whole numbers are missing values.
    pub doubtful: Vec<usize>,
    /// The spellings in the dropped rows of an `index` array.
    pub dropped_labels: FxHashSet<String>,
    /// Present if `words` has only some of the rows. All else is of the whole array.
    pub filter: Option<Box<RowFilter>>,
}

impl RawArray {
    /// Every value of every format arrives here.
    #[inline]
    fn push(&mut self, word: u64) {
        if self.filter.as_mut().is_none_or(|filter| filter.admits(word)) {
            self.words.to_mut().push(word);
        }
    }

    pub fn push_gap(&mut self, spelling: &str) {
        if self.gaps.is_empty() {
            self.gap_spelling = spelling.into();
        }
        self.gaps.push(self.count());
        self.push(0);
    }

    /// Puts missing values before those that have been read.
    pub fn prepend_gaps(&mut self, count: usize, spelling: &str) {
        if count > 0 {
            self.gap_spelling = spelling.into();
            self.doubtful.iter_mut().for_each(|offset| *offset += count);
            self.gaps = (0..count).chain(self.gaps.iter().map(|gap| gap + count)).collect();
            match &mut self.filter {
                Some(filter) => filter.prepend_gaps(count),
                None => drop(self.words.to_mut().splice(..0, std::iter::repeat_n(0, count))),
            }
        }
    }

    #[inline]
    pub fn push_cell(&mut self, kind: CellType, cell: Cell) -> Result<(), CellFault> {
        let pushed = match (cell, kind) {
            (Cell::Null, _) => Err(CellFault::Missing),
            (Cell::Number(number), _) => self.push_number(kind, number),
            (Cell::Truth(truth), CellType::Index) => {
                self.push_label(if truth { "true" } else { "false" }, || Quoting::Bare)
            }
            (Cell::Truth(truth), _) => self.push_number(kind, Number::Int(truth.into())),
            (Cell::Text(text), CellType::Index) => {
                self.quoted |= !means_missing(text.trim());
                self.push_label(text.trim(), || Quoting::General)
            }
            (Cell::Text(text), _) => match Number::parse(text) {
                Ok(number) if number.real().is_finite() => Err(CellFault::Quoted),
                Ok(number) => self.push_number(kind, number),
                Err(flaw) => self.push_date(kind, text, flaw),
            },
        };
        if pushed == Err(CellFault::Missing) {
            self.push_gap(&cell.to_string());
            return Ok(());
        }
        pushed
    }

    #[inline]
    pub fn push_number(&mut self, kind: CellType, number: Number) -> Result<(), CellFault> {
        match (kind, number) {
            (CellType::Real, _) => self.push(number.real().to_bits()),
            (_, Number::Real(real)) if real.is_nan() => return Err(CellFault::Missing),
            (CellType::Index, _) => match number.int() {
                Ok(int) if self.codes.is_none() => self.push(int as u64),
                Ok(_) | Err(CellFault::NotWhole) => self.push_code(&number.to_string()),
                Err(flaw) => return Err(flaw),
            },
            (CellType::Int, _) => self.push(number.int()? as u64),
        }
        Ok(())
    }

    /// For text that is no number, because of `flaw`.
    #[cold]
    pub fn push_date(
        &mut self,
        kind: CellType,
        text: &str,
        flaw: CellFault,
    ) -> Result<(), CellFault> {
        let is_possible = kind == CellType::Real && flaw != CellFault::Missing;
        let days = is_possible.then(|| dates::days(text)).flatten().ok_or(flaw)??;
        self.dates += 1;
        self.push(days.to_bits());
        Ok(())
    }

    /// Adds an index by its spelling. Until one is not a plain int, they are held as ints.
    pub fn push_label(
        &mut self,
        text: &str,
        quoting: impl FnOnce() -> Quoting,
    ) -> Result<(), CellFault> {
        if means_missing(text) {
            match quoting() {
                _ if text.is_empty() => return Err(CellFault::Missing),
                Quoting::Bare => return Err(CellFault::Missing),
                Quoting::General => self.doubtful.push(self.count()),
                Quoting::Chosen => {}
            }
        }
        let may_be_plain =
            self.codes.is_none() && (text == "0" || matches!(text.as_bytes()[0], b'1'..=b'9'));
        match may_be_plain.then(|| text.parse::<i64>()) {
            Some(Ok(int)) => self.push(int as u64),
            _ => self.push_code(text),
        }
        Ok(())
    }

    /// Takes the `doubtful` labels as missing if all the others are whole numbers, since some
    /// programs put quotes around a missing number too.
    pub fn settle_doubtful(&mut self) {
        let doubtful = std::mem::take(&mut self.doubtful);
        let Some(codes) = self.codes.as_mut().filter(|_| !doubtful.is_empty() && !self.quoted)
        else {
            return;
        };
        let (blanks, others): (Vec<_>, Vec<_>) =
            codes.texts.iter_mut().partition(|text| means_missing(text));
        let is_whole = |text: &str| {
            Number::parse(text).is_ok_and(|n| n.to_string() == whole(text) && n.int().is_ok())
        };
        if others.is_empty() || !others.iter().all(|text| is_whole(text)) {
            return;
        }
        let is_first = self.gaps.first().is_none_or(|gap| doubtful[0] < *gap);
        if let Some(blank) = blanks.first().filter(|_| is_first) {
            self.gap_spelling.clone_from(blank);
        }
        // A reading that keeps no rows would still count them among the labels.
        blanks.into_iter().for_each(|blank| blank.clone_from(others[0]));
        self.gaps.extend(doubtful);
        self.gaps.sort_unstable();
    }

    fn push_code(&mut self, text: &str) {
        let is_dropped = self.filter.as_ref().is_some_and(|filter| filter.is_dropping());
        if is_dropped && !means_missing(text) {
            self.dropped_labels.insert(text.to_owned());
        }
        let number = if is_dropped { 0 } else { self.encode().number_of(text) };
        self.push(number);
    }

    /// Holds the values as codes, if they are still ints.
    pub fn encode(&mut self) -> &mut Codes {
        self.codes.get_or_insert_with(|| {
            let mut codes = Codes::default();
            let mut seen = FxHashMap::default();
            for word in self.words.to_mut() {
                let int = *word as i64;
                *word = *seen.entry(int).or_insert_with(|| codes.number_of(&int.to_string()));
            }
            codes
        })
    }

    /// How an element of an `index` array is spelt.
    pub fn spelling(&self, offset: usize) -> String {
        let word = self.words[offset];
        match &self.codes {
            Some(codes) => codes.texts[word as usize].clone(),
            None => (word as i64).to_string(),
        }
    }

    pub fn same_as(&self, other: &RawArray) -> bool {
        (&self.shape, &*self.words, &self.codes, &self.gaps, self.part())
            == (&other.shape, &*other.words, &other.codes, &other.gaps, other.part())
    }

    /// For an array of reals.
    pub fn take_nan_as_missing(&mut self) {
        let first = self.gaps.first().copied();
        let is_nan = |&at: &usize| f64::from_bits(self.words[at]).is_nan();
        match &self.filter {
            Some(filter) => self.gaps.extend(&filter.nans),
            None => self.gaps.extend((0..self.words.len()).filter(is_nan)),
        }
        self.gaps.sort_unstable();
        if self.gaps.first().copied() != first {
            self.gap_spelling = "NaN".into();
        }
    }

    /// Remembers the labels at these positions along an axis, which are in order. A window does
    /// that as they go by.
    pub fn note_dropped_labels(&mut self, axis: usize, positions: &[usize]) {
        if self.filter.is_some() {
            return;
        }
        let (length, inner) = (self.shape[axis], self.shape[axis + 1..].iter().product::<usize>());
        for offset in 0..self.words.len() {
            let is_dropped = positions.binary_search(&(offset / inner % length)).is_ok();
            if is_dropped && self.gaps.binary_search(&offset).is_err() {
                self.dropped_labels.insert(self.spelling(offset));
            }
        }
    }

    /// Takes out these positions along an axis, and the codes that only they had.
    pub fn remove(&mut self, axis: usize, positions: &[usize]) {
        let (length, inner) = (self.shape[axis], self.shape[axis + 1..].iter().product::<usize>());
        self.shape[axis] -= positions.len();
        // A window lets no dropped row through.
        if self.filter.is_some() {
            return;
        }
        let mut stays = vec![true; length];
        positions.iter().for_each(|&position| stays[position] = false);
        let mut offsets = 0..;
        let stays = |offset: usize| stays[offset / inner % length];
        self.words.to_mut().retain(|_| offsets.next().is_some_and(stays));
        if let Some(old) = self.codes.take() {
            let (codes, mut numbers) =
                (self.codes.insert(Codes::default()), vec![None; old.texts.len()]);
            for word in self.words.to_mut() {
                let at = *word as usize;
                *word = *numbers[at].get_or_insert_with(|| codes.number_of(&old.texts[at]));
            }
        }
    }

    /// The matrix with these columns, which are of one length.
    pub fn side_by_side(mut columns: Vec<RawArray>) -> RawArray {
        const CHUNK: usize = 1 << 12;
        columns.iter_mut().for_each(RawArray::settle_doubtful);
        let (rows, width) = (columns[0].words.len(), columns.len());
        let mut matrix = RawArray {
            shape: vec![columns[0].count(), width],
            codes: columns.iter().any(|column| column.codes.is_some()).then(Codes::default),
            categories: (columns.iter().map(|column| &column.categories).all_equal_value())
                .map_or(None, Clone::clone),
            quoted: columns.iter().any(|column| column.quoted),
            filter: RowFilter::side_by_side(&columns),
            ..RawArray::default()
        };
        if let Some(codes) = &mut matrix.codes {
            for column in &mut columns {
                let pooled: Vec<_> =
                    column.encode().texts.iter().map(|t| codes.number_of(t)).collect();
                column.words.to_mut().iter_mut().for_each(|word| *word = pooled[*word as usize]);
            }
        }
        // Filling from the end lets the columns shrink as the matrix's pages are first touched.
        let mut words = vec![0; rows * width];
        for first in (0..rows).step_by(CHUNK).rev() {
            for (at, column) in columns.iter_mut().enumerate() {
                for (row, word) in (first..).zip(column.words.to_mut().drain(first..)) {
                    words[row * width + at] = word;
                }
                if column.words.capacity() - first > rows / 8 {
                    column.words.to_mut().shrink_to_fit();
                }
            }
        }
        let gaps = (columns.iter().enumerate())
            .flat_map(|(at, column)| column.gaps.iter().map(move |row| row * width + at));
        let gaps = gaps.sorted_unstable().collect_vec();
        let gap_spelling = gaps.first().map_or("", |gap| &columns[gap % width].gap_spelling).into();
        let dropped_labels = columns.into_iter().flat_map(|column| column.dropped_labels).collect();
        RawArray { words: Words::Own(words), gaps, gap_spelling, dropped_labels, ..matrix }
    }
}
