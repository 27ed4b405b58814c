//! Dates as numbers: days since the start of 1970.

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Timelike};

use super::values::CellFault;

/// Those in which the day cannot be taken for the month.
const SPELLINGS: [&str; 8] =
    ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %B %Y", "%d-%B-%Y", "%d%B%Y", "%B %d, %Y", "%B %d %Y"];
const CLOCKS: [&str; 3] = ["%H:%M:%S%.f", "%H:%M:%S%.fZ", "%H:%M"];
const SECONDS_IN_A_DAY: f64 = 86_400.0;

/// Nothing if the text is no date. A time of day adds its share.
pub fn days(text: &str) -> Option<Result<f64, CellFault>> {
    let spelt = SPELLINGS.iter().find_map(|spelling| {
        let (date, rest) = NaiveDate::parse_and_remainder(text, spelling).ok()?;
        let time = match rest.strip_prefix([' ', 'T']) {
            None => rest.is_empty().then_some(NaiveTime::MIN),
            Some(time) => {
                CLOCKS.iter().find_map(|clock| NaiveTime::parse_from_str(time, clock).ok())
            }
        }?;
        let seconds =
            f64::from(time.num_seconds_from_midnight()) + f64::from(time.nanosecond()) / 1e9;
        // A year of two digits could be of any century.
        (date.year() >= 1000).then(|| f64::from(date.to_epoch_days()) + seconds / SECONDS_IN_A_DAY)
    });
    spelt.map(Ok).or_else(|| is_ambiguous(text).then_some(Err(CellFault::Date)))
}

/// Such as `03/04/2024` or `3.4.24`.
fn is_ambiguous(text: &str) -> bool {
    let is_digits = |part: &str, lengths: &[usize]| {
        lengths.contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit())
    };
    let date = text.split(' ').next().unwrap_or_default();
    matches!(Vec::from_iter(date.split(['/', '.', '-']))[..], [a, b, year]
        if is_digits(a, &[1, 2]) && is_digits(b, &[1, 2]) && is_digits(year, &[2, 4]))
}

/// Such as `2024-02-29`.
pub fn spelling(days: i64) -> Option<String> {
    Some(NaiveDate::from_epoch_days(days.try_into().ok()?)?.to_string())
}

/// A count of `1 / per_second` seconds from 1970. At midnight it is spelt as a date.
pub fn moment(ticks: i64, per_second: i64) -> Option<String> {
    let nanoseconds = ticks.rem_euclid(per_second) * (1_000_000_000 / per_second);
    let time =
        DateTime::from_timestamp(ticks.div_euclid(per_second), nanoseconds as u32)?.naive_utc();
    Some(if time.time() == NaiveTime::MIN { time.date().to_string() } else { time.to_string() })
}
