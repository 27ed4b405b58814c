//! Tables whose cells are set apart by runs of spaces, as R, NumPy and aligned listings write them.

/// As a delimiter, it stands for any run of spaces and tabs.
pub const SPACE: u8 = b' ';

#[derive(Clone, Copy, PartialEq)]
enum State {
    LineStart,
    Gap,
    Bare,
    Quoted,
    /// In quotes, after a backslash that has been held back.
    Backslash,
    Closed,
}

/// Rewrites such a table as CSV with one space for its delimiter. Lines stay as they are, and
/// R's `\"` within quotes becomes `""`.
pub fn squeeze() -> impl FnMut(&[u8], &mut Vec<u8>) {
    use State::*;
    let mut state = LineStart;
    move |bytes, out| {
        for &byte in bytes {
            match (state, byte) {
                (Backslash, b'"') => out.push(b'"'),
                (Backslash, _) => out.push(b'\\'),
                (Gap, b' ' | b'\t' | b'\n') => {}
                (Gap, _) => out.push(SPACE),
                _ => {}
            }
            state = match (state, byte) {
                (Quoted | Backslash, b'\\') => Backslash,
                (Quoted, b'"') => Closed,
                (Quoted | Backslash, _) | (LineStart | Gap | Closed, b'"') => Quoted,
                (_, b'\n') | (LineStart, b' ' | b'\t') => LineStart,
                (_, b' ' | b'\t') => Gap,
                _ => Bare,
            };
            if byte == b'\n' || !matches!(state, LineStart | Gap | Backslash) {
                out.push(byte);
            }
        }
    }
}
