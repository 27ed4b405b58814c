//! Messages name an option in the abstract, and each door spells it its own way.
//!
//! Below the doors, a message marks an option with angle brackets: `⟨max-depth⟩`, or with a value,
//! `⟨shard on⟩`. A door passes each message through [`spell`] once, just before it shows it. What is
//! stored in a run's folder is spelt as [`flag`]s. Add a new option to [`NAMES`].

/// Brackets around anything else, such as a physicist's `⟨x⟩`, are left alone.
#[rustfmt::skip]
pub const NAMES: &[&str] = &[
    "at", "backend", "burn-in", "chains", "checkpoint-every", "clip", "coordinator-address", "cpu",
    "cuda-arch", "data", "devices", "dim", "draws", "drop-missing", "expected", "expr", "family",
    "fit-data", "force", "formula", "in-memory", "init", "interval", "simulations", "with",
    "initialization-timeout", "keep", "launcher", "learning-rate", "lib", "max-depth",
    "measure-steps", "metric", "moves", "num-processes", "only", "optimiser", "out", "prior",
    "process-id", "resume", "seed", "shard", "shards", "steps", "stop-after", "stride",
    "target-accept", "thin", "time-limit", "walkers", "warmup",
];

/// How a door writes an option, given its name and any value.
pub type Spelling = fn(&str, Option<&str>) -> String;

/// As the command line does: `--shard on`.
pub fn flag(name: &str, value: Option<&str>) -> String {
    value.map_or(format!("--{name}"), |value| format!("--{name} {value}"))
}

pub fn spell(message: &str, spelling: Spelling) -> String {
    replace_marks(message, |before, mark| match before.strip_suffix('⟨') {
        Some(before) => format!("{before}⟨{mark}⟩"),
        None => {
            let (name, value) = mark.split_once(' ').unzip();
            format!("{before}{}", spelling(name.unwrap_or(mark), value))
        }
    })
}

/// A user's text, for use in a message: `spell` gives it back as it was.
pub fn escape(text: &str) -> String {
    replace_marks(text, |before, mark| format!("{before}⟨⟨{mark}⟩"))
}

/// `replace` is given the text since the last closing bracket, and what the mark encloses.
fn replace_marks(text: &str, replace: impl Fn(&str, &str) -> String) -> String {
    let is_mark = |mark: &str| mark.split(' ').next().is_some_and(|name| NAMES.contains(&name));
    let pieces = text.split_inclusive('⟩').map(|piece| {
        match piece.strip_suffix('⟩').and_then(|piece| piece.rsplit_once('⟨')) {
            Some((before, mark)) if is_mark(mark) => replace(before, mark),
            _ => piece.into(),
        }
    });
    pieces.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_are_spelt_and_other_brackets_stay() {
        let message = "⟨x⟩ needs more ⟨draws⟩⟩, or `⟨shard on⟩`⟨";
        assert_eq!(spell(message, flag), "⟨x⟩ needs more --draws⟩, or `--shard on`⟨");
    }

    #[test]
    fn escaped_text_comes_back_as_it_was() {
        for text in ["⟨draws⟩", "a ⟨⟨shard on⟩⟩ ⟨x⟩", "⟨draws"] {
            assert_eq!(spell(&escape(text), flag), text);
        }
    }
}
