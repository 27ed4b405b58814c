//! Lengths of time, as users write them.

use std::time::Duration;

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let number = |text: &str| text.trim().parse::<f64>().ok().filter(|&number| number >= 0.0);
    let with_unit = |part: &str| {
        let in_seconds = |(unit, seconds)| Some(number(part.strip_suffix(unit)?)? * seconds);
        [("d", 86400.0), ("h", 3600.0), ("m", 60.0), ("s", 1.0)].into_iter().find_map(in_seconds)
    };
    let seconds = match text.split(':').collect::<Vec<_>>()[..] {
        [""] => None,
        ref clock @ [_, _, _] => {
            clock.iter().try_fold(0.0, |total, part| Some(60.0 * total + number(part)?))
        }
        _ => {
            number(text).or_else(|| text.split_inclusive(char::is_alphabetic).map(with_unit).sum())
        }
    };
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.ok_or("expected seconds, or a duration such as 15m, 1h30m or 01:30:00")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_seconds_units_or_a_clock() {
        for (text, seconds) in [
            ("0.25", 0.25),
            ("90s", 90.0),
            ("1h30m", 5400.0),
            ("1.5d", 129600.0),
            ("01:02:03", 3723.0),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs_f64(seconds)));
        }
        for text in ["", "-1", "nan", "inf", "1h30", "5ms", "10:00", "h", "1e99"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
