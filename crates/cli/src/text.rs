//! Numbers, labels and commands, as people read them.

use std::fmt::Display;

pub use forge_front::diagnostic::printable;
use forge_inference::vmc::Average;
use forge_runtime::options::{flag, spell};

/// A message of the engine, with the options that it names as flags.
pub fn with_flags(message: impl Display) -> String {
    spell(&message.to_string(), flag)
}

/// A command that can be pasted into a shell.
pub fn shell_words(words: &[impl AsRef<str>]) -> String {
    shlex::try_join(words.iter().map(AsRef::as_ref)).expect("a command line has no NUL")
}

/// To the decimal place of the second digit of `spread`, or to four digits if there is no spread.
pub fn rounded(value: f64, spread: f64) -> String {
    let exponent = |number: f64| number.abs().log10().floor() as i32;
    if !value.is_normal() {
        return fixed(value, 0);
    }
    let last_place = if spread.is_normal() { exponent(spread) - 1 } else { exponent(value) - 3 };
    if last_place >= -6 && exponent(value) < 7 {
        fixed(value, (-last_place).max(0) as usize)
    } else {
        format!("{value:.*e}", (exponent(value) - last_place).clamp(1, 15) as usize)
    }
}

/// A figure that could not be estimated is a dash.
pub fn fixed(value: f64, decimals: usize) -> String {
    match value {
        _ if value.is_nan() => "-".into(),
        _ if value.abs() >= 1e15 => format!("{value:.1e}"),
        _ if value.abs() < 0.5 * 0.1_f64.powi(decimals as i32) => format!("{:.decimals$}", 0.0),
        _ => format!("{value:.decimals$}"),
    }
}

/// To the second digit of the error, or to about a microhartree where that is smaller.
pub fn with_error(Average { mean, mcse }: Average) -> String {
    let spread = mcse.max(1e-5 * (1e3 * mean.abs()).min(1.0));
    match mean.is_nan() {
        true => "nan".into(),
        false => format!("{} ± {}", rounded(mean, spread), rounded(mcse, spread)),
    }
}
