//! Excel workbooks. Each sheet is written out as CSV, so that it is read by the rules for a table.

use std::path::Path;

use calamine::{DataRef, Dimensions, ExcelDateTime, Reader, SheetType, Xlsx, XlsxError};
use forge_front::diagnostic::Diagnostic;

use super::file::unreadable;
use super::parquet::without_panics;

/// A stray cell far from the others must not fill the memory.
const MOST_CELLS: u64 = 1 << 28;
/// Any further cells of merged regions stay empty.
const MOST_MERGED: usize = 1 << 22;

pub struct Sheet {
    pub name: String,
    /// Its lines are the sheet's rows.
    pub csv: Vec<u8>,
}

/// Without those that are empty.
pub fn sheets(path: &Path) -> Result<Vec<Sheet>, Diagnostic> {
    without_panics(|| read(path))
        .unwrap_or_else(|| Err(unreadable(path.display(), "it is damaged")))
}

fn read(path: &Path) -> Result<Vec<Sheet>, Diagnostic> {
    let damaged = |cause: XlsxError| {
        unreadable(path.display(), cause)
            .help("save it again as an Excel workbook (.xlsx), or as CSV")
    };
    let mut book: Xlsx<_> = calamine::open_workbook(path).map_err(damaged)?;
    let tables = book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let mut sheets = Vec::new();
    for name in Vec::from_iter(tables.map(|sheet| sheet.name.clone())) {
        let merged = book.merge_cells_by_sheet_name(&name).map_err(damaged)?;
        let (mut reader, mut cells) =
            (book.worksheet_cells_reader(&name).map_err(damaged)?, vec![]);
        while let Some(cell) = reader.next_cell().map_err(damaged)? {
            cells.extend(text(cell.get_value()).map(|text| (cell.get_position(), text)));
        }
        cells.sort_by_key(|cell| cell.0);
        let Some(&((last, _), _)) = cells.last() else { continue };
        // A cell that is merged down several rows belongs to each.
        let mut below = Vec::new();
        for Dimensions { start, end } in merged {
            let Ok(at) = cells.binary_search_by_key(&start, |cell| cell.0) else { continue };
            let rows = (start.0..end.0.min(last)).take(MOST_MERGED - below.len());
            below.extend(rows.map(|row| ((row + 1, start.1), cells[at].1.clone())));
        }
        cells.extend(below);
        cells.sort_by_key(|cell| cell.0);
        let width = cells.iter().map(|((_, column), _)| u64::from(*column) + 1).fold(1, u64::max);
        if (u64::from(last) + 1) * width > MOST_CELLS {
            let cause =
                format!("the sheet `{name}` reaches to row {} and column {width}", last + 1);
            return Err(unreadable(path.display(), cause).help("clear the cells outside its table"));
        }
        // With no commas between its cells, three decimals could be taken for thousands.
        for (_, text) in cells.iter_mut().filter(|_| width == 1) {
            let is_doubtful = text.split_once('.').is_some_and(|(_, end)| end.len() == 3);
            text.extend((is_doubtful && text.parse::<f64>().is_ok()).then_some('0'));
        }
        sheets.push(Sheet { name, csv: to_csv(&cells, width as usize) });
    }
    Ok(sheets)
}

fn to_csv(cells: &[((u32, u32), String)], width: usize) -> Vec<u8> {
    let (mut csv, mut lines) = (Vec::new(), 0);
    for row in cells.chunk_by(|a, b| a.0.0 == b.0.0) {
        let number = row[0].0.0 as usize;
        csv.resize(csv.len() + number - lines, b'\n');
        let mut texts = vec![""; width];
        row.iter().for_each(|((_, column), text)| texts[*column as usize] = text);
        csv.extend(texts.join(",").bytes().chain([b'\n']));
        lines = number + 1;
    }
    csv
}

fn text(cell: &DataRef) -> Option<String> {
    // A typed `NA` is a missing value, as it is in the CSV file that Excel saves.
    let words = |text: &str| match text.replace(['\r', '\n'], " ") {
        text if text.contains([',', '"']) => format!("\"{}\"", text.replace('"', "\"\"")),
        text => text,
    };
    let text = match cell {
        DataRef::Empty => return None,
        DataRef::Int(int) => int.to_string(),
        DataRef::Float(real) => real.to_string(),
        DataRef::Bool(truth) => truth.to_string(),
        DataRef::SharedString(text) => words(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            words(text)
        }
        DataRef::DateTime(time) => date(time),
        DataRef::Error(_) => "#N/A".into(),
    };
    (!text.is_empty()).then_some(text)
}

fn date(time: &ExcelDateTime) -> String {
    let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
    let clock = format!("{hour:02}:{minute:02}:{second:02}");
    match (hour, minute, second) {
        // These have no date, and so are no number in any unit that the user has chosen.
        _ if time.is_duration() || time.as_f64() < 1.0 => clock,
        (0, 0, 0) => format!("{year:04}-{month:02}-{day:02}"),
        _ => format!("{year:04}-{month:02}-{day:02} {clock}"),
    }
}
