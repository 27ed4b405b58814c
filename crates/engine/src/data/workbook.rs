//! Excel workbooks. Each sheet is written out as CSV, so that it is read by the rules for a table.

use std::path::Path;

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, Xlsx, XlsxError};
use forge_front::diagnostic::Diagnostic;

use super::file::unreadable;

/// A stray cell far from the others must not fill the memory.
const MOST_CELLS: u64 = 1 << 28;

pub struct Sheet {
    pub name: String,
    /// Its lines are the sheet's rows.
    pub csv: Vec<u8>,
}

/// Without those that are empty.
pub fn sheets(path: &Path) -> Result<Vec<Sheet>, Diagnostic> {
    let damaged = |cause: XlsxError| {
        unreadable(path.display(), cause)
            .help("save it again as an Excel workbook (.xlsx), or as CSV")
    };
    let mut book: Xlsx<_> = calamine::open_workbook(path).map_err(damaged)?;
    let tables = book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let mut sheets = Vec::new();
    for name in Vec::from_iter(tables.map(|sheet| sheet.name.clone())) {
        let (mut reader, mut cells) =
            (book.worksheet_cells_reader(&name).map_err(damaged)?, vec![]);
        while let Some(cell) = reader.next_cell().map_err(damaged)? {
            cells.extend(text(cell.get_value()).map(|text| (cell.get_position(), text)));
        }
        cells.sort_by_key(|cell| cell.0);
        let Some(&((last, _), _)) = cells.last() else { continue };
        let width = cells.iter().map(|((_, column), _)| u64::from(*column) + 1).fold(1, u64::max);
        if (u64::from(last) + 1) * width > MOST_CELLS {
            let cause =
                format!("the sheet `{name}` reaches to row {} and column {width}", last + 1);
            return Err(unreadable(path.display(), cause).help("clear the cells outside its table"));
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
        DataRef::Float(real) => number(*real),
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

/// Three decimals could be taken for thousands, so those gain a fourth.
fn number(real: f64) -> String {
    let text = real.to_string();
    if text.split_once('.').is_some_and(|(_, decimals)| decimals.len() == 3) {
        text + "0"
    } else {
        text
    }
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
